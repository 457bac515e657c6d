"""The files of each history as `history_ops`. They go from text to Parquet without leaving the JVM."""

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from acklake.model.fault_run import PARSED_FIELDS


def history_ops(plain: DataFrame, parsed: DataFrame) -> DataFrame:
    """Both are lines with their `capture_id`. The second were parsed at import."""
    odd = parsed.selectExpr("capture_id AS run_id", f"inline(array(from_json(value, '{PARSED_FIELDS}')))")
    return _split(plain).unionByName(odd, allowMissingColumns=True).withColumn("capture_id", F.col("run_id"))


def _split(plain: DataFrame) -> DataFrame:
    """A plain line is ASCII, has no comma inside a field, and ends in a brace."""
    # Cutting bytes takes constant time, where cutting characters walks the string.
    fields = plain.selectExpr(
        "capture_id", "split(string(substr(binary(value), 1, octet_length(value) - 1)), ',') AS f"
    )

    def field(place: int, key: str, colon: str = "") -> str:
        return f"string(substr(binary(get(f, {place})), {len(f' :{key} {colon}') + 1}))"

    return fields.selectExpr(
        "capture_id AS run_id",
        f"bigint({field(0, 'index')}) AS index",
        f"bigint({field(1, 'time')}) AS time_ns",
        f"{field(2, 'type', ':')} AS type",
        f"{field(3, 'process')} AS process",
        f"{field(4, 'f', ':')} AS f",
        f"{field(5, 'value')} AS value",
        f"{field(6, 'error')} AS error",
    )
