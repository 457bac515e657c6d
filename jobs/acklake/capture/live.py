"""Asks live servers, and makes captures of their replies."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from acklake.capture import names, streaming
from acklake.capture.clusters.parts import Part, meta_size, separate
from acklake.capture.nats import monitoring, system_account
from acklake.capture.nats.addresses import Address, each_server, is_url, parse_addresses
from acklake.capture.nats.connection import DEFAULT_TIMEOUT_S
from acklake.capture.nats.login import with_nats_defaults
from acklake.capture.rereading import read_again
from acklake.capture.snapshot import SnapshotCapture, cluster_name, snapshot_capture
from acklake.errors import AcklakeError
from acklake.lake.raw import Reject
from acklake.model.snapshot import ServerRecord
from acklake.settings import Cluster

__all__ = ["Survey", "capture_cluster", "is_url", "survey_servers", "ways_in"]


@dataclass(frozen=True)
class Survey:
    """All that some URLs led to at one moment, which may be a hub and its leaves."""

    urls: list[str]
    started: datetime
    parts: list[Part]  # a cluster each, the likeliest hub first
    silent: list[ServerRecord]  # those that no part names
    rejects: list[Reject]

    def own_name(self, part: Part) -> str:
        # An unnamed standalone server goes by its address too, so its cluster is the same whether it answers or not.
        return (cluster_name(part) or self.urls[0]).rpartition("://")[2]

    def capture(self, name: str | None, part: Part) -> SnapshotCapture:
        records, clashes = _one_per_name(part)
        streaming.link_nodes(records)
        others = _places([record for each in (*self.parts, self.silent) for record in each]) - _places(part)
        return snapshot_capture(
            records,
            source="http" if self.urls[0].startswith("http") else "nats",
            cluster=name or self.own_name(records),
            captured_at=self.started,
            live=True,
            rejects=[reject for reject in self.rejects if reject.source not in others] + clashes,
        )

    def first_capture(self, name: str | None) -> SnapshotCapture:
        """Of the likeliest hub, where there is no lake to tell more."""
        return self.capture(name, next(iter(self.parts), []) + self.silent)


def capture_cluster(name: str | None, cluster: Cluster) -> SnapshotCapture:
    return survey_servers(cluster, named=name is not None).first_capture(name)


def survey_servers(cluster: Cluster, *, named: bool) -> Survey:
    """Ask every server at once. Silent servers are recorded; only unusable settings raise an error."""
    addresses, login = ways_in(cluster)
    started = datetime.now(UTC)
    ports = asyncio.run(_each_port(addresses, login.timeout_s or DEFAULT_TIMEOUT_S))
    records, rejects = asyncio.run(_read(ports, cluster, login))
    records = _without_surplus(records, ports)
    parts, silent = separate(_one_per_server(records), named=named)
    asyncio.run(read_again([record for part in parts for record in part], ports, cluster, login))
    return Survey([address.url for address in addresses], started, parts, silent, rejects)


def ways_in(cluster: Cluster) -> tuple[list[Address], Cluster]:
    """Where to ask, and the login for the client ports among those places."""
    addresses = [address for url in cluster.urls for address in parse_addresses(url)]
    # The NATS CLI's logins are for client ports. They are never sent to a monitoring port.
    login = cluster if addresses and all(address.is_http for address in addresses) else with_nats_defaults(cluster)
    addresses = addresses or [address for url in login.urls for address in parse_addresses(url, "nats")]
    if not addresses:
        raise AcklakeError("No server to ask. Give a URL such as http://HOST:8222, or --context, or set NATS_URL.")
    return addresses, login


async def _each_port(addresses: list[Address], timeout_s: float) -> list[Address]:
    async def look_up(address: Address) -> list[Address]:
        try:
            return await asyncio.wait_for(each_server(address), timeout_s)
        except OSError:  # asking it fails too, and that is recorded
            return [address]

    return [port for ports in await asyncio.gather(*map(look_up, addresses)) for port in ports]


def _without_surplus(records: list[ServerRecord], ports: list[Address]) -> list[ServerRecord]:
    """A name can list an address that has no server. Where all that are expected answer, nobody is missing there."""
    answered = [record for record in records if record.jsz]
    if len({record.jsz.server_id for record in records if record.jsz}) < meta_size(records):
        return records
    surplus = {port.place for port in ports if port.ip and any(port.url == record.address for record in answered)}
    return [record for record in records if record.address not in surplus]


async def _read(addresses: list[Address], flags: Cluster, login: Cluster) -> tuple[list[ServerRecord], list[Reject]]:
    timeout_s = login.timeout_s or DEFAULT_TIMEOUT_S
    (by_http, http_rejects), (by_nats, nats_rejects) = await asyncio.gather(
        monitoring.read_ports([address for address in addresses if address.is_http], flags, timeout_s),
        system_account.read_system_account([address for address in addresses if not address.is_http], login),
    )
    return by_http + by_nats, http_rejects + nats_rejects


def _one_per_server(records: Sequence[ServerRecord]) -> list[ServerRecord]:
    names.name_from_peers(records)
    by_id: dict[str | None, ServerRecord] = {}
    # Of two ways to one server, the first that tells its name counts.
    for record in sorted(records, key=lambda record: not record.server):
        by_id.setdefault(record.jsz.server_id if record.jsz else record.server or record.address, record)
    for record in by_id.values():
        record.server = record.server or str(record.address)
        names.rename_unnamed(record, record.address or record.server)
    return list(by_id.values())


def _one_per_name(records: Sequence[ServerRecord]) -> tuple[list[ServerRecord], list[Reject]]:
    by_name: dict[str, ServerRecord] = {}
    clashes = []
    for record in sorted(records, key=lambda record: not record.jsz):
        if by_name.setdefault(record.server, record) is not record and record.jsz:
            reason = f"another server is also named {record.server}; give the URLs of one cluster at a time"
            clashes.append(Reject(source=record.address or record.server, reason=reason))
    return list(by_name.values()), clashes


def _places(records: Sequence[ServerRecord]) -> set[str | None]:
    return {place for record in records for place in (record.server, record.address)}
