"""Copies that are gone, stalled or leaderless, and counters that cannot be true."""

from collections.abc import Iterator
from dataclasses import replace

from acklake.facts.numbers import UNKNOWN, first_known, greatest
from acklake.facts.rows import ReplicaRow
from acklake.rules.finding import AT_FAULT, CRITICAL, INFO, WARNING, Finding, cluster_rule, listed, stream_rule
from acklake.rules.sight import Sight
from acklake.rules.state.cluster import Cluster
from acklake.rules.state.streams import Stream

# Only for a follower that was not read, where the leader's word is all there is. Heartbeats come every second.
LONG_UNHEARD_S = 600


@stream_rule("replica_missing")
def replica_missing(stream: Stream) -> Iterator[Finding]:
    """A server that the group names has answered without the stream.

    Scaling, moving or deleting a stream looks the same for a moment, so it takes two captures, or a restart of that
    server and a leader that does not vouch for it.
    """
    group, hosts = stream.group, len(stream.hosts)
    wanted = hosts if stream.is_streaming else first_known(group.num_replicas, hosts)
    if not stream.absent or hosts - len(stream.absent) >= wanted:
        return
    tip, suspects = group.tip, suspected_of_losing_it(stream)
    lasting = stream.absent & set(stream.past.absent) if has_had_time(stream) else set()
    doubt = "" if lasting or suspects else "; it may be being moved, scaled or deleted"
    yield Finding(
        CRITICAL if lasting else WARNING if suspects else INFO,
        f"{stream.name} has no copy on {AT_FAULT}, while {listed(group.holders)} hold {tip.messages:,} "
        f"messages{doubt}.",
        proven=bool(lasting),
        servers=lasting | suspects or stream.absent,
        trusted=group.holders,
        from_seq=tip.first_seq if tip.messages > 0 else UNKNOWN,
        to_seq=tip.last_seq if tip.messages > 0 else UNKNOWN,
        messages=tip.messages,
        waits_for_report=not lasting and not stream.round.stands_alone,  # the next capture confirms or clears it
    )


def has_had_time(stream: Stream) -> bool:
    """A copy that the group is still to make, or to delete, is not missing."""
    is_growing = any(each.is_filling for each in stream.replicas) or stream.is_rescaled
    return stream.round.confirms and not stream.is_left_over and not is_growing


def suspected_of_losing_it(stream: Stream) -> set[str]:
    group, round_ = stream.group, stream.round
    is_scaling_up = any(each.leads and each.is_regrouped for each in group.replicas)
    if group.storage == "memory" or stream.made_anew or stream.is_left_over or is_scaling_up:
        return set()
    if round_.stands_alone:
        most_have_it = group.leader is not None and 2 * len(group.holders) > len(stream.hosts)
        return stream.absent - group.in_step if most_have_it else set()
    restarted = round_.restarted_since(round_.number - 1) & set(stream.past.listing.hosts)
    return (stream.absent & restarted) - group.in_step


@stream_rule("replica_divergence")
def missing_copy_differs(stream: Stream) -> Iterator[Finding]:
    """A copy that is gone also differs from the rest."""
    for finding in replica_missing(stream):
        if finding.severity > INFO and finding.messages > 0:
            yield replace(finding, mended_by=Sight.COMPARED)


@stream_rule("replica_missing")
def short_of_servers(stream: Stream) -> Iterator[Finding]:
    """After a server is retired, the group can name fewer peers than the stream asks for."""
    group = stream.group
    if len(stream.hosts) < group.num_replicas and group.all_seen and group.leader and group.clustered:
        summary = f"{stream.name} asks for {group.num_replicas} copies, and its group has only {listed(stream.hosts)}."
        yield Finding(INFO, summary)


@stream_rule("replica_stalled")
def replica_stalled(stream: Stream) -> Iterator[Finding]:
    """A replica has not reached where its peers stood a capture ago. It is stalled if it has not moved either."""
    for replica in stream.replicas:
        if replica.behind:
            yield Finding(
                WARNING if replica.stuck else INFO,
                f"{stream.name} on {AT_FAULT} is at sequence {replica.now.last_seq:,} while its peers have reached "
                f"{stream.group.head:,}, and it {'has not moved' if replica.stuck else 'may be catching up'}.",
                proven=replica.stuck,
                servers=[replica.name],
                trusted=stream.group.intact,
                from_seq=replica.now.last_seq + 1,
                to_seq=stream.group.head,
            )


@stream_rule("replica_stalled")
def unheard_follower(stream: Stream) -> Iterator[Finding]:
    """A follower that could not be read, and that its leader has not heard from for long."""
    if any(each.is_pasted for each in stream.replicas):  # see `pastes.leaders_word`
        return
    lagging, copies = [peer for peer in stream.group.followers or () if peer.is_current is False], len(stream.hosts)
    for peer in lagging:
        if peer.server and peer.server not in stream.round.answered and (peer.idle_s or 0) > LONG_UNHEARD_S:
            yield Finding(
                WARNING,
                f"The leader of {stream.name} has not heard from {AT_FAULT} for {peer.idle_s:,.0f} s, "
                f"which leaves {copies - len(lagging)} of {copies} copies working.",
                proven=False,
                servers=[peer.server],
            )


@stream_rule("no_leader")
def no_leader(stream: Stream) -> Iterator[Finding]:
    """No replica that is attached to the stream's Raft group names a leader. An election is given one capture."""
    if not stream.leaderless_for:
        return
    copies = greatest(stream.group.num_replicas, len(stream.hosts))
    seen = copies - len(stream.hosts - stream.round.answered)
    cause = None
    if 2 * seen <= copies:
        cause = "that is no quorum"
    elif stream.round.no_meta_leader_for:
        cause = "the cluster has no meta leader either"
    elif stream.leaderless_for > 1:
        cause = f"it has had none for {stream.leaderless_for} captures"
    yield Finding(
        WARNING if cause else INFO,
        f"{stream.name} has no leader and takes no writes: {seen} of {copies} replicas answered, and "
        f"{cause or 'an election may be under way'}.",
        proven=bool(cause),
        waits_for_report=stream.leaderless_for == 1 and (2 * seen > copies or len(stream.round.silent) == 1),
    )


@cluster_rule("no_leader")
def no_meta_leader(cluster: Cluster) -> Iterator[Finding]:
    if captures := cluster.round.no_meta_leader_for:
        yield Finding(
            WARNING if captures > 1 else INFO,
            f"None of {listed(cluster.round.answered)} names a meta leader (captures in a row: {captures}), "
            "so streams and consumers cannot be created or changed.",
            proven=captures > 1,
        )


@stream_rule("impossible_state")
def impossible_state(stream: Stream) -> Iterator[Finding]:
    for now in (replica.now for replica in stream.group.all):
        if now.num_deleted < 0:
            summary = f"{stream.name} on {now.server} counts {now.num_deleted:,} deleted messages, which cannot be."
            yield Finding(WARNING, summary, servers=[now.server])
        elif contradicts_itself(now):
            yield Finding(
                WARNING,
                f"{stream.name} on {now.server} counts {now.messages:,} messages in sequences {now.first_seq:,} to "
                f"{now.last_seq:,} with {now.num_deleted:,} deleted, which cannot all be true.",
                servers=[now.server],
            )


def contradicts_itself(now: ReplicaRow) -> bool:
    room = now.last_seq - now.first_seq + 1
    is_miscounted = now.first_seq == 0 or now.messages > room or now.messages != room - now.num_deleted
    return room < 0 or (now.messages > 0 and is_miscounted)
