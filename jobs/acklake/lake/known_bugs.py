"""The list of known durability bugs in `schemas/reference`, for the rule and as a view."""

import tomllib
from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

from acklake.lake.packaged import packaged_texts
from acklake.text.quantities import release

COLUMNS = "title, change, affected_from, fixed_in, from_release, fixed_release"


class Bug(NamedTuple):
    title: str
    change: int
    ranges: tuple[tuple[str, str], ...]  # from the first version that has it, to the one that fixes it

    def affects(self, number: int) -> bool:
        return any(release(first) <= number < release(fix) for first, fix in self.ranges)


@cache
def known_bugs() -> list[Bug]:
    records = tomllib.loads(packaged_texts("schemas/reference", ".toml")["known_bugs"])["bug"]
    return [Bug(record["title"], record["changes"][0], tuple(_affected_ranges(record))) for record in records]


def release_with_all_fixes() -> str:
    return max((fix for bug in known_bugs() for _, fix in bug.ranges), key=release)


def known_bugs_view() -> str:
    rows = ",\n".join(
        f"    ({_quoted(bug.title)}, {bug.change}, '{first}', '{fix}', {release(first)}, {release(fix)})"
        for bug in known_bugs()
        for first, fix in bug.ranges
    )
    return (
        "-- Known durability bugs of nats-server: a row for each range of releases that has one, up to its fix.\n"
        f"SELECT * FROM (VALUES\n{rows}\n) AS bugs ({COLUMNS})"
    )


def _quoted(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def _affected_ranges(record: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """A fix holds to the end of its minor line. The next line has the bug until its own fix."""
    first = record.get("since", "0.0.0")
    for fix in sorted(record["fixed_in"], key=release):
        yield first, fix
        major, minor, _ = fix.split(".")
        first = f"{major}.{int(minor) + 1}.0"
