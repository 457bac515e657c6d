"""A `/jsz` reply, reduced to where each replica ends. It comes every second, so only those fields are parsed."""

from datetime import datetime
from typing import NamedTuple

from pydantic import BaseModel

from acklake.model.snapshot import Count, JetStreamConfig, Time

StreamKey = tuple[str, str | None, str]  # the account's name and id, and the stream's name


class End(NamedTuple):
    """The fields of a `model.watching.Tip` that describe the replica."""

    created: datetime | None
    first_seq: int
    first_ts: datetime | None
    last_seq: int
    last_ts: datetime | None
    messages: int
    leader: str | None
    peers: int
    raft_group: str | None


class _Peer(BaseModel):
    pass


class _Group(BaseModel):
    leader: str | None = None
    raft_group: str | None = None
    replicas: list[_Peer] | None = None


class _State(BaseModel):
    messages: Count
    first_seq: Count
    first_ts: Time = None
    last_seq: Count
    last_ts: Time = None


class _Stream(BaseModel):
    name: str
    created: Time = None
    state: _State
    cluster: _Group | None = None
    stream_raft_group: str | None = None

    def end(self) -> End:
        state, group = self.state, self.cluster or _Group()
        held = (state.first_seq, state.first_ts, state.last_seq, state.last_ts, state.messages)
        raft_group = self.stream_raft_group or group.raft_group or None
        return End(self.created, *held, group.leader or None, len(group.replicas or ()), raft_group)


class _Account(BaseModel):
    name: str
    id: str | None = None
    stream_detail: list[_Stream] | None = None


class Reply(BaseModel):
    server_id: str
    disabled: bool = False
    streams: int = 0
    config: JetStreamConfig | None = None
    meta_cluster: _Group | None = None
    account_details: list[_Account] | None = None

    @property
    def domain(self) -> str | None:
        return self.config.domain if self.config else None

    @property
    def is_starting(self) -> bool:
        return self.meta_cluster is not None and not self.meta_cluster.leader

    def ends(self) -> dict[StreamKey, End]:
        return {
            (account.name, account.id, stream.name): stream.end()
            for account in self.account_details or ()
            for stream in account.stream_detail or ()
        }


class _Sender(BaseModel):
    name: str


class Envelope(BaseModel):
    """A reply through the system account."""

    server: _Sender
    data: Reply
