"""The watcher at its shipped settings, through a real power cut that new writes cover."""

import json
from types import SimpleNamespace

import pytest

from acklake.drill.lab.disks import require_disks
from acklake.errors import AcklakeError
from tests.support.command import run_command, sql
from tests.support.exports import names_in
from tests.support.lakes import copy_lake
from tests.support.ledgers import write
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


@pytest.fixture(scope="module")
def power_cut(tmp_path_factory):
    tmp_path = tmp_path_factory.mktemp("power-cut")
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
    return SimpleNamespace(lake=watch.lake, truth=truth, publishers=publishers, acked=acked)


@pytest.fixture(scope="module")
def judged(power_cut, acklake, tmp_path_factory):
    lake = copy_lake(power_cut.lake, tmp_path_factory.mktemp("judged") / "lake")
    acklake("run", "--lake", lake)
    return lake, {row["stream"]: row for row in sql(lake, "FROM open_incidents WHERE rule = 'sequence_regression'")}


def test_every_kind_of_stream_is_proven_to_have_lost_acks(power_cut):
    truth = power_cut.truth
    findings = judge_lake(power_cut.lake).of("sequence_regression")
    lost = {stream for stream in STREAMS if truth[stream]["lost"]}
    assert lost
    assert {row["stream"] for row in findings if row["certainty"] == "proven"} == lost
    assert [row["summary"] for row in findings if wrongly_named(row, truth[row["stream"]])] == []


@pytest.mark.parametrize("clock_ahead_s", [0, 20, -20])
def test_the_resend_list_is_what_the_clients_lost(power_cut, judged, clock_ahead_s):
    (lake, incidents), publishers = judged, power_cut.publishers
    ledger = write([line | {"time": line["time"] + clock_ahead_s} for line in publishers.ledger])
    assert incidents
    for stream, incident in incidents.items():
        lost, earlier = set(power_cut.truth[stream]["lost"]), publishers.acks[stream][: power_cut.acked[stream]]
        lines = run_command("resend", incident["incident_id"], ledger, "--lake", lake, "--format", "json").json
        assert [json.loads(line["text"])["msg_id"] for line in lines] == [f"m{n}" for seq, n in earlier if seq in lost]
        assert {line["fate"] for line in lines} == {"lost"}
        assert {line["consumed"] != "no-consumer" for line in lines} == {stream == "QUEUE"}


def test_the_masked_export_gives_the_same_finding_with_no_name_in_it(power_cut, judged):
    lake, incidents = judged
    incident = incidents["PLAIN"]
    run_command("export", incident["incident_id"], "--mask", "--out", "masked.zip", "--lake", lake)
    findings = run_command("check", "masked.zip", "--format", "json", code=2).json["findings"]
    figures = (
        "rule",
        "severity",
        "certainty",
        "from_seq",
        "to_seq",
        "messages",
        "opened_at",
        "window_from",
        "window_to",
    )
    assert [incident[name] for name in figures] in [[finding[name] for name in figures] for finding in findings]
    names = {"lab", "n1", "n2", "n3", "APP", "OTHER", "worker", *STREAMS, "127.0.0.1"}
    assert not names_in("masked.zip", names)
    run_command("export", incident["incident_id"], "--out", "plain.zip", "--lake", lake)
    assert names_in("plain.zip", names) >= {"lab", "n1", "APP", "worker", "PLAIN", "127.0.0.1"}
