"""Parquet files that lie in a table's folder, and are no part of it until a commit adds them."""

import json
import time
import uuid
from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import DataFrame, SparkSession

from acklake.lake.arrow import arrow_schema
from acklake.lake.schemas import schemas, table_key
from acklake.lake.storage.base import Storage

File = dict[str, Any]  # Delta's `add` action
NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def stage(storage: Storage, table: str, content: bytes) -> File:
    """Its rows have no value in the columns that the table is partitioned by."""
    partition = dict.fromkeys(schemas()[table].partition_by)
    path = "".join(f"{name}={NULL_PARTITION}/" for name in partition) + f"part-{uuid.uuid4()}.parquet"
    storage.write(f"{table_key(table)}/{path}", content)
    stats = json.dumps({"numRecords": pq.read_metadata(pa.BufferReader(content)).num_rows})
    fields = {"size": len(content), "modificationTime": round(time.time() * 1000), "stats": stats, "dataChange": True}
    return {"path": path, "partitionValues": partition} | fields


def stage_rows(storage: Storage, table: str, rows: Sequence[Mapping[str, Any]]) -> list[File]:
    """The driver's own rows, of a table with no partitions. Spark would take longer to plan writing them."""
    sink = pa.BufferOutputStream()
    pq.write_table(pa.Table.from_pylist(rows, arrow_schema(table)), sink, store_schema=False)
    return [stage(storage, table, sink.getvalue().to_pybytes())] if rows else []


def read_staged(spark: SparkSession, storage: Storage, table: str, files: Sequence[File]) -> DataFrame:
    paths = [storage.spark_path(f"{table_key(table)}/{file['path']}") for file in files]
    return (
        spark.read.schema(schemas()[table].ddl).options(recursiveFileLookup=True, __globPaths__=False).parquet(*paths)
    )


def commit_staged(spark: SparkSession, path: str, files: Sequence[File]) -> None:
    """Delta's Python has no call for this, so it goes to the classes under it."""
    jvm: Any = spark._jvm
    delta = jvm.org.apache.spark.sql.delta
    jvm.org.apache.spark.sql.SparkSession.setActiveSession(spark._jsparkSession)
    parsed = jvm.PythonUtils.toSeq([delta.actions.Action.fromJson(json.dumps({"add": file})) for file in files])
    append = getattr(delta, "DeltaOperations$Write")(
        jvm.org.apache.spark.sql.SaveMode.Append, *[jvm.scala.Option.empty()] * 8
    )
    delta.DeltaLog.forTable(spark._jsparkSession, path).startTransaction().commit(parsed, append)
