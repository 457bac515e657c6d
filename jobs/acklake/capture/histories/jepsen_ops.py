"""Copies a history into the files that Spark reads, and notes what it holds on the way."""

import codecs
import gzip
import hashlib
import json
import re
import zlib
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

from acklake.capture.histories import allowed, edn_history
from acklake.capture.histories.parts import Parts
from acklake.errors import FormatError
from acklake.lake.raw import Reject
from acklake.model.fault_run import PARSED_FILE, PLAIN_FILES, NemesisOp
from acklake.text import archives, edn
from acklake.text.decoding import decode_text, encoding_of, read_start, with_unix_line_ends

BLOCK_BYTES = 16 << 20
SNIFF_BYTES = 1 << 16
MAX_REJECTS = 10_000
OP_TYPES = ("invoke", "ok", "fail", "info")
READS = ("fetch", "next-message")

Row = dict[str, Any]  # of PARSED_FILE


def is_history(path: Path) -> bool:
    """Whether the file starts with ops. One bad line at its top does not hide the rest."""
    try:
        text = decode_text(read_start(path, SNIFF_BYTES)[0])
        if "\0" in text[:512]:  # a tar of histories
            return False
        for _, piece in zip(range(20), edn_history.scan(iter([text])), strict=False):
            if isinstance(piece, edn_history.PlainLines):
                return True
            op = _fields(piece) if isinstance(piece, edn_history.Form) else {}
            if _type(op) in OP_TYPES and op.keys() & {"f", "process"}:
                return True
    except FormatError:
        pass
    return False


class History:
    """One pass over a history file. `nodes` are those that the run's settings name."""

    def __init__(self, source: Path, label: str, folder: Path, nodes: Collection[str]) -> None:
        self.op_count = 0
        self.nemesis: list[NemesisOp] = []
        self.rejects: list[Reject] = []
        self.sha256 = hashlib.sha256()
        self._label = label
        self._client_fs: set[str | None] = set()
        self._faults: list[tuple[Row, Any]] = []  # each with its value as it came, until every node is known
        out = {name: Parts(folder, name) for name in (*PLAIN_FILES.values(), PARSED_FILE)}
        self._copy(source, nodes, out)
        self.files = {path.name: path for parts in out.values() for path in parts.paths}

    @property
    def is_queue_workload(self) -> bool:
        """It publishes, and reads with NATS's ops or not at all."""
        fs = self._client_fs
        return "publish" in fs and (bool(fs.intersection(READS)) or fs <= {"publish", "crash"})

    def _copy(self, source: Path, nodes: Collection[str], out: Mapping[str, Parts]) -> None:
        for piece in edn_history.scan(self._blocks(source)):
            if isinstance(piece, edn_history.PlainLines):
                out[PLAIN_FILES[piece.f]].write(piece.text)
                self.op_count += piece.count
                self._client_fs.add(piece.f)
            elif isinstance(piece, edn_history.Unreadable):
                self._reject(piece.reason, piece.line)
            else:
                try:
                    op = _reduce(fields := _fields(piece), self.op_count)
                except FormatError as error:
                    self._reject(str(error), piece.line)
                else:
                    self.op_count += 1
                    if op["process"] == "nemesis":
                        self._faults.append((op, fields.get("value")))
                    else:
                        self._client_fs.add(op["f"])
                        out[PARSED_FILE].write(f"{json.dumps(op)}\n")
        for op in _with_allowed_values(self._faults, nodes):
            self.nemesis.append(NemesisOp.model_validate(op))
            out[PARSED_FILE].write(f"{json.dumps(op)}\n")
        for parts in out.values():
            parts.close()

    def _reject(self, reason: str, line: int) -> None:
        if len(self.rejects) >= MAX_REJECTS:
            raise FormatError(
                f"more than {MAX_REJECTS:,} of its ops cannot be read, which is the limit (line {line}: {reason}); "
                "check that it is a Jepsen history"
            )
        self.rejects.append(Reject(source=self._label, line=line, reason=reason))

    def _blocks(self, source: Path) -> Iterator[str]:
        room = archives.expansion_limit(source)
        # Bytes that are no text stay distinct from each other, so two messages never become one.
        decoder = codecs.getincrementaldecoder(encoding_of(read_start(source, SNIFF_BYTES)[0]))("backslashreplace")
        try:
            with _open(source) as file:
                while block := file.read(BLOCK_BYTES) + file.readline(BLOCK_BYTES):
                    room -= len(block)
                    if room < 0:
                        raise FormatError(f"it expands more than {archives.MAX_EXPANSION}-fold; gunzip it first")
                    self.sha256.update(block)
                    yield with_unix_line_ends(decoder.decode(block))
        except (EOFError, zlib.error, gzip.BadGzipFile):
            raise FormatError("the gzip file is damaged or cut off; fetch or pack it again") from None


