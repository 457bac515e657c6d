"""A stream's `N.blk` file: its records, verified and reduced to digests, and the bytes that are no sound record."""

import struct
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from acklake.capture.stores.blocks import s2
from acklake.capture.stores.blocks.highwayhash import highway_hashes
from acklake.capture.stores.blocks.varints import Cursor
from acklake.errors import FormatError
from acklake.model.readings import message_digest

Records = NDArray[Any]  # of RECORD
Numbers = NDArray[np.int64]

# Servers close a block at 8 MB, unless a single message is larger, and no message is over 64 MB.
MAX_BLOCK_BYTES = 128 << 20
CHECKSUM = 8
EMPTY_RECORD = 30
MESSAGE, TOMBSTONE, ERASED = 0, 1, 2  # the top two bits of a record's sequence
RECORD = np.dtype(
    [
        ("seq", "i8"),
        ("time_ns", "i8"),
        ("subject", "i8"),
        ("offset", "i4"),
        ("size", "i4"),
        ("kind", "u1"),
        ("digest", "V32"),
    ]
)

_HEAD = np.dtype([("length", "<u4"), ("seq", "<u8"), ("time_ns", "<i8"), ("subject", "<u2")])
_HEAD_SIZE = _HEAD.itemsize
_LENGTH = struct.Struct("<I")
_SIZE_BITS = (1 << 31) - 1  # the bit above them says that the message has headers
_SEQ_BITS = (1 << 62) - 1
_COMPRESSED = b"cmp\x01"
_RECORDS_AT_ONCE = 4096
# The server fills a block no further than this with more than one message.
_MOST_MESSAGES = (16 << 20) // (EMPTY_RECORD + 1)


@dataclass(frozen=True)
class Damage:
    """Bytes between two sound records, or at either end of the block."""

    state: Literal["corrupt", "cut_off"]
    place: int  # the number of sound records before it
    capacity: int = _MOST_MESSAGES  # the most messages that it can have held
    seq: int | None = None  # of the message that it appears to start with
    is_message: bool = False  # it starts with a length that is to be believed, and is not that of a tombstone


@dataclass(frozen=True)
class Block:
    records: Records
    damage: list[Damage]


def read_block(content: bytes, key: bytes) -> Block:
    """Never fails, whatever the bytes. A server cannot load any of a damaged compressed block, so all of it counts."""
    if content.startswith(_COMPRESSED) or s2.STREAM_START in content[:24]:
        try:
            content = _inflated(content)
        except FormatError as error:
            state: Literal["corrupt", "cut_off"] = "cut_off" if isinstance(error, s2.CutOffError) else "corrupt"
            return Block(np.empty(0, RECORD), [Damage(state, 0)])
    records = _verified(content, _chained(content), key)
    if records["size"].sum() < len(content):
        records = np.concatenate([records, _verified(content, _likely_starts(content, records), key)])
        records = records[np.argsort(records["offset"])]
    starts, ends = _unread(content, records)
    places = np.flatnonzero(starts < ends).tolist()
    return Block(records, [_damage(content, int(starts[place]), int(ends[place]), place, key) for place in places])


def _inflated(content: bytes) -> bytes:
    if len(content) < len(_COMPRESSED) + len(s2.STREAM_START) + CHECKSUM:
        raise s2.CutOffError("the block is cut off")
    cursor = Cursor(content)
    if cursor.take(len(_COMPRESSED)) != _COMPRESSED:
        raise FormatError("the block's compression is of no known kind")
    cursor.unsigned()  # a size, which means different things in different versions
    return b"".join([s2.inflate(content[cursor.offset : -CHECKSUM], MAX_BLOCK_BYTES), content[-CHECKSUM:]])


def _chained(content: bytes) -> Numbers:
    """Where records start, if their lengths are to be believed."""
    offsets, offset, end = [], 0, len(content)
    while offset + EMPTY_RECORD <= end:
        size = _LENGTH.unpack_from(content, offset)[0] & _SIZE_BITS
        if not EMPTY_RECORD <= size <= end - offset:
            break
        offsets.append(offset)
        offset += size
    return np.array(offsets, np.int64)


def _heads(content: bytes, offsets: Numbers) -> Records:
    return sliding_window_view(np.frombuffer(content, np.uint8), _HEAD_SIZE)[offsets].view(_HEAD)[:, 0]


def _verified(content: bytes, offsets: Numbers, key: bytes) -> Records:
    batches = range(0, len(offsets), _RECORDS_AT_ONCE)
    found = [_verified_batch(content, offsets[start : start + _RECORDS_AT_ONCE], key) for start in batches]
    return np.concatenate([np.empty(0, RECORD), *found])


