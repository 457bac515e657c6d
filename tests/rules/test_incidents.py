"""When incidents open and resolve. An incident is (rule, last good round, opened, resolved)."""

import pytest

from tests.support.judging import NO_ALARM, judge_captures
from tests.support.stories import NO_COPY, SILENT, at, held, story

FULL = held(1, 100)
SHORT = (FULL, held(1, 100, 7), FULL)
DIPPED = held(1, 80, restarted=True)
COVERED = held(1, 150, last_ts=at(1700))
BUSY = (held(1, 900, 800), held(1, 910, 815), held(1, 920, 812))
KEPT = tuple(held(first, 100, config={"retention": "workqueue"}) for first in (101, 84, 101))

STORIES = {
    "a repair resolves it": ([FULL, SHORT, SHORT, SHORT, FULL], [("replica_divergence", 1, 3, 5)]),
    "a silent server resolves nothing": (
        [FULL, SHORT, SHORT, (FULL, SILENT, FULL), SHORT],
        [("replica_divergence", 1, 3, None)],
    ),
    "nor does a capture that cannot compare": ([FULL, SHORT, SHORT, BUSY], [("replica_divergence", 1, 3, None)]),
    "it comes back as a new incident": (
        [FULL, SHORT, SHORT, FULL, SHORT, SHORT],
        [("replica_divergence", 1, 3, 4), ("replica_divergence", 4, 6, None)],
    ),
    "deleting the stream ends a condition": ([FULL, SHORT, SHORT, NO_COPY], [("replica_divergence", 1, 3, 4)]),
    "new writes do not resolve a loss": ([FULL, DIPPED, COVERED, COVERED], [("sequence_regression", 1, 2, None)]),
    "nor does deleting the stream": ([FULL, DIPPED, COVERED, NO_COPY], [("sequence_regression", 1, 2, None)]),
    "the same messages coming back does": ([FULL, DIPPED, FULL], [("sequence_regression", 1, 2, 3)]),
    "an outage does not split a loss": (
        [FULL, DIPPED, (SILENT,) * 3, held(1, 80)],
        [("sequence_regression", 1, 2, None)],
    ),
    "a second loss is a second incident": (
        [FULL, DIPPED, COVERED, held(1, 120, restarted=True)],
        [("sequence_regression", 1, 2, None), ("sequence_regression", 3, 4, None)],
    ),
    "even below the old end": (
        [FULL, DIPPED, held(1, 90, last_ts=at(1700)), held(1, 85, restarted=True), held(1, 85)],
        [("sequence_regression", 1, 2, None), ("sequence_regression", 1, 4, None)],
    ),
    "a restart does not mend a difference that still shows": (
        [KEPT[1], KEPT, KEPT, (KEPT[0], KEPT[1] | {"restarted": True}, KEPT[2])],
        [("replica_divergence", 2, 3, None)],
    ),
    "a stream that reappears had not vanished": (
        [FULL, NO_COPY | {"restarted": True}, NO_COPY, FULL],
        [("stream_vanished", 1, 2, 4)],
    ),
    "one that is made anew had": (
        [FULL, NO_COPY | {"restarted": True}, held(0, 0, created=at(1800)), held(1, 5, created=at(1800))],
        [("stream_vanished", 1, 2, None)],
    ),
}


@pytest.fixture(scope="module")
def judged():
    captures = [capture for name, (rounds, _) in STORIES.items() for capture in story(name, *rounds)]
    return judge_captures(captures)


@pytest.mark.parametrize("name", STORIES)
def test_life_of_an_incident(judged, name):
    rounds = {at(1000 + 300 * number): number for number in range(1, 10)} | {None: None}
    assert [
        (row["rule"], rounds[row["last_good_at"]], rounds[row["opened_at"]], rounds[row["resolved_at"]])
        for row in judged[name].incidents
        if row["rule"] not in NO_ALARM
    ] == STORIES[name][1]


def test_each_finding_above_info_belongs_to_an_incident_of_its_own_rule(judged):
    for rows in judged.values():
        rules = {row["incident_id"]: row["rule"] for row in rows.incidents}
        assert len(rules) == len(rows.incidents)
        for row in rows.findings:
            assert rules.get(row["incident_id"]) == (None if row["severity"] == "info" else row["rule"])
