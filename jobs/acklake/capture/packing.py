"""Reads a listing of any length into a record whose streams are packed. Only one stream at a time is held whole."""

from collections.abc import Container

from acklake.capture.jetstream import validate
from acklake.capture.listing import LIKENESS_BYTES, Entry, PackedAccount, stream_json
from acklake.errors import FormatError
from acklake.model.snapshot import ServerRecord, Stream
from acklake.text.documents import Document
from acklake.text.long_documents import Descent, Way, inflated, reduced_document, reduced_documents


def packed_reply(data: bytes, only: Container[str] | None = None) -> Document:
    """A `/jsz` reply, perhaps gzipped or in an envelope, with a `PackedAccount` for each account.

    `only` has the names of the streams to keep.
    """
    descent = _descent(only)
    return reduced_document(inflated(data), {**descent, "data": Way(dict, descent)})


def stored_outlines(content: bytes) -> list[ServerRecord]:
    """The records in a SNAPSHOT_FILE, for their names and clocks. `raw.unpack_records` gives exact counters."""
    documents = reduced_documents(inflated(content), {"jsz": Way(dict, _descent())})
    return [validate(ServerRecord, each) for each in documents]


def _descent(only: Container[str] | None = None) -> Descent:
    like = b""

    def pack_stream(document: Document) -> Entry | None:
        nonlocal like
        if only is not None and str(document.get("name")) not in only:
            return None
        stream = validate(Stream, document)
        like = like or stream_json(stream).encode()[:LIKENESS_BYTES]
        return Entry(stream, like)

    def pack_account(document: Document) -> PackedAccount:
        if not isinstance(listed := document.pop("stream_detail", []), list):
            raise FormatError("its field stream_detail has a value that no server writes")
        account = validate(PackedAccount, document | {"packed": [entry for entry in listed if entry is not None]})
        account.packed.sort(key=lambda entry: entry.name)
        return account

    return {"account_details": Way(pack_account, {"stream_detail": Way(pack_stream, {})})}
