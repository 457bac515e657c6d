"""The job on a real standalone cluster, with the lake on S3. Its tables are those of local mode."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from acklake.lake.spark.jars import lake_jars
from acklake.settings import load_settings
from tests.support.command import run_command, sql
from tests.support.lakes import assert_undisturbed, copy_lake, import_later_rounds, write_run
from tests.support.processes import ROOT, kill, spawn
from tests.support.s3_relay import S3Relay
from tests.support.spark_cluster import LOOPBACK, QUICK_JVM, SPARK_HOME, python_with_only_pyarrow, spark_cluster

pytestmark = pytest.mark.system


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with spark_cluster(tmp_path_factory.mktemp("spark")) as running:
        yield running


@pytest.fixture
def drive(corpus, first_half, on_s3, tmp_path):
    """Runs a driver on a lake on S3 in which the later rounds wait."""
    import_later_rounds(corpus, copy_lake(first_half, on_s3))
    executors = python_with_only_pyarrow(tmp_path / "executors")
    pythons = {"PYSPARK_PYTHON": str(executors), "PYSPARK_DRIVER_PYTHON": sys.executable}
    conf = json.dumps({"spark.executor.extraJavaOptions": QUICK_JVM, "spark.network.timeout": "600s"})
    ours = {"ACKLAKE_LAKE": on_s3, "ACKLAKE_SPARK_CONF": conf, "ACKLAKE_SPARK_CLASS_CACHE": "false"}

    def run(*command, **variables):
        driver = spawn(command, "driver.log", env=os.environ | LOOPBACK | pythons | ours | variables)
        try:
            assert driver.wait(1200) == 0, Path("driver.log").read_text()[-3000:]
        finally:
            kill(driver)

    return run


def test_one_setting_moves_the_fold_to_the_executors(cluster, drive, on_s3, undisturbed, tmp_path):
    drive(sys.executable, "-m", "acklake", "run", ACKLAKE_SPARK_MASTER=cluster.master)

    assert_undisturbed(on_s3, undisturbed)
    assert (tmp_path / "executors" / "imported" / "acklake.rules.step").exists()


def test_executors_judge_a_history_with_pyarrow_alone(cluster, drive, on_s3, tmp_path):
    run_command("import", write_run("store"), "--lake", on_s3)

    drive(sys.executable, "-m", "acklake", "run", ACKLAKE_SPARK_MASTER=cluster.master)

    counts = "SELECT lost_count, (SELECT count(*) FROM history_ops) AS ops FROM run_verdicts"
    assert sql(on_s3, counts) == [{"lost_count": 1, "ops": 6}]
    assert (tmp_path / "executors" / "imported" / "acklake.transforms.histories.tallying").exists()


def test_spark_submit(cluster, drive, on_s3, undisturbed):
    jars = ",".join(map(str, lake_jars(load_settings(), s3=True)))
    options = ["--master", cluster.master, "--name", "submitted", "--jars", jars, "--driver-java-options", QUICK_JVM]

    drive(SPARK_HOME / "bin" / "spark-submit", *options, ROOT / "jobs" / "spark_job.py", "run", SPARK_HOME=SPARK_HOME)

    assert_undisturbed(on_s3, undisturbed)
    status = cluster.status()
    assert "submitted" in {app["name"] for app in status["completedapps"] + status["activeapps"]}


@pytest.mark.parametrize("submitted", [False, True])
def test_doctor_reaches_the_lake_from_the_executors_and_names_what_their_python_lacks(cluster, s3, tmp_path, submitted):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", "bare"], check=True)
    python = tmp_path / "bare" / "bin" / ("missing" if submitted else "python")
    variables = {"PYSPARK_PYTHON": str(python), "PYSPARK_DRIVER_PYTHON": sys.executable}
    variables |= {"ACKLAKE_SPARK_CLASS_CACHE": "false", "ACKLAKE_LAKE": s3.new_lake()}
    conf = {"spark.executor.extraJavaOptions": QUICK_JVM, "spark.cores.max": "1"}
    variables["ACKLAKE_SPARK_CONF"] = json.dumps(conf)
    if submitted:
        jars = ",".join(map(str, lake_jars(load_settings(), s3=True)))
        options = ["--master", cluster.master, "--jars", jars, "--driver-java-options", QUICK_JVM]
        command = [SPARK_HOME / "bin" / "spark-submit", *options, ROOT / "jobs" / "spark_job.py"]
        variables["SPARK_HOME"] = str(SPARK_HOME)
    else:
        command = [sys.executable, "-m", "acklake"]
        variables["ACKLAKE_SPARK_MASTER"] = cluster.master

    with S3Relay(s3, tmp_path) as relay:
        variables |= {"AWS_ENDPOINT_URL": relay.endpoint, "AWS_CA_BUNDLE": str(relay.ca_bundle)}
        doctor = spawn([*command, "doctor"], "doctor.log", env=os.environ | LOOPBACK | variables)
        try:
            doctor.wait(1200)
        finally:
            kill(doctor)

    said = Path("doctor.log").read_text()
    assert "ok    spark lake: committed a table" in said, said[-3000:]
    cause = "Cannot run program" if submitted else "there is no pyarrow on"
    assert f"FAIL  spark python: Spark could not run Python on the executors: {cause}" in said
    assert "dummy-secret" not in said
