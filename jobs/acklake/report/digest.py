"""Everything that the report says about one period."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta

from acklake.lake.reader import Reader, Row
from acklake.settings import Settings
from acklake.status import queries
from acklake.status.records import Incident, judged_incidents
from acklake.status.scope import Query, Scope
from acklake.status.standing import Figures, Tile, headline, narrowed, read_figures, remarks, risk_tile
from acklake.status.unverified import unverified_lines
from acklake.status.verdict import Verdict, read_verdict
from acklake.status.watching import Watching, read_watching, unwatched_lines

LEAST_HISTORY = timedelta(days=14)


@dataclass(frozen=True)
class Digest:
    period: Scope
    verdict: Verdict
    headline: str
    remarks: list[str]
    unverified: list[str]
    unwatched: list[str]
    watching: dict[str, Watching]
    new: list[Incident]
    still_open: list[Incident]
    resolved: list[Incident]
    risks: list[Incident]
    figures: Figures
    figures_before: Figures
    at_risk: Tile
    streams: list[Row]
    coverage: list[Row]
    upgrades: list[Row]
    runs: list[Row]
    validations: list[Row]
    rejects: list[Row]
    history: Scope  # what the charts span
    series: dict[str, list[Row]]
    dashboard_url: str | None

    @property
    def subject(self) -> str:
        new = len(self.new)
        return f"[acklake report] {self.verdict.level.upper()}: {self.headline}" + (f" ({new:,} new)" if new else "")


def read_digest(reader: Reader, settings: Settings, clusters: tuple[str, ...] | None = None) -> Digest:
    """With `clusters`, for someone who is to hear only of those. Nothing else is then in the result."""
    verdict = narrowed(read_verdict(reader, settings), clusters)
    is_whole = clusters is None
    period, history = _periods(reader, settings, clusters)

    def ask(query: Query) -> list[Row]:
        return query.rows(reader)

    # An imported incident can be closed by hand long after its evidence ends.
    until_now = replace(period, end=max(period.end, datetime.now(UTC)))
    incidents = judged_incidents(ask(queries.incidents(until_now)), verdict)
    still = [row for row in incidents if not row.resolved_at]
    events = [row for row in still if not row.is_standing]
    streams = ask(queries.current_exposure(period))
    watching = read_watching(reader, settings, verdict, settings.report.days)
    return Digest(
        period=period,
        verdict=verdict,
        headline=headline(verdict, [row.label for row in still]),
        remarks=remarks(verdict),
        unverified=unverified_lines(verdict.unverified),
        unwatched=unwatched_lines(verdict, watching),
        watching=watching,
        new=[row for row in events if not row.opened_at or period.has(row.opened_at)],
        risks=[row for row in still if row.is_standing],
        still_open=[row for row in events if row.opened_at and not period.has(row.opened_at)],
        resolved=[row for row in incidents if row.resolved_at],
        figures=read_figures(ask, period),
        figures_before=read_figures(ask, period.before),
        at_risk=risk_tile(streams, "messages_at_risk_bound", "messages at risk in a power cut, at most"),
        streams=streams,
        coverage=ask(queries.coverage(period)),
        upgrades=ask(queries.upgrades(period)),
        runs=ask(queries.FAULT_RUNS) if is_whole else [],
        validations=ask(queries.VALIDATIONS) if is_whole else [],
        rejects=ask(queries.REJECTS) if is_whole else [],
        history=history,
        series={
            "incidents": ask(queries.incidents_opened(history)),
            "exposure": ask(queries.exposure_over_time(history)),
            "coverage": ask(queries.coverage_over_time(history)),
        },
        dashboard_url=settings.report.dashboard_url,
    )


def record_span(reader: Reader, settings: Settings) -> Scope:
    """From the first capture until now. A lake of imported evidence alone ends with its last capture."""
    (span,), now = reader.rows(queries.SPAN), datetime.now(UTC)
    is_watched = span["live"] or settings.clusters or span["last_at"] is None
    end = now if is_watched else span["last_at"]
    start = min(span["first_at"] or end, end) - timedelta(seconds=1)
    return Scope(start, end, latest_from=span["latest_from"] or end.date())


def _periods(reader: Reader, settings: Settings, clusters: tuple[str, ...] | None) -> tuple[Scope, Scope]:
    record, length = record_span(reader, settings), timedelta(days=settings.report.days)
    history_start = max(record.start, record.end - max(2 * length, LEAST_HISTORY))
    record = replace(record, clusters=clusters)
    return replace(record, start=record.end - length), replace(record, start=history_start)
