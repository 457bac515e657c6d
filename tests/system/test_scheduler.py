"""The deployment of `make stack`: the real scheduler, against real NATS, S3 and mail servers."""

import os
import socket
from collections import Counter
from contextlib import suppress

import psutil
import pytest

from acklake.drill.lab.disks import require_disks
from acklake.errors import AcklakeError
from acklake.facts.flatten import TIPS_FILE
from infra.stack import LAKE, running_stack
from tests.support.command import sql
from tests.support.lakes import storage_of, write_run
from tests.support.power_cuts import PER_SECOND, Publishers, cluster_on_disks
from tests.support.processes import wait_for

pytestmark = pytest.mark.system

PATIENCE_S = 1200


def finished(airflow, dag):
    """The DAG's runs, once there are some and none is under way."""

    def runs():
        found = airflow.runs(dag)
        return all(state in ("success", "failed") for _, state in found) and found

    return wait_for(runs, f"{dag} to finish", PATIENCE_S)


def test_a_covered_power_cut_becomes_a_mail_with_no_manual_step(tmp_path, monkeypatch):
    try:
        require_disks()
    except AcklakeError as error:
        pytest.skip(str(error))
    others = set(psutil.Process().children(recursive=True))
    with socket.create_server(("127.0.0.1", 0)) as hanging, cluster_on_disks(tmp_path / "nats") as (cluster, cut_power):
        dead = f'[clusters.dead]\nurls = ["http://127.0.0.1:{hanging.getsockname()[1]}"]\n'
        with running_stack(tmp_path / "stack", cluster, dead) as stack:
            monkeypatch.setenv("ACKLAKE_S3_ENDPOINT", stack.s3.endpoint)
            watching_begins(stack)
            the_loss_is_told(stack, lose_acks(stack, cut_power))
            maintenance_runs(stack)
            a_broken_pipeline_tells_someone(stack)
            servers = set(psutil.Process().children(recursive=True)) - others
            assert listening_addresses(servers) == {"127.0.0.1"}
    wait_for(lambda: not any(map(is_alive, servers)), "every server to stop")


def watching_begins(stack):
    airflow = stack.airflow
    stack.nats.create_stream("ORDERS")
    for file in write_run(stack.runs).iterdir():
        os.utime(file, (0, 0))  # long since copied
    for dag in ("acklake_watch", "acklake_sweep"):
        airflow.switch(dag, on=True)
    wait_for(lambda: len(storage_of(LAKE).keys("state/shifts")) == 4, "both clusters to be watched", PATIENCE_S)

    airflow.switch("acklake_snapshots", on=True)
    finished(airflow, "acklake_snapshots")
    assert set(airflow.query("SELECT state FROM task_instance WHERE task_id = 'collect'")) == {("skipped",)}
    finished(airflow, "acklake_sweep")
    for dag in ("acklake_snapshots", "acklake_sweep"):
        airflow.switch(dag, on=False)


def lose_acks(stack, cut_power):
    """The sequences that were acknowledged twice."""
    cluster = stack.nats
    with Publishers(cluster, ["ORDERS"]) as publishers:
        for disk in cluster.disks.values():
            disk.sync()
        publishers.wait_for_acks(5 * PER_SECOND)
        cut_power(*cluster.nodes)
        acked = len(publishers.acks["ORDERS"])
        cluster.start(*cluster.nodes, wait=False)
        publishers.wait_for_acks(acked + 1, seconds=120)
    return {seq for seq, times in Counter(seq for seq, _ in publishers.acks["ORDERS"]).items() if times > 1}


def the_loss_is_told(stack, lost):
    """Processing is switched on only now, which saves the runs that would find nothing."""
    airflow = stack.airflow

    def urgent_captures():
        return sum(key.endswith(TIPS_FILE) for key in storage_of(LAKE).keys("raw"))

    landed = wait_for(urgent_captures, "the urgent capture", PATIENCE_S)
    airflow.end("acklake_watch")
    with suppress(TimeoutError):  # Airflow may kill it first
        wait_for(lambda: urgent_captures() > landed, "its last capture, which would need another run", 20)
    for dag in ("acklake_processing", "acklake_inbox"):
        airflow.switch(dag, on=True)
    told = "SELECT 1 FROM asset_event WHERE source_dag_id = 'acklake_inbox'"
    wait_for(lambda: airflow.query(told), "the news of it", PATIENCE_S)
    airflow.end("acklake_inbox")

    wait_for(lambda: ("asset_triggered", "success") in airflow.runs("acklake_processing"), "a trigger", PATIENCE_S)
    assert {state for _, state in finished(airflow, "acklake_processing")} == {"success"}
    (incident,) = sql(LAKE, "FROM open_incidents WHERE rule = 'sequence_regression'")
    assert (incident["cluster"], incident["stream"], incident["certainty"]) == ("local", "ORDERS", "proven")
    assert {incident["from_seq"], incident["to_seq"]} <= lost
    assert any(incident["incident_id"] in message.get_body().get_content() for message in stack.mail.messages())
    assert sql(LAKE, "SELECT DISTINCT answered FROM server_states WHERE cluster = 'dead'") == [{"answered": False}]
    assert sql(LAKE, "SELECT lost_count FROM run_verdicts") == [{"lost_count": 1}]


def maintenance_runs(stack):
    stack.airflow.switch("acklake_maintenance", on=True)
    assert {state for _, state in finished(stack.airflow, "acklake_maintenance")} == {"success"}


def a_broken_pipeline_tells_someone(stack):
    stack.mail.clear()
    storage_of(LAKE).write("head.json", b"damaged")
    stack.airflow.trigger("acklake_processing")
    assert finished(stack.airflow, "acklake_processing")[-1][1] == "failed"
    (message,) = wait_for(stack.mail.messages, "the mail")
    assert "head.json is damaged" in " ".join(message.get_body(("plain",)).get_content().split())


def listening_addresses(processes):
    pids = {process.pid for process in processes}
    listening = (found for found in psutil.net_connections() if found.status == psutil.CONN_LISTEN)
    return {found.laddr.ip.removeprefix("::ffff:") for found in listening if found.pid in pids}


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
