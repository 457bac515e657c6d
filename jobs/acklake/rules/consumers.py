"""Consumers: positions that are ahead of the stream, went back, or differ between replicas."""

from pyspark.sql import DataFrame

from acklake.rules.finding import report, say, say_first
from acklake.rules.replicas import GROUP, STREAM
from acklake.rules.timeline import Timeline
from acklake.text.quantities import release

OVER_CONSUMER = f"OVER (PARTITION BY {', '.join(GROUP)}, consumer)"
# Short, because ephemeral consumers come and go by the thousand.
FORGET_CONSUMER_AFTER = 288
WAITS_FOR_ITS_START = "deliveries <=> 0 AND coalesce(deliver_policy, 'by_start_sequence') = 'by_start_sequence'"
FROM_REPLICA = (
    *("capture_id", *STREAM, "server", "series", "round", "last_round", "lone", "release", "restart_round", "product"),
    *("starting", "clustered", "sync_interval_s", "storage", "first_seq", "last_seq", "last_ts", "num_deleted"),
    *("head", "all_seen", "stream_leader"),
    "leads AS leads_stream",
    "regressed AS stream_regressed",
    "tenure AS stream_tenure",
)


def consumer_timeline(consumer_acks: DataFrame, replicas: DataFrame, memory: DataFrame | None) -> DataFrame:
    """Only positions that have meaning: before 2.10.25 a follower reports a stale one."""
    hosts = replicas.where("current").selectExpr(*FROM_REPLICA)
    rows = consumer_acks.drop("cluster", "day").join(hosts, ["capture_id", *STREAM, "server"], "inner")
    own_position = f"coalesce(release >= {release('2.10.25')}, sync_interval_s IS NOT NULL, false)"
    rows = rows.where(f"leader = server OR {own_position} OR (leader IS NULL AND clustered IS NOT true)")
    timeline = Timeline.of(rows, (*STREAM, "consumer", "server"), memory, FORGET_CONSUMER_AFTER)
    timeline = timeline.derive(
        restarted=f"(restart_round > {timeline.lag('round')}) <=> true",
        earlier=timeline.lag("struct(created, observed_at, stream_tenure, acked_deliveries)"),
    )
    # After a restart a replica reports when it made its own store, which is before it was last observed.
    remade = """stream_tenure != earlier.stream_tenure
        OR IF(restarted, created > greatest(earlier.created, earlier.observed_at), created != earlier.created)"""
    # From 2.14 an operator can move a consumer back, which shows as a fall with no restart.
    was_reset = f"acked_deliveries < earlier.acked_deliveries AND NOT restarted AND release >= {release('2.14.0')}"
    return (
        timeline.restart_when(tenure=f"stay = round OR {remade} OR (restarted AND in_memory) OR ({was_reset})")
        .highest(peak="struct(ack_floor_seq, acked_deliveries)")
        .previous("peak", "delivered_seq", "ack_floor_seq", "deliveries", "acked_deliveries", "starting")
        .derive(
            leads="leader <=> server OR (leader IS NULL AND clustered IS NOT true)",
            # After a purge only the leader's floor moves, but nothing below the first message can be redelivered.
            floor="greatest(ack_floor_seq, first_seq - 1)",
            went_back="""(
                floor < least(prev_peak.ack_floor_seq, last_seq) AND prev_peak.ack_floor_seq IS NOT NULL
                AND ack_floor_seq IS NOT NULL AND (acked_deliveries < prev_peak.acked_deliveries) IS NOT false
                AND NOT stream_regressed
            ) <=> true""",
            stood_still="""(
                delivered_seq = prev_delivered_seq AND ack_floor_seq = prev_ack_floor_seq AND absence = 1
                AND NOT restarted AND NOT starting AND NOT prev_starting AND leader IS NOT NULL
            ) <=> true""",
            settled="""IF(prev_delivered_seq IS NULL, NULL, struct(
                least(delivered_seq, prev_delivered_seq) AS delivered_seq,
                least(deliveries, prev_deliveries) AS deliveries,
                least(ack_floor_seq, prev_ack_floor_seq) AS ack_floor_seq,
                least(acked_deliveries, prev_acked_deliveries) AS acked_deliveries, server
            ))""",
        )
        .derive(
            furthest=f"max(IF(restarted OR starting OR leader IS NULL, NULL, settled)) {OVER_CONSUMER}",
            leader_went_back=f"any(leads AND went_back AND NOT starting) {OVER_CONSUMER}",
        )
        .finish()
    )


