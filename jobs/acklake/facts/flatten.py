"""The lines of a snapshot's raw files to rows. `model.snapshot` and `model.readings` have the shape of a line."""

import json
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Any, NamedTuple, get_type_hints

from acklake.facts.numbers import DAY, UNKNOWN, Instant, first_known, greatest, instant
from acklake.facts.rows import (
    AckRow,
    ConsumerRow,
    ContentRow,
    EventRow,
    Fact,
    Look,
    Peer,
    ReadingRow,
    ReplicaRow,
    ServerRow,
    SourceRow,
    TipRow,
    WatchedRow,
)

SNAPSHOT_FILE = "servers.jsonl.gz"  # a model.snapshot.ServerRecord per line
READINGS_FILE = "readings.jsonl.gz"  # beside it, if messages were read: a model.readings.Reading per line
TIPS_FILE = "tips.jsonl.gz"  # from a watcher: a model.watching.Tip per line
EVENTS_FILE = "events.jsonl.gz"  # an Event per line
WATCHED_FILE = "watched.jsonl.gz"  # a WatchedSpan per line
FLAT_FILES: dict[str, Any] = {TIPS_FILE: TipRow, EVENTS_FILE: EventRow, WATCHED_FILE: WatchedRow}

Json = dict[str, Any]
# Capture, cluster, day, server and its time; then account, its id and stream.
OnServer = tuple[str, str | None, int, str, Instant]
OfStream = tuple[str, str | None, int, str, Instant, str, str | None, str]


class Snapshot(NamedTuple):
    capture_id: str
    cluster: str | None
    captured_at: Instant

    @property
    def day(self) -> int:
        return self.captured_at // DAY


def flatten(snapshot: Snapshot, file: str, lines: Iterable[str | bytes]) -> Iterator[Fact]:
    if file in FLAT_FILES:
        return _flat(snapshot, FLAT_FILES[file], lines)
    return _readings(snapshot, lines) if file == READINGS_FILE else _servers(snapshot, lines)


def _servers(snapshot: Snapshot, lines: Iterable[str | bytes]) -> Iterator[Fact]:
    asked, named = [], set[str]()
    for record in map(json.loads, lines):
        server, jsz = record["server"], record.get("jsz", {})
        observed_at = first_known(_time(jsz, "now"), snapshot.captured_at)
        on_server = (snapshot.capture_id, snapshot.cluster, snapshot.day, server, observed_at)
        asked.append(_server(on_server, record))
        meta = jsz.get("meta_cluster", {})
        named.update(_named_by(server, meta), filter(None, [meta.get("leader")]))
        for account in jsz.get("account_details", ()):
            for stream in account["stream_detail"]:
                of_stream = (*on_server, account["name"], account.get("id"), stream["name"])
                named.update(_named_by(server, stream.get("cluster", {})))
                yield _replica(of_stream, server, stream)
                yield from (_consumer(of_stream, consumer) for consumer in stream.get("consumer_detail", ()))
                if (stream.get("cluster", {}).get("leader") or server) == server:
                    yield from _sources(of_stream, stream)
    yield from _with_unheard(snapshot, asked, named)


def _readings(snapshot: Snapshot, lines: Iterable[str | bytes]) -> Iterator[Fact]:
    capture = (snapshot.capture_id, snapshot.cluster)
    for reading in map(json.loads, lines):
        subject = (reading["account"], reading.get("stream"), reading["source"])
        where = (*capture, snapshot.day, snapshot.captured_at, *subject, reading.get("ledger_id"))
        yield ReadingRow(
            *where,
            outcome=reading["outcome"],
            reason=reading.get("reason"),
            verified_from_seq=reading.get("verified_from_seq", UNKNOWN),
            verified_to_seq=reading.get("verified_to_seq", UNKNOWN),
            wholly_verified_at=_time(reading, "wholly_verified_at"),
            requests=reading.get("requests", UNKNOWN),
            bytes=reading.get("bytes", UNKNOWN),
        )
        for span in reading["spans"]:
            extent = (span["from_seq"], span["to_seq"], span.get("messages", UNKNOWN), span["repeated"])
            for copy in span["copies"]:
                held = (copy.get("server"), copy["state"], copy.get("digest"))
                times = (_time(copy, "first_ts"), _time(copy, "last_ts"))
                yield ContentRow(*where, *extent, *held, *times, copy.get("detail"))
        for ack in reading["acks"]:
            yield AckRow(*capture, *subject, ack["seq"], _time(ack, "time"), ack.get("digest"))


