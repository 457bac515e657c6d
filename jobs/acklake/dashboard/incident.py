"""One incident: what `acklake explain` says, with the stream's picture."""

from datetime import timedelta

import streamlit as st

from acklake.dashboard.page import Page, block, choose, draw
from acklake.dashboard.range_map import show_range_map
from acklake.dashboard.seconds import seconds_chart
from acklake.dashboard.stream import show_picture
from acklake.status.explanation.description import Description
from acklake.status.explanation.evidence import read_explanation
from acklake.status.labels import place, title
from acklake.status.records import Finding, Incident, judged_incidents, record
from acklake.status.scope import Query, Scope

INCIDENTS = "SELECT * FROM incidents ORDER BY severity, NOT is_loss, opened_at DESC, incident_id"
FINDINGS = """
    SELECT * FROM findings
    WHERE incident_id = $id
    ORDER BY observed_at DESC LIMIT 50
"""
# Some captures either side of it. Of one that has lasted long, its beginning.
AROUND = """
    WITH times AS (SELECT captured_at FROM captures WHERE kind = 'snapshot' AND cluster = $cluster)
    SELECT min(captured_at) AS first_at, max(captured_at) AS last_at FROM (
        (SELECT * FROM times WHERE captured_at <= $since ORDER BY 1 DESC LIMIT 12)
        UNION ALL (SELECT * FROM times WHERE captured_at >= $opened_at ORDER BY 1 LIMIT 24)
    )
"""


def show(page: Page) -> None:
    incidents = {each.incident_id: each for each in judged_incidents(page.reader.rows(INCIDENTS), page.verdict)}
    if not incidents:
        block("note", "No incident has been recorded.", "info")
        return
    rows = [vars(each) for each in incidents.values()]
    captions = [f"{title(i.rule)} in {place(vars(i))} ({i.label}, {i.incident_id})" for i in incidents.values()]
    row = choose("Incident", rows, {"id": "incident_id"}, captions)
    if row is None:
        return
    incident = incidents[row["incident_id"]]
    story = read_explanation(page.reader, incident)
    told = Description(story)
    block("incident_banner", incident, told.times)
    if story.seconds:
        with st.container(border=True):
            block("title", "The seconds around it", "Each replica's last sequence, as the watcher saw it.")
            draw(seconds_chart(story.seconds))
            block("outages", told.outages(story.seconds))
    around = _around(page, incident)
    if incident.stream and around:
        show_picture(page, row, around)
    if incident.stream and story.readings:
        show_range_map(page, row, around or page.record)
    left, right = st.columns(2)
    with left, st.container(border=True):
        block("evidence", told)
    with right, st.container(border=True):
        block("advice", story.advice, told.repair_heading)
    with page.panel("Findings", Query(FINDINGS, {"id": incident.incident_id}), "The newest 50") as findings:
        block("finding_table", [record(Finding, row | each) for each in findings])


def _around(page: Page, incident: Incident) -> Scope | None:
    if not (opened_at := incident.opened_at):
        return None
    values = {"cluster": incident.cluster, "since": incident.last_good_at or opened_at, "opened_at": opened_at}
    (span,) = page.reader.rows(AROUND, values)
    return Scope((span["first_at"] or opened_at) - timedelta(seconds=1), span["last_at"] or opened_at)
