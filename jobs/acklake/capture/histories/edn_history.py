"""Cuts a history, in EDN or JSON and in any layout, into ops.

Nearly every line that Jepsen prints is *plain*: the six standard keys in their order, perhaps an `:error`, and only
values that `allowed` would keep whole. One regular expression passes thousands of those at a time, unparsed, and
Spark splits them at their commas. Only the rest goes through a real parser.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from acklake.capture.histories.allowed import ERROR_KIND, FUNCTION, MESSAGE, NUMBER
from acklake.errors import FormatError
from acklake.text import edn

MAX_OP_CHARS = 16 << 20

_SCALAR = rf"(?:-?{NUMBER}|nil|true|false)"
_ERROR = rf"(?::{ERROR_KIND}|\[:{ERROR_KIND}\])"


def _vector_of(item: str) -> str:
    return rf"\[(?:{item}(?: {item})*+)?\]"


def _lines_of(f_and_value: str) -> re.Pattern[str]:
    head = r"\{:index \d{1,18}+, :time \d{1,18}+, :type :(?:invoke|ok|fail|info), :process \d{1,18}+, :f "
    return re.compile(rf"(?:{head}(?:{f_and_value})(?:\}}\n|, :error {_ERROR}\}}\n))++", re.ASCII)


_FLAT = rf"(?:{_SCALAR}|{_vector_of(f'(?:{_SCALAR}|{_vector_of(_SCALAR)})')})"
# Spark relies on this: in a plain line, a message is "WRITER-COUNTER" or a number, spelled in only one way.
_PLAIN_LINES = {
    "publish": _lines_of(rf":publish, :value {MESSAGE}"),
    "fetch": _lines_of(rf":fetch, :value (?:nil|{_vector_of(MESSAGE)})"),
    None: _lines_of(rf"(?!:(?:publish|fetch|next-message),):{FUNCTION}, :value {_FLAT}"),
}
_STANDARD_KEYS = ("index", "time", "type", "process", "f", "value")
_FIELD = "|".join(rf":{key} (?P<{key}>[^,{{}}\n]++)" for key in _STANDARD_KEYS)
_SHUFFLED = re.compile(rf"\{{(?:(?:{_FIELD})(?:, |(?=\}}))){{6}}\}}")
_IN_ORDER = "{{:index {index}, :time {time}, :type {type}, :process {process}, :f {f}, :value {value}}}\n"

_GAP = re.compile(r"(?:[\s,\ufeff]++|;[^\n]*+)*+")
_JSON_OBJECT = re.compile(r'\{\s*"[^"\n]*"\s*:\s*(?:["\[{\d-]|(?:null|true|false)\s*[,}])')
_OP_START = re.compile(r"\n([ \t,]*+)(?:#[\w.]++ ?)?\{")
_WRAPPER = re.compile(rf"[\[(](?={_GAP.pattern}[{{#\])])")
_NEXT_IN_LINE = re.compile(r'(?<=[}, ])\{(?=[:"](?:index|time|type|process|f|value)\b)|\n')
# JSON has one kind of number, and some writers give every one a point.
_JSON = json.JSONDecoder(parse_float=lambda text: int(text[:-2]) if text.endswith(".0") else float(text))


@dataclass(frozen=True, slots=True)
class PlainLines:
    text: str
    count: int
    f: str | None  # "publish", "fetch", or None for any mix of other functions


@dataclass(frozen=True, slots=True)
class Form:
    """A value that stands where an op should."""

    value: Any
    line: int


@dataclass(frozen=True, slots=True)
class Unreadable:
    reason: str
    line: int


def scan(blocks: Iterator[str]) -> Iterator[PlainLines | Form | Unreadable]:
    """Everything in a history, in order. After a broken op it goes on at the next line that starts one."""
    cursor = _Cursor(blocks)
    while cursor.skip_gap():
        if not cursor.skip_wrapper() and (piece := cursor.plain_lines() or cursor.shuffled_line() or cursor.form()):
            yield piece
    if cursor.is_wrapped and not cursor.last_was_broken:
        yield Unreadable("the history is cut off: the bracket around its ops is never closed", cursor.line)


class _Cursor:
    """A place in a text of any size, with the next MAX_OP_CHARS in view."""

    def __init__(self, blocks: Iterator[str]) -> None:
        self.text = ""
        self.position = 0
        self.line = 1
        self.is_wrapped = False
        self.last_was_broken = False
        self._blocks = blocks
        self._line_start = 0
        self._next_op = 0  # remembered until the line ends, since one line may hold every op

    def advance(self, position: int) -> int:
        """Move on, and say how many lines that passed."""
        lines = self.text.count("\n", self.position, position)
        if lines:
            self._line_start = self.text.rfind("\n", self.position, position) + 1
            self._next_op = 0
        self.line += lines
        self.position = position
        return lines

    def skip_gap(self) -> bool:
        """Pass white space and comments. False at the end of the text."""
        while True:
            if len(self.text) - self.position < MAX_OP_CHARS and (block := next(self._blocks, None)) is not None:
                self.text = self.text[self.position :] + block
                self._line_start -= self.position
                self.position = self._next_op = 0
                continue
            gap = _GAP.match(self.text, self.position)
            if not gap or not gap[0]:
                return self.position < len(self.text)
            self.advance(gap.end())

    def skip_wrapper(self) -> bool:
        """Pass either bracket of a vector or list around the ops, if one is next."""
        found = self.text[self.position] in "])" if self.is_wrapped else _WRAPPER.match(self.text, self.position)
        if found:
            self.is_wrapped = not self.is_wrapped
            self.position += 1
        return bool(found)

    def plain_lines(self) -> PlainLines | None:
        for f, pattern in _PLAIN_LINES.items():
            if lines := pattern.match(self.text, self.position):
                return PlainLines(lines[0], self.advance(lines.end()), f)
        return None

    def shuffled_line(self) -> PlainLines | None:
        """An op that is plain but for the order of its keys, as Jepsen printed them up to 0.2.7."""
        op = _SHUFFLED.match(self.text, self.position)
        if not op:
            return None
        line = _IN_ORDER.format_map(op)
        for f, pattern in _PLAIN_LINES.items():
            if pattern.match(line):
                self.position = op.end()
                return PlainLines(line, 1, f)
        return None

    def form(self) -> Form | Unreadable | None:
        """The next value, or None if it is marked as discarded."""
        line, start, end = self.line, self.position, self._end_of_op()
        discarded = self.text.startswith("#_", start)
        try:
            if self.text[start] not in "{#":
                raise FormatError("it is not a map")
            is_json = _JSON_OBJECT.match(self.text, start)
            value, after = self._json() if is_json else edn.read(self.text, start + 2 * discarded, end)
        except FormatError as error:
            too_long = end - start >= MAX_OP_CHARS and "cut off" in str(error)
            self.last_was_broken = True
            self.advance(self._end_of_damage(end))
            limit = f"it is over {MAX_OP_CHARS >> 20} MB, which is the limit for one op"
            return Unreadable(limit if too_long else str(error), line)
        self.last_was_broken = False
        self.advance(after)
        return None if discarded else Form(value, line)

    def _end_of_damage(self, end_of_op: int) -> int:
        """A broken op takes its further lines with it, and stray text only its own. A wrapper may be one long line."""
        if self.is_wrapped:
            neighbour = _NEXT_IN_LINE.search(self.text, self.position + 1, end_of_op)
            if neighbour and neighbour[0] == "{":
                return neighbour.start()
        line_end = self.text.find("\n", self.position, end_of_op)
        return end_of_op if line_end < 0 or self.text[self.position] in '{#:"' else line_end

    def _json(self) -> tuple[Any, int]:
        try:
            return _JSON.raw_decode(self.text, self.position)
        except RecursionError:
            raise FormatError(f"it is nested more than {edn.MAX_DEPTH} deep, which is the limit") from None
        except ValueError:
            raise FormatError("it is cut off, or is not valid JSON") from None

    def _end_of_op(self) -> int:
        """An op ends before the next line that opens a map no further right, so a broken one swallows no other."""
        if self._next_op <= self.position:
            column = self.position - self._line_start
            starts = _OP_START.finditer(self.text, self.position)
            self._next_op = next((start.start() for start in starts if len(start[1]) <= column), len(self.text))
        return self._next_op
