"""The Airflow DAG that judges what has landed."""

from datetime import timedelta

from acklake_wiring import FAULT_RUNS, SNAPSHOTS, dag_options, perform, plan
from airflow.sdk import AssetOrTimeSchedule, CronTriggerTimetable, dag, task


@dag(
    # The timer picks up what was imported by hand, and raises the alarm when captures have stopped coming.
    schedule=AssetOrTimeSchedule(
        assets=SNAPSHOTS | FAULT_RUNS,
        timetable=CronTriggerTimetable(plan()["schedules"]["processing"], timezone="UTC"),
    ),
    description="Normalize, apply the rules and run the suites on Spark, then send the alerts.",
    max_active_runs=1,
    **dag_options(timeout=timedelta(hours=2), retries=2, retry_delay=timedelta(seconds=20)),
)
def acklake_processing() -> None:
    """Finds its work in the lake, so it is safe to run at any time. A finding fails no task; a broken pipeline does."""

    @task
    def run() -> int:
        return int(perform("run"))

    @task(execution_timeout=timedelta(minutes=15))
    def notify() -> None:
        perform("notify")

    run() >> notify()


acklake_processing()
