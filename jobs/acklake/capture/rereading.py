"""Reads a busy stream again when its replicas differ, since the moments of reading can both hide and fake a gap."""

import asyncio
import json
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Iterator, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial
from itertools import permutations
from urllib.parse import quote

from nats import errors

from acklake.capture import jetstream
from acklake.capture.nats.addresses import Address
from acklake.capture.nats.connection import Connection
from acklake.capture.nats.monitoring import NoAnswer, Port, http_session
from acklake.capture.nats.system_account import JSZ, inflate
from acklake.errors import FormatError
from acklake.model.snapshot import Jsz, Look, ServerRecord, Stream
from acklake.settings import Cluster
from acklake.text.documents import Document, parse_document

LOOKS = 2
MOST_ACCOUNTS = 3  # beyond which one request for all of them is cheaper than one for each
TIME_LIMIT_S = 2.0  # for all the looks together

ReplicaKey = tuple[str | None, str, str]  # the server's id, the account's id, and the stream's name
Ask = Callable[[str | None], Awaitable[list[Document]]]  # the replies about one account, or about all


async def read_again(
    records: Sequence[ServerRecord], addresses: Sequence[Address], flags: Cluster, login: Cluster
) -> None:
    """Adds the looks to the suspects' records. A look begins when every reply to the one before is in.

    The capture stands without them. A server that has restarted meanwhile has another id, and gives none.
    """
    if not (suspects := suspects_among(records)):
        return
    server_ids, account_ids = {key[0] for key in suspects}, sorted({key[1] for key in suspects})
    accounts: Sequence[str | None] = account_ids if len(account_ids) <= MOST_ACCOUNTS else [None]
    looks = []
    with suppress(TimeoutError, errors.Error, OSError):
        async with asyncio.timeout(TIME_LIMIT_S), _ways(records, server_ids, addresses, flags, login) as ways:
            for _ in range(LOOKS):
                requests = (ask(account) for ask in ways for account in accounts)
                looks.append(await asyncio.gather(*requests))
    for number, answers in enumerate(looks, 1):
        seen = {key: stream for answer in answers for reply in answer for key, stream in _replicas_in(reply)}
        for key in seen.keys() & suspects.keys():
            if seen[key].created == suspects[key].created:
                counters = seen[key].state.model_dump(include=set(Look.model_fields), exclude_none=True)
                suspects[key].read_again = [*(suspects[key].read_again or ()), Look(number=number, **counters)]


def suspects_among(records: Sequence[ServerRecord]) -> dict[ReplicaKey, Stream]:
    groups: dict[object, dict[ReplicaKey, Stream]] = defaultdict(dict)
    for record in records:
        for key, stream in _replicas(record.jsz) if record.jsz and record.product == "jetstream" else ():
            groups[key[1:], stream.cluster and stream.cluster.name][key] = stream
    doubtful = (each for each in groups.values() if any(_leave_doubt(*pair) for pair in permutations(each.values(), 2)))
    return {key: stream for each in doubtful for key, stream in each.items()}


def _leave_doubt(a: Stream, b: Stream) -> bool:
    """Whether `b` may lack messages that `a` has. Under limits, replicas at one sequence need no second look."""
    x, y = a.state, b.state
    if not a.config or a.config.mirror:
        return False
    if a.config.retention != "limits":
        return (y.last_seq or 0) - (y.messages or 0) > (x.last_seq or 0) - (x.messages or 0)
    has_fewer = (y.messages or 0) < (x.messages or 0) or (y.num_subjects or 0) < (x.num_subjects or 0)
    return x.last_seq != y.last_seq and bool(y.num_deleted) and has_fewer


def _replicas(jsz: Jsz) -> Iterator[tuple[ReplicaKey, Stream]]:
    for account in jsz.account_details:
        for stream in account.stream_detail:
            yield (jsz.server_id, account.id or account.name, stream.name), stream


def _replicas_in(reply: Document) -> Iterator[tuple[ReplicaKey, Stream]]:
    with suppress(FormatError):
        yield from _replicas(jetstream.validate(Jsz, reply))


@asynccontextmanager
async def _ways(
    records: Sequence[ServerRecord],
    server_ids: Collection[str | None],
    addresses: Sequence[Address],
    flags: Cluster,
    login: Cluster,
) -> AsyncIterator[list[Ask]]:
    """Each of those servers' own monitoring port, and one client port for those that have none."""
    ports = {each.url for each in addresses if each.is_http}
    answered = {record.jsz.server_id: record.address or "" for record in records if record.jsz}
    own = [port for port in addresses if port.is_http and port.url in map(answered.get, server_ids)]
    others = {each for each in server_ids if answered[each] not in ports}
    clients = sorted((each for each in addresses if not each.is_http), key=lambda way: way.url not in answered.values())
    connection = Connection(clients[0], login, lambda _: None) if others and clients else None
    async with http_session(own, flags, TIME_LIMIT_S) as session:
        ways: list[Ask] = [partial(_ask_port, Port(session, address, flags)) for address in own]
        try:
            if connection:
                await connection.open()
            yield [*ways, partial(_ask_all, connection, others)] if connection and connection.server_id else ways
        finally:
            if connection:
                await connection.close()


async def _ask_port(port: Port, account: str | None) -> list[Document]:
    only = f"acc={quote(account, safe='')}" if account else f"limit={jetstream.ALL_ACCOUNTS}"
    try:
        return [parse_document(await port.fetch(f"jsz?accounts=true&streams=true&{only}"))]
    except (NoAnswer, FormatError):
        return []


async def _ask_all(connection: Connection, server_ids: set[str | None], account: str | None) -> list[Document]:
    """By the same subject as the capture, so the login needs no further permission."""
    client, replies = connection.client, dict[str | None, Document]()
    options = {"accounts": True, "streams": True, "account": account or "", "limit": jetstream.ALL_ACCOUNTS}
    inbox = client.new_inbox()
    subscription = await client.subscribe(f"{inbox}.*")
    await client.publish(JSZ, json.dumps(options).encode(), f"{inbox}.JSZ", {"Accept-Encoding": "gzip"})
    while not server_ids <= replies.keys():
        with suppress(FormatError):
            sender, body = jetstream.open_envelope(parse_document(inflate((await subscription.next_msg(None)).data)))
            replies[sender.server_id if sender else None] = body
    return list(replies.values())
