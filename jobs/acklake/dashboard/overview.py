"""The first page: the verdict, how fresh it is, what is open, and the trends."""

from datetime import UTC, datetime

import streamlit as st

from acklake.dashboard.page import Page, block, draw
from acklake.report import charts
from acklake.status import queries
from acklake.status.labels import duration, percent
from acklake.status.records import Incident, judged_incidents
from acklake.status.scope import Scope
from acklake.status.standing import headline, narrowed, partial_tile, read_figures, remarks
from acklake.status.unverified import unverified_lines
from acklake.status.verdict import Verdict
from acklake.status.watching import read_watching, unwatched_lines
from acklake.text.words import moment, number

TRENDS = (
    ("Incidents opened", "incidents", queries.incidents_opened),
    ("Messages lost", "loss", queries.messages_lost),
    ("Most messages at risk", "exposure", queries.exposure_over_time),
    ("Time with all, some or no servers seen", "coverage", queries.coverage_over_time),
)
PEAK = "messages at risk in a power cut, at each cluster's peak"


def show(page: Page) -> None:
    top = st.container()
    scope = page.filters()
    verdict = narrowed(page.verdict, scope.clusters)
    watching = read_watching(page.reader, page.settings, verdict)
    with top:
        # The verdict is of whole clusters, whatever account is chosen.
        of_clusters = page.ask(queries.incidents(Scope(scope.start, scope.end, scope.clusters)))
        facts = headline(verdict, [incident.label for incident in judged_incidents(of_clusters, verdict)])
        block("banner", verdict.level, f"{verdict.level.capitalize()}: {facts}", _age(verdict))
        for remark in remarks(verdict)[:10]:
            block("note", remark, "unknown")
        for gap in unverified_lines(verdict.unverified) + unwatched_lines(verdict, watching):
            block("note", gap, "warning")
    if not verdict.clusters:
        block("note", "No cluster has been captured. The page Fault tests shows the runs.", "info")
        return
    _tiles(page, scope, judged_incidents(page.ask(queries.incidents(scope)), verdict))
    left, right = st.columns([3, 2])
    with left, page.panel("Open incidents", queries.incidents(scope)) as rows:
        still = [row for row in judged_incidents(rows, verdict) if not row.resolved_at]
        block("incident_list", [row for row in still if not row.is_standing])
    if risks := [row for row in still if row.is_standing]:
        with left, page.panel("Standing risks", queries.incidents(scope), "They come from the set-up"):
            block("incident_list", risks)
    with right:
        with page.panel("Clusters", queries.coverage(scope)) as rows:
            block("cluster_table", verdict.clusters, {row["cluster"]: row for row in rows}, watching, datetime.now(UTC))
        _trend(page, scope, 0)
    for column, place in zip(st.columns(3), (1, 2, 3), strict=True):
        with column:
            _trend(page, scope, place)
    left, right = st.columns(2)
    with left, page.panel("When replicas differed", queries.divergence(scope)) as rows:
        block("divergence_table", rows)
    by_version = scope.query(f"""
        SELECT version, rule, sum(incident_count) AS incidents, sum(open_count) AS still_open
        FROM incidents_by_version WHERE {scope.of_accounts}
        GROUP BY ALL ORDER BY incidents DESC, version, rule
    """)
    with right, page.panel("Incidents by server version", by_version, "Over the whole record") as rows:
        block("version_table", rows)


def _age(verdict: Verdict) -> str:
    times = [row.captured_at for row in verdict.clusters if row.captured_at]
    if not times:
        return "No dated capture of a cluster has been judged."
    newest, oldest = (duration(abs((datetime.now(UTC) - at).total_seconds())) for at in (max(times), min(times)))
    spread = "" if newest == oldest else f" The stalest cluster is {oldest} old."
    return f"As of {moment(max(times))}, {newest} ago.{spread}"


def _tiles(page: Page, scope: Scope, incidents: list[Incident]) -> None:
    figures = read_figures(page.ask, scope)
    urgent = [row for row in incidents if row.level and not row.is_standing]
    tiles = [
        (figures.say("lost_proven"), figures.loss_label, figures.loss_level),
        (number(len(urgent)), "open incidents to look at", urgent[0].tone if urgent else "info"),
        partial_tile(figures.peak_at_risk, PEAK, figures.streams_of_unknown_risk),
        (percent(figures.seen_share), "of the time every server was seen", figures.coverage_level),
    ]
    block("tiles", tiles)


def _trend(page: Page, scope: Scope, place: int) -> None:
    title, name, query = TRENDS[place]
    with page.panel(title, query(scope), f"Per {scope.step_name}, UTC") as rows:
        if any(row["amount"] is not None for row in rows):
            draw(charts.trend(name, rows, scope).properties(height=170))
        else:
            block("soft", "None was recorded in this period.")
