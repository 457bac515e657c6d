"""Copies a history into the files that Spark reads, and notes what it holds on the way."""

import codecs
import gzip
import hashlib
import json
import re
import zlib
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from acklake.capture.histories import edn_history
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

_LOGIN_IN_URL = re.compile(r"(?<=://)[^\s/@]++(?=@)")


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
            if _name(op.get("type")) in OP_TYPES and op.keys() & {"f", "process"}:
                return True
    except FormatError:
        pass
    return False


class History:
    """One pass over a history file."""

    def __init__(self, source: Path, label: str, folder: Path) -> None:
        self.files = {name: folder / name for name in (*PLAIN_FILES.values(), PARSED_FILE)}
        self.op_count = 0
        self.nemesis: list[NemesisOp] = []
        self.rejects: list[Reject] = []
        self.sha256 = hashlib.sha256()
        self._label = label
        self._client_fs: set[str | None] = set()
        self._copy(source)

    @property
    def is_queue_workload(self) -> bool:
        """It publishes, and reads with NATS's ops or not at all."""
        fs = self._client_fs
        return "publish" in fs and (bool(fs.intersection(READS)) or fs <= {"publish", "crash"})

    def _copy(self, source: Path) -> None:
        with ExitStack() as stack:
            out = {name: stack.enter_context(path.open("wb")) for name, path in self.files.items()}
            for piece in edn_history.scan(self._blocks(source)):
                if isinstance(piece, edn_history.PlainLines):
                    out[PLAIN_FILES[piece.f]].write(piece.text.encode())
                    self.op_count += piece.count
                    self._client_fs.add(piece.f)
                elif isinstance(piece, edn_history.Unreadable):
                    self._reject(piece.reason, piece.line)
                else:
                    try:
                        op = _reduce(_fields(piece), self.op_count)
                    except FormatError as error:
                        self._reject(str(error), piece.line)
                    else:
                        out[PARSED_FILE].write(f"{json.dumps(op)}\n".encode())
                        self._note_parsed(op)

    def _note_parsed(self, op: dict[str, Any]) -> None:
        self.op_count += 1
        if op["process"] == "nemesis":
            self.nemesis.append(NemesisOp.model_validate(op))
        else:
            self._client_fs.add(op["f"])

    def _reject(self, reason: str, line: int) -> None:
        if len(self.rejects) >= MAX_REJECTS:
            raise FormatError(
                f"more than {MAX_REJECTS:,} of its ops cannot be read, which is the limit (line {line}: {reason}); "
                "check that it is a Jepsen history"
            )
        self.rejects.append(Reject(source=self._label, line=line, reason=reason))

    def _blocks(self, source: Path) -> Iterator[str]:
        allowed = archives.expansion_limit(source)
        # Bytes that are no text stay distinct from each other, so two messages never become one.
        decoder = codecs.getincrementaldecoder(encoding_of(read_start(source, SNIFF_BYTES)[0]))("backslashreplace")
        try:
            with _open(source) as file:
                while block := file.read(BLOCK_BYTES) + file.readline(BLOCK_BYTES):
                    allowed -= len(block)
                    if allowed < 0:
                        raise FormatError(f"it expands more than {archives.MAX_EXPANSION}-fold; gunzip it first")
                    self.sha256.update(block)
                    yield with_unix_line_ends(decoder.decode(block))
        except (EOFError, zlib.error, gzip.BadGzipFile):
            raise FormatError("the gzip file is damaged or cut off; fetch or pack it again") from None


def _open(path: Path) -> Any:
    with path.open("rb") as file:
        is_gzip = file.read(2) == b"\x1f\x8b"
    return gzip.open(path) if is_gzip else path.open("rb")


def _reduce(op: dict[str, Any], position: int) -> dict[str, Any]:
    """An op as a row of PARSED_FILE."""
    kind, f = _name(op.pop("type", None)), _name(op.pop("f", None))
    if kind not in OP_TYPES:
        raise FormatError("it is not an op: its :type is not :invoke, :ok, :fail or :info")
    index, time = _integer(op.pop("index", None)), _integer(op.pop("time", None))
    has_value = "value" in op
    process, value, error = _name(op.pop("process", None)), op.pop("value", None), op.pop("error", None)
    messages = _messages(kind, f, value) if process != "nemesis" else []
    if messages and f in READS and not re.fullmatch("[0-9]{1,18}", process or ""):
        raise FormatError("it is a read without a process number, so it belongs to no node")
    return {
        "index": position if index is None else index,
        "time_ns": time,
        "type": kind,
        "process": process,
        "f": f,
        "value": _text(value) or ("nil" if has_value else None),
        "error": _text(error),
        "extra": _text({edn.Keyword(key): item for key, item in op.items()} or None),
        "messages": messages,
    }


def _messages(kind: str, f: str | None, value: Any) -> list[str]:
    """The messages that an op published or read, each as EDN."""
    if f == "publish":
        return [printable(edn.dumps(value))]
    if kind != "ok" or f not in READS or value is None:
        return []
    is_batch = f == "fetch" and isinstance(value, tuple | list | frozenset)
    return [printable(edn.dumps(message)) for message in (value if is_batch else [value])]


def printable(text: str) -> str:
    """With bytes that were no UTF-8 spelled as escapes."""
    return text.encode(errors="backslashreplace").decode()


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


def _name(value: Any) -> str | None:
    return None if value is None else printable(edn.name_of(value) or edn.dumps(value)).removeprefix(":")


def _text(value: Any) -> str | None:
    if value is None:
        return None
    text = edn.dumps(value)
    return printable(edn.dumps(_redacted(value)) if "password" in text or "@" in text else text)


def _redacted(value: Any) -> Any:
    """Exceptions from clients and from Jepsen's SSH layer quote their settings."""
    if isinstance(value, str):
        return _LOGIN_IN_URL.sub("***", value)
    if isinstance(value, dict):
        return {key: "***" if "password" in edn.dumps(key) else _redacted(item) for key, item in value.items()}
    if isinstance(value, edn.Tagged):
        return edn.Tagged(value.tag, _redacted(value.value))
    return [_redacted(item) for item in value] if isinstance(value, tuple | list | frozenset) else value
