"""A cluster as a whole in one capture: its servers, and what its streams add up to."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self

from acklake.facts.numbers import UNKNOWN, Instant, greatest, in_order, known, least
from acklake.facts.rows import ReadingRow
from acklake.rules.state.doubts import EVIDENCE_COMES_WITHIN, Doubt, Followed
from acklake.rules.state.policy import Protection
from acklake.rules.state.servers import Round
from acklake.rules.state.streams import Stream

WORST_STREAMS = 3


class AtRisk(NamedTuple):
    name: str
    messages: int


class Exposure(NamedTuple):
    """Of the streams that have a sync window and no budget."""

    streams: int = 0
    window_s: float = UNKNOWN
    messages: int = UNKNOWN
    worst: tuple[AtRisk, ...] = ()

    def plus(self, other: "Exposure") -> "Exposure":
        both = known(self.messages) and known(other.messages)
        messages = self.messages + other.messages if both else greatest(self.messages, other.messages)
        worst = sorted(self.worst + other.worst, key=lambda each: in_order(-each.messages, f"{each.name} "))
        window_s = greatest(self.window_s, other.window_s)
        return Exposure(self.streams + other.streams, window_s, messages, tuple(worst[:WORST_STREAMS]))


class Doubts(NamedTuple):
    """Of the streams whose acks a restart may have cost."""

    exposure: Exposure = Exposure()
    hosts: tuple[str, ...] = ()
    window_from: Instant = UNKNOWN
    window_to: Instant = UNKNOWN
    sign: str | None = None
    is_news: bool = False

    @classmethod
    def of(cls, stream: Stream, doubt: Doubt, is_news: bool) -> Self:
        exposure = Exposure(1, doubt.window_s, doubt.bound, (AtRisk(f"{stream.account}/{stream.name}", doubt.bound),))
        return cls(exposure, doubt.hosts, doubt.window_from, doubt.window_to, doubt.sign, is_news)

    def plus(self, other: "Doubts") -> "Doubts":
        if not other.hosts:
            return self
        return Doubts(
            self.exposure.plus(other.exposure),
            tuple(sorted({*self.hosts, *other.hosts})),
            least(self.window_from, other.window_from),
            greatest(self.window_to, other.window_to),
            max(self.sign or "", other.sign or "") or None,
            self.is_news or other.is_news,
        )


class ShortStream(NamedTuple):
    """One of which too few store folders were given."""

    name: str
    copies: int
    num_replicas: int


class Probed(NamedTuple):
    account: str
    failure: str | None
    cannot_work: bool  # what failed is more than one stream's request
    was_read: bool

    @classmethod
    def of(cls, row: ReadingRow) -> Self:
        if row.outcome != "failed":
            return cls(row.account, None, cannot_work=False, was_read=row.requests > 0)
        cannot_work = row.source in ("login", "canary") or (row.reason or "").startswith("the login lacks")
        return cls(row.account, row.reason, cannot_work, was_read=False)


class Totals(NamedTuple):
    """Streams are judged apart, on many executors, so these are added up in any order."""

    exposure: Exposure = Exposure()
    short_streams: int = 0
    first_short: ShortStream | None = None
    probed: tuple[Probed, ...] = ()  # one for each account
    recent_doubts: Doubts = Doubts()
    older_doubts: Doubts = Doubts()
    doubt_was_cleared: bool = False
    protections_met: tuple[int, ...] = ()

    @classmethod
    def of(cls, stream: Stream, followed: Followed) -> Self:
        exposure, health, group = Exposure(), stream.health, stream.group
        if health and not health.budget and (health.window_s > 0 or health.in_memory):
            at_risk = AtRisk(f"{stream.account}/{stream.name}", health.at_risk_bound)
            exposure = Exposure(1, health.window_s, health.at_risk_bound, (at_risk,))
        is_short = stream.store_reading and len(group.holders) < group.num_replicas and not lacks_a_store(stream)
        short = ShortStream(stream.name, len(group.holders), group.num_replicas) if is_short else None
        doubts = (Doubts(), Doubts())
        if doubt := followed.restarts.doubt:
            is_recent = doubt.sign or stream.round.snapshot.captured_at - doubt.arose_at < EVIDENCE_COMES_WITHIN
            own = Doubts.of(stream, doubt, followed.is_news)
            doubts = (own, Doubts()) if is_recent else (Doubts(), own)
        probed, met = (
            _by_account(map(Probed.of, stream.readings)),
            tuple(each.place for each in stream.policy.protections),
        )
        return cls(exposure, 1 if short else 0, short, probed, *doubts, followed.was_cleared, met)

    def plus(self, other: "Totals") -> "Totals":
        first_short = min(filter(None, (self.first_short, other.first_short)), default=None)
        probed = _by_account(self.probed + other.probed) if other.probed else self.probed
        return Totals(
            self.exposure.plus(other.exposure),
            self.short_streams + other.short_streams,
            first_short,
            probed,
            self.recent_doubts.plus(other.recent_doubts),
            self.older_doubts.plus(other.older_doubts),
            self.doubt_was_cleared or other.doubt_was_cleared,
            tuple({*self.protections_met, *other.protections_met}),
        )


class Cluster(NamedTuple):
    """What a rule on the whole cluster is given."""

    round: Round
    totals: Totals
    protections: Sequence[Protection]


def lacks_a_store(stream: Stream) -> bool:
    """Enough store folders were given and read, and too few of them have the stream."""
    was_read = stream.store_reading is not None and stream.store_reading.outcome == "read"
    return was_read and len(stream.group.holders) < stream.group.num_replicas <= len(stream.round.answered)


def _by_account(probed: Iterable[Probed]) -> tuple[Probed, ...]:
    accounts: dict[str, Probed] = {}
    for each in probed:
        seen = accounts.get(each.account, each)
        failure = min(filter(None, (seen.failure, each.failure)), default=None)
        cannot_work, was_read = seen.cannot_work or each.cannot_work, seen.was_read or each.was_read
        accounts[each.account] = Probed(each.account, failure, cannot_work, was_read)
    return tuple(accounts.values())
