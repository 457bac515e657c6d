"""Which of two replicas is at fault when `b` has removed what `a` keeps.

Neither the majority nor the leader is assumed right. The stream's retention and each replica's own past decide,
and where they do not, nobody is named.
"""

from acklake.facts.numbers import first_known
from acklake.facts.retention import Retention
from acklake.rules.state.gaps import was_never_delivered
from acklake.rules.state.replicas import Replica
from acklake.rules.state.streams import Stream

Blame = tuple[Replica | None, str]


def blame(a: Replica, b: Replica, stream: Stream, keepers: int) -> Blame:
    """The replica at fault, and why. `keepers` is how many replicas keep what another has removed."""
    retention, is_alone = a.retention, keepers == 1
    if retention.policy is None:
        is_shed = stream.round.is_backfill and b.shed_at_restart and not (is_alone or may_have_drained(a, b, stream))
        return (b, "they went when it restarted") if is_shed else (None, "the retention policy is not known")
    if retention.is_exceeded_by(a.now) or is_overdue(a):
        return a, "that is more than the limits allow"
    if a.regained and is_alone and not b.shed_at_restart:
        return a, "they came back when it restarted"
    if retention.is_consumed and keeps_acknowledged(a, b, stream):
        return a, "every consumer has acknowledged the oldest of them"
    if is_alone and may_have_missed_a_removal(a, b):
        return None, "it may have missed a purge or delete that the others applied"
    return _by_consumers(a, b, stream, is_alone) if retention.is_consumed else _by_limits(a, b, is_alone)


def _by_consumers(a: Replica, b: Replica, stream: Stream, is_alone: bool) -> Blame:
    if was_never_delivered(a, b, given_out(stream, a.retention), stream.acked_through):
        return b, "no consumer has been given them"
    if b.shed_at_restart and not is_alone and a.now.first_seq > stream.acked_through:
        return b, "they went when it restarted"
    return None, "the consumers may or may not have acknowledged them"


def _by_limits(a: Replica, b: Replica, is_alone: bool) -> Blame:
    if a.retention.is_reached_by(b.now):
        return None, "a limit may explain it"
    # A replica that lost some of a subject's messages keeps its older ones for longer.
    holds_more = a.now.messages > b.now.messages and a.now.removed < b.now.removed
    if a.retention.max_msgs_per_subject > 1 and not holds_more:
        return None, "the limit per subject may explain it"
    if b.shed_at_restart:
        return b, "no configured limit explains their removal at its restart"
    if not is_alone:
        return b, "no configured limit explains their removal"
    if a.retention.allow_msg_ttl:
        return None, "they may have had a time to live"
    if a.retention.trims_subjects and not b.now.num_subjects < a.now.num_subjects:
        return None, "the limit per subject may explain it"
    return b, "no configured limit explains their removal, unless it was a purge or delete"


def is_overdue(a: Replica) -> bool:
    """Its first message should have expired, and has not moved since the capture before."""
    return a.now.first_seq == a.was.first_seq and a.retention.is_overdue(a.now.first_ts, a.now.observed_at)


def keeps_acknowledged(a: Replica, b: Replica, stream: Stream) -> bool:
    keeps_older = a.now.first_seq <= stream.acked_through and a.now.first_seq < b.now.first_seq
    return keeps_older and b.now.removed <= stream.delivered_through and not b.shed_at_restart


def may_have_drained(a: Replica, b: Replica, stream: Stream) -> bool:
    """In a queue, a restart clears away the acknowledged messages that a server had failed to remove."""
    return a.now.first_seq <= stream.acked_through < b.now.first_seq and b.now.removed <= stream.delivered_through


def may_have_missed_a_removal(a: Replica, b: Replica) -> bool:
    """A purge that one replica missed looks the same as a loss on all the others, but for their past.

    With no past, an emptied stream is taken for a purge.
    """
    removed_while_running = b.now.messages == 0 if b.shed_at_restart is None else not b.shed_at_restart
    return removed_while_running and b.server.restart_round <= a.server.restart_round


def given_out(stream: Stream, retention: Retention) -> int:
    """How far consumers can have caused removals. An interest stream with no consumer keeps nothing."""
    return first_known(stream.delivered_through, 0) if retention.policy == "workqueue" else stream.delivered_through
