"""Has Spark flatten snapshots and fold their streams. The work itself is in `facts` and `rules`."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial, reduce
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema

from acklake.facts.columns import from_arrow
from acklake.facts.flatten import Snapshot
from acklake.facts.rows import CLUSTER_FACTS, FACTS, STREAM_FACTS, ClusterFact
from acklake.lake.arrow import arrow_schema
from acklake.lake.schemas import schemas
from acklake.lake.spark.frames import materialize, shuffle_partitions
from acklake.rules.judge import Judge, TotalsRow
from acklake.transforms.tasks import FOLD_INPUT, FOLD_OUTPUT, flatten_lines, fold_streams

Task = Callable[[pa.Schema, Iterable[pa.RecordBatch]], Iterator[pa.RecordBatch]]
STREAM = ("series", "stream")


def flattened(lines: DataFrame, snapshots: Sequence[Snapshot]) -> dict[str, DataFrame]:
    """The tables of facts, from the lines of raw files."""
    # Each partition costs a Python worker's start, and Spark makes one for every few files, however small they are.
    lines = lines.coalesce(shuffle_partitions(lines))
    return _mapped(lines, partial(flatten_lines, {each.capture_id: each for each in snapshots}), FACTS)


def folded(facts: Mapping[str, DataFrame], rounds: DataFrame, states: DataFrame, judge: Judge) -> dict[str, DataFrame]:
    """The streams' findings, incidents, health, `states` and `totals`. `rounds` places each capture."""
    links = facts["stream_sources"].where("origin != stream")
    origins = links.selectExpr("capture_id", "account", "origin AS stream", "stream AS copier").distinct()
    copied = facts["replica_sequences"].join(origins, ["capture_id", "account", "stream"], "inner")
    of_captures = [
        _dealt(facts[table], table, "capture_id", "coalesce(stream, '') AS stream") for table in STREAM_FACTS
    ]
    of_captures.append(_dealt(copied, "replica_sequences", "capture_id", "copier AS stream"))
    in_rounds = _union(of_captures).join(F.broadcast(rounds), "capture_id", "inner").drop("capture_id")
    rows = _union([in_rounds, _dealt(states, "states", "series", "stream", "0 AS round")])
    # With a number, so that Spark does not judge by the rows' size alone how few tasks they need.
    in_order = rows.repartition(shuffle_partitions(rows), *STREAM).sortWithinPartitions(*STREAM, "round")
    return _mapped(in_order, partial(fold_streams, judge), FOLD_OUTPUT)


def cluster_facts(facts: Mapping[str, DataFrame]) -> Iterator[ClusterFact]:
    """They are few, and every stream needs them, so they come to the driver."""
    for table, kind in CLUSTER_FACTS.items():
        for batch in facts[table].toArrow().to_batches() if table in facts else ():
            yield from from_arrow(kind, batch.to_struct_array())


def totals_rows(totals: DataFrame) -> list[TotalsRow]:
    return [TotalsRow(*row) for row in totals.collect()]


def _dealt(rows: DataFrame, table: str, *keys: str) -> DataFrame:
    fields = ", ".join(f"`{name}`" for name in FOLD_INPUT[table]._fields)
    return rows.selectExpr(*keys, f"'{table}' AS table", f"struct({fields}) AS {table}")


def _union(frames: Sequence[DataFrame]) -> DataFrame:
    return reduce(partial(DataFrame.unionByName, allowMissingColumns=True), frames)


def _mapped(rows: DataFrame, task: Task, kinds: Mapping[str, Any]) -> dict[str, DataFrame]:
    output = pa.schema((table, pa.struct(_columns(table, kind))) for table, kind in kinds.items())
    result = materialize(rows.mapInArrow(partial(task, output), from_arrow_schema(output)))
    return {table: result.where(f"{table} IS NOT NULL").select(f"{table}.*") for table in kinds}


def _columns(table: str, kind: Any) -> pa.Schema:
    return arrow_schema(table) if table in schemas() else pa.schema((name, pa.string()) for name in kind._fields)
