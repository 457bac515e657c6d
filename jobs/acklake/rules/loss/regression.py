"""Loss: sequences that went backwards, and streams that are gone."""

from collections.abc import Iterable, Iterator

from acklake.facts.backfill import is_backfill
from acklake.facts.numbers import MINUTE, SECOND, UNKNOWN, Instant, first_known, greatest, known, least
from acklake.facts.rows import EventRow
from acklake.rules.finding import AT_FAULT, CRITICAL, INFO, WARNING, Finding, listed, stream_rule
from acklake.rules.sight import Sight
from acklake.rules.state.group import Group
from acklake.rules.state.health import sync_window_s
from acklake.rules.state.logged import RESTORES_COUNT_FOR, STARTS_WITHIN, is_meta_corruption
from acklake.rules.state.replicas import Replica
from acklake.rules.state.streams import Stream

# A server deletes the copies that it takes for orphans about half a minute after it has joined its cluster.
ORPHANED_WITHIN = 3 * MINUTE


@stream_rule("sequence_regression")
def fell_or_reused(stream: Stream) -> Iterator[Finding]:
    """A replica ends below a sequence that it held, or a sequence now has another timestamp.

    Blind to a rollback that new publishes overtake between two captures.
    """
    for replica in stream.replicas:
        if (replica.regressed or replica.reused) and not stream.is_told_by_tips(replica.name, replica.peak.last_seq):
            yield _regression(stream, replica)


def is_held_by_none(replica: Replica, group: Group) -> bool:
    holders = (each for each in group.replicas if not each.fell_with(replica) or each is replica)
    return group.all_seen and greatest(*(each.now.last_seq for each in holders)) < replica.peak.last_seq


def will_not_come_back(replica: Replica, group: Group) -> bool:
    """A follower may be refilling, and a group without a leader may still replay its log, so those wait a capture."""
    server, on_none = replica.server, is_held_by_none(replica, group)
    if is_backfill(replica.now.capture_id) and not any(each.leads for each in group.replicas):
        return False
    # With `always`, 2.15 syncs its Raft log and not its blocks, and replays the log only under a leader.
    awaits_replay = server.now.sync_always and server.now.clustered and group.leader is None
    leader_fell = any(each.leads and each.regressed for each in group.replicas)
    is_led_on = not server.starting and (leader_fell or (on_none and group.leader is not None))
    is_alone = replica.now.num_replicas == 1 and group.all_seen and len(group.members) == 1
    is_stuck = replica.stuck and not awaits_replay
    return replica.reused or is_stuck or is_led_on or is_alone or (on_none and not server.now.clustered)


def _regression(stream: Stream, replica: Replica) -> Finding:
    now, peak, group = replica.now, replica.peak, stream.group
    on_none, is_alarm = is_held_by_none(replica, group), will_not_come_back(replica, group)
    held = first_known(replica.fall.from_seq, peak.last_seq) if replica.regressed else peak.last_seq
    fell_to = _fell_to(replica) if is_alarm else now.last_seq
    fallen = [each for each in stream.replicas if each.regressed or each.fell_with(replica)]
    doubted = {each.name for each in stream.replicas if each.may_have_fallen_with(replica)}
    # What is on no replica begins above the one that kept most. New messages hide how far a replica fell.
    falls = {_fell_to(each) for each in fallen} if is_alarm and on_none else set()
    or_below = " or below" if len(falls) > 1 or replica.reused else ""
    fell_to = greatest(fell_to, *(seq for seq in falls if seq < held))
    first_lost = max(fell_to + 1, peak.first_seq) if peak.messages > 0 and held >= peak.first_seq else fell_to + 1
    may_be_in_memory = now.storage is None and fell_to == 0 and replica.server.restart_round > 0
    may_be_in_memory |= replica.is_pasted and now.storage != "file"
    # NATS Streaming does not tell a channel that was made again from one that went back.
    is_doubtful = may_be_in_memory or (stream.is_streaming and on_none)
    is_loss = is_alarm and (replica.reused or on_none or (replica.leads and doubted == group.members))
    window_from, window_to = published_between(replica) if is_loss else (UNKNOWN, UNKNOWN)
    peak_in_words = f"at least {held:,}" if is_loss else f"{held:,}"
    summary = f"The last sequence of {stream.name} fell from {peak_in_words} to {fell_to:,}{or_below} on {AT_FAULT}"
    if not is_alarm:
        summary += ", which may still be catching up."
    elif not replica.regressed:
        summary = (
            f"Sequences of {stream.name} up to at least {held:,} were given to other messages on {AT_FAULT}, so those "
            "acknowledged before are gone from there."
        )
    elif replica.reused:
        summary += ", and new messages are reusing the lost sequences."
    elif on_none:
        summary += ", and no replica holds the rest."
    else:
        summary += ", and this reset copy leads the stream." if replica.leads else " and is not coming back."
    return Finding(
        INFO if not is_alarm else WARNING if is_doubtful else CRITICAL,
        summary,
        proven=is_alarm and not is_doubtful,
        servers=[replica.name],
        trusted=[] if on_none else [name for name in group.intact if name not in doubted],
        from_seq=first_lost if replica.regressed else UNKNOWN,
        to_seq=held,
        messages=least(held - fell_to, peak.messages) if replica.regressed else UNKNOWN,
        is_lower_bound=is_loss,
        window_from=window_from,
        window_to=window_to,
        is_loss=is_loss,
        is_recurrence=is_alarm and on_none and now.last_seq < replica.was.last_seq < peak.last_seq,
        # New writes can fill the range with other messages, and then the counters agree again.
        mended_by=Sight.WHOLE if replica.reused or on_none else Sight.REPLACED,
    )


