"""How much of a stream is acknowledged and perhaps not yet on disk."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from acklake.facts.backfill import is_backfill
from acklake.facts.numbers import SECOND, UNKNOWN, Instant, first_known, greatest, known
from acklake.rules.state.group import Group
from acklake.rules.state.policy import Budget
from acklake.rules.state.replicas import Replica
from acklake.text.quantities import release

TRAIL_LENGTH = 64  # the bound looks this many captures back for one that is a window old
FIRST_WITH_SYNC_SETTING = release("2.10.0")  # before it a server syncs every minute
FIRST_TO_SYNC_RAFT_LOGS = release("2.10.23")  # before it they ignore the setting, and sync every five minutes
DEFAULT_SYNC_INTERVAL_S = 120
LARGEST_LONG = 2**63 - 1


class Step(NamedTuple):
    at: Instant
    last_seq: int


class Health:
    """`trail` is the stream's last sequence at its recent captures, and ends with this one."""

    def __init__(self, group: Group, trail: Sequence[Step], budget: Budget | None) -> None:
        tip, now = group.tip, trail[-1]
        self.budget = budget
        self.in_memory = group.storage == "memory"
        self.messages = UNKNOWN if tip.messages > tip.last_seq else tip.messages
        windows = [sync_window_s(replica) for replica in group.replicas]
        # One replica that syncs always says nothing for another whose setting is not known.
        self.window_s = greatest(*windows) if any(windows) or all(map(known, windows)) else UNKNOWN
        steps = [step for step in trail if known(step.last_seq)]
        self.write_rate = _rate(steps[-2], now) if len(steps) > 1 else UNKNOWN
        synced_by = now.at - self.window_s * SECOND
        self.synced = next((step for step in reversed(steps) if step.at <= synced_by), None)
        self.at_risk_bound = self._bound(steps, now)
        estimate = self._estimate()
        self.at_risk_estimate = self.at_risk_bound if estimate > self.at_risk_bound else estimate

    def _estimate(self) -> int:
        if self.in_memory:
            return self.messages
        if self.window_s == 0:
            return 0
        written = self.write_rate * self.window_s
        return math.floor(written + 0.5) if written < LARGEST_LONG else UNKNOWN

    def _bound(self, steps: Sequence[Step], now: Step) -> int:
        if self.window_s == 0:
            return 0
        if not known(self.window_s) and not self.in_memory:
            return UNKNOWN  # type: ignore[no-any-return]
        if (synced := self.synced) is None:
            return self.messages
        since = [step.last_seq for step in steps if step.at >= synced.at]
        went_back = min(since) < synced.last_seq or max(since) > now.last_seq
        return self.messages if went_back else now.last_seq - synced.last_seq


def sync_window_s(replica: Replica) -> float:
    """How long an acknowledged write can stay off this replica's disk."""
    server, settings = replica.server, replica.server.now
    tells_nothing = settings.sync_always is False and not known(settings.sync_interval_s) and not known(server.release)
    if replica.now.storage == "memory" or not server.is_jetstream:
        return UNKNOWN  # type: ignore[no-any-return]
    if server.release < FIRST_WITH_SYNC_SETTING or tells_nothing:
        return 60
    interval_s = settings.sync_interval_s
    if is_backfill(replica.now.capture_id):  # surveyor does not tell it, and no window would make every restart safe
        interval_s = first_known(interval_s, DEFAULT_SYNC_INTERVAL_S)
    if server.release < FIRST_TO_SYNC_RAFT_LOGS and replica.now.num_replicas > 1:
        return greatest(300, 0 if settings.sync_always else interval_s)
    return 0 if settings.sync_always and replica.now.persist_mode != "async" else interval_s


def _rate(before: Step, now: Step) -> float:
    is_measurable = now.last_seq >= before.last_seq and now.at > before.at
    return (now.last_seq - before.last_seq) * SECOND / (now.at - before.at) if is_measurable else UNKNOWN
