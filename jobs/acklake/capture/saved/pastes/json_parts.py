"""JSON that is less than a whole /jsz: a stream's or a consumer's info, a part of a /jsz, one Streaming channel."""

from collections.abc import Iterator
from dataclasses import replace

from pydantic import BaseModel

from acklake.capture import streaming
from acklake.capture.jetstream import validate
from acklake.capture.saved.pastes.paste import Paste, stream_called
from acklake.model.snapshot import Consumer, Stream, StreamConfig, Time
from acklake.text.documents import Document

_HOLDERS = ("data", "account_details", "stream_detail", "consumer_detail", "streams", "consumers", "channels")
_DEEPEST = 8


class _Config(BaseModel):
    name: str | None = None
    metadata: dict[str, str | None] = {}


class _Extras(BaseModel):
    name: str | None = None
    id: str | None = None
    stream_name: str = ""
    config: _Config = _Config()
    ts: Time = None


def json_pastes(document: Document, depth: int = 0) -> Iterator[Paste]:
    state = document.get("state")
    if isinstance(state, dict) and "last_seq" in state:
        yield stream_paste(document)
    elif document.keys() >= {"messages", "last_seq"}:
        yield stream_paste({"state": document})
    elif document.keys() >= {"msgs", "first_seq", "last_seq"}:
        channel = streaming.channel_stream(document)
        yield Paste(channel, account=streaming.ACCOUNT, product="streaming", from_leader=False)
    elif isinstance(document.get("delivered"), dict) and "ack_floor" in document:
        yield consumer_paste(document)
    elif depth < _DEEPEST:
        for key in _HOLDERS:
            held = document.get(key)
            items = [item for item in (held if isinstance(held, list) else [held]) if isinstance(item, dict)]
            pastes = (paste for item in items for paste in json_pastes(item, depth + 1))
            if key == "stream_detail" and (account := validate(_Extras, document)).name:
                pastes = (replace(paste, account=account.name or "", account_id=account.id) for paste in pastes)
            yield from pastes


def stream_paste(info: Document) -> Paste:
    """An element of a /jsz is much like a stream's info, but has a name of its own and need not be the leader's."""
    extras = validate(_Extras, info)
    stream = validate(Stream, {**info, "name": extras.name or extras.config.name or ""})
    if stream.config == StreamConfig():
        stream.config = None
    # A server leaves it out when it is 0, and so does a person who trims the state.
    if "num_deleted" not in info["state"] and ("consumer_count" not in info["state"] or "deleted" in info["state"]):
        stream.state.num_deleted = None
    is_info = "config" in info and "name" not in info
    return Paste(stream, version=extras.config.metadata.get("_nats.ver"), now=extras.ts, from_leader=is_info)


def consumer_paste(info: Document) -> Paste:
    extras = validate(_Extras, info)
    consumer = validate(Consumer, {**info, "name": extras.name or extras.config.name or "unknown"})
    delivered_at = consumer.delivered.last_active
    return Paste(
        stream_called(extras.stream_name),
        consumer,
        version=extras.config.metadata.get("_nats.ver"),
        now=extras.ts,
        idle_s=(extras.ts - delivered_at).total_seconds() if extras.ts and delivered_at else None,
    )
