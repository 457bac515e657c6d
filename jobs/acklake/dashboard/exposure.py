"""What a power cut would cost, and what a shorter sync interval would change."""

import streamlit as st

from acklake.dashboard.page import Page, block, draw
from acklake.report import charts
from acklake.status import queries
from acklake.status.scope import Query, Scope
from acklake.status.standing import total
from acklake.text.words import counted, number

INTERVALS = {"2m": 120, "1m": 60, "30s": 30, "10s": 10, "5s": 5, "1s": 1, "always": 0}
CAVEAT = (
    "At the newest write rates. No interval helps a memory stream, or a replicated one before 2.10.23; "
    "always does not help one with persist_mode async. Syncing more often costs throughput."
)


def show(page: Page) -> None:
    scope = page.filters()
    streams = page.ask(queries.current_exposure(scope))
    if not streams:
        block("note", "The newest captures show no stream, so nothing is known of exposure.", "unknown")
        return
    tiles = st.container()
    left, right = st.columns([3, 2])
    with right:
        with st.container(border=True):
            interval = st.select_slider("If sync_interval were", list(INTERVALS), "10s")
        with page.panel("Estimated at risk, by interval", _by_interval(scope), CAVEAT) as rows:
            block("interval_table", rows, interval)
            after = next(row["at_risk"] for row in rows if row["name"] == interval)
    caption = "The bound is the most that a power cut could take now. The estimate is write rate times window."
    with left, page.panel("The worst streams", _worst(scope, INTERVALS[str(interval)]), caption) as rows:
        block("exposure_table", rows, interval)
    with tiles:
        bounds = [row["messages_at_risk_bound"] for row in streams]
        unknown = f"; not known for {bounds.count(None):,}" if None in bounds else ""
        figures = [
            (
                number(total(bounds)),
                f"messages at risk now, at most, in {counted(len(streams), 'stream')}{unknown}",
                "info",
            ),
            (
                number(total(row["messages_at_risk_estimate"] for row in streams)),
                "if the newest write rates last a whole window",
                "info",
            ),
            (number(after), f"at those rates with sync_interval: {interval}", "info"),
        ]
        block("tiles", figures)
    left, right = st.columns(2)
    with (
        left,
        page.panel("Most messages at risk", queries.exposure_over_time(scope), f"Per {scope.step_name}, UTC") as rows,
    ):
        draw(charts.trend("exposure", rows, scope).properties(height=220))
    with right, page.panel("Upgrades that fix known bugs", queries.upgrades(scope)) as rows:
        block("upgrade_table", rows)


def _estimate(seconds: str) -> str:
    return f"if(fsync_window_s > {seconds}, round(write_rate * {seconds}), messages_at_risk_estimate)"


def _worst(scope: Scope, seconds: int) -> Query:
    sql = f"""
        SELECT *, {_estimate("$seconds")} AS with_interval
        FROM current_exposure
        WHERE {scope.of_latest}
        ORDER BY messages_at_risk_bound DESC NULLS LAST, cluster, account, stream LIMIT 50
    """
    return scope.query(sql, seconds=seconds)


def _by_interval(scope: Scope) -> Query:
    return scope.query(f"""
        SELECT name, sum({_estimate("seconds")}) AS at_risk
        FROM current_exposure, (VALUES {", ".join(map(str, INTERVALS.items()))}) AS intervals (name, seconds)
        WHERE {scope.of_latest}
        GROUP BY name, seconds ORDER BY seconds DESC
    """)
