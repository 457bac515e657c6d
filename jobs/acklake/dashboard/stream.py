"""One stream: each replica's sequences over time."""

from dataclasses import replace

import streamlit as st

from acklake.dashboard.page import Page, block, choose, draw, name_tab
from acklake.dashboard.range_map import show_range_map
from acklake.lake.reader import Row
from acklake.report.stream_chart import StreamChart
from acklake.status import queries
from acklake.status.figures.stream_history import INCIDENTS, REPLICAS, about, read_stream_history
from acklake.status.labels import account_names
from acklake.status.records import judged_incidents
from acklake.status.scope import Scope
from acklake.text.words import subject

KEYS = {"cluster": "cluster", "account": "account_key", "stream": "stream"}


def show(page: Page) -> None:
    streams = page.ask(queries.streams(page.record))
    if not streams:
        block("note", "No stream has been seen. Run `acklake collect`, then `acklake run`.", "info")
        return
    left, right = st.columns([2, 1])
    with left:
        stream = _choose_stream(streams)
    if stream is None:
        return
    name_tab(f"Stream {subject(stream)}")
    with right:
        scope = page.dates(replace(page.record, end=stream["last_at"] or page.record.end))
    replicas = show_picture(page, stream, scope)
    show_range_map(page, stream, scope)
    left, right = st.columns([3, 2])
    with left, page.panel("Incidents", about(scope, stream, INCIDENTS), "Over the whole record") as rows:
        block("incident_list", judged_incidents(rows, page.verdict))
    if replicas:
        with right, page.panel("Replicas, as last seen", about(scope, stream, REPLICAS), "In these dates") as rows:
            block("replica_table", sorted({row["server"]: row for row in rows}.values(), key=lambda row: row["server"]))


def _choose_stream(streams: list[Row]) -> Row | None:
    """An address can give the account's name in place of its id."""
    names = account_names(streams)
    captions = [
        subject(row | {"account": names[row["account_key"]]})
        + (f"  ({row['open_count']} open)" if row["open_count"] else "")
        for row in streams
    ]
    is_by_name = st.query_params.get("account") not in (None, *names)
    return choose("Stream", streams, KEYS, captions, KEYS | {"account": "account"} if is_by_name else KEYS)


def show_picture(page: Page, stream: Row, scope: Scope) -> list[Row]:
    """Draw the stream, which can also be an incident's, and return the rows of its replicas."""
    caption = (
        "Sound replicas lie on one line that never falls, and a gap is time in which one was not seen. "
        "Consumers' ack floors are dashed, and incidents shaded."
    )
    with page.panel("Last sequence of each replica", about(scope, stream, REPLICAS), caption) as replicas:
        if not replicas:
            block("soft", "No dated capture shows this stream in this period.")
            return []
        history = read_stream_history(page.ask, stream, scope)
        draw(StreamChart(history).sequences())
        if history.has_split:
            block("title", "Messages that a replica lacks", "Where the rules found that the replicas differ.")
            draw(StreamChart(history).holes())
    return replicas
