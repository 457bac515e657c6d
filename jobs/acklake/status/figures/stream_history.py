"""One stream over time: its replicas, consumers, restarts and incidents, ready to draw."""

from dataclasses import dataclass
from datetime import timedelta

from acklake.lake.reader import Reader, Row
from acklake.status.records import Incident
from acklake.status.scope import OF_STREAM, Ask, Query, Scope

MOST_CAPTURES = 300
MOST_CONSUMERS = 5
IN_PERIOD = "day BETWEEN $first_day AND $last_day AND captured_at BETWEEN $start AND $end"
# Times are the captures', since each server's own clock may be wrong.
WITH_TIME = "JOIN (SELECT capture_id, captured_at FROM captures) USING (capture_id)"

REPLICAS = f"""
    WITH gaps AS (
        SELECT capture_id, captured_at, epoch(captured_at - lag(captured_at) OVER (ORDER BY captured_at)) AS gap_s
        FROM captures WHERE kind = 'snapshot' AND cluster = $cluster AND captured_at BETWEEN $start AND $end
    ),
    -- Time in which nothing was captured counts as a capture that every replica missed.
    times AS (
        SELECT capture_id, captured_at,
            sum(if(gap_s > greatest(900, 3 * (SELECT median(gap_s) FROM gaps)), 2, 1))
                OVER (ORDER BY captured_at) AS place
        FROM gaps
    ),
    judged AS (
        SELECT capture_id, flatten(list(servers) FILTER (rule = 'replica_divergence')) AS blamed,
            bool_or(rule <> 'replica_divergence') AS is_behind,
            max(messages) FILTER (rule = 'replica_divergence') AS lacked
        FROM findings
        WHERE {OF_STREAM} AND severity <> 'info' AND consumer IS NULL
            AND rule IN ('replica_divergence', 'replica_stalled', 'sequence_regression')
        GROUP BY capture_id
    ),
    -- Replicas are read moments apart, so those of a busy stream are drawn apart only where a rule says that they are.
    seen AS (
        SELECT captured_at, place, server, first_seq, last_seq, messages, leader,
            if(is_behind IS NOT true AND max(last_ts) OVER capture - last_ts < INTERVAL 2 SECOND,
                max(last_seq) OVER capture, last_seq) AS drawn_seq,
            CASE WHEN blamed IS NULL THEN 0
                WHEN len(blamed) > 0 AND lacked > 0 THEN if(list_contains(blamed, server), lacked, 0)
                ELSE last_seq - messages - min(last_seq - messages) OVER capture END AS holes,
            dense_rank() OVER (ORDER BY captured_at DESC) - 1 AS back
        FROM replica_sequences JOIN times USING (capture_id) LEFT JOIN judged USING (capture_id)
        WHERE {OF_STREAM} AND day BETWEEN $first_day AND $last_day
        WINDOW capture AS (PARTITION BY capture_id)
    ),
    marked AS (
        SELECT *, coalesce(place - lag(place) OVER replica > 1, false) AS is_back,
            is_back OR last_seq < lag(last_seq) OVER replica
                OR (holes > 0) <> (lag(holes) OVER replica > 0) AS is_change
        FROM seen WINDOW replica AS (PARTITION BY server ORDER BY captured_at)
    )
    -- A long period is thinned out, but both ends of every fall, split and absence are kept.
    SELECT * EXCLUDE (place, is_back, is_change), count(*) FILTER (is_back) OVER replica AS stretch
    FROM marked
    WINDOW replica AS (PARTITION BY server ORDER BY captured_at)
    QUALIFY back % (max(back) OVER () // {MOST_CAPTURES} + 1) = 0 OR is_change OR lead(is_change, 1, true) OVER replica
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
    SELECT server, least(captured_at, greatest(started_at, lag(captured_at) OVER own + INTERVAL 1 MILLISECOND))
        AS "at"
    FROM server_states {WITH_TIME}
    WHERE cluster = $cluster AND answered AND {IN_PERIOD}
    WINDOW own AS (PARTITION BY server ORDER BY captured_at)
    QUALIFY server_id <> lag(server_id) OVER own OR started_at <> lag(started_at) OVER own
    ORDER BY "at"
"""
INCIDENTS = f"SELECT * FROM incidents WHERE {OF_STREAM} ORDER BY opened_at DESC, NOT is_loss, incident_id"
# Some captures either side of it. Of one that has lasted long, its beginning.
AROUND = """
    WITH times AS (SELECT captured_at FROM captures WHERE kind = 'snapshot' AND cluster = $cluster)
    SELECT min(captured_at) AS first_at, max(captured_at) AS last_at FROM (
        (SELECT * FROM times WHERE captured_at <= $since ORDER BY 1 DESC LIMIT 12)
        UNION ALL (SELECT * FROM times WHERE captured_at >= $opened_at ORDER BY 1 LIMIT 24)
    )
"""


@dataclass(frozen=True)
class StreamHistory:
    replicas: list[Row]
    consumers: list[Row]
    restarts: list[Row]
    incidents: list[Row]
    scope: Scope

    @property
    def has_split(self) -> bool:
        return any(row["holes"] for row in self.replicas)


def about(scope: Scope, stream: Row, sql: str, **values: object) -> Query:
    return scope.query(sql, **{name: stream[name] for name in ("cluster", "account", "account_id", "stream")}, **values)


def read_stream_history(ask: Ask, stream: Row, scope: Scope) -> StreamHistory:
    """`stream` can also be an incident."""
    if not (replicas := ask(about(scope, stream, REPLICAS))):
        return StreamHistory([], [], [], [], scope)
    times, servers = sorted({row["captured_at"] for row in replicas}), {row["server"] for row in replicas}
    consumers = ask(about(scope, stream, CONSUMERS, times=times, consumer=stream.get("consumer") or ""))
    restarts = [row for row in ask(about(scope, stream, RESTARTS)) if row["server"] in servers]
    for row in replicas:  # a server was also down between two captures that show a restart
        row["stretch"] += sum(each["server"] == row["server"] and each["at"] <= row["captured_at"] for each in restarts)
    return StreamHistory(replicas, consumers, restarts, ask(about(scope, stream, INCIDENTS)), scope)


def period_around(reader: Reader, incident: Incident) -> Scope | None:
    if not (opened_at := incident.opened_at):
        return None
    values = {"cluster": incident.cluster, "since": incident.last_good_at or opened_at, "opened_at": opened_at}
    (span,) = reader.rows(AROUND, values)
    start, end = (span["first_at"] or opened_at) - timedelta(seconds=1), span["last_at"] or opened_at
    return Scope(start, end, (incident.cluster or "",))
