"""The raw record of messages that were read from a stream's replicas, or from their files: digests, never payloads."""

import hashlib
from datetime import UTC, datetime, timedelta
from typing import Literal, NamedTuple

from pydantic import BaseModel

from acklake.model.snapshot import Count, Time

Source = Literal["anchor", "scrub", "canary", "ledger", "store", "login"]
# schemas/replica_contents.toml says what each means.
State = Literal["held", "lacking", "replaced", "unreached", "removed", "corrupt", "cut_off"]
Outcome = Literal["read", "partly_read", "could_not_verify", "failed"]

# The first acks of a new stream can carry a time before its creation, by a slow clock or one that counts seconds.
CLOCK_SLACK = timedelta(seconds=2)
BY_TIME_ALONE = "told by time alone"  # the `detail` of a replacement that no id or digest shows

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class Entry(NamedTuple):
    """What one replica has under one sequence."""

    seq: int
    state: State = "held"
    time_ns: int | None = None
    digest: bytes = b""
    detail: str | None = None


class Copy(BaseModel):
    """What one replica has of a span."""

    server: str | None = None  # None when the stream's leader answered without saying who it is
    state: State
    digest: str | None = None
    first_ts: Time = None
    last_ts: Time = None
    detail: str | None = None


class Span(BaseModel):
    """Consecutive messages of which each replica has the same to say."""

    from_seq: Count
    to_seq: Count
    messages: Count | None = None
    repeated: bool = False  # the capture before found the replicas unequal here too
    copies: list[Copy] = []


class Ack(BaseModel):
    """A publish that the stream acknowledged."""

    account: str | None = None
    stream: str
    seq: Count
    time: Time = None
    message_id: str | None = None  # `id_digest` of its Nats-Msg-Id, which can be an order number or an address
    digest: str | None = None  # of its payload, in lower-case hex


class Reading(BaseModel):
    """One line of a snapshot's readings: what one source saw of one stream."""

    account: str
    stream: str | None = None  # None when the login failed
    source: Source
    ledger_id: str | None = None  # the ledger whose acks were looked for
    outcome: Outcome
    reason: str | None = None
    verified_from_seq: Count | None = None
    verified_to_seq: Count | None = None
    wholly_verified_at: Time = None
    requests: Count | None = None
    bytes: Count | None = None
    spans: list[Span] = []
    acks: list[Ack] = []  # the canary's new ones


def message_digest(time_ns: int, subject: bytes, content: bytes | memoryview) -> bytes:
    digest = hashlib.sha256(b"%d %d %b" % (time_ns, len(subject), subject))
    digest.update(content)
    return digest.digest()


def id_digest(message_id: str) -> str:
    return hashlib.sha256(message_id.encode(errors="replace")).hexdigest()[:32]


def time_of(time_ns: int | None) -> datetime | None:
    return _EPOCH + timedelta(microseconds=time_ns // 1000) if time_ns else None
