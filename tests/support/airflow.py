"""A real Airflow on SQLite and loopback, with the project's DAGs."""

import json
import os
import secrets
import sqlite3
import subprocess
import sys
import urllib.request
from contextlib import closing
from pathlib import Path
from urllib.parse import quote

from tests.support.processes import ROOT, free_port, kill_tree, spawn, wait_for

PROGRAM = Path(sys.executable).with_name("airflow")
# Not `airflow standalone`, whose log servers listen on every interface.
COMPONENTS = (["api-server"], ["scheduler", "--skip-serve-logs"], ["dag-processor"])


class Airflow:
    """It asks for no login. `environment` reaches the DAGs; no AWS key, setting or NATS login of this process does."""

    def __init__(self, home, environment):
        self.home = Path(home)
        port = free_port()
        self.url = f"http://127.0.0.1:{port}"
        conf = {
            "core__dags_folder": ROOT / "dags",
            "core__load_examples": False,
            "core__dags_are_paused_at_creation": True,
            "core__parallelism": 6,
            "core__dagbag_import_timeout": 300,
            "core__simple_auth_manager_all_admins": True,
            "core__execution_api_server_url": f"{self.url}/execution/",
            "workers__execution_api_timeout": 60,
            "api__host": "127.0.0.1",
            "api__port": port,
            "api__base_url": self.url,
            "api_auth__jwt_secret": secrets.token_hex(64),
            "dag_processor__min_file_process_interval": 600,
            "dag_processor__dag_file_processor_timeout": 300,
            "dag_processor__parsing_processes": 1,
        }
        kept = ("ACKLAKE_CACHE", "ACKLAKE_SPARK_JARS")
        own = ("AIRFLOW", "ACKLAKE_", "AWS_", "NATS_")
        self.environment = {
            name: value for name, value in os.environ.items() if name in kept or not name.startswith(own)
        }
        self.environment |= {f"AIRFLOW__{name.upper()}": str(value) for name, value in conf.items()}
        self.environment |= {"AIRFLOW_HOME": str(self.home), "AWS_EC2_METADATA_DISABLED": "true"}
        self.environment |= {"AWS_CONFIG_FILE": os.devnull, "AWS_SHARED_CREDENTIALS_FILE": os.devnull} | environment
        self._processes = []

    def __enter__(self):
        self.home.mkdir(parents=True)
        options = {"env": self.environment, "cwd": self.home}
        try:
            with (self.home / "migrate.log").open("wb") as log:
                subprocess.run([PROGRAM, "db", "migrate"], stdout=log, stderr=log, check=True, **options)
            for component in COMPONENTS:
                self._processes.append(spawn([PROGRAM, *component], self.home / f"{component[0]}.log", **options))
            files = [file for file in (ROOT / "dags").glob("*.py") if "@dag" in file.read_text()]
            wait_for(lambda: len(self.query("SELECT dag_id FROM dag")) == len(files), "Airflow to parse the DAGs", 600)
            wait_for(self.dags, "Airflow's API server", 600)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for process in self._processes:
            kill_tree(process)

    def dags(self):
        return [dag["dag_id"] for dag in self._call("GET", "dags")["dags"]]

    def switch(self, dag, *, on):
        self._call("PATCH", f"dags/{dag}", {"is_paused": not on})

    def trigger(self, dag):
        self._call("POST", f"dags/{dag}/dagRuns", {"logical_date": None})

    def end(self, dag):
        """Pause it, and stop its tasks as an operator would: by marking their runs."""
        self.switch(dag, on=False)
        for (run,) in self.query("SELECT run_id FROM dag_run WHERE dag_id = ? AND state = 'running'", dag):
            self._call("PATCH", f"dags/{dag}/dagRuns/{quote(run)}", {"state": "success"})

    def query(self, sql, *values):
        """Straight from the database, since polling the API would take the processor from the tasks."""
        with closing(sqlite3.connect(f"file:{self.home}/airflow.db?mode=ro", uri=True, timeout=60)) as database:
            return database.execute(sql, values).fetchall()

    def runs(self, dag):
        """How each run of the DAG began, and its state."""
        return self.query("SELECT run_type, state FROM dag_run WHERE dag_id = ? ORDER BY id", dag)

    def _call(self, method, path, body=None):
        content = None if body is None else json.dumps(body).encode()
        headers = {"Content-Type": "application/json"}
        request = urllib.request.Request(f"{self.url}/api/v2/{path}", content, headers, method=method)
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=120) as reply:
            return json.load(reply)
