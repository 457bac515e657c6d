"""The Airflow DAG that captures the live clusters which acklake_watch does not."""

from datetime import timedelta

from acklake_wiring import SNAPSHOTS, dag_options, perform, plan
from airflow.sdk import dag, get_current_context, task
from airflow.sdk.exceptions import AirflowSkipException

settings = plan()


@dag(
    schedule=settings["schedules"]["snapshots"] if settings["clusters"] else None,
    description="Land one capture of each NATS cluster that is not being watched. Triggered by hand, it takes all.",
    # More than one, so that a cluster whose task hangs or retries never holds up the others' next capture.
    max_active_runs=4,
    **dag_options(timeout=timedelta(minutes=4), retries=1, retry_delay=timedelta(seconds=20)),
)
def acklake_snapshots() -> None:
    """Needs no Spark. A silent server is recorded as silent, and fails no task. The past cannot be backfilled."""

    @task(outlets=[SNAPSHOTS], map_index_template="{{ task.op_kwargs.cluster }}")
    def collect(cluster: str) -> str:
        is_forced = get_current_context()["dag_run"].run_type != "scheduled"
        if capture_id := perform("collect", cluster, is_forced, clusters=[cluster]):
            return str(capture_id)
        raise AirflowSkipException("acklake_watch captures this cluster")

    collect.expand(cluster=settings["clusters"])


acklake_snapshots()
