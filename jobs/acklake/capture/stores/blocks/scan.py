"""One pass over a stream's blocks. What is kept of each message goes to a temporary file, so memory holds one block."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

import numpy as np

from acklake.capture.stores.blocks.records import (
    CHECKSUM,
    MAX_BLOCK_BYTES,
    MESSAGE,
    RECORD,
    TOMBSTONE,
    Block,
    Damage,
    Numbers,
    Records,
    read_block,
)
from acklake.capture.stores.index import Index, numbered_files
from acklake.capture.stores.meta import checksum_key
from acklake.errors import FormatError
from acklake.model.snapshot import LARGEST

_RECORDS_PER_PAGE = 8192

Page = tuple[int, int]  # its offset and its size


class Spill:
    """Pages of records in a file. They hold digests, and no subject or payload."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file

    def put(self, records: Records) -> list[Page]:
        starts = range(0, len(records), _RECORDS_PER_PAGE)
        pages = (records[start : start + _RECORDS_PER_PAGE].tobytes() for start in starts)
        return [(self._file.seek(0, os.SEEK_END), self._file.write(page)) for page in pages]

    def get(self, page: Page) -> Records:
        self._file.seek(page[0])
        return np.frombuffer(self._file.read(page[1]), RECORD)


@dataclass
class Gap:
    """Sequences that have no sound record, and what lies in the files where they would be. It can be empty."""

    first: int
    last: int = LARGEST  # so after the last record
    damage: list[tuple[int, Damage]] = field(default_factory=list)  # each with its block's number
    ended: list[int] = field(default_factory=list)  # the blocks that end in it, or are missing
    next_block: int | None = None  # the block of the record after it
    is_inside: bool = False  # the record before it is in that block too


class BlockScan:
    def __init__(self, folder: Path, stream: str, index: Index, spill: Spill, *, is_dense: bool) -> None:
        """`is_dense` says that nothing but a delete takes a message from the middle of the stream."""
        self.files = numbered_files(folder, "blk")
        self.index = index
        self.pages: list[Page] = []  # of the messages that neither the index nor an erase has removed
        self.gaps = [Gap(1)]
        self.compacted: set[int] = set()  # the blocks whose sequences jump, as they do once deleted records are dropped
        self.bytes = 0
        self.index_is_current = self._ends_as_indexed()
        self._is_dense = is_dense
        tombstones = [np.empty(0, np.int64)]
        for number in sorted(self.files.keys() | index.listings.keys()):
            if number in self.files:
                block = read_block(self._content(number), checksum_key(f"{stream}-{number}"))
                tombstones.append(block.records["seq"][block.records["kind"] == TOMBSTONE])
                self.pages += spill.put(self._take(number, block))
            self.gaps[-1].ended.append(number)
        # They can be for any earlier block, so no message is known to be live before all are read.
        self.tombstones: Numbers = np.unique(np.concatenate(tombstones))
        self.last_seq = max(self.gaps[-1].first - 1, index.last_seq, *self.tombstones[-1:].tolist())
        self.index_is_current |= self._is_short_of_index()

    def _content(self, number: int) -> bytes:
        size = self.files[number].stat().st_size
        if size > MAX_BLOCK_BYTES:
            raise FormatError(f"{number}.blk is over {MAX_BLOCK_BYTES >> 20} MB, which is more than a server writes")
        self.bytes += size
        return self.files[number].read_bytes()

    def _take(self, number: int, block: Block) -> Records:
        """Note the block's gaps, and return its messages."""
        # Like the server, pass over a record whose sequence is not above all before it.
        seqs = np.where(block.records["kind"] == TOMBSTONE, 0, block.records["seq"])
        reached = np.maximum.accumulate(np.append(self.gaps[-1].first - 1, seqs))
        places = np.flatnonzero(seqs > reached[:-1])
        records = block.records[places]
        seqs, is_message = records["seq"], records["kind"] == MESSAGE
        listed = self.index.listings[number].live() if number in self.index.listings else seqs[:0]

        # Compaction and skips leave jumps, by the thousand in a bucket. Few of them are worth a look.
        before = reached[places]
        is_odd = self.index_is_current & (np.searchsorted(listed, seqs) > np.searchsorted(listed, before, "right"))
        is_jump = seqs > before + 1
        jumps = np.flatnonzero(is_jump & (is_odd | (is_message & self._is_dense)))
        if not block.damage and (is_jump & is_message)[1:].any():
            self.compacted.add(number)
        damage: dict[int, list[tuple[int, Damage]]] = {}
        for each in block.damage:
            damage.setdefault(int(np.searchsorted(places, each.place)), []).append((number, each))
        for at in sorted({0, *jumps.tolist(), *damage} - {len(seqs)}):
            gap = self.gaps[-1]
            gap.first, gap.last, gap.next_block, gap.is_inside = int(before[at]) + 1, int(seqs[at]) - 1, number, at > 0
            gap.damage += damage.get(at, [])
            self.gaps.append(Gap(int(reached[-1]) + 1))
        self.gaps[-1].damage += damage.get(len(seqs), [])
        kept: Records = records[is_message & ((seqs > self.index.removed_until(number)) | np.isin(seqs, listed))]
        return kept

    def _ends_as_indexed(self) -> bool:
        """Whether nothing was written after the index. An `N.idx` is rewritten within seconds of each change."""
        index = self.index
        if index.last_checksum is None:
            return bool(index.listings)
        if max(self.files, default=0) != index.last_block or not self.files:
            return False
        with self.files[index.last_block].open("rb") as file:
            size = file.seek(0, os.SEEK_END)
            file.seek(max(size - CHECKSUM, 0))
            return not size or file.read() == index.last_checksum

    def _is_short_of_index(self) -> bool:
        """Whether the last block has lost its end, which makes a current index look old."""
        number = self.index.last_block
        if number not in self.index.listings or max(self.files, default=0) > number:
            return False
        return (
            number not in self.files
            or self.index.listings[number].last >= self.gaps[-1].first
            or bool(self.gaps[-1].damage and self.gaps[-1].first == self.index.last_seq + 1)
        )
