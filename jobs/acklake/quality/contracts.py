"""Each table's contract, as expectations that are generated from its file in `schemas/`."""

from collections.abc import Iterable, Iterator
from typing import Any

from acklake.lake.schemas import Schema, schemas
from acklake.model.catalogue import rules

SUITE = "contracts"
# Its batch has no rows, and a column for each name and type. One expectation per column would cost seconds a run.
LAYOUT = "expect_table_columns_to_match_set"
# Incidents are rewritten, not added to.
ROWS = {"incidents": "current"}


def contracts_suite() -> dict[str, Any]:
    """In the form of a suite's file."""
    expectations = [
        {"type": kind, "description": f"{table}: {claim}", "kwargs": arguments}
        | {"meta": {"table": table, "rows": ROWS.get(table, "new")}}
        for table, schema in schemas().items()
        for claim, kind, arguments in _clauses(schema)
    ]
    return {"name": SUITE, "meta": {"scope": "lake", "verdict": "unknown"}, "expectations": expectations}


def layout(types: Iterable[tuple[str, str]]) -> list[str]:
    return [f"{name} {kind.replace(' ', '')}" for name, kind in types]


def _clauses(schema: Schema) -> Iterator[tuple[str, str, dict[str, Any]]]:
    contract, key = schema.contract, list(schema.key)
    columns = layout((column.name, column.type) for column in schema.columns)
    yield "its columns and types are those of its schema", LAYOUT, {"column_set": columns}
    if contract.unique and len(key) == 1:
        yield "no key is repeated", "expect_column_values_to_be_unique", {"column": key[0]}
    elif contract.unique:
        yield "no key is repeated", "expect_compound_columns_to_be_unique", {"column_list": key}
    for name in contract.required:
        yield f"{name} is never null", "expect_column_values_to_not_be_null", {"column": name}
    for name in contract.not_empty:
        yield f"{name} is never empty", "expect_column_values_to_not_be_in_set", {"column": name, "value_set": [""]}
    known = {"rule": list(rules())} if "rule" in schema.names else {}
    for name, values in {**known, **contract.values}.items():
        yield f"{name} has a known value", "expect_column_values_to_be_in_set", {"column": name, "value_set": values}
    for name, least in contract.at_least.items():
        arguments = {"column": name, "min_value": least}
        yield f"{name} is never below {least}", "expect_column_values_to_be_between", arguments
