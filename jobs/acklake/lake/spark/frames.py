"""Frames in the shape of a table."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Literal

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.pandas.types import to_arrow_schema
from pyspark.sql.types import StructType
from pyspark.util import _load_from_socket

from acklake.lake.schemas import schemas

SMALL_BYTES = 1 << 20


def conform(frame: DataFrame, table: str, *, optional: Iterable[str] | Literal[True] = ()) -> DataFrame:
    """Exactly the table's columns, in its order and types. Those in `optional` are null where the frame lacks them.

    True makes all optional, for a table that several kinds of evidence each fill in part.
    """
    absent = set(schemas()[table].names if optional is True else optional) - set(frame.columns)
    return frame.selectExpr(
        *(
            f"CAST({'NULL' if column.name in absent else f'`{column.name}`'} AS {column.type}) AS `{column.name}`"
            for column in schemas()[table].columns
        )
    )


def local_frame(spark: SparkSession, rows: Iterable[Mapping[str, Any]], ddl: str) -> DataFrame:
    """A frame of the driver's own rows. It goes through Arrow, so that reading it starts no Python worker."""
    schema = StructType.fromDDL(ddl)
    assert isinstance(schema, StructType)
    return spark.createDataFrame(pa.Table.from_pylist(list(rows), to_arrow_schema(schema, timezone="UTC")), schema)


def table_frame(spark: SparkSession, table: str, rows: Iterable[Mapping[str, Any]] = ()) -> DataFrame:
    return local_frame(spark, rows, schemas()[table].ddl)


def materialize(frame: DataFrame) -> DataFrame:
    """Compute the frame once and forget its plan, so that the many queries built on it are cheap to plan."""
    # Spark plans no shuffle at all over a frame that it knows to be in one partition.
    return (frame.coalesce(1) if shuffle_partitions(frame) == 1 else frame).localCheckpoint(eager=True)


def by_partition(frame: DataFrame) -> Iterator[Any]:
    """Its rows, a partition at a time. With `toLocalIterator`, the driver's JVM keeps them all until the end."""
    rows: Any = frame.rdd
    for partition in range(rows.getNumPartitions()):
        # `SparkContext.runJob` would start Python workers only to pass the rows through.
        served = rows.context._jvm.PythonRDD.runJob(rows.context._jsc.sc(), rows._jrdd, [partition])
        with _load_from_socket(served, rows._jrdd_deserializer) as stream:
            fetched = list(stream)  # the JVM waits only so long for a reader
        yield from fetched


def is_small(frame: DataFrame) -> bool:
    """By the job's input, or by Spark's own estimate."""
    return (
        shuffle_partitions(frame) == 1
        or int(frame._jdf.queryExecution().optimizedPlan().stats().sizeInBytes()) < SMALL_BYTES
    )


def shuffle_partitions(frame: DataFrame) -> int:
    """How many tasks the session was sized for."""
    return int(str(frame.sparkSession.conf.get("spark.sql.shuffle.partitions")))


def read_text(spark: SparkSession, paths: list[str], *, whole: bool = False) -> DataFrame:
    """A row for each line, or for each `whole` file. Paths are never patterns."""
    return spark.read.options(recursiveFileLookup=True, lineSep="\n", __globPaths__=False).text(paths, wholetext=whole)


def read_lines(spark: SparkSession, paths: list[str]) -> DataFrame:
    """The lines of raw files as `value`, with their `capture_id` and `file` name."""
    if not paths:
        return local_frame(spark, [], "value string, capture_id string, file string")
    return read_text(spark, paths).selectExpr(
        "value",
        "substring_index(substring_index(_metadata.file_path, '/', -2), '/', 1) AS capture_id",
        "_metadata.file_name AS file",
    )


def in_hand(frame: DataFrame, most_rows: int = 10_000) -> DataFrame:
    """The frame computed once. A small one is held on the driver, where Spark filters it without starting a job."""
    rows = frame.limit(most_rows + 1).toArrow()
    return frame.sparkSession.createDataFrame(rows, frame.schema) if len(rows) <= most_rows else materialize(frame)
