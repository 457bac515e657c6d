"""The DAGs as Airflow parses them, and credentials from its connections. tests/system runs them."""

import json
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from acklake.errors import AcklakeError
from acklake.pipeline.connections import with_connections
from acklake.settings import Settings
from tests.support.processes import ROOT

PARSE = """
import json, sys
from pathlib import Path
from airflow.dag_processing.dagbag import DagBag

def no_network(event, _):
    if event in ("socket.connect", "socket.getaddrinfo"):
        raise OSError("parsing touched the network")

sys.addaudithook(no_network)
sys.path.append(sys.argv[1])
bag = DagBag(sys.argv[1])
dags = {
    name: {
        "schedule": getattr(dag.timetable, "expression", None),
        "described": bool(dag.description and dag.doc_md),
        "paused": dag.is_paused_upon_creation,
        "pages": any(task.on_failure_callback for task in dag.tasks),
        "at_once": dag.max_active_runs,
        "guarded": all(task.retries and task.execution_timeout and task.on_failure_callback for task in dag.tasks),
    }
    for name, dag in bag.dags.items()
}
Path("parsed.json").write_text(json.dumps({"errors": bag.import_errors, "dags": dags, "modules": list(sys.modules)}))
"""


def test_the_dags_parse_without_spark_or_the_network(tmp_path):
    Path("acklake.toml").write_text("""
        lake = "s3://never-opened/lake"
        s3.endpoint = "http://127.0.0.1:1"
        clusters.prod.urls = ["http://127.0.0.1:1"]
        sweep.sources = ["s3://never-opened/runs"]
        schedules.sweep = "7 * * * *"
    """)
    environment = os.environ | {"AIRFLOW_HOME": str(tmp_path), "AIRFLOW__CORE__DAGBAG_IMPORT_TIMEOUT": "300"}
    subprocess.run([sys.executable, "-c", PARSE, ROOT / "dags"], env=environment, check=True)

    parsed = json.loads(Path("parsed.json").read_text())
    assert parsed["errors"] == {}
    assert not {"pyspark", "great_expectations", "boto3"} & set(parsed["modules"])
    ours = {name: parsed["dags"][f"acklake_{name}"] for name in ("snapshots", "sweep", "processing", "maintenance")}
    assert all(dag["described"] and dag["guarded"] for dag in ours.values())
    assert (ours["snapshots"]["schedule"], ours["sweep"]["schedule"]) == ("*/5 * * * *", "7 * * * *")
    assert ours["processing"]["at_once"] == 1
    drills = parsed["dags"]["acklake_drills"]
    assert (drills["schedule"], drills["paused"], drills["pages"]) == ("17 4 * * 0", True, False)


def connection(login=None, password=None, **extra):
    return SimpleNamespace(login=login, password=password, extra_dejson=extra)


def test_connections_give_credentials_and_only_the_clusters_own_is_looked_up():
    settings = Settings(
        s3={"region": "eu-west-1"},
        clusters={"prod": {"urls": ["nats://n1"]}, "edge": {}},
        connections={"s3": "aws", "clusters": {"prod": "nats", "edge": "missing"}},
    )
    known = {
        "aws": connection("key", "s3-secret", endpoint_url="http://127.0.0.1:1"),
        "nats": connection("sys", "nats-secret", ca="ca.pem"),
    }

    merged = with_connections(settings, known.__getitem__, "prod")

    s3, prod = merged.s3, merged.clusters["prod"]
    assert (s3.access_key_id, s3.endpoint, s3.region) == ("key", "http://127.0.0.1:1", "eu-west-1")
    assert (prod.urls, prod.user, prod.ca) == (["nats://n1"], "sys", "ca.pem")
    assert (s3.secret_access_key.get_secret_value(), prod.password.get_secret_value()) == ("s3-secret", "nats-secret")
    assert "-secret" not in repr(merged)


def test_a_misspelt_extra_is_named_without_its_value():
    settings = Settings(clusters={"prod": {}}, connections={"clusters": {"prod": "nats"}})
    with pytest.raises(AcklakeError, match="The connection nats, pasword") as refusal:
        with_connections(settings, lambda _: connection(pasword="nats-secret"), "prod")
    assert "nats-secret" not in str(refusal.value)
