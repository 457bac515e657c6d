"""What one replica of a modelled stream holds at any moment, given the stream's log."""

from collections import defaultdict
from math import inf
from typing import NamedTuple

import numpy as np

from tests.support.stories import at

SIZE = 50


class Entry(NamedTuple):
    time: float
    kind: str  # publish, roll up, delete, purge subject or purge
    subject: int
    dice: float  # which message a delete takes
    work_s: float  # from the message's delivery to its ack


class History:
    """When each message came and went. The sequences in `lost` go at `lost_at`, whatever the log says.

    The one consumer takes `pace` messages for each that is published, and acknowledges them out of order.
    """

    def __init__(self, config, log, pace, lost=(), lost_at=inf):
        self.config, self.log, self.pace = config, log, pace
        messages = [entry for entry in log if entry.kind in ("publish", "roll up")]
        self.born = np.array([entry.time for entry in messages])
        self.subjects = np.array([entry.subject for entry in messages])
        turns = (np.arange(len(messages)) / pace).astype(int)
        self.delivered = np.append(self.born, inf)[np.minimum(turns, len(messages))] + 0.002
        self.acked = self.delivered + [entry.work_s for entry in messages]
        self.died = np.full(len(messages), inf)
        self._held, self._of_subject, self._last = {}, defaultdict(list), 0
        for entry in log:
            if lost and entry.time > lost_at:
                lost = self._drop(lost, lost_at)
            self._apply(entry)
        self._drop(lost or (), lost_at)

    def _apply(self, entry):
        time, kind, subject = entry[:3]
        if kind in ("roll up", "purge subject"):
            self._drop(self._of_subject[subject], time)
        elif kind != "publish":
            self._drop(self._held if kind == "purge" else [int(entry.dice * self._last) + 1], time)
        if kind in ("publish", "roll up"):
            self._last += 1
            self._held[self._last] = subject
            self._of_subject[subject].append(self._last)
            if per_subject := self.config.get("max_msgs_per_subject"):
                self._drop(self._of_subject[subject][:-per_subject], time)
            if len(self._held) > (self.config.get("max_msgs") or self.config.get("max_bytes", 0) // SIZE or inf):
                self._drop([next(iter(self._held))], time)

    def _drop(self, sequences, time):
        for seq in [seq for seq in sequences if seq in self._held]:
            self._of_subject[self._held.pop(seq)].remove(seq)
            self.died[seq - 1] = time

    def last_seq(self, applied):
        return int(np.searchsorted(self.born, applied, "right"))

    def held(self, applied, acked, now):
        """The log is applied up to one time and the acks up to another, and messages expire by the clock `now`."""
        is_held = (self.born <= applied) & (self.died > applied)
        if self.config["retention"] != "limits":
            is_held &= self.acked > acked
        if age := self.config.get("max_age"):
            is_held &= self.born + age / 1e9 >= now
        return np.flatnonzero(is_held) + 1

    def state(self, applied, acked, now):
        held, last = self.held(applied, acked, now), self.last_seq(applied)
        first = int(held[0]) if len(held) else last and last + 1
        state = {"first_seq": first, "last_seq": last, "messages": len(held), "bytes": SIZE * len(held)}
        state["num_subjects"] = len(np.unique(self.subjects[held - 1]))
        if last:
            state["last_ts"] = at(self.born[last - 1])
        if len(held):
            state |= {"first_ts": at(self.born[first - 1]), "num_deleted": last - first + 1 - len(held)}
        return state

    def position(self, time):
        delivered = int(np.searchsorted(self.delivered, time, "right"))
        pending = np.flatnonzero(self.acked[:delivered] > time)
        floor = int(pending[0]) if len(pending) else delivered
        return {
            "delivered": {"stream_seq": delivered, "consumer_seq": delivered},
            "ack_floor": {"stream_seq": floor, "consumer_seq": floor},
            "num_ack_pending": len(pending),
        }

    def without(self, since, until):
        """As if nothing had happened between those times."""
        return History(self.config, [entry for entry in self.log if not since < entry.time <= until], self.pace)
