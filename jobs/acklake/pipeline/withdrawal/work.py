"""What a run has to do for the tables to hold the captures that count, and no others. No Spark."""

import logging
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import UTC, datetime

from acklake.lake import raw
from acklake.lake.raw import Manifest
from acklake.lake.reader import Reader, Row
from acklake.lake.state import all_state, put_state
from acklake.lake.storage.base import Storage
from acklake.lake.withdrawn import (
    CLOCKS_MAY_DIFFER,
    FROM_THE_FUTURE,
    Forgotten,
    Withdrawn,
    is_set_aside,
    read_withdrawn,
    update_withdrawn,
)
from acklake.pipeline.judging.replay import TOO_LATE
from acklake.pipeline.withdrawal import clocks
from acklake.text.words import counted

log = logging.getLogger(__name__)

LISTED = "capture_id IN (SELECT unnest($ids::VARCHAR[]))"
REJECTED = "capture_id IN (SELECT capture_id FROM rejects WHERE starts_with(reason, $reason))"
AHEAD = "kind IN ('snapshot', 'ledger') AND captured_at > $latest"
OF_CLUSTERS = "list_contains($clusters::VARCHAR[], cluster)"


@dataclass(frozen=True)
class Work:
    """A capture that is judged anew in another way both leaves and enters."""

    entering: list[Manifest]
    leaving: list[Manifest]  # as `captures` lists them
    settled: list[str]  # those of the waiting that need no other run
    is_erasing: bool


def is_settled(storage: Storage, reader: Reader) -> bool:
    """Whether the tables need no change, if nothing waits. It writes nothing, so it needs no lease."""
    record = read_withdrawn(storage)
    return not (record.unpurged or _outdated(reader, record) or _ahead(storage, reader, record, datetime.now(UTC)))


def plan_work(storage: Storage, reader: Reader, waiting: Sequence[str]) -> Work:
    """`reader` sees the tables that are added to. What is newly found replaced or misdated is recorded first."""
    record = read_withdrawn(storage)
    judged = {
        row["capture_id"] for row in reader.rows(f"SELECT capture_id FROM captures WHERE {LISTED}", {"ids": waiting})
    }
    new = _open_all(storage, set(waiting) - judged - record.forgotten.keys())
    record = _forget_replaced(storage, record, new)
    new = [each for each in new if each.capture_id not in record.forgotten]
    record = _notice_future(storage, reader, record, new)

    leaving = _outdated(reader, record)
    # A capture from the future makes all that follow it look late.
    clusters = sorted({each.cluster for each in leaving if each.cluster and each.capture_id in record.misdated})
    late = _listed(reader, f"{OF_CLUSTERS} AND {REJECTED}", clusters=clusters, reason=TOO_LATE) if clusters else []
    again = {each.capture_id: each for each in leaving if each.capture_id not in record.forgotten}
    reopened = _open_all(storage, {*again, *(each.capture_id for each in late)} - record.forgotten.keys())
    opened = {each.capture_id: each for each in reopened}
    leaving += [each for each in late if each.capture_id in opened and each.capture_id not in again]
    # Without its raw files a capture can still be listed as set aside, and no longer be judged.
    rawless = [each for each in map(record.as_taken, again.values()) if each.capture_id not in opened]
    entering = [*map(record.as_taken, [*new, *reopened]), *filter(is_set_aside, rawless)]

    if forgotten := sum(each.capture_id in record.forgotten for each in leaving):
        log.info("Taking %s out of the tables", counted(forgotten, "forgotten capture"))
    if aside := [each.capture_id for each in entering if is_set_aside(each)]:
        log.warning("Set aside as dated in the future: %s, such as %s.", counted(len(aside), "capture"), aside[0])
    settled = {*judged, *record.forgotten, *(each.capture_id for each in new)}.intersection(waiting)
    return Work(entering, leaving, sorted(settled), bool(record.unpurged))


