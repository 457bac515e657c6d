"""Each consumer's position on each replica, beside its own past."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from acklake.facts.backfill import is_backfill
from acklake.facts.numbers import UNKNOWN, Instant, greatest, in_order, known, least
from acklake.facts.rows import ConsumerRow
from acklake.rules.state.group import Group
from acklake.rules.state.replicas import Replica
from acklake.text.quantities import release

# Short, because ephemeral consumers come and go by the thousand.
FORGET_CONSUMER_AFTER = 288
FIRST_WITH_OWN_POSITION = release("2.10.25")  # before it a follower reports a stale one
FIRST_WITH_RESET = release("2.14.0")  # an operator can move a consumer back, which is a fall with no restart


class Progress(NamedTuple):
    delivered_seq: int = UNKNOWN
    deliveries: int = UNKNOWN
    ack_floor_seq: int = UNKNOWN
    acked_deliveries: int = UNKNOWN


class Floor(NamedTuple):
    ack_floor_seq: int = UNKNOWN
    acked_deliveries: int = UNKNOWN


class PositionPast(NamedTuple):
    consumer: str
    server: str
    round: int = UNKNOWN
    replica_first_round: int = UNKNOWN
    created: Instant = UNKNOWN
    observed_at: Instant = UNKNOWN
    starting: bool = False
    progress: Progress = Progress()
    peak: Floor = Floor()


class Position:
    def __init__(self, now: ConsumerRow, replica: Replica, past: PositionPast) -> None:
        self.now = now
        self.replica = replica
        self.progress = Progress(now.delivered_seq, now.deliveries, now.ack_floor_seq, now.acked_deliveries)
        self.leads = _leads(now, replica)
        self.server = (self.leads and now.leader) or now.server  # whose position it is
        self.restarted = replica.server.restart_round > past.round
        self.past = past = PositionPast(now.consumer, now.server) if self._starts_anew(past) else past
        self.was, self.peak = past.progress, past.peak
        # After a purge only the leader's floor moves, but nothing below the first message can be redelivered.
        self.floor = greatest(now.ack_floor_seq, replica.now.first_seq - 1)

    def _starts_anew(self, past: PositionPast) -> bool:
        now = self.now
        if self.replica.first_round != past.replica_first_round:
            return True
        if self.restarted:  # it then reports when it made its own store, which is before it was last observed
            return now.in_memory or now.created > greatest(past.created, past.observed_at)
        can_be_reset = self.replica.server.release >= FIRST_WITH_RESET or is_backfill(now.capture_id)
        return now.created != past.created or (can_be_reset and now.acked_deliveries < past.progress.acked_deliveries)

    @property
    def went_back(self) -> bool:
        now, peak = self.now, self.peak
        is_lower = self.floor < peak.ack_floor_seq and not self.floor >= self.replica.now.last_seq
        kept_its_acks = now.acked_deliveries >= peak.acked_deliveries
        return is_lower and known(now.ack_floor_seq) and not kept_its_acks and not self.replica.regressed

    @property
    def is_answerable(self) -> bool:
        """Its replica of the stream is in a state to be held against its position."""
        return not (self.replica.server.starting or self.replica.regressed or self.replica.is_filling)

    @property
    def is_running(self) -> bool:
        return not (self.restarted or self.replica.server.starting or self.now.leader is None)

    @property
    def stood_still(self) -> bool:
        now, was = self.now, self.was
        ran_through = self.past.round == self.replica.round - 1 and self.is_running and self.replica.was_running
        return now.delivered_seq == was.delivered_seq and now.ack_floor_seq == was.ack_floor_seq and ran_through

    @property
    def reached(self) -> Progress:
        """Where it stood at the capture before, and still stands."""
        return Progress(*map(least, self.progress, self.was)) if known(self.was.delivered_seq) else Progress()

    @property
    def is_beyond_the_end(self) -> bool:
        """One that was told to start in the future, and has delivered nothing, is where it should be."""
        now = self.now
        waits_for_its_start = now.deliveries == 0 and now.deliver_policy in (None, "by_start_sequence")
        return now.delivered_seq > self.replica.now.last_seq and not waits_for_its_start

    def remembered(self) -> PositionPast:
        now, replica = self.now, self.replica
        floor = Floor(now.ack_floor_seq, now.acked_deliveries)
        peak = floor if in_order(*floor) > in_order(*self.peak) else self.peak
        seen = (replica.round, replica.first_round, now.created, now.observed_at, replica.server.starting)
        return PositionPast(now.consumer, now.server, *seen, self.progress, peak)


def consumers_of(rows: Sequence[ConsumerRow], group: Group, pasts: Sequence[PositionPast]) -> dict[str, list[Position]]:
    """By consumer, the positions that have meaning."""
    replicas = {replica.name: replica for replica in group.replicas}
    past_of = {(past.consumer, past.server): past for past in pasts}
    consumers: dict[str, list[Position]] = {}
    for row in rows:
        if (replica := replicas.get(row.server)) and (_leads(row, replica) or _tells_own_position(replica)):
            past = past_of.get((row.consumer, row.server)) or PositionPast(row.consumer, row.server)
            consumers.setdefault(row.consumer, []).append(Position(row, replica, past))
    return consumers


def acked_by_all(consumers: Iterable[Sequence[Position]]) -> int:
    """How far every consumer has acknowledged."""
    return least(*(greatest(*(each.now.ack_floor_seq for each in copies)) for copies in consumers))


def _leads(row: ConsumerRow, replica: Replica) -> bool:
    # A consumer's info comes from its own leader, and is pasted beside the stream's, which another may lead.
    is_relayed = replica.is_pasted and replica.leads and any(peer.server == row.leader for peer in replica.now.peers)
    return row.leader == row.server or (row.leader is None and not replica.server.now.clustered) or is_relayed


def _tells_own_position(replica: Replica) -> bool:
    server = replica.server
    if known(server.release):
        return server.release >= FIRST_WITH_OWN_POSITION
    return known(server.now.sync_interval_s) or server.is_pasted
