"""When a watcher takes a capture."""

import math
import time

from acklake.capture.watch.memory import Memory
from acklake.capture.watch.trail import Trail

# A capture in the middle of a restart shows little but elections, and the tips are safe in the memory meanwhile. So an
# urgent one waits until the streams have had leaders for longer than the rule asks of a leader that stands still.
CALM_S = 4
LONGEST_WAIT_S = 20
LEAST_GAP_S = 10
LEAST_GAP_FOR_DELETES_S = 60  # some applications make and delete streams all day
FOLLOW_UP_S = 30
FOLLOWED_FOR_S = 60  # the rules wait this long for a sign that acks survived, before they say that there is none
GIVE_UP_AFTER_S = 3600  # on a stream that finds no leader


class Timing:
    def __init__(self, memory: Memory, capture_every_s: float) -> None:
        self._memory, self._every_s = memory, capture_every_s
        self._next_scheduled = time.monotonic()
        self._last = self._last_urgent = -math.inf

    @property
    def is_urgent(self) -> bool:
        return bool(self._memory.news_at or self._memory.marked)

    def is_due(self) -> bool:
        memory, clock = self._memory, time.monotonic()
        now, is_scheduled = memory.now(), clock >= self._next_scheduled
        marks = [trail.mark for trail in memory.marked if trail.mark]
        followed = [mark for mark in marks if mark.is_followed_up]
        if memory.news_at:
            gap_s = LEAST_GAP_FOR_DELETES_S if marks and not followed else LEAST_GAP_S
            is_ripe = now > memory.news_at + LONGEST_WAIT_S or self._is_calm(now)
            return is_ripe and (is_scheduled or clock > self._last_urgent + gap_s)
        if is_scheduled or not followed:
            return is_scheduled
        # While the cluster has not settled, each follow-up waits as long again as the trouble has lasted.
        waited_s, age_s = clock - self._last, now - max(mark.last_at for mark in followed)
        is_led = all(_is_settled(trail, now) for trail in memory.marked)
        return waited_s > FOLLOW_UP_S and (is_led or waited_s > age_s / 2)

    def begin(self) -> list[Trail]:
        """Call it as a capture takes the tips. Returns the streams of which it carries the last that is to be told."""
        clock, now = time.monotonic(), self._memory.now()
        self._last_urgent = clock if self.is_urgent else self._last_urgent
        self._last = clock
        if clock >= self._next_scheduled:
            self._next_scheduled += self._every_s * (1 + (clock - self._next_scheduled) // self._every_s)
        return [trail for trail in self._memory.marked if _is_told(trail, now)]

    def _is_calm(self, now: float) -> bool:
        runs = (server.run for server in self._memory.servers.values())
        lately = [run for run in runs if run.seen_at > now - GIVE_UP_AFTER_S]
        all_answer = all(run.seen_at > now - self._memory.slowest_s - 0.5 for run in lately)
        return all_answer and all(_is_settled(trail, now) for trail in self._memory.marked)


def _is_settled(trail: Trail, now: float) -> bool:
    """Its replicas have been seen with a leader for long enough, or are gone."""
    assert trail.mark
    seen_at = max((looks[-1].at for name, looks in trail.looks.items() if name not in trail.gone), default=now)
    return max(seen_at, 0 if trail.mark.is_followed_up else now) > max(trail.mark.last_at, trail.unled_at) + CALM_S


def _is_told(trail: Trail, now: float) -> bool:
    assert trail.mark
    age_s = now - trail.mark.last_at
    is_confirmed = not trail.mark.is_followed_up or age_s > FOLLOWED_FOR_S
    return (is_confirmed and _is_settled(trail, now)) or age_s > GIVE_UP_AFTER_S
