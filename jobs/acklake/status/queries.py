"""The questions that both the report and the dashboard put to the views."""

from acklake.model.catalogue import STANDING_RULES
from acklake.status.scope import Query, Scope

SPAN = """
SELECT min(captured_at) AS first_at, max(captured_at) AS last_at, bool_or(live) AS live
FROM captures WHERE kind = 'snapshot' AND NOT is_drill
"""
# The days change no result, but spare reading the whole history. A span can begin long before the period.
SPANS_OF_PERIOD = """to_at > $start AND from_at < $end AND (day BETWEEN $first_day AND $last_day OR day IN (/* few */
                SELECT max(captured_at)::DATE FROM captures WHERE kind = 'snapshot' AND captured_at <= $start
                GROUP BY cluster
            ))"""


def streams(scope: Scope) -> Query:
    """Those that exist now or have had an incident, such as vanishing. Each has its account's newest name."""
    return scope.query(f"""
        WITH named AS (
            SELECT cluster, account, account_id, stream, 0 AS is_open, TIMESTAMPTZ 'infinity' AS seen_at
            FROM current_exposure WHERE {scope.of_accounts}
            UNION ALL
            SELECT cluster, account, account_id, stream, (resolved_at IS NULL)::INT, last_seen_at
            FROM incidents WHERE stream IS NOT NULL
        ),
        identified AS (
            SELECT *, coalesce(account_id, min(account_id) OVER (PARTITION BY cluster, account)) AS id FROM named
        )
        SELECT cluster, first(account ORDER BY seen_at DESC NULLS LAST) AS account, id AS account_id, stream,
            coalesce(id, identified.account) AS account_key, sum(is_open) AS open_count, captured_at AS last_at
        FROM identified JOIN latest_captures USING (cluster)
        GROUP BY cluster, id, account_key, stream, captured_at
        ORDER BY open_count DESC, cluster, 2, stream, id
    """)


def incidents(scope: Scope) -> Query:
    """All that are open, whatever their age, and those that were resolved since the period began.

    An imported one can be closed by hand long after its evidence ends.
    """
    return scope.query(f"""
        SELECT * FROM incidents
        WHERE {scope.of_accounts} AND NOT is_drill
            AND (resolved_at IS NULL OR resolved_at > $start)
        ORDER BY severity, NOT is_loss, opened_at DESC, cluster, rule, incident_id
    """)


def incidents_opened(scope: Scope) -> Query:
    return scope.query(f"""
        SELECT time_bucket($step, opened_at) AS "at", severity AS kind, count(*) AS amount
        FROM incidents
        WHERE {scope.of_accounts} AND NOT is_drill
            AND opened_at > $start AND opened_at <= $end AND rule NOT IN {STANDING_RULES}
        GROUP BY ALL ORDER BY ALL
    """)


def messages_lost(scope: Scope) -> Query:
    return scope.query(f"""
        SELECT time_bucket($step, opened_at) AS "at", certainty AS kind,
            sum(messages) AS amount, bool_or(is_lower_bound OR messages IS NULL) AS is_lower_bound
        FROM losses
        WHERE {scope.of_accounts} AND opened_at > $start AND opened_at <= $end
        GROUP BY ALL ORDER BY ALL
    """)


def exposure_over_time(scope: Scope) -> Query:
    """Each cluster's worst capture in each step, added up. `peak` is the same sum for the period as a whole."""
    return scope.query(f"""
        WITH per_capture AS (
            SELECT cluster, observed_at, sum(messages_at_risk_bound) AS at_risk,
                count(*) - count(messages_at_risk_bound) AS not_known
            FROM stream_health
            WHERE {scope.of_accounts} AND day BETWEEN $first_day AND $last_day
                AND observed_at > $start AND observed_at <= $end
            GROUP BY ALL
        ),
        per_step AS MATERIALIZED (
            SELECT cluster, time_bucket($step, observed_at) AS "at", max(at_risk) AS at_risk,
                max(not_known) AS not_known
            FROM per_capture ANTI JOIN (FROM captures WHERE is_drill) USING (cluster) GROUP BY ALL
        ),
        per_cluster AS (SELECT max(at_risk) AS at_risk, max(not_known) AS not_known FROM per_step GROUP BY cluster)
        SELECT "at", 'at risk' AS kind, sum(at_risk) AS amount, (SELECT sum(at_risk) FROM per_cluster) AS peak,
            (SELECT sum(not_known) FROM per_cluster) AS streams_not_known
        FROM per_step GROUP BY "at" ORDER BY "at"
    """)


def coverage_over_time(scope: Scope) -> Query:
    return scope.query(f"""
        WITH spans AS (
            SELECT cluster, state, greatest(from_at, $start) AS from_at, least(to_at, $end) AS to_at
            FROM coverage_spans
            WHERE {scope.of_clusters} AND {SPANS_OF_PERIOD}
        ),
        pieces AS (SELECT *, unnest(range(time_bucket($step, from_at), to_at, $step)) AS "at" FROM spans)
        SELECT "at", state AS kind, sum(epoch(least(to_at, "at" + $step)) - epoch(greatest(from_at, "at"))) AS seconds,
            seconds / (epoch(least($end, "at" + $step)) - epoch(greatest($start, "at")))
                / (SELECT count(DISTINCT cluster) FROM spans) AS amount
        FROM pieces GROUP BY "at", state ORDER BY ALL
    """)


def coverage(scope: Scope) -> Query:
    return scope.query(f"""
        WITH spans AS (
            SELECT cluster, state, epoch(least(to_at, $end)) - epoch(greatest(from_at, $start)) AS seconds
            FROM coverage_spans
            WHERE {scope.of_clusters} AND {SPANS_OF_PERIOD}
        )
        SELECT cluster, sum(if(state = 'seen', seconds, 0)) AS seen_s, sum(if(state = 'partly', seconds, 0)) AS partly_s
        FROM spans GROUP BY cluster ORDER BY cluster
    """)


def divergence(scope: Scope) -> Query:
    """Each span, with the part of it that is known to lie in the period."""
    return scope.query(f"""
        SELECT *, epoch(least(last_seen_at, $end)) - epoch(greatest(opened_at, $start)) AS in_period_s
        FROM divergence_spans
        WHERE {scope.of_accounts} AND last_seen_at > $start AND opened_at <= $end
        ORDER BY at_least_s DESC, incident_id
    """)


FAULT_RUNS = Query(
    """
    SELECT * FROM fault_runs LEFT JOIN run_verdicts USING (run_id, capture_id)
    ORDER BY started_at DESC NULLS LAST, test_name, run_id
    """,
    {},
)
DRILLS = Query("SELECT * FROM drill_results ORDER BY started_at DESC, run_id", {})
EXPOSURE_PROOF = Query("SELECT * FROM exposure_proof ORDER BY bound_holds NULLS FIRST, started_at DESC, run_id", {})
REJECTS = Query(
    "SELECT source, count(*) AS pieces, min(reason) AS reason FROM rejects GROUP BY source ORDER BY source", {}
)
