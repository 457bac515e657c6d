"""Which ranges of a stream each replica holds, lacks or has differently."""

from typing import Any

import altair as alt

from acklake.dashboard.page import Page, block, draw
from acklake.lake.reader import Row
from acklake.report.charts import AMBER, GREEN, GREY, RED, VIOLET, coloured, inline, styled
from acklake.status.scope import OF_READ_STREAM, Scope
from acklake.text.words import moment

MOST_RANGES = 3000
# In the order in which they are drawn, so that one bad message in a million shows.
KINDS = {"holds": GREEN, "removed": GREY, "rolled back": VIOLET, "has differently": AMBER, "lacks": RED}

RANGES = f"""
    WITH seen AS (
        SELECT capture_id, source, coalesce(server, 'the leader') AS server, from_seq, to_seq, messages, state,
            observed_at,
            count(digest) OVER span AS holders,
            count(digest) OVER (PARTITION BY capture_id, source, from_seq, digest) AS alike
        FROM replica_contents
        WHERE {OF_READ_STREAM} AND (day IS NULL OR day BETWEEN $first_day AND $last_day)
            AND from_seq > 0 AND (source IN ('scrub', 'store') OR state = 'replaced')
        WINDOW span AS (PARTITION BY capture_id, source, from_seq)
        ORDER BY observed_at DESC NULLS LAST, state = 'held' LIMIT {MOST_RANGES}
    )
    SELECT server, from_seq, to_seq, messages, state, source, observed_at, CASE
        WHEN state = 'replaced' THEN 'rolled back'
        WHEN state = 'removed' THEN 'removed'
        WHEN state <> 'held' THEN 'lacks'
        WHEN 2 * alike <= holders THEN 'has differently'
        ELSE 'holds'
    END AS kind
    FROM seen
    -- A later reading of a range takes the place of an earlier one.
    WHERE state = 'replaced' OR NOT EXISTS (
        FROM seen AS later
        WHERE later.server = seen.server AND later.source = 'scrub' AND later.observed_at > seen.observed_at
            AND later.from_seq <= seen.from_seq AND later.to_seq >= seen.to_seq
    )
    ORDER BY server, from_seq
"""
VERIFIED = f"SELECT * FROM verified_streams WHERE {OF_READ_STREAM}"


def show_range_map(page: Page, stream: Row, scope: Scope) -> None:
    names = {name: stream[name] for name in ("cluster", "account", "account_id", "stream")}
    caption = "From reading the messages. A replica that differs from most of its peers may be the right one."
    with page.panel("Ranges that each replica holds", scope.query(RANGES, **names), caption) as ranges:
        if ranges:
            draw(range_map(ranges))
        progress = " ".join(map(_progress, page.ask(scope.query(VERIFIED, **names))))
        if progress or not ranges:
            block("soft", progress or "No message was read. Turn on scrubbing, or import the store folders.")


def range_map(ranges: list[Row]) -> Any:
    rows = [
        row | {"end": row["to_seq"] + 1, "colour": KINDS[row["kind"]], "observed_at": moment(row["observed_at"])}
        for row in sorted(ranges, key=lambda row: list(KINDS).index(row["kind"]))
    ]
    scale = alt.Scale(zero=False, nice=False, padding=4)
    numbers = (alt.Tooltip(f"{name}:Q", format=",d") for name in ("from_seq", "to_seq", "messages"))
    colour = coloured("kind", {kind: KINDS[kind] for kind in KINDS if any(row["kind"] == kind for row in rows)})
    bars = alt.Chart().encode(
        x=alt.X("from_seq:Q", title=None, scale=scale, axis=alt.Axis(format=",d", grid=False, tickCount=8)),
        x2="end:Q",
        y=alt.Y("server:N", title=None, scale=alt.Scale(paddingInner=0.3, paddingOuter=0.15)),
        color=colour,
        stroke=alt.Stroke("colour:N", scale=None),  # keeps a range of one message in sight
        tooltip=["server:N", "state:N", *numbers, "source:N", "observed_at:N"],
    )
    # A rolled-back range is held again by now, so it is a stripe and hides nothing.
    layers = [
        bars.mark_bar(strokeWidth=2).transform_filter("datum.kind != 'rolled back'"),
        bars.mark_bar(strokeWidth=2, height=6).transform_filter("datum.kind == 'rolled back'"),
    ]
    return styled(alt.layer(*layers, data=inline(rows)).properties(height=70 + 36 * len({r["server"] for r in rows})))


def _progress(row: Row) -> str:
    parts = []
    if row["verified_to_seq"]:
        parts.append(f"Compared on every replica from {row['verified_from_seq']:,} to {row['verified_to_seq']:,}.")
    if row["wholly_verified_at"]:
        parts.append(f"All of it was last read at {moment(row['wholly_verified_at'])}.")
    if row["reason"]:
        parts.append(f"Not all was read: {row['reason']}.")
    return " ".join(parts)
