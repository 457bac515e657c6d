"""What acklake's DAGs share. Parsing them reads the settings, and neither imports Spark nor touches the network.

With `[acklake] python` in Airflow's configuration, acklake runs in that Python and Airflow's needs none of it.
"""

import json
import os
import signal
import subprocess
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from airflow.sdk import Asset, Connection, Context, conf
from airflow.sdk.exceptions import AirflowFailException, AirflowNotFoundException

SNAPSHOTS = Asset("acklake_raw_snapshots")
FAULT_RUNS = Asset("acklake_raw_fault_runs")

CONNECTION_FIELDS = ("conn_type", "host", "port", "schema", "login", "password", "extra", "extra_dejson")
# These would lead the other Python to Airflow's packages and to its Spark.
AIRFLOWS_OWN = ("PYTHONPATH", "PYTHONHOME", "SPARK_HOME", "SPARK_CONF_DIR", "PYSPARK_PYTHON", "PYSPARK_SUBMIT_ARGS")
CLEAN_UP_S = 30


class Failed(Exception):
    """A failure in acklake's own words, which hold no secret."""


class FailedForGood(Failed, AirflowFailException):
    """A retry would repeat the part that worked."""


def plan() -> Any:
    """The settings that shape the DAGs."""
    return _ask({"task": "plan"})


def perform(task: str, *arguments: object, clusters: Sequence[str] = ()) -> Any:
    """Run one of acklake.pipeline.tasks with the connections for the lake and the clusters. For use inside a task."""
    return _ask({"task": task, "arguments": arguments, "connections": _connections(clusters)})


def tell_someone(context: Context) -> None:
    """Called when a task has failed for the last time."""
    connections = {}
    with suppress(Exception):  # the connection may be what is broken, and mail does not need it
        connections = _connections()
    instance, error = context["ti"], context.get("exception")
    cause = str(error) if isinstance(error, Failed) else f"{type(error).__name__}; see the task's log"
    what = f"The task {instance.task_id} of {instance.dag_id} failed: {cause}"
    _ask(
        {
            "task": "tell_failure",
            "arguments": [what, instance.dag_id == "acklake_processing"],
            "connections": connections,
        }
    )


def dag_options(*, timeout: timedelta, retries: int, retry_delay: timedelta) -> dict[str, Any]:
    """The time-out is for one try of one task."""
    return {
        "start_date": datetime(2025, 1, 1, tzinfo=UTC),
        "catchup": False,
        "tags": ["acklake"],
        "default_args": {
            "execution_timeout": timeout,
            "retries": retries,
            "retry_delay": retry_delay,
            "on_failure_callback": tell_someone,
        },
    }


def _connections(clusters: Sequence[str] = ()) -> dict[str, dict[str, Any]]:
    """One that is missing is left out. That fails what needs it, and holds up no other cluster."""
    ids, found = plan()["connections"], {}
    for name in filter(None, {ids["s3"], *map(ids["clusters"].get, clusters)}):
        with suppress(AirflowNotFoundException):
            connection = Connection.get(name)
            found[name] = {field: getattr(connection, field) for field in CONNECTION_FIELDS}
    return found


def _ask(request: dict[str, Any]) -> Any:
    if python := conf.get("acklake", "python", fallback=""):
        reply = _ask_another_python(python, request)
    else:
        from acklake.pipeline.tasks.answers import answer

        reply = answer(request)
    if "failure" in reply:
        raise (Failed if reply["retry"] else FailedForGood)(reply["failure"])
    return reply["result"]


def _ask_another_python(python: str, request: dict[str, Any]) -> Any:
    """The request goes through a pipe, since it holds the connections' secrets."""
    environment = {name: value for name, value in os.environ.items() if name not in AIRFLOWS_OWN}
    fix = "`[acklake] python` in Airflow's configuration must name a Python that has acklake."
    with tempfile.NamedTemporaryFile() as reply:
        command = [python, "-P", "-m", "acklake.pipeline.tasks", reply.name]
        try:
            process = subprocess.Popen(command, stdin=subprocess.PIPE, env=environment)
        except OSError as error:
            raise Failed(f"Cannot start {python}: {error.strerror}. {fix}") from None
        try:
            process.communicate(json.dumps(request).encode())
        finally:
            _end(process)
        if process.returncode:
            raise Failed(f"{python} exited with {process.returncode}; see the log. {fix}")
        return json.loads(Path(reply.name).read_text())


def _end(process: "subprocess.Popen[bytes]") -> None:
    """After a time-out. An interrupt lets it give up its lease and stop a drill's servers."""
    process.send_signal(signal.SIGINT)
    with suppress(subprocess.TimeoutExpired):
        process.wait(CLEAN_UP_S)
    process.kill()
    process.wait()
