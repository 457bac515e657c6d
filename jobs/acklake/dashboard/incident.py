"""One incident: what `acklake explain` says, with the stream's picture."""

import streamlit as st

from acklake.dashboard.page import Page, block, choose, draw, name_tab
from acklake.dashboard.range_map import show_range_map
from acklake.dashboard.stream import show_picture
from acklake.report.seconds_chart import seconds_chart
from acklake.status.advice import COMMAND, Advice
from acklake.status.explanation.description import Description
from acklake.status.explanation.evidence import read_explanation
from acklake.status.figures.stream_history import period_around
from acklake.status.labels import place, title
from acklake.status.records import Finding, judged_incidents, record
from acklake.status.scope import Query

INCIDENTS = Query("SELECT * FROM incidents ORDER BY severity, NOT is_loss, opened_at DESC, incident_id", {})
FINDINGS = """
    SELECT * FROM findings
    WHERE incident_id = $id
    ORDER BY observed_at DESC LIMIT 50
"""


def show(page: Page) -> None:
    incidents = {each.incident_id: each for each in judged_incidents(page.ask(INCIDENTS), page.verdict)}
    if not incidents:
        block("note", "No incident has been recorded.", "info")
        return
    rows = [vars(each) for each in incidents.values()]
    captions = [f"{title(i.rule)} in {place(vars(i))} ({i.label}, {i.incident_id})" for i in incidents.values()]
    row = choose("Incident", rows, {"id": "incident_id"}, captions)
    if row is None:
        return
    incident = incidents[row["incident_id"]]
    name_tab(f"{title(incident.rule)} in {place(row)}")
    story = read_explanation(page.reader, incident, page.lake_flags)
    told = Description(story)
    block("incident_banner", incident, told.times)
    if story.seconds:
        with st.container(border=True):
            block("title", "The seconds around it", "Each replica's last sequence, as the watcher saw it.")
            draw(seconds_chart(story.seconds))
            block("outages", told.outages(story.seconds))
    around = period_around(page.reader, incident)
    if incident.stream and around:
        show_picture(page, row, around)
    if incident.stream and story.readings:
        show_range_map(page, row, around or page.record)
    left, right = st.columns(2)
    with left, st.container(border=True):
        block("evidence", told)
    with right, st.container(border=True):
        show_repair(story.advice, told.repair_heading)
        block("title", "For a post-mortem or a bug report", "Add --mask to replace the names.")
        _command(f"acklake export {incident.incident_id}{page.lake_flags}")
    with page.panel("Findings", Query(FINDINGS, {"id": incident.incident_id}), "The newest 50") as findings:
        block("finding_table", [record(Finding, row | each) for each in findings])


def show_repair(advice: Advice, heading: str) -> None:
    block("repair_title", heading, advice.trust)
    for step in advice.repair:
        if step.startswith(COMMAND):
            _command(step.removeprefix(COMMAND))
        else:
            block("paragraph", step)
    if advice.dangers:
        block("dangers", advice.dangers)


def _command(text: str) -> None:
    st.code(text, language=None, wrap_lines=True)
