"""Text as people save it."""

import codecs
import gzip
import json
import zlib
from pathlib import Path

from acklake.errors import FormatError


def encoding_of(head: bytes) -> str:
    """The Unicode encoding that a file's first bytes announce, by a BOM or by the zero bytes of UTF-16."""
    return json.detect_encoding(head[:4])


def decode_text(data: bytes) -> str:
    """Decode UTF-8 or UTF-16, with or without a BOM, or else Windows-1252. Line ends become `\\n`."""
    encoding = encoding_of(data)
    try:
        # Not final: a file cut inside a character is reported by its parser as cut off.
        text = codecs.getincrementaldecoder(encoding)().decode(data, final=False)
    except UnicodeError:
        if encoding != "utf-8" or b"\0" in data:
            raise FormatError("it is not text") from None
        text = data.decode("cp1252", errors="replace")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_start(path: Path, size: int) -> tuple[bytes, bool]:
    """Up to `size` bytes of a file, inflated if it is gzip, and whether it was undamaged as far as that."""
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
