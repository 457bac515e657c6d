"""What a power cut would have cost at each cluster's last capture, and the release that fixes the known bugs."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC
from typing import Any

from acklake.lake.known_bugs import release_with_all_fixes
from acklake.lake.reader import Row
from acklake.status.labels import Tile
from acklake.status.scope import Ask, Query, Scope
from acklake.text.words import counted, moment, number

# The day changes no result, but spares reading the whole history.
IN_THE_CAPTURES = "capture_id IN (SELECT unnest($captures::VARCHAR[])) AND (day IN $days OR day IS NULL)"


@dataclass(frozen=True)
class Exposure:
    scope: Scope
    captures: list[Row]
    streams: list[Row]  # rows of `stream_health`, the worst first

    @property
    def as_of(self) -> str:
        times = sorted({moment(row["captured_at"]) for row in self.captures if row["captured_at"]})
        if len(times) < 2:
            return f"at {times[0]}" if times else "in undated evidence"
        return f"at the last captures, the oldest of {times[0]}"

    @property
    def at_risk(self) -> float | None:
        return total(row["messages_at_risk_bound"] for row in self.streams)

    @property
    def tile(self) -> Tile:
        label = f"messages at risk in a power cut, at most, {self.as_of}" if self.captures else "messages at risk"
        return partial_tile(self.at_risk, label, sum(row["messages_at_risk_bound"] is None for row in self.streams))

    def query(self, sql: str, **values: Any) -> Query:
        """For SQL that has IN_THE_CAPTURES."""
        days = sorted({row["captured_at"].astimezone(UTC).date() for row in self.captures if row["captured_at"]})
        return self.scope.query(sql, captures=[row["capture_id"] for row in self.captures], days=days, **values)

    @property
    def streams_query(self) -> Query:
        return self.query(f"""
            SELECT * FROM stream_health WHERE {self.scope.of_accounts} AND {IN_THE_CAPTURES}
            ORDER BY messages_at_risk_bound DESC NULLS LAST, cluster, account, stream
        """)

    @property
    def upgrades_query(self) -> Query:
        sql = f"""
            SELECT version, list(DISTINCT cluster ORDER BY cluster) AS clusters, $go_to AS go_to,
                list(DISTINCT title ORDER BY title) AS fixes
            FROM upgrade_fixes WHERE {self.scope.of_clusters}
            GROUP BY version ORDER BY version
        """
        return self.scope.query(sql, go_to=release_with_all_fixes())


def read_exposure(ask: Ask, scope: Scope) -> Exposure:
    """As of the period's end."""
    last_captures = scope.query(f"""
        SELECT cluster, capture_id, captured_at FROM captures
        WHERE {scope.of_clusters} AND kind = 'snapshot' AND NOT is_drill
            AND (captured_at <= $end OR captured_at IS NULL)
        QUALIFY row_number() OVER (PARTITION BY cluster ORDER BY captured_at DESC NULLS LAST, capture_id DESC) = 1
        ORDER BY cluster
    """)
    captures = ask(last_captures)
    return Exposure(scope, captures, ask(Exposure(scope, captures, []).streams_query))


def partial_tile(amount: float | None, label: str, streams_not_known: int) -> Tile:
    if not streams_not_known:
        return Tile(number(amount), label, "info")
    return Tile(number(amount or None), f"{label}; not known for {counted(streams_not_known, 'stream')}", "unknown")


def total(amounts: Iterable[float | None]) -> float | None:
    known = [amount for amount in amounts if amount is not None]
    return sum(known) if known else None
