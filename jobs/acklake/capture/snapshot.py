"""Server records as a capture. The same evidence gives the same bytes, however it was obtained or saved."""

import gzip
import hashlib
import string
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime

from pydantic import BaseModel

from acklake.capture.listing import Entry, entries, in_order, memberships, stream_json
from acklake.facts.flatten import READINGS_FILE, SNAPSHOT_FILE
from acklake.lake.raw import Capture, Reject
from acklake.model.readings import Reading
from acklake.model.snapshot import Account, Group, ServerRecord, Stream, identifying_json, identifying_stream_json

# How a server names a peer that it has not heard from since it started.
UNKNOWN_PEER = "Server name unknown at this time"
_BASE_62 = string.digits + string.ascii_uppercase + string.ascii_lowercase


@dataclass(frozen=True)
class SnapshotCapture(Capture):
    # What it was made of, so that nobody has to parse its file again.
    servers: list[ServerRecord] = field(default_factory=list, compare=False, repr=False)


def snapshot_capture(
    records: Iterable[ServerRecord],
    *,
    source: str,
    cluster: str | None = None,
    captured_at: datetime | None = None,
    live: bool = False,
    rejects: Iterable[Reject] = (),
) -> SnapshotCapture:
    """One look at a cluster. Its name and its time default to what the servers say."""
    writer = _Writer(records)
    servers = writer.servers
    return SnapshotCapture(
        kind="snapshot",
        source=source,
        cluster=cluster or cluster_name(servers),
        captured_at=captured_at or median_time(record.jsz.now for record in servers if record.jsz and record.jsz.now),
        live=live,
        files={SNAPSHOT_FILE: writer.file()},
        rejects=tuple(rejects),
        identifying={} if live else {SNAPSHOT_FILE: writer.identifying()},
        servers=servers,
    )


def with_readings(capture: SnapshotCapture, readings: Sequence[Reading]) -> SnapshotCapture:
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
    given = {group.cluster for record in records for group in memberships(record) if group.cluster}
    return min(given or {record.server for record in records if record.jsz}, default=None)


def peer_id(server: str) -> str:
    """The id under which Raft groups know a server: a hash of its name."""
    return "".join(_BASE_62[byte % 62] for byte in hashlib.sha256(server.encode()).digest()[:8])


def median_time(clocks: Iterable[datetime]) -> datetime | None:
    times = sorted(clocks)
    if not times:
        return None
    low, high = times[(len(times) - 1) // 2], times[len(times) // 2]
    return low + (high - low) / 2


class _Writer:
    """Gives what pydantic would for the whole records, sorted and with unknown peers named. It changes none of them."""

    def __init__(self, records: Iterable[ServerRecord]) -> None:
        servers = sorted(records, key=lambda record: record.server)
        peers = {peer for record in servers for group in memberships(record) for peer in group.peers}
        known = {record.server for record in servers} | peers
        self._names = {f"{UNKNOWN_PEER} (peerID: {peer_id(name)})": name for name in known}
        self.servers = [
            _with(record, meta_cluster=_named(record.jsz.meta_cluster if record.jsz else None, self._names))
            for record in servers
        ]

    def file(self) -> bytes:
        packer, content = zlib.compressobj(6, wbits=31), bytearray()
        for record in self.servers:
            for piece in self._pieces(record, _json, self._stored_json):
                content += packer.compress(piece.encode())
            content += packer.compress(b"\n")
        return _portable(content + packer.flush())

    def identifying(self) -> bytes:
        """Compressed in one go, since ids rest on these bytes, and not every zlib gives the same piece by piece."""

        def of_entry(entry: Entry) -> str:
            return identifying_stream_json(in_order(self._stream(entry)))

        return packed("".join(self._pieces(record, identifying_json, of_entry)) for record in self.servers)

    def _pieces(
        self, record: ServerRecord, of_record: Callable[[ServerRecord], str], of_entry: Callable[[Entry], str]
    ) -> Iterator[str]:
        if not record.jsz:
            yield of_record(record)
            return
        yield of_record(_with(record, account_details=[])).removesuffix("]}}")
        # Servers list them in the order of a Go map.
        for place, account in enumerate(sorted(record.jsz.account_details, key=lambda a: (a.name, a.id or ""))):
            yield "," * bool(place) + _json(Account(name=account.name, id=account.id)).removesuffix("]}")
            for row, entry in enumerate(sorted(entries(account), key=lambda entry: entry.name)):
                yield "," * bool(row) + of_entry(entry)
            yield "]}"
        yield "]}}"

    def _stored_json(self, entry: Entry) -> str:
        return stream_json(self._stream(entry)) if self._has_unknown_peers(entry) else entry.json()

    def _stream(self, entry: Entry) -> Stream:
        stream = entry.stream()
        if not self._has_unknown_peers(entry):
            return stream
        return stream.model_copy(update={"cluster": _named(stream.cluster, self._names)})

    def _has_unknown_peers(self, entry: Entry) -> bool:
        return entry.members is not None and not self._names.keys().isdisjoint(entry.members.peers)


def _named(group: Group | None, names: Mapping[str, str]) -> Group | None:
    if not group:
        return None
    peers = [peer.model_copy(update={"name": names.get(peer.name, peer.name)}) for peer in group.replicas]
    return group.model_copy(update={"replicas": peers})


def _with(record: ServerRecord, **of_jsz: object) -> ServerRecord:
    return record.model_copy(update={"jsz": record.jsz and record.jsz.model_copy(update=of_jsz)})


def _json(record: BaseModel) -> str:
    return record.model_dump_json(exclude_none=True)


def packed_lines(records: Iterable[BaseModel]) -> bytes:
    return packed(map(_json, records))


def packed(lines: Iterable[str]) -> bytes:
    return _portable(gzip.compress("".join(f"{line}\n" for line in lines).encode(), compresslevel=6, mtime=0))


def _portable(gzipped: bytes | bytearray) -> bytes:
    # Byte 9 names the operating system, and differs between platforms and Python versions.
    return b"".join([gzipped[:9], b"\xff", memoryview(gzipped)[10:]])
