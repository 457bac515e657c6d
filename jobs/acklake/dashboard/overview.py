"""The first page: the verdict, the worst clusters, what is open, and the trends."""

from datetime import UTC, datetime

import streamlit as st

from acklake.dashboard.page import Page, block, draw
from acklake.report import charts
from acklake.status import queries
from acklake.status.headline import remarks
from acklake.status.labels import duration
from acklake.status.scope import Scope
from acklake.status.standing import Standing
from acklake.status.unverified import unverified_lines
from acklake.status.verdict import Verdict
from acklake.status.watching import read_watching, unwatched_lines
from acklake.text.words import moment

TRENDS = (
    ("Incidents opened", "incidents", queries.incidents_opened),
    ("Messages lost", "loss", queries.messages_lost),
    ("Most messages at risk", "exposure", queries.exposure_over_time),
    ("Time with all, some or no servers seen", "coverage", queries.coverage_over_time),
)
WORST_CLUSTERS = 4


def show(page: Page) -> None:
    top = st.container()
    scope = page.filters()
    standing = Standing(page.ask, page.verdict, scope)
    verdict = standing.verdict
    watching = read_watching(page.reader, page.settings, verdict)
    with top:
        block("banner", standing.tone, f"{verdict.level.capitalize()}: {standing.headline}", _age(verdict))
        if worst := [each for each in standing.clusters if each.first_incident or each.verdict.doubt][:WORST_CLUSTERS]:
            block("cluster_cards", worst)
        for remark in remarks(verdict)[:10]:
            block("note", remark, "unknown")
        for gap in unverified_lines(verdict.unverified) + unwatched_lines(verdict, watching):
            block("note", gap, "warning")
    if not verdict.clusters:
        none = "The lake has no such cluster." if scope.clusters else "No cluster has been captured."
        block("note", f"{none} The page Fault tests shows the runs.", "info")
        return
    block("tiles", standing.tiles, f"In {standing.covers}")
    left, right = st.columns([3, 2])
    with left, page.panel("Open incidents", queries.incidents(scope), "Whatever their age"):
        block("incident_list", standing.to_look_at + standing.not_counted)
    with right:
        with page.panel("Clusters", queries.coverage(scope)):
            block("cluster_table", standing, watching, datetime.now(UTC))
        if standing.risks:
            with page.panel("Standing risks", queries.incidents(scope), "They come from the set-up"):
                block("incident_list", standing.risks, 1)
    for pair in (TRENDS[:2], TRENDS[2:]):
        for column, (title, name, query) in zip(st.columns(2), pair, strict=True):
            with column, page.panel(title, query(scope), f"Per {scope.step_name}, UTC") as rows:
                if any(row["amount"] is not None for row in rows):
                    draw(charts.trend(name, rows, scope).properties(height=170))
                else:
                    block("soft", "None was recorded in this period.")
    _history(page, scope)


def _history(page: Page, scope: Scope) -> None:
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
