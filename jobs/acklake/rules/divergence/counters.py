"""Divergence: replicas that hold different messages.

In a pair, `a` is the replica that kept more and `b` the one that removed more. That says nothing yet of which is
wrong: see `blame.py`.
"""

from collections.abc import Iterator

from acklake.facts.backfill import is_backfill
from acklake.facts.numbers import SECOND, UNKNOWN, Instant, first_known, greatest, known
from acklake.facts.retention import EXPIRY_SLACK
from acklake.rules.divergence.blame import blame, is_overdue
from acklake.rules.finding import AT_FAULT, CRITICAL, WARNING, Finding, stream_rule
from acklake.rules.sight import Sight
from acklake.rules.state.group import Group, Pair
from acklake.rules.state.replicas import Replica
from acklake.rules.state.streams import Stream


@stream_rule("replica_divergence")
def removed_more(stream: Stream) -> Iterator[Finding]:
    """One replica has removed messages that a peer keeps, and neither the order of reading nor a clock explains it.

    Blind where ordinary removals between two captures outrun the difference, unless the first sequence shows it.
    """
    apart = pairs_apart(stream)
    keepers = len({a.name for a, _ in apart})
    for a, b in apart:
        yield _removal(stream, a, b, keepers)


def pairs_apart(stream: Stream) -> list[Pair]:
    group, is_alone = stream.group, stream.round.stands_alone
    return [
        (a, b)
        for a, b in stream.unequal_pairs
        if not (a.server.starting or b.server.starting or b.behind) and a.regressed == b.regressed
        if lasted(a, b) or overtaken(a, b, group) or skipped_ahead(a, b) or (is_alone and at_first_sight(a, b, group))
    ]


def lasted(a: Replica, b: Replica) -> bool:
    """`a` has still not removed what `b` had removed a capture ago."""
    if not (a.now.last_seq >= b.was.last_seq and (fell_short(a, b) or kept_the_front(a, b)) and is_led(a)):
        return False
    return is_overdue(a) or not expiry_explains(a, b, b.was.observed_at)


def fell_short(a: Replica, b: Replica) -> bool:
    may_be_another_log = b.is_regrouped or (a.restarted and b.restarted)  # after a restore or a power cut
    has_passed = a.retention.removes_in_log_order and a.now.last_seq > (b.now if may_be_another_log else b.was).last_seq
    stood_still = (a.was_running and a.now.removed == a.was.removed) or stood_apart_since_restart(a, b)
    return a.now.removed < b.reached_removed and (has_passed or stood_still)


def stood_apart_since_restart(a: Replica, b: Replica) -> bool:
    """Captures from metrics can follow each other too closely for `was_running`."""
    still_for = a.now.observed_at - greatest(a.still_since, b.still_since)
    return is_backfill(a.now.capture_id) and bool(b.shed_at_restart) and still_for >= EXPIRY_SLACK


def kept_the_front(a: Replica, b: Replica) -> bool:
    stays = a.was_running and a.now.messages > 0 and a.was.first_seq == a.now.first_seq < b.reached_first_seq
    # Under a cap, a copy with a hole reaches further back than a sound one. That is for `lasting_holes`.
    return stays and (a.retention.is_consumed or a.retention.trims_subjects or a.now.num_deleted <= b.now.num_deleted)


def overtaken(a: Replica, b: Replica, group: Group) -> bool:
    """Removals are entries of the log, so a replica with a later message has made all that `b` has."""
    has_same_log = a.retention.removes_in_log_order and a.retention.limits == b.retention.limits
    return keeps_more(a, b) and has_same_log and a.now.last_seq > b.now.last_seq and group.is_in_step(b)


def skipped_ahead(a: Replica, b: Replica) -> bool:
    """A replica that came back empty can skip to the head without fetching what lies before."""
    refilled = b.had_regressed and b.was.messages == 0 < b.now.messages and b.now.first_seq > a.was.last_seq
    return refilled and keeps_more(a, b) and a.retention.removes_in_log_order and a.now.removed == a.was.removed


