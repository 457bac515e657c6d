"""Series of prometheus-nats-exporter and nats-surveyor as server records, wherever their samples come from."""

import math
import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import NamedTuple

from acklake.capture.jetstream import validate
from acklake.capture.names import UNNAMED
from acklake.model.snapshot import Account, Group, Jsz, ServerRecord, Stream
from acklake.text.documents import Document

Labels = Mapping[str, str]

# By a metric's name without its prefix, which is a setting: its place in a stream or a consumer of a /jsz.
FIGURES = {
    "stream_first_seq": "state.first_seq",
    "stream_last_seq": "state.last_seq",
    "stream_total_messages": "state.messages",
    "stream_total_bytes": "state.bytes",
    "stream_subject_count": "state.num_subjects",
    "stream_limit_messages": "config.max_msgs",
    "stream_limit_bytes": "config.max_bytes",
    "consumer_delivered_stream_seq": "delivered.stream_seq",
    "consumer_delivered_consumer_seq": "delivered.consumer_seq",
    "consumer_ack_floor_stream_seq": "ack_floor.stream_seq",
    "consumer_ack_floor_consumer_seq": "ack_floor.consumer_seq",
    "consumer_num_ack_pending": "num_ack_pending",
    "consumer_num_pending": "num_pending",
}
NO_STREAM_SERIES = "start prometheus-nats-exporter with -jsz=all, or nats-surveyor with --jsz=all"
UNKNOWN_ACCOUNT = "unknown"
_RAFT_GROUP = re.compile(r"S-R(\d{1,2})([FM])-")


class Series(NamedTuple):
    """What a series measures. A change of leader starts a new series, which has the same `Series`."""

    server: str
    account: str
    stream: str
    consumer: str | None
    figure: str  # a key of FIGURES


class Sample(NamedTuple):
    series: Series
    labels: Labels
    value: float


@lru_cache(maxsize=1024)
def figure_of(metric: str) -> str | None:
    return next((figure for figure in FIGURES if f"_{metric}".endswith(f"_{figure}")), None)


def series_of(metric: str, labels: Labels) -> Series | None:
    """None for a series that says nothing of a replica or a consumer."""
    figure, stream = figure_of(metric), label(labels, "stream_name", "stream")
    consumer = label(labels, "consumer_name")
    if not (figure and stream) or figure.startswith("consumer_") != bool(consumer):
        return None
    account = label(labels, "account_name", "account") or UNKNOWN_ACCOUNT
    return Series(server_of(labels), account, stream, consumer, figure)


def server_of(labels: Labels) -> str:
    return label(labels, "server_name", "pod", "kubernetes_pod_name", "instance", "server_id") or UNNAMED


def server_records(samples: Iterable[Sample]) -> list[ServerRecord]:
    """Of one moment, in which each `Series` has one sample. They are partial, as series can be filtered or dropped."""
    servers: dict[str, dict[tuple[str, str], list[Sample]]] = {}
    for sample in samples:
        if math.isfinite(sample.value):
            server, account, stream, *_ = sample.series
            servers.setdefault(server, {}).setdefault((account, stream), []).append(sample)
    return [_record(server, streams) for server, streams in servers.items()]


def copies_in(raft_group: str | None) -> int | None:
    """How many replicas the group was made for."""
    return int(match[1]) if (match := _RAFT_GROUP.match(raft_group or "")) else None


def _record(server: str, streams: Mapping[tuple[str, str], list[Sample]]) -> ServerRecord:
    accounts: dict[str, Account] = {}
    for (name, _), samples in streams.items():
        account = accounts.setdefault(name, Account(name=name, id=label(samples[0].labels, "account_id")))
        account.stream_detail.append(_stream(samples))
    labels = next(iter(streams.values()))[0].labels
    cluster, leader = label(labels, "cluster_name", "cluster"), label(labels, "meta_leader")
    jsz = Jsz(
        server_id=label(labels, "server_id") or server,
        meta_cluster=Group(name=cluster, leader=leader) if leader else None,
        account_details=list(accounts.values()),
    )
    return ServerRecord(server=server, partial=True, jsz=jsz)


def _stream(samples: list[Sample]) -> Stream:
    labels = samples[0].labels
    raft_group = label(labels, "stream_raft_group", "raft_group")
    group = {"name": label(labels, "cluster_name", "cluster"), "leader": label(labels, "stream_leader")}
    stream: Document = {"name": samples[0].series.stream, "state": {}, "cluster": group | {"raft_group": raft_group}}
    if kind := _RAFT_GROUP.match(raft_group or ""):
        stream["config"] = {"storage": "file" if kind[2] == "F" else "memory"}
    consumers: dict[str, Document] = {}
    for series, labels, value in samples:
        owner = stream
        if name := series.consumer:
            owner = consumers.setdefault(name, {"name": name, "cluster": {"leader": label(labels, "consumer_leader")}})
        section, _, field = FIGURES[series.figure].rpartition(".")
        (owner.setdefault(section, {}) if section else owner)[field] = int(value)
    stream["state"]["num_deleted"] = _holes(stream["state"])
    return validate(Stream, stream | {"consumer_detail": list(consumers.values())})


def _holes(state: Mapping[str, int]) -> int | None:
    if not state.keys() >= {"first_seq", "last_seq", "messages"}:
        return None
    return max(state["last_seq"] - state["first_seq"] + 1 - state["messages"], 0) if state["messages"] else 0


def label(labels: Labels, *names: str) -> str | None:
    """Prometheus renames the exporter's label where it has one of the same name."""
    return next((labels[key] for name in names for key in (f"exported_{name}", name) if labels.get(key)), None)
