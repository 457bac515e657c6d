"""The moments that are worth a capture: each side of a fall, a restart or an outage, and one in five minutes."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from acklake.capture.prometheus.api import Times
from acklake.capture.prometheus.timelines import Timeline

EVERY_MS = 300_000
# A moment depends on no sample that is further from it, so any cut into pages gives the same moments.
CONTEXT_MS = 300_000
# A server that is away for longer may come back beyond the context. So both ends of its absence are captured.
OUTAGE_MS = 150_000
LOOK_AGAIN_MS = 15_000  # after a restart: long enough for a difference between replicas to count


class Moment(NamedTuple):
    """Each server is shown by its last scrape up to `at`, unless that is before `since` or out of its reach."""

    at: int
    since: int = 0


def reach(timeline: Timeline) -> int:
    """One scrape may fail."""
    return min(9 * timeline.interval // 4, CONTEXT_MS)


def moments_of(timelines: Sequence[Timeline], after: int, until: int) -> list[Moment]:
    befores: list[tuple[int, int]] = []
    afters: set[int] = set()
    for timeline in timelines:
        times = timeline.times
        last_good, first_changed = _changes(timeline)
        # The scrape stands for its server until the next, or as far as it reaches.
        ends = np.minimum(np.append(times[1:] - 1, 2**62), times + reach(timeline))
        befores += zip(times[last_good].tolist(), ends[last_good].tolist(), strict=True)
        afters.update(times[first_changed].tolist())
    settled = list(_once_all_were_read(timelines, sorted(afters)))
    regular = [
        Moment(at)
        for at in range(after - after % EVERY_MS + EVERY_MS, until + 1, EVERY_MS)
        # That one would mix servers from before a change with servers from after it.
        if not any(each.since <= at < each.at for each in settled)
    ]
    chosen = {each.at: each for each in (*regular, *_latest_of(befores), *settled)}
    return sorted(each for each in chosen.values() if after < each.at <= until)


def is_cut_short(moment: Moment, timelines: Sequence[Timeline], end: int) -> bool:
    """The samples end while it waits for a server's turn, so that server would seem to be down."""
    is_waiting = moment.since + min(each.interval for each in timelines) > end
    return is_waiting and any(0 < moment.since - each.times[-1] <= reach(each) for each in timelines)


def _changes(timeline: Timeline) -> tuple[Times, Times]:
    """The places of the scrapes before a change, and of those after one."""
    times = timeline.times
    outages = np.flatnonzero(np.diff(times) > max(OUTAGE_MS, reach(timeline)))
    befores, afters = [outages, np.array([len(times) - 1])], [np.array([0]), outages + 1]
    for stream, line in timeline.lines().items():
        seen = np.flatnonzero(~np.isnan(line.values))
        steps = np.diff(line.values[seen])
        changed = np.flatnonzero(steps < 0 if stream else steps != 0)
        befores.append(seen[changed])
        afters.append(seen[changed + 1])
        if stream:  # a fall is a loss only once there is a leader, and new writes then soon cover it
            afters.append(seen[1:][np.diff(line.is_led[seen]) > 0])
        else:
            again = np.searchsorted(times, times[seen[changed + 1]] + LOOK_AGAIN_MS)
            afters.append(again[again < len(times)])
    return np.unique(np.concatenate(befores)), np.unique(np.concatenate(afters))


def _latest_of(befores: list[tuple[int, int]]) -> Iterator[Moment]:
    """Scrapes that stand for their servers at one time share a moment."""
    chosen = None
    for at, stands_until in sorted(befores, reverse=True):
        if chosen is None or chosen > stands_until:
            chosen = at
            yield Moment(at)


def _once_all_were_read(timelines: Sequence[Timeline], afters: list[int]) -> Iterator[Moment]:
    """Servers are scraped in turn, so the moment after a change waits for each that is read within an interval."""
    at, interval = 0, min(each.interval for each in timelines)
    for since in afters:
        if since > at:
            nexts = [
                int(each.times[place])
                for each in timelines
                if (place := np.searchsorted(each.times, since)) < len(each.times)
            ]
            at = max(time for time in nexts if time < since + interval)
            yield Moment(at, since)