def at_first_sight(a: Replica, b: Replica, group: Group) -> bool:
    is_level = a.now.last_seq == b.now.last_seq and not group.is_out_of_step(a)
    return keeps_more(a, b) and is_level and was_read_later(a, b)


def was_read_later(a: Replica, b: Replica) -> bool:
    """So that what `b` has removed was not simply on its way to `a`."""
    policy, later_by = a.retention.policy, a.now.observed_at - b.now.observed_at
    if not known(later_by):
        return policy in (None, "limits")
    if policy == "limits":
        return later_by >= 0 or b.server.now.started_at > greatest(a.server.now.started_at, a.now.created)
    return later_by >= SECOND


def keeps_more(a: Replica, b: Replica) -> bool:
    is_timed = a.retention.allow_msg_ttl
    return a.now.removed < b.now.removed and not is_timed and not expiry_explains(a, b, b.now.observed_at)


def expiry_explains(a: Replica, b: Replica, when_b_was_read: Instant) -> bool:
    """`b` may have dropped what had all but expired when it was read."""
    is_too_young = a.retention.earliest_expiry(a.now.first_ts) > when_b_was_read
    return known(a.retention.max_age_s) and not b.now.first_seq <= a.now.first_seq and not is_too_young


def is_led(replica: Replica) -> bool:
    return replica.now.leader is not None or not replica.server.is_jetstream or not replica.server.now.clustered


def may_have_lost_some_too(a: Replica) -> bool:
    retention = a.retention
    has_no_limit = retention.removes_in_log_order and not (retention.trims_the_front or retention.trims_subjects)
    return bool(a.shed_at_restart) and has_no_limit


def _removal(stream: Stream, a: Replica, b: Replica, keepers: int) -> Finding:
    at_fault, reason = blame(a, b, stream, keepers)
    is_proven = not stream.round.stands_alone and (not a.retention.is_consumed or at_fault is b)
    apart = b.now.removed - a.now.removed
    is_exact = apart > 0 and (a.now.last_seq == b.now.last_seq or a.now.removed == first_known(a.was.removed, 0))
    is_front = is_exact and b.now.first_seq > a.now.first_seq and b.now.num_deleted <= a.now.num_deleted
    amount = f"{apart:,}" if is_exact else "some"
    # Replicas that were read at different last sequences have counts that do not show the difference.
    is_level = a.now.messages - b.now.messages == apart
    counts = f" ({a.now.messages:,} against {b.now.messages:,})" if is_level else ""
    if at_fault is b:
        trusted = [] if may_have_lost_some_too(a) else [a.name]
        has = f", which has {b.now.messages:,} against {a.now.messages:,}" if is_level else ""
        lacks = f"lacks messages that {a.name} holds ({amount} on {b.name}{has})"
        summary = f"{stream.name} on {AT_FAULT} {lacks}, and {reason}."
    elif at_fault is a:
        trusted = [b.name]
        keeps = f"keeps {amount} messages that {b.name} has removed{counts}"
        summary = f"{stream.name} on {AT_FAULT} {keeps}, and {reason}."
    else:
        trusted = []
        summary = (
            f"{stream.name} on {a.name} holds {amount} messages that {b.name} does not{counts}, "
            f"and which is right cannot be told, because {reason}."
        )
    return Finding(
        CRITICAL if is_proven else WARNING,
        summary,
        proven=is_proven,
        servers=[at_fault.name] if at_fault else [],
        trusted=trusted,
        from_seq=a.now.first_seq if is_front else UNKNOWN,
        to_seq=b.now.first_seq - 1 if is_front else UNKNOWN,
        messages=apart if is_exact else UNKNOWN,
        mended_by=Sight.COMPARED,
    )


