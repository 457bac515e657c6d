"""A table's rows, whether Spark holds them or this process does. One piece of DuckDB's SQL selects from either."""

from collections.abc import Iterable, Mapping
from functools import cache
from typing import TYPE_CHECKING, TypeAlias
from weakref import WeakKeyDictionary

import duckdb
import pyarrow as pa

from acklake.lake.catalog import to_spark
from acklake.lake.reader import NO_EXTRAS, SANDBOX
from acklake.lake.schemas import schemas
from acklake.model.catalogue import rules

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

Rows: TypeAlias = "pa.Table | DataFrame"
MOST_IN_MEMORY = 200_000
_fetched: "WeakKeyDictionary[DataFrame, pa.Table | None]" = WeakKeyDictionary()


def measures(table: str) -> dict[str, str]:
    """The columns that suites see beside the table's own, so that the policy needs no SQL."""
    cases = " ".join(f"WHEN '{name}' THEN '{rule.family}'" for name, rule in rules().items())
    return {
        "incidents": {"family": f"CASE rule {cases} END"},
        "findings": {"family": f"CASE rule {cases} END"},
        "server_states": {"servers_answered": "count(CASE WHEN answered THEN 1 END) OVER (PARTITION BY capture_id)"},
        "run_verdicts": {"complete_node_count": "len(complete_nodes)", "disagreement_count": "len(disagreements)"},
    }.get(table, {})


def among(capture_ids: Iterable[str]) -> str:
    """The ids are ours, and hold no quote."""
    listed = ", ".join(f"'{capture_id}'" for capture_id in capture_ids)
    return f"capture_id IN ({listed})" if listed else "false"


def select(rows: Rows, where: str = "true", adding: Mapping[str, str] | None = None) -> Rows:
    columns = [f"{value} AS {name}" for name, value in (adding or {}).items()]
    if where == "true" and not columns:
        return rows
    if isinstance(rows, pa.Table):
        return pa.table(_duckdb().from_arrow(rows).filter(where).project(", ".join(["*", *columns])))
    return rows.where(where).selectExpr("*", *map(to_spark, columns))


def with_every_column(rows: Rows, table: str) -> Rows:
    """A table that an earlier release wrote lacks the columns that were added since."""
    has = set(column_names(rows))
    lacking = [
        f"CAST(NULL AS {each.type}) AS `{each.name}`" for each in schemas()[table].columns if each.name not in has
    ]
    return rows.selectExpr("*", *lacking) if lacking else rows


def column_names(rows: Rows) -> list[str]:
    return list(rows.column_names if isinstance(rows, pa.Table) else rows.columns)


def as_arrow(rows: Rows) -> pa.Table:
    return rows if isinstance(rows, pa.Table) else rows.toArrow()


def in_memory(rows: Rows) -> "pa.Table | None":
    """None if Spark holds too many to fetch."""
    if isinstance(rows, pa.Table):
        return rows
    fetched = rows.limit(MOST_IN_MEMORY + 1).toArrow()
    return fetched if len(fetched) <= MOST_IN_MEMORY else None


def at_hand(rows: Rows) -> Rows:
    """Few rows in Arrow, fetched once. Each question to Spark costs more than all of them do here."""
    if isinstance(rows, pa.Table):
        return rows
    from acklake.lake.spark.frames import is_small

    if rows not in _fetched:
        _fetched[rows] = in_memory(rows) if is_small(rows) else None
    return rows if _fetched[rows] is None else _fetched[rows]


def is_known_empty(rows: Rows) -> bool:
    fetched = at_hand(rows)
    return isinstance(fetched, pa.Table) and not len(fetched)


@cache
def _duckdb() -> duckdb.DuckDBPyConnection:
    return duckdb.connect(config=NO_EXTRAS).execute(SANDBOX)
