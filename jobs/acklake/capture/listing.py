"""The streams that a server lists. Those of a live server are kept packed, since a million models take gigabytes."""

import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import NamedTuple

from pydantic import InstanceOf

from acklake.model.snapshot import Account, Group, ServerRecord, Stream

_WINDOW_BITS = 12  # a small window makes a compressor cheap to set up
LIKENESS_BYTES = 2048


class Members(NamedTuple):
    """Whom one server sees in a Raft group."""

    cluster: str | None
    leader: str | None
    peers: tuple[str, ...]


_shared_members = lru_cache(maxsize=2**16)(Members)


def members_of(group: Group) -> Members:
    return _shared_members(group.name, group.leader, tuple(peer.name for peer in group.replicas))


class Entry:
    """One stream on one server, with its consumers. What is asked of every stream is at hand without unpacking it."""

    __slots__ = (
        *("_content", "_like", "created", "is_comparable", "is_queue", "last_seq", "members", "messages", "name"),
        *("num_deleted", "num_subjects", "raft_group"),
    )

    def __init__(self, stream: Stream, like: bytes = b"") -> None:
        """Given what another stream's JSON is `like`, it is packed, as its difference from that."""
        self._like = like
        self._hold(stream)

    def stream(self) -> Stream:
        """Only for reading."""
        return self._content if isinstance(self._content, Stream) else Stream.model_validate_json(self.json())

    @contextmanager
    def edited(self) -> Iterator[Stream]:
        stream = self.stream()
        yield stream
        self._hold(stream)

    def json(self) -> str:
        if isinstance(self._content, Stream):
            return stream_json(self._content)
        return zlib.decompressobj(-_WINDOW_BITS, self._like).decompress(self._content).decode()

    def _hold(self, stream: Stream) -> None:
        state, group, config = stream.state, stream.cluster, stream.config
        self.name, self.created = stream.name, stream.created
        self.members = members_of(group) if group else None
        self.raft_group = stream.stream_raft_group or (group.raft_group if group else None)
        self.is_comparable = bool(config and not config.mirror)
        self.is_queue = bool(config and config.retention != "limits")
        self.last_seq, self.messages = state.last_seq or 0, state.messages or 0
        self.num_subjects, self.num_deleted = state.num_subjects or 0, state.num_deleted or 0
        self._content: Stream | bytes = stream
        if self._like:
            packer = zlib.compressobj(1, wbits=-_WINDOW_BITS, memLevel=4, zdict=self._like)
            self._content = packer.compress(stream_json(stream).encode()) + packer.flush()


class PackedAccount(Account):
    """Its `stream_detail` is empty. Code that may meet a live server's record reads `entries`."""

    packed: list[InstanceOf[Entry]]


def entries(account: Account) -> Sequence[Entry]:
    return account.packed if isinstance(account, PackedAccount) else list(map(Entry, account.stream_detail))


def stream_count(account: Account) -> int:
    return len(account.packed if isinstance(account, PackedAccount) else account.stream_detail)


def each_entry(record: ServerRecord) -> Iterator[tuple[Account, Entry]]:
    for account in record.jsz.account_details if record.jsz else ():
        for entry in entries(account):
            yield account, entry


def memberships(record: ServerRecord) -> set[Members]:
    """The server's opinions of the meta group and of its streams' groups."""
    meta = record.jsz and record.jsz.meta_cluster
    of_streams = {entry.members for _, entry in each_entry(record) if entry.members}
    return of_streams | {members_of(meta)} if meta else of_streams


def unpacked(record: ServerRecord) -> ServerRecord:
    """A plain record, which pydantic can dump."""
    if not record.jsz:
        return record
    accounts = [
        Account(name=account.name, id=account.id, stream_detail=[entry.stream() for entry in entries(account)])
        for account in record.jsz.account_details
    ]
    return record.model_copy(update={"jsz": record.jsz.model_copy(update={"account_details": accounts})})


def in_order(stream: Stream) -> Stream:
    """Servers list consumers in the order of a Go map."""
    if len(stream.consumer_detail) < 2:
        return stream
    return stream.model_copy(update={"consumer_detail": sorted(stream.consumer_detail, key=lambda each: each.name)})


def stream_json(stream: Stream) -> str:
    return in_order(stream).model_dump_json(exclude_none=True)
