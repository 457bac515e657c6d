"""Keeps one login listening through several servers, and calls the roll through each."""

import asyncio
import logging
import time
from abc import ABC, abstractmethod
from collections import OrderedDict
from collections.abc import Sequence
from datetime import UTC, datetime

from nats.aio.msg import Msg

from acklake.capture.nats.addresses import Address
from acklake.capture.nats.connection import NOT_PERMITTED
from acklake.capture.watch.listening.line import Line, Server
from acklake.capture.watch.listening.spans import Spans
from acklake.errors import AcklakeError
from acklake.model.watching import Event, WatchedSpan
from acklake.settings import Login

log = logging.getLogger(__name__)

CALL_EVERY_S = 1.0
LONGEST_PAUSE_S = 5.0  # between two calls; in a longer one a route could break and mend unseen
MOST_LINES = 3  # each gets a copy of every message
RETRY_S = 2.0
RETRY_UNFIT_S = 300.0  # the server logs each refusal
# By then the others count a server as offline, and announce in its place. It may have been retired.
FORGET_AFTER_S = 300.0
MOST_SUBJECTS, MOST_OF_ONE_SUBJECT = 2000, 10  # between drains; a subject is a kind, and a stream or a server
REMEMBERED_IDS = 10_000

Roll = dict[Line, set[Server]]


class Post(ABC):
    subjects: Sequence[str]
    permissions_file: str

    def __init__(self, login: Login, addresses: Sequence[Address], purpose: str) -> None:
        self.addresses = list(dict.fromkeys(addresses))
        self.domain: str | None = None  # leaves in other JetStream domains are heard too, but are other clusters
        self.members: dict[str, float] = {}  # the domain's JetStream servers, and when each last answered
        self.versions: dict[str, str] = {}  # of all the servers that last answered
        self.spans = Spans()
        self._login = login
        self._purpose = purpose
        self._lines: dict[Address, Line] = {}
        self._free_lines = asyncio.Semaphore(MOST_LINES)
        self._failing: set[Address] = set()
        self._said: set[str] = set()
        self._events: dict[tuple[str | None, ...], list[Event]] = {}
        self._ids: OrderedDict[str, None] = OrderedDict()

    @abstractmethod
    def hear(self, line: Line, message: Msg) -> None: ...

    @abstractmethod
    async def check(self, line: Line) -> None:
        """Called for each line that answered. It learns the domain, and refuses a login in the wrong account."""

    @abstractmethod
    def missed_nothing(self, before: Roll, now: Roll) -> bool:
        """Whether all that was announced between two roll calls has reached us."""

    @abstractmethod
    def take_spans(self) -> list[WatchedSpan]: ...

    def take_events(self) -> list[Event]:
        events, self._events = self._events, {}
        return [event for alike in events.values() for event in alike]

    def keep(self, event_id: str, event: Event) -> None:
        if event_id in self._ids:
            return
        self._ids[event_id] = None
        if len(self._ids) > REMEMBERED_IDS:
            self._ids.popitem(last=False)
        subject = (event.kind, event.server, event.stream)
        if subject not in self._events and len(self._events) >= MOST_SUBJECTS:
            self.spans.cut()
            return
        alike = self._events.setdefault(subject, [])
        alike.append(event)
        if len(alike) > MOST_OF_ONE_SUBJECT:
            del alike[1]  # the first and the latest tell the most

    def is_member(self, server: Server) -> bool:
        return server.jetstream and server.domain == self.domain

    def refuse(self, line: Line, problem: str) -> None:
        self._say(problem)
        line.end(problem)

    async def run(self) -> None:
        kept: set[Address] = set()
        before: Roll = {}
        before_at = datetime.now(UTC)
        async with asyncio.TaskGroup() as tasks:
            while True:
                for address in self.addresses:
                    if address not in kept:
                        kept.add(address)
                        tasks.create_task(self._keep_listening(address))
                at = datetime.now(UTC)
                now = await self._call_the_roll()
                if 0 < (at - before_at).total_seconds() < LONGEST_PAUSE_S and self.missed_nothing(before, now):
                    self.spans.extend(at)
                else:
                    self.spans.cut()
                before, before_at = now, at

    async def _call_the_roll(self) -> Roll:
        lines = [self._lines[address] for address in self.addresses if address in self._lines]
        for line in lines:
            await line.call_the_roll()
        await asyncio.sleep(CALL_EVERY_S)
        for line in lines:
            if line.is_sound:
                await self.check(line)
        roll = {line: set(filter(self.is_member, line.answered)) for line in lines if line.is_sound}
        if roll:
            now = time.monotonic()
            self.members = {name: at for name, at in self.members.items() if now - at < FORGET_AFTER_S}
            self.members |= {server.name: now for servers in roll.values() for server in servers}
            self.versions = {server.name: server.ver for line in roll for server in line.answered}
        return roll

    async def _keep_listening(self, address: Address) -> None:
        while True:
            async with self._free_lines:
                try:
                    problem = await self._listen(address)
                except AcklakeError as error:  # such as a creds file that cannot be read just now
                    problem = str(error).rstrip(".")
            if problem == NOT_PERMITTED:
                problem = f"{NOT_PERMITTED}; give it those of infra/nats/{self.permissions_file}"
                self._say(problem)
            if problem in self._said:
                await asyncio.sleep(RETRY_UNFIT_S)
                continue
            log.debug("Not listening for %s at %s: %s", self._purpose, address.url, problem)
            was_listening = not self._failing.issuperset(self.addresses)
            self._failing.add(address)
            if was_listening and self._failing.issuperset(self.addresses):
                log.warning("Not listening for %s, and trying again. %s: %s.", self._purpose, address.url, problem)
            await asyncio.sleep(RETRY_S)

    async def _listen(self, address: Address) -> str | None:
        """Returns why it ended."""
        line = Line(address, self._login)
        try:
            if await line.listen(self.subjects, self.hear):
                self._lines[address] = line
                self._failing.discard(address)
                await line.ended.wait()
            return line.problem
        finally:
            self._lines.pop(address, None)
            await line.close()

    def _say(self, problem: str) -> None:
        """Once, of a login that is unfit until someone changes it."""
        if problem not in self._said:
            self._said.add(problem)
            log.warning("Not listening for %s: %s. Captures and probes go on.", self._purpose, problem)
