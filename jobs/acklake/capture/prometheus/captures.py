"""A cluster's moments as captures, with what the metrics imply of peers and what a live capture knows of settings."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime, timedelta

import numpy as np

from acklake.capture.prometheus.api import Samples
from acklake.capture.prometheus.catalog import START_MS, START_NS, STREAM_COUNT, SYNC_INTERVAL, VERSIONS
from acklake.capture.prometheus.moments import CONTEXT_MS, Moment, reach
from acklake.capture.prometheus.series import Sample, copies_in, label, server_records
from acklake.capture.prometheus.timelines import Timeline, values_at
from acklake.capture.snapshot import UNKNOWN_PEER, packed_lines
from acklake.facts.backfill import SOURCE
from acklake.facts.flatten import SNAPSHOT_FILE
from acklake.lake.raw import Capture
from acklake.model.snapshot import Group, JetStreamConfig, Jsz, Peer, ServerRecord, Stream, StreamConfig

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
NOT_SCRAPED = "the metrics have no sample of it"
# Not the number of replicas or what it denies: those are often changed, and would make a past purge impossible.
LASTING = {
    *("retention", "storage", "max_msgs", "max_bytes", "max_age", "max_msgs_per_subject", "allow_msg_ttl"),
    *("allow_rollup_hdrs", "persist_mode", "mirror"),
}
Key = tuple[str, str, str | None]  # account, stream and Raft group


class LiveSettings:
    """What a live capture of the cluster shows."""

    def __init__(self, records: Sequence[ServerRecord] = ()) -> None:
        self.syncing = {each.server: each.jsz.config for each in records if each.jsz and each.jsz.config}
        self.configs: dict[Key, dict[str, object]] = {}
        for account, stream, group in (found for record in records for found in _streams(record)):
            if config := stream.config:
                lasting = {name: value for name, value in config if name in LASTING and value is not None}
                # One in another Raft group may have been another stream.
                for name in (group.raft_group or stream.stream_raft_group, None):
                    self.configs[account, stream.name, name] = lasting


def captures_of(
    cluster: str, timelines: Sequence[Timeline], moments: Sequence[Moment], live: LiveSettings
) -> Iterator[Capture]:
    hosts: dict[Key, set[str]] = defaultdict(set)
    for timeline in timelines:
        for series, samples in (each for target in timeline.targets for each in target.series):
            group = label(samples.labels, "stream_raft_group", "raft_group")
            hosts[series.account, series.stream, group].add(timeline.server)
    for moment, *seen in zip(moments, *(_records(each, moments) for each in timelines), strict=True):
        records = [record for record in seen if record]
        if any(record.jsz for record in records):
            _complete(records, hosts, live)
            files = {SNAPSHOT_FILE: packed_lines(records)}
            yield Capture("snapshot", SOURCE, cluster, as_time(moment.at), files=files, identity=cluster)


def as_time(milliseconds: float) -> datetime:
    return EPOCH + timedelta(milliseconds=math.floor(milliseconds))


def _records(timeline: Timeline, moments: Sequence[Moment]) -> Iterator[ServerRecord | None]:
    """The server at each moment. None before it was first seen, and long after it was last."""
    places = np.searchsorted(timeline.times, [moment.at for moment in moments], "right") - 1
    times = timeline.times[places]
    tables = [
        np.array([values_at(samples, times) for _, samples in (*target.own, *target.series)]).T
        for target in timeline.targets
    ]
    for number, (moment, place, time) in enumerate(zip(moments, places, times.tolist(), strict=True)):
        if place < 0 or moment.at - time > CONTEXT_MS:
            yield None
        elif time < max(moment.since, moment.at - reach(timeline)):
            yield ServerRecord(server=timeline.server, error=NOT_SCRAPED)
        else:
            target = timeline.targets[owner := timeline.owners[place]]
            values = tables[owner][number].tolist()
            own = {
                figure: (samples, value)
                for (figure, samples), value in zip(target.own, values, strict=False)
                if 0 <= value < math.inf
            }
            of_streams = zip(target.series, values[len(target.own) :], strict=True)
            found = [Sample(series, samples.labels, value) for (series, samples), value in of_streams if value >= -1]
            yield _record(timeline.server, time, own, found, target.cluster if target.names_meta_leaders else None)


def _record(
    server: str, time: int, own: Mapping[str, tuple[Samples, float]], found: list[Sample], cluster: str | None
) -> ServerRecord:
    record = next(iter(server_records(found)), None) or ServerRecord(server=server, partial=True)
    labels = found[0].labels if found else own[STREAM_COUNT][0].labels if STREAM_COUNT in own else {}
    # With no id: the exporter's is a URL, or the id that the server had when the exporter started.
    record.jsz = Jsz(
        now=as_time(time),
        meta_cluster=Group(name=cluster, leader=label(labels, "meta_leader")) if cluster else None,
        account_details=record.jsz.account_details if record.jsz else [],
    )
    for figure, (samples, value) in own.items():
        if figure == STREAM_COUNT:
            record.partial = value != len(list(_streams(record)))
        elif figure == SYNC_INTERVAL:
            record.jsz.config = JetStreamConfig(sync_interval=int(value))
        elif figure in VERSIONS:
            record.version = label(samples.labels, VERSIONS[figure])
        elif (started := value / {START_MS: 1, START_NS: 1e6}[figure]) < 2 * time:
            record.started_at = as_time(started // 1000 * 1000)  # to the second, so that two exporters agree
    return record


def _complete(records: Sequence[ServerRecord], hosts: Mapping[Key, set[str]], live: LiveSettings) -> None:
    """A stream's peers are the servers that list it, and the silent ones that lately did. The rest have no name."""
    silent = {record.server for record in records if not record.jsz}
    holders: dict[tuple[str, str], set[str]] = defaultdict(set)
    for record in records:
        for account, stream, _ in _streams(record):
            holders[account, stream.name].add(record.server)
    most_copies = 0
    for record, jsz in ((record, record.jsz) for record in records if record.jsz):
        if lent := live.syncing.get(record.server):
            interval = (jsz.config or lent).sync_interval
            jsz.config = JetStreamConfig(sync_interval=interval, sync_always=lent.sync_always)
        is_starting = jsz.meta_cluster and not jsz.meta_cluster.leader
        for account, stream, group in _streams(record):
            key, copies = (account, stream.name, group.raft_group), copies_in(group.raft_group)
            members = sorted(holders[account, stream.name] | (hosts[key] & silent))
            members += [UNKNOWN_PEER] * ((copies or 0) - len(members))
            group.replicas = [] if is_starting else [Peer(name=name) for name in members if name != record.server]
            shown = {name: value for name, value in stream.config or () if value is not None}
            stream.config = StreamConfig.model_validate(live.configs.get(key, {}) | shown | {"num_replicas": copies})
            most_copies = max(most_copies, copies or 0)
    for record in records:
        if record.jsz and record.jsz.meta_cluster and most_copies > 1:
            record.jsz.meta_cluster.cluster_size = max(most_copies, len(records))


def _streams(record: ServerRecord) -> Iterator[tuple[str, Stream, Group]]:
    for account in record.jsz.account_details if record.jsz else ():
        for stream in account.stream_detail:
            yield account.name, stream, stream.cluster or Group()
