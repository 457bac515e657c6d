"""Checkpoints of the rules' state, so that a run reads no history. They can be made again from the tables of facts."""

import json
from collections.abc import Mapping
from itertools import groupby

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from acklake.lake.head import Checkpoint
from acklake.lake.storage.base import Storage

# Raise it when a field of the state is removed, moved or changed in meaning. A new last one needs only a default.
STATE_FORMAT = 2
KEEP_NEWEST = 3
KEEP_DAYS = 30  # the first of each. A capture later than that replays its cluster from the start.
STATES_DDL = "series string, stream string, state string"
CLUSTERS_FILE = "_clusters.json"  # Spark passes over a name that begins so


def save_states(storage: Storage, folder: str, clusters: Mapping[str, str], streams: DataFrame) -> None:
    """`clusters` has each series' own state."""
    streams.write.parquet(storage.spark_path(f"memory/{folder}"))
    storage.write(f"memory/{folder}/{CLUSTERS_FILE}", json.dumps(clusters).encode())


def load_states(
    spark: SparkSession, storage: Storage, folder: str, series: list[str]
) -> tuple[dict[str, str], DataFrame]:
    clusters = json.loads(storage.read(f"memory/{folder}/{CLUSTERS_FILE}") or b"{}")
    files = spark.read.schema(STATES_DDL).option("__globPaths__", False)
    streams = files.parquet(storage.spark_path(f"memory/{folder}")).where(F.col("series").isin(series))
    return {name: clusters[name] for name in series}, streams


def readable(storage: Storage, checkpoints: Mapping[str, list[Checkpoint]]) -> dict[str, list[Checkpoint]]:
    """Those whose files are still there, in a format that this release knows."""
    keys = storage.keys("memory")
    with_streams = {key.split("/")[1] for key in keys if key.endswith(".parquet")}
    with_clusters = {key.split("/")[1] for key in keys if key.endswith(CLUSTERS_FILE)}
    whole = {1: with_streams, STATE_FORMAT: with_streams & with_clusters}
    return {
        cluster: [point for point in points if point.folder in whole.get(point.memory_format, ())]
        for cluster, points in checkpoints.items()
    }


def thinned(checkpoints: list[Checkpoint]) -> list[Checkpoint]:
    older, newest = checkpoints[:-KEEP_NEWEST], checkpoints[-KEEP_NEWEST:]
    daily = [next(of_day) for _, of_day in groupby(older, lambda checkpoint: checkpoint.captured_at.date())]
    return daily[-KEEP_DAYS:] + newest


def delete_unused(
    storage: Storage, before: Mapping[str, list[Checkpoint]], after: Mapping[str, list[Checkpoint]]
) -> None:
    had, has = ({point.folder for points in side.values() for point in points} for side in (before, after))
    for folder in had - has:
        storage.delete_all(f"memory/{folder}")
