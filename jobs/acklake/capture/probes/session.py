"""A connection in a stream's account, which spends no more than its budget, and rests between requests."""

import asyncio
import json
import time
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any

from nats import errors
from nats.aio.msg import Msg

from acklake.capture.nats.addresses import Address
from acklake.capture.nats.connection import NOT_PERMITTED, Connection
from acklake.capture.probes.batches import BatchGuard
from acklake.model.snapshot import ServerRecord
from acklake.settings import Probe

# After a request the servers get as long as it took, within these bounds. So a cluster that slows down is asked less.
LEAST_REST_S, MOST_REST_S = 0.002, 0.25
OUT_OF_BUDGET = "this capture's budget ran out; the next goes on, or raise max_requests, max_bytes and max_seconds"
_NOT_PERMITTED = f"{NOT_PERMITTED}; give it those of infra/nats/acklake-probe.conf, and set inbox_prefix to match"


class CannotRead(Exception):
    """Its text says why, and is stored."""


class Failure(CannotRead):
    """Something that should have worked did not."""


class OutOfBudget(CannotRead):
    def __init__(self) -> None:
        super().__init__(OUT_OF_BUDGET)


@dataclass
class Spending:
    requests: float = 0
    bytes: float = 0
    seconds: float = 0


class Session:
    def __init__(self, probe: Probe, address: Address, servers: Sequence[ServerRecord]) -> None:
        self._connection = Connection(address, probe, self._fail)
        self.timeout_s = self._connection.timeout_s
        self.batch_guard = BatchGuard(servers)
        self.timed_out: dict[str, str] = {}  # the streams that are asked nothing more, and why
        self.spent = Spending()
        self._budget = Spending(probe.max_requests - 1, probe.max_bytes, probe.max_seconds)
        self._is_finishing = False
        self._started = self._rested_at = time.monotonic()
        self._client = self._connection.client
        self._inbox = ""
        self._problem: str | None = None
        self._listener: Callable[[Msg], bool] = lambda _: False
        self._done = asyncio.Event()

    @classmethod
    @asynccontextmanager
    async def open(
        cls, probe: Probe, addresses: Sequence[Address], servers: Sequence[ServerRecord]
    ) -> AsyncIterator["Session"]:
        for address in addresses:
            session = cls(probe, address, servers)
            try:
                if await session._listen():
                    yield session
                    return
            finally:
                await session._connection.close()
        raise Failure(f"cannot log in at {address.url}: {session._problem or 'no answer'}")

    @property
    def bytes_left(self) -> int:
        return int(self._budget.bytes - self.spent.bytes)

    @property
    def is_spent(self) -> bool:
        self.spent.seconds = time.monotonic() - self._started
        return any(vars(self.spent)[name] >= limit for name, limit in vars(self._budget).items())

    def has_spent(self, share: float) -> Callable[[], bool]:
        """A test of whether that share of what is left now has been spent since."""
        before = replace(self.spent, seconds=time.monotonic() - self._started)
        marks = {name: used + share * (vars(self._budget)[name] - used) for name, used in vars(before).items()}
        return lambda: self.is_spent or any(vars(self.spent)[name] >= mark for name, mark in marks.items())

    @contextmanager
    def metered(self) -> Iterator[Spending]:
        before, cost = replace(self.spent), Spending()
        try:
            yield cost
        finally:
            cost.requests, cost.bytes = self.spent.requests - before.requests, self.spent.bytes - before.bytes

    @contextmanager
    def finishing(self) -> Iterator[None]:
        """For the one request that the budget keeps back, without which what was read would be thrown away."""
        self._is_finishing = True
        try:
            yield
        finally:
            self._is_finishing = False

    async def api(self, verb: str, stream: str, body: Mapping[str, Any] | None = None) -> dict[str, Any]:
        return await self.request(stream, f"$JS.API.STREAM.{verb}.{stream}", json.dumps(body).encode() if body else b"")

    async def request(self, stream: str, subject: str, payload: bytes) -> dict[str, Any]:
        replies: list[Msg] = []

        def take(message: Msg) -> bool:
            replies.append(message)
            return True

        await self.exchange(stream, subject, payload, take)
        with suppress(ValueError):
            if isinstance(reply := json.loads(replies[0].data), dict):
                return reply
        raise Failure(f"JetStream does not answer on {subject}; check that the login is in the stream's account")

    async def exchange(
        self, stream: str, subject: str, payload: bytes, take: Callable[[Msg], bool], *, traced: bool = False
    ) -> None:
        """Send one request, and give `take` each message for it until that returns True."""
        if stream in self.timed_out:
            raise Failure(self.timed_out[stream])
        await asyncio.sleep(self._rested_at - time.monotonic())
        if self.is_spent and not self._is_finishing:
            raise OutOfBudget
        self.spent.requests += 1
        inbox = f"{self._inbox}.{self.spent.requests}"
        self._listener = lambda message: message.subject.startswith(f"{inbox}.") and take(message)
        self._problem = None
        self._done.clear()
        headers = {"Nats-Trace-Dest": f"{inbox}.trace"} if traced else None
        sent_at = time.monotonic()
        try:
            async with asyncio.timeout(self.timeout_s):
                await self._client.publish(subject, payload, f"{inbox}.reply", headers)
                await self._done.wait()
        except TimeoutError:
            self.timed_out[stream] = (
                f"no whole answer within {self.timeout_s:g} s, so the stream is left alone until the next capture; "
                "check its servers, or raise the probe's timeout_s"
            )
            raise Failure(self.timed_out[stream]) from None
        except (errors.Error, OSError):
            raise Failure("the server closed the connection") from None
        now = time.monotonic()
        self._rested_at = now + min(max(now - sent_at, LEAST_REST_S), MOST_REST_S)
        if self._problem:
            raise Failure(self._problem)

    async def _listen(self) -> bool:
        await self._connection.open()
        if not self._connection.server_id:
            return False
        self._problem, self._inbox = None, self._client.new_inbox()
        try:
            await self._client.subscribe(f"{self._inbox}.>", cb=self._on_message)
            await self._client.flush(int(self.timeout_s) + 1)
        except (errors.Error, OSError):
            return False
        return self._problem is None

    async def _on_message(self, message: Msg) -> None:
        self.spent.bytes += len(message.data) + sum(
            len(name) + len(text) for name, text in (message.headers or {}).items()
        )
        if self._listener(message):
            self._done.set()

    def _fail(self, problem: str) -> None:
        self._problem = _NOT_PERMITTED if problem == NOT_PERMITTED else problem
        self._done.set()
