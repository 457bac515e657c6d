"""Each consumer as its leader sees it: what it has passed without being given.

A consumer with no filter is owed every sequence, and counts its deliveries. So where its position has moved further
than that count, it has passed over the difference. Redeliveries only hide some, so each figure is a lower bound.
"""

from collections.abc import Sequence
from typing import NamedTuple

from acklake.facts.numbers import DAY, UNKNOWN, Instant, first_known, greatest, known, least
from acklake.rules.state.gaps import Gap
from acklake.rules.state.group import Group
from acklake.rules.state.positions import Position
from acklake.rules.state.replicas import Replica


class ConsumerPast(NamedTuple):
    name: str
    round: int = UNKNOWN
    created: Instant = UNKNOWN
    leader: str | None = None
    takes_all: bool = True
    delivered_seq: int = UNKNOWN
    deliveries: int = UNKNOWN
    num_pending: int = UNKNOWN
    first_seq: int = UNKNOWN  # of its stream
    last_seq: int = UNKNOWN
    skipped: int = 0  # in all
    expired: int = 0  # since `expired_from`
    expired_from: int = UNKNOWN
    expired_at: Instant = UNKNOWN


class Consumer:
    def __init__(self, leader: Position, group: Group, gaps: Sequence[Gap], past: ConsumerPast, at: Instant) -> None:
        self.now = now = leader.now
        self.replica, self._at = leader.replica, at
        is_another = now.created != past.created and not known(leader.was.delivered_seq)
        went_back = now.deliveries < past.deliveries or now.delivered_seq < past.delivered_seq
        past = ConsumerPast(now.consumer) if is_another or went_back else past
        if at - past.expired_at > DAY:
            past = past._replace(expired=0, expired_from=UNKNOWN, expired_at=UNKNOWN)
        self.past = past
        has_begun = now.deliveries > 0 or now.deliver_policy == "all"
        self.takes_all = now.is_filtered is False and now.deliver_policy != "last_per_subject" and has_begun
        self.given = now.deliveries - past.deliveries
        self.unread_from = greatest(first_known(past.delivered_seq, now.delivered_seq) + 1, past.first_seq)
        self.gone_unread = greatest(0, self._passed_at_the_front(), self._owed_and_gone())
        self.damaged, self.sound = _damaged_and_sound(group, gaps)
        self.skipped = self._skipped() if self.damaged else 0
        # A queue is full of holes where work was done, and a consumer that is made again passes over them all.
        if self.replica.retention.is_consumed and self.skipped > greatest(*(gap.bounds.high for gap in gaps)):
            self.skipped = 0

    def _passed_at_the_front(self) -> int:
        now, stream = self.now, self.replica.now
        has_no_holes = stream.num_deleted == 0 and not self.replica.was.num_deleted and not stream.is_mirror
        if not (self.takes_all and self.past.takes_all and has_no_holes) or self.replica.retention.trims_subjects:
            return 0
        gone = stream.first_seq - self.unread_from
        if not known(self.given):  # it has no past, and one that was made late was never owed the oldest
            return gone if now.deliveries > 0 else 0
        return least(gone, greatest(now.delivered_seq + 1, stream.first_seq) - self.unread_from - self.given)

    def _owed_and_gone(self) -> int:
        """With a filter, its leader's count of pending messages is all that tells what it was owed."""
        all_have_left = self.replica.now.first_seq > self.past.last_seq and not self.replica.retention.trims_subjects
        return self.past.num_pending - self.given if all_have_left else 0

    def _skipped(self) -> int:
        """Of the messages that a sound replica holds."""
        now, past = self.now, self.past
        held_from = 0 if self.replica.retention.is_consumed else min(each.now.first_seq for each in self.sound)
        since_last = now.delivered_seq - greatest(past.delivered_seq, held_from - 1) - self.given
        from_the_start = now.deliver_policy == "all" and held_from == 1
        in_all = now.delivered_seq - now.deliveries - past.skipped if from_the_start else 0
        if self.takes_all and past.takes_all:
            return greatest(0, since_last, in_all if self.now.server in self.damaged else 0)
        # A filter that takes the whole stream shows in a count that is exactly the hole.
        is_the_hole = now.server in self.damaged and since_last == self.replica.now.num_deleted
        return since_last if is_the_hole else 0

    def remembered(self, expired: int) -> ConsumerPast:
        now, stream, past = self.now, self.replica.now, self.past
        position = (now.delivered_seq, now.deliveries, now.num_pending, stream.first_seq, stream.last_seq)
        expiry = (past.expired, past.expired_from, past.expired_at)
        if expired:
            expiry = (past.expired + expired, first_known(past.expired_from, self.unread_from), self._at)
        seen = (now.consumer, self.replica.round, now.created, now.server, self.takes_all)
        return ConsumerPast(*seen, *position, past.skipped + self.skipped, *expiry)


def _damaged_and_sound(group: Group, gaps: Sequence[Gap]) -> tuple[set[str], list[Replica]]:
    """`gaps` are those of the capture before, since a queue's hole is gone once its consumer has passed it."""
    pairs = [(a, b) for a in group.replicas for b in group.replicas if _lacks(a, b)]
    if group.replicas[0].retention.is_consumed:
        replicas = {each.name: each for each in group.replicas}
        lasting = (gap for gap in gaps if gap.bounds.is_proof or (gap.is_confirmed and gap.lacker in gap.restarted))
        pairs = [
            (replicas[gap.keeper], replicas[gap.lacker]) for gap in lasting if {gap.keeper, gap.lacker} <= group.holders
        ]
    damaged = {b.name for _, b in pairs}
    sound = [a for a, _ in pairs if a.name not in damaged]
    return (damaged, sound) if sound else (set(), [])


def _lacks(a: Replica, b: Replica) -> bool:
    """`b` is without messages that `a` holds, and not only for the moment that a delete takes to reach `a`."""
    if not (a.now.num_deleted == 0 and b.now.removed + b.now.num_deleted > a.now.removed) or a.behind:
        return False
    has_holes = b.now.num_deleted > 0 and (b.restarted or a.was.num_deleted == 0 < b.was.num_deleted)
    front_is_still = a.was.first_seq == a.now.first_seq < b.now.first_seq
    lacks_the_front = front_is_still and (b.restarted or b.was.first_seq > a.was.first_seq)
    return a.retention.leaves_no_holes and (has_holes or (lacks_the_front and not a.retention.trims_the_front))
