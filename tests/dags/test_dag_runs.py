"""Airflow runs the shipped DAGs, with acklake in its own Python or in another."""

import json
import subprocess
import sys

import pytest

from tests.support.airflow import PROGRAM, Airflow
from tests.support.command import sql
from tests.support.lakes import import_round
from tests.support.made_up import MadeUpLake

pytestmark = pytest.mark.system


@pytest.fixture(scope="module")
def run_dag(tmp_path_factory):
    home = tmp_path_factory.mktemp("airflow")
    subprocess.run([PROGRAM, "db", "migrate"], env=Airflow(home, {}).environment, check=True, timeout=900)

    def run(dag, variables):
        command = [PROGRAM, "dags", "test", dag]
        done = subprocess.run(command, env=Airflow(home, variables).environment, capture_output=True, timeout=1200)
        output = (done.stdout + done.stderr).decode()
        assert done.returncode == 0, output[-5000:]
        return output

    return run


def test_the_dag_mails_the_report(run_dag, mailpit, tmp_path):
    lake = MadeUpLake()
    lake.capture()
    settings = {"LAKE": lake.validate().write(tmp_path / "lake"), "MAIL": json.dumps(mailpit.settings())}
    settings["STALE_AFTER_S"] = "86400"

    run_dag("acklake_report", {f"ACKLAKE_{name}": value for name, value in settings.items()})

    assert mailpit.subjects() == ["[acklake report] OK: 3 of 3 servers seen"]


def test_spark_runs_beside_an_airflow_that_has_another_pyspark_and_no_acklake(run_dag, corpus, on_s3, s3, tmp_path):
    import_round(corpus, on_s3, 1, days_ago=1)
    airflows = tmp_path / "packages"
    airflows.mkdir()
    for package in ("acklake", "pyspark"):
        (airflows / f"{package}.py").write_text(f"raise ImportError('Airflow has no {package} that will do')")
    place = {"host": "127.0.0.1", "port": s3.ports["s3"], "schema": "http", "extra": {"region_name": "us-east-1"}}
    connection = {"conn_type": "aws", "login": "dummy", "password": "dummy-secret"} | place
    variables = dict.fromkeys(["PYTHONPATH", "SPARK_HOME", "PYSPARK_PYTHON"], str(airflows))
    variables |= {"AIRFLOW__ACKLAKE__PYTHON": sys.executable, "AIRFLOW_CONN_LAKE": json.dumps(connection)}
    variables |= {"ACKLAKE_LAKE": on_s3, "ACKLAKE_CONNECTIONS_S3": "lake", "ACKLAKE_SPARK_CLASS_CACHE": "false"}

    output = run_dag("acklake_processing", variables)

    assert sql(on_s3, "SELECT cluster FROM captures") == [{"cluster": "prod"}]
    assert "dummy-secret" not in output
