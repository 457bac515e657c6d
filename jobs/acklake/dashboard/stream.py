"""One stream: each replica's sequences over time."""

from dataclasses import replace

import streamlit as st

from acklake.dashboard import pictures
from acklake.dashboard.page import Page, block, choose, draw
from acklake.dashboard.range_map import show_range_map
from acklake.lake.reader import Row
from acklake.status import queries
from acklake.status.labels import account_names
from acklake.status.records import judged_incidents
from acklake.status.scope import OF_STREAM, Query, Scope
from acklake.text.words import subject

MOST_CAPTURES = 300
MOST_CONSUMERS = 5
KEYS = {"cluster": "cluster", "account": "account_key", "stream": "stream"}
IN_PERIOD = "day BETWEEN $first_day AND $last_day AND captured_at BETWEEN $start AND $end"
# Times are the captures', since each server's own clock may be wrong.
WITH_TIME = "JOIN (SELECT capture_id, captured_at FROM captures) USING (capture_id)"

REPLICAS = f"""
    WITH seen AS (
        SELECT captured_at, server, first_seq, last_seq, messages, leader,
            last_seq - messages - min(last_seq - messages) OVER (PARTITION BY capture_id) AS holes,
            dense_rank() OVER (ORDER BY captured_at DESC) - 1 AS back
        FROM replica_sequences {WITH_TIME}
        WHERE {OF_STREAM} AND {IN_PERIOD}
    )
    -- A long period is thinned out, but both ends of every fall are kept.
    SELECT * FROM seen
    WINDOW replica AS (PARTITION BY server ORDER BY captured_at)
    QUALIFY back % (max(back) OVER () // {MOST_CAPTURES} + 1) = 0
        OR last_seq < lag(last_seq) OVER replica OR last_seq > lead(last_seq) OVER replica
    ORDER BY captured_at, server
"""
CONSUMERS = f"""
    WITH seen AS (
        SELECT captured_at, consumer, arg_max(ack_floor_seq, (leader = server IS TRUE, ack_floor_seq)) AS ack_floor_seq
        FROM consumer_acks {WITH_TIME}
        WHERE {OF_STREAM} AND {IN_PERIOD}
        GROUP BY ALL
    )
    SELECT * FROM seen
    WHERE captured_at IN (SELECT unnest($times::TIMESTAMPTZ[]))
    QUALIFY dense_rank() OVER (ORDER BY consumer IS DISTINCT FROM $consumer, consumer) <= {MOST_CONSUMERS}
    ORDER BY captured_at, consumer
"""
RESTARTS = f"""
    SELECT server, least(captured_at, greatest(started_at, lag(captured_at) OVER own)) AS "at"
    FROM server_states {WITH_TIME}
    WHERE cluster = $cluster AND answered AND {IN_PERIOD}
    WINDOW own AS (PARTITION BY server ORDER BY captured_at)
    QUALIFY server_id <> lag(server_id) OVER own OR started_at <> lag(started_at) OVER own
    ORDER BY "at"
"""
INCIDENTS = f"SELECT * FROM incidents WHERE {OF_STREAM} ORDER BY opened_at DESC, NOT is_loss, incident_id"


def show(page: Page) -> None:
    streams = page.ask(queries.streams(page.record))
    if not streams:
        block("note", "No stream has been seen. Run acklake collect, then acklake run.", "info")
        return
    left, right = st.columns([2, 1])
    with left:
        stream = _choose_stream(streams)
    if stream is None:
        return
    with right:
        scope = page.dates(replace(page.record, end=stream["last_at"] or page.record.end))
    replicas = show_picture(page, stream, scope)
    show_range_map(page, stream, scope)
    left, right = st.columns([3, 2])
    with left, page.panel("Incidents", _about(scope, stream, INCIDENTS)) as rows:
        block("incident_list", judged_incidents(rows, page.verdict))
    if replicas:
        with right, page.panel("Replicas, as last seen", _about(scope, stream, REPLICAS)) as rows:
            block("replica_table", sorted({row["server"]: row for row in rows}.values(), key=lambda row: row["server"]))


def _choose_stream(streams: list[Row]) -> Row | None:
    """An address can give the account's name in place of its id."""
    names, asked = account_names(streams), st.query_params.to_dict()
    meant = [row for row in streams if all(row[name] == asked.get(name) for name in KEYS)]
    if meant and asked["account"] not in names:
        st.query_params["account"] = meant[0]["account_key"]
    captions = [
        subject(row | {"account": names[row["account_key"]]})
        + (f"  ({row['open_count']} open)" if row["open_count"] else "")
        for row in streams
    ]
    return choose("Stream", streams, KEYS, captions)


def show_picture(page: Page, stream: Row, scope: Scope) -> list[Row]:
    """Draw the stream, which can also be an incident's, and return the rows of its replicas."""
    caption = "Sound replicas lie on one line that never falls. Consumers' ack floors are dashed, incidents shaded."
    with page.panel("Last sequence of each replica", _about(scope, stream, REPLICAS), caption) as replicas:
        if not replicas:
            block("soft", "No dated capture shows this stream in this period.")
            return []
        times = sorted({row["captured_at"] for row in replicas})
        consumers = page.ask(_about(scope, stream, CONSUMERS, times=times, consumer=stream.get("consumer") or ""))
        servers = {row["server"] for row in replicas}
        restarts = [row for row in page.ask(_about(scope, stream, RESTARTS)) if row["server"] in servers]
        incidents = judged_incidents(page.ask(_about(scope, stream, INCIDENTS)), page.verdict)
        picture = pictures.StreamPicture(replicas, consumers, restarts, incidents, scope)
        draw(picture.sequences())
        if len(servers) > 1:
            hint = "Against the replica that has removed least. A lasting gap is a split; brief ones are only timing."
            block("title", "Messages that a replica lacks", hint)
            draw(picture.holes())
    return replicas


def _about(scope: Scope, stream: Row, sql: str, **values: object) -> Query:
    return scope.query(sql, **{name: stream[name] for name in (*KEYS, "account_id")}, **values)
