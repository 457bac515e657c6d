"""The tables and views as Spark SQL statements, which register them in a catalog for BI tools."""

import logging
import re
from graphlib import TopologicalSorter

import sqlglot
from sqlglot import exp

from acklake.errors import AcklakeError
from acklake.lake.head import read_head
from acklake.lake.reader import dataset
from acklake.lake.schemas import schemas, state_schemas, table_key, views
from acklake.lake.storage.base import Storage
from acklake.lake.views import STORED, all_views, meaning, names_in

log = logging.getLogger(__name__)

# Functions that the translator leaves as they are.
SPARK_NAMES = {"epoch_us": "unix_micros"}
JSON_OPTIONS = "recursiveFileLookup 'true', multiLine 'true', pathGlobFilter '*.json'"


def catalog_statements(storage: Storage, database: str) -> list[str]:
    """They copy no data, and can be run again after an upgrade."""
    if not re.fullmatch(r"[a-z_][a-z0-9_]*", database):
        raise AcklakeError(f"{database} is not a plain name. Give --database lower-case letters, digits and _.")
    statements = [
        "SET TIME ZONE 'UTC'",  # a view keeps the zone that it was made in, and its days follow from that
        f"CREATE DATABASE IF NOT EXISTS {database}",
        f"USE {database}",
    ]
    versions = read_head(storage).versions
    if versions and (absent := sorted(schemas().keys() - versions.keys())):
        log.warning(
            "The lake has no %s yet. Register it again after the next run that adds a capture.", ", ".join(absent)
        )
    for table in sorted(schemas(), key=lambda name: name != "captures"):
        name = STORED + table if table in views() else table
        statements.append(
            _view(name, f"One row per {schemas()[table].grain}.", _committed_rows(storage, table, versions))
        )
    for name, schema in state_schemas().items():
        options = f"path {_text(storage.spark_path(f'state/{name}'))}, {JSON_OPTIONS}"
        statements += [
            f"DROP TABLE IF EXISTS {name}",  # it has a path, so its files stay
            f"CREATE TABLE {name} ({schema.ddl}) USING json OPTIONS ({options})",
        ]
    sources = {name: set(names_in(query)) - {name} for name, query in all_views().items()}
    in_order = [name for name in TopologicalSorter(sources).static_order() if name in all_views()]
    return statements + [_view(name, meaning(name), to_spark(all_views()[name])) for name in in_order]


def to_spark(query: str) -> str:
    tree = sqlglot.parse_one(query, "duckdb")
    lists = {column.name for schema in schemas().values() for column in schema.columns if "array<" in column.type}
    # DuckDB's len takes both text and lists, and the translator cannot see which a column holds.
    for length in list(tree.find_all(exp.Length)):
        if length.this.name in lists:
            length.replace(exp.ArraySize(this=length.this))
    for call in tree.find_all(exp.Anonymous):
        call.set("this", SPARK_NAMES.get(call.name.lower(), call.name))
    return tree.sql("spark", pretty=True, comments=False)


def _committed_rows(storage: Storage, table: str, versions: dict[str, int]) -> str:
    """`captures` is committed last, so the rows of a run in progress stay hidden."""
    schema, path = schemas()[table], storage.spark_path(table_key(table)).replace("`", "``")
    nulls = {column.name: f"CAST(NULL AS {column.type}) AS `{column.name}`" for column in schema.columns}
    if versions and table not in versions:
        return f"SELECT {', '.join(nulls.values())} WHERE false"
    rows = f"FROM delta.`{path}`"
    if "capture_id" in schema.names and table != "captures":
        rows += f" WHERE capture_id IN (SELECT capture_id FROM {STORED}captures)"
    stored = dataset(storage, table, versions[table]).schema.names if versions else schema.names
    names, lacking = (
        ", ".join(f"`{name}`" for name in schema.names),
        [nulls[name] for name in nulls if name not in stored],
    )
    if not lacking:
        return f"SELECT {names} {rows}"
    # Spark prefers a table's column to an alias, so each null stands in only until a run adds the column.
    return f"SELECT whole.* FROM (SELECT {', '.join(lacking)}, struct({names}) AS whole {rows})"


def _view(name: str, comment: str, query: str) -> str:
    return f"CREATE OR REPLACE VIEW {name} COMMENT {_text(comment)} AS\n{query}"


def _text(value: str) -> str:
    return exp.Literal.string(value).sql("spark")
