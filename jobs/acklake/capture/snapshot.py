"""Server records as a capture. The same evidence gives the same bytes, however it was obtained or saved."""

import gzip
import hashlib
import string
from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import datetime

from pydantic import BaseModel

from acklake.facts.flatten import READINGS_FILE, SNAPSHOT_FILE
from acklake.lake.raw import Capture, Reject
from acklake.model.readings import Reading
from acklake.model.snapshot import Group, ServerRecord, identifying_json

# How a server names a peer that it has not heard from since it started.
UNKNOWN_PEER = "Server name unknown at this time"
_BASE_62 = string.digits + string.ascii_uppercase + string.ascii_lowercase


def snapshot_capture(
    records: Iterable[ServerRecord],
    *,
    source: str,
    cluster: str | None = None,
    captured_at: datetime | None = None,
    live: bool = False,
    rejects: Iterable[Reject] = (),
) -> Capture:
    """One look at a cluster. Its name and its time default to what the servers say."""
    servers = sorted(map(_in_order, records), key=lambda record: record.server)
    _name_unknown_peers(servers)
    return Capture(
        kind="snapshot",
        source=source,
        cluster=cluster or cluster_name(servers),
        captured_at=captured_at or median_time(record.jsz.now for record in servers if record.jsz and record.jsz.now),
        live=live,
        files={SNAPSHOT_FILE: packed_lines(servers)},
        rejects=tuple(rejects),
        identifying={} if live else {SNAPSHOT_FILE: packed(map(identifying_json, servers))},
    )


def with_readings(capture: Capture, readings: Sequence[Reading]) -> Capture:
    """The snapshot, with what was read of its streams' messages."""
    if not readings:
        return capture
    ledgers = sorted({reading.ledger_id for reading in readings if reading.ledger_id})
    return replace(
        capture,
        files={**capture.files, READINGS_FILE: packed_lines(readings)},
        details={**capture.details, "ledgers": ledgers} if ledgers else capture.details,
    )


def cluster_name(records: Sequence[ServerRecord]) -> str | None:
    """The name that the servers give. A standalone server is a cluster of its own name.

    A supercluster gives several. The alphabetically first does not depend on which of its servers are silent.
    """
    given = {group.name for record in records for group in raft_groups(record) if group.name}
    return min(given or {record.server for record in records if record.jsz}, default=None)


def raft_groups(record: ServerRecord) -> list[Group]:
    """The server's opinions of the meta group and of its streams' groups."""
    if not record.jsz:
        return []
    of_streams = [stream.cluster for account in record.jsz.account_details for stream in account.stream_detail]
    return [group for group in (record.jsz.meta_cluster, *of_streams) if group]


def peer_id(server: str) -> str:
    """The id under which Raft groups know a server: a hash of its name."""
    return "".join(_BASE_62[byte % 62] for byte in hashlib.sha256(server.encode()).digest()[:8])


def _name_unknown_peers(records: Sequence[ServerRecord]) -> None:
    peers = [peer for record in records for group in raft_groups(record) for peer in group.replicas]
    known = {record.server for record in records} | {peer.name for peer in peers}
    names = {f"{UNKNOWN_PEER} (peerID: {peer_id(name)})": name for name in known}
    for peer in peers:
        peer.name = names.get(peer.name, peer.name)


def median_time(clocks: Iterable[datetime]) -> datetime | None:
    times = sorted(clocks)
    if not times:
        return None
    low, high = times[(len(times) - 1) // 2], times[len(times) // 2]
    return low + (high - low) / 2


def _in_order(record: ServerRecord) -> ServerRecord:
    """A copy with its lists sorted: servers list them in the order of a Go map."""
    record = record.model_copy(deep=True)
    if record.jsz:
        record.jsz.account_details.sort(key=lambda account: (account.name, account.id or ""))
        for account in record.jsz.account_details:
            account.stream_detail.sort(key=lambda stream: stream.name)
            for stream in account.stream_detail:
                stream.consumer_detail.sort(key=lambda consumer: consumer.name)
    return record


def packed_lines(records: Iterable[BaseModel]) -> bytes:
    return packed(record.model_dump_json(exclude_none=True) for record in records)


def packed(lines: Iterable[str]) -> bytes:
    packed = gzip.compress("".join(f"{line}\n" for line in lines).encode(), compresslevel=6, mtime=0)
    # Byte 9 names the operating system, and differs between platforms and Python versions.
    return packed[:9] + b"\xff" + packed[10:]
