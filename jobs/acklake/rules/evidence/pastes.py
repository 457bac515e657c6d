"""What only pastes need. No later capture will settle what they hint at, so it is said now, and only as suspected."""

from collections.abc import Iterator

from acklake.facts.numbers import first_known, greatest
from acklake.facts.rows import Peer, ReplicaRow
from acklake.rules.finding import AT_FAULT, WARNING, Finding, listed, stream_rule
from acklake.rules.sight import Sight
from acklake.rules.state.streams import Stream
from acklake.text.words import counted

HEARD_WITHIN_S = 10  # heartbeats come every second
IN_FLIGHT = 1000  # messages by which busy replicas are commonly apart
EVERY_REPLICA = "`nats server request jsz --all` shows every replica"
_IN_THAT_ORDER = "if the pastes are in the order in which they were taken"


@stream_rule("sequence_regression")
def fell_between_pastes(stream: Stream) -> Iterator[Finding]:
    for now in (replica.now for replica in stream.replicas):
        if now.last_seq < now.earlier_last_seq:
            yield Finding(
                WARNING,
                f"The last sequence of {stream.name} fell from {now.earlier_last_seq:,} to {now.last_seq:,} on "
                f"{AT_FAULT}, {_IN_THAT_ORDER}.",
                proven=False,
                servers=[now.server],
                from_seq=now.last_seq + 1,
                to_seq=now.earlier_last_seq,
            )


@stream_rule("consumer_ack_regression")
def floor_fell_between_pastes(stream: Stream) -> Iterator[Finding]:
    for position in stream.positions:
        now = position.now
        if position.floor < now.earlier_ack_floor_seq and not position.floor >= position.replica.now.last_seq:
            yield Finding(
                WARNING,
                f"The ack floor of consumer {now.consumer} on {stream.name} fell from {now.earlier_ack_floor_seq:,} "
                f"to {now.ack_floor_seq:,} on {AT_FAULT}, {_IN_THAT_ORDER}.",
                proven=False,
                consumer=now.consumer,
                servers=[position.server],
                from_seq=position.floor + 1,
                to_seq=now.earlier_ack_floor_seq,
            )


@stream_rule("replica_stalled")
def leaders_word(stream: Stream) -> Iterator[Finding]:
    """A follower's own figures count for more, where they were pasted too."""
    group, copies = stream.group, greatest(stream.group.num_replicas, len(stream.hosts))
    level = {each.name for each in stream.replicas if each.now.last_seq == group.head}
    for leader in (each.now for each in stream.replicas if each.is_pasted and each.leads):
        faults = {
            peer.server: fault
            for peer in leader.peers
            if peer.server and peer.server not in level and (fault := _fault(peer, leader))
        }
        if faults:
            said = "; ".join(f"{name} is {fault}" for name, fault in sorted(faults.items()))
            yield Finding(
                WARNING,
                f"The leader of {stream.name} says that {said}, which leaves {copies - len(faults)} of {copies} "
                f"copies working. {EVERY_REPLICA}.",
                proven=False,
                servers=faults,
            )


def _fault(peer: Peer, leader: ReplicaRow) -> str | None:
    is_offline = peer.server in (leader.offline_peers or ())
    is_heard = 0 < (peer.idle_s or 0) < HEARD_WITHIN_S
    if not is_offline and (peer.is_current is not False or (is_heard and not peer.lag)):
        return None
    behind = f" and {counted(peer.lag, 'operation')} behind" if peer.lag else ""
    unseen = " and has not been seen" if peer.idle_s == 0 else ""
    return f"{'offline' if is_offline else 'not current'}{behind}{unseen}"


@stream_rule("replica_stalled")
def follower_far_behind(stream: Stream) -> Iterator[Finding]:
    head = stream.group.head
    for replica in {a for a, _ in stream.unequal_pairs if a.is_pasted and not a.leads}:
        if _is_far_short(replica.now.last_seq, head):
            yield Finding(
                WARNING,
                f"{stream.name} on {AT_FAULT} is at sequence {replica.now.last_seq:,} while its peers have reached "
                f"{head:,}, so it is stalled unless it is still catching up.",
                proven=False,
                servers=[replica.name],
                from_seq=replica.now.last_seq + 1,
                to_seq=head,
            )


@stream_rule("consumer_replica_drift")
def positions_far_apart(stream: Stream) -> Iterator[Finding]:
    """By deliveries, since a leader's stream position runs ahead over purged and filtered messages."""
    for consumer, positions in stream.consumers.items():
        pasted = sorted((each.now for each in positions if each.replica.is_pasted), key=lambda now: now.server)
        most = max(pasted, key=lambda now: first_known(now.deliveries, 0), default=None)
        for now in pasted:
            if most and _is_far_short(now.deliveries, most.deliveries):
                yield Finding(
                    WARNING,
                    f"Consumer {consumer} on {stream.name} is at sequence {now.delivered_seq:,} on {now.server} and at "
                    f"{most.delivered_seq:,} on {most.server}. Before 2.10.25 a follower can report a stale position.",
                    proven=False,
                    consumer=consumer,
                )


def _is_far_short(own: int, most: int) -> bool:
    return most - own > min(most / 2, max(IN_FLIGHT, most / 100))


@stream_rule("no_leader")
def pasted_without_a_leader(stream: Stream) -> Iterator[Finding]:
    if stream.group.leader is None and any(each.is_pasted and each.now.peers for each in stream.replicas):
        yield Finding(WARNING, f"{stream.name} has no leader, unless an election was under way.", proven=False)


@stream_rule("source_gap")
def pasted_link_fails(stream: Stream) -> Iterator[Finding]:
    for link in stream.links if any(each.is_pasted for each in stream.replicas) else ():
        if link.now.error and link.failing_for <= 2:
            summary = f"{stream.name} is failing to copy from {link.now.origin} ({link.now.error})."
            yield Finding(WARNING, summary, proven=False)


@stream_rule("unobserved")
def pasted_counters_differ(stream: Stream) -> Iterator[Finding]:
    if stream.sight >= Sight.WHOLE and any(a.is_pasted for a, _ in stream.unequal_pairs):
        yield Finding(
            WARNING,
            f"The counters of {stream.name} differ between {listed(stream.group.holders)}, as they also do while "
            "messages flow. Two rounds of `nats server request jsz --all`, a minute apart, tell the two apart.",
            proven=False,
            mended_by=Sight.COMPARED,
        )
