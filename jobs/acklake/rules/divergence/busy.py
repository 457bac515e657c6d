"""Divergence in buckets, queues and other streams that remove messages all the time. `state/gaps.py` measures it."""

from collections.abc import Iterator

from acklake.rules.divergence.blame import Blame, given_out
from acklake.rules.divergence.counters import pairs_apart
from acklake.rules.finding import AT_FAULT, CRITICAL, WARNING, Finding, stream_rule
from acklake.rules.sight import Sight
from acklake.rules.state.gaps import Gap, was_never_delivered
from acklake.rules.state.replicas import Replica
from acklake.rules.state.streams import Stream
from acklake.text.words import counted

FAR_PAST = 1000  # sequences; more than a replica has in flight


@stream_rule("replica_divergence")
def lasting_gap(stream: Stream) -> Iterator[Finding]:
    """For some captures, one replica has had fewer messages than a peer, by more than the order of reads explains."""
    gaps = [gap for gap in stream.gaps if gap.is_confirmed and {gap.keeper, gap.lacker} <= stream.group.holders]
    if not gaps:
        return
    replicas, lackers = {each.name: each for each in stream.replicas}, {gap.lacker for gap in gaps}
    told = {(a.name, b.name) for a, b in pairs_apart(stream) if not a.retention.removes_all_the_time}
    for gap in (each for each in gaps if (each.keeper, each.lacker) not in told):
        a, b = replicas[gap.keeper], replicas[gap.lacker]
        at_fault, reason = blame_for_gap(a, b, [each for each in gaps if each.lacker == gap.lacker], stream)
        is_exact, is_proven = gap.bounds.low == gap.bounds.high, bool(at_fault) or not a.retention.is_consumed
        amount = f"{'' if is_exact else 'at least '}{counted(gap.bounds.low, 'message')}"
        lacks = f"lacks {amount} that {a.name} holds (it has been short for {gap.captures} captures)"
        yield Finding(
            CRITICAL if is_proven else WARNING,
            f"{stream.name} on {AT_FAULT} {lacks}, and {reason}."
            if at_fault
            else f"{stream.name} on {b.name} {lacks}, and which is right cannot be told, because {reason}.",
            proven=is_proven,
            servers=[b.name] if at_fault else [],
            trusted=[a.name] if at_fault and a.name not in lackers and not a.detached else [],
            messages=gap.bounds.low,
            is_lower_bound=not is_exact,
            mended_by=Sight.COMPARED,
        )


def blame_for_gap(a: Replica, b: Replica, gaps: list[Gap], stream: Stream) -> Blame:
    """`gaps` are those of `b`, beside each replica that keeps more."""
    a_keeper_ran_on = any(gap.keeper not in gap.restarted for gap in gaps)
    has_restarted = any(b.name in gap.restarted for gap in gaps)
    if a.retention.is_consumed and was_never_delivered(a, b, given_out(stream, a.retention), stream.acked_through):
        return b, "no consumer has been given them"
    if has_restarted and a_keeper_ran_on:
        return b, "they went when it restarted"
    if a.retention.is_consumed:
        return None, "the consumers may or may not have acknowledged them"
    if len(gaps) > 1 and (a_keeper_ran_on or has_restarted):
        return b, "no configured limit explains their removal"
    return None, f"{a.name} may have missed a purge or delete"


@stream_rule("replica_divergence")
def keeps_what_was_drained(stream: Stream) -> Iterator[Finding]:
    """From one capture: a queue's replica begins far below every consumer's ack floor, and a peer does not."""
    for a, b in stream.unequal_pairs if stream.round.stands_alone else ():
        drained_to = min(stream.acked_through, b.now.first_seq - 1) if stream.acked_through > 0 else 0
        is_level = a.now.last_seq >= drained_to and not a.server.starting
        if (
            a.retention.is_consumed
            and is_level
            and a.now.messages - b.now.messages > FAR_PAST < drained_to - a.now.first_seq
        ):
            yield Finding(
                WARNING,
                f"{stream.name} on {AT_FAULT} holds {a.now.messages:,} messages from sequence {a.now.first_seq:,}, "
                f"while every consumer has acknowledged up to {stream.acked_through:,} and {b.name} holds "
                f"{b.now.messages:,}.",
                proven=False,
                servers=[a.name],
                trusted=[b.name],
                from_seq=a.now.first_seq,
                to_seq=drained_to,
                mended_by=Sight.COMPARED,
            )
