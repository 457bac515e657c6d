"""What a run judges again when captures leave. No Spark."""

import pytest

from acklake.lake.head import Checkpoint, Head
from acklake.lake.raw import Manifest
from acklake.pipeline.judging.plan import plan_ingest
from acklake.pipeline.judging.replay import Horizon
from tests.support.made_up import MadeUpLake
from tests.support.stories import at


def snapshot(number):
    return Manifest(capture_id=str(number), kind="snapshot", source="file", cluster="prod", captured_at=at(number))


def plan(leaving, entering=(), checkpoints=(2, 4, 6), expired_until=None, opened_by=None):
    """Of a cluster with the captures 1 to 6."""
    lake = MadeUpLake()
    lake.rows["captures"] = [snapshot(number).model_dump() for number in range(1, 7)]
    if opened_by:
        lake.incident(opened_by=opened_by)
    points = [
        Checkpoint(round=number, capture_id=str(number), captured_at=at(number), folder="f", memory_format=2)
        for number in checkpoints
    ]
    horizon = Horizon({"prod": points}, {"prod": at(expired_until)} if expired_until else {})
    return plan_ingest(lake.reader(), horizon, Head(), list(map(snapshot, entering)), list(map(snapshot, leaving)))


@pytest.mark.parametrize(
    ("leaving", "entering", "kept", "judged"),
    [
        ([5], [], [2, 4], "6"),
        ([4], [], [2], "356"),
        ([5, 6], [], [2], "34"),
        ([5, 6], [7], [2, 4], "7"),
        ([1], [], [], "23456"),
        ([2, 3, 4, 5, 6], [], [], "1"),
        ([1, 2, 3, 4, 5, 6], [], [], ""),
    ],
)
def test_the_replay_starts_at_the_last_checkpoint_that_saw_none_of_them(leaving, entering, kept, judged):
    found = plan(leaving, entering)
    assert [point.round for point in found.batch.kept["prod"]] == kept
    assert [row["capture_id"] for row in found.batch.rounds] == list(judged)
    assert (found.newest, found.warm_up) == (list(judged[-1:]), set())


def test_retention_does_not_matter_while_a_checkpoint_precedes_what_leaves():
    found = plan([5], expired_until=3)
    assert (found.rejudged, found.cold) == ({"6"}, set())


def test_without_such_a_checkpoint_the_rules_warm_up_on_what_is_left():
    found = plan([5], checkpoints=[6], expired_until=2)
    assert (found.cold, found.warm_up, found.rejudged) == ({"prod"}, {"3", "4"}, {"6"})


def test_an_expired_capture_costs_the_checkpoints_only_if_an_incident_speaks_of_it():
    assert plan([1], expired_until=3).batch.kept == {}
    found = plan([1], expired_until=3, opened_by="1")
    assert (found.batch.kept, found.warm_up, found.rejudged) == ({"prod": []}, {"4"}, {"5", "6"})


def test_a_checkpoint_that_leaves_makes_nothing_look_late():
    assert [each.kind for each in plan([6], [5.5], checkpoints=[6], expired_until=2).manifests] == ["snapshot"]
