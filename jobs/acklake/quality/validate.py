"""Runs expectations with Great Expectations, on pandas or on Spark."""

import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from acklake.errors import AcklakeError
from acklake.lake.reader import Row
from acklake.quality.contracts import LAYOUT, layout
from acklake.quality.library import ExpectationConfiguration, ProgressBarsConfig, gx
from acklake.quality.results import IDENTIFYING, Outcome
from acklake.quality.rows import MOST_IN_MEMORY, Rows, at_hand, column_names, in_memory
from acklake.quality.suites import Expectation

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

SAMPLE_ROWS = 10
SAMPLED = ("incident_id", "rule", "cluster", "account", "stream", "consumer", "server", "capture_id", "summary")
LONG_LISTS = {"unexpected_list", "unexpected_index_list", "unexpected_index_query", "details"}
LONG_LISTS |= {"partial_unexpected_counts", "partial_unexpected_index_list"}
# They are written in Spark's SQL, or name its types.
SPARK_TYPES = {"unexpected_rows_expectation", "expect_column_type_to_be"}
SPARK_TYPES |= {"expect_column_values_to_be_of_type", "expect_column_values_to_be_in_type_list"}
NO_SUCH_COLUMN = "in BatchData does not exist"

Judged = list[tuple[Expectation, Outcome]]


@dataclass(frozen=True)
class _Batch:
    rows: Rows
    of_library: Any

    @property
    def on_pandas(self) -> bool:
        return isinstance(self.rows, pa.Table)


class Validator:
    def __init__(self, spark: "Callable[[], SparkSession] | None") -> None:
        self._spark = spark
        self._context = gx.get_context(mode="ephemeral")
        self._context.variables.progress_bars = ProgressBarsConfig(globally=False)

    def contract(self, expectations: Sequence[Expectation], rows: Rows) -> Judged:
        """Many rows stay where they are. Asked only whether they hold, Spark tests all columns in one pass."""
        of_rows = [each for each in expectations if each.config["type"] != LAYOUT]
        judged = _together(of_rows, self._batch(at_hand(rows)), "BOOLEAN_ONLY")
        if isinstance(rows, pa.Table):  # made from the schema itself
            return judged
        heading = self._batch(pa.table({name: [] for name in layout(rows.dtypes)}))
        return [(each, _alone(each, heading)) for each in expectations if each not in of_rows] + judged

    def policy(self, expectations: Sequence[Expectation], rows: Rows) -> Judged:
        """On pandas, in `run` as in `check`. Spark takes what only it can judge, and rows too many to fetch."""
        plain = [each for each in expectations if not _needs_spark(each.config)]
        fetched = in_memory(rows) if plain else None
        first = {} if fetched is None else {id(each): got for each, got in _together(plain, self._batch(fetched))}
        on_spark = cache(lambda: self._batch(self._as_frame(rows)))
        judged = []
        for each in expectations:
            outcome = first.get(id(each))
            # Spark converts between types where pandas refuses to.
            if outcome is None or (outcome.error and NO_SUCH_COLUMN not in outcome.error):
                try:
                    outcome = _alone(each, on_spark())
                except AcklakeError as error:  # there is no Java
                    outcome = outcome or _crashed(error)
            judged.append((each, outcome))
        return judged

    def _as_frame(self, rows: Rows) -> Rows:
        from acklake.lake.spark.frames import in_hand

        if not isinstance(rows, pa.Table):
            return in_hand(rows)
        if self._spark is None:
            raise AcklakeError("It needs Spark.")
        return self._spark().createDataFrame(rows)

    def _batch(self, rows: Rows) -> _Batch:
        if isinstance(rows, pa.Table):
            return _Batch(rows, self._pandas_batches.get_batch({"dataframe": rows.to_pandas(date_as_object=False)}))
        return _Batch(rows, self._spark_batches.get_batch({"dataframe": rows}))

    @cached_property
    def _pandas_batches(self) -> Any:
        source = self._context.data_sources.add_pandas("memory")
        return source.add_dataframe_asset("rows").add_batch_definition_whole_dataframe("all")

    @cached_property
    def _spark_batches(self) -> Any:
        source = self._context.data_sources.add_spark("lake", persist=False)
        return source.add_dataframe_asset("rows").add_batch_definition_whole_dataframe("all")


def _needs_spark(config: Row) -> bool:
    condition, parser = config["kwargs"].get("row_condition"), config["kwargs"].get("condition_parser")
    is_sql = parser in (None, "spark") if isinstance(condition, str) else "pass_through" in json.dumps(condition)
    return is_sql or config["type"] in SPARK_TYPES


