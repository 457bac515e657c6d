"""The list of known durability bugs in `schemas/reference`, for the rule and as a view."""

import tomllib
from collections.abc import Iterator
from typing import Any

from sqlglot import exp

from acklake.lake.packaged import packaged_texts
from acklake.text.quantities import release

COLUMNS = "title, change, affected_from, fixed_in, from_release, fixed_release"


def known_bugs() -> list[dict[str, Any]]:
    bugs: list[dict[str, Any]] = tomllib.loads(packaged_texts("schemas/reference", ".toml")["known_bugs"])["bug"]
    return bugs


def known_bugs_view() -> str:
    ranges = [
        (bug["title"], bug["changes"][0], first, fix, release(first), release(fix))
        for bug in known_bugs()
        for first, fix in _affected_ranges(bug)
    ]
    rows = ",\n".join(f"    {exp.convert(values).sql('duckdb')}" for values in ranges)
    return (
        "-- Known durability bugs of nats-server: a row for each range of releases that has one, up to its fix.\n"
        f"SELECT * FROM (VALUES\n{rows}\n) AS bugs ({COLUMNS})"
    )


def _affected_ranges(bug: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """A fix holds to the end of its minor line. The next line has the bug until its own fix."""
    first = bug.get("since", "0.0.0")
    for fix in sorted(bug["fixed_in"], key=release):
        yield first, fix
        major, minor, _ = fix.split(".")
        first = f"{major}.{int(minor) + 1}.0"
