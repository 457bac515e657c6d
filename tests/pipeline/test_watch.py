"""`acklake watch` as a process, on real servers. A disk that is put back to an earlier copy stands for a power cut."""

import gzip
import json
import shutil
from pathlib import Path

import pytest

from acklake.capture.probes.canary import ACKS_PER_CAPTURE
from acklake.facts.flatten import EVENTS_FILE, TIPS_FILE, WATCHED_FILE
from acklake.lake.raw import land
from tests.capture.probes.support import LOGIN, probed_cluster, restore_disks, save_disks
from tests.support.command import run_command
from tests.support.flight import Flight
from tests.support.judging import judge_captures
from tests.support.lakes import storage_of, tables_of
from tests.support.nats_cluster import SYS_LOGIN
from tests.support.processes import free_port, kill, wait_for
from tests.support.watching import Watch, captures_in, judge_lake, lines_of, settings_for

OFTEN = "[watch]\ncapture_every_s = 2\n"


@pytest.fixture
def server(tmp_path):
    with probed_cluster(tmp_path, nodes=1) as cluster:
        cluster.create_stream("ORDERS", allow_direct=True)
        cluster.publish("orders.new", 10)
        yield cluster


def wait_until_saved(folder, last_seq):
    def saved():
        (file,) = Path(folder).rglob("tips/*.json.gz")
        (trail,) = [
            each for each in json.loads(gzip.decompress(file.read_bytes()))["trails"] if each["stream"] == "ORDERS"
        ]
        return all(looks[-1]["end"][3] == last_seq for looks in trail["looks"].values())

    wait_for(saved, f"the tip at {last_seq} under {folder}")


def losses(lake):
    rows = [row for row in judge_lake(lake).incidents if row["rule"] == "sequence_regression"]
    return [(row["stream"], row["from_seq"], row["to_seq"], row["certainty"]) for row in rows]


def rows_of(lake, file):
    return [row for capture in captures_in(lake) for row in lines_of(capture, file)]


@pytest.mark.servers
def test_a_watcher_on_another_machine_goes_on_from_the_saved_tips_and_anchors_them(server, tmp_path):
    settings = settings_for(server.monitoring_urls, probe=LOGIN | {"urls": server.client_urls})
    with Watch(tmp_path, settings=settings) as first:
        server.stop("n1")
        save_disks(server)
        server.start("n1")
        server.publish("orders.new", 20)
        wait_until_saved(first.lake, 30)
        kill(first.process)
    server.kill("n1")
    restore_disks(server)
    server.start("n1")
    server.publish("orders.new", 100)

    with Watch(tmp_path, settings=settings, machine="elsewhere") as second:
        second.stop()

    assert losses(second.lake) == [("ORDERS", 11, 30, "proven")]
    spans = [span for span in rows_of(second.lake, WATCHED_FILE) if span["what"] == "tips"]
    restart = rows_of(second.lake, EVENTS_FILE)[-1]
    assert not any(span["from_at"] < restart["at"] <= span["to_at"] for span in spans)


@pytest.mark.servers
def test_two_watchers_make_one_incident_though_the_lake_is_away(server, tmp_path):
    server.stop("n1")
    save_disks(server)
    server.start("n1")
    settings, lake = settings_for(server.monitoring_urls), tmp_path / "lake"
    with Watch(tmp_path, settings=settings) as one, Watch(tmp_path, settings=settings, machine="other") as other:
        shutil.move(lake, tmp_path / "away")
        lake.touch()
        server.publish("orders.new", 20)
        for watch in (one, other):
            wait_until_saved(watch.home, 30)
        server.kill("n1")
        restore_disks(server)
        server.start("n1")
        for watch in (one, other):
            wait_for(lambda watch=watch: list(watch.home.rglob("spool/*.urgent")), "an urgent capture in the spool")
        server.publish("orders.new", 100)
        lake.unlink()
        shutil.move(tmp_path / "away", lake)
        for watch in (one, other):
            watch.wait_for_captures(1, urgent=True)
            watch.stop()
    assert losses(lake) == [("ORDERS", 11, 30, "proven")]


