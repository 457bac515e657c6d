"""Reads servers through their HTTP monitoring ports."""

import asyncio
import base64
import zlib
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import aiohttp
from yarl import URL

from acklake.capture import jetstream, streaming
from acklake.capture.nats.addresses import Address, connection_problem
from acklake.capture.nats.login import tls_context
from acklake.capture.packing import packed_reply
from acklake.errors import FormatError
from acklake.lake.raw import Reject
from acklake.model.snapshot import ServerRecord
from acklake.settings import Cluster
from acklake.settings.references import secret
from acklake.text.documents import MAX_DOCUMENT_BYTES, TOO_LARGE, Document, parse_document
from acklake.text.long_documents import MAX_INFLATED_BYTES, TOO_LONG

CHANNELS_PER_PAGE = 1024
MAX_CHANNEL_PAGES = 1000
_USE_MONITORING_PORT = "give the URL of the server's monitoring port, usually http://HOST:8222"
_UNUSABLE = "the reply cannot be used"
_SPEAKS_NATS = "this port speaks NATS, not HTTP (a client port takes nats:// and a system-account login)"


class NoAnswer(Exception):
    """The server could not be reached, or would not let us in."""


@dataclass(frozen=True)
class _Listing:
    """A server's answer, not parsed yet."""

    gzipped: bytes
    identity: jetstream.Identity | None


async def read_ports(
    addresses: Sequence[Address], cluster: Cluster, timeout_s: float
) -> tuple[list[ServerRecord], list[Reject]]:
    """A record for each address, all asked at once."""
    async with http_session(addresses, cluster, timeout_s) as session:
        ports = [Port(session, address, cluster) for address in addresses]
        records = await _read_together(ports)
        if any(map(jetstream.lists_too_few, records.values())):
            # All of them again, so that the replicas are still read at one moment.
            listing = [port for port, record in records.items() if record.jsz or jetstream.lists_too_few(record)]
            for port, record in (await _read_together(listing)).items():
                records[port] = jetstream.better(records[port], record)
    unusable = ((port, each) for port, each in records.items() if (each.error or "").startswith(_UNUSABLE))
    return list(records.values()), [Reject(source=port.address.url, reason=str(each.error)) for port, each in unusable]


async def _read_together(ports: Sequence["Port"]) -> dict["Port", ServerRecord]:
    """Nothing is parsed until all have answered, since parsing one listing would use up the others' time."""
    answers = dict(zip(ports, await asyncio.gather(*(port.ask() for port in ports)), strict=True))
    return {port: await asyncio.to_thread(port.record, answers.pop(port)) for port in ports}


class _Connector(aiohttp.TCPConnector):
    latest: asyncio.Transport | None = None

    async def connect(self, *arguments: Any, **options: Any) -> aiohttp.connector.Connection:
        connection = await super().connect(*arguments, **options)
        self.latest = connection.transport
        return connection


def is_connected(session: aiohttp.ClientSession) -> bool:
    """Whether the connection of its latest request is still open."""
    connector = session.connector
    return isinstance(connector, _Connector) and connector.latest is not None and not connector.latest.is_closing()


def http_session(
    addresses: Sequence[Address], cluster: Cluster, timeout_s: float, connect_s: float | None = None
) -> aiohttp.ClientSession:
    secure = any(address.url.startswith("https") for address in addresses)
    connector = _Connector(ssl=tls_context(cluster) if secure else True, limit=0, use_dns_cache=False)
    return aiohttp.ClientSession(
        connector=connector, timeout=aiohttp.ClientTimeout(total=timeout_s, sock_connect=connect_s)
    )


def _authorization(address: Address, cluster: Cluster) -> dict[str, str]:
    user = address.user or cluster.user
    password = address.password if address.user else secret("password", cluster.password)
    if not user:
        return {}
    return {"Authorization": "Basic " + base64.b64encode(f"{user}:{password or ''}".encode()).decode()}


