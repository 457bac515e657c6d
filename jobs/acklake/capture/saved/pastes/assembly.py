"""Pastes as captures: one for each round of dated pastes, or one in all."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from acklake.capture import names
from acklake.capture.prometheus.series import copies_in
from acklake.capture.saved.pastes import naming, sequence
from acklake.capture.saved.pastes.paste import EVERY_REPLICA, Paste, Totals
from acklake.capture.saved.rounds import group_by
from acklake.capture.snapshot import snapshot_capture
from acklake.lake.raw import Capture, Reject
from acklake.model.snapshot import Account, Consumer, Jsz, ServerRecord
from acklake.text.words import counted

MOST_PASTES_OF_A_STREAM = 1000
_MOST_GAPS_SHOWN = 4
_ROUNDS_FOR_A_LINK = 3  # a frozen mirror or source reports no lag
_BETWEEN_COMMANDS_S = 60


@dataclass
class _Round:
    kept: list[Paste] = field(default_factory=list)
    gaps: list[str] = field(default_factory=list)  # what the pastes leave open, which keeps the verdict from OK


def paste_captures(
    pastes: Sequence[Paste], totals: Sequence[Totals], cluster: str | None, passed_over: list[Reject]
) -> Iterator[Capture]:
    rejects: list[Reject] = []
    pastes = _named(sequence.in_order(pastes), rejects) if pastes else []
    is_dated = bool(pastes) and all(paste.now for paste in pastes)
    rounds = [_judged(found, passed_over) for found in (sequence.dated_rounds(pastes) if is_dated else [pastes])]
    for of_stream in group_by((paste for paste in pastes if not paste.consumer), lambda each: each.subject).values():
        rounds[-1].gaps[:0] = sequence.unexplained_changes(of_stream)
    for stream in (paste.stream for paste in rounds[-1].kept if len(rounds) < _ROUNDS_FOR_A_LINK):
        if stream.mirror or stream.sources:
            rounds[-1].gaps.append(f"it takes three dated rounds to show that {stream.name} keeps up with its origin")
    if totals:
        rounds[-1].gaps[:0] = _remarks(totals[-1], is_alone=not pastes)
    records = [_records(found, totals[-1] if totals and not pastes else Totals()) for found in rounds]
    cluster = cluster or _cluster_name(pastes, totals)
    yield from (snapshot_capture(found, source="paste", cluster=cluster) for found in records if found)
    if rejects:
        yield Capture("unreadable", "paste", cluster, rejects=tuple(rejects))


def _cluster_name(pastes: Sequence[Paste], totals: Sequence[Totals]) -> str:
    """A standalone server is a cluster of its own name."""
    groups = [group for paste in pastes if (group := (paste.consumer or paste.stream).cluster)]
    given = {group.name for group in groups if group.name} or {each.cluster for each in totals if each.cluster}
    servers = {paste.server for paste in pastes} | {peer.name for group in groups for peer in group.replicas}
    return min(given or (servers if len(servers) == 1 else [names.UNNAMED]))


def _named(pastes: Sequence[Paste], rejects: list[Reject]) -> list[Paste]:
    naming.name_streams(pastes)
    named: set[Paste] = set()
    has_text = any(paste.is_text for paste in pastes)
    for of_stream in group_by(pastes, lambda paste: paste.subject).values():
        if sum(not paste.consumer for paste in of_stream) > MOST_PASTES_OF_A_STREAM:
            too_many = f"its stream has more than the limit of {MOST_PASTES_OF_A_STREAM:,} pastes; give fewer at a time"
            rejects.append(of_stream[0].reject(too_many))
            continue
        rejects += naming.name_servers(of_stream)
        named.update(paste for paste in of_stream if paste.server)
        if has_text:
            naming.align_times(of_stream)
        created = None
        for paste in (paste for paste in of_stream if not paste.consumer):
            created = paste.stream.created or created
            if paste.is_text and paste.from_leader:  # its title was trimmed
                paste.stream.created = created
    for paste in pastes if has_text else ():
        paste.now = None
    parts = [part for paste in pastes if paste in named for part in _with_consumers(paste)]
    for place, part in enumerate(parts):
        part.place = place
    return parts


def _with_consumers(paste: Paste) -> list[Paste]:
    """Those that a stream lists are held against it like any other."""
    consumers, paste.stream.consumer_detail = paste.stream.consumer_detail, []
    return [paste, *(replace(paste, consumer=consumer, from_leader=False) for consumer in consumers)]


def _judged(pastes: Sequence[Paste], passed_over: list[Reject]) -> _Round:
    found, servers = _Round(), {paste.server for paste in pastes}
    for of_stream in group_by(pastes, lambda paste: paste.subject).values():
        streams = [paste for paste in of_stream if not paste.consumer]
        hosts, unused = sequence.latest_streams(streams)
        passed_over += unused
        for paste in _latest_consumers([paste for paste in of_stream if paste.consumer]):
            _add_consumer(paste, hosts, streams, found.gaps)
        for stream in (host.stream for host in hosts.values()):
            stream.consumer_detail = list({each.name: each for each in stream.consumer_detail}.values())
        found.kept += hosts.values()
        found.gaps += _gaps(list(hosts.values()), servers)
    return found


def _latest_consumers(pastes: Sequence[Paste]) -> Iterator[Paste]:
    """Only its leader answers for a consumer, so the last such paste counts, whoever led."""
    for own in group_by(pastes, lambda each: (_consumer(each).name, each.from_leader or each.server)).values():
        *earlier, last = map(_consumer, own)
        floors = [each.ack_floor.stream_seq or 0 for each in earlier if each.created == last.created]
        last.earlier_ack_floor_seq = max(floors, default=0) or None
        yield own[-1]


def _add_consumer(paste: Paste, hosts: dict[str, Paste], streams: Sequence[Paste], gaps: list[str]) -> None:
    """To the stream on the consumer's own server, or else to the last that a leader told of."""
    consumer = _consumer(paste)
    leading = [host for host in hosts.values() if host.stream.cluster and host.stream.cluster.leader == host.server]
    relayed = max(leading or hosts.values(), key=lambda host: host.place, default=None) if paste.from_leader else None
    host = hosts.get(paste.server) or relayed or hosts.setdefault(paste.server, paste)
    if consumer.delivered.stream_seq is None:  # it has been given at least what it has acknowledged
        is_beyond = (consumer.ack_floor.stream_seq or 0) > (host.stream.state.last_seq or 0)
        if is_beyond and host.stream.state.last_seq is not None:
            consumer.delivered.stream_seq = consumer.ack_floor.stream_seq
    if consumer.cluster and paste.server == consumer.cluster.leader:
        if lagging := [peer.name for peer in consumer.cluster.replicas if peer.offline or peer.current is False]:
            gaps.append(f"the leader of consumer {consumer.name} calls {', '.join(lagging)} offline or outdated")
        peers = host.stream.cluster.replicas if host.stream.cluster else []
        if host.server != paste.server and all(peer.name != paste.server for peer in peers):
            consumer.cluster = None
    if _is_of_another_moment(paste, host, streams):
        gaps.append(f"consumer {consumer.name} is past the end of {host.stream.name}, but as of another moment")
    else:
        host.stream.consumer_detail.append(consumer)