def _fell_to(replica: Replica) -> int:
    return first_known(replica.fall.to_seq, replica.now.last_seq)


def published_between(replica: Replica) -> tuple[Instant, Instant]:
    """From the last message that it is known to have kept, up to its restart. No capture saw the last of those."""
    now, peak, started_at = replica.now, replica.peak, replica.server.now.started_at
    unsynced_from = least(peak.last_ts, started_at) - round(first_known(sync_window_s(replica), 0) * SECOND)
    if is_backfill(now.capture_id):  # no message has a time, and the outage may have been long
        earliest = replica.server.down_at - sync_window_s(replica) * SECOND
        return round(earliest) if known(earliest) else UNKNOWN, now.observed_at
    kept_to = now.last_ts if now.last_ts <= peak.last_ts else unsynced_from
    return kept_to, started_at if started_at > peak.last_ts else now.observed_at


def is_back_at_peak(stream: Stream) -> bool:
    """The messages that seemed lost have come back, as when a log is replayed late."""
    tips = [(each.now, each.peak) for each in stream.replicas]
    has_other = any(now.last_seq != peak.last_seq or now.last_ts != peak.last_ts for now, peak in tips)
    has_same = any(now.last_seq == peak.last_seq and now.last_ts == peak.last_ts for now, peak in tips)
    return has_same and not has_other and not any(each.rewritten for each in stream.replicas)


@stream_rule("sequence_regression")
def leader_behind_followers(stream: Stream) -> Iterator[Finding]:
    """From one capture: the leader lacks messages that a follower has held for long, which is a reset and not lag."""
    for a, b in stream.unequal_pairs if stream.round.stands_alone else ():
        age = a.now.observed_at - b.now.last_ts
        is_old = age > MINUTE if known(age) else a.now.last_seq == 0 and not b.leads
        if a.leads and a.now.last_seq < b.now.last_seq and is_old:
            yield Finding(
                WARNING,
                f"{stream.name} is led by {AT_FAULT} at sequence {a.now.last_seq:,} while its follower {b.name} is at "
                f"{b.now.last_seq:,}, which points to a reset and not to lag.",
                proven=False,
                servers=[a.name],
                trusted=[b.name],
                from_seq=a.now.last_seq + 1,
                to_seq=b.now.last_seq,
            )


@stream_rule("sequence_regression")
def lost_in_a_move(stream: Stream) -> Iterator[Finding]:
    """All of a stream's hosts are new, and end below the old ones. That follows the removal of its only server."""
    group, before = stream.group, stream.past.listing
    is_the_same = not stream.made_anew and not stream.past.was_gone and group.storage == "file"
    has_moved = group.all_seen and group.leader and stream.hosts.isdisjoint(before.hosts)
    if group.head < before.last_seq and is_the_same and has_moved:
        yield Finding(
            CRITICAL,
            f"The last sequence of {stream.name} fell from at least {before.last_seq:,} to {group.head:,} "
            f"when it was moved from {AT_FAULT} to {listed(stream.hosts)}.",
            servers=before.hosts,
            from_seq=group.head + 1,
            to_seq=before.last_seq,
            messages=least(before.last_seq - group.head, before.messages),
            is_lower_bound=True,
            window_from=before.at,
            window_to=stream.round.snapshot.captured_at,
            is_loss=True,
        )


