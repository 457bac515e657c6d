"""Which evidence a wrong clock has dated. It is decided once and recorded, so that it holds after the date."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import cache, partial

from acklake.capture.packing import stored_outlines
from acklake.capture.snapshot import SnapshotCapture, median_time
from acklake.errors import FormatError
from acklake.facts.flatten import SNAPSHOT_FILE
from acklake.lake.head import HeadLost, read_head
from acklake.lake.raw import Manifest
from acklake.lake.storage.base import Storage
from acklake.lake.withdrawn import CLOCKS_MAY_DIFFER, Misdated, Withdrawn, read_withdrawn, update_withdrawn
from acklake.model.snapshot import ServerRecord
from acklake.text.words import counted, moment

log = logging.getLogger(__name__)

Clocks = Callable[[str], Mapping[str, datetime]]  # what each server of a capture took for the time
FARTHEST_ZONE = timedelta(hours=14)


def is_future(manifest: Manifest, now: datetime) -> bool:
    """A ledger's times without a zone may be local ones."""
    if manifest.kind not in ("snapshot", "ledger") or manifest.captured_at is None:
        return False
    is_zoneless = not all(stream["has_zone"] for stream in manifest.details.get("streams", ()))
    return manifest.captured_at > now + CLOCKS_MAY_DIFFER + (FARTHEST_ZONE if is_zoneless else timedelta())


def misdated(manifests: Sequence[Manifest], clocks: Clocks, now: datetime) -> dict[str, Misdated]:
    """Those from the future, and any that must move with them. An import keeps the time of its sound clocks."""
    found = {
        each.capture_id: Misdated(dated=each.captured_at, noticed_at=now)
        for each in manifests
        if each.captured_at and is_future(each, now)
    }
    imported = defaultdict(list)
    for each in manifests:
        if each.kind == "snapshot" and each.captured_at and not each.live:
            imported[each.cluster].append((each.captured_at, each.capture_id))
    latest = now + CLOCKS_MAY_DIFFER
    for stamps in imported.values():
        ahead = {server for _, each in stamps if each in found for server, at in clocks(each).items() if at > latest}
        # The same clock may have moved earlier captures by less, and they must not end up after these.
        earliest = latest
        for dated, capture_id in sorted(stamps, reverse=True):
            if dated <= earliest:
                break
            sound = median_time([at for server, at in clocks(capture_id).items() if server not in ahead])
            if sound and (capture_id in found or dated - sound > CLOCKS_MAY_DIFFER):
                found[capture_id] = Misdated(dated=dated, noticed_at=now, kept_at=sound)
                earliest = min(earliest, sound)
    return found


def is_outvoted(waiting: Sequence[Manifest], future: Sequence[Manifest], clocks: Clocks, now: datetime) -> bool:
    """Whether this machine's clock is the wrong one: a collector is ahead of it, and so are the servers of late."""
    ahead = [each for each in future if each.live]
    if not ahead:
        return False
    witnesses = [each for each in waiting if each.live] or ahead
    times = [at for each in witnesses if (at := median_time(clocks(each.capture_id).values()))]
    return bool(times) and min(times) > now + CLOCKS_MAY_DIFFER


def stored_clocks(storage: Storage) -> Clocks:
    return cache(partial(_read_clocks, storage))


def record_misdated(storage: Storage, found: Mapping[str, Misdated]) -> Withdrawn:
    def add(record: Withdrawn) -> None:
        record.misdated = {**found, **record.misdated}

    if kept := [capture_id for capture_id, entry in found.items() if entry.kept_at]:
        log.warning(
            "A server's clock is in the future, so the other servers' clocks date %s, such as %s.",
            *(counted(len(kept), "capture"), kept[0]),
        )
    return update_withdrawn(storage, add)


def notice_on_landing(storage: Storage, manifests: Sequence[Manifest]) -> Withdrawn:
    """A clock that is behind the lake's last run may be the wrong one, and leaves the decision to the next run."""
    now = datetime.now(UTC)
    if any(is_future(each, now) for each in manifests) and not _is_behind(now, _last_run(storage)):
        return record_misdated(storage, misdated(manifests, stored_clocks(storage), now))
    return read_withdrawn(storage)


def caught_up(storage: Storage, capture: SnapshotCapture) -> SnapshotCapture:
    """A live capture, under its servers' time if both they and the lake's last run show the collector to be behind."""
    last_run = _last_run(storage)
    if not (capture.captured_at and _is_behind(capture.captured_at, last_run)):
        return capture
    by_servers = median_time(_clocks_of(capture.servers).values())
    if not by_servers or _is_behind(by_servers, last_run) or not _is_behind(capture.captured_at, by_servers):
        return capture
    log.warning("This machine's clock is behind, so the capture takes its servers' time, %s.", moment(by_servers))
    return replace(capture, captured_at=by_servers)


def _is_behind(clock: datetime, other: datetime | None) -> bool:
    return other is not None and clock + CLOCKS_MAY_DIFFER < other


def _last_run(storage: Storage) -> datetime | None:
    with suppress(HeadLost):
        return read_head(storage).committed_at
    return None


def _read_clocks(storage: Storage, capture_id: str) -> dict[str, datetime]:
    with suppress(OSError, FormatError):  # `run` reports a damaged capture
        return _clocks_of(stored_outlines(storage.read(f"raw/{capture_id}/{SNAPSHOT_FILE}") or b""))
    return {}


def _clocks_of(records: Iterable[ServerRecord]) -> dict[str, datetime]:
    return {record.server: record.jsz.now for record in records if record.jsz and record.jsz.now}
