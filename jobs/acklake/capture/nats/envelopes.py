"""The replies that one round of requests to the system account brings, and the records that they make."""

import re
from contextlib import suppress

from pydantic import BaseModel

from acklake.capture import jetstream
from acklake.capture.clusters.parts import domain_of
from acklake.capture.jetstream import Identity
from acklake.capture.packing import packed_reply
from acklake.errors import FormatError
from acklake.model.snapshot import ApiError, Group, Jsz, ServerRecord
from acklake.text.documents import DECODER, MAX_DOCUMENT_BYTES, TOO_LARGE, Document, parse_document
from acklake.text.long_documents import inflated

OR_PORTS = "or use the monitoring ports"
_FROM_A_LEAF = f"or, since a hub drops a leaf whose reply is above the hub's max_payload, raise that, {OR_PORTS}"
_BEFORE_SENDER = re.compile(r'\{\s*"server"\s*:\s*')


class _Failure(BaseModel):
    error: ApiError = ApiError()


class Replies:
    """The dictionaries are by server id."""

    def __init__(self) -> None:
        self.present: dict[str, ServerRecord] = {}  # as their totals show them, so without streams
        self.listings: list[bytes] = []
        self.causes: dict[str, str] = {}  # of a listing's absence
        self.problems: list[tuple[str | None, str]] = []  # with the name of the server whose reply had it
        self.extra_time_s = 0
        self._identities: dict[str, Identity] = {}

    def add_varz(self, data: bytes) -> None:
        try:
            sender, body = _opened(parse_document(inflate(data)), may_fail=True)
            self._identities[sender.server_id] = jetstream.validate(Identity, body) if body else sender
        except FormatError as error:
            self._note(data, error)

    def add_totals(self, data: bytes) -> None:
        """What is wrong with them is wrong with the listing too, and is told there."""
        if sender := sender_of(data):
            record = self.present[sender.server_id] = ServerRecord(server="")
            jetstream.identify(record, sender)
            with suppress(FormatError):
                _, body = _opened(parse_document(inflate(data)))
                totals = jetstream.totals_of(body)
                self.extra_time_s = max(self.extra_time_s, jetstream.extra_time_s(totals.replicas))
                record.jsz = None if totals.disabled else jetstream.validate(Jsz, body)

    @property
    def has_leaves(self) -> bool:
        return any(identity.leafnodes for identity in self._identities.values())

    @property
    def has_all_listings(self) -> bool:
        return len(self.listings) >= len(self.present)

    @property
    def has_all_servers(self) -> bool:
        """Each JetStream domain has a meta group of its own, so a leaf's reply never stands in for one of the hub's."""
        if self._identities.keys() != self.present.keys():
            return False
        domains: dict[str | None, dict[str, Group | None]] = {}
        for record in self.present.values():
            if record.jsz:
                domains.setdefault(domain_of([record]), {})[record.server] = record.jsz.meta_cluster
        return bool(domains) and all(map(_is_whole, domains.values()))

    def records(self, timeout_s: float) -> dict[str, ServerRecord]:
        """A server whose listing did not come is silent. Its totals never stand in for that."""
        records: dict[str, ServerRecord] = {}
        while self.listings:
            data = self.listings.pop(0)
            try:
                _, body = _opened(packed_reply(data))
                record = jetstream.reduce_jsz([body])
            except FormatError as error:
                record = ServerRecord(server="", error=self._note(data, error))
            if sender := sender_of(data):
                jetstream.identify(records.setdefault(sender.server_id, record), sender)
        if not (records or self.present):
            return {}
        late = f"no JSZ reply within {timeout_s + self.extra_time_s:g} s; raise the timeout"
        for server_id, present in self.present.items():
            records.setdefault(server_id, present.model_copy(update={"jsz": None}))
        for server_id, identity in self._identities.items():
            jetstream.identify(records.setdefault(server_id, ServerRecord(server="")), identity)
        for server_id, record in records.items():
            if not (record.jsz or record.error):
                record.error = self.causes.get(server_id) or (f"{late}; {_FROM_A_LEAF}" if record.leaf else late)
        return records

    def _note(self, data: bytes, error: FormatError) -> str:
        sender, problem = sender_of(data), f"a reply cannot be used: {error}; look in the server's log"
        self.problems.append((sender.server_name if sender else None, problem))
        return problem


def sender_of(data: bytes) -> Identity | None:
    """A server names itself first, so this does not read a long reply to its end."""
    with suppress(ValueError, RecursionError):
        start = next(inflated(data), b"").decode(errors="ignore")
        if before := _BEFORE_SENDER.match(start):
            return jetstream.open_envelope({"server": DECODER.raw_decode(start, before.end())[0]})[0]
    return None


def inflate(data: bytes) -> bytes:
    whole = bytearray()
    for chunk in inflated(data):
        whole += chunk
        if len(whole) > MAX_DOCUMENT_BYTES:
            raise FormatError(TOO_LARGE)
    return bytes(whole)


def _opened(envelope: Document, *, may_fail: bool = False) -> tuple[Identity, Document]:
    sender, body = jetstream.open_envelope(envelope)
    if not sender:
        raise FormatError("it is not from a NATS server")
    if not may_fail and (failure := jetstream.validate(_Failure, envelope).error.description):
        raise FormatError(f"the server says {failure!r}")
    return sender, body


def _is_whole(members: dict[str, Group | None]) -> bool:
    """Whether the whole meta group has answered, but for those that its leader knows to be offline."""
    groups = {name: group for name, group in members.items() if group}
    offline = {
        peer.name for name, group in groups.items() if group.leader == name for peer in group.replicas if peer.offline
    }
    return len(groups.keys() | offline) >= max((group.cluster_size or 0 for group in groups.values()), default=0)
