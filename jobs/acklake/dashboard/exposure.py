"""What a power cut would cost, and what a shorter sync interval would change."""

import streamlit as st

from acklake.dashboard.page import Page, block, draw
from acklake.report import charts
from acklake.status import queries
from acklake.status.scope import Query, Scope
from acklake.status.standing import partial_tile, risk_tile
from acklake.text.words import counted

INTERVALS = {"2m": 120, "1m": 60, "30s": 30, "10s": 10, "5s": 5, "1s": 1, "always": 0}
CAVEAT = (
    "At the newest write rates. No interval helps a memory stream, or a replicated one before 2.10.23; "
    "always does not help one with persist_mode async. Syncing more often costs throughput."
)
STREAMS = """(
            SELECT e.*, e.fsync_window_s <= hosts.interval_s AS follows_interval, hosts.is_async
            FROM current_exposure AS e LEFT JOIN (
                SELECT r.cluster, r.account, r.account_id, r.stream, max(s.sync_interval_s) AS interval_s,
                    bool_or(r.persist_mode = 'async') IS true AS is_async
                FROM replica_sequences AS r JOIN server_states AS s USING (capture_id, server)
                WHERE capture_id IN (SELECT capture_id FROM latest_captures)
                    AND (r.day >= $latest_from OR r.day IS NULL)
                GROUP BY ALL
            ) AS hosts ON (e.cluster, e.account, e.account_id, e.stream)
                IS NOT DISTINCT FROM (hosts.cluster, hosts.account, hosts.account_id, hosts.stream)
        )"""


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
        not_known = sum(row["messages_at_risk_estimate"] is None for row in streams)
        figures = [
            risk_tile(
                streams,
                "messages_at_risk_bound",
                f"messages at risk now, at most, in {counted(len(streams), 'stream')}",
            ),
            risk_tile(streams, "messages_at_risk_estimate", "if the newest write rates last a whole window"),
            partial_tile(
                after, f"at those rates with sync_interval: {interval}", not_known if INTERVALS[interval] else 0
            ),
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
    """The interval helps only a stream whose window it sets. `always` does nothing for one that persists later."""
    helps = f"follows_interval AND fsync_window_s > {seconds} AND ({seconds} > 0 OR NOT is_async)"
    written = f"if({seconds} = 0, 0, round(write_rate * {seconds}))"
    capped = f"if({written} > messages_at_risk_bound, messages_at_risk_bound, {written})"
    return f"if({helps}, {capped}, messages_at_risk_estimate)"


def _worst(scope: Scope, seconds: int) -> Query:
    sql = f"""
        SELECT *, {_estimate("$seconds")} AS with_interval
        FROM {STREAMS}
        WHERE {scope.of_latest}
        ORDER BY messages_at_risk_bound DESC NULLS LAST, cluster, account, stream LIMIT 50
    """
    return scope.query(sql, seconds=seconds)


def _by_interval(scope: Scope) -> Query:
    return scope.query(f"""
        SELECT name, sum({_estimate("seconds")}) AS at_risk
        FROM {STREAMS}, (VALUES {", ".join(map(str, INTERVALS.items()))}) AS intervals (name, seconds)
        WHERE {scope.of_latest}
        GROUP BY name, seconds ORDER BY seconds DESC
    """)
