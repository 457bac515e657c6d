"""Each mirror or source of a stream, beside its origin and its own past."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from acklake.facts.numbers import UNKNOWN, first_known
from acklake.facts.rows import ReplicaRow, SourceRow
from acklake.rules.state.group import Group
from acklake.rules.state.servers import Round


class LinkPast(NamedTuple):
    """Of the round before, and no older. A new leader connects anew, so each leader has a past of its own."""

    key: tuple[str | None, ...]
    stream_first_round: int = UNKNOWN
    copied: int = UNKNOWN
    position: int = UNKNOWN
    origin_seq: int = UNKNOWN
    origin_seq_at_rest: int = UNKNOWN
    still_for: int = 0
    lagging_for: int = 0
    failing_for: int = 0


class Link:
    """`origin` is the origin's furthest replica, where that is in the same account and was seen whole."""

    def __init__(
        self, now: SourceRow, copied: int, origin: ReplicaRow | None, first_round: int, past: LinkPast
    ) -> None:
        self.now, self.copied, self.origin, self.past = now, copied, origin, past
        self.origin_seq: int = origin.last_seq if origin else UNKNOWN
        is_still = copied == past.copied and not _differ(now.position, past.position)
        self.still_for = past.still_for + 1 if is_still and first_round == past.stream_first_round else 0
        self.lagging_for = past.lagging_for + 1 if now.lag > 0 else 0
        self.failing_for = past.failing_for + 1 if now.error is not None else 0
        # The copy may have been read after its origin, so the origin's place counts from a capture later.
        at_rest = self.origin_seq if self.still_for == 1 else UNKNOWN
        self.origin_seq_at_rest = first_known(at_rest, past.origin_seq_at_rest)
        places = (copied, now.position, self.origin_seq, self.origin_seq_at_rest)
        self.remembered = LinkPast(past.key, first_round, *places, self.still_for, self.lagging_for, self.failing_for)


def links_of(
    rows: Sequence[SourceRow],
    group: Group,
    origins: Mapping[str, Sequence[ReplicaRow]],
    round_: Round,
    first_round: int,
    pasts: Sequence[LinkPast],
) -> list[Link]:
    past_of = {past.key: past for past in pasts}
    links = []
    for row in rows:
        if group.replicas and group.leader in (None, row.server):
            origin = Group(origins.get(row.origin, ()) if _may_be_here(row, round_) else (), round_)
            tip = origin.tip if origin.replicas and origin.all_seen and not origin.unready else None
            key = (row.origin, row.external_api, row.filter, row.server)
            links.append(Link(row, group.tip.last_seq, tip, first_round, past_of.get(key) or LinkPast(key)))
    return links


def _may_be_here(row: SourceRow, round_: Round) -> bool:
    """An external origin is in another account or domain, unless its info was pasted beside that of its copy."""
    return row.external_api is None or bool(round_.servers[row.server].now.partial)


def _differ(number: int, other: int) -> bool:
    """Older servers tell no position, and then it has not moved."""
    return number is not other and not number == other  # noqa: SIM201