def _flat(snapshot: Snapshot, kind: Any, lines: Iterable[str | bytes]) -> Iterator[Fact]:
    """A line has the row's own fields."""
    numbers = {name: UNKNOWN for name, hint in get_type_hints(kind).items() if hint in (int, float)}
    blank = dict.fromkeys(kind._fields) | numbers
    capture = {"capture_id": snapshot.capture_id, "cluster": snapshot.cluster, "day": snapshot.day}
    for line in map(json.loads, lines):
        times = {name: _time(line, name) for name in numbers if isinstance(line.get(name), str)}
        yield kind(**blank | capture | line | times)


def _server(on_server: OnServer, record: Json) -> ServerRow:
    jsz = record.get("jsz", {})
    meta, config = jsz.get("meta_cluster", {}), jsz.get("config", {})
    return ServerRow(
        *on_server,
        answered="jsz" in record,
        error=record.get("error"),
        address=record.get("address"),
        product=record["product"],
        version=record.get("version"),
        server_id=jsz.get("server_id"),
        started_at=_time(record, "started_at"),
        partial=record["partial"],
        clustered="meta_cluster" in jsz and meta.get("cluster_size") != 1 if "jsz" in record else None,
        meta_leader=meta.get("leader") or None,
        meta_size=meta.get("cluster_size", UNKNOWN),
        sync_interval_s=_positive(config, "sync_interval") / 1e9,
        sync_always=config.get("sync_always", False) if "config" in jsz else None,
    )


def _named_by(server: str, group: Json) -> list[str]:
    """A follower can go on listing a peer that was removed, so its list counts only while there is no leader."""
    peers = group.get("replicas", ()) if group.get("leader", server) == server else ()
    return [name for peer in peers if (name := _name(peer))]


def _name(peer: Json) -> str | None:
    """A restarted server lists the peers that it has not heard from yet without their names."""
    return None if peer["name"].startswith("Server name unknown") else peer["name"] or None


def _with_unheard(snapshot: Snapshot, asked: list[ServerRow], named: set[str]) -> list[ServerRow]:
    """Servers that others name and that gave no answer are rows too, in place of the bare addresses that failed."""
    unheard = sorted(named - {row.server for row in asked})
    bare = sorted((row for row in asked if not row.answered and row.server == row.address), key=lambda row: row.server)
    if len(unheard) < len(bare):
        return asked
    errors = "; ".join(dict.fromkeys(row.error for row in bare if row.error))
    error = errors or "its peers name it, but it is not in the capture"
    address = bare[0].address if len(bare) == len(unheard) == 1 else None
    capture = (snapshot.capture_id, snapshot.cluster, snapshot.day)
    silent = [ServerRow(*capture, server, snapshot.captured_at, False, error, address) for server in unheard]
    return [row for row in asked if row not in bare] + silent


