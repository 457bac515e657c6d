"""Retention, compaction and vacuum. Without a retention setting no row and no capture is removed."""

import logging
from dataclasses import dataclass

from acklake.lake import raw
from acklake.lake.expiry import read_expiry, write_expiry
from acklake.lake.head import Head, read_head
from acklake.lake.lease import Lease, leased
from acklake.lake.reader import Reader
from acklake.lake.spark.session import spark_errors, start_spark
from acklake.lake.spark.transaction import Transaction
from acklake.lake.state import delete_state
from acklake.lake.storage import vacuum
from acklake.lake.storage.base import Storage
from acklake.lake.storage.location import open_storage
from acklake.lake.withdrawn import read_withdrawn
from acklake.pipeline.retention import ExpiredRows, expired_captures, expired_rows
from acklake.settings import Settings

log = logging.getLogger(__name__)

# Roughly, to size Spark by: one that is set for a small job rewrites a fleet's day several times slower.
PARQUET_COMPRESSION = 20
ROW_BYTES = 200

Fragmented = dict[str, dict[str, int]]  # by table, what `vacuum.fragmented_partitions` finds


@dataclass(frozen=True)
class Maintenance:
    expired_captures: int = 0
    expired_rows: int = 0
    compacted_tables: int = 0
    vacuumed_files: int = 0


def maintain(settings: Settings, *, dry_run: bool = False) -> Maintenance:
    """With `dry_run`, only count what would expire and be compacted."""
    storage = open_storage(settings)
    head = read_head(storage)
    if not head.versions:
        return Maintenance()
    if dry_run:
        captures, rows, fragmented = _plan(settings, storage, head)
        return Maintenance(len(captures), rows.count, len(fragmented))
    with leased(storage, settings.lease_wait_s, settings.lease_term_s) as lease:
        head = read_head(storage)
        captures, rows, fragmented = _plan(settings, storage, head)
        # Before any commit, so that the versions which readers hold stay in the log.
        for table, version in head.versions.items():
            lease.confirm()
            vacuum.trim_log(storage, table, version)
        # Files are deleted only once a crashed run has been taken back, since that needs those which it replaced.
        if rows.conditions or fragmented or head.writing:
            _rewrite(settings, storage, lease, head, rows, fragmented)
            head = read_head(storage)
        if captures:
            write_expiry(storage, read_expiry(storage).model_copy(update={"raw_removed": True}))
        for capture_id in captures:
            raw.delete_capture(storage, capture_id)
            if capture_id.startswith(raw.LEDGER_PREFIX):
                delete_state(storage, "unchecked_ledgers", capture_id)
        files = 0
        for table, version in head.versions.items():
            lease.confirm()
            files += vacuum.vacuum(storage, table, version, settings.retention.vacuum_hours)
        lease.confirm()
        vacuum.delete_stray_memory(storage, head)
    return Maintenance(len(captures), rows.count, len(fragmented), files)


def _plan(settings: Settings, storage: Storage, head: Head) -> tuple[list[str], ExpiredRows, Fragmented]:
    reader = Reader.of_lake(storage, head)
    expired = expired_captures(reader, settings.retention.raw_days, read_withdrawn(storage).forgotten)
    stored = {key.split("/")[1] for key in storage.keys("raw")} if expired else set()
    found = {table: vacuum.fragmented_partitions(storage, table, version) for table, version in head.versions.items()}
    fragmented = {table: partitions for table, partitions in found.items() if partitions}
    return sorted(expired & stored), expired_rows(reader, settings.retention.table_days), fragmented


def _rewrite(
    settings: Settings, storage: Storage, lease: Lease, head: Head, rows: ExpiredRows, fragmented: Fragmented
) -> None:
    log.info("Starting Spark")
    stored_bytes = sum(sum(partitions.values()) for partitions in fragmented.values())
    input_bytes = stored_bytes * PARQUET_COMPRESSION + rows.count * ROW_BYTES
    spark = start_spark(settings, storage, input_bytes=input_bytes)
    with spark_errors():
        lake = Transaction(spark, storage, lease, head)
        if rows.facts_until:
            expiry = read_expiry(storage)
            for cluster, until in rows.facts_until.items():  # a longer retention brings no row back
                expiry.facts_until[cluster] = max(until, expiry.facts_until.get(cluster, until))
            write_expiry(storage, expiry)
        lake.delete(rows.conditions)
        lake.compact(fragmented)
        lake.commit()
