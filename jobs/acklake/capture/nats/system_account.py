"""Reads all servers through one client connection to the system account."""

import asyncio
import json
import logging
import time
from collections.abc import Collection, Sequence
from contextlib import suppress

from nats import errors
from nats.aio.msg import Msg

from acklake.capture import jetstream, names
from acklake.capture.nats.addresses import Address
from acklake.capture.nats.connection import NOT_PERMITTED, Connection
from acklake.capture.nats.envelopes import OR_PORTS, Replies, sender_of
from acklake.lake.raw import Reject
from acklake.model.snapshot import ServerRecord
from acklake.settings import Cluster
from acklake.text.documents import Document

JSZ, VARZ = "$SYS.REQ.SERVER.PING.JSZ", "$SYS.REQ.SERVER.PING.VARZ"
# "consumer" is singular here, unlike in a URL. The plural is ignored without an error.
_DETAILS = dict.fromkeys(("accounts", "streams", "consumer", "config", "raft"), True)
_LISTING: Document = {**_DETAILS, "limit": jetstream.ALL_ACCOUNTS}
GZIP = {"Accept-Encoding": "gzip"}
NO_LIMIT = 0  # on what nats-py holds for a subscription, beyond which it would drop a reply
# Nothing marks the last reply. This long is left for servers that nobody expects, such as one thought offline.
GRACE_S = 0.2
GRACE_FOR_LEAVES_S = 1.0  # they are often far away
POLL_S = 0.05
_NOT_SYSTEM = "the login is not in the system account; use a system-account user, or the monitoring ports"
_NOT_PERMITTED = f"{NOT_PERMITTED}; allow it to publish to {JSZ} and {VARZ} and to subscribe to its inbox"
_ABOVE_MAX_PENDING = f"the connection was closed at its JSZ reply, as at one above max_pending; raise that, {OR_PORTS}"
_NO_OWN_CONNECTION = f"its JSZ reply needs a connection of its own, which failed; allow one for each server, {OR_PORTS}"

# nats-py upgrades to TLS in a way that makes asyncio warn, harmlessly, each time a server hangs up.
logging.getLogger("asyncio").addFilter(lambda record: "returning true from eof_received()" not in str(record.msg))


async def read_system_account(addresses: Sequence[Address], login: Cluster) -> tuple[list[ServerRecord], list[Reject]]:
    """A record for each server that answered. If none did, a silent record for each address."""
    ways_in = [_WayIn(address, login) for address in addresses]
    answers: dict[str, ServerRecord] = {}
    try:
        await asyncio.gather(*(way.open() for way in ways_in))
        for way in ways_in:
            # One broadcast reaches every server, unless the cluster is split.
            if way.server_id and way.server_id not in answers:
                replies = await way.read()
                if any(map(jetstream.lists_too_few, replies.values())):
                    for server_id, record in (await way.read()).items():
                        replies[server_id] = jetstream.better(replies.get(server_id), record)
                answers = replies | answers
    finally:
        await asyncio.gather(*(way.close() for way in ways_in))
    for way in reversed(ways_in):
        if way.server_id in answers:
            answers[way.server_id].address = way.address.url
    silent = [ServerRecord(server="", address=way.address.url, error=way.problem) for way in ways_in]
    return names.without_core_servers(list(answers.values())) or silent, [r for way in ways_in for r in way.rejects]


