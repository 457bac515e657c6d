"""Reads all servers through one client connection to the system account."""

import asyncio
import json
import logging
import zlib
from collections.abc import Sequence
from contextlib import suppress

from nats import errors
from nats.aio.msg import Msg
from pydantic import BaseModel

from acklake.capture import jetstream, names
from acklake.capture.clusters.parts import domain_of
from acklake.capture.nats.addresses import Address
from acklake.capture.nats.connection import NOT_PERMITTED, Connection
from acklake.errors import FormatError
from acklake.lake.raw import Reject
from acklake.model.snapshot import ApiError, Group, ServerRecord
from acklake.settings import Cluster
from acklake.text.documents import MAX_DOCUMENT_BYTES, TOO_LARGE, parse_document

JSZ, VARZ = "$SYS.REQ.SERVER.PING.JSZ", "$SYS.REQ.SERVER.PING.VARZ"
# "consumer" is singular here, unlike in a URL. The plural is ignored without an error.
_DETAILS = dict.fromkeys(("accounts", "streams", "consumer", "config", "raft"), True)
_REQUESTS: dict[str, dict[str, int]] = {JSZ: {**_DETAILS, "limit": jetstream.ALL_ACCOUNTS}, VARZ: {}}
# Nothing marks the last reply. This long is left for servers that nobody expects, such as one thought offline.
GRACE_S = 0.2
GRACE_FOR_LEAVES_S = 1.0  # they are often far away
_NOT_SYSTEM = "the login is not in the system account; use a system-account user, or the monitoring ports"
_NOT_PERMITTED = f"{NOT_PERMITTED}; allow it to publish to {JSZ} and {VARZ} and to subscribe to its inbox"

# nats-py upgrades to TLS in a way that makes asyncio warn, harmlessly, each time a server hangs up.
logging.getLogger("asyncio").addFilter(lambda record: "returning true from eof_received()" not in str(record.msg))


class _Failure(BaseModel):
    error: ApiError = ApiError()


async def read_system_account(addresses: Sequence[Address], login: Cluster) -> tuple[list[ServerRecord], list[Reject]]:
    """A record for each server that answered. If none did, a silent record for each address."""
    ways_in = [_WayIn(address, login) for address in addresses]
    answers: dict[str, ServerRecord] = {}
    try:
        await asyncio.gather(*(way.open() for way in ways_in))
        for way in ways_in:
            # One broadcast reaches every server, unless the cluster is split.
            if way.server_id and way.server_id not in answers:
                replies = await way.ask()
                if any(map(jetstream.lists_too_few, replies.values())):
                    replies |= {server_id: record for server_id, record in (await way.ask()).items() if record.jsz}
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
        self._records: dict[str, ServerRecord] = {}
        self._identities: dict[str, jetstream.Identity] = {}
        self._done = asyncio.Event()

    async def ask(self) -> dict[str, ServerRecord]:
        """The records by server id."""
        self._done.clear()
        self._records, self._identities = {}, {}
        with suppress(TimeoutError, errors.Error, OSError):
            async with asyncio.timeout(self.timeout_s):
                inbox = self.client.new_inbox()
                await self.client.subscribe(f"{inbox}.*", cb=self._on_reply)
                for subject, options in _REQUESTS.items():
                    reply_to, headers = f"{inbox}.{subject.rpartition('.')[2]}", {"Accept-Encoding": "gzip"}
                    await self.client.publish(subject, json.dumps(options).encode(), reply_to, headers)
                await self._done.wait()
                has_leaves = any(identity.leafnodes for identity in self._identities.values())
                await asyncio.sleep(GRACE_FOR_LEAVES_S if has_leaves else GRACE_S)
                await self._done.wait()  # for the rest of a domain that was first heard of meanwhile
        for server_id, identity in self._identities.items():
            late = ServerRecord(server="", error=f"no JSZ reply within {self.timeout_s:g} s; raise the timeout")
            if self._records:
                jetstream.identify(self._records.setdefault(server_id, late), identity)
        return dict(self._records)

    async def _on_reply(self, message: Msg) -> None:
        if not message.data:  # the server's note that nobody in this account listens
            self.problem = _NOT_SYSTEM
            self._done.set()
            return
        sender = None
        try:
            envelope = parse_document(inflate(message.data))
            sender, body = jetstream.open_envelope(envelope)
            if not sender:
                raise FormatError("it is not from a NATS server")
            if message.subject.endswith(".VARZ"):
                self._identities[sender.server_id] = jetstream.validate(jetstream.Identity, body) if body else sender
            elif failure := jetstream.validate(_Failure, envelope).error.description:
                raise FormatError(f"the server says {failure!r}")
            else:
                self._add(sender, jetstream.reduce_jsz([body]))
        except FormatError as error:
            self.problem = f"a reply cannot be used: {error}; look in the server's log"
            self.rejects.append(Reject(source=sender.server_name if sender else self.address.url, reason=self.problem))
            if sender and sender.server_id not in self._records:
                self._add(sender, ServerRecord(server="", error=self.problem))
        if self._all_answered():
            self._done.set()
        else:
            self._done.clear()

    def _add(self, sender: jetstream.Identity, record: ServerRecord) -> None:
        jetstream.identify(record, sender)
        self._records[sender.server_id] = record

    def _all_answered(self) -> bool:
        """Each JetStream domain has a meta group of its own, so a leaf's reply never stands in for one of the hub's."""
        if self.server_id not in self._records or self._identities.keys() != self._records.keys():
            return False
        domains: dict[str | None, dict[str, Group | None]] = {}
        for record in self._records.values():
            if record.jsz:
                domains.setdefault(domain_of([record]), {})[record.server] = record.jsz.meta_cluster
        return bool(domains) and all(map(_is_whole, domains.values()))

    def _fail(self, problem: str) -> None:
        self.problem = _NOT_PERMITTED if problem == NOT_PERMITTED else problem
        self._done.set()


def _is_whole(members: dict[str, Group | None]) -> bool:
    """Whether the whole meta group has answered, but for those that its leader knows to be offline."""
    groups = {name: group for name, group in members.items() if group}
    offline = {
        peer.name for name, group in groups.items() if group.leader == name for peer in group.replicas if peer.offline
    }
    return len(groups.keys() | offline) >= max((group.cluster_size or 0 for group in groups.values()), default=0)


def inflate(data: bytes) -> bytes:
    if not data.startswith(b"\x1f\x8b"):
        return data
    try:
        inflated = zlib.decompressobj(wbits=31).decompress(data, MAX_DOCUMENT_BYTES + 1)
    except zlib.error:
        raise FormatError("its gzip data is damaged") from None
    if len(inflated) > MAX_DOCUMENT_BYTES:
        raise FormatError(TOO_LARGE)
    return inflated
