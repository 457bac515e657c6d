import pytest

from acklake.capture.prometheus.series import Sample, Series, series_of, server_records
from tests.capture.evidence import streams_of

EXPORTER = {"cluster": "k8s", "exported_cluster": "lab", "stream_name": "S", "stream_raft_group": "S-R3M-a"}
SURVEYOR = {"cluster_name": "lab", "stream": "S", "raft_group": "S-R3M-a"}
SHARED = {"account": "AKEY", "account_name": "APP", "server_name": "n2", "stream_leader": "n1", "pod": "exporter-0"}


@pytest.mark.parametrize(("prefix", "labels"), [("jetstream", EXPORTER), ("nats", EXPORTER), ("nats", SURVEYOR)])
def test_series_become_a_replicas_figures(prefix, labels):
    values = {
        "stream_first_seq": 3,
        "stream_last_seq": 9,
        "stream_total_messages": 5,
        "stream_total_bytes": float("nan"),
    }
    of_stream, of_consumer = SHARED | labels, SHARED | labels | {"consumer_name": "c", "consumer_leader": "n3"}
    samples = [Sample(series_of(f"{prefix}_{name}", of_stream), of_stream, value) for name, value in values.items()]
    samples.append(Sample(series_of(f"{prefix}_consumer_ack_floor_stream_seq", of_consumer), of_consumer, 4))

    (record,) = server_records(samples)

    stream = streams_of(record)["S"]
    assert (record.server, record.partial, record.jsz.account_details[0].name) == ("n2", True, "APP")
    assert stream.state.model_dump(exclude_none=True) == {
        "first_seq": 3,
        "last_seq": 9,
        "messages": 5,
        "num_deleted": 2,
    }
    assert (stream.cluster.name, stream.cluster.leader, stream.config.storage) == ("lab", "n1", "memory")
    assert [(each.name, each.ack_floor.stream_seq, each.cluster.leader) for each in stream.consumer_detail] == [
        ("c", 4, "n3")
    ]


def test_a_new_leader_is_the_same_series_and_other_metrics_are_none():
    series = Series("n2", "APP", "S", None, "stream_last_seq")
    assert series_of("nats_stream_last_seq", SHARED | SURVEYOR | {"stream_leader": "n3"}) == series
    assert series_of("nats_upstream_last_seq", SHARED | SURVEYOR) is None
    assert series_of("nats_stream_last_seq", SHARED) is None
