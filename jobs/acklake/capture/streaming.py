"""NATS Streaming's monitoring replies in the shape of `/jsz`: channels are the streams of one account."""

from collections.abc import Sequence

from pydantic import BaseModel

from acklake.capture.jetstream import validate
from acklake.model.snapshot import (
    Account,
    Consumer,
    Count,
    Group,
    Jsz,
    Limit,
    Peer,
    Position,
    ServerRecord,
    Stream,
    StreamConfig,
    StreamState,
    Time,
)
from acklake.text.documents import Document

ACCOUNT = "streaming"
CHANNELS_QUERY = "streaming/channelsz?subs=1"
NO_CHANNELS = f"it lists no channel's sequences; take http://HOST:8222/{CHANNELS_QUERY}&limit=1000000 as well"
_LIST_ALL = f"take http://HOST:8222/{CHANNELS_QUERY}&limit=1000000, which is one page"


class _Server(BaseModel):
    cluster_id: str
    server_id: str
    version: str | None = None
    state: str | None = None
    role: str | None = None
    node_id: str | None = None
    start_time: Time = None


class _Subscription(BaseModel):
    client_id: str = ""
    durable_name: str | None = None
    queue_name: str | None = None
    is_durable: bool = False
    last_sent: Count = 0
    pending_count: Count = 0


class _Channel(BaseModel):
    name: str
    msgs: Count
    bytes: Count | None = None
    first_seq: Count
    last_seq: Count
    subscriptions: list[_Subscription] = []


class _Page(BaseModel):
    now: Time = None
    total: int
    channels: list[_Channel] = []


class _Limits(BaseModel):
    max_msgs: Limit | None = None
    max_bytes: Limit | None = None
    max_age: Limit | None = None
    channels: dict[str, "_Limits"] = {}


class _Store(BaseModel):
    type: str = ""
    limits: _Limits


def endpoint_of(document: Document) -> str | None:
    """Which of NATS Streaming's endpoints gave this reply."""
    if not document.keys() >= {"cluster_id", "server_id"}:
        return None
    if "state" in document:
        return "serverz"
    if "limits" in document:
        return "storez"
    return "channelsz" if "total" in document and "clients" not in document else None


def reduce_streaming(
    serverz: Document | None, pages: Sequence[Document], storez: Document | None, *, unnamed: str
) -> ServerRecord:
    """One server's record. Only a clustered server has a name that outlasts a restart; another is called `unnamed`."""
    server = validate(_Server, serverz or pages[0])
    record = ServerRecord(
        server=server.node_id or unnamed, product="streaming", version=server.version, started_at=server.start_time
    )
    if server.state in ("FAILED", "SHUTDOWN"):
        return record.model_copy(update={"error": f"the server's state is {server.state}; look in its log for why"})
    listed = [validate(_Page, page) for page in pages]
    channels = {channel.name: channel for page in listed for channel in page.channels}
    if not listed or (listed[0].total and not channels):
        return record.model_copy(update={"error": NO_CHANNELS})
    store = validate(_Store, storez) if storez else None
    alone = server.state in ("STANDALONE", "FT_ACTIVE")
    group = Group(name=server.cluster_id, leader=record.server if alone or server.role == "Leader" else None)
    streams = [_stream(channel, store, group.model_copy()) for channel in channels.values()]
    # The servers of a fault-tolerance group share one store, so each is a cluster of one.
    group.cluster_size = 1 if alone or server.state == "FT_STANDBY" else None
    account = Account(name=ACCOUNT, stream_detail=streams)
    record.jsz = Jsz(server_id=server.server_id, now=listed[0].now, meta_cluster=group, account_details=[account])
    # A standby has not opened the store, and without its serverz any server may be one.
    record.partial = server.state in (None, "FT_STANDBY")
    # Channels that come or go between two pages shift the later pages.
    if (total := next((page.total for page in listed if page.total != len(channels)), None)) is not None:
        record.partial = True
        record.error = f"its pages list {len(channels):,} channels, and it counts {total:,}; {_LIST_ALL}"
    return record


def link_nodes(records: Sequence[ServerRecord]) -> None:
    """List the other nodes that answered as each group's replicas. Every node is to hold every channel."""
    nodes = [(record, _groups(record.jsz)) for record in records if record.product == "streaming" and record.jsz]
    nodes = [(record, groups) for record, groups in nodes if groups[0].cluster_size != 1]
    for record, groups in nodes:
        others = sorted(
            other.server for other, (meta, *_) in nodes if other is not record and meta.name == groups[0].name
        )
        for group in groups:
            group.replicas = [Peer(name=other) for other in others]


def _groups(jsz: Jsz) -> list[Group]:
    of_channels = [stream.cluster for account in jsz.account_details for stream in account.stream_detail]
    return [group for group in (jsz.meta_cluster, *of_channels) if group]


def channel_stream(document: Document) -> Stream:
    """The reply to `channelsz?channel=NAME`, which names no server."""
    return _stream(validate(_Channel, document), None, None)


def _stream(channel: _Channel, store: _Store | None, group: Group | None) -> Stream:
    state = StreamState(
        messages=channel.msgs, bytes=channel.bytes, first_seq=channel.first_seq, last_seq=channel.last_seq
    )
    config = _config(channel.name, store) if store else None
    return Stream(name=channel.name, state=state, config=config, cluster=group, consumer_detail=_durables(channel))


def _config(channel: str, store: _Store) -> StreamConfig:
    patterns = [pattern for pattern in store.limits.channels if _matches(pattern.split("."), channel.split("."))]
    # Per-channel limits are reported with inheritance applied. Among several wildcards, the choice is not told.
    if channel in patterns or len(patterns) == 1:
        limits = store.limits.channels[channel if channel in patterns else patterns[0]]
    else:
        limits = _Limits() if patterns else store.limits
    return StreamConfig(
        retention="limits",
        storage="memory" if store.type.upper().endswith("MEMORY") else "file",
        max_msgs=limits.max_msgs,
        max_bytes=limits.max_bytes,
        max_age=limits.max_age,
        max_msgs_per_subject=-1,
    )


def _matches(pattern: list[str], tokens: list[str]) -> bool:
    if pattern[-1] == ">":
        return len(tokens) >= len(pattern) and _matches([*pattern[:-1], "*"], tokens[: len(pattern)])
    return len(pattern) == len(tokens) and all(want in ("*", got) for want, got in zip(pattern, tokens, strict=True))


def _durables(channel: _Channel) -> list[Consumer]:
    """Durable subscriptions, a queue group as one. The server tells what was sent, and not what was acknowledged."""
    members: dict[str, list[_Subscription]] = {}
    for each in channel.subscriptions:
        if each.is_durable:
            members.setdefault(each.queue_name or f"{each.client_id}/{each.durable_name}", []).append(each)
    return [
        Consumer(
            name=name,
            delivered=Position(stream_seq=max(member.last_sent for member in group)),
            num_ack_pending=sum(member.pending_count for member in group),
        )
        for name, group in members.items()
    ]
