"""Sums the replicas' messages up as spans. It holds one entry per replica at a time."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence

from acklake.model.readings import Copy, Entry, Span, time_of


def spans_of(
    servers: Sequence[str | None], rows: Iterable[Sequence[Entry]], unbroken_spans: int = 1000
) -> Iterator[Span]:
    """A row has an entry for each server, all under one sequence.

    The first `unbroken_spans` end at every sequence that has no row. Later ones reach across such holes, which keeps
    a key-value bucket from making a span per message.
    """
    growing: _GrowingSpan | None = None
    for row in rows:
        pattern = _pattern(row)
        if growing and growing.pattern == pattern and (unbroken_spans <= 0 or row[0].seq == growing.last[0].seq + 1):
            growing.add(row)
            continue
        if growing:
            unbroken_spans -= 1
            yield growing.finish(servers)
        growing = _GrowingSpan(pattern, row)
    if growing:
        yield growing.finish(servers)


def is_disputed(span: Span) -> bool:
    return len({(copy.state, copy.digest) for copy in span.copies}) > 1


def joined(earlier: Span, later: Span) -> Span | None:
    """Two neighbours as one span, if each replica has the same to say of both."""

    def pattern(span: Span) -> list[object]:
        digests = [copy.digest for copy in span.copies]
        return [(copy.server, copy.state, copy.detail, digests.index(copy.digest)) for copy in span.copies]

    def both(first: Copy, last: Copy) -> Copy:
        digest = first.digest and hashlib.sha256(f"{first.digest}{last.digest}".encode()).hexdigest()[:32]
        return first.model_copy(update={"digest": digest, "last_ts": last.last_ts})

    if pattern(earlier) != pattern(later):
        return None
    messages = (earlier.messages or 0) + (later.messages or 0)
    copies = list(map(both, earlier.copies, later.copies))
    return Span(from_seq=earlier.from_seq, to_seq=later.to_seq, messages=messages, copies=copies)


def _pattern(row: Sequence[Entry]) -> list[tuple[str, str | None, int]]:
    """Each replica's state, and which replica it agrees with."""
    digests = [entry.digest for entry in row]
    return [(entry.state, entry.detail, digests.index(entry.digest)) for entry in row]


class _GrowingSpan:
    def __init__(self, pattern: object, row: Sequence[Entry]) -> None:
        self.pattern = pattern
        self.first = self.last = row
        self.messages = 1
        self.digests = [hashlib.sha256(entry.digest) for entry in row]

    def add(self, row: Sequence[Entry]) -> None:
        self.last = row
        self.messages += 1
        for digest, entry in zip(self.digests, row, strict=True):
            digest.update(entry.digest)

    def finish(self, servers: Sequence[str | None]) -> Span:
        copies = [
            Copy(
                server=server,
                state=first.state,
                digest=digest.hexdigest()[:32] if first.digest else None,
                first_ts=time_of(first.time_ns),
                last_ts=time_of(last.time_ns),
                detail=first.detail,
            )
            for server, first, last, digest in zip(servers, self.first, self.last, self.digests, strict=True)
        ]
        return Span(from_seq=self.first[0].seq, to_seq=self.last[0].seq, messages=self.messages, copies=copies)
