"""Captures judged with no lake behind them, as `check` and `export` do. Only histories and ledgers start a JVM."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from functools import cache
from typing import TYPE_CHECKING

import pyarrow as pa

from acklake.lake.arrow import arrow_schema
from acklake.lake.raw import Manifest
from acklake.lake.reader import Reader, Row
from acklake.lake.schemas import schemas
from acklake.lake.storage.base import Storage
from acklake.pipeline.judging.batch import plan_batch
from acklake.pipeline.judging.bookkeeping import bookkeeping_rows
from acklake.pipeline.judging.in_process import judge_in_process
from acklake.pipeline.judging.ledger_plan import LedgerPlan, plan_ledgers
from acklake.quality.rows import Rows, as_arrow
from acklake.settings import Settings

if TYPE_CHECKING:
    from pyspark.sql import SparkSession


def spark_on_demand(
    stack: ExitStack, settings: Settings, manifests: Sequence[Manifest]
) -> Callable[[], "SparkSession"]:
    @cache
    def spark() -> "SparkSession":
        from acklake.lake.spark.session import spark_errors, start_spark
        from acklake.pipeline.judging.rows import input_bytes

        stack.enter_context(spark_errors())
        return start_spark(settings, None, input_bytes=input_bytes(manifests))

    return spark


def arrow_table(name: str, rows: Sequence[Row] = ()) -> pa.Table:
    return pa.Table.from_pylist(list(rows), arrow_schema(name))


def reader_of(tables: Mapping[str, Rows]) -> Reader:
    return Reader(lambda name: as_arrow(tables[name]) if name in tables else None)


def judge_alone(
    spark: Callable[[], "SparkSession"], storage: Storage, manifests: Sequence[Manifest], settings: Settings
) -> tuple[dict[str, Rows], list[str]]:
    """The tables that have rows, and each cluster's newest capture."""
    tables = {table: arrow_table(table, rows) for table, rows in bookkeeping_rows(manifests).items()}
    snapshots = [manifest for manifest in manifests if manifest.kind == "snapshot"]
    batch = plan_batch(snapshots, {}, lambda *_: [])
    tables |= judge_in_process(storage, manifests, batch, settings)
    newest = [row["capture_id"] for row in batch.rounds if row["round"] == row["last_round"]]
    newest = newest or [manifest.capture_id for manifest in manifests if manifest.kind == "log"]
    if not any(manifest.kind in ("history", "ledger") for manifest in manifests):
        return tables, newest
    ledgers = plan_ledgers(manifests, Reader(lambda _: None), {})
    # With no snapshot, a log or a ledger is what makes the suites on clusters apply.
    return _with_histories_and_ledgers(spark(), storage, manifests, ledgers, tables), newest or ledgers.judged


def _with_histories_and_ledgers(
    spark: "SparkSession", storage: Storage, manifests: Sequence[Manifest], ledgers: LedgerPlan, tables: dict[str, Rows]
) -> dict[str, Rows]:
    from acklake.pipeline.judging.ledgers import judge_ledgers, ledger_facts
    from acklake.pipeline.judging.rows import union_tables
    from acklake.transforms.histories.tables import judge_histories

    parts = [{table: spark.createDataFrame(rows, schemas()[table].ddl) for table, rows in tables.items()}]
    if histories := [manifest for manifest in manifests if manifest.kind == "history"]:
        parts.append(judge_histories(spark, storage, histories).tables)
    if ledgers.judged:
        parts.append(ledger_facts(spark, storage, manifests))
        parts.append(judge_ledgers(spark, ledgers, manifests, union_tables(parts)))
    return union_tables(parts)
