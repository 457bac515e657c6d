"""The Airflow DAG that runs the drills."""

from datetime import timedelta

from acklake_wiring import FAULT_RUNS, dag_options, perform, plan
from airflow.sdk import dag, task

settings = plan()
options = dag_options(timeout=timedelta(hours=3), retries=1, retry_delay=timedelta(minutes=5))
# A drill pages nobody, not even one that cannot be carried out. Its task turns red.
del options["default_args"]["on_failure_callback"]


@dag(
    schedule=settings["schedules"]["drills"],
    description="Break throwaway NATS clusters on the worker, and land what happened.",
    is_paused_upon_creation=True,
    max_active_runs=1,
    max_active_tasks=1,
    **options,
)
def acklake_drills() -> None:
    """Needs nats-server on the worker, and root for power cuts. A loss fails no task. Running it again adds drills."""

    @task(outlets=[FAULT_RUNS], map_index_template="{{ task.op_kwargs.scenario }}")
    def drill(scenario: str) -> list[str]:
        return list(perform("drill", scenario))

    drill.expand(scenario=settings["scenarios"])


acklake_drills()
