"""Inflates S2, the extension of Snappy in which JetStream compresses blocks."""

import google_crc32c

from acklake.capture.stores.blocks.varints import Cursor
from acklake.errors import FormatError

STREAM_START = b"\xff\x06\x00\x00S2sTwO"
MAX_CHUNK_BYTES = 4 << 20
_COMPRESSED, _STORED, _FIRST_SKIPPABLE = 0, 1, 0x80
# For a repeat whose length does not fit its tag: the bytes that hold it, and what is added to them.
_LONG_REPEATS = {5: (1, 4), 6: (2, 1 << 8), 7: (3, 1 << 16)}


class CutOffError(FormatError):
    """The stream ends inside a chunk."""


def inflate(stream: bytes, limit: int) -> bytearray:
    """The content of a framed stream, of at most `limit` bytes. Every chunk's checksum is verified."""
    if not STREAM_START.startswith(stream[: len(STREAM_START)]):
        raise FormatError("it is no S2 stream")
    content, offset = bytearray(), 0
    while offset < len(stream):
        kind, start = stream[offset], offset + 4
        offset = start + int.from_bytes(stream[offset + 1 : start], "little")
        if offset > len(stream):
            raise CutOffError("the S2 stream is cut off")
        if kind >= _FIRST_SKIPPABLE:
            continue
        if kind not in (_COMPRESSED, _STORED) or offset - start <= 4:
            raise FormatError("an S2 chunk is empty or of no known kind")
        body = stream[start + 4 : offset]
        chunk = inflate_chunk(body) if kind == _COMPRESSED else body
        if masked_crc(chunk) != stream[start : start + 4]:
            raise FormatError("an S2 chunk fails its checksum")
        content += chunk
        if len(content) > limit:
            raise FormatError(f"the S2 stream holds more than {limit:,} bytes")
    return content


def masked_crc(chunk: bytes | bytearray) -> bytes:
    crc = int(google_crc32c.value(bytes(chunk)))
    return ((crc >> 15 | crc << 17) + 0xA282EAD8 & 0xFFFFFFFF).to_bytes(4, "little")


def inflate_chunk(chunk: bytes) -> bytearray:
    cursor = Cursor(chunk)
    size = cursor.unsigned()
    if size > MAX_CHUNK_BYTES:
        raise FormatError("an S2 chunk is larger than the format allows")
    try:
        content, end = _run_tags(chunk, cursor.offset, size)
    except IndexError:
        raise FormatError("an S2 chunk ends inside a tag") from None
    if len(content) != size or end != len(chunk):
        raise FormatError("an S2 chunk is not of the size that it states")
    return content


def _run_tags(chunk: bytes, at: int, size: int) -> tuple[bytearray, int]:
    """The low two bits of a tag say: a literal, or a copy whose distance back takes one, two or four bytes."""
    content = bytearray()
    distance, end = 0, len(chunk)
    while at < end:
        tag = chunk[at]
        kind, length = tag & 3, tag >> 2
        if kind == 0:
            at += 1
            if length >= 60:
                width = length - 59
                length = int.from_bytes(chunk[at : at + width], "little")
                at += width
            content += chunk[at : at + length + 1]
            at += length + 1
            continue
        if kind == 1:
            near, length = (tag & 0xE0) << 3 | chunk[at + 1], length & 7
            at += 2
            if near:
                distance = near
            elif length > 4:  # no distance means the last one again
                width, least = _LONG_REPEATS[length]
                length = int.from_bytes(chunk[at : at + width], "little") + least
                at += width
            length += 4
        elif kind == 2:
            distance, length = chunk[at + 1] | chunk[at + 2] << 8, length + 1
            at += 3
        else:
            distance, length = int.from_bytes(chunk[at + 1 : at + 5], "little"), length + 1
            at += 5
        start = len(content) - distance
        if start < 0 or not distance or start + distance + length > size:
            raise FormatError("an S2 chunk copies from outside itself")
        if length <= distance:
            content += content[start : start + length]
        else:
            content += (content[start:] * (length // distance + 1))[:length]
    return content, at
