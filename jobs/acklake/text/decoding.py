"""Text as people save it."""

import gzip
import zlib
from collections.abc import Sequence
from pathlib import Path

from charset_normalizer import CharsetMatch, from_bytes

from acklake.errors import FormatError

# With every encoding to choose from, a few accents in Windows-1252 pass for Korean.
ENCODINGS = ("utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252", "latin_1")
MOST_EXTRA_BYTES = 4096


def decode_text(data: bytes, encodings: Sequence[str] = ENCODINGS) -> str:
    """The text, without its BOM. Line ends become `\\n`."""
    return with_unix_line_ends(str(_best_match(data, encodings)))


def encoding_of(start: bytes) -> str:
    """For a file that is too large to decode at once, by what `read_start` gives of it."""
    return _best_match(start, ENCODINGS).encoding


def with_unix_line_ends(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def read_start(path: Path, size: int) -> tuple[bytes, bool]:
    """The first `size` bytes of a file, inflated if it is gzip, and whether it was undamaged as far as that.

    Half a character would pass for another encoding, so a few more bytes may follow to complete it.
    """
    data, is_intact = _read(path, size + MOST_EXTRA_BYTES)
    if not is_intact:
        ends = range(len(data) // 2 * 2, max(len(data) - MOST_EXTRA_BYTES, 0), -2)
    else:
        ends = range(size + size % 2, len(data), 2)
    return data[: next((end for end in ends if data[end - 2 : end].isascii()), None)], is_intact


def _best_match(data: bytes, encodings: Sequence[str]) -> CharsetMatch:
    # Not preemptive: a "charset=" in these files speaks of a stream's messages, and not of the file.
    match = from_bytes(data, cp_isolation=list(encodings), preemptive_behaviour=False).best()
    if match is None:
        raise FormatError("it is not text")
    return match


def _read(path: Path, size: int) -> tuple[bytes, bool]:
    chunks: list[bytes] = []
    with path.open("rb") as file:
        if not file.peek(2).startswith(b"\x1f\x8b"):
            return file.read(size), True
        inflated = gzip.GzipFile(fileobj=file)
        try:
            while size and (chunk := inflated.read1(min(size, 2**20))):
                chunks.append(chunk)
                size -= len(chunk)
        except (EOFError, zlib.error, gzip.BadGzipFile):
            return b"".join(chunks), False
    return b"".join(chunks), True
