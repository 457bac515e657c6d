"""The Airflow DAG that captures the live clusters."""

from datetime import timedelta

from acklake_wiring import SNAPSHOTS, dag_options, perform, plan
from airflow.sdk import dag, task

settings = plan()


@dag(
    schedule=settings["schedules"]["snapshots"] if settings["clusters"] else None,
    description="Land one capture of each NATS cluster.",
    # More than one, so that a cluster whose task hangs or retries never holds up the others' next capture.
    max_active_runs=4,
    **dag_options(timeout=timedelta(minutes=2), retries=1, retry_delay=timedelta(seconds=20)),
)
def acklake_snapshots() -> None:
    """Needs no Spark. A silent server is recorded as silent, and fails no task. The past cannot be backfilled."""

    @task(outlets=[SNAPSHOTS], map_index_template="{{ task.op_kwargs.cluster }}")
    def collect(cluster: str) -> str:
        return str(perform("collect", cluster, cluster=cluster))

    collect.expand(cluster=settings["clusters"])


acklake_snapshots()
