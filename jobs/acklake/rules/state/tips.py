"""What a watcher's looks at a stream prove.

Every sequence that any replica has stored was committed, and its message is no newer than the newest stamp so far.
So a newer message under such a sequence is another one. But `last_ts` is not always a message's time: a replica that
skips a sequence, as it does for a removed message while it catches up, may stamp it by its own clock.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise, takewhile
from typing import NamedTuple

from acklake.facts.numbers import SECOND, UNKNOWN, Instant, greatest, known, least
from acklake.facts.rows import ContentRow, ReplicaRow, TipRow

# A replica's own stamps come from a clock that ticks ten times a second.
STAMP_SLACK = SECOND // 4
# A replica that has stood still for this long has replayed what it can of its own log.
REPLAYED_AFTER = SECOND
# A leader that has stood still for this long has applied all that it will.
LED_ON_AFTER = 3 * SECOND


class Rollback(NamedTuple):
    lost_from: dict[str, int]  # by server: it has none of the old messages from here on
    to_seq: int
    last_ts: Instant  # of the old message there
    is_reused: bool  # or else the stream has only been seen to stand below them
    seen_at: Instant  # when the first replica was seen to restart or to go back

    @property
    def from_seq(self) -> int:
        return max(self.lost_from.values())

    def with_anchors(self, contents: Sequence[ContentRow], leader: str | None) -> "Rollback":
        """Reading the messages finds the start of a range that was covered between two looks."""
        lost_from = dict(self.lost_from)
        for row in contents:
            is_exact = (row.source, row.state) == ("anchor", "replaced") and known(row.messages)
            if is_exact and row.to_seq <= self.to_seq and (server := row.server or leader):
                lost_from[server] = min(row.from_seq, lost_from.get(server, row.from_seq))
        return self._replace(lost_from=lost_from)


class Tips:
    """Those of the stream that `now` is a replica of, and not of an earlier or later one of its name."""

    def __init__(self, tips: Sequence[TipRow], now: ReplicaRow, starts: Mapping[str | None, Instant]) -> None:
        self.now, self._starts = now, starts
        self.all = [tip for tip in tips if not (_is_successor(now, tip) or _is_successor(tip, now))]
        self.of: dict[str, list[TipRow]] = defaultdict(list)
        self._showing: dict[tuple[int, Instant], set[str]] = defaultdict(set)
        for tip in self.all:
            self.of[tip.server].append(tip)
            self._showing[tip.last_seq, tip.last_ts].add(tip.server)
        self.is_alone = now.num_replicas == 1 and len(self.of) == 1 and not any(tip.peers for tip in self.all)
        self.steps = sorted((step for own in self.of.values() for step in pairwise(own)), key=lambda step: step[1].at)
        self.restarts = [(before, after) for before, after in self.steps if before.server_id != after.server_id]

    def start_of(self, tip: TipRow) -> Instant:
        """When its server started, by that server's clock. Unknown if it has restarted since."""
        return self._starts.get(tip.server_id, UNKNOWN)

    def largest_rollback(self) -> Rollback | None:
        """Each server's return shows the same one again, and the first has most to go by."""
        found: dict[int, Rollback] = {}
        for before, after in self.steps:
            is_restamped = after.last_seq == before.last_seq and after.last_ts > before.last_ts
            is_break = before.server_id != after.server_id or after.last_seq < before.last_seq or is_restamped
            if is_break and (rollback := self._rollback_at(after.at)):
                found.setdefault(rollback.to_seq, rollback)
        return max(found.values(), key=lambda each: each.to_seq - each.from_seq, default=None)

    def _rollback_at(self, at: Instant) -> Rollback | None:
        earlier = [tip for tip in self.all if tip.at < at]
        peak = max(earlier, key=lambda tip: tip.last_seq)
        if not known(peak.last_ts):
            return None
        old_until = greatest(*(tip.last_ts for tip in earlier)) + STAMP_SLACK
        since = {server: [tip for tip in own if tip.at >= at] for server, own in self.of.items()}
        rests = {server: _rest(own, old_until, peak.last_seq) for server, own in since.items()}
        reused = least(*(seq for seq, ts in self._messages(at, peak.last_seq) if ts > old_until))
        led_for = {server: self._led_for(rest) for server, rest in rests.items() if rest}
        if not known(reused) and not any(time >= LED_ON_AFTER for time in led_for.values()):
            return None
        led_from = (rests[server][-1].last_seq + 1 for server, time in led_for.items() if time >= REPLAYED_AFTER)
        first_lost = least(reused, *led_from)
        # A replica that came back with more than its leader keeps that, and follows only from there on.
        lost_from = {}
        for server, own in since.items():
            new = (seq for tip in own for seq, ts in _stamps(tip) if seq <= peak.last_seq and ts > old_until)
            joined = [tip for tip in rests[server] if tip.peers or self.is_alone]
            has_rested = bool(joined) and (self.is_alone or joined[-1].at - joined[0].at >= REPLAYED_AFTER)
            if known(own_first := least(*new, joined[-1].last_seq + 1 if has_rested else UNKNOWN)):
                lost_from[server] = max(first_lost, own_first)
        return Rollback(lost_from, peak.last_seq, peak.last_ts, known(reused), at)

    def _messages(self, at: Instant, up_to: int) -> Iterator[tuple[int, Instant]]:
        """The sequences and times that are sure to be those of messages."""
        previous: dict[str, TipRow] = {}
        for tip in self.all:
            before, previous[tip.server] = previous.get(tip.server), tip
            # What is older than its start, it may have stamped by a clock that is ahead of its successor's.
            if tip.at < at or tip.last_ts < self.start_of(tip):
                continue
            if tip.messages > 0 and tip.first_seq <= up_to and not self.now.is_mirror:
                yield tip.first_seq, tip.first_ts
            is_held = 0 < tip.messages == tip.last_seq - tip.first_seq + 1
            is_shared = len(self._showing[tip.last_seq, tip.last_ts]) > 1
            if 0 < tip.last_seq <= up_to and (is_held or is_shared or self._wrote_it(before, tip, up_to)):
                yield tip.last_seq, tip.last_ts

    def _wrote_it(self, before: TipRow | None, tip: TipRow, up_to: int) -> bool:
        """Only followers catch up. But a mirror skips as it leads, and so does an interest stream as it replays."""
        if self.now.is_mirror or before is None:
            return False
        has_risen = before.server_id == tip.server_id and before.last_seq < tip.last_seq
        if self.is_alone:
            return has_risen or tip.last_seq < up_to
        has_led = _leads(tip) and before.leader in (None, tip.server)
        return has_led and has_risen and tip.last_seq < up_to and self.now.retention != "interest"

    def _led_for(self, rest: Sequence[TipRow]) -> int:
        """How long the replica led the stream from where it stood. A leader that has been cut off does not count."""
        if self.now.is_mirror:  # it fetches again what it lost
            return 0
        if self.is_alone:  # it has no log to replay
            return LED_ON_AFTER if self.restarts else 0
        if not (leading := [tip for tip in rest if _leads(tip)]):
            return 0
        first, last = leading[0], leading[-1]
        following = {tip.server for tip in self.all if tip.at >= first.at and tip.peers and tip.leader == first.server}
        return last.at - first.at if 2 * len(following) > first.peers + 1 else 0


