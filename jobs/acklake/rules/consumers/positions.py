"""Consumers: positions that are ahead of the stream, went back, or differ between replicas."""

from collections.abc import Iterator

from acklake.facts.numbers import SECOND, greatest, in_order
from acklake.rules.finding import AT_FAULT, CRITICAL, INFO, WARNING, Finding, stream_rule
from acklake.rules.state.group import Group
from acklake.rules.state.positions import Position, Progress
from acklake.rules.state.streams import Stream


@stream_rule("consumer_ahead_of_stream")
def consumer_ahead_of_stream(stream: Stream) -> Iterator[Finding]:
    """A consumer's position of a capture ago is beyond the stream's end now, so new messages are passed over."""
    for position in stream.positions:
        if position.is_beyond_the_end and the_end_is_known(position, stream.group):
            now, end = position.now, position.replica.now.last_seq
            is_lasting = position.reached.delivered_seq > end and stream.round.confirms
            if is_lasting or ((stream.round.stands_alone or position.replica.is_pasted) and is_quiet(position)):
                yield Finding(
                    CRITICAL if is_lasting else WARNING,
                    f"Consumer {now.consumer} is at sequence {now.delivered_seq:,} while {stream.name} ends at {end:,} "
                    f"on {AT_FAULT}, so the stream has gone backwards and new messages will not be delivered until it "
                    "passes that point.",
                    proven=is_lasting,
                    consumer=now.consumer,
                    servers=[now.server],
                    from_seq=end + 1,
                    to_seq=now.delivered_seq,
                )


def the_end_is_known(position: Position, group: Group) -> bool:
    is_beyond_all = group.all_seen and group.leader is not None and position.now.delivered_seq > group.head
    return not position.replica.server.starting and (position.replica.leads or is_beyond_all)


def is_quiet(position: Position) -> bool:
    """The stream is read before its consumers, so one capture proves nothing while messages flow."""
    last_moved_at = greatest(position.now.last_delivered_at, position.replica.now.last_ts)
    return not last_moved_at > position.now.observed_at - SECOND


@stream_rule("consumer_ack_regression")
def consumer_ack_regression(stream: Stream) -> Iterator[Finding]:
    """A replica's ack floor is below one that it held. On a follower alone that often heals, so it waits a capture."""
    for consumer, positions in stream.consumers.items():
        fallen = [position for position in positions if position.went_back]
        leader_fell = any(each.leads and not each.replica.server.starting for each in fallen)
        for position in fallen:
            if leader_fell:
                severity, effect = CRITICAL, "so acknowledged messages will be delivered again"
            elif position.stood_still:
                severity, effect = WARNING, "which would deliver acknowledged messages again as leader"
            else:
                severity, effect = INFO, "which may still be catching up"
            yield Finding(
                severity,
                f"The ack floor of consumer {consumer} on {stream.name} fell from {position.peak.ack_floor_seq:,} "
                f"to {position.now.ack_floor_seq:,} on {AT_FAULT}, {effect}.",
                proven=severity > INFO,
                consumer=consumer,
                servers=[position.server],
                from_seq=position.floor + 1,
                to_seq=position.peak.ack_floor_seq,
            )


@stream_rule("consumer_replica_drift")
def consumer_replica_drift(stream: Stream) -> Iterator[Finding]:
    """A replica stands still short of where another stood a capture ago."""
    for consumer, positions in stream.consumers.items():
        for position in (each for each in positions if each.stood_still):
            running = (each for each in positions if each.is_running)
            furthest = max(running, key=lambda each: in_order(*each.reached, each.now.server))
            now, reached = position.now, furthest.reached
            if is_short_of(position, reached):
                yield Finding(
                    WARNING,
                    f"Consumer {consumer} on {stream.name} stays at {now.delivered_seq:,} delivered and "
                    f"{now.ack_floor_seq:,} acknowledged on {now.server}, while {furthest.now.server} is at "
                    f"{reached.delivered_seq:,} and {reached.ack_floor_seq:,}.",
                    consumer=consumer,
                    servers=[now.server] if position.went_back else [],
                    trusted=[furthest.now.server] if position.went_back else [],
                    from_seq=now.ack_floor_seq + 1,
                    to_seq=reached.delivered_seq,
                )


def is_short_of(position: Position, reached: Progress) -> bool:
    """It must be short in deliveries too: a leader's stream position runs ahead over purged and filtered messages."""
    now = position.now
    in_deliveries = now.delivered_seq < reached.delivered_seq and not now.deliveries >= reached.deliveries
    in_acks = position.floor < reached.ack_floor_seq and now.acked_deliveries < reached.acked_deliveries
    return in_deliveries or (in_acks and position.replica.now.num_deleted == 0)
