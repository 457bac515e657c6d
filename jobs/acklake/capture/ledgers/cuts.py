"""Where a ledger itself shows that its stream went back. That needs no clock to agree with the servers'."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, timedelta
from itertools import pairwise
from typing import NamedTuple

from acklake.capture.ledgers.reading import Entry
from acklake.capture.ledgers.values import LedgerAck

# Acks that are in flight together are noted in any order, but only moments apart.
LEAST_OUTAGE = timedelta(milliseconds=500)
# A ledger with so many sequences in a row is taken to be that of its stream's only publisher.
IN_A_ROW = 20


class Cut(NamedTuple):
    place: int  # that of the first entry after it
    last_before: datetime
    first_after: datetime
    highest_before: int
    lowest_after: int  # it was given out again, so no earlier message from there on is left
    saw_every_ack: bool


def by_publisher(files: Iterable[list[Entry]]) -> list[list[Entry]]:
    """Files that follow each other or share a line are taken to have one clock. Each result is in order of time."""
    joined: list[list[Entry]] = []
    for entries in sorted((sorted(each, key=_time) for each in files), key=lambda each: _time(each[0])):
        acks = {entry.ack for entry in entries}
        sharing = (each for each in joined if any(entry.ack in acks for entry in each))
        if own := next(sharing, None) or next((each for each in joined if _time(each[-1]) <= _time(entries[0])), None):
            own[:] = sorted(own + entries, key=_time)
        else:
            joined.append(entries)
    return joined


def cuts_in(entries: Sequence[Entry]) -> list[Cut]:
    """Of one stream's entries, in order of time. A retry is acknowledged with an old sequence, and shows nothing."""
    firsts = {entry.message: place for place, entry in reversed(list(enumerate(entries))) if not entry.is_duplicate}
    places = sorted(firsts.values())
    acks = [entries[place].ack for place in places]
    cuts = []
    for (start, fall), (_, end) in pairwise(pairwise([0, *_falls(acks), len(acks)])):
        top, last, first = sorted(ack.seq for ack in acks[start:fall])[-IN_A_ROW:], acks[fall - 1], acks[fall]
        lowest = min(ack.seq for ack in acks[fall:end][:IN_A_ROW] if ack.time - first.time < LEAST_OUTAGE)
        cuts.append(
            Cut(places[fall], last.time, first.time, top[-1], lowest, top[-1] - top[0] + 1 == len(top) == IN_A_ROW)
        )
    return cuts


def _falls(acks: Sequence[LedgerAck]) -> Iterator[int]:
    """One low ack alone may be a retry, or have been noted late, unless an id shows another message there."""
    given = set()
    for place, (old, new) in enumerate(pairwise(acks), 1):
        given.add(old.seq)
        is_reused = new.seq in given and bool(new.message_id or new.digest)
        stays_low = all(ack.seq <= old.seq for ack in acks[place + 1 : place + 2]) or new.seq == old.seq
        if is_reused or (new.seq <= old.seq and new.time - old.time >= LEAST_OUTAGE and stays_low):
            given.clear()
            yield place


def _time(entry: Entry) -> datetime:
    return entry.ack.time
