"""The Airflow DAG that mails the report."""

from datetime import timedelta

from acklake_wiring import dag_options, perform, plan
from airflow.sdk import dag, task
from airflow.sdk.exceptions import AirflowSkipException


@dag(
    schedule=plan()["schedules"]["report"],
    description="Mail each recipient the report on their clusters.",
    max_active_runs=1,
    **dag_options(timeout=timedelta(minutes=20), retries=3, retry_delay=timedelta(minutes=5)),
)
def acklake_report() -> None:
    """Needs no Spark, so it also reports that processing has stopped. Running it again sends the mail again."""

    @task
    def send() -> list[str]:
        if (recipients := perform("report")) is None:
            raise AirflowSkipException("No mail server is configured.")
        return list(recipients)

    send()


acklake_report()
