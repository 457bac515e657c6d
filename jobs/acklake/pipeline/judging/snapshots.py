"""Snapshots through Spark: their facts, and what the rules make of them."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from pyspark.sql import DataFrame, SparkSession

from acklake.facts.columns import from_json, to_json
from acklake.facts.flatten import EVENTS_FILE, READINGS_FILE, TIPS_FILE, WATCHED_FILE
from acklake.facts.rows import CLUSTER_FACTS, STREAM_FACTS
from acklake.lake.head import Checkpoint
from acklake.lake.raw import Manifest
from acklake.lake.spark.checkpoints import STATE_FORMAT, STATES_DDL, load_states
from acklake.lake.spark.frames import conform, local_frame, read_lines
from acklake.lake.spark.transaction import of_captures
from acklake.lake.storage.base import Storage
from acklake.pipeline.judging.batch import Batch
from acklake.pipeline.judging.format_1 import migrated_states
from acklake.pipeline.judging.in_process import as_tables, make_judge, snapshot_of
from acklake.rules.step import JUDGED, ClusterState
from acklake.settings import Settings
from acklake.transforms.snapshots import cluster_facts, flattened, folded, totals_rows

ROUNDS_DDL = "capture_id string, series string, round int"
# A table that no new capture can have rows for costs no commit.
FILE_OF_TABLE = {
    **dict.fromkeys(("stream_readings", "replica_contents", "publish_acks"), READINGS_FILE),
    "replica_tips": TIPS_FILE,
    "server_events": EVENTS_FILE,
    "watched_spans": WATCHED_FILE,
}


@dataclass(frozen=True)
class Judgement:
    facts: dict[str, DataFrame]  # of the new captures
    tables: dict[str, DataFrame]  # findings and health of the replayed ones too, and every incident that was open
    cluster_states: dict[str, str]
    stream_states: DataFrame


def judge_snapshots(
    spark: SparkSession,
    storage: Storage,
    snapshots: Sequence[Manifest],
    batch: Batch,
    settings: Settings,
    stored: Callable[[str], DataFrame],
) -> Judgement:
    """`stored` reads a table, for the facts of captures that are replayed."""
    paths = [storage.spark_path(manifest.key(name)) for manifest in snapshots for name in manifest.sha256]
    new = flattened(read_lines(spark, paths), [snapshot_of(manifest) for manifest in snapshots])
    facts = dict(new)
    for table in (*CLUSTER_FACTS, *STREAM_FACTS) if batch.replayed else ():
        facts[table] = new[table].union(conform(stored(table).where(of_captures(batch.replayed)), table, optional=True))

    of_clusters, of_streams = _load(spark, storage, batch.resumed)
    judge = make_judge(batch, cluster_facts(facts), settings, of_clusters)
    streams = folded(facts, local_frame(spark, batch.rounds, ROUNDS_DDL), of_streams, judge)
    clusters = as_tables(judge.clusters(totals_rows(streams["totals"])))
    tables = {table: streams[table] for table in JUDGED}
    for table, rows in clusters.items():
        tables[table] = tables[table].union(spark.createDataFrame(rows, tables[table].schema).coalesce(1))

    files = {None, *(name for manifest in snapshots for name in manifest.sha256)}
    new = {table: rows for table, rows in new.items() if FILE_OF_TABLE.get(table) in files}
    cluster_states = {series: to_json(state) for series, state in judge.states.items()}
    return Judgement(new, tables, cluster_states, streams["states"])


def _load(
    spark: SparkSession, storage: Storage, checkpoints: Mapping[str, Checkpoint]
) -> tuple[dict[str, ClusterState], DataFrame]:
    folders = defaultdict(list)
    for series, checkpoint in checkpoints.items():
        folders[checkpoint.folder, checkpoint.memory_format].append(series)
    clusters: dict[str, ClusterState] = {}
    streams = local_frame(spark, [], STATES_DDL)
    for (folder, state_format), names in folders.items():
        if state_format == STATE_FORMAT:
            states, rows = load_states(spark, storage, folder, names)
        else:
            states, migrated = migrated_states(storage, folder, names)
            rows = local_frame(spark, (row._asdict() for row in migrated), STATES_DDL)
        clusters |= {series: from_json(ClusterState, state) for series, state in states.items()}
        streams = streams.union(rows)
    return clusters, streams