class Port:
    def __init__(self, session: aiohttp.ClientSession, address: Address, cluster: Cluster) -> None:
        self.session = session
        self.address = address
        self.headers = _authorization(address, cluster)

    async def ask(self) -> _Listing | ServerRecord:
        try:
            return await (self._read_streaming() if self.address.streaming else self._ask_either())
        except NoAnswer as error:
            return ServerRecord(server="", error=str(error))
        except FormatError as error:
            return _unusable(error)

    def record(self, answer: _Listing | ServerRecord) -> ServerRecord:
        record = _reduced(answer) if isinstance(answer, _Listing) else answer
        record.address = self.address.url if record.jsz else self.address.place
        return record

    async def _ask_either(self) -> _Listing | ServerRecord:
        """NATS Streaming has no /jsz, or that of its embedded NATS server, where JetStream is disabled."""
        try:
            totals = jetstream.totals_of(await self._get("jsz"))
        except FormatError:
            if not await self._is_streaming():
                raise
            return await self._read_streaming()
        if totals.disabled and await self._is_streaming():
            return await self._read_streaming()
        if totals.replicas > jetstream.MAX_REPLICAS:
            limit = f"more than the limit of {jetstream.MAX_REPLICAS:,}"
            raise NoAnswer(
                f"it holds {totals.replicas:,} streams and consumers, {limit}; spread them over more servers"
            )
        gzipped = await self.fetch_gzipped(jetstream.JSZ_QUERY, jetstream.extra_time_s(totals.replicas))
        # Asked last, on the same connection, so that a load balancer most likely leads to the same server.
        with suppress(NoAnswer, FormatError):
            return _Listing(gzipped, jetstream.validate(jetstream.Identity, await self._get("varz")))
        return _Listing(gzipped, None)

    async def _is_streaming(self) -> bool:
        try:
            return streaming.endpoint_of(await self._get("streaming/serverz")) == "serverz"
        except (NoAnswer, FormatError):
            return False

    async def _read_streaming(self) -> ServerRecord:
        record = await self._read_channels()
        return await self._read_channels() if record.jsz and record.error else record

    async def _read_channels(self) -> ServerRecord:
        pages: list[Document] = []
        while not pages or pages[-1].get("count") == CHANNELS_PER_PAGE:
            if len(pages) == MAX_CHANNEL_PAGES:
                raise FormatError(f"it lists more than the limit of {MAX_CHANNEL_PAGES * CHANNELS_PER_PAGE:,} channels")
            page = f"offset={len(pages) * CHANNELS_PER_PAGE}&limit={CHANNELS_PER_PAGE}"
            pages.append(await self._get(f"{streaming.CHANNELS_QUERY}&{page}"))
        serverz, storez = await self._get("streaming/serverz"), None
        if any(page.get("server_id") != serverz.get("server_id") for page in pages):
            raise NoAnswer("the replies came from different servers; give each server's own URL, not a balancer's")
        # A standby has no store to tell about.
        if serverz.get("state") != "FT_STANDBY":
            with suppress(NoAnswer, FormatError):
                storez = await self._get("streaming/storez")
        return streaming.reduce_streaming(serverz, pages, storez, unnamed=self.address.url)

    async def _get(self, endpoint: str) -> Document:
        return parse_document(await self.fetch(endpoint))

    async def fetch(self, endpoint: str) -> bytes:
        return await self._request(endpoint, _body, self.session.timeout)

    async def fetch_gzipped(self, endpoint: str, extra_s: float = 0) -> bytes:
        """For a listing, which then takes a tenth of the memory."""
        timeout = aiohttp.ClientTimeout(total=(self.session.timeout.total or 0) + extra_s)
        return await self._request(endpoint, _gzipped_body, timeout)

    async def _request(
        self, endpoint: str, read: Callable[[aiohttp.ClientResponse], Awaitable[bytes]], timeout: aiohttp.ClientTimeout
    ) -> bytes:
        url, headers, tls_name = URL(f"{self.address.url}/{endpoint}"), self.headers, None
        if self.address.ip:  # the certificate, and a proxy, still go by the name
            headers, tls_name = headers | {"Host": url.authority}, url.raw_host if url.scheme == "https" else None
            url = url.with_host(self.address.ip)
        try:
            # A redirect would take the password, and our trust, to a place that the user did not name.
            async with self.session.get(
                url, headers=headers, server_hostname=tls_name, allow_redirects=False, timeout=timeout
            ) as response:
                _check_status(response.status)
                return await read(response)
        except TimeoutError:
            raise NoAnswer(f"no answer within {timeout.total:g} s; check the server, or raise the timeout") from None
        except aiohttp.ClientResponseError as error:
            raise FormatError(_SPEAKS_NATS if "INFO {" in error.message else "it is not HTTP") from None
        except aiohttp.ClientPayloadError:
            raise FormatError("it is cut off or damaged") from None
        except (aiohttp.ClientError, OSError) as error:
            raise NoAnswer(connection_problem(error)) from None


def _reduced(listing: _Listing) -> ServerRecord:
    try:
        jsz = packed_reply(listing.gzipped)
        record = jetstream.reduce_jsz([jsz])
    except FormatError as error:
        return _unusable(error)
    if listing.identity and listing.identity.server_id == jsz["server_id"]:
        jetstream.identify(record, listing.identity)
    return record


def _unusable(error: FormatError) -> ServerRecord:
    return ServerRecord(server="", error=f"{_UNUSABLE}: {error}; {_USE_MONITORING_PORT}")


def _check_status(status: int) -> None:
    if status in (401, 403):
        raise NoAnswer(f"the login was refused with HTTP {status}; check --user and --password")
    if status >= 500:
        raise NoAnswer(f"HTTP {status}; check the server, and any proxy in front of it")
    if status != 200:
        raise FormatError(f"it is HTTP {status}")


async def _body(response: aiohttp.ClientResponse) -> bytes:
    body = bytearray()
    if (response.content_length or 0) > MAX_DOCUMENT_BYTES:
        raise FormatError(TOO_LARGE)
    async for chunk in response.content.iter_any():
        body += chunk
        if len(body) > MAX_DOCUMENT_BYTES:
            raise FormatError(TOO_LARGE)
    return bytes(body)


async def _gzipped_body(response: aiohttp.ClientResponse) -> bytes:
    packer, body, size = zlib.compressobj(1, wbits=31), bytearray(), 0
    if (response.content_length or 0) > MAX_INFLATED_BYTES:
        raise FormatError(TOO_LONG)
    async for chunk in response.content.iter_any():
        body += packer.compress(chunk)
        if (size := size + len(chunk)) > MAX_INFLATED_BYTES:
            raise FormatError(TOO_LONG)
        if len(body) > MAX_DOCUMENT_BYTES:
            raise FormatError(f"{TOO_LARGE} even when compressed")
    body += packer.flush()
    return bytes(body)
