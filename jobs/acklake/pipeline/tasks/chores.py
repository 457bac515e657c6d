"""When the report and the maintenance were last done. The lake remembers it, so `serve` repeats nobody's work."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta

from croniter import CroniterError, croniter

from acklake.errors import AcklakeError
from acklake.lake.state import get_state, put_state
from acklake.lake.storage.location import open_storage
from acklake.settings import Settings

AIRFLOWS_HEAD_START = timedelta(minutes=5)


def mark_done(settings: Settings, chore: str) -> None:
    with suppress(AcklakeError):  # a retry would repeat the work
        put_state(open_storage(settings), "pipeline", f"last_{chore}", {"at": datetime.now(UTC)})


def last_due(schedule: str, now: datetime) -> datetime:
    try:
        return datetime.fromtimestamp(croniter(schedule, now - AIRFLOWS_HEAD_START).get_prev(), UTC)
    except CroniterError:
        raise AcklakeError(f"The schedule '{schedule}' is not a cron expression, such as '12 7 * * *'.") from None


def is_done(settings: Settings, chore: str, since: datetime) -> bool:
    """A lake that has no record of it begins with the next time."""
    last = get_state(open_storage(settings, is_patient=False), "pipeline", f"last_{chore}")
    if last is None:
        mark_done(settings, chore)
    return last is None or datetime.fromisoformat(last["at"]) >= since
