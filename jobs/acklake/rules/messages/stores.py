"""Store folders: damaged files, copies that differ or are missing, and consumers ahead of their stream."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from acklake.facts.numbers import UNKNOWN, greatest, in_order, least
from acklake.rules.finding import AT_FAULT, CRITICAL, INFO, WARNING, Finding, cluster_rule, listed, stream_rule
from acklake.rules.messages.copies import Piece, pieces_of, wholeness
from acklake.rules.state.cluster import Cluster, lacks_a_store
from acklake.rules.state.replicas import Replica
from acklake.rules.state.spans import Extent
from acklake.rules.state.streams import Stream

PLACES_NAMED = 4
COPIED_AT_WORK = " A copy of a running server can look like this, so stop the server and copy it again."


@stream_rule("corrupt_record")
def corrupt_record(stream: Stream) -> Iterator[Finding]:
    """Bytes fail their checksum. Blind to the fields that no checksum covers, and to the numbers in `o.dat`."""
    for fault in _faults(stream, "corrupt_record"):
        yield fault.finding(f"{stream.name} has damaged bytes in {fault.places}")


@stream_rule("truncated_block")
def truncated_block(stream: Stream) -> Iterator[Finding]:
    """A block ends inside a record, or short of its index. With no index, a cut between two records is a gap."""
    for fault in _faults(stream, "truncated_block"):
        yield fault.finding(f"A block of {stream.name} is cut off, which takes {fault.places}")


@stream_rule("replica_divergence")
def unequal_copies(stream: Stream) -> Iterator[Finding]:
    """A copy is without messages, and no damage, removal or moment of stopping explains that."""
    for fault in _faults(stream, "replica_divergence"):
        if fault.servers:
            yield fault.finding(f"{stream.name} lacks {fault.places}, which retention does not explain")
        else:
            yield fault.finding(f"{stream.name} has removed {fault.places}, yet a copy with later messages has not")


class Fault:
    """All of a stream's pieces that fall under one rule."""

    def __init__(self, stream: Stream, faulty: Sequence[Piece], pieces: Sequence[Piece]) -> None:
        self._stream, self._faulty = stream, faulty
        self._whole, self._wholeness = wholeness(stream, pieces)
        self.servers = {piece.replica.name for piece in faulty if piece.row.state != "removed"}
        alike = defaultdict(list)
        for piece in faulty:
            alike[piece.row.messages == 0, piece.replica.name, piece.row.detail].append(piece)
        self._extents = {key: _extent(each) for key, each in alike.items()}

    @property
    def places(self) -> str:
        places = sorted(
            in_order(is_dead, server, extent.from_seq, _place(extent, server, detail))
            for (is_dead, server, detail), extent in self._extents.items()
        )
        more = f", and {len(places) - PLACES_NAMED} more" if len(places) > PLACES_NAMED else ""
        return ", ".join(place[-1] for place in places[:PLACES_NAMED]) + more

    def finding(self, statement: str) -> Finding:
        group, faulty, extents = self._stream.group, self._faulty, self._extents.values()
        is_proven = any(piece.is_proven for piece in faulty)
        messages = sum({piece.row.from_seq: piece.row.messages for piece in faulty}.values())
        on_none = any(piece.row.messages > 0 and not piece.suppliers for piece in faulty)
        doubt = COPIED_AT_WORK if all(piece.copying_explains for piece in faulty) else ""
        return Finding(
            CRITICAL if is_proven and messages else WARNING,
            f"{statement}; {self._wholeness}.{doubt}",
            proven=is_proven,
            servers=self.servers,
            trusted=self._whole,
            from_seq=least(*(extent.from_seq for extent in extents)),
            to_seq=greatest(*(extent.to_seq for extent in extents)),
            messages=messages or UNKNOWN,
            is_loss=is_proven and on_none and len(group.holders) >= group.num_replicas,
        )


def _faults(stream: Stream, rule: str) -> Iterator[Fault]:
    pieces = pieces_of(stream) if stream.store_reading else []
    if faulty := [piece for piece in pieces if piece.fault == rule]:
        yield Fault(stream, faulty, pieces)


def _extent(pieces: Sequence[Piece]) -> Extent:
    """The sequence 0 stands for damage outside the live messages."""
    rows = [piece.row for piece in pieces]
    first, last = min(row.from_seq for row in rows), max(row.to_seq for row in rows)
    return Extent(first or UNKNOWN, last or UNKNOWN, sum(row.messages for row in rows))


