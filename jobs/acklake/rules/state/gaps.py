"""How many messages one replica lacks beside another, on a stream that removes messages all the time.

There the count of removals soon passes any damage, so it must show within one capture: in a difference that the moments
of reading cannot explain. Each capture bounds that difference, and a gap is one whose bounds keep agreeing.
"""

from collections.abc import Iterator, Sequence
from itertools import permutations, product
from typing import NamedTuple

from acklake.facts.numbers import UNKNOWN, greatest, known, least
from acklake.facts.retention import Retention
from acklake.facts.rows import TipRow
from acklake.rules.state.group import Group
from acklake.rules.state.positions import Position
from acklake.rules.state.replicas import Replica

CAPTURES = 3
# Where a removal on its way from one replica to the next could look the same each time.
CAPTURES_WITHOUT_PROOF = 6


class Look(NamedTuple):
    first_seq: int
    last_seq: int
    messages: int
    num_subjects: int = UNKNOWN

    @property
    def holes(self) -> int:
        return self.last_seq - self.first_seq + 1 - self.messages if self.messages > 0 else 0


class Bounds(NamedTuple):
    low: int
    high: int
    is_proof: bool = False  # no removal on its way explains it


class Gap(NamedTuple):
    keeper: str
    lacker: str
    first_round: int
    captures: int
    bounds: Bounds
    is_confirmed: bool = False


def gaps_of(
    group: Group, tips: Sequence[TipRow], consumers: Sequence[Sequence[Position]], pasts: Sequence[Gap]
) -> list[Gap]:
    """A confirmed gap is kept while one of its replicas is out of sight."""
    past_of = {(gap.keeper, gap.lacker): gap for gap in pasts}
    gaps: list[Gap] = []
    ready = [each for each in group.replicas if not (each.server.starting or each.now.is_mirror)]
    for a, b in permutations(ready, 2):
        past = past_of.pop((a.name, b.name), None)
        if past or (b.now.num_deleted > a.now.num_deleted or b.now.messages < a.now.messages):
            gaps += _followed(past, _bounds(a, b, tips, consumers), a, b)
    members = group.members
    return gaps + [gap for gap in past_of.values() if gap.is_confirmed and {gap.keeper, gap.lacker} <= members]


def restarted_at_onset(replica: Replica, gap: Gap) -> bool:
    """A server that is starting is not compared, so a gap can first show a little after the restart."""
    return replica.server.restart_round >= max(gap.first_round - 2, 1)


def was_never_delivered(a: Replica, b: Replica, delivered_through: int) -> bool:
    """`b` has removed more than the consumers were ever given."""
    return a.now.removed <= delivered_through < b.now.removed


def _followed(past: Gap | None, now: Bounds, a: Replica, b: Replica) -> Iterator[Gap]:
    agrees = past is not None and not (now.high < past.bounds.low or now.low > past.bounds.high)
    if now.low > 0:
        gap = Gap(a.name, b.name, b.round, 1, now)
        if past and agrees:
            low, high = greatest(now.low, past.bounds.low), least(now.high, past.bounds.high)
            gap = past._replace(
                captures=past.captures + 1, bounds=Bounds(low, high, now.is_proof or past.bounds.is_proof)
            )
        elif past and (past.is_confirmed or a.retention.is_bucket):  # as keys are written again, it lacks fewer
            gap = past._replace(captures=past.captures + 1, bounds=now)
    elif past and agrees and b.now.last_seq == b.was.last_seq < a.now.last_seq and b.now.messages == b.was.messages:
        gap = past._replace(captures=past.captures + 1)  # it has stalled with what it lacked
    elif past and agrees and past.is_confirmed:
        gap = past
    else:
        return
    needed = CAPTURES if gap.bounds.is_proof or restarted_at_onset(b, gap) else CAPTURES_WITHOUT_PROOF
    yield gap._replace(is_confirmed=gap.is_confirmed or (gap.captures >= needed and b.ran_through and a.ran_through))


def _bounds(a: Replica, b: Replica, tips: Sequence[TipRow], consumers: Sequence[Sequence[Position]]) -> Bounds:
    retention = a.retention
    looks = list(product(_looks(a, tips), _looks(b, tips)))
    if a.regressed or b.regressed or retention.allow_msg_ttl or retention != b.retention:
        return Bounds(0, UNKNOWN)
    if retention.is_consumed:
        acks_apart = sum(map(_acks_apart, consumers))
        delivered = greatest(*(position.now.delivered_seq for copies in consumers for position in copies))
        each = [_in_a_queue(x, y, acks_apart)._replace(is_proof=was_never_delivered(a, b, delivered)) for x, y in looks]
    elif retention.removes_in_log_order:
        each = [_in_log_order(x, y, retention) for x, y in looks] + [_beside_its_past(a, b)]
    else:
        return Bounds(0, UNKNOWN)
    low = greatest(0, *(bounds.low for bounds in each))
    return Bounds(
        low,
        greatest(low, least(*(one.high for one in each))) if known(each[0].high) else UNKNOWN,
        any(one.is_proof and one.low > 0 for one in each),
    )


def _looks(replica: Replica, tips: Sequence[TipRow]) -> list[Look]:
    """The capture's own, and those of the last seconds, if the stream was read again."""
    now = replica.now
    of_process = [tip for tip in tips if tip.server == now.server and tip.server_id == replica.server.now.server_id]
    again = [Look(tip.first_seq, tip.last_seq, tip.messages) for tip in of_process if tip.last_seq >= now.last_seq]
    return [Look(now.first_seq, now.last_seq, now.messages, now.num_subjects), *again[:4]]


def _in_log_order(x: Look, y: Look, retention: Retention) -> Bounds:
    """Under limits retention, each message that only one look has explains one more there, and so does its front."""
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
    high = x.messages - y.messages + only_in_y + max(0, -front) + (only_in_x if retention.removes_on_write else 0)
    return Bounds(low, high, is_proof=retention.is_bucket or only_in_x > 0)


def _beside_its_past(a: Replica, b: Replica) -> Bounds:
    """A bucket whose keys do not expire has at least those that it had a capture ago."""
    keeps_its_keys = a.retention.is_bucket and not a.retention.trims_the_front and b.now.last_seq >= a.was.last_seq
    keys = min(a.was.num_subjects, a.now.num_subjects) if known(a.was.num_subjects + a.now.num_subjects) else UNKNOWN
    return Bounds(keys - b.now.num_subjects if keeps_its_keys else 0, UNKNOWN, is_proof=True)


def _in_a_queue(x: Look, y: Look, acks_apart: int) -> Bounds:
    """Damage shows as more holes and fewer messages. Writes and acks between the two looks can each explain some."""
    skew = abs(x.first_seq - y.first_seq) + abs(x.last_seq - y.last_seq) + acks_apart
    more_holes, fewer_messages = y.holes - x.holes, x.messages - y.messages
    return Bounds(least(more_holes, fewer_messages) - skew, greatest(more_holes, fewer_messages) + skew)


def _acks_apart(copies: Sequence[Position]) -> int:
    acks = [count for each in copies if known(count := each.now.deliveries - each.now.num_ack_pending)]
    return max(acks) - min(acks) if acks else 0
