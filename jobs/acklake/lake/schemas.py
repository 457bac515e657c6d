"""The tables' schemas, read from `schemas/`."""

import tomllib
from dataclasses import dataclass, field
from functools import cache

from acklake.lake.packaged import packaged_texts


@dataclass(frozen=True)
class Column:
    name: str
    type: str  # as Spark SQL writes it
    meaning: str


@dataclass(frozen=True)
class Contract:
    """What every row must keep to, beside its types. Only what acklake's own code ensures, whatever the input."""

    unique: bool = True  # whether the key is tested, which takes a shuffle
    required: list[str] = field(default_factory=list)
    not_empty: list[str] = field(default_factory=list)
    values: dict[str, list[str]] = field(default_factory=dict)
    at_least: dict[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class Schema:
    name: str
    grain: str
    key: tuple[str, ...]
    partition_by: tuple[str, ...]
    columns: tuple[Column, ...]
    properties: tuple[tuple[str, str], ...] = ()  # Delta's table properties
    sort_by: str | None = None  # each file is sorted by it, so that a query for one value skips the rest
    contract: Contract = field(default_factory=Contract, compare=False)

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @property
    def ddl(self) -> str:
        return ", ".join(f"`{column.name}` {column.type}" for column in self.columns)


@cache
def schemas() -> dict[str, Schema]:
    return {name: _parse(name, text) for name, text in packaged_texts("schemas", ".toml").items()}


@cache
def state_schemas() -> dict[str, Schema]:
    """The small JSON objects under `state/`, which SQL reads as tables too."""
    return {name: _parse(name, text) for name, text in packaged_texts("schemas/state", ".toml").items()}


def table_key(table: str) -> str:
    return f"tables/{table}"


@cache
def views() -> dict[str, str]:
    """Each view's query, in DuckDB's SQL."""
    return packaged_texts("schemas/views", ".sql")


def _parse(name: str, text: str) -> Schema:
    table = tomllib.loads(text)
    columns = tuple(Column(column, kind, meaning) for column, (kind, meaning) in table["columns"].items())
    properties = tuple(table.get("properties", {}).items())
    partition_by = tuple(table.get("partition_by", ()))
    key, contract = tuple(table["key"]), Contract(**table.get("contract", {}))
    return Schema(name, table["grain"], key, partition_by, columns, properties, table.get("sort_by"), contract)
