"""A seeded model of a cluster with one stream: any retention and rate, skewed reads and clocks, operations and faults.

Every replica applies one log. What it shows is that log up to the moment at which it is read, less its lag, with
expiry by its own clock and removals by its own copy of the consumer. Operations often begin just before a capture.
"""

import random
from itertools import count
from math import inf
from typing import NamedTuple

from acklake.capture.rereading import LOOKS, add_look, suspects_among
from acklake.capture.snapshot import snapshot_capture
from acklake.model.snapshot import Look, ServerRecord
from tests.support.model_stream import SIZE, Entry, History
from tests.support.stories import NODES, at

BUCKET = {"deny_delete": True, "allow_rollup_hdrs": True}
CONFIGS = {
    "plain": {},
    "capped": {"max_msgs": 150},
    "sized": {"max_bytes": 120 * SIZE},
    "aged": {"max_age": 5},  # in captures
    "newest": {"max_msgs_per_subject": 3},
    "bucket": BUCKET | {"max_msgs_per_subject": 1},
    "bucket with history": BUCKET | {"max_msgs_per_subject": 5},
    "bucket with expiry": BUCKET | {"max_msgs_per_subject": 1, "max_age": 5},
    "work queue": {"retention": "workqueue"},
    "interest": {"retention": "interest"},
}
OPERATIONS = (
    "restart",
    "rolling restart",
    "declare again",
    "scale",
    "rename",
    "restore",
    "delete in a rolling restart",
)
ROUNDS = 12
CATCHES_UP_S = 4


class Incarnation(NamedTuple):
    since: float
    history: History | None  # None while the stream is deleted
    group: str = "first"
    copies: int = 3
    is_filled: bool = False  # its followers begin empty
    restored_at: float | None = None


