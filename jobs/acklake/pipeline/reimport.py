"""Evidence that the lake has met before: a run with corrected settings, and what is forgotten or has expired.

A capture never changes. So a corrected run is a new capture, whose details list those that it replaces.
"""

import logging
from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from acklake.lake.expiry import read_expiry
from acklake.lake.raw import Capture, Manifest, describe, land, read_manifest
from acklake.lake.state import all_state, get_state, put_state
from acklake.lake.storage.base import Storage
from acklake.lake.withdrawn import read_withdrawn
from acklake.text.words import counted

if TYPE_CHECKING:
    from acklake.lake.reader import Reader

log = logging.getLogger(__name__)

CORRECTIONS = "corrections"  # under state/, by a run's first id: the ids that its standing capture replaces
FLAGS = ("nodes", "concurrency", "nats_version", "sync_interval", "lazyfs")
SETTINGS = (*FLAGS, "nodes_from", "sync_interval_s")


class Importer:
    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self._raw_expires = read_expiry(storage).raw_removed
        self._restored = 0  # captures that were judged, lost their raw files to retention, and have them again
        self._forgotten = read_withdrawn(storage).forgotten
        self._refused: list[str] = []

    def land(self, capture: Capture) -> tuple[Manifest, bool]:
        """Store a capture, and say whether the next run will judge it."""
        return self._land_run(capture) if capture.kind == "history" else self._land(capture)

    def say_what_was_met_before(self) -> None:
        if self._refused:
            log.warning(
                "Not added, because forgotten: %s, such as %s. `acklake forget --undo %s` takes it back.",
                *(counted(len(set(self._refused)), "capture"), self._refused[0], self._refused[0]),
            )
        if self._restored:
            log.warning(
                "Restored the raw files of %s that retention had removed. What was judged then stands, and `run` does "
                "not judge it again. `maintain` removes the files again unless retention.raw_days is raised.",
                counted(self._restored, "capture"),
            )

    def _land(self, capture: Capture) -> tuple[Manifest, bool]:
        if self._forgotten and (manifest := describe(capture)).capture_id in self._forgotten:
            self._refused.append(manifest.capture_id)  # landing it would bring an erased secret back
            return manifest, False
        manifest, is_new = land(self._storage, capture)
        was_judged = is_new and self._judged("captures", manifest.capture_id) is not None
        self._restored += was_judged
        return manifest, is_new and not was_judged

    def _land_run(self, run: Capture) -> tuple[Manifest, bool]:
        """Only a flag corrects a run, so a sweep or a plain import never brings the guess back."""
        first_id = _id_of(run)
        replaced: list[str] = (get_state(self._storage, CORRECTIONS, first_id) or {}).get("replaces", [])
        standing = _replacing(run, replaced)
        manifest = read_manifest(self._storage, _id_of(standing))
        before = manifest.details if manifest else self._judged("fault_runs", _id_of(standing))
        if before is None:
            return self._land(standing)
        changed = [name for name in FLAGS if _setting(before, name) != _setting(run.details, name)]
        if not set(changed) & set(run.details.get("flags", ())):
            kept = {name: before[name] for name in SETTINGS if before.get(name) is not None}
            others = {name: value for name, value in standing.details.items() if name not in SETTINGS}
            return self._land(replace(standing, details=others | kept))
        replaced = [*replaced, _id_of(standing)]
        landed = self._land(_replacing(run, replaced))
        put_state(self._storage, CORRECTIONS, first_id, {"replaces": replaced, "standing": landed[0].capture_id})
        changes = (f"{name} {_shown(before, name)} becomes {_shown(run.details, name)}" for name in changed)
        log.info("%s replaces its earlier import: %s.", run.details["test_name"], "; ".join(changes))
        return landed

    def _judged(self, table: str, capture_id: str) -> dict[str, Any] | None:
        """The row of a capture whose raw files may have expired."""
        query = f"FROM {table} WHERE capture_id = $id"
        return next(iter(self._reader.rows(query, {"id": capture_id})), None) if self._raw_expires else None

    @cached_property
    def _reader(self) -> "Reader":
        from acklake.lake.reader import Reader  # DuckDB is slow to import

        return Reader.of_lake(self._storage)


def earlier_imports(storage: Storage, run_ids: Collection[str]) -> Iterator[list[str]]:
    """For each of these runs that has corrected others, the ids of those."""
    for correction in all_state(storage, CORRECTIONS) if run_ids else ():
        chain: list[Any] = [*correction["replaces"], correction.get("standing")]
        yield from (chain[:place] for place, run_id in enumerate(chain) if run_id in run_ids)


def _replacing(run: Capture, replaced: list[str]) -> Capture:
    if not replaced:
        return run
    return replace(run, identity=f"{run.identity} after {replaced[-1]}", details={**run.details, "replaces": replaced})


def _id_of(run: Capture) -> str:
    return describe(replace(run, files={})).capture_id  # a run's id does not depend on its files, which are large


def _setting(details: Any, name: str) -> Any:
    value = details.get(name)
    return ",".join(value) or None if isinstance(value, list) else value


def _shown(details: Any, name: str) -> str:
    return "unknown" if (value := _setting(details, name)) is None else str(value)
