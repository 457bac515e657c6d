"""A real three-node cluster into a real S3 server, Delta, the suites and the report."""

from pathlib import Path

import pytest
from deltalake import DeltaTable

from acklake.lake.schemas import schemas
from acklake.lake.storage.location import open_storage
from acklake.settings import load_settings
from tests.support.command import sql
from tests.support.damage import cut_a_block, fill_blocks, wait_for_copies
from tests.support.nats_cluster import NatsCluster
from tests.support.operator import Operator


@pytest.fixture
def cluster(tmp_path, s3, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", s3.endpoint)
    with NatsCluster(tmp_path / "nats") as cluster:
        fill_blocks(cluster, "ORDERS")
        yield cluster


def failed_suites(lake):
    return {row["suite"] for row in sql(lake, "SELECT suite FROM latest_validations WHERE NOT success")}


def versions(lake):
    """Of every table, as another reader of Delta finds them."""
    options = open_storage(load_settings(lake=lake)).delta_options()
    return {name: DeltaTable(f"{lake}/tables/{name}", storage_options=options).version() for name in schemas()}


def test_a_cut_block_is_found_blamed_reported_and_repaired(acklake, s3, cluster):
    lake = s3.new_lake()
    collect = ("collect", *cluster.monitoring_urls, "--lake", lake)
    acklake(*collect)
    lacking = cut_a_block(cluster, "n2", "ORDERS")
    acklake(*collect)
    acklake(*collect)

    acklake("run", "--lake", lake, "--fail-on", "critical", code=2)

    assert lacking > 0
    assert sql(lake, "SELECT rule, servers, messages, certainty FROM findings WHERE severity = 'critical'") == [
        {"rule": "replica_divergence", "servers": ["n2"], "messages": lacking, "certainty": "proven"}
    ]
    assert failed_suites(lake) == {"divergence", "exposure"}
    acklake("report", "--lake", lake, "--out", "report.html")
    (incident,) = sql(lake, "SELECT * FROM open_incidents WHERE rule = 'replica_divergence'")
    assert incident["summary"].startswith("ORDERS on n2 lacks")
    assert incident["summary"] in Path("report.html").read_text()

    explanation = acklake("explain", incident["incident_id"], "--lake", lake, "--format", "json").json
    assert "n2 restarted" in [event["what"] for event in explanation["events"]]
    Operator(cluster).follow(explanation["advice"]["repair"])
    wait_for_copies(cluster, "ORDERS", 3)
    acklake(*collect)
    acklake("run", "--lake", lake, "--fail-on", "critical")
    assert failed_suites(lake) == {"exposure"}
    assert sql(lake, "SELECT DISTINCT messages FROM replica_sequences JOIN latest_captures USING (capture_id)") == [
        {"messages": 1100}
    ]


def test_without_damage_only_exposure_fails_and_a_second_run_changes_no_table(acklake, s3, cluster):
    lake = s3.new_lake()
    collect = ("collect", *cluster.monitoring_urls, "--lake", lake)
    acklake(*collect)
    cluster.stop("n2")
    cluster.start("n2")
    wait_for_copies(cluster, "ORDERS", 3)
    acklake(*collect)
    acklake(*collect)

    assert acklake("run", "--lake", lake, "--format", "json").json["verdict"] == "warning"

    assert failed_suites(lake) == {"exposure"}
    suites = {row["suite"] for row in sql(lake, "SELECT suite FROM validations")}
    assert suites == {"loss", "divergence", "consumers", "exposure", "coverage", "contracts"}
    assert len(sql(lake, "SELECT * FROM replica_sequences")) == 9
    before = versions(lake)
    acklake("run", "--lake", lake)
    assert versions(lake) == before


def test_when_collection_stops_the_verdict_is_unknown(acklake, s3, cluster, monkeypatch):
    monkeypatch.setenv("ACKLAKE_LAKE", s3.new_lake())
    acklake("collect", *cluster.monitoring_urls)
    for node in cluster.nodes:
        cluster.kill(node)
    outage = acklake("collect", *cluster.monitoring_urls, code=3)
    assert outage.err.startswith("acklake: No server of lab answered")

    state = acklake("run", "--format", "json").json
    assert (state["verdict"], state["clusters"][0]["doubt"]) == ("unknown", "none of its servers answered")
    monkeypatch.setenv("ACKLAKE_STALE_AFTER_S", "0.001")
    assert "collection or processing has stopped" in acklake("status", "--fail-on", "critical", code=3).out
