"""How many messages one replica lacks beside another, on a stream that removes messages all the time.

There the count of removals soon passes any damage, so it must show within one capture: in a difference that the moments
of reading cannot explain. Each capture bounds that difference, and a gap is one that stays above zero.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise, permutations, product
from typing import NamedTuple

from acklake.facts.numbers import SECOND, UNKNOWN, greatest, known, least
from acklake.facts.retention import Retention
from acklake.facts.rows import Look
from acklake.rules.state.group import Group
from acklake.rules.state.positions import Position, acked_by_all
from acklake.rules.state.removals import unexplained_count
from acklake.rules.state.replicas import Replica
from acklake.text.quantities import release

CAPTURES = 3
# Where a removal on its way from one replica to the next could look the same each time.
CAPTURES_WITHOUT_PROOF = 6
# A server that is starting is not compared, so a gap can first show this many captures after the restart.
SHOWS_WITHIN = 2
FIRST_TO_LOG_ACKS = release("2.11.0")  # from then a work queue removes what was acknowledged through its own log

Consumers = Sequence[Sequence[Position]]


class Bounds(NamedTuple):
    low: int
    high: int = UNKNOWN
    is_proof: bool = False  # no removal on its way explains it


class Gap(NamedTuple):
    keeper: str
    lacker: str
    first_round: int
    captures: int
    bounds: Bounds
    is_confirmed: bool = False
    restarted: tuple[str, ...] = ()  # those of the two that had just restarted when it first showed


def gaps_of(group: Group, consumers: Consumers, pasts: Sequence[Gap], *, is_pruned: bool) -> list[Gap]:
    """`is_pruned` says that messages were lately purged or deleted.

    A gap that has lasted is kept while one of its replicas is away, so that the restart is not taken for its cause.
    """
    past_of = {(gap.keeper, gap.lacker): gap for gap in pasts}
    gaps: list[Gap] = []
    ready = [each for each in group.replicas if not (each.server.starting or each.now.is_mirror)]
    for a, b in permutations(ready, 2):
        past = past_of.pop((a.name, b.name), None)
        if past or b.now.read_again or b.now.num_deleted > a.now.num_deleted or b.now.messages < a.now.messages:
            gaps += _followed(past, _bounds(a, b, consumers, is_pruned), a, b, acked_by_all(consumers))
    members = group.members
    return gaps + [gap for gap in past_of.values() if gap.captures > 1 and {gap.keeper, gap.lacker} <= members]


def was_never_delivered(a: Replica, b: Replica, delivered_through: int, acked_through: int) -> bool:
    """`b` has removed more than the consumers were ever given, and not by deletes that both have made."""
    return a.now.removed <= delivered_through < b.now.removed and not _is_undrained(a, acked_through)


def _is_undrained(replica: Replica, acked_through: int) -> bool:
    return replica.retention.is_consumed and replica.was.first_seq == replica.now.first_seq <= acked_through


def _followed(past: Gap | None, now: Bounds, a: Replica, b: Replica, acked_through: int) -> Iterator[Gap]:
    past = None if past and max(a.first_round, b.first_round) > past.first_round else past
    agrees = past is not None and not (now.high < past.bounds.low or now.low > past.bounds.high)
    if now.low > 0:
        # A restart also clears away acknowledged messages that a server had failed to remove.
        suspects = (a,) if _is_undrained(a, acked_through) else (a, b)
        restarted = (each.name for each in suspects if each.server.restart_round >= max(b.round - SHOWS_WITHIN, 1))
        gap = Gap(a.name, b.name, b.round, 1, now, restarted=tuple(restarted))
        if past and agrees:
            low, high = greatest(now.low, past.bounds.low), least(now.high, past.bounds.high)
            gap = past._replace(
                captures=past.captures + 1, bounds=Bounds(low, high, now.is_proof or past.bounds.is_proof)
            )
        elif past:  # it lacks fewer as keys are written again, or as the work is done
            gap = past._replace(captures=past.captures + 1, bounds=now)
    elif past and agrees and b.now.last_seq == b.was.last_seq < a.now.last_seq and b.now.messages == b.was.messages:
        gap = past._replace(captures=past.captures + 1)  # it has stalled with what it lacked
    elif past and agrees and past.is_confirmed:
        gap = past
    elif past and past.captures > 1 and any(each.behind or each.restarted or each.past.starting for each in (a, b)):
        yield past._replace(is_confirmed=False)
        return
    else:
        return
    needed = CAPTURES if gap.bounds.is_proof or b.name in gap.restarted else CAPTURES_WITHOUT_PROOF
    yield gap._replace(is_confirmed=gap.is_confirmed or (gap.captures >= needed and b.ran_through and a.ran_through))


def _bounds(a: Replica, b: Replica, consumers: Consumers, is_pruned: bool) -> Bounds:
    retention = a.retention
    if a.regressed or b.regressed or retention.allow_msg_ttl or retention != b.retention or not retention.policy:
        return Bounds(0)
    each = list(_in_a_queue(a, b, consumers) if retention.is_consumed else _under_limits(a, b, is_pruned))
    low, high = greatest(0, *(one.low for one in each)), least(*(one.high for one in each))
    return Bounds(low, max(low, high) if known(high) else UNKNOWN, any(one.is_proof and one.low > 0 for one in each))


def _looks(replica: Replica) -> list[Look]:
    now = replica.now
    return [Look(0, now.first_seq, now.last_seq, now.messages, now.num_subjects), *now.read_again]


def _under_limits(a: Replica, b: Replica, is_pruned: bool) -> Iterator[Bounds]:
    """A look at `a` that has the later message has made every removal that `b` has. Any other may not have yet, so it
    counts only while nobody is seen to purge or delete."""
    retention, looks = a.retention, _looks(a)
    keys = [a.was.num_subjects, *(look.num_subjects for look in looks)]
    loses_keys = not retention.trims_the_front and any(after < before for before, after in pairwise(keys))
    falls_idle = a.now.last_seq == a.was.last_seq and a.now.removed > a.was.removed and not retention.removes_by_itself
    is_pruned = is_pruned or loses_keys or falls_idle or unexplained_count(a, UNKNOWN) > 0
    for x, y in product(looks, _looks(b)):
        bounds = _in_log_order(x, y, retention)
        if x.last_seq > y.last_seq:
            yield bounds._replace(is_proof=True)
        else:
            yield Bounds(0 if is_pruned else bounds.low, bounds.high)
    if retention.is_bucket and not retention.trims_the_front and not is_pruned and b.now.last_seq >= a.was.last_seq:
        yield Bounds(a.was.num_subjects - b.now.num_subjects)  # those that it had a capture ago


def _in_log_order(x: Look, y: Look, retention: Retention) -> Bounds:
    """Each message that only one look has explains one more there, and so does its front."""
    only_in_x, only_in_y = max(0, x.last_seq - y.last_seq), max(0, y.last_seq - x.last_seq)
    front = y.first_seq - x.first_seq if retention.trims_the_front else 0
    explained = only_in_x + max(0, front)
    low = x.messages - y.messages - explained
    if retention.is_bucket:
        # No write takes a key away, but one that rolls up a key's history lowers the count of messages.
        rolled_up = only_in_y * (retention.max_msgs_per_subject - 1)
        low = greatest(low - rolled_up, x.num_subjects - y.num_subjects - explained)
    elif only_in_y:  # deletes may have come with those messages
        low = 0
    fewer_here = only_in_y + max(0, -front) + (only_in_x if retention.removes_on_write else 0)
    return Bounds(low, x.messages - y.messages + fewer_here)


def _in_a_queue(a: Replica, b: Replica, consumers: Consumers) -> Iterator[Bounds]:
    """Damage shows as more holes and fewer messages. Writes and acks between two looks can each explain some."""
    looks, acks_apart = list(product(_looks(a), _looks(b))), sum(map(_acks_apart, consumers))
    x, y = looks[0]
    skew = abs(x.first_seq - y.first_seq) + abs(x.last_seq - y.last_seq) + acks_apart
    more_holes, fewer_messages = y.holes - x.holes, x.messages - y.messages
    delivered = greatest(*(position.now.delivered_seq for copies in consumers for position in copies))
    low, high = least(more_holes, fewer_messages) - skew, greatest(more_holes, fewer_messages) + skew
    yield Bounds(low, high, was_never_delivered(a, b, delivered, acked_by_all(consumers)))
    if a.was_running and a.now.messages > 0 and a.now.first_seq < b.was.first_seq and not known(a.retention.max_age_s):
        yield Bounds(1)  # it has lacked the oldest since the capture before

    logs_acks = a.retention.policy == "workqueue" and all(each.server.release >= FIRST_TO_LOG_ACKS for each in (a, b))
    tells_its_acks = all({a.name, b.name} <= {each.now.server for each in copies} for copies in consumers)
    for x, y in looks:
        expired = max(0, y.first_seq - x.first_seq) if known(a.retention.max_age_s) else 0
        if x.last_seq > y.last_seq and logs_acks:
            yield Bounds(y.removed - x.removed - expired, is_proof=True)
        elif x.last_seq >= y.last_seq and x.number > y.number and tells_its_acks:
            unheard = _removed_in_a_heartbeat(a) if x.last_seq == y.last_seq else 0
            yield Bounds(y.removed - x.removed - expired - acks_apart - unheard)


def _removed_in_a_heartbeat(replica: Replica) -> int:
    """With no write to carry the news, a follower can learn of a removal a second late."""
    now, was = replica.now, replica.was
    return 1 + max(0, now.removed - was.removed) * SECOND // max(SECOND, now.observed_at - was.observed_at)


def _acks_apart(copies: Sequence[Position]) -> int:
    acks = [count for each in copies if known(count := each.now.deliveries - each.now.num_ack_pending)]
    return max(acks) - min(acks) if acks else 0
