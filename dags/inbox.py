"""The Airflow DAG that starts processing when a capture has landed.

Airflow records an asset's event only as a task ends, so the watcher's task, which goes on, cannot do that itself.
"""

from datetime import timedelta

from acklake_wiring import SNAPSHOTS, dag_options, perform, plan
from airflow.sdk import dag, task
from airflow.sdk.exceptions import AirflowSkipException

LONGEST_WAIT = timedelta(minutes=10)


@dag(
    schedule="@continuous" if plan()["clusters"] else None,
    description="Start processing within seconds of a new capture.",
    max_active_runs=1,
    **dag_options(timeout=2 * LONGEST_WAIT, retries=10, retry_delay=timedelta(seconds=30)),
)
def acklake_inbox() -> None:
    """Needs no Spark. It lists the lake's inbox every few seconds, so it also serves a watcher outside Airflow."""

    @task(outlets=[SNAPSHOTS], priority_weight=50)
    def wait() -> int:
        if new := int(perform("wait", LONGEST_WAIT.total_seconds())):
            return new
        raise AirflowSkipException("Nothing is new")

    wait()


acklake_inbox()
