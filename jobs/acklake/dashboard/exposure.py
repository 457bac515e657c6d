"""What a power cut would cost, and what a shorter sync interval would change."""

from datetime import UTC, datetime

import streamlit as st

from acklake.dashboard import address
from acklake.dashboard.page import Page, block, draw
from acklake.report import charts
from acklake.status import queries
from acklake.status.figures.exposure import IN_THE_CAPTURES, Exposure, partial_tile, read_exposure, total
from acklake.status.labels import Tile, duration
from acklake.status.scope import Query
from acklake.text.quantities import parse_typed_duration
from acklake.text.words import number

INTERVALS = ("2m", "30s", "10s", "2s", "1s", "always")
LONGEST_INTERVAL_S = 86_400
BOUND = "The most that a power cut could take: all that was written in a whole window, whenever the last sync was."
ESTIMATE = (
    "Write rate times window, at the last rates. It is no bound, so compare these figures only with each other. "
    "No interval helps a memory stream, or a replicated one before 2.10.23, and always does not help one with "
    "persist_mode async. Syncing more often costs throughput."
)
STREAMS = f"""(
            SELECT e.cluster, e.account, e.account_id, e.stream, write_rate, e.fsync_window_s,
                messages_at_risk_estimate, messages_at_risk_bound,
                e.fsync_window_s <= hosts.interval_s AS follows_interval, hosts.is_async
            FROM (FROM stream_health WHERE {IN_THE_CAPTURES}) AS e LEFT JOIN (
                SELECT r.cluster, r.account, r.account_id, r.stream, max(s.sync_interval_s) AS interval_s,
                    bool_or(r.persist_mode = 'async') IS true AS is_async
                FROM (FROM replica_sequences WHERE {IN_THE_CAPTURES}) AS r
                JOIN (FROM server_states WHERE {IN_THE_CAPTURES}) AS s USING (capture_id, server)
                GROUP BY ALL
            ) AS hosts ON (e.cluster, e.account, e.account_id, e.stream)
                IS NOT DISTINCT FROM (hosts.cluster, hosts.account, hosts.account_id, hosts.stream)
        )"""


def show(page: Page) -> None:
    scope = page.filters()
    exposure = read_exposure(page.ask, scope)
    if not exposure.streams:
        block("note", "The last captures up to these dates show no stream, so nothing is known of exposure.", "unknown")
        return
    _say_if_old(page, exposure)
    over_time = queries.exposure_over_time(scope)
    peak = next((row["peak"] for row in page.ask(over_time)), None)
    block(
        "tiles", [exposure.tile, Tile(number(peak), "at most, at each cluster's worst capture in these dates", "info")]
    )
    left, right = st.columns([3, 2])
    with left, page.panel("The worst streams", exposure.streams_query, BOUND) as rows:
        block("exposure_table", rows)
    with right, page.panel("Most messages at risk", over_time, f"Per {scope.step_name}, UTC") as rows:
        if peak is None:
            block("soft", "None was recorded in this period.")
        else:
            draw(charts.trend("exposure", rows, scope).properties(height=220))
    _what_if(page, exposure)
    with page.panel("Upgrades that fix known bugs", exposure.upgrades_query, "For the versions last seen") as rows:
        block("upgrade_table", rows)


def seconds_of(interval: str) -> float | None:
    """A bare number is seconds, as in a server's configuration."""
    nanoseconds = 0 if interval.strip().lower() == "always" else parse_typed_duration(interval.lower()) or None
    return None if nanoseconds is None or nanoseconds > LONGEST_INTERVAL_S * 10**9 else nanoseconds / 1e9


def _say_if_old(page: Page, exposure: Exposure) -> None:
    end = exposure.scope.end if exposure.scope.end < page.record.end else datetime.now(UTC)
    ages = [(end - row["captured_at"]).total_seconds() for row in exposure.captures if row["captured_at"]]
    if max(ages, default=0) > page.settings.stale_after_s:
        block("note", f"These figures rest on captures that are up to {duration(max(ages))} old.", "unknown")


def _what_if(page: Page, exposure: Exposure) -> None:
    interval = st.query_params.get("interval", "10s")
    with st.columns(3)[0]:
        st.text_input(value=interval, **address.bound("If sync_interval were", interval, lambda new: {"interval": new}))
    if (seconds := seconds_of(interval)) is None:
        block("note", f"{interval} is no interval. Write it like 2s, 500ms, 1m or always.", "warning")
        return
    intervals = {seconds_of(name) or 0: name for name in INTERVALS} | {seconds: interval}
    left, right = st.columns([3, 2])
    with left, page.panel("Estimated at risk", _by_stream(exposure, seconds), ESTIMATE) as rows:
        estimates = [row["messages_at_risk_estimate"] for row in rows]
        after = [row["with_interval"] for row in rows]
        tiles = [
            partial_tile(total(estimates), "as the servers are set", estimates.count(None)),
            partial_tile(total(after), f"with sync_interval: {interval}", after.count(None)),
        ]
        block("tiles", tiles)
        block("estimate_table", rows, interval)
    with right, page.panel("Estimated at risk, by interval", by_interval(exposure, list(intervals))) as rows:
        block("interval_table", rows, intervals, seconds)


def _estimate(seconds: str) -> str:
    """The interval helps only a stream whose window it sets. `always` does nothing for one that persists later."""
    helps = f"follows_interval AND fsync_window_s > {seconds} AND ({seconds} > 0 OR NOT is_async)"
    written = f"if({seconds} = 0, 0, round(write_rate * {seconds}))"
    capped = f"if({written} > messages_at_risk_bound, messages_at_risk_bound, {written})"
    return f"if({helps}, {capped}, messages_at_risk_estimate)"


def _by_stream(exposure: Exposure, seconds: float) -> Query:
    sql = f"""
        SELECT *, {_estimate("$seconds")} AS with_interval
        FROM {STREAMS}
        WHERE {exposure.scope.of_accounts}
        ORDER BY messages_at_risk_estimate DESC NULLS LAST, cluster, account, stream
    """
    return exposure.query(sql, seconds=seconds)


def by_interval(exposure: Exposure, intervals: list[float]) -> Query:
    sql = f"""
        SELECT seconds, sum({_estimate("seconds")}) AS at_risk
        FROM {STREAMS}, (SELECT unnest($intervals::DOUBLE[]) AS seconds)
        WHERE {exposure.scope.of_accounts}
        GROUP BY seconds ORDER BY seconds DESC
    """
    return exposure.query(sql, intervals=intervals)
