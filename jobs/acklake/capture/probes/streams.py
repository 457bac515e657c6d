"""An account's streams, as the snapshot that was just taken shows them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime

from acklake.model.readings import State
from acklake.model.snapshot import ServerRecord, Stream, StreamConfig, StreamState
from acklake.text.quantities import release

FIRST_WITH_TRACED_BATCHES = release("2.11.0")


@dataclass
class SeenStream:
    account: str
    name: str
    replicas: dict[str, Stream] = field(default_factory=dict)  # by server
    servers: Sequence[ServerRecord] = ()  # the whole cluster's
    has_direct_mirror: bool = False

    @property
    def created(self) -> datetime | None:
        """None while a server still lists an older stream of this name, and before 2.9.10."""
        times = {replica.created for replica in self.replicas.values()}
        return times.pop() if len(times) == 1 else None

    @property
    def config(self) -> StreamConfig:
        return next((replica.config for replica in self.replicas.values() if replica.config), StreamConfig())

    @property
    def states(self) -> list[StreamState]:
        return [replica.state for replica in self.replicas.values()]

    @property
    def head(self) -> int:
        return max(state.last_seq or 0 for state in self.states)

    @property
    def settled(self) -> tuple[int, int]:
        """The sequences that every replica has reached, and none has left behind."""
        return max(state.first_seq or 1 for state in self.states), min(state.last_seq or 0 for state in self.states)

    @property
    def is_gapless(self) -> bool:
        return self.config.retention == "limits" and all(state.num_deleted == 0 for state in self.states)

    @property
    def last_start(self) -> datetime | None:
        starts = [server.started_at for server in self.servers if server.server in self.replicas]
        return max(filter(None, starts), default=None)

    def why_unreadable(self) -> str | None:
        if not self.created:
            return "its replicas do not tell one creation time, so they may be different streams"
        is_led = any(replica.cluster is None or replica.cluster.leader for replica in self.replicas.values())
        return None if is_led else "the stream has no leader"

    def has_namesake(self) -> bool:
        """Whether another account has a stream of this name."""
        accounts = [account for server in self.servers if server.jsz for account in server.jsz.account_details]
        others = [stream for account in accounts if account.name != self.account for stream in account.stream_detail]
        return any(stream.name == self.name for stream in others)

    def why_only_the_leader(self) -> str | None:
        """What keeps each replica from being read by name."""
        if not self.config.allow_direct:
            return "the stream does not allow direct get; set it with `nats stream edit --allow-direct`"
        if old := [server for server in self.servers if 0 < release(server.version or "") < FIRST_WITH_TRACED_BATCHES]:
            return f"{old[0].server} runs {old[0].version}, and reading each replica needs 2.11 or later on all servers"
        if self.has_direct_mirror:
            return "a mirror answers direct gets for it too, so a reply cannot be credited to a replica"
        if len(self.replicas) < (self.config.num_replicas or 1):
            return f"only {len(self.replicas)} of its {self.config.num_replicas} replicas are in the snapshot"
        return None

    def absence(self, server: str | None, seq: int) -> State:
        """What it means that the replica, or with None the leader, gave nothing for a sequence."""
        states = [self.replicas[server].state] if server else self.states
        if seq > max(state.last_seq or 0 for state in states):
            return "unreached"
        return "removed" if seq < max(state.first_seq or 0 for state in states) else "lacking"


def shows_account(servers: Sequence[ServerRecord], account: str) -> bool:
    listed = (details for server in servers if server.jsz for details in server.jsz.account_details)
    return any(account in (details.name, details.id) for details in listed)


def seen_streams(servers: Sequence[ServerRecord], account: str) -> list[SeenStream]:
    """`account` is a name or a public key."""
    streams: dict[str, SeenStream] = {}
    for server in servers:
        for details in server.jsz.account_details if server.jsz else ():
            for replica in details.stream_detail if account in (details.name, details.id) else ():
                stream = streams.setdefault(replica.name, SeenStream(details.name, replica.name, servers=servers))
                stream.replicas[server.server] = replica
    for config in (stream.config for stream in streams.values()):
        if config.mirror and config.mirror_direct and config.mirror.name in streams:
            streams[config.mirror.name].has_direct_mirror = True
    return list(streams.values())
