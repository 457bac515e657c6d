"""Where things stand, for terminal, report and dashboard alike: the verdict in a line, and a period's figures."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from acklake.lake.reader import Row
from acklake.status import queries
from acklake.status.labels import STANDING_RISK, bounded, duration, percent
from acklake.status.scope import Query, Scope
from acklake.status.verdict import LEVELS, Verdict, failure_text
from acklake.text.words import counted, number

Ask = Callable[[Query], list[Row]]
WELL_COVERED = 0.99
TREND = {
    "opened": "Incidents opened",
    "lost_proven": "Messages lost, proven",
    "lost_suspected": "Messages lost, suspected",
    "diverged_s": "Time known diverged, all streams",
    "peak_at_risk": "Most messages at risk",
    "seen_share": "Every server seen",
}
UNITS = {"diverged_s": duration, "seen_share": percent}


class Tile(NamedTuple):
    value: str
    label: str
    level: str


@dataclass(frozen=True)
class Figures:
    """Of one period. What nothing was seen of is None, never 0."""

    opened: float | None
    lost_proven: float | None
    lost_suspected: float | None
    uncounted_losses: int
    diverged_s: float | None
    peak_at_risk: float | None
    seen_share: float | None
    unverified_restarts: int
    streams_of_unknown_risk: int
    lower_bounds: frozenset[str]  # the names of the figures that may be higher

    def say(self, name: str) -> str:
        value = getattr(self, name)
        return UNITS[name](value) if name in UNITS else bounded(value, name in self.lower_bounds)

    @property
    def loss_level(self) -> str:
        if self.lost_proven or self.lost_suspected or self.uncounted_losses or self.unverified_restarts:
            return "critical" if self.lost_proven or "lost_proven" in self.lower_bounds else "warning"
        # No loss is good news only if we were looking.
        return "ok" if self.coverage_level == "ok" else "info"

    @property
    def loss_label(self) -> str:
        more = [f"{self.say('lost_suspected')} suspected"] if self.lost_suspected else []
        more += [f"{counted(self.uncounted_losses, 'incident')} of unknown size"] if self.uncounted_losses else []
        more += [counted(self.unverified_restarts, "unverified restart")] if self.unverified_restarts else []
        return "messages proven lost" + (f", and {' and '.join(more)}" if more else "")

    @property
    def coverage_level(self) -> str:
        return "unknown" if not self.seen_share else "ok" if self.seen_share >= WELL_COVERED else "warning"

    def against(self, before: "Figures") -> list[Row]:
        return [
            {"label": label, "now": getattr(self, name), "before": getattr(before, name)}
            | {"now_text": self.say(name), "before_text": before.say(name)}
            | {"more_is_good": name == "seen_share"}
            for name, label in TREND.items()
        ]


def read_figures(ask: Ask, scope: Scope) -> Figures:
    coverage, lost = ask(queries.coverage(scope)), ask(queries.messages_lost(scope))
    exposure = ask(queries.exposure_over_time(scope))
    looked = bool(exposure) or any(row["seen_s"] + row["partly_s"] for row in coverage)
    restarts = [row for row in ask(queries.incidents(scope)) if row["rule"] == "unverified_restart"]
    not_known = int(exposure[0]["streams_not_known"]) if exposure else 0

    def count(amounts: list[float | None]) -> float | None:
        return total(amounts) if amounts else 0 if looked else None

    return Figures(
        opened=count([row["amount"] for row in ask(queries.incidents_opened(scope))]),
        lost_proven=count([row["amount"] for row in lost if row["kind"] == "proven"]),
        lost_suspected=count([row["amount"] for row in lost if row["kind"] == "suspected"]),
        uncounted_losses=sum(row["uncounted"] for row in lost),
        diverged_s=count([row["in_period_s"] for row in ask(queries.divergence(scope))]),
        peak_at_risk=exposure[0]["peak"] if exposure else None,
        seen_share=sum(row["seen_s"] for row in coverage) / sum(row["total_s"] for row in coverage)
        if coverage
        else None,
        unverified_restarts=sum(scope.has(row["opened_at"]) and not row["resolved_at"] for row in restarts),
        streams_of_unknown_risk=not_known,
        lower_bounds=frozenset(f"lost_{row['kind']}" for row in lost if row["is_lower_bound"]),
    )


def risk_tile(streams: Sequence[Row], column: str, label: str) -> Tile:
    """The sum of a column of `current_exposure`, which says how many streams it leaves out."""
    amounts = [row[column] for row in streams]
    return partial_tile(total(amounts), label, amounts.count(None))


def partial_tile(amount: float | None, label: str, streams_not_known: int) -> Tile:
    if not streams_not_known:
        return Tile(number(amount), label, "info")
    return Tile(number(amount or None), f"{label}; not known for {counted(streams_not_known, 'stream')}", "unknown")


def total(amounts: Iterable[float | None]) -> float | None:
    known = [amount for amount in amounts if amount is not None]
    return sum(known) if known else None


def narrowed(verdict: Verdict, clusters: tuple[str, ...] | None) -> Verdict:
    """The verdict of some clusters, the worst first."""
    kept = [row for row in verdict.clusters if clusters is None or row.cluster in clusters]
    verdict = replace(verdict, clusters=tuple(sorted(kept, key=lambda row: -LEVELS.index(row.verdict))))
    if clusters is None:
        return verdict
    failures = [row for row in verdict.failures if row["scope"] != "fault_runs" and row["cluster"] in (*clusters, None)]
    unverified = [gap for gap in verdict.unverified if gap.cluster in clusters]
    return replace(verdict, fault_runs=None, drills=None, failures=tuple(failures), unverified=tuple(unverified))


def headline(verdict: Verdict, labels: Sequence[str]) -> str:
    """What follows the verdict's own word. `labels` are those of the incidents or the findings."""
    facts = [f"{labels.count('critical'):,} critical"] if "critical" in labels else []
    facts += [counted(labels.count("warning"), "warning")] if "warning" in labels else []
    if risks := labels.count(STANDING_RISK):
        facts += [*([] if facts else ["no incident"]), counted(risks, STANDING_RISK)]
    if not verdict.clusters:
        if verdict.drills or (verdict.fault_runs and not facts):
            facts.append("no cluster is watched, so this is the result of tests")
        return ", ".join(facts) or "nothing has been judged yet"
    # The servers that answered long ago are not seen now.
    fresh = [row for row in verdict.clusters if "stale" not in row.unknown_for]
    if stale := len(verdict.clusters) - len(fresh):
        facts.append(f"{counted(stale, 'cluster')} not seen")
    if verdict.doubts or any("unchecked" in row.unknown_for for row in verdict.clusters):
        facts.append("a check could not be made")
    if any(row.set_aside for row in verdict.clusters):
        facts.append("evidence from the future")
    if not facts and verdict.level in ("warning", "critical"):
        facts.append("a suite fails")
    if silenced := labels.count("silenced"):
        facts.append(f"{silenced:,} silenced")
    if accepted := labels.count("accepted"):
        facts.append(counted(accepted, "accepted risk"))
    if fresh:
        answered, servers = sum(row.answered for row in fresh), sum(row.servers for row in fresh)
        facts.append(f"{answered:,} of {counted(servers, 'server')} seen")
    return ", ".join(facts)


def remarks(verdict: Verdict) -> list[str]:
    """What weighs on the verdict and is no incident."""
    unseen = {row.cluster: f"{row.cluster} is not known: {row.doubt}." for row in verdict.clusters if row.doubt}
    said = {*unseen, None} if 0 < len(unseen) == len(verdict.clusters) else set(unseen)
    failing = {
        failure_text(row)
        for row in verdict.failures
        if row["scope"] != "fault_runs" and not row["incident_id"]
        # The unseen clusters have said it already.
        if not (row["verdict"] == "unknown" and row["scope"] != "lake" and row["cluster"] in said)
    }
    set_aside = [row.set_aside for row in verdict.clusters if row.set_aside]
    return [*verdict.doubts, *unseen.values(), *set_aside, *sorted(failing.difference(verdict.doubts))]
