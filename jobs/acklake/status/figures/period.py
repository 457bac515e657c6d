"""A period, how much of it was seen, and its figures beside those of the period before."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta

from acklake.lake.reader import Row
from acklake.settings import Settings
from acklake.status import queries
from acklake.status.figures.exposure import total
from acklake.status.figures.losses import read_losses
from acklake.status.labels import Tile, bounded, duration, percent
from acklake.status.scope import Ask, Query, Scope

WELL_COVERED = 0.99
TREND = {
    "opened": "Incidents opened, also if resolved or silenced since",
    "lost_proven": "Messages lost in it, proven",
    "lost_suspected": "Messages lost in it, suspected",
    "diverged_s": "Time known diverged, all streams",
    "peak_at_risk": "Messages at risk, at each cluster's worst capture",
    "seen_share": "Every server seen",
}
UNITS = {"diverged_s": duration, "seen_share": percent}


def record_span(ask: Ask, settings: Settings) -> Scope:
    """From the first capture until now. A lake of imported evidence alone ends with its last capture."""
    (span,), now = ask(Query(queries.SPAN, {})), datetime.now(UTC)
    is_watched = span["live"] or settings.clusters or span["last_at"] is None
    end = max(now, span["last_at"] or now) if is_watched else span["last_at"]
    start = min(span["first_at"] or end, end) - timedelta(microseconds=1)
    return Scope(start, end)


def report_period(record: Scope, settings: Settings) -> Scope:
    """The report's, which `status` and the metrics speak of too."""
    return replace(record, start=record.end - timedelta(days=settings.report.days))


@dataclass(frozen=True)
class Coverage:
    """Shares are of the whole period. The time before a cluster's first capture was not seen either."""

    period: Scope
    seen_s: dict[str, float]  # by cluster
    was_looking: bool

    def share_of(self, cluster: str) -> float | None:
        return self._share(self.seen_s[cluster]) if cluster in self.seen_s else None

    def unseen_s(self, cluster: str) -> float | None:
        return round(self.period.seconds - self.seen_s[cluster], 3) if cluster in self.seen_s else None

    @property
    def share(self) -> float | None:
        return self._share(sum(self.seen_s.values()) / len(self.seen_s)) if self.seen_s else None

    @property
    def tile(self) -> Tile:
        level = "unknown" if not self.share else "ok" if self.share >= WELL_COVERED else "warning"
        return Tile(percent(self.share), f"of these {duration(self.period.seconds)}, every server was seen", level)

    def _share(self, seen_s: float) -> float:
        return 1 - round(self.period.seconds - seen_s, 3) / self.period.seconds if seen_s else 0


def read_coverage(ask: Ask, scope: Scope) -> Coverage:
    rows = ask(queries.coverage(scope))
    was_looking = any(row["seen_s"] + row["partly_s"] for row in rows)
    return Coverage(scope, {row["cluster"]: row["seen_s"] for row in rows}, was_looking)


@dataclass(frozen=True)
class Figures:
    """Of one period. What nothing was seen of is None, never 0."""

    opened: float | None
    lost_proven: float | None
    lost_suspected: float | None
    diverged_s: float | None
    peak_at_risk: float | None
    seen_share: float | None
    lower_bounds: frozenset[str]  # the names of the figures that may be higher

    def say(self, name: str) -> str:
        value = getattr(self, name)
        return UNITS[name](value) if name in UNITS else bounded(value, name in self.lower_bounds)

    def against(self, before: "Figures") -> list[Row]:
        return [
            {"label": label, "now": getattr(self, name), "before": getattr(before, name)}
            | {"now_text": self.say(name), "before_text": before.say(name)}
            | {"more_is_good": name == "seen_share"}
            for name, label in TREND.items()
        ]


def read_figures(ask: Ask, scope: Scope) -> Figures:
    coverage, lost = read_coverage(ask, scope), read_losses(ask, scope).within(scope)
    exposure = ask(queries.exposure_over_time(scope))
    looked = bool(exposure) or coverage.was_looking

    def count(amounts: list[float | None]) -> float | None:
        return total(amounts) if amounts else 0 if looked else None

    return Figures(
        opened=count([row["amount"] for row in ask(queries.incidents_opened(scope))]),
        lost_proven=lost.messages("proven") if looked or lost.rows else None,
        lost_suspected=lost.messages("suspected") if looked or lost.rows else None,
        diverged_s=count([row["in_period_s"] for row in ask(queries.divergence(scope))]),
        peak_at_risk=exposure[0]["peak"] if exposure else None,
        seen_share=coverage.share,
        lower_bounds=frozenset(f"lost_{kind}" for kind in ("proven", "suspected") if lost.is_lower_bound(kind)),
    )
