"""Everything that the report says about one period."""

from dataclasses import dataclass, replace
from datetime import timedelta

from acklake.lake.reader import Reader, Row
from acklake.settings import Settings
from acklake.status import queries
from acklake.status.figures.checks import VALIDATIONS, Check, standing_checks
from acklake.status.figures.period import Figures, read_figures, record_span, report_period
from acklake.status.figures.slo import Month, read_months
from acklake.status.headline import remarks
from acklake.status.records import Incident
from acklake.status.scope import Scope, asking
from acklake.status.standing import Standing
from acklake.status.unverified import unverified_lines
from acklake.status.verdict import Verdict, read_verdict
from acklake.status.watching import Watching, read_watching, unwatched_lines

LEAST_HISTORY = timedelta(days=14)


@dataclass(frozen=True)
class Digest:
    standing: Standing
    verdict: Verdict
    headline: str
    remarks: list[str]
    unverified: list[str]
    unwatched: list[str]
    watching: dict[str, Watching]
    new: list[Incident]
    still_open: list[Incident]
    resolved: list[Incident]
    figures: Figures
    figures_before: Figures
    months: list[Month]
    upgrades: list[Row]
    runs: list[Row]
    checks: list[Check]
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
    ask, is_whole = asking(reader), clusters is None
    record = replace(record_span(ask, settings), clusters=clusters)
    period = report_period(record, settings)
    history = replace(record, start=max(record.start, min(period.before.start, record.end - LEAST_HISTORY)))
    standing = Standing(ask, read_verdict(reader, settings), period)
    verdict = standing.verdict
    watching = read_watching(reader, settings, verdict, settings.report.days)
    return Digest(
        standing=standing,
        verdict=verdict,
        headline=standing.headline,
        remarks=remarks(verdict),
        unverified=unverified_lines(verdict.unverified),
        unwatched=unwatched_lines(verdict, watching),
        watching=watching,
        new=standing.new,
        still_open=[row for row in standing.to_look_at if not period.has(row.opened_at)],
        resolved=[row for row in standing.incidents if row.resolved_at],
        figures=read_figures(ask, period),
        figures_before=read_figures(ask, period.before),
        months=read_months(ask, period),
        upgrades=ask(standing.exposure.upgrades_query),
        runs=ask(queries.FAULT_RUNS) if is_whole else [],
        checks=standing_checks(ask(VALIDATIONS), verdict, standing.incidents) if is_whole else [],
        rejects=ask(queries.REJECTS) if is_whole else [],
        history=history,
        series={
            "incidents": ask(queries.incidents_opened(history)),
            "exposure": ask(queries.exposure_over_time(history)),
            "coverage": ask(queries.coverage_over_time(history)),
        },
        dashboard_url=settings.report.dashboard_url,
    )
