"""Reads a busy stream again when its replicas differ, since the moments of reading can both hide and fake a gap."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Iterator, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial
from itertools import permutations
from urllib.parse import quote

from nats import errors

from acklake.capture import jetstream
from acklake.capture.listing import Entry, entries, stream_count
from acklake.capture.nats.addresses import Address
from acklake.capture.nats.connection import Connection
from acklake.capture.nats.monitoring import NoAnswer, Port, http_session
from acklake.capture.nats.system_account import replies_from
from acklake.capture.packing import packed_reply
from acklake.errors import FormatError
from acklake.model.snapshot import Jsz, Look, ServerRecord
from acklake.settings import Cluster

LOOKS = 2
MOST_ACCOUNTS = 3  # beyond which one request for all of them is cheaper than one for each
TIME_LIMIT_S = 2.0  # for all the looks together, and more where they are long

ReplicaKey = tuple[str | None, str, str]  # the server's id, the account's id, and the stream's name
Ask = Callable[[str | None], Awaitable[list[bytes]]]  # the replies about one account, or about all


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
    limit_s = TIME_LIMIT_S + max(jetstream.extra_time_s(_streams_in(record, accounts)) for record in records)
    looks = []
    with suppress(TimeoutError, errors.Error, OSError):
        async with asyncio.timeout(limit_s), _ways(records, server_ids, addresses, flags, login, limit_s) as ways:
            for _ in range(LOOKS):
                requests = (ask(account) for ask in ways for account in accounts)
                looks.append(await asyncio.gather(*requests))
    names = {key[2] for key in suspects}
    for number, answers in enumerate(looks, 1):
        for key, seen in (each for answer in answers for reply in answer for each in _replicas_in(reply, names)):
            if key in suspects and seen.created == suspects[key].created:
                counters = seen.stream().state.model_dump(include=set(Look.model_fields), exclude_none=True)
                add_look(suspects[key], Look(number=number, **counters))


def add_look(suspect: Entry, look: Look) -> None:
    with suspect.edited() as stream:
        # A server that does not know the account that was asked for may list them all.
        stream.read_again = [*(each for each in stream.read_again or () if each.number != look.number), look]


def suspects_among(records: Sequence[ServerRecord]) -> dict[ReplicaKey, Entry]:
    groups: dict[object, dict[ReplicaKey, Entry]] = defaultdict(dict)
    for record in records:
        for key, entry in _replicas(record.jsz) if record.jsz and record.product == "jetstream" else ():
            groups[*key[1:], entry.members and entry.members.cluster][key] = entry
    doubtful = (each for each in groups.values() if any(_leave_doubt(*pair) for pair in permutations(each.values(), 2)))
    return {key: entry for each in doubtful for key, entry in each.items()}


def _leave_doubt(a: Entry, b: Entry) -> bool:
    """Whether `b` may lack messages that `a` has. Under limits, replicas at one sequence need no second look."""
    if not a.is_comparable:
        return False
    if a.is_queue:
        return b.last_seq - b.messages > a.last_seq - a.messages
    has_fewer = b.messages < a.messages or b.num_subjects < a.num_subjects
    return a.last_seq != b.last_seq and bool(b.num_deleted) and has_fewer


def _streams_in(record: ServerRecord, accounts: Sequence[str | None]) -> int:
    listed = record.jsz.account_details if record.jsz else ()
    return sum(stream_count(each) for each in listed if None in accounts or (each.id or each.name) in accounts)


def _replicas(jsz: Jsz) -> Iterator[tuple[ReplicaKey, Entry]]:
    for account in jsz.account_details:
        for entry in entries(account):
            yield (jsz.server_id, account.id or account.name, entry.name), entry


def _replicas_in(reply: bytes, names: Collection[str]) -> Iterator[tuple[ReplicaKey, Entry]]:
    with suppress(FormatError):
        _, body = jetstream.open_envelope(packed_reply(reply, only=names))
        yield from _replicas(jetstream.validate(Jsz, body))


@asynccontextmanager
async def _ways(
    records: Sequence[ServerRecord],
    server_ids: Collection[str | None],
    addresses: Sequence[Address],
    flags: Cluster,
    login: Cluster,
    limit_s: float,
) -> AsyncIterator[list[Ask]]:
    """Each of those servers' own monitoring port, and one client port for those that have none."""
    ports = {each.url for each in addresses if each.is_http}
    answered = {record.jsz.server_id: record.address or "" for record in records if record.jsz}
    own = [port for port in addresses if port.is_http and port.url in map(answered.get, server_ids)]
    others = {each for each in server_ids if each and answered[each] not in ports}
    clients = sorted((each for each in addresses if not each.is_http), key=lambda way: way.url not in answered.values())
    connection = Connection(clients[0], login, lambda _: None) if others and clients else None
    async with http_session(own, flags, limit_s) as session:
        ways: list[Ask] = [partial(_ask_port, Port(session, address, flags)) for address in own]
        try:
            if connection:
                await connection.open()
            yield [*ways, partial(_ask_all, connection, others)] if connection and connection.server_id else ways
        finally:
            if connection:
                await connection.close()


async def _ask_port(port: Port, account: str | None) -> list[bytes]:
    only = f"acc={quote(account, safe='')}" if account else f"limit={jetstream.ALL_ACCOUNTS}"
    try:
        return [await port.fetch_gzipped(f"jsz?accounts=true&streams=true&{only}")]
    except (NoAnswer, FormatError):
        return []


async def _ask_all(connection: Connection, server_ids: set[str], account: str | None) -> list[bytes]:
    """By the same subject as the capture, so the login needs no further permission."""
    options = {"accounts": True, "streams": True, "account": account or "", "limit": jetstream.ALL_ACCOUNTS}
    return await replies_from(connection, server_ids, options)
