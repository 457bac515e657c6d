"""JSON objects that are too long to hold. What they list is reduced as it is read, one item at a time."""

import codecs
import re
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from acklake.errors import FormatError
from acklake.text.documents import DAMAGED, DECODER, MAX_DOCUMENT_BYTES, Document, problem_of

MAX_INFLATED_BYTES = 4 * 2**30
CHUNK_BYTES = 2**18
TOO_LONG = f"it is larger than the limit of {MAX_INFLATED_BYTES // 2**30} GiB"
ITEM_TOO_LARGE = f"an item in it is damaged, or larger than the limit of {MAX_DOCUMENT_BYTES // 2**20} MiB"


class Way(NamedTuple):
    """Down to the many items, through a key. Each object that stands under it, alone or in a list, is reduced."""

    reduce: Callable[[Document], object]
    below: "Descent"


Descent = Mapping[str, Way]  # by key

_SPACE = re.compile(r"[ \t\r\n]*")
_NUMBER_GOES_ON = re.compile(r"[\d.eE+-]*")


def inflated(data: bytes) -> Iterator[bytes]:
    """In chunks. What is not gzip comes as it is."""
    chunks = (data[start : start + CHUNK_BYTES] for start in range(0, len(data), CHUNK_BYTES))
    if not data.startswith(b"\x1f\x8b"):
        yield from chunks
        return
    inflater, size = zlib.decompressobj(wbits=31), 0
    try:
        for chunk in chunks:
            while piece := inflater.decompress(chunk, CHUNK_BYTES):
                if (size := size + len(piece)) > MAX_INFLATED_BYTES:
                    raise FormatError(TOO_LONG)
                yield piece
                chunk = inflater.unconsumed_tail
    except zlib.error:
        raise FormatError("its gzip data is damaged") from None
    if not inflater.eof:
        raise FormatError("its gzip data is cut off")


def reduced_documents(chunks: Iterable[bytes], descent: Descent) -> Iterator[Document]:
    """Each object of a text in UTF-8. One is given only once it has ended, so a cut list never passes for whole."""
    text = _Text(chunks)
    while first := text.peek():
        if first != "{":
            raise FormatError("it is not JSON")
        try:
            yield text.object(descent)
        except RecursionError as error:
            raise FormatError(problem_of(error)) from None


def reduced_document(chunks: Iterable[bytes], descent: Descent) -> Document:
    """The one object that a reply consists of."""
    documents = reduced_documents(chunks, descent)
    if (document := next(documents, None)) is None:
        raise FormatError("it is empty")
    if next(documents, None) is not None:
        raise FormatError(DAMAGED)
    return document


class _Text:
    """Follows only the brackets on the way down. Everything else is parsed whole, by the decoder of any document."""

    def __init__(self, chunks: Iterable[bytes]) -> None:
        self._pieces = codecs.iterdecode(chunks, "utf_8_sig")
        self._window, self._at = "", 0

    def peek(self) -> str:
        """The next character that is no space, or none at the end."""
        while (at := _past(_SPACE, self._window, self._at)) == len(self._window):
            self._at = at
            if not self._read_more():
                return ""
        self._at = at
        return self._window[at]

    def object(self, descent: Descent) -> Document:
        if not descent:
            whole: Document = self._value()
            return whole
        members = {}
        for _ in self._items("{", "}"):
            if not isinstance(key := self._value(), str):
                raise FormatError(DAMAGED)
            self._take(":")
            value = self._reduced(descent[key]) if key in descent else self._value()
            if value is not None:
                members[key] = value
        return members

    def _reduced(self, way: Way) -> Any:
        if self.peek() == "[":
            return [self._reduced(way) for _ in self._items("[", "]")]
        return way.reduce(self.object(way.below)) if self.peek() == "{" else self._value()

    def _items(self, opening: str, closing: str) -> Iterator[None]:
        """Stops before each, for the caller to read it."""
        self._take(opening)
        if self.peek() != closing:
            yield
            while self.peek() != closing:
                self._take(",")
                yield
        self._take(closing)

    def _take(self, character: str) -> None:
        if self.peek() != character:
            raise FormatError(DAMAGED)
        self._at += 1

    def _value(self) -> Any:
        self.peek()
        while True:
            try:
                value, end = DECODER.raw_decode(self._window, self._at)
            except ValueError:
                end = len(self._window)
            if _past(_NUMBER_GOES_ON, self._window, end) < len(self._window):
                self._at = end
                return value
            # Whatever is read here stands inside an object, so at least a closing brace follows it.
            if not self._read_more():
                raise FormatError(DAMAGED)

    def _read_more(self) -> bool:
        """At least doubles what is unread, so that a long value is not tried many times."""
        pieces, size = [self._window[self._at :]], 0
        if len(pieces[0]) > MAX_DOCUMENT_BYTES:
            raise FormatError(ITEM_TOO_LARGE)
        try:
            for piece in self._pieces:
                pieces.append(piece)
                if (size := size + len(piece)) > min(len(pieces[0]), MAX_DOCUMENT_BYTES - len(pieces[0])):
                    break
        except UnicodeError:
            raise FormatError("it is not text") from None
        self._window, self._at = "".join(pieces), 0
        return size > 0


def _past(pattern: re.Pattern[str], text: str, start: int) -> int:
    match = pattern.match(text, start)
    return match.end() if match else start
