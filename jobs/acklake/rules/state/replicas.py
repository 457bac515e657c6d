"""Each replica beside its own past.

Replicas are never read at the same instant, so equal counters cannot be asked for. But `last_seq`, `first_seq` and
`removed` only grow on a sound replica. What it had `reached` at the capture before and still has, its peers should have
reached by now.
"""

from typing import NamedTuple

from acklake.facts.numbers import MINUTE, UNKNOWN, Instant, first_known, greatest, in_order, known
from acklake.facts.retention import Retention
from acklake.facts.rows import ReplicaRow
from acklake.rules.state.identity import CREATED_SLACK, carries_on
from acklake.rules.state.servers import Round
from acklake.text.quantities import release

# Before it, all that shows a stream was made again is a fall with no restart.
FIRST_WITH_CREATED = release("2.9.10")
# A new copy can wait this long for its first messages.
FILLS_WITHIN = MINUTE


class Counters(NamedTuple):
    observed_at: Instant = UNKNOWN
    first_seq: int = UNKNOWN
    last_seq: int = UNKNOWN
    messages: int = UNKNOWN
    bytes: int = UNKNOWN
    num_deleted: int = UNKNOWN
    num_subjects: int = UNKNOWN
    first_ts: Instant = UNKNOWN

    @property
    def removed(self) -> int:
        return self.last_seq - self.messages


class Peak(NamedTuple):
    """A replica as it stood at its highest last sequence."""

    last_seq: int = UNKNOWN
    last_ts: Instant = UNKNOWN
    first_seq: int = UNKNOWN
    messages: int = UNKNOWN


class Fall(NamedTuple):
    from_seq: int = UNKNOWN
    to_seq: int = UNKNOWN


class ReplicaPast(NamedTuple):
    """With its defaults, no past at all. A past ends when the stream is made anew or a restart empties its memory."""

    server: str
    round: int = UNKNOWN
    first_round: int = UNKNOWN
    created: Instant = UNKNOWN
    starting: bool = False
    counters: Counters = Counters()
    peak: Peak = Peak()
    fall: Fall = Fall()  # the latest of its last sequence
    shed_at_restart: bool | None = None  # whether its latest removal came with a restart
    regressed_round: int = UNKNOWN
    regained: bool = False  # removed messages came back at a restart
    rewritten: bool = False  # sequences were given to other messages
    rewritten_to: int = UNKNOWN
    stuck_for: int = 0
    holed_for: int = 0
    gapless_for: int = 0
    holed_at_restart: bool = False  # its holes opened at a restart
    raft_group: str | None = None
    joined_at: Instant = UNKNOWN  # when it was seen to be made as a new copy
    still_since: Instant = UNKNOWN  # it has run since then, and removed nothing


