"""Where a ledger itself shows that its stream went back. That needs no clock to agree with the servers'."""

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from itertools import pairwise
from typing import NamedTuple

from acklake.capture.ledgers.reading import Entry

# Acks that are in flight together are noted in any order, but only moments apart.
LEAST_OUTAGE = timedelta(milliseconds=500)
# A ledger with so many sequences in a row is taken to be that of its stream's only publisher.
IN_A_ROW = 20


class Cut(NamedTuple):
    last_before: datetime
    first_after: datetime
    highest_before: int
    lowest_after: int  # it was given out again, so no earlier message from there on is left
    saw_every_ack: bool


def cuts_in(entries: Sequence[Entry]) -> list[Cut]:
    """Of one stream's entries, in order of time. A retry is acknowledged with an old sequence, and shows nothing."""
    firsts = {entry.message: entry for entry in reversed(entries) if not entry.is_duplicate}
    fresh = [entry for entry in entries if firsts.get(entry.message) is entry]
    lives = [fresh[start:end] for start, end in pairwise([0, *_falls(fresh), len(fresh)])]
    cuts = []
    for before, after in pairwise(lives):
        top = sorted(entry.ack.seq for entry in before)[-IN_A_ROW:]
        lowest = min(entry.ack.seq for entry in after)
        cuts.append(
            Cut(before[-1].ack.time, after[0].ack.time, top[-1], lowest, top[-1] - top[0] + 1 == len(top) == IN_A_ROW)
        )
    return cuts


def _falls(fresh: Sequence[Entry]) -> Iterator[int]:
    """One low ack alone may only have been noted late."""
    given = set()
    for place, (old, new) in enumerate(pairwise(entry.ack for entry in fresh), 1):
        given.add(old.seq)
        stays_low = new.seq in given or any(entry.ack.seq <= old.seq for entry in fresh[place + 1 : place + 2])
        if new.seq <= old.seq and new.time - old.time >= LEAST_OUTAGE and stays_low:
            yield place
