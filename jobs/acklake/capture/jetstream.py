"""JetStream's monitoring replies, reduced to server records. HTTP, the system account and files all come here."""

from collections.abc import Sequence
from typing import TypeVar

from pydantic import BaseModel, Field, ValidationError

from acklake.errors import FormatError
from acklake.model.snapshot import Jsz, ServerRecord, Time
from acklake.text.documents import Document

# One page for all accounts: older servers page in no fixed order, so their pages overlap and skip.
ALL_ACCOUNTS = 1_000_000
JSZ_QUERY = f"jsz?accounts=true&streams=true&consumers=true&config=true&raft=true&limit={ALL_ACCOUNTS}"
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


class _Totals(BaseModel):
    disabled: bool = False
    streams: int = 0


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


def reduce_jsz(pages: Sequence[Document]) -> ServerRecord:
    """The record of a server whose name is not known yet. A reply that says nothing about streams is no answer."""
    if not all(map(is_jsz, pages)):
        raise FormatError("it is not the reply of a NATS server's /jsz")
    totals = validate(_Totals, pages[0])
    if totals.disabled:
        return ServerRecord(server="", error=DISABLED)
    jsz, *later = (validate(Jsz, page) for page in pages)
    accounts = {account.id or account.name: account for page in (jsz, *later) for account in page.account_details}
    jsz.account_details = list(accounts.values())
    listed = sum(len(account.stream_detail) for account in jsz.account_details)
    if totals.streams and not listed:
        return ServerRecord(server="", error=NO_STREAMS)
    record = ServerRecord(server="", jsz=jsz)
    note_unlisted(record, totals.streams)
    return record


def note_unlisted(record: ServerRecord, stream_count: int) -> None:
    """Say so if it lists fewer streams than the server counts: one page of many, or a filter such as acc=."""
    listed = sum(len(account.stream_detail) for account in record.jsz.account_details) if record.jsz else 0
    record.partial = listed < stream_count
    record.error = f"it lists {listed:,} of its {stream_count:,} streams; {LIST_ALL}" if record.partial else None


def lists_too_few(record: ServerRecord) -> bool:
    """A server counts its streams before it lists them, so one that is deleted meanwhile causes this for once."""
    return record.partial or record.error == NO_STREAMS


def identify(record: ServerRecord, identity: Identity) -> None:
    record.server, record.version, record.started_at = identity.server_name, identity.version, identity.start
    record.leaf = bool(identity.leaf and identity.leaf.remotes) or None