class Replica:
    """`now` is this capture's row, and `was` the counters at its previous one."""

    def __init__(self, now: ReplicaRow, round_: Round, past: ReplicaPast, *, joins: bool = False) -> None:
        """`joins` says that the stream is known, and that this server was not among its hosts."""
        self.now = now
        self.name = now.server
        self.round, self._round = round_.number, round_
        self.server = server = round_.servers[now.server]
        self.retention = Retention.of(now)
        self.is_pasted = server.is_pasted
        # With no Raft node attached, a server names itself leader, lists no peers, and may misreport `created`.
        self.detached = bool(
            server.now.clustered and server.is_jetstream and not now.peers and (now.num_replicas > 1 or server.starting)
        )
        self.leads = not self.detached and (now.leader == self.name or (now.leader is None and now.num_replicas == 1))
        self.restarted = server.restart_round > past.round
        self.created = past.created if self.detached else first_known(now.created, past.created)
        self.is_regrouped = is_regrouped = bool(
            now.raft_group and past.raft_group and now.raft_group != past.raft_group
        )
        # The server that takes in an older backup keeps its `created`. No scaling or move takes a leader back.
        went_back = now.last_seq < past.counters.last_seq or (
            now.last_seq == past.counters.last_seq == past.peak.last_seq and now.last_ts > past.peak.last_ts
        )
        self.is_restored = is_regrouped and self.leads and went_back
        self.made_anew = self.is_restored or self._is_made_anew(past)
        self.lost_its_memory = now.storage == "memory" and self.restarted
        self.last_seq_before = past.counters.last_seq
        # Scaling down and up gives the stream another Raft group, in which the followers are filled anew.
        is_new_copy = joins or self.made_anew or (is_regrouped and not (self.leads or self.restarted))
        self.joined_at = round_.snapshot.captured_at if is_new_copy else past.joined_at
        self.is_filling = round_.snapshot.captured_at - self.joined_at < FILLS_WITHIN
        self._beside(ReplicaPast(self.name) if is_new_copy or self.lost_its_memory else past)

    def _is_made_anew(self, past: ReplicaPast) -> bool:
        now, was = self.now, past.counters
        if self._round.is_backfill:
            return now.last_seq < (past.peak if self.is_regrouped else was).last_seq and not self._is_the_same(past)
        if abs(self.created - past.created) > CREATED_SLACK or (self.created > past.created and not self.restarted):
            return not carries_on(now, past.raft_group, was.last_seq, was.observed_at)
        # NATS Streaming tells no creation time either.
        is_undated = not known(now.created) and (
            self.server.release < FIRST_WITH_CREATED or not self.server.is_jetstream
        )
        return is_undated and now.last_seq < was.last_seq and not self.restarted

    def _is_the_same(self, past: ReplicaPast) -> bool:
        """Metrics tell no creation time. A stream that is made again has a new Raft group, if it is replicated."""
        now = self.now
        kept_its_group = now.raft_group == past.raft_group and now.num_replicas > 1 and now.storage == "file"
        return kept_its_group or (self.restarted and not self.is_regrouped)

    def _beside(self, past: ReplicaPast) -> None:
        now, was = self.now, past.counters
        self.past, self.was, self.peak = past, was, past.peak
        self.first_round = first_known(past.first_round, self.round)
        self.regressed = now.last_seq < past.peak.last_seq
        self.had_regressed = not self.regressed and past.regressed_round == self.round - 1
        self.ran_through = past.round == self.round - 1 and not self.restarted and self._round.confirms
        self.ran_through &= not (self._round.is_backfill and now.observed_at == was.observed_at)
        is_still = now.removed == was.removed and not (self.restarted or self.server.starting or past.starting)
        self.still_since = past.still_since if is_still else now.observed_at
        # Only a server that was up and in the cluster at two captures in a row can be said to have stood still.
        self.was_running = self.ran_through and not self.server.starting and not past.starting
        self.reached_last_seq = _reached(now.last_seq, was.last_seq)
        self.reached_first_seq = _reached(now.first_seq, was.first_seq)
        self.reached_removed = _reached(now.removed, was.removed)
        self.fall = Fall(was.last_seq, now.last_seq) if now.last_seq < was.last_seq else past.fall
        self.shed_at_restart = self.restarted if now.removed > was.removed else past.shed_at_restart
        self.regained = past.regained or (now.removed < was.removed and self.restarted and not self.regressed)
        self.holed_for = past.holed_for + 1 if 0 < now.num_deleted == was.num_deleted else 0
        self.holed_at_restart = now.num_deleted > 0 and (
            past.holed_at_restart or (was.num_deleted == 0 and self.restarted)
        )
        self.gapless_for = past.gapless_for + 1 if 0 == now.num_deleted == was.num_deleted else 0

    def meet_peers(self, *, peers_reached: int, shares_its_tip: bool, lost_an_anchor: bool) -> None:
        """Work out what depends on the other replicas of the capture."""
        now, past = self.now, self.past
        self.behind = now.last_seq < peers_reached
        # The newest message is held where there are no gaps. Elsewhere `last_ts` can be a replica's own stamp on a
        # skipped sequence, which no peer shares.
        is_vouched = now.retention == "limits" and not now.is_mirror and (shares_its_tip or now.num_replicas == 1)
        self.tip_is_message = now.messages > 0 and (now.num_deleted == 0 or is_vouched)
        self.reused = self._has_another_tip() or self._has_another_front()
        was_rewritten = self.reused or lost_an_anchor
        self.rewritten = past.rewritten or was_rewritten
        self.rewritten_to = first_known(self.peak.last_seq, past.rewritten_to) if was_rewritten else past.rewritten_to
        stands_short = (self.behind or self.regressed) and now.last_seq == self.was.last_seq and self.ran_through
        self.stuck_for = past.stuck_for + 1 if stands_short else 0
        self.stuck = self.stuck_for >= (1 if self.was_running else 2) and not self.is_filling

    def fell_with(self, other: "Replica") -> bool:
        """In metrics it is read seconds after the other, so new writes may have taken it past where both fell from."""
        overlaps = self.fall.from_seq > other.fall.to_seq and self.fall.to_seq < other.fall.from_seq
        return self._round.is_backfill and overlaps

    def may_have_fallen_with(self, other: "Replica") -> bool:
        """That can be so before its first sample."""
        return self.fell_with(other) or (
            self._round.is_backfill and self.server.restart_round > other.server.down_round
        )

    def note_rollback(self, to_seq: int) -> None:
        """A watcher saw it lose messages that no capture did."""
        self.rewritten, self.rewritten_to = True, greatest(self.rewritten_to, to_seq)

    def _has_another_tip(self) -> bool:
        return self.tip_is_message and self.now.last_seq <= self.peak.last_seq and self.now.last_ts > self.peak.last_ts

    def _has_another_front(self) -> bool:
        """Its first message is under a sequence that it had used, and was written since."""
        now = self.now
        is_newer = known(self.peak.last_ts) and now.first_ts > greatest(self.was.observed_at, self.peak.last_ts)
        is_reused = now.messages > 0 and now.first_seq <= self.was.last_seq
        return self.restarted and is_reused and is_newer and not now.is_mirror

    def remembered(self) -> ReplicaPast:
        now = self.now
        peak = Peak(now.last_seq, now.last_ts, now.first_seq, now.messages)
        return ReplicaPast(
            server=self.name,
            round=self.round,
            first_round=self.first_round,
            created=self.created,
            starting=self.server.starting,
            counters=Counters(*(getattr(now, name) for name in Counters._fields)),
            peak=peak if known(now.last_seq) and in_order(*peak) > in_order(*self.peak) else self.peak,
            fall=self.fall,
            shed_at_restart=self.shed_at_restart,
            regressed_round=self.round if self.regressed else self.past.regressed_round,
            regained=self.regained,
            rewritten=self.rewritten,
            rewritten_to=self.rewritten_to,
            stuck_for=self.stuck_for,
            holed_for=self.holed_for,
            gapless_for=self.gapless_for,
            holed_at_restart=self.holed_at_restart,
            raft_group=now.raft_group or self.past.raft_group,
            joined_at=self.joined_at,
            still_since=self.still_since if self._round.is_backfill else UNKNOWN,
        )


def _reached(now: int, before: int) -> int:
    return min(now, before) if known(now) and known(before) else UNKNOWN
