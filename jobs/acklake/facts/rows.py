"""The rows of the tables of facts. Their files in schemas/ say what each field means."""

from collections.abc import Sequence
from typing import NamedTuple

from acklake.facts.numbers import UNKNOWN, Instant


class ServerRow(NamedTuple):
    capture_id: str
    cluster: str | None
    day: int
    server: str
    observed_at: Instant
    answered: bool
    error: str | None = None
    address: str | None = None
    product: str | None = None
    version: str | None = None
    server_id: str | None = None
    started_at: Instant = UNKNOWN
    partial: bool | None = None
    clustered: bool | None = None
    meta_leader: str | None = None
    meta_size: int = UNKNOWN
    sync_interval_s: float = UNKNOWN
    sync_always: bool | None = None


class Peer(NamedTuple):
    server: str | None
    is_current: bool | None
    idle_s: float | None
    lag: int | None


class Look(NamedTuple):
    number: int
    first_seq: int
    last_seq: int
    messages: int
    num_subjects: int

    @property
    def removed(self) -> int:
        return self.last_seq - self.messages

    @property
    def holes(self) -> int:
        return self.removed - self.first_seq + 1 if self.messages > 0 else 0


class ReplicaRow(NamedTuple):
    capture_id: str
    cluster: str | None
    day: int
    server: str
    observed_at: Instant
    account: str
    account_id: str | None
    stream: str
    created: Instant
    first_seq: int
    last_seq: int
    messages: int
    bytes: int
    num_deleted: int
    num_subjects: int
    first_ts: Instant
    last_ts: Instant
    retention: str | None
    storage: str | None
    num_replicas: int
    max_msgs: int
    max_bytes: int
    max_age_s: float
    max_msgs_per_subject: int
    allow_msg_ttl: bool
    allow_rollup: bool
    deny_delete: bool | None
    deny_purge: bool | None
    no_ack: bool | None
    is_sealed: bool | None
    lost_bytes: int
    persist_mode: str | None
    is_mirror: bool
    raft_group: str | None
    leader: str | None
    peers: tuple[Peer, ...]
    offline_peers: Sequence[str] | None
    earlier_last_seq: int
    read_again: tuple[Look, ...] = ()
    was_at_work: bool | None = None

    @property
    def removed(self) -> int:
        """All that ever left the store."""
        return self.last_seq - self.messages


class ConsumerRow(NamedTuple):
    capture_id: str
    cluster: str | None
    day: int
    server: str
    observed_at: Instant
    account: str
    account_id: str | None
    stream: str
    consumer: str
    created: Instant
    delivered_seq: int
    ack_floor_seq: int
    deliveries: int
    acked_deliveries: int
    last_delivered_at: Instant
    num_ack_pending: int
    num_pending: int
    deliver_policy: str | None
    in_memory: bool
    is_filtered: bool | None
    is_durable: bool | None
    num_replicas: int
    leader: str | None
    earlier_ack_floor_seq: int


class SourceRow(NamedTuple):
    capture_id: str
    cluster: str | None
    day: int
    server: str
    observed_at: Instant
    account: str
    account_id: str | None
    stream: str
    origin: str
    external_api: str | None
    filter: str | None
    is_mirror: bool
    position: int
    start_seq: int
    start_time: Instant
    lag: int
    error: str | None


class ReadingRow(NamedTuple):
    capture_id: str
    cluster: str | None
    day: int
    observed_at: Instant
    account: str
    stream: str | None
    source: str
    ledger_id: str | None
    outcome: str
    reason: str | None
    verified_from_seq: int
    verified_to_seq: int
    wholly_verified_at: Instant
    requests: int
    bytes: int


class ContentRow(NamedTuple):
    capture_id: str
    cluster: str | None
    day: int
    observed_at: Instant
    account: str
    stream: str | None
    source: str
    ledger_id: str | None
    from_seq: int
    to_seq: int
    messages: int
    repeated: bool
    server: str | None
    state: str
    digest: str | None
    first_ts: Instant
    last_ts: Instant
    detail: str | None


class AckRow(NamedTuple):
    """The canary's."""

    capture_id: str
    cluster: str | None
    account: str
    stream: str | None
    source: str
    stream_seq: int
    acked_at: Instant
    digest: str | None
    outcome: str = "acked"
    attempts: int = 1


class TipRow(NamedTuple):
    capture_id: str
    cluster: str | None
    day: int
    server: str
    server_id: str | None
    account: str
    account_id: str | None
    stream: str
    at: Instant
    created: Instant
    first_seq: int
    first_ts: Instant
    last_seq: int
    last_ts: Instant
    messages: int
    leader: str | None
    peers: int
    raft_group: str | None
    saw_it_stop: bool | None


class EventRow(NamedTuple):
    capture_id: str
    cluster: str | None
    day: int
    kind: str
    at: Instant
    source: str
    server: str | None
    account: str | None
    stream: str | None
    user: str | None
    last_at: Instant = UNKNOWN
    consumer: str | None = None
    raft_group: str | None = None
    detail: str | None = None
    messages: int = UNKNOWN
    seq: int = UNKNOWN
    last_seq: int = UNKNOWN


class WatchedRow(NamedTuple):
    capture_id: str
    cluster: str | None
    day: int
    what: str
    server: str | None
    account: str | None
    from_at: Instant
    to_at: Instant
    interval_s: float


ClusterFact = ServerRow | EventRow | WatchedRow
StreamFact = ReplicaRow | ConsumerRow | SourceRow | ReadingRow | ContentRow | TipRow
Fact = ClusterFact | StreamFact | AckRow

CLUSTER_FACTS: dict[str, type[ClusterFact]] = {
    "server_states": ServerRow,
    "server_events": EventRow,
    "watched_spans": WatchedRow,
}
STREAM_FACTS: dict[str, type[StreamFact]] = {
    "replica_sequences": ReplicaRow,
    "consumer_acks": ConsumerRow,
    "stream_sources": SourceRow,
    "stream_readings": ReadingRow,
    "replica_contents": ContentRow,
    "replica_tips": TipRow,
}
FACTS: dict[str, type[Fact]] = {**CLUSTER_FACTS, **STREAM_FACTS, "publish_acks": AckRow}
