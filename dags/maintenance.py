"""The Airflow DAG that keeps the lake small and quick."""

from datetime import timedelta

from acklake_wiring import dag_options, perform, plan
from airflow.sdk import dag, task


@dag(
    schedule=plan()["schedules"]["maintenance"],
    description="Retention, compaction and vacuum.",
    max_active_runs=1,
    **dag_options(timeout=timedelta(hours=2), retries=3, retry_delay=timedelta(minutes=7)),
)
def acklake_maintenance() -> None:
    """Removes no evidence unless a retention is set, and never a finding or an incident. Safe to run again."""

    @task
    def maintain() -> dict[str, int]:
        return dict(perform("maintain"))

    maintain()


acklake_maintenance()
