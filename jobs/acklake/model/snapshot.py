"""The raw record of one server at one moment: the listed fields of its `/jsz` and `/varz`, under their own names.

Every source of snapshots is reduced to this shape. Whatever is not listed here never reaches the lake, so
fields from newer servers do no harm. None means "not known", never zero.

A record is written one stream at a time, so `jsz`, `account_details` and `stream_detail` each stay the last field.
"""

from datetime import UTC, datetime
from typing import Annotated, Any

from pydantic import AfterValidator, AwareDatetime, BaseModel, BeforeValidator, Field, model_validator

# A counter that a server's bug took below zero is printed as nearly 2^64. It is kept as this, which is still absurd
# and which the rules can add to in a Spark long.
LARGEST = 2**61
Count = Annotated[int, Field(ge=0), AfterValidator(lambda value: min(value, LARGEST))]
Size = Annotated[int, Field(ge=0, le=1_000_000)]
# Servers write "unlimited" as -1, 0 or 2^64-1. The last does not fit a Spark long.
Limit = Annotated[int, BeforeValidator(lambda value: -1 if isinstance(value, int) and value >= 2**63 else value)]


def _in_utc(time: datetime | None) -> datetime | None:
    # Some servers write local time, and all write "never" as the year 1 or the start of 1970.
    return time.astimezone(UTC) if time and 1970 < time.year < 9999 else None


Time = Annotated[AwareDatetime | None, AfterValidator(_in_utc)]
# Some versions write a setting's default, and others leave it out.
_UNLESS_DEFAULT = AfterValidator(lambda value: value or None)


class Peer(BaseModel):
    name: str
    current: bool | None = None
    offline: bool | None = None
    active: Limit | None = None  # nanoseconds since it was last heard from
    lag: Count | None = None  # Raft operations, not messages


class Group(BaseModel):
    """One server's opinion of a Raft group."""

    name: str | None = None  # the cluster's name
    leader: str | None = None
    raft_group: str | None = None
    cluster_size: Size | None = None
    replicas: list[Peer] = []


class Position(BaseModel):
    consumer_seq: Count | None = None
    stream_seq: Count | None = None
    last_active: Time = None


class ConsumerConfig(BaseModel):
    deliver_policy: str | None = None
    mem_storage: bool | None = None
    num_replicas: Annotated[Size | None, _UNLESS_DEFAULT] = None  # None: as many as its stream has
    filtered: bool | None = None  # the subjects themselves are not kept
    durable: bool | None = None

    @model_validator(mode="before")
    @classmethod
    def _summarise(cls, config: Any) -> Any:
        """Only a whole configuration, which always has an ack policy, shows that there is no filter."""
        if not isinstance(config, dict) or "ack_policy" not in config:
            return config
        filters = config.get("filter_subjects") or [config.get("filter_subject")]
        durable = bool(config.get("durable_name")) or not config.get("inactive_threshold")
        return config | {"filtered": filters not in ([None], [""], [">"]), "durable": durable}


class Consumer(BaseModel):
    name: str
    created: Time = None
    config: ConsumerConfig | None = None
    delivered: Position = Position()
    ack_floor: Position = Position()
    num_ack_pending: Limit | None = None
    num_pending: Limit | None = None
    cluster: Group | None = None
    earlier_ack_floor_seq: Count | None = None  # the highest in earlier pastes


class External(BaseModel):
    api: str | None = None


class Transform(BaseModel):
    src: str | None = None


class ApiError(BaseModel):
    description: str | None = None


class Source(BaseModel):
    """A mirror or source: its settings under `config`, its progress beside `state`."""

    name: str
    external: External | None = None
    filter_subject: str | None = None
    subject_transforms: list[Transform] = []
    opt_start_seq: Count | None = None
    opt_start_time: Time = None
    lag: Limit | None = None
    seq: Count | None = None
    active: Limit | None = None
    error: ApiError | None = None


