"""Steps 2 and 3 for snapshots: normalize, then the rules. `run` and `check` both come through here."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from pyspark.sql import DataFrame, SparkSession

from acklake.lake.raw import READINGS_FILE, SNAPSHOT_FILE, Manifest
from acklake.lake.spark.checkpoints import load_memory
from acklake.lake.spark.frames import local_frame, read_lines, settle
from acklake.lake.spark.transaction import of_captures
from acklake.lake.storage.base import Storage
from acklake.pipeline.judging.batch import ROUNDS_DDL, Batch
from acklake.rules.judge import Judgement, judge
from acklake.settings import Budget
from acklake.transforms.readings import reading_records, reading_tables
from acklake.transforms.snapshots import server_records, snapshot_tables


@dataclass(frozen=True)
class SnapshotResult:
    facts: dict[str, DataFrame]  # of the new captures
    judgement: Judgement  # of the replayed ones too


def process_snapshots(
    spark: SparkSession,
    storage: Storage,
    snapshots: Sequence[Manifest],
    batch: Batch,
    budgets: Sequence[Budget],
    stored: Callable[[str], DataFrame] | None = None,
) -> SnapshotResult:
    """`stored` reads a table, for the facts of captures that are replayed."""
    rounds = local_frame(spark, batch.rounds, ROUNDS_DDL)
    captures = rounds.select("capture_id", "cluster", "captured_at")

    def paths(name: str) -> list[str]:
        return [storage.spark_path(manifest.key(name)) for manifest in snapshots if name in manifest.sha256]

    new = snapshot_tables(settle(server_records(read_lines(spark, paths(SNAPSHOT_FILE)), captures)))
    if readings := paths(READINGS_FILE):
        new |= reading_tables(settle(reading_records(read_lines(spark, readings), captures)))
    facts = _with_replayed(new, batch.replayed, stored) if stored and batch.replayed else new
    lengths = rounds.where("round = last_round").select("series", "last_round")
    memory = load_memory(spark, storage, batch.resumed, lengths)
    return SnapshotResult(new, judge(facts, rounds, memory, budgets))


def _with_replayed(
    new: Mapping[str, DataFrame], replayed: Sequence[str], stored: Callable[[str], DataFrame]
) -> dict[str, DataFrame]:
    were_read = "stream_readings" in new or not stored("stream_readings").where(of_captures(replayed)).isEmpty()
    tables = (new.keys() - {"publish_acks"}) | ({"stream_readings", "replica_contents"} if were_read else set())
    old = {table: stored(table).where(of_captures(replayed)) for table in tables}
    return {
        table: settle(new[table].unionByName(rows, allowMissingColumns=True) if table in new else rows)
        for table, rows in old.items()
    }