def _rest(own: Sequence[TipRow], old_until: Instant, peak: int) -> list[TipRow]:
    """The looks at where a replica last stood with old messages alone, if that is short of the peak."""
    old = list(takewhile(lambda tip: not (tip.last_seq > 0 and tip.last_ts > old_until), own))
    if not old or old[-1].last_seq >= peak:
        return []
    last = (old[-1].server_id, old[-1].last_seq)
    return list(takewhile(lambda tip: (tip.server_id, tip.last_seq) == last, reversed(old)))[::-1]


def _stamps(tip: TipRow) -> list[tuple[int, Instant]]:
    first = [(tip.first_seq, tip.first_ts)] if tip.messages > 0 else []
    return [*first, (tip.last_seq, tip.last_ts)] if tip.last_seq > 0 else []


def _leads(tip: TipRow) -> bool:
    return tip.leader == tip.server and tip.peers > 0


def _is_successor(new: TipRow | ReplicaRow, old: TipRow | ReplicaRow) -> bool:
    """`created` also moves at some restarts, but then the stream has messages that are older."""
    if new.raft_group and old.raft_group:
        return new.raft_group != old.raft_group
    has_older = new.last_ts < new.created or (new.messages > 0 and new.first_ts < new.created)
    return new.created > greatest(old.created, old.last_ts) and not has_older
