"""`acklake check`, on live servers and on files."""

import json
import os
import shutil
import subprocess
import sys
import tarfile

import pytest

from acklake.errors import AcklakeError
from tests.quality.support import expect, write_suite
from tests.support.command import run_command
from tests.support.damage import cut_a_block, fill_blocks
from tests.support.nats_cluster import NatsCluster
from tests.support.processes import ROOT, free_port


@pytest.fixture(autouse=True)
def _no_java(monkeypatch):
    def refuse(*_, **__):
        raise AcklakeError("Spark needs Java.")

    monkeypatch.setattr("acklake.lake.spark.session.start_spark", refuse)


@pytest.mark.servers
def test_a_live_cluster_is_judged_with_no_java_and_no_lake(tmp_path):
    work, cache = tmp_path / "work", tmp_path / "cache"
    work.mkdir()
    with NatsCluster(tmp_path / "nats") as cluster:
        fill_blocks(cluster, "ORDERS")
        lacking = cut_a_block(cluster, "n3", "ORDERS")
        command = [sys.executable, "-m", "acklake", "check", *cluster.monitoring_urls, "--format", "json"]
        environment = os.environ | {"PATH": str(work), "ACKLAKE_CACHE": str(cache)}
        environment.pop("JAVA_HOME", None)
        done = subprocess.run(command, cwd=work, env=environment, capture_output=True, text=True, check=False)

    assert (done.returncode, done.stderr) == (2, "")
    result = json.loads(done.stdout)
    assert result["verdict"] == "critical"
    worst = result["findings"][0]
    assert (worst["rule"], worst["servers"], worst["messages"]) == ("replica_divergence", ["n3"], lacking)
    assert [(row["server"], row["answered"]) for row in result["servers"]] == [(node, True) for node in cluster.nodes]
    assert not cache.exists()
    assert list(work.iterdir()) == []


def test_a_cluster_that_syncs_always_and_is_sound_is_ok(corpus):
    outcome = run_command("check", corpus / "healed-g-power-loss-sync-always-2.15.1")
    assert outcome.out.splitlines()[0] == "OK: 3 of 3 servers seen"


def test_it_works_with_no_meta_leader_and_a_cut_off_file_is_a_silent_server(corpus, tmp_path):
    case = shutil.copytree(corpus / "fault-f-no-meta-leader-2.12.1", tmp_path / "case")
    os.truncate(case / "03" / "n2.jsz.json", 500)
    outcome = run_command("check", case, code=1)
    assert "JOBS has no leader" in outcome.out
    assert "2 of 3 servers seen" in outcome.out
    assert "n2.jsz.json" in outcome.err


def test_store_files_and_a_paste_need_no_java():
    with tarfile.open(ROOT / "tests" / "data" / "stores.tar.xz") as archive:
        archive.extractall(members=[each for each in archive if "bit-flip-2.12.1/n" in each.name], filter="data")
    findings = run_command("check", "stores/bit-flip-2.12.1", "--format", "json", code=2).json["findings"]
    assert "corrupt_record" in [row["rule"] for row in findings]

    paste = ROOT / "tests" / "data" / "stream-info-natscli-0.0.35.txt"
    result = run_command("check", paste, "--format", "json", code=None).json
    assert (result["doubts"], any(row["answered"] for row in result["servers"])) == ([], True)


def test_nothing_seen_is_unknown():
    url = f"http://127.0.0.1:{free_port()}"
    result = run_command("check", url, "--interval", "0", "--format", "json", code=3).json
    assert result["verdict"] == "unknown"
    assert [row["rule"] for row in result["findings"]] == ["unobserved"]
    assert url in result["findings"][0]["summary"]


def test_a_users_column_expectation_needs_no_java_and_one_in_sql_says_that_it_does(corpus):
    command = ("check", corpus / "healed-g-power-loss-sync-always-2.15.1", "--suites", "suites")
    write_suite("mine", expect("values_to_be_between", column="replicas_seen", min_value=5), table="stream_health")
    (failed,) = run_command(*command, "--format", "json", code=2).json["failed_expectations"]
    assert [each["stream"] for each in failed["streams"]] == ["PAYMENTS"]
    assert f"The suite mine fails for {failed['cluster']} / " in run_command(*command, code=2).out

    query = {"unexpected_rows_query": "SELECT * FROM {batch}"}
    write_suite("mine", {"type": "unexpected_rows_expectation", "kwargs": query})
    assert "Spark needs Java" in run_command(*command, code=3).out