@stream_rule("sequence_regression")
def memory_emptied(stream: Stream) -> Iterator[Finding]:
    for replica in stream.group.all:
        if replica.lost_its_memory and not replica.made_anew and replica.now.last_seq < replica.last_seq_before:
            yield Finding(
                INFO,
                f"The last sequence of {stream.name} fell from {replica.last_seq_before:,} to "
                f"{replica.now.last_seq:,} on {AT_FAULT}, because a restart empties a memory stream.",
                servers=[replica.name],
            )


@stream_rule("stream_vanished")
def stream_vanished(stream: Stream) -> Iterator[Finding]:
    """A stream is gone from most of its servers, or another has its name.

    Monitoring shows a deliberate delete in the same way. So unless a watcher was listening for the request, it is only
    suspected, and only near a host's restart or removal.
    """
    if not (stream.gone or stream.made_anew) or stream.past.was_gone:
        return
    before, nearby = stream.past.listing, restarted_nearby(stream)
    restarted = set() if survived_restarts(stream, nearby) else nearby
    severity, suspects = WARNING, restarted | stream.departed_hosts
    if stream.requests & {"delete_requested", "restore_requested"}:
        severity, when = INFO, "at a user's request"
    elif suspects and before.storage == "memory":
        severity, when = INFO, "after a restart, as memory streams are"
    elif cleaners := cleaned_up_by(stream):
        severity, suspects, when = CRITICAL, cleaners, f"after {AT_FAULT} took it for an orphan and deleted it"
    elif stream.was_heard:
        severity, when = CRITICAL, "although nobody asked to delete it"
    elif stream.departed_hosts:
        when = f"with {AT_FAULT}, which the cluster no longer names"
    elif restarted:
        when = f"near a restart of {AT_FAULT}, so it was lost unless it was deleted on purpose"
    elif nearby:
        severity, when = INFO, "after orderly restarts that it survived, so it was probably deleted on purpose"
    else:
        severity, when = INFO, "with no restart nearby, so it was probably deleted on purpose"
    fate = "was made anew" if stream.made_anew else "is gone"
    yield Finding(
        severity,
        f"{stream.name}, which held {before.messages:,} messages, {fate} {when}.",
        proven=severity == CRITICAL,
        servers=suspects if severity > INFO else (),
        from_seq=before.first_seq if before.messages > 0 else UNKNOWN,
        to_seq=before.last_seq if before.messages > 0 else UNKNOWN,
        messages=before.messages,
        is_lower_bound=True,
        window_from=before.at,
        window_to=stream.round.snapshot.captured_at,
        is_loss=severity > INFO,
    )


def cleaned_up_by(stream: Stream) -> set[str]:
    """The hosts whose logs show an orphan clean-up.

    A few that come back whole from an orderly stop may only be catching up with a delete, and prove nothing.
    """
    round_, before = stream.round, stream.past.listing
    cleaners, can_be_late = set(), True
    for server in (round_.servers[name] for name in before.hosts if name in round_.servers):
        events = round_.logged.between(server.name, before.at - ORPHANED_WITHIN, server.now.observed_at)
        if "orphan_cleanup" in _kinds_on(stream, events):
            cleaners.add(server.name)
            can_be_late &= server.stopped_cleanly and not any(map(is_meta_corruption, events))
    return set() if can_be_late and 2 * len(cleaners) <= len(before.hosts) else cleaners


def survived_restarts(stream: Stream, names: set[str]) -> bool:
    """These hosts' logs show orderly stops and starts that met no trouble, and most hosts still had the stream."""
    without_it = 0
    for server in (stream.round.servers[name] for name in names):
        since = max(server.now.started_at - STARTS_WITHIN, server.now.observed_at - RESTORES_COUNT_FOR)
        events = stream.round.logged.between(server.name, since, server.now.observed_at)
        kinds = _kinds_on(stream, events)
        if not (server.logged_clean and events) or kinds - {"restored"} or any(map(is_meta_corruption, events)):
            return False
        without_it += not kinds
    return 2 * without_it < len(stream.past.listing.hosts)


def _kinds_on(stream: Stream, events: Iterable[EventRow]) -> set[str]:
    accounts = (stream.account, stream.account_id)
    return {each.kind for each in events if each.stream == stream.name and each.account in accounts}


def restarted_nearby(stream: Stream) -> set[str]:
    """The hosts that restarted shortly before it may have gone: after its last listing, and before its successor."""
    before = stream.past.listing
    hosts = [server for name in before.hosts if (server := stream.round.servers.get(name)) and server.restart_round]
    gone_by = stream.created if stream.made_anew and stream.created > stream.past.created else UNKNOWN
    return {
        server.name
        for server in hosts
        if server.restart_round > before.round or server.now.started_at > before.at - ORPHANED_WITHIN
        if not server.now.started_at > gone_by + ORPHANED_WITHIN
    }
