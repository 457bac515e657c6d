"""What a watcher remembers of a cluster's servers and streams, and how often it may look at each server."""

import gzip
import logging
import math
import time
import zlib
from collections import deque
from dataclasses import dataclass, field

from pydantic import BaseModel

from acklake.capture.snapshot import packed_lines
from acklake.capture.watch.observation import ServerSeen
from acklake.capture.watch.replies import Reply, StreamKey
from acklake.capture.watch.trail import Trail, moment
from acklake.model.watching import Event, WatchedSpan

log = logging.getLogger(__name__)

# A server spends at most a fortieth of its time on the watcher, and lists at most so many streams a second for it.
REST_PER_REPLY, STREAMS_PER_S = 40, 500
SLOWEST_S = 30
# New writes can cover a lost range within a second, so a replica that is short of its mark is looked at more often.
HURRY_FOR_S, HURRY_TIMES, FASTEST_S = 30, 5, 0.1
HURRY_AT_A_RESTART_S = 3  # a server lists no streams as it stops, and as it starts
PAUSE_S = 3  # a watcher that stood still for so long cannot say when a server stopped answering
FORGET_AFTER_S = 7 * 86_400
MOST_EXTRA_TIPS = 10_000  # in a capture, besides those that the rules need
MOST_SPANS = 1000

ServerKey = tuple[str | None, str]  # the JetStream domain and the name


@dataclass
class _Run:
    """What is saved of a server."""

    domain: str | None
    name: str
    server_id: str
    seen_at: float
    went_silent: bool = False  # while a watcher was looking


class _Saved(BaseModel):
    runs: list[_Run]
    trails: list[Trail]


@dataclass
class _Server:
    run: _Run
    streams: set[StreamKey] = field(default_factory=set)
    answered: float | None = None  # by the monotonic clock; None until it has answered this process
    is_followed: bool = False  # the watcher has run without a pause since then
    restarting_at: float = 0
    interval_s: float = 1
    reply_s: deque[float] = field(default_factory=lambda: deque(maxlen=5))
    spans: deque[WatchedSpan] = field(default_factory=lambda: deque(maxlen=MOST_SPANS))
    starts: list[Event] = field(default_factory=list)

    @property
    def is_silent(self) -> bool:
        return self.answered is None or time.monotonic() - self.answered > 2 * self.interval_s + 3


