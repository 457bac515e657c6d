"""The DAGs as Airflow parses them, and their wiring. tests/system runs them."""

import json
import os
import subprocess
import sys
from pathlib import Path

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
paces = list(map(bag.dags["acklake_watch"].tasks[0].python_callable.__globals__["seconds_between"], sys.argv[2:]))
parsed = {"errors": bag.import_errors, "dags": dags, "modules": list(sys.modules), "paces": paces}
Path("parsed.json").write_text(json.dumps(parsed))
"""
FAIL = """
import os, sys
from types import SimpleNamespace
sys.path.append(sys.argv[1])
import acklake_wiring as wiring

for task, python in {"here": "", "apart": sys.argv[2]}.items():
    os.environ["AIRFLOW__ACKLAKE__PYTHON"] = python
    try:
        wiring.perform("run")
    except wiring.Failed as error:
        wiring.tell_someone({"ti": SimpleNamespace(task_id=task, dag_id="dag"), "exception": error})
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
    paces = {"*/5 * * * *": 300, "* 9-17 * * 1-5": 60, "@hourly": 3600, "@once": None}
    subprocess.run([sys.executable, "-c", PARSE, ROOT / "dags", *paces], env=environment, check=True)

    parsed = json.loads(Path("parsed.json").read_text())
    assert parsed["errors"] == {}
    assert not {"pyspark", "great_expectations", "boto3"} & set(parsed["modules"])
    assert parsed["paces"] == list(paces.values())
    names = ("watch", "inbox", "snapshots", "sweep", "processing", "maintenance")
    ours = {name: parsed["dags"][f"acklake_{name}"] for name in names}
    assert all(dag["described"] and dag["guarded"] for dag in ours.values())
    assert (ours["snapshots"]["schedule"], ours["sweep"]["schedule"]) == ("*/5 * * * *", "7 * * * *")
    assert ours["processing"]["at_once"] == 1 < ours["watch"]["at_once"]
    drills = parsed["dags"]["acklake_drills"]
    assert (drills["schedule"], drills["paused"], drills["pages"]) == ("17 4 * * 0", True, False)


def test_a_failure_is_told_in_acklakes_words_from_either_python(mailpit, tmp_path):
    Path("acklake.toml").write_text('connections.s3 = "lake"')
    connection = {"conn_type": "aws", "login": "key", "password": "s3-secret", "extra": {"verify": False}}
    ours = {"AIRFLOW_HOME": str(tmp_path), "AIRFLOW_CONN_LAKE": json.dumps(connection)}
    ours["ACKLAKE_MAIL"] = json.dumps(mailpit.settings())

    subprocess.run([sys.executable, "-c", FAIL, ROOT / "dags", sys.executable], env=os.environ | ours, check=True)

    bodies = [" ".join(message.get_body(("plain",)).get_content().split()) for message in mailpit.messages()]
    assert ["The connection lake, verify: certificates are always checked" in body for body in bodies] == [True, True]
