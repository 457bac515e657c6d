"""JSON objects in a text that may hold several of them, and other things: a prompt, HTTP headers, prose."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from acklake.errors import FormatError
from acklake.text.decoding import decode_text

Document = dict[str, Any]

MAX_DOCUMENT_BYTES = 256 * 2**20  # of one reply, file or archive entry, once inflated
MAX_BROKEN_DOCUMENTS = 100
TOO_LARGE = f"it is larger than the limit of {MAX_DOCUMENT_BYTES // 2**20} MiB"
DAMAGED = "its JSON is cut off or damaged"

_OPENING = r'(?=\{\s*(?:"|\Z)|\[\s*\{)'
_NEXT_ON_LINE = re.compile(rf"[ \t]*{_OPENING}")
_MEMBER = re.compile(r'\s*,?\s*"(\w+)"\s*:\s*')
# Go writes an empty list as null, and so does jq for a field that is not there.
DECODER = json.JSONDecoder(object_pairs_hook=lambda pairs: {key: value for key, value in pairs if value is not None})


@dataclass(frozen=True)
class Broken:
    """What began as JSON and did not end as JSON."""

    text: str
    problem: str


def parse_document(data: bytes) -> Document:
    """The one JSON object that a reply consists of."""
    # Servers write UTF-8, and a wrong guess would rename a stream. UTF-16 is taken only with its BOM.
    text = decode_text(data, ["utf_8", "utf_16"]).strip()
    if not text.startswith("{"):
        raise FormatError("it is not JSON" if text else "it is empty")
    try:
        document: Document = DECODER.decode(text)
    except (ValueError, RecursionError) as error:
        raise FormatError(problem_of(error)) from None
    return document


def find_documents(text: str) -> Iterator[tuple[int, Document | Broken]]:
    """With its line, each object that starts a line or follows another.

    An array gives its objects. Members that were cut out of an object, without its braces, give an object too.
    """
    broken, line, counted = 0, 1, 0
    opening = _next_opening(text, 0)
    while opening:
        start = opening.end()
        line, counted = line + text.count("\n", counted, start), start
        try:
            value, end = _members(text, start) if text[start] == '"' else DECODER.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            if (broken := broken + 1) > MAX_BROKEN_DOCUMENTS:
                raise FormatError(f"it holds more than {MAX_BROKEN_DOCUMENTS} pieces of broken JSON") from None
            # What is indented further is a part of the broken object, not a new one.
            opening = _next_opening(text, start + 1, max_indent=len(opening[0]), members=False)
            at = error.lineno if isinstance(error, json.JSONDecodeError) else line
            yield at, Broken(text[start : opening.start() if opening else None], problem_of(error))
        else:
            items = value if isinstance(value, list) else [value]
            yield from ((line, item) for item in items if isinstance(item, dict))
            opening = _NEXT_ON_LINE.match(text, end) or _next_opening(text, end)


def _members(text: str, position: int) -> tuple[Document, int]:
    members: Document = {}
    while (member := _MEMBER.match(text, position)) and member[1] not in members:
        members[member[1]], position = DECODER.raw_decode(text, member.end())
    if position == len(text) and text[-1].isdigit():
        raise ValueError("a number may have lost its last digits")
    return {key: value for key, value in members.items() if value is not None}, position


def _next_opening(text: str, position: int, max_indent: int = 80, *, members: bool = True) -> re.Match[str] | None:
    opening = rf'(?:{_OPENING}|(?="\w+"\s*:))' if members else _OPENING
    return re.compile(rf"^[ \t]{{0,{max_indent}}}{opening}", re.MULTILINE).search(text, position)


def problem_of(error: Exception) -> str:
    if isinstance(error, RecursionError):
        return "its JSON is nested too deeply"
    return DAMAGED
