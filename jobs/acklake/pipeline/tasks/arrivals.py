"""Which of the waiting captures Airflow has been told of. Each starts processing once, however long it waits."""

import time

from acklake.lake.raw import inbox
from acklake.lake.state import get_state, put_state
from acklake.lake.storage.base import Storage

LOOK_EVERY_S = 3
# Clusters are captured at about the same moment, and one run should take them all.
GATHER_S, GATHER_TIMES = 1, 10


def wait_for_news(lake: Storage, longest_s: float) -> int:
    """How many captures are new, as soon as some are. 0 if none has come in time."""
    end = time.monotonic() + longest_s
    while not (new := _gathered(lake)) and time.monotonic() < end:
        time.sleep(LOOK_EVERY_S)
    if new:
        mark_told(lake)
    return len(new)


def mark_told(lake: Storage) -> None:
    """For a task whose success starts processing."""
    put_state(lake, "pipeline", "told", {"captures": inbox(lake)})


def _gathered(lake: Storage) -> set[str]:
    new: set[str] = set()
    for _ in range(GATHER_TIMES):
        before, new = new, _untold(lake)
        if new <= before:
            break
        time.sleep(GATHER_S)
    return new


def _untold(lake: Storage) -> set[str]:
    waiting = set(inbox(lake))
    return waiting and waiting - set((get_state(lake, "pipeline", "told") or {}).get("captures", ()))