class Memory:
    def __init__(self, look_every_s: float) -> None:
        self.look_every_s = look_every_s
        self.servers: dict[ServerKey, _Server] = {}
        self.trails: dict[tuple[str | None, StreamKey], Trail] = {}
        self.news_at: float | None = None  # when something first happened that no capture has carried yet
        self.changes = 0
        self._latest = 0.0

    def now(self) -> float:
        """The rules order looks by their times. So if the clock is set back, all that is remembered goes back too."""
        now = time.time()
        if (step := self._latest - now) > 0:
            self._shift(-step - 0.001)
        elif -step > PAUSE_S:
            for server in self.servers.values():
                server.is_followed = False
        self._latest = now
        return now

    def record(self, name: str, reply: Reply, asked: float) -> float:
        """`asked` is by the monotonic clock. Returns how many seconds to leave between looks at this server."""
        at, answered, ends = self.now(), time.monotonic(), reply.ends()
        if not (server := self.servers.get((reply.domain, name))):
            server = self.servers[reply.domain, name] = _Server(_Run(reply.domain, name, reply.server_id, at))
            self._note_news(at)
        # Replies that overlap could be in either order, and a listing that is cut short says nothing of the rest.
        if asked < (server.answered or 0) or (reply.streams > 1 and not ends):
            return server.interval_s
        self._follow_run(server, reply.server_id, at)
        if server.streams and not ends:
            server.restarting_at = at
        is_hurried = 0 <= at - server.restarting_at < HURRY_AT_A_RESTART_S
        for key, end in ends.items():
            if not (trail := self.trails.get((reply.domain, key))):
                trail = self.trails[reply.domain, key] = Trail(reply.domain, *key)
            self.changes += name not in trail.looks or trail.looks[name][-1].end != end
            if trail.add(name, reply.server_id, end, at):
                self._note_news(at)
            if reply.is_starting or (end.peers and not end.leader):
                trail.unled_at = at
            is_hurried |= bool(trail.mark and at < trail.mark.last_at + HURRY_FOR_S and trail.is_short_on(name))
        for key in server.streams - ends.keys():
            trail = self.trails[reply.domain, key]
            trail.disturb(at, is_followed_up=False)
            trail.gone.add(name)
            self._note_news(at)
        server.streams, server.answered, server.is_followed = set(ends), answered, True
        # The quickest of the last few tells what a reply costs. The others also waited for something.
        server.reply_s.append(answered - asked)
        cost_s = min(SLOWEST_S, max(REST_PER_REPLY * min(server.reply_s), len(ends) / STREAMS_PER_S))
        server.interval_s = max(self.look_every_s, math.ceil(cost_s * 2) / 2 if cost_s > 0.5 else 0)
        return max(FASTEST_S, round(cost_s / HURRY_TIMES, 1)) if is_hurried else server.interval_s

    def _follow_run(self, server: _Server, server_id: str, at: float) -> None:
        run = server.run
        has_restarted, has_returned = server_id != run.server_id, server.answered is not None and server.is_silent
        if has_restarted or has_returned:
            self._note_news(at)
            for trail in self._trails_on(run):
                trail.disturb(at)
                trail.looks[run.name][-1].saw_it_stop = has_restarted and (server.is_followed or run.went_silent)
        if has_restarted:
            server.restarting_at = at
            server.starts.append(Event(kind="start", at=moment(at), source="monitoring", server=run.name))
        if has_restarted or server.is_silent or not server.spans:
            server.spans.append(WatchedSpan(what="tips", server=run.name, from_at=moment(at), to_at=moment(at)))
        else:
            span = server.spans[-1]
            span.to_at, span.interval_s = moment(at), max(span.interval_s or 0, round(at - run.seen_at, 2))
        run.server_id, run.seen_at, run.went_silent = server_id, at, False

    def _trails_on(self, run: _Run) -> list[Trail]:
        return [trail for trail in self.trails.values() if trail.domain == run.domain and run.name in trail.looks]

    def _note_news(self, at: float) -> None:
        self.news_at = self.news_at or at
        self.changes += 1

    def tick(self) -> None:
        """Call it several times a second."""
        self.now()
        for server in self.servers.values():
            if server.is_followed and server.is_silent and not server.run.went_silent:
                server.run.went_silent = True
                self.changes += 1

    @property
    def marked(self) -> list[Trail]:
        return [trail for trail in self.trails.values() if trail.mark]

    @property
    def slowest_s(self) -> float:
        return max([self.look_every_s, *(each.interval_s for each in self.servers.values() if not each.is_silent)])

    def name_of(self, server_id: str) -> str | None:
        return next((name for (_, name), each in self.servers.items() if each.run.server_id == server_id), None)

    def has_seen(self, server_id: str | None) -> bool:
        return any(server.run.server_id == server_id and server.answered for server in self.servers.values())

    def drain(self) -> list[ServerSeen]:
        """What a capture is to carry. A server that has been silent since the last one repeats its last moment."""
        self.news_at, marked, seen = None, self.marked, []
        extras = MOST_EXTRA_TIPS // max(1, sum(len(trail.looks) for trail in marked))
        for (domain, name), server in self.servers.items():
            trails = [trail for trail in marked if trail.domain == domain and name in trail.looks]
            tips = packed_lines(tip for trail in trails for tip in trail.tips(name, extras)) if trails else b""
            spans, starts = list(server.spans), server.starts
            seen.append(ServerSeen(domain, name, server.run.server_id, tips, starts, spans))
            server.starts = []
            server.spans.clear()
            server.spans.extend(
                span.model_copy(update={"from_at": span.to_at, "interval_s": None}) for span in spans[-1:]
            )
        return seen

    def settle(self, trails: list[Trail]) -> None:
        now = self.now()
        for (domain, name), server in list(self.servers.items()):
            if server.run.seen_at < now - FORGET_AFTER_S:
                for trail in self._trails_on(self.servers.pop((domain, name)).run):
                    trail.gone.add(name)
                    trails = trails if trail.mark else [*trails, trail]
        silent = {key for key, server in self.servers.items() if server.is_silent}
        for trail in trails:
            trail.settle({name for domain, name in silent if domain == trail.domain})
        self.trails = {key: trail for key, trail in self.trails.items() if trail.looks}
        self.changes += bool(trails)

    def packed(self) -> bytes:
        """All that another process needs to compare what it sees with what this one saw."""
        runs = [server.run for server in self.servers.values()]
        saved = _Saved.model_construct(runs=runs, trails=[trail.essentials() for trail in self.trails.values()])
        return gzip.compress(saved.model_dump_json().encode(), compresslevel=1)

    def restore(self, copies: list[bytes]) -> None:
        """From the newest of them that is whole."""
        whole = []
        for packed in copies:
            try:
                whole.append(_Saved.model_validate_json(gzip.decompress(packed)))
            except (OSError, EOFError, ValueError, zlib.error):
                log.warning("A copy of the tips that an earlier watcher saved cannot be read, and is left out.")
        for saved in sorted(whole, key=_saved_at)[-1:]:
            self._latest = _saved_at(saved)
            self.servers = {(run.domain, run.name): _Server(run) for run in saved.runs}
            for trail in saved.trails:
                key = (trail.account, trail.account_id, trail.stream)
                self.trails[trail.domain, key] = trail
                for name in trail.looks.keys() - trail.gone:
                    self.servers[trail.domain, name].streams.add(key)

    def _shift(self, seconds: float) -> None:
        self.news_at = self.news_at and self.news_at + seconds
        for server in self.servers.values():
            server.run.seen_at += seconds
            server.spans.clear()
        for trail in self.trails.values():
            trail.unled_at += seconds
            for look in (look for looks in trail.looks.values() for look in looks):
                look.since, look.at = look.since + seconds, look.at + seconds
            if mark := trail.mark:
                mark.first_at, mark.last_at = mark.first_at + seconds, mark.last_at + seconds


def _saved_at(saved: _Saved) -> float:
    return max((run.seen_at for run in saved.runs), default=0)
