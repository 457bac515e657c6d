"""A seeded model of a cluster with one stream: any retention, skewed reads and clocks, purges, restarts, rescaling.

Every replica applies one log. What it shows is that log up to the moment at which it is read, less its lag, with
expiry by its own clock and removals by its own copy of the consumer.
"""

import random
from dataclasses import dataclass, field

from acklake.capture.snapshot import snapshot_capture
from acklake.model.snapshot import ServerRecord
from tests.support.stories import NODES, START, at

SIZE = 50
CONFIGS = (
    {},
    {},
    {"max_msgs": 150},
    {"max_bytes": 120 * SIZE},
    {"max_age": 25 * 10**9},
    {"max_msgs_per_subject": 1},
    {"max_msgs_per_subject": 3},
    {"retention": "workqueue"},
    {"retention": "interest"},
)


@dataclass
class Store:
    config: dict
    held: dict = field(default_factory=dict)  # sequence -> (time, subject)
    last: tuple = (0, None)

    def publish(self, time, subject):
        self.last = (self.last[0] + 1, time)
        self.held[self.last[0]] = (time, subject)
        if per_subject := self.config.get("max_msgs_per_subject"):
            self.drop([seq for seq, message in self.held.items() if message[1] == subject][:-per_subject])
        if cap := self.config.get("max_msgs") or self.config.get("max_bytes", 0) // SIZE:
            self.drop(list(self.held)[:-cap])

    def drop(self, sequences):
        for seq in list(sequences):
            self.held.pop(seq, None)

    def state(self):
        last, written = self.last
        first = next(iter(self.held), last + 1 if last else 0)
        state = {"first_seq": first, "last_seq": last, "messages": len(self.held), "bytes": SIZE * len(self.held)}
        state |= {"last_ts": written and at(written), "num_subjects": len({item[1] for item in self.held.values()})}
        if self.held:
            state |= {"first_ts": at(self.held[first][0]), "num_deleted": last - first + 1 - len(self.held)}
        return state


