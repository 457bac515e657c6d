"""A stream as a whole in one capture, also in one where no server lists it. This is what a rule is given."""

from dataclasses import dataclass, field
from typing import NamedTuple

from acklake.facts.numbers import UNKNOWN, Instant, first_known, greatest, known, least
from acklake.facts.rows import ConsumerRow, ContentRow, ReadingRow, ReplicaRow, SourceRow, TipRow
from acklake.rules.sight import Sight
from acklake.rules.state.group import Group
from acklake.rules.state.health import TRAIL_LENGTH, Budget, Health, Step
from acklake.rules.state.links import LinkPast, links_of
from acklake.rules.state.positions import FORGET_CONSUMER_AFTER, PositionPast, consumers_of
from acklake.rules.state.replicas import CREATED_SLACK, ReplicaPast
from acklake.rules.state.servers import Round
from acklake.rules.state.spans import spans_of


class Listing(NamedTuple):
    """A stream as it was when a server last listed it."""

    round: int = UNKNOWN
    hosts: tuple[str, ...] = ()
    storage: str | None = None
    first_seq: int = UNKNOWN
    last_seq: int = UNKNOWN
    messages: int = UNKNOWN


class StreamPast(NamedTuple):
    listing: Listing = Listing()
    first_round: int = UNKNOWN  # of this incarnation
    created: Instant = UNKNOWN  # as it was then, which names the incarnation in findings
    newest_created: Instant = UNKNOWN
    was_gone: bool = False
    absent: tuple[str, ...] = ()
    leaderless_for: int = 0
    strayed_for: int = 0
    trail: tuple[Step, ...] = ()
    replicas: tuple[ReplicaPast, ...] = ()
    positions: tuple[PositionPast, ...] = ()
    links: tuple[LinkPast, ...] = ()


@dataclass
class StreamFacts:
    """One capture's rows on a stream, and the replicas of the streams that it copies."""

    account: str
    account_id: str | None
    name: str
    replicas: list[ReplicaRow] = field(default_factory=list)
    consumers: list[ConsumerRow] = field(default_factory=list)
    sources: list[SourceRow] = field(default_factory=list)
    readings: list[ReadingRow] = field(default_factory=list)
    contents: list[ContentRow] = field(default_factory=list)
    tips: list[TipRow] = field(default_factory=list)
    origins: dict[str, list[ReplicaRow]] = field(default_factory=dict)

    def add(self, row: object) -> None:
        match row:
            case ReplicaRow() if row.stream != self.name:
                self.origins.setdefault(row.stream, []).append(row)
            case ReplicaRow():
                self.replicas.append(row)
            case ConsumerRow():
                self.consumers.append(row)
            case SourceRow():
                self.sources.append(row)
            case ReadingRow():
                self.readings.append(row)
            case ContentRow():
                self.contents.append(row)
            case TipRow():
                self.tips.append(row)


class Stream:
    def __init__(self, facts: StreamFacts, round_: Round, past: StreamPast, budget: Budget | None) -> None:
        self.account, self.name, self.round, self.past = facts.account, facts.name, round_, past
        self.account_id, self.readings = facts.account_id, facts.readings
        self.tips = sorted(facts.tips, key=lambda tip: (tip.at, tip.server))
        lost_anchors = {row.server for row in facts.contents if row.source == "anchor" and row.state == "replaced"}
        self.group = group = Group(facts.replicas, round_, past.replicas, lost_anchors)
        self.replicas = group.replicas
        self.listed = bool(group.replicas)
        self.store_reading = next((row for row in facts.readings if row.source == "store"), None)
        # Counters are weak evidence beside the messages themselves, which store folders give in full.
        self.unequal_pairs = [] if self.store_reading else group.unequal_pairs()
        self._find_hosts()
        self._find_incarnation()
        self.sight = group.sight(self.unequal_pairs) if self.listed and not self.absent else Sight.PARTIAL
        self.consumers = consumers_of(facts.consumers, group, past.positions)
        self.positions = [position for copies in self.consumers.values() for position in copies]
        self.links = links_of(facts.sources, group, facts.origins, round_, self.first_round, past.links)
        self.spans = spans_of(facts.contents, group)
        self.health = Health(group, self.trail, budget) if self.listed else None

    def _find_hosts(self) -> None:
        group, round_, before = self.group, self.round, self.past.listing
        self.is_streaming = any(each.server.now.product == "streaming" for each in self.replicas)
        # Every server of a NATS Streaming cluster holds every channel.
        self.hosts = round_.answered if self.is_streaming and group.clustered else group.members
        self.absent = (self.hosts & round_.listing_all) - group.holders
        self.listing = before
        if self.listed:
            tip = group.tip
            hosts = tuple(sorted(self.hosts))
            self.listing = Listing(round_.number, hosts, group.storage, tip.first_seq, tip.last_seq, tip.messages)
        last_hosts = set(self.listing.hosts)
        self.departed_hosts = last_hosts - round_.answered if round_.seen_whole else set()
        self.restarted_hosts = round_.restarted_since(before.round) & set(before.hosts)
        without_it = last_hosts & (round_.listing_all | self.departed_hosts)
        self.gone = not self.listed and 2 * len(without_it) > len(last_hosts)
        self.strays = [each.name for each in self.replicas if each.detached and not each.server.starting]

    def _find_incarnation(self) -> None:
        group, past = self.group, self.past
        self.newest_created = greatest(past.newest_created, group.created)
        self.made_anew = self.newest_created > past.newest_created + (CREATED_SLACK if self.restarted_hosts else 0)
        if self.made_anew or not known(past.first_round):
            created = first_known(group.created, least(*(each.now.created for each in self.replicas)))
            past = StreamPast(first_round=self.round.number, created=created)
        self.first_round, self.created = past.first_round, past.created
        is_leaderless = self.listed and group.is_replicated and group.leader is None
        self.leaderless_for = past.leaderless_for + 1 if is_leaderless else 0
        self.strayed_for = past.strayed_for + 1 if self.strays else 0
        self.trail = (*past.trail[1 - TRAIL_LENGTH :], Step(self.round.snapshot.captured_at, group.head))

    @property
    def acked_through(self) -> int:
        """How far every consumer has acknowledged."""
        return least(*(greatest(*(each.now.ack_floor_seq for each in copies)) for copies in self.consumers.values()))

    @property
    def delivered_through(self) -> int:
        """How far any consumer has been given messages."""
        return greatest(*(each.now.delivered_seq for each in self.positions))

    def remembered(self) -> StreamPast:
        round_, past = self.round, self.past
        if not round_.recalls(self.listing.round):
            return StreamPast()
        replicas = {each.server: each for each in past.replicas if round_.recalls(each.round)}
        replicas |= {each.name: each.remembered() for each in self.group.all}
        positions = {
            (each.consumer, each.server): each
            for each in (*past.positions, *(position.remembered() for position in self.positions))
            if round_.recalls(each.round, FORGET_CONSUMER_AFTER)
        }
        return StreamPast(
            listing=self.listing,
            first_round=self.first_round,
            created=self.created,
            newest_created=self.newest_created,
            was_gone=self.gone or (past.was_gone and not self.listed),
            absent=tuple(sorted(self.absent)),
            leaderless_for=self.leaderless_for,
            strayed_for=self.strayed_for,
            trail=self.trail,
            replicas=tuple(replicas.values()),
            positions=tuple(positions.values()),
            links=tuple(link.remembered for link in self.links),
        )