def _place(extent: Extent, server: str, detail: str | None) -> str:
    where = f"on {server} ({detail})" if detail else f"on {server}"
    if not extent.messages:
        return f"no known live message {where}"
    share = "" if extent.messages > extent.to_seq - extent.from_seq else f"{extent.messages:,} of the "
    return f"{share}{extent.in_words} {where}"


def _short_copies(stream: Stream) -> list[Replica]:
    return [each for each in stream.group.all if stream.store_reading and each.now.last_seq < stream.group.head]


@stream_rule("replica_stalled")
def copy_behind(stream: Stream) -> Iterator[Finding]:
    head = stream.group.head
    for copy in (each for each in _short_copies(stream) if each.now.last_seq > 0):
        summary = (
            f"{stream.name} on {AT_FAULT} ends before sequence {head:,}, as it would if its server was stopped first."
        )
        yield Finding(INFO, summary, proven=False, servers=[copy.name], from_seq=copy.now.last_seq + 1, to_seq=head)


@stream_rule("replica_divergence")
def copy_blank(stream: Stream) -> Iterator[Finding]:
    """A server may have been stopped first, but that does not leave its copy blank."""
    head = stream.group.head
    for copy in (each for each in _short_copies(stream) if each.now.last_seq == 0):
        summary = f"{stream.name} on {AT_FAULT} shows no sign of any message, while another copy has reached {head:,}."
        yield Finding(WARNING, summary, proven=False, servers=[copy.name], from_seq=1, to_seq=head)


@stream_rule("replica_missing")
def copy_missing(stream: Stream) -> Iterator[Finding]:
    """The files do not say which servers should have the stream."""
    if lacks_a_store(stream):
        group, given = stream.group, stream.round.answered
        yield Finding(
            WARNING,
            f"{stream.name} asks for {group.num_replicas} copies, and of the stores of {listed(given)} it is only in "
            f"those of {listed(group.holders)}. Unless the cluster has more servers, a copy is gone.",
            proven=False,
            servers=given - group.holders if len(given) == group.num_replicas else (),
        )


@cluster_rule("unobserved")
def copies_not_given(cluster: Cluster) -> Iterator[Finding]:
    """Once per capture, since one server's store is short of copies for every replicated stream."""
    if first := cluster.totals.first_short:
        others = cluster.totals.short_streams - 1
        yield Finding(
            WARNING,
            f"Only {first.copies} of the {first.num_replicas} copies of {first.name} could be read"
            f"{f', and too few of {others:,} more' if others else ''}, so nothing is known of the rest.",
        )


@stream_rule("consumer_ahead_of_stream")
def consumer_ahead_of_copies(stream: Stream) -> Iterator[Finding]:
    """A consumer is beyond the end of every copy, or has acknowledged past the end of its own while that was at rest.

    A consumer has a Raft group of its own, so on a server that was stopped at work it can be a little ahead.
    """
    for position in stream.positions if stream.store_reading else ():
        if position.is_beyond_the_end and not position.replica.leads:
            now, end = position.now, position.replica.now.last_seq
            if now.delivered_seq > stream.group.head:
                severity, reading = WARNING, "and no copy reaches that far, so new messages will be passed over"
            elif now.ack_floor_seq > end and was_at_rest(now.server, stream):
                severity, reading = WARNING, "so that copy seems to have gone backwards"
            else:
                severity, reading = INFO, "as it can be when a server is stopped at work. Another copy has the rest"
            doubt = COPIED_AT_WORK if severity > INFO and position.replica.now.was_at_work else ""
            yield Finding(
                severity,
                f"Consumer {now.consumer} is at sequence {now.delivered_seq:,} while {stream.name} ends at {end:,} on "
                f"{AT_FAULT}, {reading}.{doubt}",
                proven=False,
                consumer=now.consumer,
                servers=[now.server],
                from_seq=end + 1,
                to_seq=now.delivered_seq,
            )


def was_at_rest(server: str, stream: Stream) -> bool:
    rows = (copy.row for span in stream.spans if span.source == "store" for copy in span.copies)
    return any(row.server == server and row.state == "unreached" and row.detail for row in rows)
