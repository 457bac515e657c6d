"""One server's copy of a stream, read from its folder: which messages are live, and what became of the others."""

import heapq
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from acklake.capture.stores.blocks.gaps import Front, Gaps, among, is_dense
from acklake.capture.stores.blocks.records import Records
from acklake.capture.stores.blocks.scan import BlockScan, Page, Spill
from acklake.capture.stores.index import INDEX_FILE, Index, read_index
from acklake.capture.stores.meta import StreamMeta
from acklake.errors import FormatError
from acklake.model.readings import Entry, State, time_of
from acklake.model.snapshot import LARGEST, StreamConfig, StreamState

# The detail of what a copy has not reached, when its server was not stopped in the middle of writing.
AT_REST = "nothing was written after its index"
_END = Entry(1 << 64)


class StreamCopy:
    def __init__(self, folder: Path, meta: StreamMeta, spill: Spill) -> None:
        # Damaged files, or parts of them, in which no live message is known to lie.
        self.idle_damage: list[tuple[State, str]] = [] if meta.config else [("corrupt", "meta.inf")]
        try:
            index = read_index(folder / "msgs", meta.name)
        except FormatError:
            index = Index()
            self.idle_damage.append(("corrupt", INDEX_FILE))
        self._spill = spill
        self._scan = BlockScan(folder / "msgs", meta.name, index, spill, is_dense=is_dense(meta.config))
        self._live = _LiveMessages(self._scan, spill, meta.config or StreamConfig())
        self._gaps = Gaps(self._scan, meta.config, self._live.front(len(self._scan.tombstones)))
        self.idle_damage += self._gaps.idle_damage
        self.bytes_read = self._scan.bytes
        self.is_past_its_index = self.bytes_read > 0 and not self._scan.index_is_current
        self.last_seq = max([self._scan.last_seq, *(int(lost.seqs[-1]) for lost in self._gaps.lost)])

    def state(self) -> StreamState:
        """Its counters. Only sound messages count."""
        live, last_seq = self._live, self.last_seq
        first_seq = live.first_seq or (last_seq and last_seq + 1)
        return StreamState(
            messages=live.messages,
            bytes=live.bytes,
            first_seq=first_seq,
            first_ts=time_of(live.first_time_ns),
            last_seq=last_seq,
            last_ts=time_of(live.last_time_ns) if live.last_seq == last_seq else None,
            num_deleted=last_seq - first_seq + 1 - live.messages if live.messages else 0,
        )

    def entries(self) -> Iterator[Entry]:
        """In order, the messages that it holds and those that it should."""
        lost = (Entry(seq, each.state, detail=each.detail) for each in self._gaps.lost for seq in each.seqs.tolist())
        return heapq.merge(self._held(), lost) if self._gaps.lost else self._held()

    def absence(self, seq: int) -> Entry:
        """What it has under a sequence that is not among its entries."""
        doubts = self._gaps.doubts
        place = bisect_right(doubts, seq, key=lambda doubt: doubt.first)
        if place and seq <= doubts[place - 1].last and not among(self._scan.tombstones, np.array([seq]))[0]:
            return Entry(seq, doubts[place - 1].state, detail=doubts[place - 1].detail)
        if seq <= self.last_seq:
            return Entry(seq, "removed")
        return Entry(seq, "unreached", detail=AT_REST if self._scan.index_is_current else None)

    def _held(self) -> Iterator[Entry]:
        for page in self._live.pages:
            records = self._spill.get(page)
            columns = (records[name].tolist() for name in ("seq", "time_ns", "digest"))
            for seq, time_ns, digest in zip(*columns, strict=True):
                yield Entry(seq, "held", time_ns, digest)


def side_by_side(copies: Sequence[StreamCopy]) -> Iterator[list[Entry]]:
    """A row for each sequence that any copy holds or should hold."""
    streams = [copy.entries() for copy in copies]
    heads = [next(stream, _END) for stream in streams]
    while (seq := min(heads).seq) != _END.seq:
        row = heads.copy()
        for place, head in enumerate(row):
            if head.seq == seq:
                heads[place] = next(streams[place], _END)
            else:
                row[place] = copies[place].absence(seq)
        yield row


class _LiveMessages:
    """Applies the tombstones, and then the limits, as a server does that starts without a current index."""

    def __init__(self, scan: BlockScan, spill: Spill, config: StreamConfig) -> None:
        self.pages: list[Page] = []
        self.messages = self.bytes = self._largest = 0
        self.first_seq = self.last_seq = self.first_time_ns = self.last_time_ns = None
        self._max_messages, self._max_bytes = _limit(config.max_msgs), _limit(config.max_bytes)
        is_exact = scan.index_is_current and scan.index.last_block
        self._per_subject = LARGEST if is_exact else _limit(config.max_msgs_per_subject)
        self._later: Counter[int] = Counter()
        self._overflows = False
        for page in reversed(scan.pages):
            records = spill.get(page)
            newest_first = self._within_limits(records[~among(scan.tombstones, records["seq"])][::-1])
            if len(newest_first):
                self._count(newest_first)
                self.pages += [page] if len(newest_first) == len(records) else spill.put(newest_first[::-1])
            if self._overflows:
                break
        self.pages.reverse()

    def front(self, deletes: int) -> Front:
        messages, size = self.messages + deletes + 1, self.bytes + (deletes + 1) * self._largest
        may_be_full = self._overflows or messages > self._max_messages or size > self._max_bytes
        return Front(self.first_seq, self._overflows, may_be_full)

    def _within_limits(self, records: Records) -> Records:
        if self._per_subject < LARGEST:
            records = records[np.fromiter(map(self._has_room, records["subject"].tolist()), bool, len(records))]
        room = int(np.searchsorted(np.cumsum(records["size"]), self._max_bytes - self.bytes, "right"))
        room = min(room, self._max_messages - self.messages)
        self._overflows = room < len(records)
        return records[:room]

    def _has_room(self, subject: int) -> bool:
        self._later[subject] += 1
        return self._later[subject] <= self._per_subject

    def _count(self, records: Records) -> None:
        self.messages += len(records)
        self.bytes += int(records["size"].sum())
        self._largest = max(self._largest, int(records["size"].max()))
        self.first_seq, self.first_time_ns = records[["seq", "time_ns"]][-1].item()
        if self.last_seq is None:
            self.last_seq, self.last_time_ns = records[["seq", "time_ns"]][0].item()


def _limit(configured: int | None) -> int:
    return min(configured, LARGEST) if configured and configured > 0 else LARGEST