class _WayIn(Connection):
    """A connection to one address, and the replies that came through it."""

    def __init__(self, address: Address, login: Cluster) -> None:
        super().__init__(address, login, self._fail)
        self.problem = f"no answer within {self.timeout_s:g} s; check the server, or raise the timeout"
        self.rejects: list[Reject] = []
        self._login = login
        self._replies = Replies()
        self._inbox: str | None = None  # of the round that is under way
        self._wants_listings = True
        self._done = asyncio.Event()

    async def read(self) -> dict[str, ServerRecord]:
        """The records by server id. They are parsed last, since a server drops a client that is slow to read."""
        await self._ask(with_listings=True)
        replies, since = self._replies, time.monotonic()
        while not (
            replies.has_all_listings or self.client.is_closed or time.monotonic() > since + replies.extra_time_s
        ):
            await asyncio.sleep(POLL_S)
        self._inbox = None
        if self.client.is_closed and not self._all_answered():
            replies = await self._ask_apart() or replies
        records = await asyncio.to_thread(replies.records, self.timeout_s)
        for sender, problem in replies.problems:
            self.problem = problem
            self.rejects.append(Reject(source=sender or self.address.url, reason=problem))
        return records

    async def _ask(self, *, with_listings: bool) -> None:
        """A server answers in turn, so its short replies come first, and tell whose listing to wait for."""
        self._done.clear()
        self._replies, self._wants_listings = Replies(), with_listings
        requests = [("VARZ", VARZ, {}), ("TOTALS", JSZ, {}), *([("LISTING", JSZ, _LISTING)] if with_listings else [])]
        with suppress(TimeoutError, errors.Error, OSError):
            async with asyncio.timeout(self.timeout_s):
                inbox = self._inbox = self.client.new_inbox()
                await self.client.subscribe(f"{inbox}.*", cb=self._on_reply, pending_bytes_limit=NO_LIMIT)
                for kind, subject, options in requests:
                    await self.client.publish(subject, json.dumps(options).encode(), f"{inbox}.{kind}", GZIP)
                await self._done.wait()
                await asyncio.sleep(GRACE_FOR_LEAVES_S if self._replies.has_leaves else GRACE_S)
                if not self.client.is_closed:
                    await self._done.wait()  # for the rest of a domain that was first heard of meanwhile

    async def _ask_apart(self) -> Replies | None:
        """A server hangs up once `max_pending` bytes wait for one client. So each listing gets a client of its own.

        They are not paged. A record has one time, and the rules would take a later page to be as old as the first.
        """
        roll_call = _WayIn(self.address, self._login)
        try:
            await roll_call.open()
            if not roll_call.server_id:
                return None
            await roll_call._ask(with_listings=False)
        finally:
            await roll_call.close()
        replies = roll_call._replies
        own = {server_id: Connection(self.address, self._login, lambda _: None) for server_id in replies.present}
        try:
            await asyncio.gather(*(connection.open() for connection in own.values()))
            await asyncio.gather(*(_ask_one(connection, server_id, replies) for server_id, connection in own.items()))
        finally:
            await asyncio.gather(*(connection.close() for connection in own.values()))
        return replies

    async def _on_reply(self, message: Msg) -> None:
        if message.subject.rpartition(".")[0] != self._inbox:
            return
        if not message.data:  # the server's note that nobody in this account listens
            self.problem = _NOT_SYSTEM
            self._done.set()
            return
        if message.subject.endswith(".LISTING"):
            self._replies.listings.append(message.data)
        elif message.subject.endswith(".TOTALS"):
            self._replies.add_totals(message.data)
        else:
            self._replies.add_varz(message.data)
        if self._all_answered():
            self._done.set()
        else:
            self._done.clear()

    def _all_answered(self) -> bool:
        replies = self._replies
        has_listings = replies.has_all_listings or not self._wants_listings
        return self.server_id in replies.present and has_listings and replies.has_all_servers

    def _fail(self, problem: str) -> None:
        self.problem = _NOT_PERMITTED if problem == NOT_PERMITTED else problem
        self._done.set()


async def _ask_one(connection: Connection, server_id: str, replies: Replies) -> None:
    """By the same subject, so the login needs no further permission."""
    if not connection.server_id:
        replies.causes[server_id] = _NO_OWN_CONNECTION
        return
    only = {"server_name": replies.present[server_id].server, "exact_match": True}
    with suppress(TimeoutError, errors.Error, OSError):
        async with asyncio.timeout(connection.timeout_s + replies.extra_time_s):
            replies.listings += await replies_from(connection, {server_id}, _LISTING | only)
            return
    if connection.client.is_closed:
        replies.causes[server_id] = _ABOVE_MAX_PENDING


async def replies_from(connection: Connection, server_ids: Collection[str], options: Document) -> list[bytes]:
    """The JSZ replies of those servers, unparsed. Any other server's is passed over."""
    client, replies = connection.client, dict[str, bytes]()
    inbox = client.new_inbox()
    subscription = await client.subscribe(f"{inbox}.*", pending_bytes_limit=NO_LIMIT)
    await client.publish(JSZ, json.dumps(options).encode(), f"{inbox}.JSZ", GZIP)
    while len(replies) < len(server_ids):
        data = (await subscription.next_msg(None)).data
        if (sender := sender_of(data)) and sender.server_id in server_ids:
            replies[sender.server_id] = data
    return list(replies.values())
