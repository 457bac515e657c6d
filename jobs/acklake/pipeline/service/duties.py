"""When each task runs, how often it is tried, and who hears of its failure."""

import logging
import threading
import time
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from acklake.errors import AcklakeError, PartlyDone
from acklake.pipeline.service.children import Children
from acklake.pipeline.tasks.chores import is_done, last_due
from acklake.settings import Settings

log = logging.getLogger(__name__)

# Also without a new capture: for imports, decisions by hand, owed alerts, and clusters that have gone stale.
PROCESS_EVERY_S = 60
GATHER_S = 1  # clusters are captured at about the same moment, and one run should take them all
TRIES = 3
RETRY_S = {"process": 20, "maintain": 420, "report": 300}
WITHIN_S = {"process": 7200, "maintain": 7200, "report": 1200}
QUICK_S = 300


class Duties:
    def __init__(self, settings: Settings, children: Children) -> None:
        self.metrics: str | None = None  # as of the last good run
        self.has_news = threading.Event()
        self._settings, self._children, self._stop = settings, children, children.stop
        self._schedules = {"maintain": settings.schedules.maintenance, "report": settings.report.schedule}
        for schedule in self._schedules.values():
            last_due(schedule, datetime.now(UTC))  # a slip in one is an error now, and not tomorrow
        self._settled: dict[str, datetime] = {}  # the last time of each chore that needs no more thought
        self._failures = dict.fromkeys(RETRY_S, 0)
        self._retry_at = dict.fromkeys(RETRY_S, 0.0)

    def keep_processing(self) -> None:
        """Maintenance takes turns with the runs, since both need the lease and a JVM."""
        with suppress(AcklakeError):  # so that a restart leaves no gap in the series
            self.metrics = self._children.perform("metrics", within_s=QUICK_S)
        due_at = time.monotonic() + PROCESS_EVERY_S
        while not self._stop.wait(GATHER_S):
            is_due = self.has_news.is_set() or self._failures["process"] or time.monotonic() >= due_at
            if is_due and time.monotonic() >= self._retry_at["process"]:
                self.has_news.clear()
                self.metrics = self._try("process") or self.metrics
                due_at = time.monotonic() + PROCESS_EVERY_S
            if not self.has_news.is_set():
                self._do_if_due("maintain")

    def keep_reporting(self) -> None:
        """Apart from the runs, so that it also reports that they have stopped."""
        while not self._stop.wait(GATHER_S):
            self._do_if_due("report")

    def _do_if_due(self, chore: str) -> None:
        due = last_due(self._schedules[chore], datetime.now(UTC))
        if self._settled.get(chore) == due or time.monotonic() < self._retry_at[chore]:
            return
        try:
            if not is_done(self._settings, chore, due):
                self._try(chore)
                if 0 < self._failures[chore] < TRIES:
                    return
        except AcklakeError:  # the lake is away, and the runs say so
            self._retry_at[chore] = time.monotonic() + PROCESS_EVERY_S
            return
        self._settled[chore], self._failures[chore] = due, 0

    def _try(self, task: str) -> Any:
        """None if it failed."""
        try:
            result = self._children.perform(task, within_s=WITHIN_S[task])
        except AcklakeError as error:
            if not self._stop.is_set():
                self._note_failure(task, error)
            return None
        self._failures[task] = 0
        if task != "process":
            log.info("The task %s is done.", task)
        return result

    def _note_failure(self, task: str, error: AcklakeError) -> None:
        what = f"The task {task} of acklake serve failed: {error}"
        log.warning("%s", what)
        self._failures[task] = TRIES if isinstance(error, PartlyDone) else self._failures[task] + 1
        if self._failures[task] % TRIES == 0:  # again and again, for the channels that it has not reached
            try:
                self._children.perform("tell_failure", what, task == "process", within_s=QUICK_S)
            except AcklakeError as failure:
                log.warning("The channels could not be told. %s", failure)
        self._retry_at[task] = time.monotonic() + RETRY_S[task]
