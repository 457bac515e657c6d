"""Steps 2 to 4 over the lake: normalize, rules and suites, for all that is new."""

import logging
from contextlib import suppress

from acklake.errors import AcklakeError
from acklake.facts.backfill import is_backfill, is_backfill_sql, track_sql
from acklake.lake import raw
from acklake.lake.expiry import Expiry, read_expiry, write_expiry
from acklake.lake.head import Head, HeadLost, read_head, write_head
from acklake.lake.lease import leased
from acklake.lake.raw import Manifest
from acklake.lake.reader import Reader
from acklake.lake.schemas import schemas
from acklake.lake.storage import delta_log
from acklake.lake.storage.base import Storage
from acklake.lake.storage.location import open_storage
from acklake.lake.withdrawn import read_withdrawn
from acklake.pipeline.withdrawal.purge import purge
from acklake.pipeline.withdrawal.work import is_settled, plan_work
from acklake.quality.suites import Expectation, digest, load_expectations
from acklake.settings import Settings

log = logging.getLogger(__name__)

BACKFILL_AT_ONCE = 1000  # captures: half a week


def run(settings: Settings) -> list[Manifest]:
    """Ingest the captures that wait, and return them. Take out the withdrawn ones. With no work, no JVM starts."""
    storage = open_storage(settings)
    expectations = load_expectations(settings.suites)
    head = read_head(storage)
    if not (raw.inbox(storage) or _is_due(head, expectations)) and is_settled(storage, Reader.of_lake(storage, head)):
        return []
    with leased(storage, settings.lease_wait_s, settings.lease_term_s) as lease:
        manifests: list[Manifest] = []
        for waiting in portions(Reader.of_lake(storage), raw.inbox(storage)):
            head = read_head(storage)
            work = plan_work(storage, Reader.of_lake(storage, head), waiting)
            if work.entering or work.leaving or (work.is_erasing and head.versions) or _is_due(head, expectations):
                from acklake.pipeline.judging.ingest import ingest  # Spark is slow to import

                manifests += ingest(settings, storage, lease, head, work, expectations)
            if work.leaving:
                _drop_needless_expiry(storage)
            raw.clear_inbox(storage, work.settled)
            purge(storage, lease)
    return manifests


def portions(reader: Reader, waiting: list[str]) -> list[list[str]]:
    """A backfill is taken oldest first, a part at a time, so that its length costs no memory. The rest comes first.

    One that reaches further back than an earlier one comes at once, since each part would replay the other.
    """
    if len(backfill := sorted(filter(is_backfill, waiting))) <= BACKFILL_AT_ONCE:
        return [waiting]
    newest = reader.rows(f"SELECT max(capture_id) AS id FROM captures WHERE {is_backfill_sql()} GROUP BY cluster")
    # An id is the time, and then a digest of the cluster's name.
    judged_to = {row["id"].rpartition("-")[2]: row["id"] for row in newest}
    in_order = [each for each in backfill if each > judged_to.get(each.rpartition("-")[2], "")]
    parts = [in_order[start : start + BACKFILL_AT_ONCE] for start in range(0, len(in_order), BACKFILL_AT_ONCE)]
    return [sorted(set(waiting).difference(*parts[1:])), *parts[1:]]


def rebuild(settings: Settings, *, force: bool = False) -> list[Manifest]:
    """Make every table again from the raw captures. `validations` and what is under `state/` are kept.

    With `force`, what the tables hold of captures that are no longer under `raw/` is given up.
    """
    storage = open_storage(settings)
    expectations = load_expectations(settings.suites)
    with suppress(HeadLost):
        read_head(storage)  # a lake of a newer format is refused before its lease is touched
    with leased(storage, settings.lease_wait_s, settings.lease_term_s) as lease:
        head = _head_or_salvage(storage)
        capture_ids = raw.all_captures(storage)
        if not force:
            _require_all_raw(storage, head, capture_ids)
        if not capture_ids and not head.versions:
            return []
        from acklake.pipeline.judging.ingest import ingest

        work = plan_work(storage, Reader.of_lake(storage, Head()), capture_ids)
        manifests = ingest(settings, storage, lease, head, work, expectations, from_scratch=True)
        if read_expiry(storage) != Expiry():
            write_expiry(storage, Expiry())
        raw.clear_inbox(storage, sorted(set(raw.inbox(storage)).intersection(work.settled)))
        purge(storage, lease)
    return manifests


def _is_due(head: Head, expectations: list[Expectation]) -> bool:
    """A run has crashed, or the suites have changed."""
    return bool(head.writing) or head.suites not in (None, digest(expectations))


def _drop_needless_expiry(storage: Storage) -> None:
    """Nothing comes too late for a cluster of which no capture is left."""
    expiry = read_expiry(storage)
    rows = Reader.of_lake(storage).rows(f"SELECT DISTINCT {track_sql()} AS track FROM captures WHERE kind = 'snapshot'")
    left = {row["track"]: until for row in rows if (until := expiry.facts_until.get(row["track"]))}
    if left != expiry.facts_until:
        write_expiry(storage, expiry.model_copy(update={"facts_until": left}))


def _head_or_salvage(storage: Storage) -> Head:
    try:
        return read_head(storage)
    except HeadLost:
        latest = {table: delta_log.latest_version(storage, table) for table in schemas()}
        head = Head(versions={table: version for table, version in latest.items() if version is not None})
        write_head(storage, head)
        log.warning("head.json was lost. It is made again from the tables as they stand.")
        return head


def _require_all_raw(storage: Storage, head: Head, capture_ids: list[str]) -> None:
    by_retention = read_expiry(storage).raw_removed
    listed = None
    with suppress(AcklakeError):  # a table that cannot be read is a reason to rebuild
        if "captures" in head.versions:
            listed = {
                row["capture_id"] for row in Reader.of_lake(storage, head).rows("SELECT capture_id FROM captures")
            }
    gone = (listed or set()) - set(capture_ids) - read_withdrawn(storage).forgotten.keys()
    if gone or (listed is None and by_retention):
        cause = "Retention has removed" if by_retention else "Something has removed"
        which = f" ({len(gone)}, such as {min(gone)})" if gone else ""
        raise AcklakeError(
            f"{cause} raw captures that the tables still reflect{which}, and a rebuild would lose their findings. "
            "Restore them under raw/, or give them up with --force."
        )
