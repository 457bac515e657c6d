"""A publisher's ledger of acks, as JSON Lines, a JSON array or CSV. Only the known fields leave this file."""

import csv
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import islice
from typing import Any, NamedTuple

from acklake.capture.ledgers.values import LedgerAck, is_duplicate, read_ack
from acklake.errors import FormatError
from acklake.text.documents import MAX_BROKEN_DOCUMENTS, MAX_DOCUMENT_BYTES
from acklake.text.lines import unwrap

# Each field's names, in lower case and without punctuation. Of two that a ledger has, the earlier counts.
NAMES = {
    "stream": "stream streamname ackstream natsstream",
    "seq": "streamseq streamsequence ackseq natssequence seq sequence seqno seqnum sequenceno sequencenumber",
    "time": "ackedat acktime acked acknowledgedat time timestamp ts datetime publishedat at when date epoch unix t",
    "account": "natsaccount account accountname acc",
    "message_id": "natsmsgid msgid messageid id",
    "digest": "payloadsha256 sha256 payloaddigest digest payloadhash hash",
    "duplicate": "duplicate isduplicate dup",
}
LINES_SEARCHED = 50  # for the header, or the first ack
MOST_BAD_LINES = 1000  # that are listed one by one

_FIELDS = {name: (key, place) for key, names in NAMES.items() for place, name in enumerate(names.split())}
_UNIT = re.compile(r"(utc|iso|unix|epoch|hex|s|ms|us|ns|millis|micros|nanos?|seconds){1,2}$")
_NESTED = ("ack", "puback", "pub_ack", "pubAck", "headers")
_OPENING = re.compile(r'\{\s*"')
_WRAPPER = re.compile(r"\s*\{[^{}\[\]]*\[(?=\s*\{)")  # as in {"acks": [{...
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str, strict=False)
_BROKEN_JSON = "its JSON is cut off or damaged"

Row = tuple[int, Mapping[str, str] | str, str]  # a line's number, its fields or what is wrong with it, and its text


class Entry(NamedTuple):
    ack: LedgerAck
    has_zone: bool
    is_duplicate: bool
    line: int
    text: str  # as the publisher wrote it. It can hold a payload, so it is never stored or logged
    file: str = ""

    @property
    def message(self) -> tuple[object, ...]:
        """What a repeated line or a retry has in common with the first."""
        return self.ack.seq, self.ack.message_id or self.ack.digest or self.ack.time


@dataclass
class Ledger:
    acks: set[LedgerAck] = field(default_factory=set)
    zoneless: set[str] = field(default_factory=set)  # the streams that have a time without a zone
    bad_lines: list[tuple[int, str]] = field(default_factory=list)
    bad_count: int = 0


def is_ledger(start: str) -> bool:
    """Whether the text's first lines name a stream and a sequence."""
    return _rows(start) is not None


def read_ledger(text: str) -> Ledger:
    ledger = Ledger()
    for entry in read_entries(text, ledger):
        ledger.acks.add(entry.ack)
        if not entry.has_zone:
            ledger.zoneless.add(entry.ack.stream)
    return ledger


def read_entries(text: str, ledger: Ledger) -> Iterator[Entry]:
    """The lines that cannot be read are noted in `ledger`."""
    for line, fields, written in _rows(text) or ():
        try:
            if isinstance(fields, str):
                raise FormatError(fields)
            ack, has_zone = read_ack(fields)
        except FormatError as error:
            ledger.bad_count += 1
            if ledger.bad_count <= MOST_BAD_LINES:
                ledger.bad_lines.append((line, str(error)))
            continue
        if ack:
            yield Entry(ack, has_zone, is_duplicate(fields), line, written)


def _rows(text: str) -> Iterator[Row] | None:
    lines = text.split("\n")
    # A row may itself start with a time, but then its header does not.
    start = [line for line in lines[:LINES_SEARCHED] if line.strip() and not line.startswith("```")]
    if start and all(unwrap(line).text != line for line in start):
        lines = [unwrap(line).text for line in lines]
        text = "\n".join(lines)
    for number, line in enumerate(lines[:LINES_SEARCHED], 1):
        for delimiter in ",;\t|" if "{" not in line else "":
            columns = _columns(tuple(name.strip("\"' ") for name in line.split(delimiter, 1000)))
            if _names_an_ack(columns):
                return _csv_rows(lines, number, delimiter)
    if _has_an_ack(_json_lines(lines[:LINES_SEARCHED])):
        return _json_lines(lines)
    return _json_objects(text) if _has_an_ack(_json_objects(text)) else None


def _has_an_ack(rows: Iterable[Row]) -> bool:
    return any(not isinstance(fields, str) and _names_an_ack(fields) for _, fields, _ in islice(rows, LINES_SEARCHED))


def _names_an_ack(fields: Mapping[str, object]) -> bool:
    return "stream" in fields and "seq" in fields


@lru_cache(maxsize=64)
def _columns(header: tuple[str, ...]) -> dict[str, int]:
    """The place of each field among the names."""
    found = []
    for place, name in enumerate(header):
        plain = re.sub(r"[^a-z0-9]", "", name[:100].lower())
        if known := _FIELDS.get(plain) or _with_unit(plain):
            found.append((known[1], place, known[0]))
    return {key: place for _, place, key in sorted(found, reverse=True)}


