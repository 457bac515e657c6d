"""Which captures a log has judged again, and what the rules are then given. No Spark."""

from datetime import timedelta
from pathlib import Path

import pytest

from acklake.lake.head import Checkpoint, Head
from acklake.lake.raw import Manifest, land
from acklake.lake.reader import Reader
from acklake.lake.storage.base import FolderStorage
from acklake.pipeline.judging.in_process import as_tables
from acklake.pipeline.judging.logs import plan_logs
from acklake.pipeline.judging.plan import plan_ingest
from acklake.pipeline.judging.replay import Horizon
from tests.support.logs import BEGINNING, IO_ERROR, STOP, lines, read_logs, start, write_log
from tests.support.made_up import MadeUpLake

RESTART = lines(*STOP, *start(), "[INF]   Restored 9 messages for stream 'APP > JOBS'", IO_ERROR)


def snapshot(day):
    at = BEGINNING + timedelta(days=day - 2.5)  # the restart lies between days 2 and 3
    return Manifest(capture_id=f"day-{day}", kind="snapshot", source="http", cluster="lab", captured_at=at)


def landed(content):
    (capture,) = read_logs(write_log("n1.log", content), cluster="lab")
    return land(FolderStorage(Path("lake")), capture)[0]


def planned(entering, *, logs=(), leaving=(), days=range(6), expired_day=None):
    """In a lake that has a checkpoint for each day, and has judged `logs`."""
    storage, lake = FolderStorage(Path("lake")), MadeUpLake()
    lake.rows["captures"] = [each.model_dump() for each in (*map(snapshot, days), *logs)]
    reader = Reader((as_tables(plan_logs(storage, None, logs).rows()) | {"captures": lake.arrow("captures")}).get)
    points = [Checkpoint(round=day + 1, folder="", memory_format=0, **snapshot(day).model_dump()) for day in days]
    horizon = Horizon({"lab": points}, {"lab": snapshot(expired_day).captured_at} if expired_day else {})
    return plan_ingest(reader, horizon, Head(), entering, leaving, logs=plan_logs(storage, reader, entering, leaving))


@pytest.mark.parametrize(("expired_day", "days"), [(None, [3, 4, 5]), (4, [5]), (5, [])])
def test_the_captures_after_its_events_are_judged_again_as_far_as_they_are_kept(expired_day, days):
    plan = planned([landed(RESTART)], expired_day=expired_day)
    assert plan.batch.replayed == [f"day-{day}" for day in days]
    assert not plan.cold


def test_a_log_that_has_only_grown_by_what_explains_nothing_replays_nothing():
    plan = planned([landed(RESTART)], logs=[landed(RESTART[:-1])])
    assert plan.batch.rounds == []
    assert [row.kind for row in plan.logs.events["lab"]] == ["clean_stop", "start", "restored", "write_failed"]


def test_a_later_capture_is_given_the_stored_events():
    plan = planned([snapshot(3)], logs=[landed(RESTART)], days=range(3))
    assert [row.kind for row in plan.batch.logged["lab"]] == ["clean_stop", "start", "restored"]
    assert plan.logs.judged == []


def test_what_a_forgotten_log_showed_stays_only_if_another_shows_it():
    logs = [landed(RESTART), landed(RESTART[-1:])]
    plans = [planned([], logs=logs, leaving=[each]) for each in logs]
    assert [(len(plan.logs.events["lab"]), len(plan.batch.replayed)) for plan in plans] == [(1, 3), (4, 0)]