def _verified_batch(content: bytes, offsets: Numbers, key: bytes) -> Records:
    heads = _heads(content, offsets)
    view = memoryview(content)
    covered, checksums, digests, subjects = [], [], [], []
    columns = (heads[name].tolist() for name in ("length", "time_ns", "subject"))
    for offset, length, time_ns, subject_size in zip(offsets.tolist(), *columns, strict=True):
        body, end = offset + _HEAD_SIZE + subject_size, offset + (length & _SIZE_BITS) - CHECKSUM
        subject = content[offset + _HEAD_SIZE : min(body, end)]
        # No length is covered by the checksum. The digest does cover those of the subject and the headers.
        rest = body + 4 if length > _SIZE_BITS else body
        fits = rest <= end and (rest == body or _LENGTH.unpack_from(content, body)[0] <= end - rest)
        covered.append(b"".join((content[offset + 4 : offset + 20], subject, view[rest:end])) if fits else b"")
        checksums.append(content[end : end + CHECKSUM])
        digests.append(message_digest(time_ns, subject, view[body:end]))
        subjects.append(hash(subject))
    records = np.empty(len(offsets), RECORD)
    records["seq"], records["kind"] = heads["seq"] & np.uint64(_SEQ_BITS), heads["seq"] >> np.uint64(62)
    records["offset"], records["size"], records["time_ns"] = offsets, heads["length"] & _SIZE_BITS, heads["time_ns"]
    records["subject"], records["digest"] = subjects, np.frombuffer(b"".join(digests), "V32")
    sound: Records = records[highway_hashes(key, covered) == np.frombuffer(b"".join(checksums), "<u8")]
    return sound


def _unread(content: bytes, records: Records) -> tuple[Numbers, Numbers]:
    """The start and end of what lies before each record, and after the last."""
    reached = np.maximum.accumulate(records["offset"] + records["size"])
    return np.append(0, reached), np.append(records["offset"], len(content))


def _look_like_heads(content: bytes) -> Numbers:
    """Offsets with a size below 128 MB, a sequence below 2^48, and a flag or a time between 2006 and 2116."""
    count = max(len(content) - _HEAD_SIZE + 1, 0)
    every = np.frombuffer(content, np.uint8)
    size, seq, flags, time = (every[place : place + count] for place in (3, 10, 11, 19))
    is_dated = (flags == 0) & (time >= 0x10) & (time < 0x40)
    return np.flatnonzero((size & 0x78 == 0) & (seq == 0) & (is_dated | (flags == 0x40) | (flags == 0x80)))


def _likely_starts(content: bytes, records: Records) -> Numbers:
    """Where sound records may lie that a damaged length hides. Only their checksums can tell."""
    offsets = _look_like_heads(content)
    if not len(offsets):
        return offsets
    sizes = (_heads(content, offsets)["length"] & _SIZE_BITS).astype(np.int64)
    starts, ends = _unread(content, records)
    stretch = np.searchsorted(ends, offsets, side="right")
    fits = (offsets >= starts[stretch]) & (sizes >= EMPTY_RECORD) & (offsets + sizes <= ends[stretch])
    # Payloads can look like any number of long records. Those that another follows are tried first, within a budget.
    is_followed = np.isin(offsets + sizes, offsets) | (offsets + sizes == ends[stretch])
    order = np.lexsort((sizes[fits], ~is_followed[fits]))
    tried: Numbers = offsets[fits][order][np.cumsum(sizes[fits][order]) <= 2 * len(content)]
    return np.sort(tried)


def _damage(content: bytes, start: int, end: int, place: int, key: bytes) -> Damage:
    size, is_last = end - start, end == len(content)
    if size < _HEAD_SIZE:
        is_message = content[start] not in (0, EMPTY_RECORD)
        return Damage("cut_off", place, is_message=is_message) if is_last else Damage("corrupt", place, 0)
    length, seq = struct.unpack_from("<IQ", content, start)
    claimed = seq if 0 < seq <= _SEQ_BITS else None
    is_head = is_last and len(_look_like_heads(content[start : start + _HEAD_SIZE]))
    if is_head and length & _SIZE_BITS > size:
        # A last record whose length was damaged is all there, and verifies under its true length.
        mended = _LENGTH.pack(length & ~_SIZE_BITS | size) + content[start + 4 :]
        if not len(_verified(mended, _chained(mended), key)):
            return Damage("cut_off", place, seq=claimed, is_message=claimed is not None)
    capacity = size // (EMPTY_RECORD + 1)
    if capacity and length & _SIZE_BITS == size:
        return Damage("corrupt", place, 1, claimed, is_message=True)
    return Damage("corrupt", place, capacity, claimed)
