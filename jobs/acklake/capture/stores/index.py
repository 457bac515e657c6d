"""What a server last wrote down about a stream's blocks: `index.db`, or before 2.10 an `N.idx` for each.

Expiry and limits leave no tombstone, so only the index tells what they removed. It can be older than the blocks.
"""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from acklake.capture.stores.blocks.highwayhash import highway_hash
from acklake.capture.stores.blocks.records import CHECKSUM, EMPTY_RECORD, MAX_BLOCK_BYTES, Numbers
from acklake.capture.stores.blocks.varints import Cursor
from acklake.capture.stores.meta import checksum_key
from acklake.errors import FormatError
from acklake.model.snapshot import LARGEST

INDEX_FILE = "index.db"
MAX_INDEX_BYTES = 256 << 20
_NEWEST_VERSION = 4
_MOST_SEQUENCES = 1 << 24  # that one block spans
_WORDS_BY_VERSION = {b"\x16\x01": 64, b"\x16\x02": 32}  # in a node of a set of sequences


@dataclass(frozen=True)
class Listing:
    """The messages that were live in one block: those from `first` to `last` that are not deleted."""

    first: int
    last: int
    # Bitmaps, each with the sequence of its first bit. They stay packed, since a bucket can have millions deleted.
    deleted: list[tuple[int, bytes]] = field(default_factory=list)

    def __post_init__(self) -> None:
        if max(self.first, self.last) > LARGEST or self.last - self.first > _MOST_SEQUENCES:
            raise FormatError("it lists a block that cannot exist")

    def live(self) -> Numbers:
        is_deleted = np.zeros(max(self.last + 1 - self.first, 0), bool)
        for base, bitmap in self.deleted:
            if base <= self.last:
                places = np.flatnonzero(np.unpackbits(np.frombuffer(bitmap, np.uint8), bitorder="little"))
                places += base - self.first
                is_deleted[places[(places >= 0) & (places < len(is_deleted))]] = True
        return np.flatnonzero(~is_deleted) + self.first


@dataclass(frozen=True)
class Index:
    listings: dict[int, Listing] = field(default_factory=dict)  # by the block's number
    last_seq: int = 0
    # Only in an `index.db`: the block that was being written, and the checksum that it ended in.
    last_block: int = 0
    last_checksum: bytes | None = None

    def removed_until(self, number: int) -> int:
        """Up to this sequence, what the block's listing leaves out has been removed."""
        return self.listings[number].last if number in self.listings else self.last_seq if self.last_block else 0


def numbered_files(folder: Path, suffix: str) -> dict[int, Path]:
    named = (path for path in folder.glob(f"*.{suffix}") if re.fullmatch(r"[1-9]\d{0,9}", path.stem, re.ASCII))
    return {int(path.stem): path for path in named if path.is_file()}


def read_index(folder: Path, stream: str) -> Index:
    """The index in a `msgs` folder, empty if there is none that can be used. A damaged `index.db` is a FormatError."""
    path = folder / INDEX_FILE
    if path.is_file():
        return _from_index_db(path.read_bytes(), stream) if 0 < path.stat().st_size <= MAX_INDEX_BYTES else Index()
    listings = {}
    for number, path in numbered_files(folder, "idx").items():
        # Sound servers leave some that do not add up, and read the block instead.
        with suppress(FormatError), path.open("rb") as file:
            listings[number] = _from_idx(file.read(MAX_BLOCK_BYTES))
    return Index(listings, max((listing.last for listing in listings.values()), default=0))


def _from_index_db(content: bytes, stream: str) -> Index:
    if highway_hash(checksum_key(stream), content[:-CHECKSUM]) != content[-CHECKSUM:]:
        raise FormatError("it fails its checksum")
    cursor = Cursor(content)
    magic, version = cursor.take(2)
    if magic != 11 or not 1 <= version <= _NEWEST_VERSION:
        return Index()
    _messages, _bytes, _first_seq, _first_time, last_seq, _last_time = (cursor.unsigned() for _ in range(6))
    for _ in range(cursor.unsigned()):
        _subject, messages, _first_block = cursor.take(cursor.unsigned()), cursor.unsigned(), cursor.unsigned()
        if messages > 1 or version >= 4:
            cursor.unsigned()
    listings = {}
    for _ in range(cursor.unsigned()):
        number, _bytes, first, _first_time, last, _last_time, deleted = (cursor.unsigned() for _ in range(7))
        for _ in range(min(version, 3) - 1):  # counts of messages with a TTL, and with a schedule
            cursor.unsigned()
        listings[number] = Listing(max(first, 1), last, _bitmaps(cursor) if deleted else [])
    return Index(listings, min(last_seq, LARGEST), cursor.unsigned(), cursor.take(CHECKSUM))


def _bitmaps(cursor: Cursor) -> list[tuple[int, bytes]]:
    words = _WORDS_BY_VERSION.get(cursor.take(2))
    if words is None:
        raise FormatError("its deleted sequences are in no known format")
    count = int.from_bytes(cursor.take(8)[:4], "little")
    nodes = (cursor.take(8 + 8 * words + 2) for _ in range(count))
    return [(int.from_bytes(node[:8], "little"), node[8:-2]) for node in nodes]


def _from_idx(content: bytes) -> Listing:
    cursor = Cursor(content)
    header = cursor.take(2)
    messages, size, first, _first_time, last, _last_time, deleted = (cursor.unsigned() for _ in range(7))
    cursor.take(CHECKSUM)
    # The file has no checksum of its own.
    adds_up = messages == last - first + 1 - deleted and messages * EMPTY_RECORD <= size <= MAX_BLOCK_BYTES
    if header != b"\x16\x01" or not adds_up or not first or deleted > len(content):
        raise FormatError("it does not add up")
    bitmap = bytearray((messages + deleted) // 8 + 1)
    for _ in range(deleted):
        place = cursor.unsigned() if cursor.offset < len(content) else 0
        if 0 < place < messages + deleted:
            bitmap[place // 8] |= 1 << place % 8
    return Listing(first, last, [(first, bytes(bitmap))])
