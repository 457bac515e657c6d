"""A standalone Spark master and two workers on loopback, and a Python for its executors."""

import json
import os
import subprocess
import sys
import urllib.request
from contextlib import contextmanager
from pathlib import Path

import pyarrow
import pyspark

from tests.support.processes import free_port, kill_tree, spawn, wait_for

SPARK_HOME = Path(pyspark.__file__).parent
QUICK_JVM = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"
LOOPBACK = {"SPARK_LOCAL_IP": "127.0.0.1", "SPARK_LOCAL_HOSTNAME": "127.0.0.1"}


def python_with_only_pyarrow(folder):
    """It leaves a file in `folder/imported` for each of acklake's modules that it imports."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    packages, imported = next(folder.glob("lib/*/site-packages")), folder / "imported"
    (packages / "pyarrow").symlink_to(Path(pyarrow.__file__).parent)
    imported.mkdir()
    note = f"event == 'import' and what[0].startswith('acklake') and open('{imported}/' + what[0], 'w').close()"
    (packages / "imports.pth").write_text(f"import sys; sys.addaudithook(lambda event, what: {note})\n")
    return folder / "bin" / "python"


class SparkCluster:
    def __init__(self):
        self.port, self.web_port = free_port(), free_port()
        self.master = f"spark://127.0.0.1:{self.port}"

    def status(self):
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(f"http://127.0.0.1:{self.web_port}/json/", timeout=30) as reply:
            return json.load(reply)


@contextmanager
def spark_cluster(folder):
    cluster, processes = SparkCluster(), []
    options = f"{QUICK_JVM} -Dspark.master.rest.enabled=false -Dspark.worker.timeout=600"
    environment = os.environ | LOOPBACK | {"SPARK_HOME": str(SPARK_HOME), "SPARK_DAEMON_JAVA_OPTS": options}
    environment = {name: value for name, value in environment.items() if not name.startswith(("AWS_", "PYTHONPATH"))}
    environment["AWS_EC2_METADATA_DISABLED"] = "true"

    def start(name, role, *arguments):
        command = [SPARK_HOME / "bin" / "spark-class", f"org.apache.spark.deploy.{role}", "--host", "127.0.0.1"]
        processes.append(spawn([*command, *arguments], folder / f"{name}.log", env=environment, cwd=folder))

    try:
        start("master", "master.Master", "--port", cluster.port, "--webui-port", cluster.web_port)
        wait_for(cluster.status, "the Spark master", 300)
        for name in ("worker-1", "worker-2"):
            size = ["--cores", 1, "--memory", "2g", "--webui-port", free_port(), "--work-dir", folder / name]
            start(name, "worker.Worker", *size, cluster.master)
        wait_for(lambda: cluster.status()["aliveworkers"] == 2, "two Spark workers", 300)
        yield cluster
    finally:
        for process in processes:
            kill_tree(process)
        for jar in folder.rglob("*.jar"):  # each executor's copy, and pytest keeps its last folders
            jar.unlink()
