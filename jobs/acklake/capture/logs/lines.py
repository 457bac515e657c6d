"""The lines of a log that may matter. The rest is passed over in bulk, so size costs little time and no memory."""

import gzip
import re
import zlib
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import NamedTuple, TextIO

from acklake.errors import FormatError
from acklake.text.archives import expansion_limit
from acklake.text.decoding import decode_text, encoding_of, read_start
from acklake.text.lines import unwrap

STARTING = "Starting nats-server"
SNIFF_BYTES = 2**18
CHUNK = 2**20
LONGEST_LINE = 4096  # what is read of one

_HEAD = r"(?:\[(?P<pid>\d{1,10})\] +)?(?:(?P<time>\d{4}/\d\d/\d\d \d\d:\d\d:\d\d(?:\.\d{1,9})?) +)?"
# The first level in a line is its own. Any later one is in a payload or a client's name.
_LINE = re.compile(_HEAD + r"\[(?P<level>INF|WRN|ERR|FTL|DBG|TRC)\] +")
# A power cut can leave half a line, to which the next process adds its first.
_TORN = re.compile(_HEAD + rf"\[(?P<level>INF)\] (?={STARTING}$)")
_NOTICES = (
    f"{STARTING}|Version:|Cluster:|Name:|ID:|Server is ready|Cluster name is|Restored |Catchup for stream .*errored"
    "|Entering lame|Initiating Shut|JetStream Shut|Server Exit"
)
_END = r"(?:\S{1,6}\[0m)?\]"  # of a level, which may be in colour
_HINT = re.compile(rf"WRN{_END}|ERR{_END}|FTL{_END}|INF{_END}[ \xa0]+(?:{_NOTICES})")
_OF_NATS = re.compile(r"nats-server|JetStream|Filestore \[|RAFT \[| stream | - [crgl]id:\d")
_ESCAPED = (("\\u003e", ">"), ("&gt;", ">"), ("\\u0027", "'"), ('\\"', '"'), ("\u2018", "'"), ("\u2019", "'"))


class LogLine(NamedTuple):
    source: str | None  # the pod, service or host that a prefix names
    pid: str | None
    time: datetime | None  # as the server wrote it, with no zone
    stamp: datetime | None  # the time in a prefix
    level: str
    text: str


def share_of_log(path: Path) -> float:
    """How many of a file's first lines are from nats-server, from 0 to 1."""
    try:
        start = decode_text(read_start(path, SNIFF_BYTES)[0].replace(bytes(4), b""))
    except FormatError:
        return 0
    lines = [line for line in start.split("\n") if line.strip()]
    found = [line for line in map(read_line, lines) if line] if re.search("INF|WRN|ERR|FTL|DBG|TRC", start) else []
    is_of_nats = any((line.pid and line.time) or _OF_NATS.search(line.text) for line in found)
    return len(found) / len(lines) if is_of_nats else 0


def read_line(raw: str) -> LogLine | None:
    is_start = raw.rstrip().endswith(STARTING)
    line = unwrap(raw[-LONGEST_LINE:] if is_start else raw[:LONGEST_LINE])
    found = (is_start and _TORN.search(line.text)) or _LINE.search(line.text)
    if not found:
        return None
    text = line.text[found.end() :].rstrip()
    for escaped, plain in _ESCAPED if "\\" in text or "&" in text or not text.isascii() else ():
        text = text.replace(escaped, plain)
    try:
        time = datetime.fromisoformat(found["time"].replace("/", "-")) if found["time"] else None
    except ValueError:
        return None
    if time and not 1970 < time.year < 9999:
        time = None
    return LogLine(line.source, found["pid"], time, line.at if line.stamp else None, found["level"], text)


def telling_lines(path: Path) -> Iterator[LogLine]:
    """In order: the warnings, the notices of starts and stops, and samples that show which processes were running."""
    room = expansion_limit(path)
    with _opened(path) as file:
        try:
            while chunk := _whole_lines(file):
                if (room := room - len(chunk)) < 0:
                    raise FormatError("it expands to more than 300 times its size, which is the limit; unpack it first")
                yield from filter(None, map(read_line, _picked(chunk)))
        except (EOFError, zlib.error, gzip.BadGzipFile):
            raise FormatError("its gzip data is cut off or damaged; fetch it again, or unpack what is left") from None


def _opened(path: Path) -> TextIO:
    encoding = encoding_of(read_start(path, SNIFF_BYTES)[0].replace(bytes(4), b""))
    with path.open("rb") as file:
        is_packed = file.read(2) == b"\x1f\x8b"
    if is_packed:
        return gzip.open(path, "rt", encoding=encoding, errors="replace")
    return path.open(encoding=encoding, errors="replace")


def _whole_lines(file: TextIO) -> str:
    chunk = file.read(CHUNK)
    chunk += (rest := file.readline(CHUNK))
    if not rest or rest.endswith("\n"):
        return chunk
    while (more := file.readline(CHUNK)) and not (rest := rest[-LONGEST_LINE:] + more).endswith("\n"):
        pass
    return chunk + rest[-LONGEST_LINE:]


def _picked(chunk: str) -> Iterator[str]:
    done = chunk.find("\n") + 1 or len(chunk)
    yield chunk[:done]
    while hint := _HINT.search(chunk, done):
        start = chunk.rfind("\n", 0, hint.start()) + 1
        if hint[0].endswith(STARTING):
            # Other servers' lines may lie between this one's last and its first.
            yield from chunk[max(done, chunk.rfind("\n", 0, max(start - LONGEST_LINE, 0)) + 1) : start].split("\n")
        done = chunk.find("\n", hint.end()) + 1 or len(chunk)
        yield chunk[start:done]
    yield chunk[max(done, chunk.rfind("\n", 0, -1) + 1) :]
