"""Checkpoints of what the rules remember, so that a run reads no history. They can always be made again."""

from collections.abc import Mapping
from functools import reduce
from itertools import groupby

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from acklake.lake.head import Checkpoint
from acklake.lake.spark.frames import settle
from acklake.lake.storage.base import Storage

KEEP_NEWEST = 3
KEEP_DAYS = 30  # the first of each. A capture later than that replays its cluster from the start.


def save_memory(storage: Storage, folder: str, memory: Mapping[str, DataFrame]) -> None:
    """All kinds in one write, a struct column each, since a write costs more than its bytes."""
    kinds = (rows.drop("last_round").selectExpr("series", f"struct(*) AS {kind}") for kind, rows in memory.items())
    rows = reduce(lambda left, right: left.unionByName(right, allowMissingColumns=True), kinds)
    files = int(str(rows.sparkSession.conf.get("spark.sql.shuffle.partitions")))
    rows.coalesce(files).write.parquet(storage.spark_path(f"memory/{folder}"))


def load_memory(
    spark: SparkSession, storage: Storage, checkpoints: Mapping[str, Checkpoint], lengths: DataFrame
) -> dict[str, DataFrame]:
    """The memory of each series as of its checkpoint. `lengths` gives each series' present `last_round`."""
    if not checkpoints:
        return {}
    series_by_folder: dict[str, list[str]] = {}
    for series, checkpoint in checkpoints.items():
        series_by_folder.setdefault(checkpoint.folder, []).append(series)
    parts = (
        spark.read.option("__globPaths__", False)
        .parquet(storage.spark_path(f"memory/{folder}"))
        .where(F.col("series").isin(series))
        for folder, series in series_by_folder.items()
    )
    rows = settle(reduce(DataFrame.unionByName, parts).join(F.broadcast(lengths), "series", "inner"))
    kinds = set(rows.columns) - set(lengths.columns)
    return {kind: rows.where(f"{kind} IS NOT NULL").select(f"{kind}.*", "last_round") for kind in kinds}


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
