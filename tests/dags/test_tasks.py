"""The tasks that need no Spark, asked as the DAGs ask them."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import pytest

from acklake.facts.flatten import WATCHED_FILE
from acklake.lake import raw
from acklake.lake.state import all_state
from acklake.pipeline.tasks.answers import answer
from tests.support.lakes import storage_of, write_run
from tests.support.nats_cluster import NatsCluster
from tests.support.processes import free_port, wait_for
from tests.support.watching import captures_in, lines_of


def ask(task, *arguments, **connections):
    return json.loads(json.dumps(answer({"task": task, "arguments": arguments, "connections": connections})))


def captures_of(cluster):
    return [capture for capture in captures_in("lake") if capture.cluster == cluster]


@pytest.fixture
def silent_cluster():
    Path("acklake.toml").write_text(f'clusters.prod.urls = ["http://127.0.0.1:{free_port()}"]\n')


@pytest.fixture
def start_shift():
    """As beside an Airflow in another Python. The reply goes to reply.json."""
    processes = []

    def start(pace_s):
        process = subprocess.Popen(
            [sys.executable, "-m", "acklake.pipeline.tasks", "reply.json"], stdin=subprocess.PIPE
        )
        processes.append(process)
        with process.stdin as pipe:
            pipe.write(json.dumps({"task": "watch", "arguments": [600, pace_s], "connections": {}}).encode())
        return process

    yield start
    for process in processes:
        process.kill()
        process.wait()


def test_captures_and_runs_land_and_a_failure_is_put_in_words():
    Path("acklake.toml").write_text('clusters.prod = {}\nconnections.clusters.prod = "nats"')
    port = free_port()
    nats = dict.fromkeys(["schema", "login", "password", "extra"]) | {"extra_dejson": {}}
    nats |= {"conn_type": "http", "host": "127.0.0.1", "port": port}
    for file in write_run("store").iterdir():
        os.utime(file, (0, 0))  # long since copied

    capture_id = ask("collect", "prod", False, nats=nats)["result"]

    assert raw.inbox(storage_of("lake")) == [capture_id]
    assert [ask("sweep", "store"), ask("sweep", "store")] == [{"result": 1}, {"result": 0}]
    assert ask("maintain")["result"]["expired_rows"] == 0
    assert ask("report") == {"result": None}
    assert "There is no folder" in ask("sweep", "missing")["failure"]
    assert "cannot give the connection nats" in ask("collect", "prod", False)["failure"]


@pytest.mark.servers
def test_shifts_overlap_and_then_only_the_newer_one_watches(start_shift, tmp_path):
    with NatsCluster(tmp_path / "nats", nodes=1) as cluster:
        Path("acklake.toml").write_text(f"clusters.prod.urls = {json.dumps(cluster.monitoring_urls)}")
        first = start_shift(300)
        wait_for(lambda: ask("wait", 0)["result"], "the first capture")
        wait_for(lambda: len(all_state(storage_of("lake"), "shifts")) == 2, "the first shift to hold its post")
        second = start_shift(300)
        assert (first.wait(120), json.loads(Path("reply.json").read_text())) == (0, {"result": None})
        assert second.poll() is None

        second.send_signal(signal.SIGTERM)
        second.wait(120)

    assert json.loads(Path("reply.json").read_text())["retry"]
    _, taking_over, leaving, last = (lines_of(capture, WATCHED_FILE) for capture in captures_of("prod"))
    assert (taking_over or last)[0]["from_at"] < leaving[-1]["to_at"]


def test_a_hung_or_broken_cluster_holds_up_no_other_and_the_schedule_sets_the_pace(start_shift):
    with socket.create_server(("127.0.0.1", 0)) as hanging:
        Path("acklake.toml").write_text(f"""
            clusters.hung = {{ urls = ["http://127.0.0.1:{hanging.getsockname()[1]}"], timeout_s = 300 }}
            clusters.broken = {{}}
            clusters.prod.urls = ["http://127.0.0.1:{free_port()}"]
            connections.clusters.broken = "missing"
        """)
        start_shift(1)
        wait_for(lambda: len(captures_of("prod")) >= 3, "captures at the schedule's pace")
        assert captures_of("hung") == []
        assert ask("collect", "prod", False) == {"result": None}
        assert "missing" in ask("collect", "broken", False)["failure"]


@pytest.mark.usefixtures("silent_cluster")
def test_a_scheduled_capture_stands_in_only_for_a_watcher_that_is_overdue(monkeypatch):
    assert ask("watch", 1, 300) == {"result": None}
    assert ask("collect", "prod", False) == {"result": None}
    assert ask("collect", "prod", True)["result"]

    now = time.time()
    for hours in (1, -1):
        monkeypatch.setattr("acklake.pipeline.tasks.shifts.time", SimpleNamespace(time=lambda h=hours: now + h * 3600))
        assert ask("collect", "prod", False)["result"]


@pytest.mark.usefixtures("silent_cluster")
def test_a_capture_starts_processing_once():
    assert ask("wait", 0) == {"result": 0}
    ask("collect", "prod", False)
    assert ask("wait", 0) == {"result": 0}

    with ThreadPoolExecutor() as threads:
        waiting = threads.submit(ask, "wait", 90)
        raw.put_in_inbox(storage_of("lake"), "by-a-watcher")
    assert (waiting.result(), ask("wait", 0)) == ({"result": 1}, {"result": 0})
