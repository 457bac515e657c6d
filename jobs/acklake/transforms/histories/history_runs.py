"""Manifests of histories as rows: one per run, and one per fault."""

from collections.abc import Iterable, Iterator
from typing import Any

from acklake.lake.raw import Manifest
from acklake.lake.schemas import schemas
from acklake.model.fault_run import RunDetails
from acklake.transforms.histories.history_faults import run_faults


def run_ddl() -> str:
    """`fault_runs`, and what only the rules need."""
    return f"{schemas()['fault_runs'].ddl}, results map<string, map<string, bigint>>, cuts_known boolean"


def run_rows(manifest: Manifest) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    """The run's row, in the shape of `run_ddl`, and its rows of `faults`."""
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
