"""The tables' types in Arrow, for rows that are made without Spark."""

import re
from functools import cache

import pyarrow as pa

from acklake.lake.schemas import schemas

SCALARS = {
    "string": pa.string(),
    "boolean": pa.bool_(),
    "int": pa.int32(),
    "bigint": pa.int64(),
    "double": pa.float64(),
    "date": pa.date32(),
    "timestamp": pa.timestamp("us", "UTC"),
}


@cache
def arrow_schema(table: str) -> pa.Schema:
    return pa.schema((column.name, _arrow_type(column.type)) for column in schemas()[table].columns)


def _arrow_type(spark_type: str) -> pa.DataType:
    """No table nests deeper than an array of flat structs."""
    if item := re.fullmatch(r"array<(.+)>", spark_type):
        return pa.list_(_arrow_type(item[1]))
    if spark_type.startswith("struct<"):
        return pa.struct((name, SCALARS[kind]) for name, kind in re.findall(r"(\w+): (\w+)", spark_type))
    return SCALARS[spark_type]
