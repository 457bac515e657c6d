"""Every view, and what each one reads."""

from functools import cache, lru_cache

import sqlglot

from acklake.lake.known_bugs import known_bugs_view
from acklake.lake.schemas import schemas, state_schemas, views

# A view may bear the name of a table that it adds to. It then reads the table under this prefix.
STORED = "stored_"
CATALOG_WORDS = {"show", "information_schema", "duckdb_views", "duckdb_tables", "duckdb_columns"}


@cache
def all_views() -> dict[str, str]:
    return {"known_bugs": known_bugs_view(), **views()}


def meaning(view: str) -> str:
    """The comment that opens its file."""
    return " ".join(line[2:].strip() for line in all_views()[view].splitlines() if line.startswith("--"))


def all_names() -> list[str]:
    stored = [STORED + table if table in views() else table for table in schemas()]
    return [*stored, *state_schemas(), *all_views()]


@lru_cache
def names_in(query: str) -> list[str]:
    """The tables and views that a query mentions. All of them, if it asks what there is."""
    try:
        words = {token.text.lower() for token in sqlglot.tokenize(query, "duckdb")}
    except sqlglot.errors.TokenError:
        return all_names()
    return [name for name in all_names() if name in words or words & CATALOG_WORDS]
