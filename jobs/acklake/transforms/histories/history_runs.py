"""Manifests of histories as rows: one per run, and one per fault."""

from collections.abc import Iterable, Iterator
from typing import Any

from acklake.lake.raw import Manifest
from acklake.model.fault_run import RunDetails
from acklake.transforms.histories.history_faults import run_faults
from acklake.transforms.histories.shapes import Cut, Run

SLICES = 1000  # of a history, by which the windows of its losses are found
OPS_PER_BUCKET = 500_000  # about as many as one task matches at once


def run_rows(manifest: Manifest) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    """The run's row of `fault_runs`, with its `results` and `cuts_known`, and its rows of `faults`."""
    run = RunDetails.model_validate(manifest.details)
    identity = {"capture_id": manifest.capture_id, "run_id": manifest.capture_id}
    faults = run_faults(run)
    kills = [fault for fault in faults if fault.f == "kill"]
    is_timed = run.sync_interval_s is not None and all(kill.started_ns is not None for kill in kills)
    row = run.model_dump(exclude={"nemesis", "drill", "flags", "replaces"}) | {
        "started_at": manifest.captured_at,
        "fault_kinds": sorted({fault.kind for fault in faults}),
        "reject_count": len(manifest.rejects),
        # Whether each ack can be placed inside or outside the sync interval before a power cut.
        "cuts_known": not kills or run.lazyfs is False or bool(run.lazyfs and is_timed),
    }
    return identity | row, [identity | fault for fault in _with_exposure(run, [vars(fault) for fault in faults])]


def shape_of(run: dict[str, Any], faults: list[dict[str, Any]]) -> Run:
    cuts = [
        Cut(place, fault["exposed_from_ns"], fault["effective_ns"])
        for place, fault in enumerate(faults)
        if None not in (fault["exposed_from_ns"], fault["effective_ns"])
    ]
    ops = run["op_count"]
    return Run(run["nodes"], run["concurrency"], ops // OPS_PER_BUCKET + 1, ops // SLICES + 1, cuts)


def drill_rows(manifests: Iterable[Manifest]) -> list[dict[str, Any]]:
    """The rows of `drills`."""
    drills = {manifest.capture_id: manifest.details.get("drill") for manifest in manifests}
    return [{"notes": []} | drill | {"capture_id": run, "run_id": run} for run, drill in drills.items() if drill]


def _with_exposure(run: RunDetails, faults: list[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    """Add to each power cut the time from which acks may not have been on disk. With `always` there is none."""
    for fault in faults:
        is_exposed = fault["kind"] == "power_cut" and run.sync_interval_s and fault["started_ns"] is not None
        reach_ns = round(min((run.sync_interval_s or 0) * 1e9, 2**61))
        yield fault | {"exposed_from_ns": fault["started_ns"] - reach_ns if is_exposed else None}
