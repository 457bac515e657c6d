"""Steps 2 to 4 over the lake: normalize, rules and suites, for all that is new."""

import logging
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from acklake.errors import AcklakeError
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
from acklake.quality.suites import digest, load_checks
from acklake.settings import Settings

log = logging.getLogger(__name__)


def run(settings: Settings) -> list[Manifest]:
    """Ingest the captures that wait, and return them. With none, and the same suites, no JVM starts."""
    storage = open_storage(settings)
    checks = load_checks(settings.suites)
    head = read_head(storage)
    if not raw.inbox(storage) and not head.writing and head.suites in (None, digest(checks)):
        return []
    with leased(storage, settings.lease_wait_s, settings.lease_term_s) as lease:
        head = read_head(storage)
        waiting = raw.inbox(storage)
        query = "SELECT capture_id FROM captures WHERE capture_id IN (SELECT unnest($ids::VARCHAR[]))"
        done = [row["capture_id"] for row in Reader.of_lake(storage, head).rows(query, {"ids": waiting})]
        manifests = _open_all(storage, sorted(set(waiting) - set(done)))
        if manifests or head.writing or head.suites not in (None, digest(checks)):
            from acklake.pipeline.judging.ingest import ingest  # Spark is slow to import

            manifests = ingest(settings, storage, lease, head, manifests, checks)
        raw.clear_inbox(storage, done + [manifest.capture_id for manifest in manifests])
    return manifests


def rebuild(settings: Settings, *, force: bool = False) -> list[Manifest]:
    """Make every table again from the raw captures. `validations` and what is under `state/` are kept.

    With `force`, what the tables hold of captures that are no longer under `raw/` is given up.
    """
    storage = open_storage(settings)
    checks = load_checks(settings.suites)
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

        manifests = ingest(settings, storage, lease, head, _open_all(storage, capture_ids), checks, from_scratch=True)
        if read_expiry(storage) != Expiry():
            write_expiry(storage, Expiry())
        raw.clear_inbox(storage, sorted(set(raw.inbox(storage)) & {manifest.capture_id for manifest in manifests}))
    return manifests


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
    gone = (listed or set()) - set(capture_ids)
    if gone or (listed is None and by_retention):
        cause = "Retention has removed" if by_retention else "Something has removed"
        which = f" ({len(gone)}, such as {min(gone)})" if gone else ""
        raise AcklakeError(
            f"{cause} raw captures that the tables still reflect{which}, and a rebuild would lose their findings. "
            "Restore them under raw/, or give them up with --force."
        )


def _open_all(storage: Storage, capture_ids: list[str]) -> list[Manifest]:
    with ThreadPoolExecutor(8) as pool:
        manifests = pool.map(lambda capture_id: raw.open_capture(storage, capture_id), capture_ids)
        return [manifest for manifest in manifests if manifest]
