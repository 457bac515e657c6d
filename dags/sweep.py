"""The Airflow DAG that lands new fault-test runs."""

from datetime import timedelta

from acklake_wiring import FAULT_RUNS, dag_options, perform, plan
from airflow.sdk import dag, task
from airflow.sdk.exceptions import AirflowSkipException

settings = plan()


@dag(
    schedule=settings["schedules"]["sweep"] if settings["sources"] else None,
    description="Land the fault-test runs that are new in the configured folders and S3 prefixes.",
    max_active_runs=1,
    **dag_options(timeout=timedelta(hours=1), retries=2, retry_delay=timedelta(minutes=1)),
)
def acklake_sweep() -> None:
    """Needs no Spark, and is safe to run again. A source with nothing new is skipped, and triggers no processing."""

    @task(outlets=[FAULT_RUNS], map_index_template="{{ task.op_kwargs.source }}")
    def land(source: str) -> int:
        if new := int(perform("sweep", source)):
            return new
        raise AirflowSkipException("Nothing is new")

    land.expand(source=settings["sources"])


acklake_sweep()
