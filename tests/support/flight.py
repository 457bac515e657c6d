"""A made-up cluster under the watcher's own memory and timing, on a clock that costs no time.

A script such as "write 5; sync; write 5; cut; start; elect n1; write 9" calls the methods of `Flight`. Numbers are
seconds unless a method says otherwise, and a step that names no servers means all of them.
"""

from dataclasses import dataclass, field
from types import SimpleNamespace
from unittest.mock import patch

from acklake.capture.live import Survey
from acklake.capture.watch import memory, timing
from acklake.capture.watch.observation import Observation
from acklake.capture.watch.replies import Reply
from acklake.model.snapshot import ServerRecord
from tests.support.stories import NODES, START, at, held, record

STEP_S = 0.05  # and a message in each
KINDS = {"plain": {}, "queue": {"retention": "workqueue"}, "bucket": {"max_msgs_per_subject": 1}}


@dataclass
class Node:
    stamps: list = field(default_factory=list)  # of its messages, from sequence 1
    log: list = field(default_factory=list)  # those that it has yet to replay
    synced: int = 0
    started: float = 0
    clock_ahead: float = 0
    state: str = "up"
    leader: str | None = "n1"
    next_look: float = 0


class Flight:
    def __init__(self, name, script, kind="plain", replicas=3):
        self.name, self.kind, self.now, self.captures = name, kind, 1000.0, []
        self.nodes = {node: Node() for node in NODES[:replicas]}
        self.leader, self.given = "n1", []  # every ack: its sequence and its stamp
        self._watcher, self.anchors = "looks", []
        clock = SimpleNamespace(time=lambda: START.timestamp() + self.now, monotonic=lambda: self.now)
        with patch.object(memory, "time", clock), patch.object(timing, "time", clock):
            self._start_watcher([])
            for verb, *words in map(str.split, f"{script}; wait 90; collect; collect".split(";")):
                getattr(self, verb)(*(word if word.startswith("n") else float(word) for word in words))

    def kept(self, node):
        """The sequences under which it has the message that was first acknowledged."""
        first = dict(reversed(self.given))
        return {seq for seq, stamp in enumerate(self.nodes[node].stamps, 1) if first[seq] == stamp}

    def write(self, seconds):
        for _ in range(round(seconds / STEP_S)):
            self.burst(1)
            self._step()

    def wait(self, seconds):
        step_s = STEP_S if seconds < 60 else 2.5
        for _ in range(round(seconds / step_s)):
            self._step(step_s)

    def burst(self, messages):
        if leader := self.nodes.get(self.leader):
            for number in range(int(messages)):
                leader.stamps.append(self.now + leader.clock_ahead + number / 1e5)
                self.given.append((len(leader.stamps), leader.stamps[-1]))

    def sync(self, *names):
        for node in self._named(names):
            node.synced = len(node.stamps)

    def kill(self, *names):
        self._set(names, "down")

    def cut(self, *names):
        self.kill(*names)
        for node in self._named(names):
            del node.stamps[node.synced :]

    def unflushed(self, *names):
        """What is not synced is in the Raft log, and not in the stream."""
        for node in self._named(names):
            node.stamps, node.log = node.stamps[: node.synced], node.stamps[node.synced :]

    def start(self, *names):
        for node in self._named(names):
            node.state, node.started, node.leader = "up", self.now, None

    def drain(self, *names):
        """It is shutting down, and lists no streams."""
        self._set(names, "draining")

    def hang(self, *names):
        self._set(names, "hung")

    def wake(self, *names):
        self._set(names, "up")

    def elect(self, name):
        self.leader, node = name, self.nodes[name]
        node.stamps, node.log = node.stamps + node.log, []

    def ahead(self, name, seconds):
        self.nodes[name].clock_ahead = seconds

    def collect(self, seconds=300):
        """A capture without tips, so much later."""
        self.now += seconds
        survey = Survey(["http://made-up"], at(self.now), [list(map(self._record, self.nodes))], [], [])
        self.captures.append(survey.first_capture(self.name))

    def cut_off_watcher(self):
        self._watcher = "is cut off"

    def pause_watcher(self):
        self._watcher = "is paused"

    def resume_watcher(self):
        self._watcher = "looks"

    def new_watcher(self):
        self._start_watcher([self._memory.packed()])
        self.resume_watcher()

    def _named(self, names):
        return [self.nodes[name] for name in names or self.nodes]

    def _set(self, names, state):
        for node in self._named(names):
            node.state = state
        if self.leader and self.nodes[self.leader].state != "up":
            self.leader = None

    def _start_watcher(self, saved):
        self._memory = memory.Memory(look_every_s=1)
        self._memory.restore(saved)
        self._timing = timing.Timing(self._memory, capture_every_s=300)

    def _step(self, step_s=STEP_S):
        self.now = round(self.now + step_s, 2)
        for node in (node for node in self.nodes.values() if node.state == "up"):
            node.leader = self.leader
            if self.leader:  # one that has more than its leader keeps that
                node.stamps += self.nodes[self.leader].stamps[len(node.stamps) :]
        if self._watcher == "is paused":
            return
        self._memory.tick()
        for name, node in self.nodes.items():
            if self._answers(node) and self.now >= node.next_look:
                reply = Reply.model_validate(self._record(name).jsz.model_dump())
                interval_s = self._memory.record(name, reply, self.now)
                node.next_look = self.now + interval_s - (self.now + 0.001) % interval_s
        if not self.captures:
            self._memory.news_at = None
        if self._timing.is_due():
            self._capture()

    def _answers(self, node):
        return node.state in ("up", "draining") and self._watcher == "looks"

    def _record(self, name):
        node = self.nodes[name]
        if not self._answers(node):
            return ServerRecord(server=name, error="no answer")
        last = len(node.stamps)
        first, missing = {"plain": (1, 0), "queue": (last + 1, 0), "bucket": (1, max(0, last - 10))}[self.kind]
        times = (
            {"first_ts": at(node.stamps[0]) if first <= last else None, "last_ts": at(node.stamps[-1])} if last else {}
        )
        replica = held(first, last, missing, **times, leader=node.leader, config=KINDS[self.kind])
        replica["no_copy"] = node.state == "draining"
        replica["starting"] = node.leader is None and len(self.nodes) > 1
        return record(name, tuple(self.nodes), replica, self.now + node.clock_ahead, node.started + node.clock_ahead)

    def _capture(self):
        records = [self._record(name) for name in self.nodes]
        survey = Survey(["http://made-up"], at(self.now), [records], [], [])
        is_urgent, told = self._timing.is_urgent, self._timing.begin()
        self.anchors += [lead.anchor.seq for trail in self._memory.marked for lead in trail.take_leads()]
        seen = Observation(survey=survey, servers=self._memory.drain(), events=[], listened=[], is_urgent=is_urgent)
        self.captures += seen.added_to([survey.first_capture(self.name)])
        self._memory.settle(told)
