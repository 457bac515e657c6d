"""One incident: what `acklake explain` says, with the stream's picture."""

from datetime import timedelta

import streamlit as st

from acklake.dashboard.page import Page, block, choose
from acklake.dashboard.range_map import show_range_map
from acklake.dashboard.stream import show_picture
from acklake.lake.reader import Row
from acklake.status.explanation import leader_of, read_explanation
from acklake.status.labels import place, title
from acklake.status.scope import Query, Scope
from acklake.status.standing import judged

INCIDENTS = "SELECT * FROM incidents ORDER BY severity, NOT is_loss, opened_at DESC, incident_id"
FINDINGS = """
    SELECT observed_at, severity, summary FROM findings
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
    incidents = judged(page.reader.rows(INCIDENTS), page.verdict)
    if not incidents:
        block("note", "No incident has been recorded.", "info")
        return
    captions = [f"{title(row['rule'])} in {place(row)} ({row['label']}, {row['incident_id']})" for row in incidents]
    incident = choose("Incident", incidents, {"id": "incident_id"}, captions)
    if incident is None:
        return
    story = read_explanation(page.reader, incident)
    block("incident_banner", incident)
    if incident["stream"] and incident["opened_at"]:
        show_picture(page, incident, _around(page, incident))
    if incident["stream"] and story.readings:
        show_range_map(page, incident, _around(page, incident) if incident["opened_at"] else page.record)
    left, right = st.columns(2)
    with left, st.container(border=True):
        block("evidence", story, leader_of(story.after))
    with right, st.container(border=True):
        block("advice", story.advice, incident["account"])
    with page.panel("Findings", Query(FINDINGS, {"id": incident["incident_id"]}), "The newest 50") as rows:
        block("finding_table", rows)


def _around(page: Page, incident: Row) -> Scope:
    opened_at = incident["opened_at"]
    values = {"cluster": incident["cluster"], "since": incident["last_good_at"] or opened_at, "opened_at": opened_at}
    (span,) = page.reader.rows(AROUND, values)
    return Scope((span["first_at"] or opened_at) - timedelta(seconds=1), span["last_at"] or opened_at)
