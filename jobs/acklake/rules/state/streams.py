"""A stream as a whole in one capture, also in one where no server lists it. This is what a rule is given."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from acklake.facts.numbers import HOUR, UNKNOWN, Instant, first_known, greatest, known, least
from acklake.facts.rows import ConsumerRow, ContentRow, ReadingRow, ReplicaRow, SourceRow, TipRow
from acklake.rules.sight import Sight
from acklake.rules.state.deliveries import Consumer, ConsumerPast
from acklake.rules.state.gaps import Gap, gaps_of
from acklake.rules.state.group import Group
from acklake.rules.state.health import TRAIL_LENGTH, Health, Step
from acklake.rules.state.identity import CREATED_SLACK, carries_on
from acklake.rules.state.links import LinkPast, links_of
from acklake.rules.state.policy import Policy
from acklake.rules.state.positions import FORGET_CONSUMER_AFTER, PositionPast, acked_by_all, consumers_of
from acklake.rules.state.removals import unexplained_count
from acklake.rules.state.replicas import Replica, ReplicaPast
from acklake.rules.state.servers import Round
from acklake.rules.state.spans import spans_of
from acklake.rules.state.tips import Tips

FORGET_LEADERLESS_AFTER = 12  # captures without a consumer's leader, after which its deliveries are counted anew


class Listing(NamedTuple):
    """A stream as it was when a server last listed it."""

    round: int = UNKNOWN
    hosts: tuple[str, ...] = ()
    storage: str | None = None
    first_seq: int = UNKNOWN
    last_seq: int = UNKNOWN
    messages: int = UNKNOWN
    at: Instant = UNKNOWN
    clustered: bool = True
    raft_group: str | None = None
    num_replicas: int = UNKNOWN
    deny_delete: bool | None = None
    deny_purge: bool | None = None
    window_s: float = UNKNOWN
    at_risk_bound: int = UNKNOWN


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
    gaps: tuple[Gap, ...] = ()
    consumers: tuple[ConsumerPast, ...] = ()
    requests: tuple[str, ...] = ()  # the kinds that were heard with its last listing, or since
    was_heard: bool = False  # every request since its last listing would have been heard
    removed_by_request_at: Instant = UNKNOWN  # when messages last left a running replica against its retention
    compared_at: Instant = UNKNOWN  # or when it was first seen
    most_replicas: int = UNKNOWN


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
    def __init__(self, facts: StreamFacts, round_: Round, past: StreamPast, policy: Policy) -> None:
        self.account, self.account_id, self.name = facts.account, facts.account_id, facts.name
        self.round, self.past, self.policy, self.readings = round_, past, policy, facts.readings
        self.protection = next(iter(policy.protections), None)
        self.tips = sorted(facts.tips, key=lambda tip: (tip.at, tip.server))
        lost_anchors = {row.server for row in facts.contents if row.source == "anchor" and row.state == "replaced"}
        rows = [row for row in facts.replicas if row.server not in round_.stale]
        self.group = group = Group(rows, round_, past.replicas, lost_anchors, past.listing.hosts)
        self.replicas = group.replicas
        self.listed = bool(group.replicas)
        self.store_reading = next((row for row in facts.readings if row.source == "store"), None)
        # Counters are weak evidence beside the messages themselves, which store folders give in full.
        self.unequal_pairs = [] if self.store_reading else group.unequal_pairs()
        self._find_hosts()
        self._find_requests()
        self._find_rollback(facts.contents)
        kept = self._find_incarnation()
        self.consumers = consumers_of(facts.consumers, group, past.positions)
        self.positions = [position for copies in self.consumers.values() for position in copies]
        self.links = links_of(facts.sources, group, facts.origins, round_, self.first_round, past.links)
        self.spans = spans_of(facts.contents, group)
        self.health = Health(group, self.trail, next(iter(policy.budgets), None)) if self.listed else None
        self._measure(kept)

    def _find_hosts(self) -> None:
        group, round_, before = self.group, self.round, self.past.listing
        self.is_streaming = any(each.server.now.product == "streaming" for each in self.replicas)
        # Every server of a NATS Streaming cluster holds every channel.
        self.hosts = round_.answered if self.is_streaming and group.clustered else group.members
        self.absent = (self.hosts & round_.listing_all) - group.holders
        last_hosts = self.hosts if self.listed else set(before.hosts)
        # A server that was in no meta group, such as a leaf, has not left this one.
        self.departed_hosts = last_hosts - round_.answered if round_.seen_whole and before.clustered else set()
        self.restarted_hosts = round_.restarted_since(before.round) & set(before.hosts)
        without_it = last_hosts & (round_.listing_all | self.departed_hosts)
        self.gone = not self.listed and 2 * len(without_it) > len(last_hosts)
        self.strays = [each.name for each in self.replicas if each.detached and not each.server.starting]
        # A server that was down when the stream was deleted keeps its copy until it has caught up with the cluster.
        is_outvoted = 2 * len(self.absent) > len(self.hosts) and group.leader is None
        self.is_left_over = is_outvoted and all(each.server.has_just_restarted for each in self.replicas)

    def _find_requests(self) -> None:
        round_, past, accounts = self.round, self.past, {self.account, self.account_id}
        self.new_requests = {kind for name in accounts for kind in round_.requests.get((name, self.name), ())}
        self.requests = self.new_requests.union(past.requests)
        self.was_heard = past.was_heard and round_.heard_requests(accounts, round_.previous_at)

    def _find_rollback(self, contents: list[ContentRow]) -> None:
        starts = {server.now.server_id: server.now.started_at for server in self.round.servers.values() if self.tips}
        self.watched = tips = Tips(self.tips, self.group.tip, starts) if self.tips and self.listed else None
        self.rollback = None
        if tips and not (self.group.storage == "memory" and (tips.restarts or self.restarted_hosts)):
            rollback = tips.largest_rollback()
            self.rollback = rollback and rollback.with_anchors(contents, self.group.leader)
        for replica in self.replicas:
            if self.rollback and replica.name in self.rollback.lost_from:
                replica.note_rollback(self.rollback.to_seq)

    def is_told_by_tips(self, server: str | None, to_seq: int) -> bool:
        """A loss up to there is part of one that a watcher saw more of."""
        return bool(self.rollback and to_seq <= self.rollback.to_seq and server in (None, *self.rollback.lost_from))

    def _find_incarnation(self) -> StreamPast:
        """Gives the past that this incarnation has."""
        group, round_, past = self.group, self.round, self.past
        self.newest_created = greatest(past.newest_created, group.created)
        is_newer = self.newest_created > past.newest_created + (CREATED_SLACK if self.restarted_hosts else 0)
        is_restored = any(each.is_restored for each in group.attached)
        self.made_anew = is_restored or (is_newer and not any(map(self._carries_on, group.attached)))
        if round_.is_backfill and group.head < past.listing.last_seq:
            self.made_anew |= not any(known(each.past.round) for each in self.replicas)
        if self.made_anew or not known(past.first_round):
            created = first_known(group.created, least(*(each.now.created for each in self.replicas)))
            past = StreamPast(first_round=round_.number, created=created)
        self.first_round, self.created = past.first_round, past.created
        # Each change in the number of replicas begins with a moment in no Raft group.
        self.is_rescaled = is_rescaled = group.num_replicas != past.listing.num_replicas
        is_leaderless = self.listed and group.is_replicated and group.leader is None and not self.is_left_over
        self.leaderless_for = round_.streak(0 if is_rescaled else past.leaderless_for, is_leaderless)
        self.strayed_for = round_.streak(0 if is_rescaled or self.is_left_over else past.strayed_for, bool(self.strays))
        self.trail = (*past.trail[1 - TRAIL_LENGTH :], Step(round_.snapshot.captured_at, group.head))
        self.most_replicas = greatest(past.most_replicas, group.num_replicas)
        return past

    def _carries_on(self, replica: Replica) -> bool:
        before = self.past.listing
        return known(replica.past.round) or carries_on(replica.now, before.raft_group, before.last_seq, before.at)

    def _measure(self, past: StreamPast) -> None:
        group, now = self.group, self.round.snapshot.captured_at
        is_compared = bool(self.unequal_pairs or past.gaps or len(group.attached) < len(group.replicas))
        copies = list(self.consumers.values())
        self.is_pruned = now - self.past.removed_by_request_at < HOUR
        is_compared &= not self.store_reading
        self.gaps = gaps_of(group, copies, past.gaps, is_pruned=self.is_pruned) if is_compared else []
        self.sight = group.sight(self.unequal_pairs) if self.listed and not self.absent else Sight.PARTIAL
        self.sight = min(self.sight, Sight.WHOLE) if self.gaps else self.sight
        self.compared_at = now if self.sight >= Sight.COMPARED else first_known(past.compared_at, now)
        counts = {each.name: unexplained_count(each, self.delivered_through) for each in self.replicas}
        self.removals = {name: count for name, count in counts.items() if count > 0}
        self._consumer_pasts = {
            each.name: each for each in past.consumers if self.round.recalls(each.round, FORGET_LEADERLESS_AFTER)
        }
        leaders = {each.now.consumer: each for each in self.positions if each.leads and each.is_answerable}
        self.deliveries = [
            Consumer(leader, group, past.gaps, self._consumer_pasts.get(name) or ConsumerPast(name), now)
            for name, leader in leaders.items()
        ]

    def expired_for(self, consumer: Consumer) -> int:
        """How many messages a limit has removed since the capture before, that a durable consumer was still owed."""
        replica = consumer.replica
        if (
            not (consumer.gone_unread and consumer.now.is_durable)
            or consumer.skipped
            or "purge_requested" in self.requests
        ):
            return 0
        # A purge moves consumers on, and a limit leaves them behind.
        is_left_behind = consumer.now.delivered_seq + 1 < replica.now.first_seq
        could_trim = replica.retention.may_have_trimmed(replica.now, replica.was.first_ts)
        return (
            consumer.gone_unread if could_trim and (is_left_behind or replica.retention.is_trimming(replica.now)) else 0
        )

    @property
    def acked_through(self) -> int:
        return acked_by_all(self.consumers.values())

    @cached_property
    def delivered_through(self) -> int:
        """How far any consumer has been given messages."""
        return greatest(*(each.now.delivered_seq for each in self.positions))

    def remembered(self) -> StreamPast:
        round_, past = self.round, self.past
        listing = self._listing()
        if not round_.recalls(listing.round):
            return StreamPast()
        replicas = {each.server: each for each in past.replicas if round_.recalls(each.round)}
        replicas |= {each.name: each.remembered() for each in self.group.all}
        positions = {
            (each.consumer, each.server): each
            for each in (*past.positions, *(position.remembered() for position in self.positions))
            if round_.recalls(each.round, FORGET_CONSUMER_AFTER)
        }
        consumers = {each.now.consumer: each.remembered(self.expired_for(each)) for each in self.deliveries}
        requests = self.new_requests if self.listed and not self.is_left_over else self.requests
        was_asked = any(each.name in self.removals and not each.restarted for each in self.replicas)
        return StreamPast(
            listing=listing,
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
            gaps=tuple(self.gaps),
            consumers=tuple((self._consumer_pasts | consumers).values()),
            requests=tuple(sorted(requests - {"delete_requested"} if self.made_anew else requests)),
            was_heard=self.listed or self.was_heard,
            removed_by_request_at=round_.snapshot.captured_at if was_asked else past.removed_by_request_at,
            compared_at=self.compared_at,
            most_replicas=self.most_replicas,
        )

    def _listing(self) -> Listing:
        if not self.health:
            return self.past.listing
        group, tip, health = self.group, self.group.tip, self.health
        return Listing(
            *(self.round.number, tuple(sorted(self.hosts)), group.storage, tip.first_seq, tip.last_seq, tip.messages),
            *(self.round.snapshot.captured_at, group.clustered, tip.raft_group, group.num_replicas),
            *(tip.deny_delete, tip.deny_purge, health.window_s, health.at_risk_bound),
        )
