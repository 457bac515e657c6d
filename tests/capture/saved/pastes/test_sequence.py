"""Befores and afters, and consumers beside their streams. The innocent stories matter as much."""

import json
from pathlib import Path

import pytest

from tests.capture.saved.pastes.support import told, told_of

FELL = [("sequence_regression", "warning", "n1")]


def info(last, *, messages=None, leader="n1", created="2030-01-01 10:00:00", replicas=()):
    messages = last if messages is None else messages
    peers = "".join(f"  Replica: {replica}\n" for replica in replicas)
    return (
        f"Information for Stream S created {created}\n  Replicas: {len(replicas) + 1}\n  Retention: Limits\n"
        f"Cluster Information:\n  Leader: {leader}\n{peers}State:\n  Messages: {messages}\n"
        f"  First Sequence: {last - messages + 1}\n  Last Sequence: {last}\n  Active Consumers: 1\n\n"
    )


def untitled(last, subjects):
    return f"  Subjects: {subjects}\n" + info(last).partition("\n")[2]


def consumer(position, *, ago="", leader="n1", created="2030-01-01 10:00:05"):
    figures = f"Consumer sequence: {position:,} Stream sequence: {position:,}"
    return (
        f"Information for Consumer S > c created {created}\nCluster Information:\n  Leader: {leader}\nState:\n"
        f"  Last Delivered Message: {figures}{ago and f' Last delivery: {ago} ago'}\n"
        f"  Acknowledgment floor: {figures}\n  Unprocessed Messages: 0\n\n"
    )


def follower(state):
    return info(9, replicas=["n2, current, seen 1ms ago", f"n3, {state}"])


def reply(last, second, storage="file"):
    state = {"messages": last, "first_seq": min(last, 1), "last_seq": last, "consumer_count": 0}
    config = {"name": "S", "num_replicas": 1, "storage": storage}
    times = {"created": "2030-01-01T10:00:00Z", "ts": f"2030-01-01T11:00:{second:02}Z"}
    return json.dumps({"config": config, "state": state, "cluster": {"leader": "n1"}} | times) + "\n"


AHEAD = [("consumer_ahead_of_stream", "warning", "n1")]
STALLED = [("replica_stalled", "warning", "n3")]
STORIES = {
    "growth": (info(5) + info(9), [], None),
    "the same twice": (info(5) + info(5), [], None),
    "a fall": (info(9) + info(5), FELL, "from 9 to 5"),
    "a fall that was covered": (info(9) + info(0) + info(12), FELL, "from 9 to 0"),
    "a fall under a new leader": (info(9, leader="n2") + info(0), FELL, "from 9 to 0"),
    "growth, with the after first": (f"After the restart:\n{info(9)}Before:\n{info(5)}", [], None),
    "two untitled streams": (untitled(9, "a.>") + untitled(5, "b.>"), [], None),
    "one untitled stream": (untitled(9, "a.>") + untitled(5, "a.>"), FELL, "from 9 to 5"),
    "made anew": (info(9) + info(0, created="2030-01-01 10:07:11"), [], "was then made anew"),
    "emptied": (info(9) + info(9, messages=0), [], "went from 9 messages to 0"),
    "a sequence with two times": (
        "".join(info(9).replace("Last Sequence: 9", f"Last Sequence: 9 @ 2030-01-01 11:0{n}:01") for n in (1, 8)),
        [],
        "may have been used twice",
    ),
    "a mirror": (info(9).replace("State:", "Mirror Information:\n  Stream Name: O\n  Lag: 0\nState:"), [], "keeps up"),
    "dates count beside text": (reply(9, 30) + reply(5, 10) + consumer(9), [], None),
    "dates beat the order": (reply(9, 30) + reply(5, 10), [], None),
    "a dated fall": (reply(5, 30) + reply(9, 10), [("sequence_regression", "critical", "n1")], "to 5"),
    "a restart may have emptied its memory": (reply(9, 10, "memory") + reply(0, 30, "memory"), FELL, "to 0"),
    "a consumer that keeps up": (info(900) + consumer(900), [], None),
    "a consumer beyond the end": (info(900) + consumer(950, ago="3h2m1s"), AHEAD, "950"),
    "a busy consumer, read later": (info(900) + consumer(950, ago="12ms"), [], "as of another moment"),
    "a busy consumer, read first": (consumer(950, ago="12ms") + info(900), AHEAD, "950"),
    "an ack floor that fell": (
        follower("current") + consumer(9, leader="n2") + consumer(4, leader="n2"),
        [("consumer_ack_regression", "warning", "n2")],
        "from 9 to 4",
    ),
    "a consumer made anew": (info(9) + consumer(9) + consumer(0, created="2030-01-01 10:09:00"), [], None),
    "a consumer alone": (consumer(9), [], "were not given"),
    "a current follower": (follower("current, seen 1ms ago, 3 operations behind"), [], "jsz --all"),
    "outdated for a moment": (follower("outdated, seen 1ms ago"), [], "jsz --all"),
    "outdated and behind": (follower("outdated, seen 1ms ago, 1,200 operations behind"), STALLED, "1,200 operations"),
    "offline": (follower("current, OFFLINE, seen 9s ago"), STALLED, "n3 is offline"),
    "no leader": (
        info(9, leader="", replicas=["n2, outdated, not seen", "n3, outdated, not seen"]),
        [("no_leader", "warning")],
        "has no leader",
    ),
    "a negative count": (
        info(9).replace("  Active", "  Deleted Messages: -3,602\n  Active"),
        [("impossible_state", "warning", "n1")],
        "-3,602",
    ),
    "a trimmed state": ('"state": {"messages": 3, "first_seq": 1, "last_seq": 9},', [], "may have more replicas"),
    "states by server": (
        'nats-0:\n{"messages": 900, "last_seq": 900}\nnats-1:\n{"messages": 0, "last_seq": 0}',
        [("replica_stalled", "warning", "nats-1")],
        "is at sequence 0",
    ),
}


@pytest.mark.parametrize(("text", "faults", "words"), STORIES.values(), ids=STORIES)
def test_a_story(text, faults, words):
    found = told_of(text)
    assert found.faults == faults
    assert words in found.text if words else found.is_ok


@pytest.mark.parametrize(("first", "second"), [("before.txt", "after.txt"), ("9.txt", "10.txt"), ("a.txt", "b.txt")])
def test_the_files_of_a_folder_are_in_the_order_that_their_names_mean(first, second):
    Path("case").mkdir()
    for earlier, later, faults in ((5, 9, []), (9, 5, FELL)):
        Path("case", first).write_text(info(earlier))
        Path("case", second).write_text(info(later))
        assert told("case").faults == faults


def test_files_that_are_named_for_their_leaders_are_in_no_order():
    Path("n1.txt").write_text(info(9, replicas=["n2, current"]))
    Path("n2.txt").write_text(info(5, leader="n2", replicas=["n1, current"]))
    found = told("n1.txt", "n2.txt")
    assert (found.faults, found.is_ok) == ([], False)


def test_every_server_may_lead_a_stream_while_no_follower_was_seen():
    other = info(5, leader="n2", replicas=["n1, current"]).replace("Stream S", "Stream T")
    assert "no figures of S on n2" in told_of(info(9, replicas=["n2, current"]) + other).text
