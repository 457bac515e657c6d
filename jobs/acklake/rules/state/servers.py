"""Each server beside its past, and each capture as a whole."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from acklake.facts.backfill import is_backfill
from acklake.facts.flatten import Snapshot
from acklake.facts.numbers import MINUTE, SECOND, UNKNOWN, Instant, first_known, greatest
from acklake.facts.rows import ClusterFact, EventRow, ServerRow, WatchedRow
from acklake.rules.state.logged import Logged
from acklake.text.quantities import release

# A server, stream or replica that is not seen for this many captures (a week, at five minutes) is new when it returns.
FORGET_AFTER = 2016
# No rolling restart that waits for each server to be healthy starts two within this time.
TOO_CLOSE = 2 * SECOND
SETTLES_WITHIN = 2 * MINUTE
ORDERLY = ("clean_stop", "lame_duck")  # some versions announce no stop after lame duck
# A watcher takes this long to be sure that it was listening.
HEARD_WITHIN = 5 * SECOND
NOT_NEW = "its reply is no newer than the one before, as from a caching proxy"


class ServerPast(NamedTuple):
    name: str
    round: int = UNKNOWN
    server_id: str | None = None
    started_at: Instant = UNKNOWN
    restart_round: int = 0
    starting_for: int = 0
    silent_for: int = 0
    observed_at: Instant = UNKNOWN  # by its own clock
    answered_round: int = UNKNOWN
    answered_at: Instant = UNKNOWN
    down_round: int = UNKNOWN  # the last round in which it answered before its latest restart
    down_at: Instant = UNKNOWN
    stop_heard_at: Instant = UNKNOWN  # its latest orderly stop
    was_seen_down: bool = False
    logged_clean: bool | None = None  # what its log says of its latest restart


class Server:
    def __init__(self, now: ServerRow, past: ServerPast, round_: "Round") -> None:
        has_new_id = bool(now.server_id and past.server_id and now.server_id != past.server_id)
        self.is_back = has_new_id or now.started_at != past.started_at
        self.is_stale = (
            now.answered and now.observed_at <= past.observed_at and bool(now.server_id) and not self.is_back
        )
        observed_at = now.observed_at if now.answered else past.observed_at
        if self.is_stale:
            now = ServerRow(*now[:5], answered=False, error=NOT_NEW)
        self.now = now
        self.name = now.server
        self.is_jetstream = now.product == "jetstream"
        # So its restarts cannot be seen.
        self.is_pasted = bool(now.partial) and now.server_id is None and not round_.is_backfill
        self.release: int = (self.is_jetstream and release(now.version or "")) or UNKNOWN
        # It has not found the meta leader. Followers in NATS Streaming never name one.
        self.starting = bool(now.clustered and now.meta_leader is None and self.is_jetstream)
        self.starting_for = round_.streak(past.starting_for, self.starting)
        self.silent_for = round_.streak(past.silent_for, not now.answered)
        # The round that first saw its present process. 0 if no restart has been seen.
        self.restart_round = round_.number if self.is_back else past.restart_round
        self.down_round = first_known(past.answered_round, past.round) if self.is_back else past.down_round
        self.down_at = first_known(past.answered_at, round_.previous_at) if self.is_back else past.down_at
        self.has_just_restarted = self.restart_round > 0 and now.observed_at - now.started_at < SETTLES_WITHIN
        stops = [event.at for event in round_.events if event.kind in ORDERLY and event.server == self.name]
        stop_heard_at = greatest(past.stop_heard_at, *stops)
        self.logged_clean = past.logged_clean
        if self.is_back:
            self.logged_clean = round_.logged.was_clean(self.name, past.observed_at, now.started_at, now.observed_at)
        was_heard = stop_heard_at > self.down_at - TOO_CLOSE
        self.stopped_cleanly = was_heard if self.logged_clean is None else self.logged_clean
        self.was_seen_down = past.was_seen_down if not self.is_back else round_.had_no_quorum and past.silent_for > 0
        answered = (
            (round_.number, round_.snapshot.captured_at) if now.answered else (past.answered_round, past.answered_at)
        )
        self.remembered = ServerPast(
            *(self.name, round_.number, now.server_id or past.server_id, first_known(now.started_at, past.started_at)),
            *(self.restart_round, self.starting_for, self.silent_for, observed_at, *answered),
            *(self.down_round, self.down_at, stop_heard_at),
            was_seen_down=self.was_seen_down,
            logged_clean=self.logged_clean,
        )


class ClusterPast(NamedTuple):
    servers: tuple[ServerPast, ...] = ()
    no_meta_leader_for: int = 0
    captured_at: Instant = UNKNOWN


class Round:
    """One capture of a cluster. Its `number` is its place among the cluster's captures, from 1."""

    def __init__(
        self,
        snapshot: Snapshot,
        number: int,
        facts: Sequence[ClusterFact],
        past: ClusterPast,
        logged: Logged,
        *,
        stands_alone: bool,
    ) -> None:
        self.logged = logged
        self.snapshot, self.number, self.previous_at = snapshot, number, past.captured_at
        # Nothing before or after can confirm or clear what it shows, so the rules for a single capture apply.
        self.stands_alone = stands_alone
        rows = [row for row in facts if isinstance(row, ServerRow)]
        self.events = sorted((row for row in facts if isinstance(row, EventRow)), key=lambda row: row.at)
        self.watched = [row for row in facts if isinstance(row, WatchedRow)]
        # A watcher's captures come seconds apart after a restart, which is too soon for one to confirm another.
        is_unsettled = any(not row.answered or row.observed_at - row.started_at < SETTLES_WITHIN for row in rows)
        self.is_backfill = is_backfill(snapshot.capture_id)  # its servers were read up to a scrape interval apart
        is_hurried = self.is_backfill or (self.watched and is_unsettled)
        self.confirms = not (is_hurried and snapshot.captured_at - past.captured_at < MINUTE)
        were_silent = [each.silent_for > 0 for each in past.servers if each.round == number - 1]
        self.had_several = len(were_silent) > 1
        self.had_no_quorum = self.had_several and 2 * sum(were_silent) > len(were_silent)
        pasts = {each.name: each for each in past.servers}
        self.servers = {row.server: Server(row, pasts.get(row.server, ServerPast(row.server)), self) for row in rows}
        self._sum_up([server.now for server in self.servers.values()], past)

    def _sum_up(self, rows: Sequence[ServerRow], past: ClusterPast) -> None:
        self.answered = {row.server for row in rows if row.answered}
        self.silent = {row.server for row in rows if not row.answered}
        self.stale = {name for name, server in self.servers.items() if server.is_stale}
        # Those on which the absence of a stream means something.
        self.listing_all = {
            name for name, server in self.servers.items() if not (server.starting or server.now.partial)
        } & self.answered
        meta_size = greatest(*(row.meta_size for row in rows))
        self.size = greatest(len(rows), meta_size)
        self.has_meta_leader = any(row.meta_leader for row in rows)
        self.seen_whole = self.has_meta_leader and not self.silent and len(rows) >= meta_size
        is_leaderless = any(row.clustered for row in rows) and not self.has_meta_leader
        self.no_meta_leader_for = self.streak(past.no_meta_leader_for, is_leaderless)
        self.requests: dict[tuple[str | None, str | None], set[str]] = {}
        for event in (each for each in self.events if each.stream):
            self.requests.setdefault((event.account, event.stream), set()).add(event.kind)

    def streak(self, before: int, holds: bool) -> int:
        """For how many captures in a row a condition has held."""
        if not holds:
            return 0
        return before + 1 if self.confirms else max(before, 1)

    def down_with(self, server: Server) -> set[str]:
        """The servers that may have been down at one time with it, at its latest restart."""
        return {
            name
            for name, other in self.servers.items()
            if other.down_round < server.restart_round and server.down_round < other.restart_round
        }

    def sign_of_unclean_stop(self, names: Collection[str]) -> str | None:
        """Servers that lose power together take their neighbours' single replicas with them."""
        servers = [self.servers[name] for name in names]
        if any(server.logged_clean is False for server in servers):
            return "after an unclean stop"
        others = [(one, self.servers[name]) for one in servers for name in self.down_with(one) if name != one.name]
        if any(abs(one.now.started_at - other.now.started_at) < TOO_CLOSE for one, other in others):
            return "too close together for a rolling restart"
        if any(event.kind == "unclean_stop" and event.server in names for event in self.events):
            return "after an unclean stop"
        return "after most servers were down at once" if any(server.was_seen_down for server in servers) else None

    def heard_requests(self, accounts: Collection[str | None], since: Instant) -> bool:
        """A watcher has listened to the account's requests without a break, from then up to this capture."""
        spans = (span for span in self.watched if span.what == "requests" and span.account in accounts)
        until = self.snapshot.captured_at - HEARD_WITHIN
        return len(self.answered) == self.size and any(span.from_at <= since and span.to_at >= until for span in spans)

    def restarted_since(self, number: int) -> set[str]:
        """The servers whose restart was first seen in that round or later."""
        return {name for name, server in self.servers.items() if server.restart_round >= max(number, 1)}

    def remembered(self, past: ClusterPast) -> ClusterPast:
        absent = [each for each in past.servers if each.name not in self.servers and self.recalls(each.round)]
        servers = (*absent, *(server.remembered for server in self.servers.values()))
        return ClusterPast(servers, self.no_meta_leader_for, self.snapshot.captured_at)

    def recalls(self, number: int, rounds: int = FORGET_AFTER) -> bool:
        """Whether what was last seen in that round is still to be known in the next."""
        return self.number - number < rounds