def consumer_ahead_of_stream(consumers: DataFrame) -> DataFrame:
    """A consumer's position of a capture ago is beyond the stream's end now, so new messages are passed over.

    A consumer that was told to start in the future, and has delivered nothing, is where it should be.
    """
    the_end_is_known = (
        "NOT starting AND (leads_stream OR (all_seen AND stream_leader IS NOT NULL AND delivered_seq > head))"
    )
    # The stream is read before its consumers, so one capture proves nothing while messages flow.
    quiet = "(greatest(last_delivered_at, last_ts) > observed_at - INTERVAL 1 SECOND) IS NOT true"
    rows = consumers.where(f"delivered_seq > last_seq AND NOT ({WAITS_FOR_ITS_START}) AND {the_end_is_known}")
    rows = rows.selectExpr("*", "(settled.delivered_seq > last_seq) <=> true AS lasting")
    return report(
        rows.where(f"lasting OR (lone AND {quiet})"),
        "consumer_ahead_of_stream",
        consumer="consumer",
        severity="IF(lasting, 'critical', 'warning')",
        proven="lasting",
        servers="array(server)",
        from_seq="last_seq + 1",
        to_seq="delivered_seq",
        summary=say(
            "Consumer {consumer} is at sequence {delivered_seq:n} while {stream} ends at {last_seq:n} on {servers}, "
            "so the stream has gone backwards and new messages will not be delivered until it passes that point."
        ),
    )


def consumer_ack_regression(consumers: DataFrame) -> DataFrame:
    """A replica's ack floor is below one that it held. On a follower alone that often heals, so it waits a capture."""
    rows = consumers.where("went_back").selectExpr("*", "leader_went_back OR stood_still AS is_alarm")
    fell = (
        "The ack floor of consumer {consumer} on {stream} fell from {prev_peak.ack_floor_seq:n} "
        "to {ack_floor_seq:n} on {servers}"
    )
    return report(
        rows,
        "consumer_ack_regression",
        consumer="consumer",
        severity="CASE WHEN leader_went_back THEN 'critical' WHEN is_alarm THEN 'warning' ELSE 'info' END",
        proven="is_alarm",
        servers="array(server)",
        from_seq="floor + 1",
        to_seq="prev_peak.ack_floor_seq",
        summary=say_first(
            {
                "leader_went_back": fell + ", so acknowledged messages will be delivered again.",
                "is_alarm": fell + ", which would deliver acknowledged messages again as leader.",
                "true": fell + ", which may still be catching up.",
            }
        ),
    )


def consumer_replica_drift(consumers: DataFrame) -> DataFrame:
    """A replica stands still short of where another stood a capture ago.

    It must be short in deliveries too: a leader's stream position runs ahead over purged and filtered messages.
    """
    in_deliveries = "delivered_seq < furthest.delivered_seq AND (deliveries < furthest.deliveries) IS NOT false"
    in_acks = "floor < furthest.ack_floor_seq AND acked_deliveries < furthest.acked_deliveries AND num_deleted = 0"
    return report(
        consumers.where(f"stood_still AND (({in_deliveries}) OR ({in_acks}))"),
        "consumer_replica_drift",
        consumer="consumer",
        severity="'warning'",
        servers="IF(went_back, array(server), NULL)",
        trusted="IF(went_back, array(furthest.server), NULL)",
        from_seq="ack_floor_seq + 1",
        to_seq="furthest.delivered_seq",
        summary=say(
            "Consumer {consumer} on {stream} stays at {delivered_seq:n} delivered and {ack_floor_seq:n} acknowledged "
            "on {server}, while {furthest.server} is at {furthest.delivered_seq:n} and {furthest.ack_floor_seq:n}."
        ),
    )