def _is_of_another_moment(paste: Paste, host: Paste, streams: Sequence[Paste]) -> bool:
    """A consumer that is read after its stream is ahead of it while messages flow. One that is beyond gets none."""
    consumer, end = _consumer(paste), host.stream.state.last_seq
    position = consumer.delivered.stream_seq or 0
    if not end or position <= end:
        return False
    if paste.place < host.place:  # it may go with an earlier stream of that name
        return not host.stream.earlier_last_seq and streams[0].place < paste.place and streams[0].server == host.server
    if host.now and consumer.delivered.last_active:
        return consumer.delivered.last_active > host.now
    if (paste.stream.state.last_seq or 0) >= position:
        return True
    if paste.idle_s is not None:
        return paste.idle_s < _BETWEEN_COMMANDS_S and position < 2 * end
    return bool(consumer.num_pending or consumer.num_ack_pending) and position - end < end / 100


def _gaps(hosts: Sequence[Paste], servers: set[str]) -> Iterator[str]:
    """A server of which nothing at all was pasted is silent, and the rules say so."""
    stream = hosts[-1].stream
    if any(host.stream.state.last_seq is None or host.stream.state.messages is None for host in hosts):
        yield "a stream's sequences or its count of messages were not given"
        return
    group, config = stream.cluster, stream.config
    lists = [host.stream.cluster.replicas for host in hosts if host.stream.cluster]
    if absent := {peer.name for peers in lists for peer in peers if peer.name in servers} - {h.server for h in hosts}:
        yield f"no figures of {stream.name} on {', '.join(sorted(absent))} were given"
    named = max(map(len, lists), default=0) + 1
    told = named if group and group.leader and hosts[-1].lists_peers else copies_in(group.raft_group if group else None)
    copies = (config and config.num_replicas) or told
    if not copies or copies > max(named, len(hosts)):
        yield "a stream may have more replicas than were given"


def _remarks(totals: Totals, *, is_alone: bool) -> Iterator[str]:
    fullest = max(totals.streams, key=totals.streams.__getitem__, default="")
    if (empty := [name for name, count in totals.streams.items() if not count]) and totals.streams[fullest]:
        yield f"there is no stream on {', '.join(empty)}, while {fullest} holds {totals.streams[fullest]:,}"
    for state, servers in (("offline", totals.offline), ("outdated", totals.outdated)):
        if servers:
            yield f"the meta leader calls {', '.join(servers)} {state}"
    if is_alone:
        yield "nats server report jetstream gives only totals"


def _records(found: _Round, totals: Totals) -> list[ServerRecord]:
    gaps = list(dict.fromkeys(found.gaps))
    more = [f"{counted(len(gaps) - _MOST_GAPS_SHOWN, 'more such gap')}"] if len(gaps) > _MOST_GAPS_SHOWN else []
    error = "; ".join([*gaps[:_MOST_GAPS_SHOWN], *more, f"{EVERY_REPLICA} shows every replica"]) if gaps else None
    listed = totals.streams or totals.offline + totals.outdated
    records = [ServerRecord(server=server, partial=True, error=error, jsz=Jsz()) for server in listed]
    for server, pastes in group_by(found.kept, lambda paste: paste.server).items():
        accounts = [
            Account(name=name, id=account_id, stream_detail=[paste.stream for paste in own])
            for (name, account_id), own in group_by(pastes, lambda each: (each.account, each.account_id)).items()
        ]
        jsz = Jsz(now=max((paste.now for paste in pastes if paste.now), default=None), account_details=accounts)
        version = next((paste.version for paste in reversed(pastes) if paste.version), None)
        product = pastes[-1].product
        records.append(
            ServerRecord(server=server, product=product, version=version, partial=True, error=error, jsz=jsz)
        )
    return records


def _consumer(paste: Paste) -> Consumer:
    assert paste.consumer
    return paste.consumer