class Model:
    """With `loss`, one replica loses a run of messages at a restart, and never gets them back."""

    def __init__(self, seed, *, loss=False, rounds=8):
        self.random = random.Random(seed)
        self.name, self.rounds, self.step = f"seed {seed}{' with loss' * loss}", rounds, 5
        self.config = {"retention": "limits", "storage": "file"} | self.random.choice(CONFIGS)
        if not loss and self.random.random() < 0.15:
            self.config["storage"] = "memory"
        self.clock = {node: self.random.uniform(-8, 8) * self.random.choice((0, 1)) for node in NODES}
        self.log, self.acks = self._traffic()
        self.restarts = {node: [] for node in NODES}  # (stopped, started)
        self.scalings = [(0, 3)]
        self.victim = self.lost_at = None
        self.lost = set()
        self._disturb(loss)

    def captures(self):
        for number in range(1, self.rounds + 1):
            spread = self.random.choice((0.005, 0.5, 2))
            records = [self._read(node, number * self.step + self.random.uniform(0, spread)) for node in NODES]
            yield snapshot_capture(records, source="model", cluster=self.name, captured_at=at(number * self.step))

    def _traffic(self):
        log, acks, time, published = [], [], 0.0, 0
        subjects, deletes = self.random.choice((3, 40, 400)), self.random.choice((0, 0, 0.01, 0.15))
        pace, floor = self.random.choice((0.3, 1, 1)), 0
        while time < (self.rounds + 1) * self.step:
            time += self.random.expovariate(15) + (self.random.uniform(3, 14) if self.random.random() < 0.006 else 0)
            if self.random.random() < deletes:
                kind = self.random.choices(("purge", "purge subject", "delete"), (1, 2, 8))[0]
                log.append((time, kind, self.random.randrange(subjects), self.random.randint(1, published + 1)))
            else:
                published += 1
                log.append((time, "publish", self.random.randrange(subjects), published))
            if floor < published and self.random.random() < pace:
                floor += 1
                acks.append(time + 0.06)
        return log, acks

    def _disturb(self, loss):
        """One at a time, as an operator would."""
        time = self.random.uniform(6, 14)
        if loss:
            self.victim, self.lost_at = self.random.choice(NODES), time
            held = list(self._store(self.victim, time, time).held)
            start = self.random.choice((0, self.random.randint(0, len(held))))
            self.lost = set(held[:-1][start : start + self.random.randint(1, 40)])
            self.restarts[self.victim].append((time, time + 1))
            time += self.random.uniform(6, 20)
        while time < self.rounds * self.step:
            kind = self.random.choice(("restart", "nothing") if loss else ("restart", "rescale", "nothing"))
            if kind == "rescale":
                self.scalings.append((time, 4 - self.scalings[-1][1]))
            elif kind == "restart" and self.scalings[-1][1] == 3:
                down = self.random.uniform(0.2, 7)
                self.restarts[self.random.choice(NODES)].append((time, time + down))
                time += down
            time += self.random.uniform(8, 14)

    def _store(self, node, applied, acked):
        store = Store(self.config)
        lost = self.lost if node == self.victim else set()
        for time, kind, subject, seq in self.log:
            if time > applied:
                break
            if lost and time > self.lost_at:
                store.drop(lost)
                lost = set()
            if kind == "publish":
                store.publish(time, subject)
            elif kind == "delete":
                store.drop([seq])
            else:
                store.drop(seq for seq, item in store.held.items() if kind == "purge" or item[1] == subject)
        if lost and applied >= self.lost_at:
            store.drop(lost)
        if self.config["retention"] != "limits":
            store.drop(range(self._floor(acked) + 1))
        return store

    def _floor(self, time):
        return sum(ack <= time for ack in self.acks)

    def _leader(self, time):
        """n1, but for a while round its restarts."""
        away = any(stopped <= time <= started + 6 for stopped, started in self.restarts["n1"])
        return "n2" if away else "n1"

    def _read(self, node, time):
        stopped, started = max(((0, -100), *(pair for pair in self.restarts[node] if pair[0] <= time)))
        if time < started:
            return ServerRecord(server=node, error="connection refused")
        scaled_at, copies = max(scaling for scaling in self.scalings if scaling[0] <= time)
        starting, leader = time < started + 1, self._leader(time)
        applied, acked = time - self.random.uniform(0, 0.05), time - self.random.uniform(0, 0.05)
        if time < started + 4:  # it catches up in the seconds after it has found a leader
            resumed = 0 if self.config["storage"] == "memory" else stopped
            applied = acked = resumed + (time - resumed) * max(0, time - started - 1) / 3
        elif scaled_at and node != "n1" and time < scaled_at + 4:
            applied = acked = time * (time - scaled_at) / 4
        store = self._store(node, applied, acked)
        if age := self.config.get("max_age"):
            now = time + self.clock[node] - self.random.uniform(0, 0.25)
            store.drop(seq for seq, item in store.held.items() if item[0] + age / 1e9 < now)
        group = {"leader": None if starting else leader}
        group["replicas"] = [{"name": peer, "current": True} for peer in NODES[:copies] if peer != node]
        floor = {"stream_seq": self._floor(acked), "consumer_seq": self._floor(acked)}
        stream = {"name": "S", "created": START, "config": self.config | {"num_replicas": copies}}
        stream |= {"state": store.state(), "cluster": group}
        stream["consumer_detail"] = [
            {"name": "worker", "created": START, "delivered": floor, "ack_floor": floor, "cluster": group}
        ]
        jsz = {"server_id": f"{node} {started}", "now": at(time + self.clock[node])}
        jsz |= {"config": {"sync_interval": 12 * 10**9}, "meta_cluster": {"leader": group["leader"], "cluster_size": 3}}
        jsz["account_details"] = [{"name": "APP", "stream_detail": [stream] if node in NODES[:copies] else []}]
        return ServerRecord(server=node, version="2.12.12", started_at=at(started), jsz=jsz)
