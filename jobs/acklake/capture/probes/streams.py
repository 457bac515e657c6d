"""An account's streams, as the snapshot that was just taken shows them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property

from acklake.capture.listing import each_entry, entries
from acklake.capture.probes.batches import FIRST_WITH_TRACES
from acklake.capture.probes.identity import Identity
from acklake.model.readings import State
from acklake.model.snapshot import ServerRecord, Stream, StreamConfig, StreamState
from acklake.text.quantities import release


@dataclass
class SeenStream:
    account: str
    name: str
    replicas: dict[str, Stream] = field(default_factory=dict)  # by server
    servers: Sequence[ServerRecord] = ()  # the whole cluster's
    mirrors: dict[str, set[str]] = field(default_factory=dict)  # by server: those that answer its direct gets too

    @cached_property
    def identity(self) -> Identity:
        return Identity.of(self.replicas.values())

    @cached_property
    def is_one_stream(self) -> bool:
        """Not while a server still lists an older stream of this name, nor before 2.9.10."""
        each = [Identity.of([replica]) for replica in self.replicas.values()]
        return bool(self.identity.created) and any(all(map(one.is_same, each)) for one in each)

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
        if not self.identity.created:
            return "its servers do not tell when it was created; upgrade them to 2.9.10 or later"
        if not self.is_one_stream:
            return (
                "its replicas share no Raft group, creation time or message, so they may be different streams; "
                "if it lasts, restart the server that still lists the older one"
            )
        is_led = any(replica.cluster is None or replica.cluster.leader for replica in self.replicas.values())
        return None if is_led else "the stream has no leader; bring a majority of its servers back"

    def has_namesake(self) -> bool:
        """Whether another account has a stream of this name."""
        listed = (each for server in self.servers for each in each_entry(server))
        return any(entry.name == self.name and account.name != self.account for account, entry in listed)

    def why_only_the_leader(self) -> str | None:
        """What keeps each replica from being read by name."""
        if not self.config.allow_direct:
            return "the stream does not allow direct get; set it with `nats stream edit --allow-direct`"
        if old := [server for server in self.servers if 0 < release(server.version or "") < FIRST_WITH_TRACES]:
            return (
                f"{old[0].server} runs {old[0].version}, and reading each replica needs 2.11 or later on all servers; "
                "upgrade them, or import the store files"
            )
        if len(self.replicas) < (self.config.num_replicas or 1):
            return (
                f"only {len(self.replicas)} of its {self.config.num_replicas} replicas are in the snapshot; "
                "start the other servers, or add their URLs to the cluster's"
            )
        return None

    def ends_before(self, server: str, seq: int) -> bool:
        """Whether the replica's own counters say that it has nothing from this sequence on."""
        state = self.replicas[server].state
        return not state.messages or (state.last_seq or 0) < seq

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
            for entry in entries(details) if account in (details.name, details.id) else ():
                replica = entry.stream()
                stream = streams.setdefault(replica.name, SeenStream(details.name, replica.name, servers=servers))
                stream.replicas[server.server] = replica
    for mirror in streams.values():
        config = mirror.config
        if config.mirror and config.mirror_direct and config.mirror.name in streams:
            for host in mirror.replicas:
                streams[config.mirror.name].mirrors.setdefault(host, set()).add(mirror.name)
    return list(streams.values())
