"""Reading a stream again within a capture, on real servers."""

import pytest

from acklake.capture.live import capture_cluster
from acklake.settings import Cluster
from tests.capture.evidence import records_of, streams_of
from tests.support.damage import MESSAGES, cut_a_block
from tests.support.nats_cluster import SYS_LOGIN, NatsCluster

pytestmark = pytest.mark.servers


def test_only_a_stream_whose_replicas_differ_is_read_again_in_both_ways(tmp_path):
    with NatsCluster(tmp_path) as cluster:
        for stream in ("JOBS", "SOUND"):
            cluster.create_stream(stream, retention="workqueue", max_bytes=127_000)
        cluster.publish("jobs.new", MESSAGES, size=50)
        cluster.wait_until_level("JOBS")
        lacks = cut_a_block(cluster, "n2", "JOBS")
        assert lacks > 0
        for way in (Cluster(urls=cluster.monitoring_urls), Cluster(urls=cluster.client_urls[:1], **SYS_LOGIN)):
            streams = {name: streams_of(record) for name, record in records_of(capture_cluster("lab", way)).items()}
            for name, held in (("n1", MESSAGES), ("n2", MESSAGES - lacks), ("n3", MESSAGES)):
                assert [(look.number, look.messages) for look in streams[name]["JOBS"].read_again] == [
                    (1, held),
                    (2, held),
                ]
                assert streams[name]["SOUND"].read_again is None