def _replica(of_stream: OfStream, server: str, stream: Json) -> ReplicaRow:
    state, config, group = stream["state"], stream.get("config", {}), stream.get("cluster", {})
    return ReplicaRow(
        *of_stream,
        created=_time(stream, "created"),
        first_seq=state.get("first_seq", UNKNOWN),
        last_seq=state.get("last_seq", UNKNOWN),
        messages=state.get("messages", UNKNOWN),
        bytes=state.get("bytes", UNKNOWN),
        num_deleted=state.get("num_deleted", UNKNOWN),
        num_subjects=state.get("num_subjects", 0 if state.get("messages") == 0 else UNKNOWN),
        first_ts=_time(state, "first_ts"),
        last_ts=_time(state, "last_ts"),
        retention=config.get("retention"),
        storage=config.get("storage"),
        num_replicas=config.get("num_replicas", UNKNOWN),
        max_msgs=_positive(config, "max_msgs"),
        max_bytes=_positive(config, "max_bytes"),
        max_age_s=_positive(config, "max_age") / 1e9,
        max_msgs_per_subject=_positive(config, "max_msgs_per_subject"),
        allow_msg_ttl=config.get("allow_msg_ttl", False),
        allow_rollup=config.get("allow_rollup_hdrs", False),
        deny_delete=config.get("deny_delete"),
        deny_purge=config.get("deny_purge"),
        no_ack=config.get("no_ack"),
        is_sealed=config.get("sealed"),
        lost_bytes=state["lost"].get("bytes", 0) if "lost" in state else UNKNOWN,
        persist_mode=config.get("persist_mode"),
        is_mirror="mirror" in config or "mirror" in stream,
        raft_group=stream.get("stream_raft_group", group.get("raft_group")) or None,
        leader=group.get("leader") or None,
        peers=tuple(
            Peer(_name(peer), peer.get("current"), peer["active"] / 1e9 if "active" in peer else None, peer.get("lag"))
            for peer in group.get("replicas", ())
            if peer["name"] != server
        ),
        offline_peers=[name for peer in group.get("replicas", ()) if peer.get("offline") and (name := _name(peer))],
        earlier_last_seq=stream.get("earlier_last_seq", UNKNOWN),
        was_at_work=stream.get("at_work"),
        read_again=tuple(Look(**look) for look in stream.get("read_again", ())),
    )


def _consumer(of_stream: OfStream, consumer: Json) -> ConsumerRow:
    delivered, floor, config = consumer["delivered"], consumer["ack_floor"], consumer.get("config", {})
    return ConsumerRow(
        *of_stream,
        consumer=consumer["name"],
        created=_time(consumer, "created"),
        delivered_seq=delivered.get("stream_seq", UNKNOWN),
        ack_floor_seq=floor.get("stream_seq", UNKNOWN),
        deliveries=delivered.get("consumer_seq", UNKNOWN),
        acked_deliveries=floor.get("consumer_seq", UNKNOWN),
        last_delivered_at=_time(delivered, "last_active"),
        num_ack_pending=consumer.get("num_ack_pending", UNKNOWN),
        num_pending=consumer.get("num_pending", UNKNOWN),
        deliver_policy=config.get("deliver_policy"),
        in_memory=config.get("mem_storage", False),
        is_filtered=config.get("filtered"),
        is_durable=config.get("durable"),
        num_replicas=_positive(config, "num_replicas"),
        leader=consumer.get("cluster", {}).get("leader") or None,
        earlier_ack_floor_seq=consumer.get("earlier_ack_floor_seq", UNKNOWN),
    )


def _sources(of_stream: OfStream, stream: Json) -> Iterator[SourceRow]:
    config, is_mirror = stream.get("config", {}), "mirror" in stream
    for link in [stream["mirror"]] if is_mirror else stream.get("sources", ()):
        configured = [*config.get("sources", ()), config.get("mirror", {})]
        settings = [each for each in configured if each.get("name") == link["name"]]
        transforms = " ".join(each["src"] for each in link.get("subject_transforms", ()) if "src" in each)
        yield SourceRow(
            *of_stream,
            origin=link["name"],
            external_api=link.get("external", {}).get("api"),
            filter=link.get("filter_subject") or transforms or None,
            is_mirror=is_mirror,
            position=stream["state"].get("last_seq", UNKNOWN) if is_mirror else link.get("seq", UNKNOWN),
            start_seq=greatest(*(each.get("opt_start_seq", UNKNOWN) for each in settings)),
            start_time=greatest(*(_time(each, "opt_start_time") for each in settings)),
            lag=link.get("lag", UNKNOWN),
            error=link.get("error", {}).get("description"),
        )


def _time(fields: Json, name: str) -> Instant:
    return instant(datetime.fromisoformat(fields[name])) if name in fields else UNKNOWN


def _positive(fields: Json, name: str) -> int:
    """Servers write "none" as 0 or -1."""
    return fields[name] if fields.get(name, 0) > 0 else UNKNOWN  # type: ignore[no-any-return]
