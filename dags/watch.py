"""The Airflow DAG that watches the live clusters without a break."""

from datetime import UTC, datetime, timedelta
from itertools import pairwise

from acklake_wiring import dag_options, perform, plan
from airflow.sdk import dag, task
from croniter import croniter

# A shift ends when the next has taken over. This is for when none comes, as after the DAG is paused.
LONGEST_SHIFT = timedelta(minutes=75)

settings = plan()


def seconds_between(schedule: str) -> float | None:
    """The shortest gap of a cron expression. None for another kind of schedule."""
    if not croniter.is_valid(schedule):
        return None
    ticks = croniter(schedule, datetime(2025, 1, 1, tzinfo=UTC))
    return float(min(later - earlier for earlier, later in pairwise(ticks.get_next(float) for _ in range(60))))


@dag(
    schedule="47 * * * *" if settings["clusters"] else None,
    description="Look at every NATS cluster each second, and land captures on schedule and after a restart or a loss.",
    # Two shifts overlap for a moment, and one that hangs must not keep the next out.
    max_active_runs=3,
    **dag_options(timeout=LONGEST_SHIFT + timedelta(minutes=5), retries=10, retry_delay=timedelta(seconds=5)),
)
def acklake_watch() -> None:
    """Needs no Spark. One task watches all clusters until the next run takes over. Trigger it to load new settings."""

    @task(priority_weight=100)
    def watch() -> None:
        now = plan()
        pace = seconds_between(now["schedules"]["snapshots"])
        perform("watch", LONGEST_SHIFT.total_seconds(), pace, clusters=now["clusters"])

    watch()


acklake_watch()
