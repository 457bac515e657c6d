"""Data quality: what fails the suites and why, their results over time, and input that could not be read."""

from datetime import timedelta

import streamlit as st

from acklake.dashboard import pictures
from acklake.dashboard.page import Page, block, draw
from acklake.lake.schemas import schemas
from acklake.status import queries
from acklake.status.figures.checks import VALIDATIONS, Check, standing_checks
from acklake.status.scope import Query, Scope
from acklake.status.standing import Standing
from acklake.status.verdict import LEVELS

SPAN = Query("SELECT min(validated_at) AS first_at, max(validated_at) AS last_at FROM validations", {})
OVER_TIME = f"""
    SELECT suite, time_bucket($step, validated_at) AS "at", count(DISTINCT validation_id) AS runs,
        arg_max(verdict, list_position({list(LEVELS)}, verdict)) AS verdict
    FROM validations
    WHERE scope <> 'drills' AND validated_at > $start AND validated_at <= $end
    GROUP BY ALL ORDER BY ALL
"""
DELIVERIES = Query("SELECT * FROM deliveries ORDER BY delivered_at IS NOT NULL, attempted_at DESC LIMIT 50", {})
OF_A_ROW = ("capture_id", "cluster", "account", "stream", "consumer", "server")


def show(page: Page) -> None:
    (span,) = page.ask(SPAN)
    if span["last_at"] is None:
        block("note", "No suite has run yet. Run `acklake run`.", "unknown")
        return
    with page.panel("What fails now", VALIDATIONS, "After silences and resolutions") as rows:
        checks = standing_checks(rows, page.verdict, Standing(page.ask, page.verdict, page.record).open)
        runs = page.ask(queries.FAULT_RUNS) if any(check.is_of_runs and check.fails for check in checks) else []
        block("check_list", checks, {run["run_id"]: run for run in runs}, _rows_of)
    with st.columns(3)[0]:
        scope = page.dates(Scope(span["first_at"] - timedelta(seconds=1), span["last_at"]))
    caption = f"The worst result per {scope.step_name}, UTC, before silences and resolutions. A gap means no run."
    with page.panel("Suites over time", scope.query(OVER_TIME), caption) as rows:
        if rows:
            draw(pictures.suite_results(rows, scope))
        else:
            block("soft", "No suite ran in this period.")
    left, right = st.columns(2)
    with left, page.panel("Input that could not be read", queries.REJECTS, "Over the whole record") as rows:
        lines = "FROM rejects WHERE source = $source ORDER BY line"
        block("reject_table", [row | {"sql": Query(lines, row).text} for row in rows])
    with right, page.panel("Alerts", DELIVERIES, "Those still owed, then the newest") as rows:
        block("delivery_table", rows)


def _rows_of(check: Check, sample: dict[str, str]) -> str | None:
    """SQL for the whole of a row that failed."""
    if check.table not in schemas():
        return None
    conditions = [f"{name} = ${name}" for name in OF_A_ROW if name in sample and name in schemas()[check.table].names]
    return Query(f"FROM {check.table} WHERE {' AND '.join(conditions)}", sample).text if conditions else None
