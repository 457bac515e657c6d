"""Airflow runs the report's DAG, and the mail arrives."""

import json
import subprocess

import pytest

from tests.support.airflow import PROGRAM, Airflow
from tests.support.made_up import MadeUpLake


@pytest.mark.system
def test_the_dag_mails_the_report(mailpit, tmp_path):
    lake = MadeUpLake()
    lake.capture()
    settings = {"LAKE": lake.validate().write(tmp_path / "lake"), "MAIL": json.dumps(mailpit.settings())}
    settings["STALE_AFTER_S"] = "86400"
    airflow = Airflow(tmp_path / "airflow", {f"ACKLAKE_{name}": value for name, value in settings.items()})

    for command in (["db", "migrate"], ["dags", "test", "acklake_report"]):
        subprocess.run([PROGRAM, *command], env=airflow.environment, check=True, timeout=900)

    assert mailpit.subjects() == ["[acklake report] OK: 3 of 3 servers seen"]
