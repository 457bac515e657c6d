"""`collect` and `doctor` on a real cluster of which some servers hang, talk nonsense or have the wrong time."""

import json
import socket
import threading
from contextlib import contextmanager
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from acklake.lake import raw
from tests.support.command import run_command, sql
from tests.support.lakes import storage_of
from tests.support.mailpit import Mailpit
from tests.support.nats_cluster import NatsCluster
from tests.support.processes import free_port

pytestmark = pytest.mark.servers


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with NatsCluster(tmp_path_factory.mktemp("nats")) as running:
        running.create_stream("ORDERS")
        running.publish("orders.new", 10)
        running.wait_until_level("ORDERS")
        yield running


@contextmanager
def answering(reply):
    """The URL of a monitoring port that answers each path with `reply(path)`."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(reply(self.path.lstrip("/")))

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def with_clock(cluster, node, year):
    """The real server's replies, with the readings of its clock in another year."""

    def reply(path):
        fields = cluster.monitor(node, path)
        moved = {name: f"{year}-01-01{fields[name][10:]}" for name in ("now", "start") if name in fields}
        return json.dumps(fields | moved).encode()

    return answering(reply)


def configure(more="", **clusters):
    lines = [f"clusters.{name} = {{ urls = {json.dumps(urls)}, timeout_s = 5 }}" for name, urls in clusters.items()]
    Path("acklake.toml").write_text("\n".join([*lines, more]))


def test_servers_that_hang_or_answer_garbage_are_recorded_and_cost_no_other_capture(cluster):
    with socket.create_server(("127.0.0.1", 0)) as hanging, answering(lambda _: b'{"now": \xff<html>') as garbage:
        hangs = f"http://127.0.0.1:{hanging.getsockname()[1]}"
        configure(dead=[hangs], mixed=[cluster.monitoring_url("n1"), hangs, garbage], sound=cluster.monitoring_urls)
        outcome = run_command("collect", code=3)

    assert "No server of dead answered" in outcome.err
    assert "mixed: 1 of 3 servers answered" in outcome.out
    assert "sound: 3 of 3 servers answered" in outcome.out
    assert len(raw.inbox(storage_of("lake"))) == 3


@pytest.mark.system
def test_a_servers_wrong_clock_neither_reorders_captures_nor_raises_an_alarm(acklake, cluster):
    with with_clock(cluster, "n2", 2001) as behind, with_clock(cluster, "n3", 2099) as ahead:
        configure(prod=[cluster.monitoring_url("n1"), behind, ahead])
        taken = []
        for _ in range(3):
            cluster.publish("orders.new", 10)
            taken += acklake("collect", "--format", "json").json
        assert "n2 by -" in acklake("doctor").out

    acklake("run")

    judged = sql("lake", "FROM captures ORDER BY captured_at")
    assert [row["capture_id"] for row in judged] == [capture["capture_id"] for capture in taken]
    assert 2001 < datetime.fromisoformat(judged[0]["captured_at"]).year <= datetime.now(UTC).year
    assert {row["rule"] for row in sql("lake", "FROM incidents")} <= {"fsync_exposure", "known_bug"}
    assert {row["compared"] for row in sql("lake", "FROM stream_health")} == {True}


def test_doctor_passes_a_sound_deployment_and_leaves_nothing_behind(cluster, on_s3, tmp_path, monkeypatch):
    budgets = 'budgets = [{cluster = "prod-*", max_messages = 1}, {cluster = "prod*", max_messages = 1}]'
    configure(budgets, prod=cluster.monitoring_urls)
    with Mailpit(tmp_path / "mail") as mailpit:
        monkeypatch.setenv("ACKLAKE_MAIL", json.dumps(mailpit.settings()))
        found = run_command("doctor", "--lake", on_s3, "--format", "json").json
        assert mailpit.messages() == []

    assert {"java", "jars", "lake", "cluster prod", "mail"} <= {check["subject"] for check in found if check["ok"]}
    details = [check["detail"] for check in found]
    assert "in budgets, routes and mail.clusters, prod-* matches no configured cluster" in details
    assert storage_of(on_s3).keys("") == []


def test_doctor_names_every_fault_with_its_fix(cluster, on_s3, tmp_path, monkeypatch):
    closed = free_port()
    configure(
        f"""
        lake = "s3://no-such-bucket/lake"
        spark = {{ master = "spark://127.0.0.1:{closed}", jars = "." }}
        mail = {{ host = "127.0.0.1", port = {closed}, to = ["sre@example.com"] }}
        """,
        prod=[cluster.monitoring_url("n1"), f"http://127.0.0.1:{closed}"],
    )
    monkeypatch.setenv("JAVA_HOME", str(tmp_path))
    monkeypatch.delenv("ACKLAKE_SPARK_JARS", raising=False)

    found = run_command("doctor", "--format", "json", code=3).json

    faults = {check["subject"]: check["detail"] for check in found if not check["ok"]}
    assert "Install Java" in faults.pop("java")
    assert "unset spark.jars" in faults.pop("jars")
    assert "correct spark.master" in faults.pop("spark")
    assert "does not exist" in faults.pop("lake")
    assert "2 of 3 servers did not answer" in faults.pop("cluster prod")
    assert list(faults) == ["mail"]
