"""What `serve` does when, and what it does about a task that fails."""

import socket
import threading
from datetime import UTC, datetime

import psutil
import pytest

from acklake.errors import AcklakeError
from acklake.lake.lease import leased
from acklake.lake.state import put_state
from acklake.pipeline.service import duties
from acklake.pipeline.service.children import Children
from acklake.pipeline.tasks.chores import last_due
from acklake.settings import Settings
from tests.support.command import run_command
from tests.support.lakes import import_round, storage_of
from tests.support.made_up import ago


class Script:
    """Stands in for the children. `failing` says how many more times each task fails."""

    def __init__(self, **failing):
        self.stop, self.failing, self.performed = threading.Event(), failing, []

    def perform(self, task, *_, within_s):
        self.performed.append(task)
        self.failing[task] = self.failing.get(task, 0) - 1
        if self.failing[task] >= 0:
            raise AcklakeError("It broke.")
        return f"the result of {task}"


@pytest.fixture
def work(monkeypatch):
    """Runs one of the loops for so many turns, with no pauses."""
    monkeypatch.setattr(duties, "RETRY_S", dict.fromkeys(duties.RETRY_S, 0))

    def work(loop, script, turns, has_news=False):
        stops = iter([False] * turns)
        script.stop.wait = lambda _: next(stops, True)
        working = duties.Duties(Settings(), script)
        if has_news:
            working.has_news.set()
        getattr(working, loop)()
        return working

    return work


@pytest.mark.parametrize(
    ("failures", "tasks"),
    [
        (0, ["process"]),
        (2, ["process"] * 3),
        (5, [*["process"] * 3, "tell_failure", *["process"] * 3]),
    ],
)
def test_a_run_is_tried_until_it_works_and_a_lasting_failure_is_told(work, failures, tasks):
    script = Script(process=failures)
    assert work("keep_processing", script, 10, has_news=True).metrics == "the result of process"
    assert script.performed == ["metrics", *tasks]


@pytest.mark.parametrize(
    ("last", "failures", "tasks"),
    [
        pytest.param(None, 0, [], id="a new lake"),
        pytest.param(ago(seconds=0), 0, [], id="Airflow has sent it"),
        pytest.param(ago(days=3), 0, ["report"], id="days were missed"),
        pytest.param(ago(days=3), 9, [*["report"] * 3, "tell_failure"], id="the mail server is down"),
    ],
)
def test_the_report_goes_out_once(work, last, failures, tasks):
    if last:
        put_state(storage_of("lake"), "pipeline", "last_report", {"at": last})
    work("keep_reporting", script := Script(report=failures), 10)
    assert script.performed == tasks


def test_airflow_has_five_minutes_to_do_a_chore_first():
    days = [last_due("12 7 * * *", datetime(2026, 3, 2, 7, minute, tzinfo=UTC)).day for minute in (16, 18)]
    assert days == [1, 2]


def test_a_task_that_hangs_is_ended(corpus):
    import_round(corpus, "lake", 1, days_ago=1)
    before = set(psutil.Process().children())
    with leased(storage_of("lake"), 0), pytest.raises(AcklakeError, match="did not finish in time"):
        Children({}, threading.Event()).perform("process", within_s=1)
    assert set(psutil.Process().children()) == before


def test_a_start_that_cannot_work_is_refused(monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        arguments = ("serve", f"http://127.0.0.1:{port}", "--port", port)
        assert "Change --host or --port" in run_command(*arguments, code=3).err
        monkeypatch.setenv("ACKLAKE_REPORT_SCHEDULE", "daily")
        assert "not a cron expression" in run_command(*arguments, code=3).err