@stream_rule("replica_divergence")
def lasting_holes(stream: Stream) -> Iterator[Finding]:
    """Where nothing deletes from the middle, one replica has had the same holes for three captures and a peer none."""
    holed = [(a, b) for b in stream.replicas if b.holed_for >= 2 for a in stream.replicas if has_had_holes(a, b)]
    for a, b in holed if not stream.store_reading else ():
        is_proven = a.now.last_seq == b.now.last_seq or a.now.first_seq <= b.now.first_seq or b.holed_at_restart
        # Holes on most copies may be a delete that the other one missed.
        is_blamed = len({gapless.name for gapless, _ in holed}) > 1 or b.server.restart_round > a.server.restart_round
        yield Finding(
            CRITICAL if is_proven else WARNING,
            f"{stream.name} on {b.name} has had {b.now.num_deleted:,} sequences missing in the middle for three "
            f"captures, while {a.name} has none.",
            proven=is_proven,
            servers=[b.name] if is_blamed else [],
            trusted=[a.name] if is_blamed else [],
            messages=b.now.num_deleted,
            mended_by=Sight.COMPARED,
        )


def has_had_holes(a: Replica, b: Replica) -> bool:
    if not (a.gapless_for >= 2 and a.now.messages > 0 and a.retention.leaves_no_holes and a.retention.trims_the_front):
        return False
    are_in_step = is_led(a) and not (a.behind or b.behind or a.detached or b.detached)
    # A damaged replica often stalls, or leaves its group.
    return are_in_step or (b.holed_at_restart and a.now.last_seq >= b.now.last_seq)


@stream_rule("replica_divergence")
def emptied_copy(stream: Stream) -> Iterator[Finding]:
    """A replica that went back and does not return lacks what its peers hold. From one capture: an empty follower."""
    stands_alone = stream.round.stands_alone
    for a, b in stream.unequal_pairs:
        x, y = a.now, b.now
        is_short = stays_back(b) or (stands_alone and came_back_empty(a, b, stream.group))
        # A channel that was made again starts anew on its peers too.
        is_another_channel = stream.is_streaming and stream.group.head < b.peak.last_seq
        is_sound = not (a.regressed or a.may_have_fallen_with(b) or is_another_channel)
        if is_short and x.last_seq > y.last_seq and x.messages > 0 and is_sound:
            unbroken = x.last_seq - y.last_seq if x.num_deleted == 0 else UNKNOWN
            yield Finding(
                WARNING if stands_alone else CRITICAL,
                f"{stream.name} on {AT_FAULT} ends at sequence {y.last_seq:,} with {y.messages:,} messages, "
                f"while {a.name} holds {x.messages:,} up to {x.last_seq:,}.",
                proven=not stands_alone,
                servers=[b.name],
                trusted=[a.name],
                from_seq=greatest(y.last_seq + 1, x.first_seq),
                to_seq=x.last_seq,
                messages=x.messages if y.last_seq < x.first_seq else unbroken,
                mended_by=Sight.REPLACED if b.leads or b.rewritten else Sight.COMPARED,
            )


def stays_back(b: Replica) -> bool:
    return b.regressed and (b.stuck or b.rewritten or (b.leads and not b.server.starting))


def came_back_empty(a: Replica, b: Replica, group: Group) -> bool:
    follows = group.is_in_step(b) and not b.leads and not b.server.starting
    was_restarted = b.server.now.started_at > b.now.created and a.now.storage == "file"
    return b.now.last_seq == 0 and follows and was_restarted and a.now.first_ts < b.now.observed_at - SECOND


@stream_rule("replica_divergence")
def unequal_counts(stream: Stream) -> Iterator[Finding]:
    """Where only message counts are known: they differ, and neither has moved since the capture before."""
    for a, b in stream.unequal_pairs:
        are_still = a.was.messages == a.now.messages > b.now.messages == b.was.messages
        if are_still and not known(a.now.last_seq + b.now.last_seq):
            yield Finding(
                WARNING,
                f"{stream.name} has stayed at {a.now.messages:,} messages on {a.name} and {b.now.messages:,} on "
                f"{b.name}, and the sequences needed for a firmer verdict are missing.",
                proven=False,
                mended_by=Sight.COMPARED,
            )
