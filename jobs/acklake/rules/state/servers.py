"""Each server beside its past, and each capture as a whole."""

from collections.abc import Sequence
from typing import NamedTuple

from acklake.facts.flatten import Snapshot
from acklake.facts.numbers import UNKNOWN, Instant, first_known, greatest
from acklake.facts.rows import ClusterFact, EventRow, ServerRow, WatchedRow
from acklake.text.quantities import release

# A server, stream or replica that is not seen for this many captures (a week, at five minutes) is new when it returns.
FORGET_AFTER = 2016


class ServerPast(NamedTuple):
    name: str
    round: int = UNKNOWN
    server_id: str | None = None
    started_at: Instant = UNKNOWN
    restart_round: int = 0
    starting_for: int = 0


class Server:
    def __init__(self, now: ServerRow, past: ServerPast, round_: int) -> None:
        self.now = now
        self.name = now.server
        self.is_jetstream = now.product == "jetstream"
        self.release: int = (self.is_jetstream and release(now.version or "")) or UNKNOWN
        # It has not found the meta leader. Followers in NATS Streaming never name one.
        self.starting = bool(now.clustered and now.meta_leader is None and self.is_jetstream)
        self.starting_for = past.starting_for + 1 if self.starting else 0
        has_new_id = bool(now.server_id and past.server_id and now.server_id != past.server_id)
        # The round that first saw its present process. 0 if no restart has been seen.
        self.restart_round = round_ if has_new_id or now.started_at != past.started_at else past.restart_round
        identity = (now.server_id or past.server_id, first_known(now.started_at, past.started_at))
        self.remembered = ServerPast(self.name, round_, *identity, self.restart_round, self.starting_for)


class ClusterPast(NamedTuple):
    servers: tuple[ServerPast, ...] = ()
    no_meta_leader_for: int = 0


class Round:
    """One capture of a cluster. Its `number` is its place among the cluster's captures, from 1."""

    def __init__(
        self, snapshot: Snapshot, number: int, facts: Sequence[ClusterFact], past: ClusterPast, *, stands_alone: bool
    ) -> None:
        self.snapshot = snapshot
        self.number = number
        rows = [row for row in facts if isinstance(row, ServerRow)]
        self.events = sorted((row for row in facts if isinstance(row, EventRow)), key=lambda row: row.at)
        self.watched = [row for row in facts if isinstance(row, WatchedRow)]
        # Nothing before or after can confirm or clear what it shows, so the rules for a single capture apply.
        self.stands_alone = stands_alone
        pasts = {each.name: each for each in past.servers}
        self.servers = {row.server: Server(row, pasts.get(row.server, ServerPast(row.server)), number) for row in rows}
        self.answered = {row.server for row in rows if row.answered}
        self.silent = {row.server for row in rows if not row.answered}
        # Those on which the absence of a stream means something.
        self.listing_all = {
            name for name, server in self.servers.items() if not (server.starting or server.now.partial)
        } & self.answered
        meta_size = greatest(*(row.meta_size for row in rows))
        self.size = greatest(len(rows), meta_size)
        self.has_meta_leader = any(row.meta_leader for row in rows)
        self.seen_whole = self.has_meta_leader and not self.silent and len(rows) >= meta_size
        is_leaderless = any(row.clustered for row in rows) and not self.has_meta_leader
        self.no_meta_leader_for = past.no_meta_leader_for + 1 if is_leaderless else 0

    def restarted_since(self, number: int) -> set[str]:
        """The servers whose restart was first seen in that round or later."""
        return {name for name, server in self.servers.items() if server.restart_round >= max(number, 1)}

    def remembered(self, past: ClusterPast) -> ClusterPast:
        absent = [each for each in past.servers if each.name not in self.servers and self.recalls(each.round)]
        return ClusterPast((*absent, *(server.remembered for server in self.servers.values())), self.no_meta_leader_for)

    def recalls(self, number: int, rounds: int = FORGET_AFTER) -> bool:
        """Whether what was last seen in that round is still to be known in the next."""
        return self.number - number < rounds
