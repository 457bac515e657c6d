"""Scrubbing: the same settled range from every replica, compared message by message."""

from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime

from acklake.capture.probes.progress import Dispute, StreamProgress
from acklake.capture.probes.replicas import Chunk, Replicas
from acklake.capture.probes.session import CannotRead, OutOfBudget
from acklake.capture.spans import is_disputed, joined, spans_of
from acklake.model.readings import Entry, Reading, Span

Range = tuple[int, int]
KEPT_RANGES = 100
KEPT_DISPUTES = 100
MOST_UNSERVED = 100_000
NEAR = 1000  # sequences


async def scrub(
    replicas: Replicas, progress: StreamProgress, reading: Reading, has_had_its_share: Callable[[], bool]
) -> None:
    """What differed last time, then the newest messages, then what this pass has not read yet."""
    stream = replicas.stream
    if why := stream.why_only_the_leader():
        raise CannotRead(why)
    first, last = stream.settled
    if first > last and any(state.messages for state in stream.states):
        raise CannotRead("its replicas have no range in common, as happens while one is being filled; let it catch up")
    # Stored bytes go on rotting, so a pass that is finished starts again.
    verified = [] if progress.is_pass_finished else progress.verified
    unconfirmed = [(max(dispute.from_seq, first), min(dispute.to_seq, last)) for dispute in progress.disputes]
    newest = (max(first, last - replicas.batch + 1), last)
    done: list[Range] = []
    spans: list[Span] = []
    try:
        while wanted := _first_unread(done, unconfirmed) or _first_unread([*done, *verified], [newest, (first, last)]):
            if done and has_had_its_share() and not _first_unread(done, unconfirmed):
                raise OutOfBudget
            reached, found = await _compare(replicas, progress.disputes, *wanted)
            # Small batches must not make many rows.
            if spans and found and (both := joined(spans[-1], found[0])) and _is_next(done, spans[-1], wanted[0]):
                spans[-1], found = both, found[1:]
            done = _merged([*done, (wanted[0], reached)])
            spans += found
    except CannotRead as error:
        if not done:
            raise
        reading.reason = str(error)
    if done:
        front = await replicas.confirm_identity()
        spans = [span for span in spans if span.to_seq >= front or not _is_in_doubt(span)]  # it expired meanwhile

    reading.spans = sorted(spans, key=lambda span: span.from_seq)
    for span in filter(_is_in_doubt, spans):
        span.repeated = any(_repeats(span, dispute) for dispute in progress.disputes)
    unread = [rest for dispute in progress.disputes if (rest := _unread_part(dispute, done, first))]
    # Only this outcome can resolve an incident, so it takes the ranges that differed, or else a whole pass.
    reading.outcome = "read" if not unread and (progress.disputes or not reading.reason) else "partly_read"
    progress.disputes = _fewer([*unread, *map(_dispute, filter(_is_in_doubt, reading.spans))])
    progress.verified = _merged([*verified, *done])[-KEPT_RANGES:]
    progress.is_pass_finished = not reading.reason
    if progress.is_pass_finished:
        progress.wholly_verified_at = datetime.now(UTC)
    if unread and not reading.reason:
        reading.reason = "a replica has not reached the range that differed before; let it catch up"


async def _compare(
    replicas: Replicas, disputes: Sequence[Dispute], from_seq: int, to_seq: int
) -> tuple[int, list[Span]]:
    """Compare the start of the range, and say how far that was."""
    chunk = await replicas.read(from_seq, to_seq)
    spans = _spans(replicas, disputes, from_seq, chunk)
    if not (doubts := [span for span in spans if _is_in_doubt(span)]):
        return chunk.to_seq, spans
    # A message that was removed between two replicas' replies is gone from all of them by now.
    low, high = doubts[0].from_seq, doubts[-1].to_seq
    again = await replicas.read(low, high)
    for server, messages in chunk.messages.items():
        kept = {seq: message for seq, message in messages.items() if not low <= seq <= again.to_seq}
        chunk.messages[server] = kept | {seq: m for seq, m in again.messages[server].items() if seq <= again.to_seq}
    return chunk.to_seq, _spans(replicas, disputes, from_seq, chunk)


def _spans(replicas: Replicas, disputes: Sequence[Dispute], from_seq: int, chunk: Chunk) -> list[Span]:
    sequences = {seq for messages in chunk.messages.values() for seq in messages if seq <= chunk.to_seq}
    # Where the counters admit no hole, a sequence that no replica serves is news too. It stays so after a delete.
    lost = [(d.from_seq, d.to_seq) for d in disputes if d.repeated and "held" not in d.states.values()]
    for low, high in [(from_seq, chunk.to_seq)] if replicas.stream.is_gapless else lost:
        sequences.update(range(max(low, from_seq), min(high, chunk.to_seq) + 1)[:MOST_UNSERVED])

    def rows() -> Iterator[list[Entry]]:
        for seq in sorted(sequences):
            found = (messages.get(seq) for messages in chunk.messages.values())
            yield [Entry(seq, "held", m.time_ns, m.digest) if m else Entry(seq, "lacking") for m in found]

    return list(spans_of(list(chunk.messages), rows(), unbroken_spans=0))


def _is_in_doubt(span: Span) -> bool:
    return is_disputed(span) or span.copies[0].state != "held"


def _dispute(span: Span) -> Dispute:
    states = {str(copy.server): copy.state for copy in span.copies}
    return Dispute(from_seq=span.from_seq, to_seq=span.to_seq, states=states, repeated=span.repeated)


def _fewer(disputes: Sequence[Dispute]) -> list[Dispute]:
    """Neighbours that differ in the same way are read again as one range."""
    fewer: list[Dispute] = []
    for dispute in disputes:
        is_near = fewer and 0 < dispute.from_seq - fewer[-1].to_seq <= NEAR
        if is_near and dispute.states == fewer[-1].states and "held" in dispute.states.values():
            fewer[-1].to_seq = dispute.to_seq
        else:
            fewer.append(dispute)
    return fewer[:KEPT_DISPUTES]


def _unread_part(dispute: Dispute, done: Sequence[Range], first: int) -> Dispute | None:
    """The next capture goes on from where the budget ran out, or a long dispute would never be read to its end."""
    low = max(dispute.from_seq, first)
    low = next((end + 1 for start, end in done if start <= low <= end), low)
    return dispute.model_copy(update={"from_seq": low}) if low <= dispute.to_seq else None


def _is_next(done: Sequence[Range], span: Span, seq: int) -> bool:
    """Whether all between the span and the sequence has been read."""
    return any(start <= span.to_seq <= end == seq - 1 for start, end in done)


def _repeats(span: Span, dispute: Dispute) -> bool:
    overlaps = span.from_seq <= dispute.to_seq and dispute.from_seq <= span.to_seq
    return overlaps and _dispute(span).states == dispute.states


def _first_unread(read: Sequence[Range], wanted: Sequence[Range]) -> Range | None:
    """The newest gap that `read` leaves in the first of the wanted ranges to have one."""
    for low, high in wanted:
        for start, end in reversed(_merged(read)):
            if end < high:
                low = max(low, end + 1)
                break
            high = min(high, start - 1)
        if low <= high:
            return low, high
    return None


def _merged(ranges: Sequence[Range]) -> list[Range]:
    merged: list[Range] = []
    for start, end in sorted(ranges):
        if merged and start <= merged[-1][1] + 1:
            merged[-1] = merged[-1][0], max(merged[-1][1], end)
        else:
            merged.append((start, end))
    return merged
