"""Older messages that are gone from a stream's only replica, or from all alike, so that no comparison shows it."""

from collections.abc import Iterator

from acklake.facts.numbers import UNKNOWN, known
from acklake.rules.finding import AT_FAULT, CRITICAL, WARNING, Finding, stream_rule
from acklake.rules.state.removals import new_holes
from acklake.rules.state.streams import Stream
from acklake.text.words import counted

REMOVAL_REQUESTS = {"purge_requested", "message_delete_requested", "update_requested", "restore_requested"}


@stream_rule("unexplained_removal")
def removed_from_all(stream: Stream) -> Iterator[Finding]:
    """Monitoring shows a purge or a delete in the same way, so it takes a restart, or settings that deny them."""
    group, before = stream.group, stream.past.listing
    if not stream.removals or stream.removals.keys() != group.members or stream.requests & REMOVAL_REQUESTS:
        return
    tip, count = group.tip, min(stream.removals.values())
    at_restart = all(each.restarted for each in stream.replicas)
    in_the_middle = all(new_holes(each) > 0 for each in stream.replicas)
    denies_deletes = bool(before.deny_delete and tip.deny_delete)
    denies_all = denies_deletes and bool(before.deny_purge and tip.deny_purge)
    is_routine = stream.is_pruned
    if denies_all:
        severity, reading = CRITICAL, "although it allows neither deletes nor purges"
    elif denies_deletes and in_the_middle and at_restart and not is_routine:
        severity, reading = CRITICAL, "at a restart, although it allows no deletes"
    elif denies_deletes and in_the_middle and not is_routine:
        severity, reading = WARNING, "although it allows no deletes, so it is damaged unless a subject was purged"
    elif at_restart and not is_routine and len(set(stream.removals.values())) == 1:
        severity, reading = WARNING, "at a restart, so it is damaged unless they were purged or deleted"
    else:
        return
    yield Finding(
        severity,
        f"{stream.name} has lost at least {counted(count, 'older message')} on {AT_FAULT} {reading}.",
        proven=severity == CRITICAL,
        servers=group.holders,
        from_seq=min(each.was.first_seq for each in stream.replicas),
        to_seq=tip.last_seq if in_the_middle or tip.first_seq == before.first_seq else tip.first_seq - 1,
        messages=count,
        is_lower_bound=True,
        is_loss=True,
    )


@stream_rule("unexplained_removal")
def holes_at_first_sight(stream: Stream) -> Iterator[Finding]:
    """A stream that denies deletes has holes when it is first seen. Sealing denies them too, but only from then on."""
    group = stream.group
    if known(stream.past.listing.round) or not stream.listed or stream.store_reading or not group.tip.deny_delete:
        return
    tip = group.tip
    are_alike = all(each.now.num_deleted == tip.num_deleted > 0 for each in stream.replicas)
    if are_alike and group.replicas[0].retention.leaves_no_holes and not tip.is_sealed:
        doubt = "" if tip.deny_purge else ", so it is damaged unless a subject was purged"
        yield Finding(
            WARNING if doubt else CRITICAL,
            f"{stream.name} lacks {counted(tip.num_deleted, 'message')} in the middle on {AT_FAULT} although it "
            f"allows no deletes{doubt}.",
            proven=not doubt,
            servers=group.holders,
            from_seq=tip.first_seq,
            to_seq=tip.last_seq,
            messages=tip.num_deleted,
            is_loss=True,
        )


@stream_rule("unexplained_removal")
def server_says_lost(stream: Stream) -> Iterator[Finding]:
    """Only a stream's info with `deleted_details` has `state.lost`. Its count of bytes is no measure of the loss."""
    for replica in stream.replicas:
        if known(replica.now.lost_bytes):
            holes = replica.now.num_deleted if replica.retention.leaves_no_holes else UNKNOWN
            lacks = f", and it lacks {counted(holes, 'message')} in the middle" if holes > 0 else ""
            yield Finding(
                CRITICAL if lacks else WARNING,
                f"{AT_FAULT} has itself recorded lost data in {stream.name}{lacks}.",
                proven=bool(lacks),
                servers=[replica.name],
                messages=holes or UNKNOWN,
                is_loss=True,
            )
