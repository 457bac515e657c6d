"""Copies of servers' store folders, as one undated snapshot for each cluster. Nothing is written to them."""

import tempfile
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from acklake.capture.snapshot import snapshot_capture, with_readings
from acklake.capture.spans import spans_of
from acklake.capture.stores.blocks.scan import Spill
from acklake.capture.stores.layout import StoreSet, StreamFolder, absolute, locate, store_sets
from acklake.capture.stores.meta import is_encrypted, read_consumers, read_stream_meta
from acklake.capture.stores.stream_copy import StreamCopy, side_by_side
from acklake.errors import FormatError
from acklake.lake.raw import Capture, Reject
from acklake.model.readings import Copy, Reading, Span, State
from acklake.model.snapshot import Account, Jsz, ServerRecord, Stream

_FILES_NAMED = 5
_ENCRYPTED = (
    "the store is encrypted, and acklake reads no encrypted store; check the running servers by their URLs instead"
)


def read_stores(
    folders: Sequence[Path], cluster: str | None, *, given: Sequence[Path], unpacked: Mapping[Path, Path]
) -> Iterator[Capture]:
    """`unpacked` has the archive that each temporary folder came from."""
    found, rejects = [], []
    for path in map(absolute, folders):
        try:
            found.append(locate(path, read_stream_meta(path), unpacked))
        except OSError as error:
            rejects.append(Reject(source=_printable(path.name), reason=_reason(error)))
    for stores in store_sets(found, given) if found else ():
        yield from _captures(stores, cluster or stores.name, rejects)
    if rejects:
        yield Capture("unreadable", "store", cluster, rejects=tuple(rejects))


def _captures(stores: StoreSet, cluster: str, rejects: list[Reject]) -> Iterator[Capture]:
    by_stream: defaultdict[tuple[str, str], dict[str, StreamFolder]] = defaultdict(dict)
    for server, folders in stores.servers.items():
        for folder in folders:
            by_stream[_printable(str(folder.account)), _printable(folder.meta.name)][server] = folder
    accounts: defaultdict[str, dict[str, Account]] = defaultdict(dict)
    readings = []
    for (account, name), copies in sorted(by_stream.items()):
        streams, reading = _read_stream(account, name, copies, rejects)
        readings += [reading] if streams else []
        for server, stream in streams.items():
            accounts[server].setdefault(account, Account(name=account)).stream_detail.append(stream)
    for held in accounts.values():
        of_server = [stream for each in held.values() for stream in each.stream_detail]
        for stream in of_server if any(each.at_work for each in of_server) else ():
            stream.at_work = True
    if readings:
        records = [
            ServerRecord(server=server, jsz=Jsz(account_details=list(held.values())))
            for server, held in accounts.items()
        ]
        yield with_readings(snapshot_capture(records, source="store", cluster=cluster), readings)


def _read_stream(
    account: str, name: str, folders: Mapping[str, StreamFolder], rejects: list[Reject]
) -> tuple[dict[str, Stream], Reading]:
    # Some versions note when each server made its own folder, which for a replica that joined late is much later.
    created = min((folder.meta.created for folder in folders.values() if folder.meta.created), default=None)
    streams, copies, idle, unread = {}, {}, [], []
    with tempfile.TemporaryFile(prefix="acklake-") as file:
        for server, folder in folders.items():
            try:
                if is_encrypted(folder.path):
                    raise FormatError(_ENCRYPTED)
                consumers, damaged = read_consumers(folder.path, folder.meta.name)
                copy = copies[server] = StreamCopy(folder.path, folder.meta, Spill(file))
            except (FormatError, OSError) as error:
                rejects.append(Reject(source=f"{name} on {server}", reason=_reason(error)))
                unread.append(server)
                continue
            idle += _idle_damage(server, [*copy.idle_damage, *(("corrupt", each) for each in damaged)])
            streams[server] = Stream(
                name=name, created=created, config=folder.meta.config, state=copy.state(), consumer_detail=consumers
            )
        # An index that was copied after its blocks looks current, so the other copies tell too.
        at_work = {server for server, copy in copies.items() if copy.is_past_its_index}
        for server in copies if at_work and len(at_work) >= len(copies) - 1 else at_work:
            streams[server].at_work = True
        rows = side_by_side(list(copies.values())) if copies else ()
        spans = list(spans_of(list(copies), rows))
    # No message has the sequence 0.
    spans[:0] = [Span(from_seq=0, to_seq=0, messages=0, copies=idle)] if idle else []
    return streams, Reading(
        account=account,
        stream=name,
        source="store",
        outcome="partly_read" if unread else "read",
        reason=f"the copy on {', '.join(unread)} could not be read" if unread else None,
        bytes=sum(copy.bytes_read for copy in copies.values()),
        spans=spans,
    )


def _idle_damage(server: str, damage: Sequence[tuple[State, str]]) -> list[Copy]:
    names = list(dict.fromkeys(name for _, name in damage))
    detail = ", ".join(names[:_FILES_NAMED]) + (" and more" if len(names) > _FILES_NAMED else "")
    return [Copy(server=server, state=min(state for state, _ in damage), detail=detail)] if damage else []


def _reason(error: Exception) -> str:
    if isinstance(error, PermissionError):
        return "permission denied; a store belongs to the server's user, so check a copy that you can read"
    return error.strerror if isinstance(error, OSError) and error.strerror else str(error)


def _printable(name: str) -> str:
    return name.encode(errors="replace").decode()