class Model:
    """`fault` is "lost block", "lost block on all", "keeps acknowledged" or "power cut"."""

    def __init__(self, seed, fault=None, kind=None):
        self.random = dice = random.Random(f"{seed} {fault}")
        self.name, self.fault, self.step = f"seed {seed}, {fault or 'healthy'}", fault, dice.choice((10, 60, 300))
        self.kind = kind or dice.choice(("work queue", "interest") if fault == "keeps acknowledged" else list(CONFIGS))
        self.config = {"retention": "limits", "storage": "file"} | CONFIGS[self.kind]
        if "max_age" in self.config:
            self.config["max_age"] *= self.step * 10**9
        if not fault and dice.random() < 0.15:
            self.config["storage"] = "memory"
        self.version, self.reads_again = dice.choice(("2.10.29", "2.12.12")), dice.random() < 0.75
        self.rate, self.spread, self.lag = dice.choice(
            [(3, 0.005, 1), (15, 0.005, 0.05), (15, 2, 0.05), (2000, 0.005, 0.002), (2000, 0.1, 0.01)]
        )
        self.clock = {node: dice.uniform(-8, 8) * dice.choice((0, 1)) for node in NODES}
        self.distance = {node: dice.random() for node in NODES}  # the farthest server is mostly read last
        self.removes = dice.choice((0, 0, 0, 0.01, 0.15))
        self.sound = History(self.config, list(self._traffic()), dice.choice((0.3, 1, 1)))
        self.incarnations = [Incarnation(-inf, self.sound)]
        self.restarts = {node: [] for node in NODES}  # (stopped, started)
        self.declared_at = self.renamed_at = self.fault_at = inf
        self.victims, self.damaged, self.operations = (), None, []
        self._applied = {}
        self._disturb()

    def captures(self):
        for number in range(1, ROUNDS + 1):
            time = number * self.step
            delays = {node: self.spread * (self.distance[node] + self.random.random()) / 2 for node in NODES}
            records = [self._read(node, time + delays[node]) for node in NODES]
            suspects = suspects_among(records) if self.reads_again else {}
            for look in range(1, LOOKS + 1):
                for (server_id, _, _), stream in suspects.items():
                    node, moment = server_id.split()[0], time + self.spread + 0.005 * (look + self.random.random())
                    if self._restart(node, moment) == self._restart(node, time) and self._listed(node, moment):
                        add_look(stream, Look(number=look, **self._state(node, moment)))
            yield snapshot_capture(records, source="model", cluster=self.name, captured_at=at(time))

    def lack(self, number):
        """How many messages that a sound replica holds at that capture a damaged one does not."""
        times = (number * self.step,) * 3
        return len(set(self.sound.held(*times)) - set(self.damaged.held(*times)))

    def _traffic(self):
        """At the full rate around most captures, and thinned between them, where nobody looks."""
        dice, cold_keys = self.random, count(1000)
        hot_keys, share_cold = dice.choice((3, 40, 400)), dice.choice((0, 0.05, 0.5))
        share_slow = dice.choice((0, 0.01, 0.3))
        is_bucket = "deny_delete" in self.config
        removals = {"purge": 0.2, "purge subject": 2} | ({} if is_bucket else {"delete": 8})
        for time in range(0, (ROUNDS + 1) * self.step, self.step):
            before, after = 3 * self.lag, self.spread + 0.02
            times = [dice.uniform(time - before, time + after) for _ in range(round(self.rate * (before + after)))]
            times += [dice.uniform(time + after, time + self.step - before) for _ in range(100)]
            is_paused = time > 0 and dice.random() < 0.1
            for moment in sorted(times):
                subject, kind = dice.randrange(hot_keys), "roll up" if is_bucket and dice.random() < 0.03 else "publish"
                if dice.random() < self.removes:
                    (kind,) = dice.choices(list(removals), list(removals.values()))
                elif is_paused:
                    continue
                elif dice.random() < share_cold:
                    subject = next(cold_keys)
                work_s = dice.uniform(0.001, 20 * self.step if dice.random() < share_slow else 0.3)
                yield Entry(moment, kind, subject, dice.random(), work_s)

    def _disturb(self):
        """One at a time, as an operator would."""
        time = self._soon_after(2 * self.step)
        if self.fault:
            self.fault_at = time
            time = getattr(self, f"_{self.fault.replace(' ', '_')}")(time) + 3 * self.step
        while (time := self._soon_after(time + CATCHES_UP_S)) < ROUNDS * self.step and self.incarnations[-1].history:
            operation = self.random.choice(("restart", "rolling restart", "rename") if self.fault else OPERATIONS)
            self.operations.append((operation, time))
            time = getattr(self, f"_do_{operation.replace(' ', '_')}")(time)

    def _soon_after(self, time):
        capture = (time // self.step + self.random.choice((2, 2, 3))) * self.step
        return capture - self.random.uniform(0, self.random.choice((1, 6, self.step)))

    def _do_restart(self, time, node=None):
        started = time + self.random.uniform(0.2, 5)
        self.restarts[node or self.random.choice(NODES)].append((time, started))
        return started + CATCHES_UP_S

    def _do_rolling_restart(self, time):
        for node in self.random.sample(NODES, 3):
            time = self._do_restart(time, node) + self.random.uniform(2, self.random.choice((3, self.step)))
        return time

    def _do_declare_again(self, time):
        """Each server takes the new time for the stream's creation when it next starts."""
        self.declared_at = min(time, self.declared_at)
        return self._do_rolling_restart(time + 1)

    def _do_rename(self, time):
        self.renamed_at = min(time, self.renamed_at)
        return time

    def _do_scale(self, time):
        now, up_at = self.incarnations[-1], self._soon_after(time - self.step / 2) + self.step
        self.incarnations.append(now._replace(since=time, copies=1, is_filled=False))
        self.incarnations.append(now._replace(since=up_at, group=f"scaled at {up_at}", is_filled=True))
        return up_at + CATCHES_UP_S

    def _do_restore(self, time):
        back_at, backed_up_at = time + self.random.uniform(0.1, 3), time - self.random.uniform(0, 2 * self.step)
        history = self.incarnations[-1].history.without(backed_up_at, back_at)
        self.incarnations.append(Incarnation(time, None))
        self.incarnations.append(Incarnation(back_at, history, f"restored at {back_at}", 3, True, back_at))
        return back_at + CATCHES_UP_S

    def _do_delete_in_a_rolling_restart(self, time):
        end = self._do_rolling_restart(time)
        self.incarnations.append(Incarnation(self.random.uniform(time, self.random.choice((time + 1, end))), None))
        return end

    def _lose_a_block(self, time):
        held = self.sound.held(time, time, time).tolist()[:-1]
        start = self.random.choice((0, self.random.randint(0, len(held))))
        self.lost = held[start : start + self.random.randint(1, 80)]
        self.damaged = History(self.config, self.sound.log, self.sound.pace, self.lost, time)

    def _lost_block(self, time):
        self.victims = (self.random.choice(NODES),)
        self._lose_a_block(time)
        return self._do_restart(time, *self.victims)

    def _lost_block_on_all(self, time):
        self.victims = NODES
        self._lose_a_block(time)
        return max(self._do_restart(time, node) for node in NODES)

    def _power_cut(self, time):
        self.victims, started = NODES, time + self.random.uniform(1, 5)
        self.damaged = self.sound.without(time - self.random.uniform(1, 12), started + 2)
        for node in NODES:
            self.restarts[node].append((time, started + self.random.random()))
        return started + 1 + CATCHES_UP_S

    def _keeps_acknowledged(self, time):
        self.victims, self.damaged = (self.random.choice(NODES),), self.sound
        return time

    def _restart(self, node, time):
        return max(((-inf, -1000), *(pair for pair in self.restarts[node] if pair[0] <= time)))

    def _leader(self, time):
        """n1, but for a while round its restarts."""
        return "n2" if time <= self._restart("n1", time)[1] + CATCHES_UP_S + 2 else "n1"

    def _incarnation(self, node, time):
        """A server that was down learns what happened when it has found its peers."""
        stopped, started = self._restart(node, time)
        known_at = stopped if time < started + 2 else time
        return [each for each in self.incarnations if each.since <= known_at][-1]

    def _listed(self, node, time):
        now = self._incarnation(node, time)
        is_to_come = now.is_filled and node != "n1" and time < now.since + 0.5
        return now.history and node in NODES[: now.copies] and not is_to_come

    def _progress(self, node, time):
        """How far it has applied the stream's log, and the consumer's. Neither goes back while it runs."""
        now, (stopped, started) = self._incarnation(node, time), self._restart(node, time)
        lag = 0 if node == self._leader(time) else self.lag
        progress = [time - self.random.uniform(0, lag), time - self.random.uniform(0, lag)]
        if time < started + CATCHES_UP_S:  # it catches up in the seconds after it has found a leader
            resumed = -self.step if self.config["storage"] == "memory" else stopped
            progress = [resumed + (time - self.lag - resumed) * max(0, time - started - 1) / (CATCHES_UP_S - 1)] * 2
        elif now.is_filled and node != "n1" and time < now.since + CATCHES_UP_S:
            progress = [(time - self.lag) * (time - now.since) / CATCHES_UP_S] * 2
        before = self._applied.get((node, started, now.group), progress)
        progress = self._applied[node, started, now.group] = list(map(max, progress, before))
        return progress

    def _history(self, node, time):
        is_damaged = node in self.victims and time >= self.fault_at
        return self.damaged if is_damaged else self._incarnation(node, time).history

    def _state(self, node, time, progress=None):
        applied, acked = progress or self._progress(node, time)
        if self.kind == "work queue" and self.version >= "2.11":
            acked = applied
        if self.fault == "keeps acknowledged" and node in self.victims:
            acked = min(acked, self.fault_at)
        return self._history(node, time).state(applied, acked, time + self.clock[node] - 0.25)

    def _stream(self, node, time, leader):
        now, progress = self._incarnation(node, time), self._progress(node, time)
        created = now.restored_at if now.restored_at and node != "n1" else -self.step
        if (now.restored_at or -inf) < self.declared_at < self._restart(node, time)[0]:
            created = self.declared_at
        is_left_over = now != [each for each in self.incarnations if each.since <= time][-1]
        group = {"leader": None if is_left_over else leader, "raft_group": now.group}
        group["replicas"] = [{"name": peer, "current": True} for peer in NODES[: now.copies] if peer != node]
        consumer = {"name": "worker", "created": at(now.restored_at or -self.step), "cluster": group}
        return {
            "name": "S",
            "created": at(created),
            "config": self.config | {"num_replicas": now.copies},
            "state": self._state(node, time, progress),
            "cluster": group,
            "consumer_detail": [consumer | self._history(node, time).position(progress[1])],
        }

    def _read(self, node, time):
        _, started = self._restart(node, time)
        if time < started:
            return ServerRecord(server=node, error="connection refused")
        leader = None if time < started + 1 else self._leader(time)
        streams = [self._stream(node, time, leader)] if self._listed(node, time) else []
        name = "SHOP" if time > self.renamed_at + NODES.index(node) else "APP"
        jsz = {"server_id": f"{node} {started}", "now": at(time + self.clock[node])}
        jsz |= {"config": {"sync_interval": 12 * 10**9}, "meta_cluster": {"leader": leader, "cluster_size": 3}}
        jsz["account_details"] = [{"name": name, "id": "ACCOUNT", "stream_detail": streams}]
        return ServerRecord(server=node, version=self.version, started_at=at(started + self.clock[node]), jsz=jsz)
