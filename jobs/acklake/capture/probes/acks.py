"""Looks acknowledged messages up on the replicas, newest first."""

from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from itertools import groupby
from statistics import median
from typing import NamedTuple

from acklake.capture.probes.direct import Message
from acklake.capture.probes.replicas import Replicas
from acklake.capture.probes.session import CannotRead, OutOfBudget
from acklake.capture.probes.streams import SeenStream
from acklake.capture.spans import spans_of
from acklake.model.readings import BY_TIME_ALONE, CLOCK_SLACK, Ack, Entry, Reading, time_of


class _Lookup(NamedTuple):
    acks: list[Ack]  # of one sequence
    found: dict[str | None, Message | None]  # by server


async def look_up(
    replicas: Replicas, acks: Sequence[Ack], reading: Reading, has_had_its_share: Callable[[], bool], *, ours: bool
) -> int:
    """Returns the lowest sequence that was looked for. `ours` says that the acks' digests are known to be right."""
    stream = replicas.stream
    waiting = [list(same) for _, same in groupby(sorted(acks, key=lambda ack: ack.seq), key=lambda ack: ack.seq)]
    stored = [same for same in waiting if stream.settled[0] <= same[0].seq <= stream.head]
    # The oldest is the likeliest to stand, and shows whether the ledger's ids, digests and clock are the stream's.
    sample = [] if ours else await _fetch(replicas, stored[:1])
    lookups: list[_Lookup] = []
    try:
        while waiting and waiting[-1][0].seq >= min(state.first_seq or 0 for state in stream.states):
            if lookups and has_had_its_share():
                raise OutOfBudget
            window = [same for same in waiting[-replicas.batch :] if same[0].seq > waiting[-1][0].seq - replicas.batch]
            lookups[:0] = await _fetch(replicas, window)
            del waiting[-len(window) :]
    except CannotRead as error:
        if not lookups:
            raise
        reading.reason = str(error)
    await replicas.confirm_identity()

    judge = _Judge(stream, [*sample, *lookups], ours=ours)
    rows = ([judge.entry(lookup, server) for server in lookup.found] for lookup in lookups)
    reading.spans = list(spans_of(list(lookups[0].found), rows)) if lookups else []
    if reading.reason:
        reading.outcome = "partly_read"
        return lookups[0].acks[0].seq
    reading.outcome = "read" if lookups or not waiting else "could_not_verify"
    if waiting:
        fix = "" if ours else "; import ledgers sooner"
        reading.reason = f"retention or a purge has removed the oldest {len(waiting):,} of the messages{fix}"
    return 0


async def _fetch(replicas: Replicas, window: Sequence[list[Ack]]) -> list[_Lookup]:
    lookups: list[_Lookup] = []
    while rest := window[len(lookups) :]:
        chunk = await replicas.read(rest[0][0].seq, rest[-1][0].seq)
        lookups += [
            _Lookup(same, {server: messages.get(same[0].seq) for server, messages in chunk.messages.items()})
            for same in rest
            if same[0].seq <= chunk.to_seq
        ]
    return lookups


class _Judge:
    """Tells whether a stored message is the one that was acknowledged."""

    def __init__(self, stream: SeenStream, lookups: Sequence[_Lookup], *, ours: bool) -> None:
        self.stream = stream
        self.restart = stream.last_start
        pairs = [(ack, found) for lookup in lookups for ack in lookup.acks for found in lookup.found.values() if found]
        # A ledger whose marks match no message at all may hold other ids, or another kind of digest.
        self.knows_digests = ours or any(ack.digest == found.payload_digest for ack, found in pairs)
        self.knows_ids = any(ack.message_id and ack.message_id == found.message_id for ack, found in pairs)
        gaps = [_time(found) - ack.time for ack, found in pairs if ack.time and not self._is_after_restart(found)]
        self.skew = timedelta(seconds=median(gap.total_seconds() for gap in gaps)) if gaps else timedelta()

    def entry(self, lookup: _Lookup, server: str | None) -> Entry:
        seq, found = lookup.acks[0].seq, lookup.found[server]
        if found is None:
            return Entry(seq, self.stream.absence(server, seq))
        verdicts = [self._is_other(ack, found) for ack in lookup.acks]
        if any(verdicts):
            return Entry(seq, "replaced", found.time_ns, found.digest)
        if any(
            verdict is None and self._came_later(ack, found) for ack, verdict in zip(lookup.acks, verdicts, strict=True)
        ):
            return Entry(seq, "replaced", found.time_ns, found.digest, BY_TIME_ALONE)
        return Entry(seq, "held", found.time_ns, found.digest)

    def _is_other(self, ack: Ack, found: Message) -> bool | None:
        """None when neither the digest nor the id can tell."""
        marks = (
            (ack.digest, found.payload_digest, self.knows_digests),
            (ack.message_id, found.message_id, self.knows_ids),
        )
        if any(acked and acked != stored and known for acked, stored, known in marks):
            return True
        return False if any(acked and acked == stored for acked, stored, _ in marks) else None

    def _came_later(self, ack: Ack, found: Message) -> bool:
        """The ack was given before a host's restart, and the message was written after it."""
        before = self.restart and ack.time and ack.time + self.skew + CLOCK_SLACK < self.restart
        return bool(before) and self._is_after_restart(found)

    def _is_after_restart(self, found: Message) -> bool:
        return self.restart is not None and _time(found) > self.restart


def _time(message: Message) -> datetime:
    time = time_of(message.time_ns)
    assert time
    return time
