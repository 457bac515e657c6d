"""Data quality: the suites' results over time, and input that could not be read."""

from datetime import timedelta

import streamlit as st

from acklake.dashboard import pictures
from acklake.dashboard.page import Page, block, draw
from acklake.status import queries
from acklake.status.scope import Query, Scope
from acklake.status.verdict import LEVELS

SPAN = "SELECT min(validated_at) AS first_at, max(validated_at) AS last_at FROM validations"
OVER_TIME = f"""
    SELECT suite, time_bucket($step, validated_at) AS "at", count(DISTINCT validation_id) AS runs,
        arg_max(verdict, list_position({list(LEVELS)}, verdict)) AS verdict
    FROM validations
    WHERE scope <> 'drills' AND validated_at > $start AND validated_at <= $end
    GROUP BY ALL ORDER BY ALL
"""
DELIVERIES = Query("SELECT * FROM deliveries ORDER BY delivered_at IS NOT NULL, attempted_at DESC LIMIT 50", {})


def show(page: Page) -> None:
    (span,) = page.reader.rows(SPAN)
    if span["last_at"] is None:
        block("note", "No suite has run yet. Run acklake run.", "unknown")
        return
    with st.columns(3)[0]:
        scope = page.dates(Scope(span["first_at"] - timedelta(seconds=1), span["last_at"]))
    caption = f"The worst result per {scope.step_name}, UTC, before silences and resolutions. A gap means no run."
    with page.panel("Suites over time", scope.query(OVER_TIME), caption) as rows:
        if rows:
            draw(pictures.suite_results(rows, scope))
        else:
            block("soft", "No suite ran in this period.")
    left, right = st.columns([3, 2])
    with left, page.panel("The standing results", queries.VALIDATIONS) as rows:
        block("validation_table", rows)
    with right:
        with page.panel("Input that could not be read", queries.REJECTS) as rows:
            block("reject_table", rows)
        with page.panel("Alerts", DELIVERIES, "Those still owed, then the newest") as rows:
            block("delivery_table", rows)