@pytest.mark.servers
def test_a_delete_is_critical_only_if_nobody_asked_and_the_canary_writes_between_captures(server, tmp_path):
    def has_listened():
        spans = [span for span in rows_of(watch.lake, WATCHED_FILE) if span["what"] == "requests"]
        return len(spans) > 1

    def vanished():
        return {
            row["stream"]: row["severity"] for row in judge_lake(watch.lake).of("stream_vanished", alarms_only=False)
        }

    def canaries():
        return server.api("STREAM.INFO.ACKLAKE_CANARY")["state"]["messages"]

    server.create_stream("SCRATCH")
    probe = LOGIN | {"urls": server.client_urls, "canary": True}
    with Watch(tmp_path, settings=OFTEN + settings_for(server.monitoring_urls, probe=probe)) as watch:
        wait_for(has_listened, "the watcher to listen")
        server.api("STREAM.DELETE.SCRATCH")
        assert wait_for(vanished, "the delete") == {"SCRATCH": "info"}
        wait_for(lambda: canaries() > ACKS_PER_CAPTURE * (len(watch.landed) + 1), "more canaries than captures write")
        server.api("ACCOUNT.PURGE.APP", **SYS_LOGIN)  # which the account does not hear
        assert wait_for(lambda: vanished().get("ORDERS"), "the purge") == "critical"
    (asked,) = rows_of(watch.lake, EVENTS_FILE)
    assert (asked["kind"], asked["stream"], asked["user"]) == ("delete_requested", "SCRATCH", "app")


@pytest.mark.servers
def test_an_orderly_stop_that_the_system_account_hears_leaves_no_doubt(tmp_path):
    with probed_cluster(tmp_path) as cluster:
        host = cluster.create_stream("ORDERS", num_replicas=1)["cluster"]["leader"]
        cluster.publish("orders.new", 10)
        with Watch(tmp_path, settings=OFTEN + settings_for(cluster.client_urls, **SYS_LOGIN)) as watch:
            wait_for(lambda: "stops" in {span["what"] for span in rows_of(watch.lake, WATCHED_FILE)}, "a listener")
            cluster.stop(host)
            cluster.start(host)
            watch.wait_for_captures(1, urgent=True)
            watch.stop()
    assert sorted((row["kind"], row["server"]) for row in rows_of(watch.lake, EVENTS_FILE)) == [
        ("clean_stop", host),
        ("start", host),
    ]

    def doubts(*left_out):
        captures = captures_in(watch.lake)
        for capture in captures:
            for file in left_out:
                capture.files.pop(file, None)
        return judge_captures(captures)["lab"].of("unverified_restart", alarms_only=False)

    # Either is enough.
    assert not doubts(TIPS_FILE)
    assert not doubts(EVENTS_FILE)
    assert doubts(TIPS_FILE, EVENTS_FILE)


def test_it_fails_if_no_server_ever_answers():
    url = f"http://127.0.0.1:{free_port()}"
    assert (
        "No server of prod answered in 1s" in run_command("watch", url, "--cluster", "prod", "--for", "1s", code=3).err
    )


def test_spark_and_a_rebuild_find_what_the_rules_find(acklake):
    captures = Flight("lab", "write 5; sync; write 5; cut; wait 3; start; elect n1; wait 2; write 9").captures
    for capture in captures:
        land(storage_of("lake"), capture)
    acklake("run", code=None)
    tables = tables_of("lake")
    acklake("rebuild", code=None)
    assert tables_of("lake") == tables
    expected = judge_captures(captures)["lab"].findings
    assert sorted(row["summary"] for row in tables["findings"]) == sorted(row["summary"] for row in expected)
    assert "sequence_regression" in {row["rule"] for row in expected}