def _outdated(reader: Reader, record: Withdrawn) -> list[Manifest]:
    """The captures that the tables hold otherwise than the record says."""
    if not (ids := [*record.forgotten, *record.misdated]):
        return []
    aside = {each.capture_id for each in _listed(reader, REJECTED, reason=FROM_THE_FUTURE)}

    def differs(listed: Manifest) -> bool:
        if listed.capture_id in record.forgotten:
            return True
        kept_at = record.misdated[listed.capture_id].kept_at
        return (listed.capture_id in aside) != (kept_at is None) or kept_at not in (None, listed.captured_at)

    return list(filter(differs, _listed(reader, LISTED, ids=ids)))


def _forget_replaced(storage: Storage, record: Withdrawn, new: Sequence[Manifest]) -> Withdrawn:
    now = datetime.now(UTC)
    replaced = {
        capture_id: Forgotten(
            kind=each.kind, captured_at=each.captured_at, forgotten_at=now, replaced_by=each.capture_id
        )
        for each in new
        for capture_id in each.details.get("replaces", ())
        if capture_id not in record.forgotten
    }
    return update_withdrawn(storage, lambda latest: latest.forgotten.update(replaced)) if replaced else record


def _notice_future(storage: Storage, reader: Reader, record: Withdrawn, new: Sequence[Manifest]) -> Withdrawn:
    now = datetime.now(UTC)
    new, judged = _undecided(record, new), _ahead(storage, reader, record, now)
    if not (future := [*judged, *(each for each in new if clocks.is_future(each, now))]):
        return record
    of_servers = clocks.stored_clocks(storage)
    inbox = set(raw.inbox(storage))  # a rebuild takes more than has just arrived
    if clocks.is_outvoted([each for each in new if each.capture_id in inbox], future, of_servers, now):
        log.warning("This machine's clock is behind those of the collector and the servers. Correct the wrong one.")
        return record
    clusters = sorted({each.cluster for each in future if each.cluster})
    earlier = f"kind = 'snapshot' AND {OF_CLUSTERS} AND NOT ({AHEAD})"
    neighbours = _undecided(record, _listed(reader, earlier, clusters=clusters, latest=now + CLOCKS_MAY_DIFFER))
    _backdate_resolutions(storage, now)
    return clocks.record_misdated(storage, clocks.misdated([*new, *judged, *neighbours], of_servers, now))


def _ahead(storage: Storage, reader: Reader, record: Withdrawn, now: datetime) -> list[Manifest]:
    """Those that were judged although they are dated in the future: by an earlier release, or under a wrong clock."""
    listed = _undecided(record, _listed(reader, AHEAD, latest=now + CLOCKS_MAY_DIFFER))
    whole = (raw.read_manifest(storage, each.capture_id) or each for each in listed)
    return [each for each in whole if clocks.is_future(each, now)]


def _backdate_resolutions(storage: Storage, now: datetime) -> None:
    """A resolution covers its incident up to the last capture that showed it, and next year would cover all."""
    for resolution in all_state(storage, "resolutions"):
        seen_at = resolution.get("last_seen_at")
        if seen_at and datetime.fromisoformat(seen_at) > now + CLOCKS_MAY_DIFFER:
            resolved_at = min(datetime.fromisoformat(resolution["resolved_at"]), now)
            put_state(storage, "resolutions", resolution["incident_id"], resolution | {"last_seen_at": resolved_at})


def _undecided(record: Withdrawn, manifests: Iterable[Manifest]) -> list[Manifest]:
    decided = record.forgotten.keys() | record.misdated.keys()
    return [each for each in manifests if each.capture_id not in decided]


def _listed(reader: Reader, condition: str, **values: object) -> list[Manifest]:
    return list(map(_as_manifest, reader.rows(f"FROM captures WHERE {condition} ORDER BY capture_id", values)))


def _as_manifest(row: Row) -> Manifest:
    """As much of it as a row of `captures` tells."""
    return Manifest(**{"source": "unknown"} | {name: value for name, value in row.items() if value is not None})


def _open_all(storage: Storage, capture_ids: Iterable[str]) -> list[Manifest]:
    with ThreadPoolExecutor(8) as pool:
        manifests = pool.map(lambda capture_id: raw.open_capture(storage, capture_id), sorted(capture_ids))
        return [manifest for manifest in manifests if manifest]
