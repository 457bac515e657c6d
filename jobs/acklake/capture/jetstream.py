"""JetStream's monitoring replies, reduced to server records. HTTP, the system account and files all come here."""

from collections.abc import Sequence
from typing import TypeVar

from pydantic import BaseModel, Field, ValidationError

from acklake.capture.listing import stream_count
from acklake.errors import FormatError
from acklake.model.snapshot import Jsz, ServerRecord, Time
from acklake.text.documents import Document

# One page for all accounts: older servers page in no fixed order, so their pages overlap and skip.
ALL_ACCOUNTS = 1_000_000
JSZ_QUERY = f"jsz?accounts=true&streams=true&consumers=true&config=true&raft=true&limit={ALL_ACCOUNTS}"
MAX_REPLICAS = 1_500_000  # of streams and consumers, on one server
# A server builds its whole listing before it sends a byte, so the time-out grows with what it holds.
LISTED_PER_S = 5000
DISABLED = "JetStream is disabled on this server; look in its log for why, or leave the server out"
NO_STREAMS = (
    f"this /jsz was taken without streams=true, so it lists no streams; take http://HOST:8222/{JSZ_QUERY} "
    "or nats server request jsz --all"
)
LIST_ALL = f"take http://HOST:8222/{JSZ_QUERY} whole, with no acc= and no proxy that changes it"

Model = TypeVar("Model", bound=BaseModel)


class _Leaf(BaseModel):
    remotes: list[object] | None = None


class Identity(BaseModel):
    """What `/varz` says of one run of a server."""

    server_id: str
    server_name: str
    version: str | None = None
    start: Time = None
    leaf: _Leaf | None = None
    leafnodes: int | None = None  # connections, as a hub or as a leaf


class Totals(BaseModel):
    """What `/jsz` says even when it is asked for no listing."""

    disabled: bool = False
    streams: int = 0
    consumers: int = 0

    @property
    def replicas(self) -> int:
        return self.streams + self.consumers


class _Sender(BaseModel):
    server_id: str = Field(alias="id")
    server_name: str = Field(alias="name")
    version: str | None = Field(None, alias="ver")


def validate(model: type[Model], document: Document) -> Model:
    """Like `model_validate`, with an error that names the field and does not quote its value."""
    try:
        return model.model_validate(document)
    except ValidationError as error:
        first = error.errors()[0]
        problem = "is missing" if first["type"] == "missing" else "has a value that no server writes"
        raise FormatError(f"its field {'.'.join(map(str, first['loc']))} {problem}") from None


def is_jsz(document: Document) -> bool:
    return "server_id" in document and bool(document.keys() & {"account_details", "streams", "disabled"})


def is_varz(document: Document) -> bool:
    return document.keys() >= {"server_id", "server_name", "version"}


def open_envelope(document: Document) -> tuple[Identity | None, Document]:
    """The sender and the body of a reply from the system account. Anything else is its own body."""
    server, body = document.get("server"), document.get("data", {})
    if not (isinstance(server, dict) and server.keys() >= {"id", "name"} and isinstance(body, dict)):
        return None, document
    return Identity(**validate(_Sender, server).model_dump()), body


def totals_of(document: Document) -> Totals:
    if not is_jsz(document):
        raise FormatError("it is not the reply of a NATS server's /jsz")
    return validate(Totals, document)


def extra_time_s(replicas: int) -> int:
    """What a listing of that many may take beyond the time-out."""
    return max(0, min(replicas, MAX_REPLICAS)) // LISTED_PER_S


def reduce_jsz(pages: Sequence[Document]) -> ServerRecord:
    """The record of a server whose name is not known yet. A reply that says nothing about streams is no answer."""
    totals, *_ = map(totals_of, pages)
    if totals.disabled:
        return ServerRecord(server="", error=DISABLED)
    jsz, *later = (validate(Jsz, page) for page in pages)
    accounts = {account.id or account.name: account for page in (jsz, *later) for account in page.account_details}
    jsz.account_details = list(accounts.values())
    listed = sum(map(stream_count, jsz.account_details))
    if totals.streams and not listed:
        return ServerRecord(server="", error=NO_STREAMS)
    record = ServerRecord(server="", jsz=jsz)
    note_unlisted(record, totals.streams)
    return record


def note_unlisted(record: ServerRecord, counted: int) -> None:
    """Say so if it lists fewer streams than the server counts: one page of many, or a filter such as acc=."""
    listed = sum(map(stream_count, record.jsz.account_details)) if record.jsz else 0
    record.partial = listed < counted
    record.error = f"it lists {listed:,} of its {counted:,} streams; {LIST_ALL}" if record.partial else None


def lists_too_few(record: ServerRecord) -> bool:
    """A server counts its streams before it lists them, so one that is deleted meanwhile causes this for once."""
    return record.partial or record.error == NO_STREAMS


def better(first: ServerRecord | None, second: ServerRecord) -> ServerRecord:
    """Of a server that was asked twice. The second is nearer in time to the other servers' answers."""
    return first if first and (not second.jsz or (second.partial and first.jsz and not first.partial)) else second


def identify(record: ServerRecord, identity: Identity) -> None:
    record.server, record.version, record.started_at = identity.server_name, identity.version, identity.start
    record.leaf = bool(identity.leaf and identity.leaf.remotes) or None
