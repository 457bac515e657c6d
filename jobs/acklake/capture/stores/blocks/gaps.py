"""What one copy's own files say of the sequences that it has no sound record for."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from acklake.capture.stores.blocks.records import Damage, Numbers
from acklake.capture.stores.blocks.scan import BlockScan, Gap
from acklake.model.readings import State
from acklake.model.snapshot import LARGEST, StreamConfig


class Lost(NamedTuple):
    """Messages that the copy should have."""

    seqs: Numbers
    state: State
    detail: str


class Doubt(NamedTuple):
    """Sequences that may have been removed. If another copy holds one, this is what became of it here."""

    first: int
    last: int
    state: State
    detail: str | None = None


@dataclass(frozen=True)
class Front:
    """Where the copy's live messages begin."""

    first_seq: int | None  # None when it has none
    overflows: bool  # its files hold more messages or bytes than its limits allow
    may_be_full: bool  # it is at one of those limits, or was before its latest deletes


def is_dense(config: StreamConfig | None) -> bool:
    """Whether nothing but a delete or a purge takes a message from the middle of the stream."""
    if config is None or config.retention != "limits":
        return False
    return not (config.allow_msg_ttl or config.allow_rollup_hdrs or (config.max_msgs_per_subject or 0) > 0)


@dataclass
class Gaps:
    scan: BlockScan
    config: StreamConfig | None
    front: Front
    lost: list[Lost] = field(default_factory=list)
    doubts: list[Doubt] = field(default_factory=list)  # in order
    # Damage in which no live message is known to lie: a tombstone, say. It still makes a server drop what follows.
    idle_damage: list[tuple[State, str]] = field(default_factory=list)
    _listed: tuple[int, Numbers] | None = None

    def __post_init__(self) -> None:
        for gap in self.scan.gaps:
            if gap.first <= gap.last or gap.damage:
                self._judge(gap)
        self.lost.sort(key=lambda lost: int(lost.seqs[0]))

    def _judge(self, gap: Gap) -> None:
        damaged: dict[int, Damage] = {}
        for number, damage in gap.damage:
            # Damage on both sides of a tombstone is one gap.
            earlier = damaged.get(number, damage)
            more = damage.capacity if earlier is not damage else 0
            damaged[number] = replace(earlier, state=damage.state, capacity=earlier.capacity + more)
        doubt = Doubt(gap.first, min(gap.last, self.scan.last_seq), "lacking")
        is_explained = self._is_explained(gap)
        first = gap.first
        for number in sorted({*damaged, *gap.ended, *([gap.next_block] if gap.next_block and gap.is_inside else [])}):
            seqs = self._listed_in(number, first, gap.last)
            if number in damaged:
                damage, name = damaged[number], f"{number}.blk"
                if unlisted := self._unlisted(number, damage, first, gap.last):
                    seqs = np.append(seqs, self._likely(damage, unlisted, is_open=gap.last == LARGEST))
                    if damage.capacity > 1 or (damage.capacity and damage.seq not in unlisted):
                        reach = unlisted.start + damage.capacity if gap.last == LARGEST else unlisted.stop
                        doubt, is_explained = Doubt(unlisted.start, reach - 1, damage.state, name), False
                if not self._lose(seqs, damage.state, name):
                    self.idle_damage.append((damage.state, name))
            elif len(seqs) and self._must_be_there(number, gap, seqs):
                if number not in self.scan.files:
                    self._lose(seqs, "lacking", f"{number}.blk is missing")
                elif gap.is_inside:
                    self._lose(seqs, "lacking", f"{number}.blk skips them")
                else:
                    self._lose(seqs, "cut_off", f"{number}.blk")
            first = max(first, *(seqs[-1:] + 1).tolist(), 0)
        if not is_explained and doubt.first <= doubt.last:
            self.doubts.append(doubt)

    def _lose(self, seqs: Numbers, state: State, detail: str) -> bool:
        seqs = seqs[~among(self.scan.tombstones, seqs)]
        if self.front.overflows and self.front.first_seq:
            seqs = seqs[seqs > self.front.first_seq]
        if len(seqs):
            self.lost.append(Lost(seqs, state, detail))
        return bool(len(seqs))

    def _listed_in(self, number: int, first: int, last: int) -> Numbers:
        if number not in self.scan.index.listings:
            return np.empty(0, np.int64)
        if self._listed is None or self._listed[0] != number:
            self._listed = number, self.scan.index.listings[number].live()
        live = self._listed[1]
        return live[np.searchsorted(live, first) : np.searchsorted(live, last, "right")]

    def _unlisted(self, number: int, damage: Damage, first: int, last: int) -> range:
        """The sequences that can have been written to the damaged part since the index was."""
        index = self.scan.index
        if number in index.listings and (
            (self.scan.index_is_current and index.last_block) or number < max(index.listings)
        ):
            return range(0)
        first = max(first, index.removed_until(number) + 1)
        starts_later = damage.state == "cut_off" and damage.seq and first < damage.seq <= last
        return range(damage.seq if damage.seq and starts_later else first, last + 1)

    def _likely(self, damage: Damage, unlisted: range, *, is_open: bool) -> Numbers:
        """Those of them that the damage is taken to have held."""
        if is_open:
            is_next = damage.is_message or damage.seq == unlisted.start
            last = max(self.scan.last_seq, unlisted.start if is_next else 0)
            unlisted = range(unlisted.start, last + 1)
        if len(unlisted) <= damage.capacity:
            return np.arange(unlisted.start, unlisted.stop)
        # More sequences than fit, so some had been removed before. One is named, and other copies may show more.
        one = damage.seq if damage.seq and damage.seq in unlisted else unlisted[-1]
        return np.array([one] if damage.capacity else [], np.int64)

    def _must_be_there(self, number: int, gap: Gap, seqs: Numbers) -> bool:
        """Whether messages that the index lists cannot have been removed since it was written."""
        config, scan = self.config, self.scan
        if config is None or config.allow_msg_ttl:
            return False
        may_be_trimmed = number not in scan.files and (self._expires or self.front.may_be_full)
        if self._is_front(gap) and (may_be_trimmed or not scan.index_is_current):
            return False
        # Removing a block's only message removes the file, and writes nothing.
        is_one = number not in scan.files and len(seqs) == 1
        if scan.index_is_current:
            return config.retention == "limits" or not is_one
        # Compaction drops messages together with those of their tombstones that lie in the same block.
        may_be_compacted = number in scan.files and (number == scan.index.last_block or gap.is_inside)
        return is_dense(config) and not (is_one or may_be_compacted or self._is_explained(gap))

    @property
    def _expires(self) -> bool:
        return self.config is None or (self.config.max_age or 0) > 0

    def _is_front(self, gap: Gap) -> bool:
        return self.front.first_seq is None or gap.last < self.front.first_seq

    def _is_explained(self, gap: Gap) -> bool:
        """Compaction and the removal of whole blocks leave no record of a message, but mostly a trace nearby."""
        if gap.is_inside:
            return bool(len(self.scan.tombstones))
        is_at_a_seam = gap.next_block is not None and gap.ended == [gap.next_block - 1]
        if is_at_a_seam and self.scan.compacted & {*gap.ended, gap.next_block}:
            return True
        if self._is_front(gap):
            return self._is_explained_at_front(gap) or self._is_beside_deletes(gap)
        return self._is_beside_deletes(gap)

    def _is_explained_at_front(self, gap: Gap) -> bool:
        # Expiry takes a block that a current index lists only in the minutes before a kill.
        is_listed = self.scan.index_is_current and any(number not in self.scan.files for number in gap.ended)
        follows_a_purge = among(self.scan.tombstones, np.array([gap.last]))[0]
        starts_with_removed = gap.last + 1 != self.front.first_seq
        return bool(
            (self._expires and not is_listed) or self.front.may_be_full or follows_a_purge or starts_with_removed
        )

    def _is_beside_deletes(self, gap: Gap) -> bool:
        tombstones = self.scan.tombstones
        last = min(gap.last, self.scan.last_seq)
        within = np.searchsorted(tombstones, last, "right") - np.searchsorted(tombstones, gap.first)
        return bool(2 * within > last - gap.first or among(tombstones, np.array([gap.first - 1, last + 1])).any())


def among(ordered: Numbers, seqs: Numbers) -> NDArray[np.bool_]:
    return np.searchsorted(ordered, seqs, "right") > np.searchsorted(ordered, seqs)