def _open(path: Path) -> Any:
    with path.open("rb") as file:
        is_gzip = file.read(2) == b"\x1f\x8b"
    return gzip.open(path) if is_gzip else path.open("rb")


def _reduce(op: dict[str, Any], position: int) -> Row:
    """A nemesis op's value is withheld here, and given by `_with_allowed_values`."""
    kind, f, process = _type(op), allowed.function(op.get("f")), allowed.process(op.get("process"))
    if kind not in OP_TYPES:
        raise FormatError("it is not an op: its :type is not :invoke, :ok, :fail or :info")
    index, time = _integer(op.get("index")), _integer(op.get("time"))
    edn.dumps(op.get("value"))  # refuses JSON that is nested too deeply
    value, messages = (allowed.WITHHELD, []) if process == "nemesis" else _client_value(kind, f, op.get("value"))
    if messages and f in READS and not re.fullmatch("[0-9]{1,18}", process or ""):
        raise FormatError("it is a read without a process number, so it belongs to no node")
    return {
        "index": position if index is None else index,
        "time_ns": time,
        "type": kind,
        "process": process,
        "f": f,
        "value": edn.dumps(value) if "value" in op else None,
        "error": _text(allowed.error(op.get("error"))),
        "extra": _text(allowed.extra(op)),
        "messages": list(map(edn.dumps, messages)),
    }


def _client_value(kind: str, f: str | None, value: Any) -> tuple[Any, list[Any]]:
    """What is kept of the value, and the messages that the op published or read."""
    if f != "publish" and f not in READS:
        return allowed.other_value(value), []
    is_batch = f == "fetch" and isinstance(value, tuple | list | frozenset)
    messages = list(map(allowed.message, value if is_batch else [value]))
    counts = f == "publish" or (kind == "ok" and value is not None)
    return messages if is_batch else messages[0], messages if counts else []


def _with_allowed_values(faults: list[tuple[Row, Any]], nodes: Collection[str]) -> Iterator[Row]:
    known = {*nodes, *allowed.nodes_shown((op["f"], value) for op, value in faults)}
    return (op | {"value": op["value"] and edn.dumps(allowed.fault_value(value, known))} for op, value in faults)


def _fields(form: edn_history.Form) -> dict[str, Any]:
    """Some converters to JSON keep a keyword's colon."""
    return {key.removeprefix(":"): value for key, value in edn.fields(form.value).items()}


def _integer(value: Any) -> int | None:
    """Some converters to JSON quote long numbers."""
    if value is None or (type(value) is int and abs(value) < 2**62):
        return value
    if isinstance(value, str) and re.fullmatch("[0-9]{1,18}", value):
        return int(value)
    raise FormatError("its :index or :time is not an integer")


def _type(op: dict[str, Any]) -> str:
    return (edn.name_of(op.get("type")) or "").removeprefix(":")


def _text(value: Any) -> str | None:
    return None if value is None else edn.dumps(value)
