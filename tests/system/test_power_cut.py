"""The watcher at its shipped settings, through a real power cut that new writes cover."""

import pytest

from acklake.drill.lab.disks import require_disks
from acklake.errors import AcklakeError
from tests.support.power_cuts import (
    PER_SECOND,
    STREAMS,
    Publishers,
    cluster_on_disks,
    create_streams,
    truth_of,
    wrongly_named,
)
from tests.support.watching import Watch, judge_lake, settings_for

pytestmark = pytest.mark.system


def test_every_kind_of_stream_is_proven_to_have_lost_acks(tmp_path):
    try:
        require_disks()
    except AcklakeError as error:
        pytest.skip(str(error))
    with cluster_on_disks(tmp_path / "servers") as (cluster, cut_power):
        create_streams(cluster)
        with (
            Publishers(cluster, STREAMS) as publishers,
            Watch(tmp_path, settings=settings_for(cluster.monitoring_urls)) as watch,
        ):
            for disk in cluster.disks.values():
                disk.sync()
            publishers.wait_for_acks(6 * PER_SECOND)
            cut_power(*cluster.nodes)
            acked = {stream: len(acks) for stream, acks in publishers.acks.items()}
            cluster.start(*cluster.nodes, wait=False)
            publishers.wait_for_acks(8 * PER_SECOND)
            watch.wait_for_captures(1, urgent=True)
            watch.stop()
        truth = truth_of(cluster, publishers, acked)

    findings = judge_lake(watch.lake).of("sequence_regression")
    lost = {stream for stream in STREAMS if truth[stream]["lost"]}
    assert lost
    assert {row["stream"] for row in findings if row["certainty"] == "proven"} == lost
    assert [row["summary"] for row in findings if wrongly_named(row, truth[row["stream"]])] == []
