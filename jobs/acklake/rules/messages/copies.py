"""What is wrong with each copy in a set of store folders, and which copies are whole.

Servers are never stopped at the same instant. So a copy may lack the newest messages, and may keep what a peer has
since removed. But under limits retention every removal except expiry is an entry in the stream's own log, which a
copy with a later message has applied.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

from acklake.facts.numbers import UNKNOWN, greatest, known
from acklake.facts.rows import ContentRow
from acklake.rules.state.replicas import Replica
from acklake.rules.state.streams import Stream

DAMAGE = {"corrupt": "corrupt_record", "cut_off": "truncated_block"}


@dataclass
class Piece:
    """One copy's part of a span."""

    row: ContentRow
    replica: Replica
    fault: str | None = None  # the rule that it falls under
    is_proven: bool = True
    copying_explains: bool = False
    suppliers: frozenset[str] = frozenset()  # the copies that can supply the span

    @property
    def is_indexed(self) -> bool:
        """It lacks messages that its own index lists."""
        return self.row.state == "lacking" and self.row.detail is not None

    @property
    def is_kept(self) -> bool:
        return self.row.state == "held" or self.row.state in DAMAGE


def pieces_of(stream: Stream) -> list[Piece]:
    spans: dict[int, list[Piece]] = {}
    for row, replica in (copy for span in stream.spans if span.source == "store" for copy in span.copies):
        if replica:
            spans.setdefault(row.from_seq, []).append(Piece(row, replica))
    pieces = [piece for span in spans.values() for piece in span]
    marred = {piece.replica.name for piece in pieces if piece.row.state in (*DAMAGE, "lacking")}
    lacked: Counter[str] = Counter()
    for piece in pieces:
        lacked[piece.replica.name] += piece.row.messages if piece.row.state == "lacking" else 0
    held_to = {piece.replica.name: piece.row.to_seq for piece in sorted(pieces, key=_end) if piece.row.state == "held"}
    for span in spans.values():
        for piece in span:
            if piece.row.state in DAMAGE:
                piece.fault = DAMAGE[piece.row.state]
            elif piece.row.state == "lacking":
                _judge_gap(piece, span, lacked[piece.replica.name])
            elif piece.row.state == "removed" and _is_overtaken(piece, span, marred):
                piece.fault, piece.is_proven = "replica_divergence", False
            if piece.fault and _copying_explains(piece, span, held_to.get(piece.replica.name, 0)):
                piece.is_proven, piece.copying_explains = False, True
        suppliers = frozenset(piece.replica.name for piece in span if _can_supply(piece))
        for piece in span:
            piece.suppliers = suppliers
    return pieces


def _end(piece: Piece) -> int:
    return piece.row.to_seq


def _copying_explains(piece: Piece, span: Sequence[Piece], held_to: int) -> bool:
    """The files of a running server are copied at different moments. So its last block can end early, and a block can
    be gone while the writes that emptied it are not in the copy."""
    row, now, retention = piece.row, piece.replica.now, piece.replica.retention
    is_the_end = row.state in ("cut_off", "lacking") and row.from_seq > held_to
    is_at_a_limit = any(retention.may_have_trimmed(each.replica.now, UNKNOWN) for each in span)
    is_removable = retention.removes_all_the_time or (is_at_a_limit and row.to_seq < now.first_seq)
    return bool(now.was_at_work) and (is_the_end or (row.state == "lacking" and is_removable))


def _judge_gap(piece: Piece, span: Sequence[Piece], lacked: int) -> None:
    now, retention = piece.replica.now, piece.replica.retention
    keepers = sum(each.is_kept for each in span)
    if piece.is_indexed:
        piece.fault, piece.is_proven = "replica_divergence", keepers > 0
        return
    reach = greatest(*(each.replica.now.last_seq for each in span if each.is_kept or each.is_indexed))
    most_keep = 2 * keepers > now.num_replicas
    # A copy that is ahead can have removed one message for each that it alone has, or have begun a purge.
    if retention.removes_in_log_order and (reach >= now.last_seq or (most_keep and lacked > now.last_seq - reach)):
        may_have_expired = known(retention.max_age_s) and piece.row.to_seq < now.first_seq
        piece.fault = "replica_divergence"
        piece.is_proven = not may_have_expired and (reach > now.last_seq or (most_keep and reach == now.last_seq))


def _is_overtaken(piece: Piece, span: Sequence[Piece], marred: set[str]) -> bool:
    """It has removed what a copy with later messages keeps. A copy that lost tombstones only seems to keep it."""
    now, retention = piece.replica.now, piece.replica.retention
    keepers = [each.replica for each in span if each.row.state == "held" and each.replica.name not in marred]
    by_a_limit = retention.trims_subjects or (retention.trims_the_front and piece.row.to_seq < now.first_seq)
    is_passed = any(keeper.now.last_seq > now.last_seq for keeper in keepers)
    return retention.removes_in_log_order and is_passed and not by_a_limit


def _can_supply(piece: Piece) -> bool:
    return piece.row.state != "unreached" and (piece.fault is None or piece.row.state == "removed")


def wholeness(stream: Stream, pieces: Sequence[Piece]) -> tuple[list[str], str]:
    """The copies with no damage and every message that any copy has or should have, and a sentence on that."""
    has_versions = any(span.has_versions for span in stream.spans if span.source == "store")
    if has_versions or any(piece.fault and piece.row.state == "removed" for piece in pieces):
        return [], "the copies disagree, so which is whole cannot be told"
    copies = sorted(stream.group.holders)
    needs = {piece.suppliers for piece in pieces if piece.row.messages > 0}
    complete = [copy for copy in copies if all(copy in suppliers for suppliers in needs)]
    faulty = {piece.replica.name for piece in pieces if piece.fault}
    if whole := [copy for copy in complete if copy not in faulty]:
        return whole, f"{_names(whole)} {'is' if len(whole) == 1 else 'are'} whole"
    if complete:
        return [], f"every known message is intact on {_names(complete)}"
    if len(copies) == 1:
        return [], "no other copy was given"
    if nowhere := sum({piece.row.from_seq: piece.row.messages for piece in pieces if not piece.suppliers}.values()):
        lost = "1 message is" if nowhere == 1 else f"{nowhere:,} messages are"
        return [], f"no copy is whole, nor are they together: {lost} intact on none"
    pairs = (pair for pair in combinations(copies, 2) if all(suppliers.intersection(pair) for suppliers in needs))
    together = next(pairs, None) or sorted(frozenset().union(*needs))
    return [], f"no copy is whole, but {_names(together)} together are"


def _names(servers: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(servers[:-1]), *servers[-1:]]))
