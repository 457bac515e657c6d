"""The deployment of `make stack`: the real scheduler, against real NATS, S3 and mail servers."""

import os
import socket
import time

import psutil
import pytest

from infra.stack import LAKE, running_stack
from tests.support.command import sql
from tests.support.damage import cut_a_block, fill_blocks
from tests.support.lakes import storage_of, write_run
from tests.support.processes import wait_for

pytestmark = pytest.mark.system

PATIENCE_S = 1200


def finished(airflow, dag):
    """The DAG's runs, once there are some and none is under way."""

    def runs():
        found = airflow.runs(dag)
        return all(state in ("success", "failed") for _, state in found) and found

    return wait_for(runs, f"{dag} to finish", PATIENCE_S)


def test_damage_becomes_an_incident_with_no_manual_step(tmp_path, monkeypatch):
    others = set(psutil.Process().children(recursive=True))
    with socket.create_server(("127.0.0.1", 0)) as hanging:
        dead = f'[clusters.dead]\nurls = ["http://127.0.0.1:{hanging.getsockname()[1]}"]\n'
        with running_stack(tmp_path / "stack", "* * * * *", dead) as stack:
            monkeypatch.setenv("ACKLAKE_S3_ENDPOINT", stack.s3.endpoint)
            damage_is_found(stack)
            maintenance_runs(stack)
            a_broken_pipeline_tells_someone(stack)
            servers = set(psutil.Process().children(recursive=True)) - others
            assert listening_addresses(servers) == {"127.0.0.1"}
    wait_for(lambda: not any(map(is_alive, servers)), "every server to stop")


def damage_is_found(stack):
    airflow = stack.airflow
    fill_blocks(stack.nats, "ORDERS")
    for file in write_run(stack.runs).iterdir():
        os.utime(file, (0, 0))  # long since copied
    for dag in ("acklake_snapshots", "acklake_sweep"):
        airflow.switch(dag, on=True)
    assert finished(airflow, "acklake_snapshots")[0] == ("scheduled", "success")

    assert cut_a_block(stack.nats, "n2", "ORDERS") > 0
    airflow.switch("acklake_processing", on=True)

    def incidents():
        return sql(LAKE, "SELECT cluster, stream, servers FROM open_incidents WHERE rule = 'replica_divergence'")

    found = wait_for(lambda: time.sleep(3) or incidents(), "the incident", PATIENCE_S)
    assert found == [{"cluster": "local", "stream": "ORDERS", "servers": ["n2"]}]
    for dag in ("acklake_snapshots", "acklake_sweep"):
        airflow.switch(dag, on=False)

    wait_for(lambda: ("asset_triggered", "success") in airflow.runs("acklake_processing"), "a trigger", PATIENCE_S)
    assert {state for _, state in finished(airflow, "acklake_processing")} == {"success"}
    assert any("ORDERS" in message.get_body().get_content() for message in stack.mail.messages())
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
