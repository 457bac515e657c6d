"""The durability SLO of a month, from the view `durability_by_month`."""

import math
from dataclasses import dataclass
from datetime import UTC, date

from acklake.lake.reader import Row
from acklake.status.figures.exposure import total
from acklake.status.figures.period import WELL_COVERED
from acklake.status.labels import Tile, bounded, duration, percent
from acklake.status.scope import Ask, Query, Scope
from acklake.text.words import UNKNOWN, counted, number

MEANING = (
    "Good time is that in which every server was seen, and the replicas are not known or suspected to have differed. "
    "Watched time is that of acklake watch; outside it, new writes can hide a power cut's loss."
)


@dataclass(frozen=True)
class Month:
    month: date
    streams: list[Row]  # the worst first

    @property
    def name(self) -> str:
        return f"{self.month:%B %Y}"

    @property
    def rows(self) -> list[Row]:
        return [
            row | {"lost": bounded(row["lost_messages"], row["is_lower_bound"]), "kept": _kept(row)}
            for row in self.streams
        ]

    @property
    def tiles(self) -> list[Tile]:
        written, lost = (total(row[name] for row in self.streams) for name in ("written_messages", "lost_messages"))
        is_bound = any(row["is_lower_bound"] for row in self.streams)
        good, diverged_s = self._share("good_share"), sum(row["diverged_s"] for row in self.streams)
        is_good = (good or 0) >= WELL_COVERED
        restarts = sum({row["cluster"]: row["unverified_restarts"] for row in self.streams}.values())
        suspected = total(row["suspected_messages"] for row in self.streams)
        doubts = f", and {number(suspected)} suspected" if suspected else ""
        doubts += f", and {counted(restarts, 'unverified restart')}" if restarts else ""
        has_doubts = restarts or any(row["loss_incidents"] for row in self.streams)
        loss_level = "critical" if lost else "warning" if has_doubts else "ok" if is_good else "info"
        longest, watched = duration(max(row["total_s"] for row in self.streams)), percent(self._share("watched_share"))
        of_time = f"of up to {longest} per stream was good; {watched} was watched"
        return [
            Tile(number(written), f"messages known to be written to {counted(len(self.streams), 'stream')}", "info"),
            Tile(bounded(lost, is_bound), f"proven lost in {self.name}{doubts}", loss_level),
            Tile(percent(good), of_time, "ok" if is_good else "warning" if good else "unknown"),
            Tile(duration(diverged_s), "known diverged, all streams", "warning" if diverged_s else "info"),
        ]

    def _share(self, column: str) -> float | None:
        whole = sum(row["total_s"] for row in self.streams)
        return sum(row[column] * row["total_s"] for row in self.streams) / whole if whole else None


def slo_query(scope: Scope) -> Query:
    return scope.query(f"""
        SELECT * FROM durability_by_month WHERE {scope.of_accounts}
        ORDER BY month DESC, lost_messages DESC NULLS LAST, loss_incidents DESC, good_share, cluster, account, stream
    """)


def read_months(ask: Ask, scope: Scope) -> list[Month]:
    """Those that the period touches, the newest first."""
    first, last = scope.start.astimezone(UTC).date().replace(day=1), scope.end.astimezone(UTC).date()
    months: dict[date, list[Row]] = {}
    for row in ask(slo_query(scope)):
        months.setdefault(row["month"], []).append(row)
    return [Month(month, rows) for month, rows in months.items() if first <= month <= last]


def _kept(row: Row) -> str:
    """With as many nines as it has, and never rounded up."""
    if (share := row["kept_share"]) is None or not row["lost_messages"]:
        return UNKNOWN
    places = max(1, math.ceil(-math.log10(max(1 - share, 1e-12))) - 1)
    rounded = math.floor(share * 10 ** (places + 2) + 1e-6) / 10**places
    return f"{'at most ' * row['is_lower_bound']}{rounded:.{places}f}%"
