"""What is drawn of a stream."""

from collections import defaultdict

import pytest

from acklake.capture.saved.replies import read_snapshots
from acklake.status.figures.stream_history import read_stream_history
from acklake.status.scope import Scope, asking
from tests.support.explaining import reader_of
from tests.support.stories import SILENT, at, held, story


def histories(captures):
    reader, scope = reader_of(captures), Scope(at(0), max(each.captured_at for each in captures))
    streams = reader.rows("SELECT DISTINCT cluster, account, account_id, stream FROM replica_sequences")
    return {row["stream"]: read_stream_history(asking(reader), row, scope) for row in streams}


def recorded(live, case):
    return histories(list(read_snapshots(sorted((live / case).glob("0*/*.json")), "lab", named=set())))


def captures_apart(history, column):
    by_capture = defaultdict(set)
    for row in history.replicas:
        by_capture[row["captured_at"]].add(row[column])
    return sum(len(heights) > 1 for heights in by_capture.values())


def test_healthy_busy_streams_lie_on_one_line(live):
    drawn = recorded(live, "healthy-live-messages-2.15.3").values()
    assert not any(each.has_split for each in drawn)
    # In one capture a server is still catching up after its restart, by some seconds.
    assert max(captures_apart(each, "last_seq") for each in drawn) > 1
    assert max(captures_apart(each, "drawn_seq") for each in drawn) == 1


def test_only_the_damaged_replica_lacks_messages(live):
    drawn = recorded(live, "fault-live-delete1-2.15.3").values()
    assert {row["server"] for each in drawn for row in each.replicas if row["holes"]} == {"n1"}


def test_a_replica_that_stalls_is_drawn_apart():
    behind = [(held(1, 100 * number), held(1, 100), held(1, 100 * number)) for number in range(1, 6)]
    assert captures_apart(histories(story("prod", *behind))["S"], "drawn_seq") >= 3


@pytest.mark.parametrize(
    ("away", "stretches"),
    [
        pytest.param([(held(1, 5), SILENT, held(1, 5))], {"n1": 1, "n2": 2}, id="a server is down"),
        pytest.param([(SILENT, SILENT, SILENT)], {"n1": 2, "n2": 2}, id="all are"),
        pytest.param([(held(1, 5), held(1, 5, restarted=True), held(1, 5))], {"n1": 1, "n2": 2}, id="between captures"),
    ],
)
def test_no_line_runs_through_an_absence(away, stretches):
    replicas = histories(story("prod", *[held(1, 5)] * 400, *away, *[held(1, 5)] * 2))["S"].replicas
    assert {name: len({row["stretch"] for row in replicas if row["server"] == name}) for name in stretches} == stretches


def test_nor_through_a_time_without_captures():
    captures = story("prod", *[held(1, 5)] * 20)
    assert {row["stretch"] for row in histories(captures[:5] + captures[-5:])["S"].replicas} == {0, 1}
