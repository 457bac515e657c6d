"""Looks at every server's tips, for ever. Each address has a loop of its own, so that a hung one delays no other."""

import asyncio
import json
import logging
import socket
import time
from collections.abc import Coroutine
from contextlib import suppress

from nats import errors
from nats.aio.msg import Msg

from acklake.capture import jetstream
from acklake.capture.live import ways_in
from acklake.capture.names import is_unnamed
from acklake.capture.nats.addresses import Address, each_server
from acklake.capture.nats.connection import DEFAULT_TIMEOUT_S, Connection
from acklake.capture.nats.envelopes import inflate
from acklake.capture.nats.monitoring import NoAnswer, Port, http_session, is_connected
from acklake.capture.nats.system_account import GZIP, JSZ
from acklake.capture.watch.memory import Memory
from acklake.capture.watch.replies import Envelope, Reply
from acklake.errors import AcklakeError, FormatError
from acklake.settings import Cluster

log = logging.getLogger(__name__)

QUERY = f"jsz?accounts=true&streams=true&raft=true&limit={jetstream.ALL_ACCOUNTS}"
REQUEST = json.dumps({"accounts": True, "streams": True, "raft": True, "limit": jetstream.ALL_ACCOUNTS}).encode()
# A server that comes back can take writes within a fraction of a second.
RETRY_S, RETRY_LATER_S, LATER_AFTER_S = 0.1, 0.5, 120
CONNECT_S = 2  # a host without power refuses nothing, and the kernel would knock ever more seldom
RETRY_REFUSED_S = 5
LOOK_UP_EVERY_S = 1
RECONNECT_AFTER_S = 60  # so that a host name which leads elsewhere is followed