def _with_unit(name: str) -> tuple[str, int] | None:
    """Such as `time_ms`, `Timestamp (UTC)` or `sha256_hex`."""
    stems = (name[:end] for end in range(2, len(name)) if _UNIT.match(name, end))
    return next((_FIELDS[stem] for stem in stems if stem in _FIELDS and _FIELDS[stem][0] in ("time", "digest")), None)


def _fields(header: tuple[str, ...], values: list[Any]) -> dict[str, str]:
    columns = _columns(header)
    fields = {
        key: str(values[place]).strip()
        for key, place in columns.items()
        if place < len(values) and isinstance(values[place], str | bool)
    }
    # A bare `id` that counts is a database's row number, and would make every message look like another.
    if fields.get("message_id", "").isdigit() and header[columns["message_id"]].strip().lower() in ("id", "_id"):
        del fields["message_id"]
    return fields


def _csv_rows(lines: list[str], header_line: int, delimiter: str) -> Iterator[Row]:
    records = _csv_records(lines, header_line - 1, delimiter)
    header = tuple(next(records)[1] or ())
    previous: list[str] = []
    for line, values, written in records:
        if values is None:
            yield line, "its quotes do not match", written
        elif not any(map(str.strip, values)) or values[0].startswith(("#", "sep=")):
            continue
        elif _names_an_ack(_columns(tuple(values)) if _may_be_header(values) else {}):
            header = tuple(values)  # files were joined
        elif any(map(str.strip, values[len(header) :])):
            yield line, "it has more fields than the header; put quotes round a value that holds the separator", written
        elif line == len(lines) and _looks_cut_off(header, values, previous):
            yield line, "it has no line end and is shorter than the line before, so it is taken to be cut off", written
        else:
            previous = values
            yield line, _fields(header, values), written


def _may_be_header(values: list[str]) -> bool:
    return not any(value[:1].isdigit() for value in values)


def _csv_records(lines: list[str], start: int, delimiter: str) -> Iterator[tuple[int, list[str] | None, str]]:
    """A record can span lines. After a broken one, reading resumes at the line after its first."""
    csv.field_size_limit(MAX_DOCUMENT_BYTES)  # an extra column can hold a whole payload
    while start < len(lines):
        first = start
        rest = (lines[place].rstrip(" ").lstrip("\ufeff") + "\n" for place in range(first, len(lines)))
        reader = csv.reader(rest, delimiter=delimiter, skipinitialspace=True, strict=True)
        try:
            for values in reader:
                yield start + 1, values, "\n".join(lines[start : first + reader.line_num])
                start = first + reader.line_num
        except csv.Error:
            start += 1
            yield start, None, ""


def _looks_cut_off(header: tuple[str, ...], values: list[str], previous: list[str]) -> bool:
    """Half an id or half a sequence would be read as another message."""
    if len(values) != len(previous):
        return len(values) < len(previous)
    ends_in = next((key for key, place in _columns(header).items() if place == len(values) - 1), None)
    is_whole_time = ends_in == "time" and values[-1].endswith("Z")
    return ends_in not in (None, "duplicate") and not is_whole_time and len(values[-1]) < len(previous[-1])


def _json_lines(lines: Iterable[str]) -> Iterator[Row]:
    """An object on each line, after whatever a logger puts before it."""
    for number, line in enumerate(lines, 1):
        if not line.strip("[], \t\0\x1a\ufeff") or line.lstrip().startswith(("#", "//")):
            continue
        try:
            yield number, _json_fields(_DECODER.decode(line[line.index("{") : line.rindex("}") + 1])), line
        except (ValueError, RecursionError):
            yield number, _BROKEN_JSON, line


def _json_objects(text: str) -> Iterator[Row]:
    """The objects of an array, or indented objects one after another."""
    wrapper = _WRAPPER.match(text)
    position, counted, line, broken = wrapper.end() if wrapper else 0, 0, 1, 0
    if not re.match(r"\s*[\[{]", text):
        return
    while opening := _OPENING.search(text, position):
        line, counted = line + text.count("\n", counted, opening.start()), opening.start()
        try:
            document, position = _DECODER.raw_decode(text, opening.start())
        except (ValueError, RecursionError):
            # Each failure costs a pass over the text.
            if (broken := broken + 1) > MAX_BROKEN_DOCUMENTS:
                yield line, f"{_BROKEN_JSON} in over {MAX_BROKEN_DOCUMENTS} places, so nothing from here on is read", ""
                return
            position = opening.end()
            yield line, _BROKEN_JSON, ""
        else:
            yield line, _json_fields(document), text[opening.start() : position].replace("\n", " ")


def _json_fields(document: dict[str, Any]) -> Mapping[str, str] | str:
    if str(document.get("type")).startswith("io.nats."):
        return "it is a server's advisory, and no publisher's ack"
    for name in _NESTED:
        if isinstance(document.get(name), dict):
            document = document[name] | document if name == "headers" else document | document[name]
    return _fields(tuple(document), list(document.values()))
