"""What was read of the replicas' messages, beside their counters and beside each other."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from acklake.facts.numbers import greatest, least
from acklake.facts.rows import ContentRow
from acklake.rules.state.group import Group
from acklake.rules.state.replicas import Replica


class Copy(NamedTuple):
    """What one replica has of a span. It has no `replica` if the snapshot did not reach its server."""

    row: ContentRow
    replica: Replica | None


class Span(NamedTuple):
    """Consecutive messages of which each replica has the same to say."""

    source: str
    copies: list[Copy]

    @property
    def held(self) -> list[Copy]:
        return [copy for copy in self.copies if copy.row.state == "held"]

    @property
    def has_versions(self) -> bool:
        return len({copy.row.digest for copy in self.held} - {None}) > 1


class Extent(NamedTuple):
    from_seq: int
    to_seq: int
    messages: int

    @property
    def in_words(self) -> str:
        if self.from_seq == self.to_seq:
            return f"sequence {self.from_seq:,}"
        return f"sequences {self.from_seq:,} to {self.to_seq:,}"

    @property
    def counted(self) -> str:
        return f"{self.messages:,} message{'' if self.messages == 1 else 's'}"


def spans_of(rows: Sequence[ContentRow], group: Group) -> list[Span]:
    replicas: dict[str | None, Replica] = {each.name: each for each in group.all}
    spans: dict[tuple[object, ...], Span] = {}
    for row in rows:
        span = spans.setdefault((row.source, row.ledger_id, row.from_seq, row.to_seq), Span(row.source, []))
        span.copies.append(Copy(row, replicas.get(row.server)))
    return list(spans.values())


def extent_of(copies: Sequence[Copy]) -> Extent:
    """Each span counts once, however many replicas it is told of."""
    rows = [copy.row for copy in copies]
    messages = sum(count for _, count in {(row.from_seq, row.messages) for row in rows})
    return Extent(least(*(row.from_seq for row in rows)), greatest(*(row.to_seq for row in rows)), messages)


def servers_of(copies: Iterable[Copy]) -> list[str]:
    return sorted({copy.row.server for copy in copies if copy.row.server})