class Polling:
    """Why a server does not answer is not told here. The next capture records that."""

    def __init__(self, cluster: Cluster, memory: Memory) -> None:
        self._cluster, self._memory = cluster, memory
        self._addresses, self._login = ways_in(cluster)
        self._timeout_s = self._login.timeout_s or DEFAULT_TIMEOUT_S
        self._answered: dict[Address, float] = {}
        self._reached_until: list[dict[str, float]] = [{} for _ in self._addresses]  # by address and server id

    def loops(self) -> list[Coroutine[None, None, None]]:
        return [self._follow(place) for place, address in enumerate(self._addresses) if not address.streaming]

    async def _follow(self, place: int) -> None:
        """Keeps a loop for each server that the address leads to, as they come and go."""
        named, polls = self._addresses[place], dict[Address, asyncio.Task[None]]()
        try:
            while True:
                try:
                    wanted = await each_server(named)
                except OSError as error:
                    # An address that has left the name may be given to another cluster's server.
                    wanted = [*polls] if polls and error.errno == socket.EAI_AGAIN else [named]
                for address in polls.keys() - wanted:
                    polls.pop(address).cancel()
                    self._answered.pop(address, None)
                for address in wanted - polls.keys():
                    self._answered[address] = time.monotonic()
                    polls[address] = asyncio.create_task(self._poll(place, address))
                done, _ = await asyncio.wait(polls.values(), timeout=LOOK_UP_EVERY_S)
                for task in done:
                    task.result()
        finally:
            for task in polls.values():
                task.cancel()
            await asyncio.gather(*polls.values(), return_exceptions=True)

    async def _poll(self, place: int, address: Address) -> None:
        has_warned = False
        while True:
            try:
                await (self._poll_port(address) if address.is_http else self._poll_account(place))
            except (NoAnswer, TimeoutError, errors.Error, OSError):
                await asyncio.sleep(self._retry_s(address))
            except (FormatError, AcklakeError, ValueError):
                log.debug("%s gives no tips", address.url, exc_info=True)
                if not has_warned:
                    log.warning("%s gives no tips, and is asked again. --verbose shows why.", address.url)
                has_warned = True
                await asyncio.sleep(RETRY_REFUSED_S)

    def _retry_s(self, address: Address) -> float:
        return RETRY_S if time.monotonic() < self._answered.get(address, 0) + LATER_AFTER_S else RETRY_LATER_S

    async def _poll_port(self, address: Address) -> None:
        async with http_session([address], self._cluster, self._timeout_s, CONNECT_S) as session:
            port, opened = Port(session, address, self._cluster), time.monotonic()
            while (asked := time.monotonic()) < opened + RECONNECT_AFTER_S:
                try:
                    interval_s = await self._look(port, asked)
                except NoAnswer:
                    interval_s = self._retry_s(address)
                await _rest(port, _until_next(interval_s))

    async def _look(self, port: Port, asked: float) -> float:
        reply = Reply.model_validate_json(await port.fetch(QUERY))
        if reply.disabled:
            raise NoAnswer
        self._answered[port.address] = time.monotonic()
        return self._memory.record(self._memory.name_of(reply.server_id) or await _name(port, reply), reply, asked)

    async def _poll_account(self, place: int) -> None:
        """One request reaches every server. Another address asks only while no earlier one leads to its server."""
        problems: list[str] = []
        connection = Connection(self._addresses[place], self._login, problems.append)
        reached_until = self._reached_until[place] = {}
        intervals: dict[str, float] = {}
        unanswered_since: float | None = None

        async def on_reply(message: Msg) -> None:
            nonlocal unanswered_since
            with suppress(FormatError, ValueError):
                envelope = Envelope.model_validate_json(inflate(message.data))
                name, reply, unanswered_since = envelope.server.name, envelope.data, None
                if is_unnamed(name) and reply.server_id == connection.server_id:
                    name = connection.address.url
                asked = int(message.subject.rpartition(".")[2]) / 1e9
                if not reply.disabled:
                    self._answered[connection.address] = time.monotonic()
                    intervals[name] = self._memory.record(name, reply, asked)
                reached_until[reply.server_id] = time.monotonic() + 2 * self._memory.slowest_s + 0.5

        try:
            await connection.open()
            if not connection.server_id:
                raise FormatError(problems[-1]) if connection.was_refused else NoAnswer
            inbox, client = connection.client.new_inbox(), connection.client
            await client.subscribe(f"{inbox}.*", cb=on_reply)
            # A power cut closes no connection, so only the lack of replies tells of it.
            while not (unanswered_since and time.monotonic() > unanswered_since + self._timeout_s):
                earlier = (each.get(connection.server_id, 0) for each in self._reached_until[:place])
                if max(earlier, default=0) < time.monotonic():
                    unanswered_since = unanswered_since or time.monotonic()
                    await client.publish(JSZ, REQUEST, f"{inbox}.{time.monotonic_ns()}", GZIP)
                elif client.is_closed:
                    return
                await asyncio.sleep(0.05)  # for the quick replies, which may ask for haste
                hurried = [each for each in intervals.values() if each < self._memory.look_every_s]
                await asyncio.sleep(_until_next(max(hurried, default=self._memory.slowest_s)))
        finally:
            reached_until.clear()
            await connection.close()


async def _rest(port: Port, seconds: float) -> None:
    """A server can restart between two looks, so the rest ends when it hangs up. A proxy may always do that at once."""
    end, was_connected = time.monotonic() + seconds, False
    while (left := end - time.monotonic()) > 0:
        await asyncio.sleep(min(left, RETRY_S))
        if was_connected and not is_connected(port.session):
            return
        was_connected = is_connected(port.session)


async def _name(port: Port, reply: Reply) -> str:
    try:
        identity = jetstream.Identity.model_validate_json(await port.fetch("varz"))
    except (FormatError, ValueError):  # a proxy may pass nothing but /jsz
        return port.address.url
    if identity.server_id != reply.server_id:
        raise NoAnswer
    return port.address.url if is_unnamed(identity.server_name) else identity.server_name


def _until_next(interval_s: float) -> float:
    """Looks fall on whole multiples of the interval, so that all replicas are seen at nearly the same instant."""
    return interval_s - time.monotonic() % interval_s