def _together(expectations: Sequence[Expectation], batch: _Batch, detail: str = "BASIC") -> Judged:
    """As one suite, which shares the work. Those that do not hold are then asked for their rows."""
    held = {}
    with suppress(Exception):  # a user's expectation can fail in any way, and then does so alone
        built = [_built(each, batch, place) for place, each in enumerate(expectations)]
        suite = gx.ExpectationSuite(name="suite", expectations=built)
        for result in batch.of_library.validate(suite, result_format=detail).results:
            if result.success and not _crash(result.exception_info):
                held[result.expectation_config.meta["place"]] = Outcome(True, _brief(result.result))
    return [(each, held.get(place) or _alone(each, batch)) for place, each in enumerate(expectations)]


def _alone(expectation: Expectation, batch: _Batch) -> Outcome:
    arguments, columns = expectation.config["kwargs"], column_names(batch.rows)
    tested = json.dumps([arguments.get(name) for name in ("column", "column_A", "column_B", "column_list")])
    shown = [name for name in columns if name in SAMPLED or f'"{name}"' in tested]
    asked: Row = {"result_format": "COMPLETE", "return_unexpected_index_query": False}
    if not batch.on_pandas and shown and "unexpected_rows_query" not in arguments:
        # COMPLETE would fetch every failing row, of millions.
        asked |= {"result_format": "SUMMARY", "partial_unexpected_count": MOST_IN_MEMORY}
        asked |= {"unexpected_index_column_names": shown}
    try:
        built = _built(expectation, batch)
        result = batch.of_library.validate(built, result_format=asked)
        if crash := _crash(result.exception_info):
            raise RuntimeError(crash)
        if result.success:
            return Outcome(True, _brief(result.result))
        count, sample, failing = _failing_rows(built, result.result, batch, shown)
    except Exception as error:  # a user's expectation can fail in any way
        return _crashed(error)
    samples = [{name: str(value)[:300] for name, value in row.items() if value is not None} for row in sample]
    found = _brief(result.result) | ({"unexpected_rows": samples} if samples else {})
    return Outcome(False, found, count, failing if len(failing) == count else ())


def _built(expectation: Expectation, batch: _Batch, place: int = 0) -> Any:
    kind, arguments = expectation.config["type"], dict(expectation.config["kwargs"])

    def build() -> Any:
        return ExpectationConfiguration(type=kind, kwargs=dict(arguments), meta={"place": place}).to_domain_obj()

    # In SQL a comparison with null neither selects a row nor fails it. pandas must be told so.
    if batch.on_pandas and kind == "expect_column_pair_values_a_to_be_greater_than_b":
        arguments["ignore_row_if"] = "either_value_is_missing"
    if batch.on_pandas and arguments.get("row_condition"):
        arguments["row_condition"] = _without_nulls(build().row_condition.dict())
        arguments.pop("condition_parser", None)
    return build()


def _without_nulls(condition: Row) -> Row:
    if "conditions" in condition:
        return condition | {"conditions": [_without_nulls(part) for part in condition["conditions"]]}
    if condition["type"] == "comparison" and condition["operator"] in ("!=", "NOT_IN"):
        is_known = {"type": "nullity", "column": condition["column"], "is_null": False}
        return {"type": "and", "conditions": [condition, is_known]}
    return condition


def _failing_rows(built: Any, result: Row, batch: _Batch, shown: list[str]) -> tuple[int | None, list[Row], list[Row]]:
    """Their number, a sample, and what identifies each."""
    count = result.get("unexpected_count")
    if batch.on_pandas:
        table: pa.Table = batch.rows
        table = table.select(shown).take(pa.array(result.get("unexpected_index_list") or [], pa.int64()))
        named = table.select([name for name in IDENTIFYING if name in shown])
        return count, table.slice(0, SAMPLE_ROWS).to_pylist(), named.to_pylist()
    if "unexpected_rows" not in result.get("details", {}):
        rows = result.get("partial_unexpected_index_list") or []
        return count, rows[:SAMPLE_ROWS], rows
    count, rows = result["observed_value"], result["details"]["unexpected_rows"]
    sample = rows[:SAMPLE_ROWS]
    if len(rows) < count:  # Great Expectations returns 200 at most
        failing = batch.rows.sparkSession.sql(built.unexpected_rows_query, batch=batch.rows)
        names = [column for column in IDENTIFYING if column in failing.columns]
        rows = failing.select(*names).toArrow().to_pylist() if names else []
    return count, sample, rows


def _brief(result: Row) -> Row:
    figures = {name: value for name, value in result.items() if name not in LONG_LISTS}
    plain: Row = gx.util.convert_to_json_serializable(figures)
    return {name: value[:20] if isinstance(value, list) else value for name, value in plain.items()}


def _crashed(error: Exception) -> Outcome:
    return Outcome(False, unexpected_count=None, error=" ".join(str(error).split())[:300] or type(error).__name__)


def _crash(exception_info: dict[str, Any] | None) -> str | None:
    """The information is either one record or one per metric."""
    records = [exception_info] if "raised_exception" in (exception_info or {}) else (exception_info or {}).values()
    return next((record["exception_message"] for record in records if record and record["raised_exception"]), None)
