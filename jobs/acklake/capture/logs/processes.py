"""A log as the processes that wrote it, each with its events. Times are still as they were written."""

import re
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from acklake.capture.logs.lines import STARTING, LogLine, telling_lines
from acklake.capture.logs.messages import Message, Subject, read_message
from acklake.errors import FormatError
from acklake.model.logs import QUARTER_S, SINGLE, LoggedKind

MOST_EVENTS = 200_000  # in one file
QUARTER = timedelta(seconds=QUARTER_S)
# Between two clocks' readings of one moment, apart from their zones.
SAME_MOMENT = timedelta(seconds=5)
_BANNER = re.compile(r"(Version|Cluster|Name|ID):\s+(\S{1,256}?)(?:\\n.*|\"[,}].*)?$|(Cluster) name is (\S{1,256})$")


class Seen(NamedTuple):
    message: Message
    at: datetime | None
    last_at: datetime | None


@dataclass(eq=False)
class Process:
    source: str | None
    first_place: int  # among the file's lines that were read
    last_place: int = 0
    last_at: datetime | None = None
    has_start: bool = False
    started_at: datetime | None = None
    banner: dict[str, str] = field(default_factory=dict)
    was_ready: bool = False
    has_failed: bool = False
    is_stopping: bool = False
    has_closed_stores: bool = False
    closed_at: datetime | None = None
    has_exited: bool = False
    events: dict[tuple[Subject, datetime | None], Seen] = field(default_factory=dict)

    @property
    def name(self) -> str | None:
        """A server without one prints its id, which is new at each start."""
        return None if self.banner.get("Name") == self.banner.get("ID") else self.banner.get("Name")

    def add(self, message: Message, at: datetime | None) -> None:
        is_single = at is None or message.subject.kind in SINGLE
        key = (message.subject, at if is_single or not at else quarter_of(at))
        first = self.events.get(key)
        self.events[key] = first._replace(last_at=at) if first else Seen(message, at, at)

    def mark(self, kind: LoggedKind, at: datetime | None, detail: str | None = None) -> None:
        self.add(Message(Subject(kind, detail=detail)), at)

    def read(self, line: LogLine, at: datetime | None) -> None:
        text = line.text
        self.has_failed |= line.level == "FTL"
        if line.level in ("DBG", "TRC"):
            return
        if banner := line.level == "INF" and _BANNER.match(text):
            self.banner.setdefault(banner[1] or banner[3], banner[2] or banner[4])
        elif text.startswith("Server is ready"):
            self.was_ready = True
        elif text.startswith("Entering lame duck mode"):
            self.is_stopping = True
            self.mark("lame_duck", at)
        elif text.startswith("Initiating Shutdown"):
            self.is_stopping = True
        elif text.startswith("JetStream Shutdown") and self.is_stopping:
            self.has_closed_stores, self.closed_at = True, at
        elif text.startswith("Server Exiting"):
            self.has_exited = True
            self.mark("clean_stop", at)
        elif message := read_message(text):
            self.add(message, at)


@dataclass
class Log:
    path: Path
    processes: list[Process] = field(default_factory=list)
    # By quarter of an hour: how far its times are ahead of UTC, as the prefixes show. None if one of them is no guide.
    offsets: dict[datetime, timedelta] | None = field(default_factory=dict)

    def time_of(self, line: LogLine) -> datetime | None:
        utc = line.stamp.astimezone(UTC).replace(tzinfo=None) if line.stamp else None
        at = line.time or utc
        if at and utc and self.offsets is not None:
            if (offset := offset_between(at, utc)) is None:  # as when a CI job prints a log afterwards
                self.offsets = None
            else:
                self.offsets[quarter_of(at)] = offset
        return at


def quarter_of(time: datetime) -> datetime:
    return time - (time - time.replace(minute=0, second=0, microsecond=0)) % QUARTER


def offset_between(local: datetime, utc: datetime) -> timedelta | None:
    """The zone in which the two are one moment, if there is one."""
    offset = round((local - utc) / QUARTER) * QUARTER
    return offset if abs(local - utc - offset) < SAME_MOMENT and abs(offset) <= timedelta(hours=14) else None


def read_log(path: Path) -> Log:
    log, count = Log(path), 0
    running: dict[tuple[str | None, str | None], Process] = {}
    for place, line in enumerate(telling_lines(path)):
        at, key = log.time_of(line), (line.source, line.pid)
        is_start = line.level == "INF" and line.text.startswith(STARTING)
        if is_start or key not in running:
            running[key] = Process(line.source, place, has_start=is_start, started_at=at if is_start else None)
            log.processes.append(running[key])
            count += 1
        process = running[key]
        process.last_place, process.last_at, before = place, at, len(process.events)
        process.read(line, at)
        if (count := count + len(process.events) - before) > MOST_EVENTS:
            raise FormatError(f"it holds more than {MOST_EVENTS:,} events, which is the limit; split it by time")
    _mark_starts(log.processes)
    return log


def _mark_starts(processes: list[Process]) -> None:
    """Only one file can show that a stop was unclean. Between two, the lines of an orderly one may be missing."""
    latest: dict[tuple[str | None, str | None], Process] = {}
    for process in processes:
        if process.has_start:
            version = process.banner.get("Version", "")
            process.mark("start", process.started_at, version if re.fullmatch(r"\d[\w.+-]{0,40}", version) else None)
        if process.has_start and process.has_failed and not process.was_ready:
            continue  # it never served, and may have been started beside one that still does
        unnamed = latest.pop((process.source, None), None)
        before = latest.get((process.source, process.name), unnamed)
        latest[process.source, process.name] = process
        if before and not before.has_exited and _follows(process, before):
            if before.has_closed_stores:
                before.mark("clean_stop", before.closed_at)
            else:
                process.mark("unclean_stop", process.started_at and process.started_at - timedelta.resolution)


def _follows(process: Process, before: Process) -> bool:
    """A start without its version is from a log that was filtered, which may have lost the stop in the same way."""
    is_earlier = process.started_at and before.last_at and process.started_at < before.last_at
    is_whole = process.has_start and "Version" in process.banner
    return is_whole and before.last_place < process.first_place and not is_earlier
