"""The rows that every kind of capture gives, and the joining of what the kinds give."""

from collections.abc import Iterable, Mapping, Sequence

from pyspark.sql import DataFrame, SparkSession

from acklake.lake.raw import Manifest
from acklake.lake.spark.frames import table_frame
from acklake.pipeline.judging.bookkeeping import bookkeeping_rows

# Monitoring replies shrink about this much in gzip.
SNAPSHOT_COMPRESSION = 20


def bookkeeping_tables(spark: SparkSession, manifests: Sequence[Manifest]) -> dict[str, DataFrame]:
    return {table: table_frame(spark, table, rows).coalesce(1) for table, rows in bookkeeping_rows(manifests).items()}


def union_tables(parts: Iterable[Mapping[str, DataFrame]]) -> dict[str, DataFrame]:
    tables: dict[str, DataFrame] = {}
    for part in parts:
        for table, rows in part.items():
            tables[table] = tables[table].unionByName(rows) if table in tables else rows
    return tables


def input_bytes(manifests: Iterable[Manifest]) -> int:
    """About how much text Spark will read."""
    return sum(
        size * (SNAPSHOT_COMPRESSION if name.endswith(".gz") else 1)
        for manifest in manifests
        for name, size in manifest.sizes.items()
    )