class StreamConfig(BaseModel):
    retention: str | None = None
    storage: str | None = None
    num_replicas: Size | None = None
    max_msgs: Limit | None = None
    max_bytes: Limit | None = None
    max_age: Limit | None = None  # nanoseconds
    max_msgs_per_subject: Limit | None = None
    allow_msg_ttl: bool | None = None
    allow_rollup_hdrs: bool | None = None
    allow_direct: bool | None = None
    mirror_direct: bool | None = None
    sealed: bool | None = None
    persist_mode: str | None = None
    no_ack: Annotated[bool | None, _UNLESS_DEFAULT] = None
    deny_delete: Annotated[bool | None, _UNLESS_DEFAULT] = None
    deny_purge: Annotated[bool | None, _UNLESS_DEFAULT] = None
    mirror: Source | None = None
    sources: list[Source] = []


class Lost(BaseModel):
    bytes: Count | None = None


class StreamState(BaseModel):
    messages: Count | None = None
    bytes: Limit | None = None
    first_seq: Count | None = None
    first_ts: Time = None
    last_seq: Count | None = None
    last_ts: Time = None
    num_subjects: Count | None = None
    # Servers leave it out when it is 0. A source that cannot tell passes None.
    # A damaged store can count fewer than none.
    num_deleted: Annotated[int, AfterValidator(lambda value: max(-LARGEST, min(value, LARGEST)))] | None = 0
    lost: Lost | None = None


class Look(BaseModel):
    """A replica's counters, read again. Of two looks in a capture, the one with the higher number was read later."""

    number: Size
    first_seq: Count = 0
    last_seq: Count = 0
    messages: Count = 0
    num_subjects: Count = 0


class Stream(BaseModel):
    name: str
    created: Time = None
    config: StreamConfig | None = None
    state: StreamState
    cluster: Group | None = None
    stream_raft_group: str | None = None
    consumer_detail: list[Consumer] = []
    mirror: Source | None = None
    sources: list[Source] = []
    earlier_last_seq: Count | None = None  # the highest in earlier pastes
    at_work: bool | None = None  # store files: its server had not stopped in order
    read_again: list[Look] | None = None  # ours, and not the server's


class Account(BaseModel):
    name: str
    id: str | None = None
    stream_detail: list[Stream] = []


class JetStreamConfig(BaseModel):
    sync_interval: Count | None = None  # nanoseconds
    sync_always: bool | None = None
    domain: Annotated[str | None, _UNLESS_DEFAULT] = None


class Jsz(BaseModel):
    server_id: str | None = None
    now: Time = None
    config: JetStreamConfig | None = None
    meta_cluster: Group | None = None
    account_details: list[Account] = []


class ServerRecord(BaseModel):
    """One line of a snapshot. A server that did not answer has no `jsz`, and `error` says why.

    One that listed fewer streams than it has is `partial`, and has both: its `error` says what is missing.
    """

    server: str  # its server_name; for a silent server whose name is not known, its address
    address: str | None = None  # where it was asked, without credentials
    product: str = "jetstream"  # or "streaming", for NATS Streaming
    version: str | None = None
    started_at: Time = None
    leaf: Annotated[bool | None, _UNLESS_DEFAULT] = None  # it connects to a hub as a leaf node
    # True when the evidence covers only some of the server's streams, so that an absent one proves nothing.
    partial: bool = False
    error: str | None = None
    jsz: Jsz | None = None


# An imported capture's id is a hash of its records without these. List each new field here, so that files that an
# earlier release imported are still known as imported.
_STREAM: dict[str, Any] = {
    "config": {"no_ack", "deny_delete", "deny_purge"},
    "consumer_detail": {"__all__": {"config": {"num_replicas", "filtered", "durable"}}},
    "state": {"lost"},
}


def identifying_json(record: ServerRecord) -> str:
    """Of a record without its accounts."""
    left_out: dict[str, Any] = {"leaf": True, "jsz": {"config": {"domain"}}} | ({"error": True} if record.jsz else {})
    return record.model_dump_json(exclude_none=True, exclude=left_out)


def identifying_stream_json(stream: Stream) -> str:
    return stream.model_dump_json(exclude_none=True, exclude=_STREAM)
