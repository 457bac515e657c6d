"""A query, and the clusters, accounts and time that it is about."""

import textwrap
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import Any

from sqlglot import exp

from acklake.lake.reader import PARAMETER, Reader, Row

STEPS = {
    60: "minute",
    300: "5 minutes",
    900: "15 minutes",
    3600: "hour",
    21600: "6 hours",
    86400: "day",
    604800: "week",
}
MOST_BARS = 50
# An account is its id. Where either side has none, its name stands for it.
OF_STREAM = (
    "cluster = $cluster AND stream = $stream AND coalesce(account_id = $account_id::VARCHAR, account = $account)"
)
# For the tables of probes and store files, which know an account by its name or its id, and cannot tell which.
OF_READ_STREAM = "cluster = $cluster AND stream = $stream AND account IN ($account, $account_id::VARCHAR)"


@dataclass(frozen=True)
class Query:
    """Values are bound, never spliced in."""

    sql: str
    values: Mapping[str, Any]

    def rows(self, reader: Reader) -> list[Row]:
        return reader.rows(self.sql, self.values)

    @cached_property
    def text(self) -> str:
        """With the values written out, for people to read and paste."""
        return PARAMETER.sub(lambda found: _literal(self.values[found[1]]), textwrap.dedent(self.sql).strip())


Ask = Callable[[Query], list[Row]]


def asking(reader: Reader, known: dict[str, list[Row]] | None = None) -> Ask:
    """Figures that share a query share one reading of the lake. It adds to `known`."""
    answers = {} if known is None else known

    def ask(query: Query) -> list[Row]:
        if query.text not in answers:
            answers[query.text] = query.rows(reader)
        return [dict(row) for row in answers[query.text]]

    return ask


@dataclass(frozen=True)
class Scope:
    start: datetime
    end: datetime
    clusters: tuple[str, ...] | None = None  # None is all of them
    accounts: tuple[str, ...] | None = None  # their ids, and their names for the rows that have no id

    @property
    def before(self) -> "Scope":
        """The period of the same length that ends where this one starts."""
        return replace(self, start=self.start - (self.end - self.start), end=self.start)

    @property
    def seconds(self) -> float:
        return (self.end - self.start).total_seconds()

    @property
    def step_s(self) -> int:
        """The width of one bar in a chart of this period."""
        return next((step for step in STEPS if self.seconds <= step * MOST_BARS), max(STEPS))

    @property
    def step_name(self) -> str:
        return STEPS[self.step_s]

    @property
    def of_clusters(self) -> str:
        return "true" if self.clusters is None else "list_contains($clusters, cluster)" if self.clusters else "false"

    @property
    def of_accounts(self) -> str:
        """What concerns a whole cluster concerns each of its accounts."""
        if self.accounts is None:
            return self.of_clusters
        return f"{self.of_clusters} AND (account IS NULL OR list_contains($accounts, coalesce(account_id, account)))"

    def has(self, moment: datetime | None) -> bool:
        return moment is not None and self.start < moment <= self.end

    def query(self, sql: str, **values: Any) -> Query:
        days = {"first_day": self.start.astimezone(UTC).date(), "last_day": self.end.astimezone(UTC).date()}
        names = {"clusters": list(self.clusters or ()), "accounts": list(self.accounts or ())}
        times = {"start": self.start, "end": self.end, "step": timedelta(seconds=self.step_s)}
        return Query(sql.replace("WHERE true AND ", "WHERE "), times | days | names | values)


def _literal(value: Any) -> str:
    if isinstance(value, timedelta):
        return f"INTERVAL {value.total_seconds():.0f} SECONDS"
    if isinstance(value, datetime):
        return f"TIMESTAMPTZ '{value.astimezone(UTC).isoformat(' ')}'"
    return exp.convert(value).sql("duckdb")
