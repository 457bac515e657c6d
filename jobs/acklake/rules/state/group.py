"""A stream's replicas in one capture, beside each other."""

from collections import Counter
from collections.abc import Collection, Sequence
from functools import cached_property
from itertools import permutations

from acklake.facts.numbers import UNKNOWN, greatest, in_order, known, least
from acklake.facts.rows import Peer, ReplicaRow
from acklake.rules.sight import Sight
from acklake.rules.state.identity import supersedes
from acklake.rules.state.replicas import Replica, ReplicaPast
from acklake.rules.state.servers import Round

Pair = tuple[Replica, Replica]


class Group:
    """It is empty where no server lists the stream. In `lost_anchors`, None stands for a leader with no name."""

    def __init__(
        self,
        rows: Sequence[ReplicaRow],
        round_: Round,
        pasts: Sequence[ReplicaPast] = (),
        lost_anchors: Collection[str | None] = (),
        hosts_before: Collection[str] = (),
    ) -> None:
        past_of = {past.server: past for past in pasts}
        joining = {row.server for row in rows} - set(hosts_before) if hosts_before else set()
        if round_.is_backfill:  # metrics name no host that is starting, or has long been down
            joining -= past_of.keys()
        self.all = [
            Replica(row, round_, past_of.get(row.server) or ReplicaPast(row.server), joins=row.server in joining)
            for row in rows
        ]
        self.created = greatest(*(each.now.created for each in self.all if not each.detached))
        newest = [each.now for each in self.all if each.now.created == self.created and not each.detached]
        self.replicas = [each for each in self.all if each.detached or not (newest and supersedes(newest[0], each.now))]
        self.attached = [each for each in self.replicas if not each.detached]
        self.holders = {each.name for each in self.replicas}
        self.head = greatest(*(each.now.last_seq for each in self.replicas))
        self.num_replicas = least(*(each.now.num_replicas for each in self.replicas))
        self.storage = max((each.now.storage or "" for each in self.replicas), default="") or None
        self.clustered = any(each.server.now.clustered for each in self.replicas)
        self.unready = any(each.detached or each.server.starting for each in self.replicas)
        if round_.is_backfill:
            self._depose_the_self_named()
        self._find_members()

        reached = greatest(*(each.reached_last_seq for each in self.replicas))
        tips = Counter((row.last_seq, row.last_ts) for row in rows)
        for each in self.all:
            if round_.is_backfill:  # a peer's sample in the capture before may be newer than this one
                earlier = (peer for peer in self.replicas if peer.was.observed_at < each.now.observed_at)
                reached = greatest(*(peer.reached_last_seq for peer in earlier))
            each.meet_peers(
                peers_reached=reached if each in self.replicas else UNKNOWN,
                shares_its_tip=tips[each.now.last_seq, each.now.last_ts] > 1,
                lost_an_anchor=each.name in lost_anchors or None in lost_anchors,
            )

    def _depose_the_self_named(self) -> None:
        """A starting server names itself leader, and metrics have no list of peers to tell that by."""
        named = [each.now.leader for each in self.attached]
        for each in self.attached:
            each.leads &= named.count(each.now.leader) > 1 or not (each.now.peers or len(named) > 1)

    def _find_members(self) -> None:
        self.leader = max((each.now.leader or "" for each in self.attached), default="") or None
        leading = [each for each in self.replicas if each.leads]
        leader = max(leading, key=lambda each: in_order(each.now.last_seq, each.name), default=None)
        self.followers: Sequence[Peer] | None = leader.now.peers if leader else None
        # A follower can go on listing a peer that was removed, so the leader's list counts where there is one.
        named = {peer.server for each in ([leader] if leader else self.replicas) for peer in each.now.peers}
        self.all_seen = named <= self.holders
        self.members = self.holders | {name for name in named if name}
        self.in_step = {peer.server for peer in self.followers or () if peer.is_current and not peer.lag}

    @cached_property
    def tip(self) -> ReplicaRow:
        """The replica that is furthest ahead."""
        return max((each.now for each in self.replicas), key=_advance)

    @property
    def intact(self) -> list[str]:
        return [
            each.name
            for each in self.replicas
            if not (each.regressed or each.rewritten or each.behind or each.detached)
        ]

    @property
    def is_replicated(self) -> bool:
        copies = self.num_replicas if known(self.num_replicas) else max(len(r.now.peers) for r in self.replicas) + 1
        return self.clustered and copies > 1

    def is_in_step(self, replica: Replica) -> bool:
        """By its leader's word."""
        return replica.leads or replica.name in self.in_step

    def is_out_of_step(self, replica: Replica) -> bool:
        return self.followers is not None and not self.is_in_step(replica) and None not in self.in_step

    def unequal_pairs(self) -> list[Pair]:
        """Every two replicas whose counters differ, in both orders."""
        return [(a, b) for a, b in permutations(self.attached, 2) if _shape(a.now) != _shape(b.now)]

    def sight(self, unequal: Sequence[Pair]) -> Sight:
        if not self.all_seen or self.unready:
            return Sight.PARTIAL
        if len(self.replicas) > 1 and not all(known(each.now.removed) for each in self.replicas):
            return Sight.WHOLE
        if not unequal:
            return Sight.IDENTICAL
        return Sight.COMPARED if all(are_consistent(a, b) for a, b in unequal) else Sight.WHOLE


def are_consistent(a: Replica, b: Replica) -> bool:
    """Their counters differ as those of sound replicas do, when they are read a moment apart."""
    x, y, retention = a.now, b.now, a.retention
    if a.behind or b.behind:
        return False
    if x.removed == y.removed and (x.first_seq == y.first_seq or x.messages == 0 or y.messages == 0):
        return True
    is_removing = retention.removes_by_itself or (x.last_seq != y.last_seq and retention.removes_on_write)
    one_lags = x.removed < b.reached_removed or y.removed < a.reached_removed
    holes_agree = x.num_deleted == y.num_deleted or (retention.trims_subjects and x.messages == y.messages)
    return is_removing and holes_agree and not one_lags


def _shape(row: ReplicaRow) -> tuple[int, ...]:
    held = (row.first_seq, row.bytes, row.last_ts) if row.messages > 0 else ()
    return row.last_seq, row.messages, *held


def _advance(row: ReplicaRow) -> list[object]:
    return in_order(
        row.last_seq, row.messages, row.first_seq, row.num_deleted, row.last_ts, row.observed_at, row.server
    )
