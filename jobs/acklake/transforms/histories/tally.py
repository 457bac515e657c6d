"""All that the verdict needs of a run's messages. Its size does not grow with theirs."""

import json
from collections import Counter, defaultdict
from typing import NamedTuple

from acklake.transforms.histories.shapes import Run


class Acks(NamedTuple):
    """Those of one slice of the history that the same nodes have."""

    slice: int
    is_exposed: bool  # within a sync interval before a power cut
    held: list[bool]  # by each node, and then by any
    acks: int
    from_ns: int | None
    to_ns: int | None


class Reader(NamedTuple):
    fetched: int = 0
    last_answer: int = -1  # an op's index
    last_empty: int = -1

    @property
    def ran_dry(self) -> bool:
        return self.last_answer == self.last_empty

    @property
    def has_answered(self) -> bool:
        return self.last_answer >= 0


class Tally:
    def __init__(self, run: Run) -> None:
        self.run = run
        self.counts = [Counter[str]() for _ in run.holders]
        self.groups: list[Acks] = []
        self.exposed, self.exposed_lost = Counter[int](), Counter[int]()  # by the cut's place among the faults
        self._readers: defaultdict[int, Reader] = defaultdict(Reader)

    def add(self, text: bytes) -> None:
        """What one task has counted."""
        part = json.loads(text)
        for own, more in zip(self.counts, part["counts"], strict=True):
            own.update(more)
        for slice_, is_exposed, *held, acks, from_ns, to_ns in zip(*part["groups"].values(), strict=True):
            self.groups.append(Acks(slice_, is_exposed, held, acks, from_ns, to_ns))
        for place, exposed, lost in part["cuts"]:
            self.exposed[place] += exposed
            self.exposed_lost[place] += lost
        for row in (row for row in part["readers"] if row["reader"] is not None):
            old = self._readers[row["reader"]]
            answer, empty = (-1 if row[name] is None else row[name] for name in ("last_answer", "last_empty"))
            self._readers[row["reader"]] = Reader(
                old.fetched + row["fetched"], max(old.last_answer, answer), max(old.last_empty, empty)
            )

    def readers_of(self, node: int) -> list[Reader]:
        return [reader for number, reader in self._readers.items() if self.run.node_of(number) == node]

    @property
    def is_unreadable(self) -> bool:
        """Readers asked, and none got an answer."""
        return bool(self._readers) and not any(reader.has_answered for reader in self._readers.values())
