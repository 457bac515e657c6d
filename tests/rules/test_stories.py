"""Each row is a story, and the innocent ones matter as much. An alarm is (round, rule, servers at fault)."""

import pytest

from tests.support.judging import judge_captures
from tests.support.stories import NO_COPY, SILENT, at, held, position, story

FULL = held(1, 100)
BACK = {"restarted": True}
ALL = ["n1", "n2", "n3"]
STORIES = {}


def tell(name, alarms, *rounds, **config):
    STORIES[name] = (story(name, *rounds, **config), alarms)


def with_consumer(replica, *arguments, **more):
    return replica | {"consumers": [position(*arguments, **more)]}


def origin(first, last):
    stream = {"name": "O", "created": at(0), "cluster": {"leader": "n1"}, "config": {"num_replicas": 1}}
    return {"others": [stream | {"state": held(first, last)["state"]}]}


def copying(last, **link):
    return held(1, last, sources=[{"name": "O", "lag": 0, **link}])


# sequence_regression
tell("growth", [], FULL, held(1, 200), held(1, 200))
tell("a lone server loses its tail", [(2, "sequence_regression", ["n1"])], (FULL,), (held(1, 98, **BACK),))
tell(
    "a wiped follower refills",
    [],
    *(FULL, (FULL, FULL, held(0, 0, **BACK)), (FULL, FULL, held(1, 40)), (FULL, FULL, held(1, 90)), FULL),
)
tell("all replay their logs after a kill", [], FULL, held(1, 90, leader=None, **BACK), FULL)
LOW_AND_LEADERLESS = (FULL, held(1, 90, leader=None, **BACK), held(1, 90, leader=None))
tell("synced logs wait for a leader", [(3, "no_leader", [])], *LOW_AND_LEADERLESS, FULL, server={"sync_always": True})
tell("unsynced logs stay short", [(3, "no_leader", []), (3, "sequence_regression", ALL)], *LOW_AND_LEADERLESS)
tell(
    "a follower is reset while its peers are silent",
    [(3, "sequence_regression", ["n3"])],
    *(FULL, (SILENT, SILENT, held(0, 0, **BACK)), (SILENT, SILENT, held(0, 0))),
)
tell(
    "new writes have passed the old end, but the first message is new",
    [(2, "sequence_regression", ["n1"])],
    *((FULL,), (held(1, 500, first_ts=at(1500), last_ts=at(1590), **BACK),)),
)
tell(
    "a memory stream starts over", [], (FULL,), (held(0, 0, **BACK),), (held(1, 5, last_ts=at(1800)),), storage="memory"
)
tell("a stream is made again", [], FULL, held(1, 3, created=at(1400), last_ts=at(1500)))
tell(
    "the last message is deleted, and a restart forgets its time",
    [],
    *(FULL, held(1, 100, 1), held(1, 100, 1, last_ts=at(0.099), **BACK)),
)

ONE_COPY = {"config": {"num_replicas": 1}}
ON_N1, ON_N2 = (held(1, 100, peers=[], leader=node, **ONE_COPY) for node in ("n1", "n2"))
tell(
    "a single replica moves back to its first host",
    [],
    *((ON_N1, NO_COPY, NO_COPY), (NO_COPY, ON_N2, NO_COPY)),
    (held(1, 30, peers=["n2"], leader="n2", **ONE_COPY), ON_N2 | {"peers": ["n1"]}, NO_COPY),
)
tell(
    "a single replica is made empty on another host",
    [(2, "sequence_regression", ["n1"])],
    *((ON_N1, NO_COPY, NO_COPY), (NO_COPY, held(0, 0, peers=[], leader="n2", **ONE_COPY), NO_COPY)),
)
tell(
    "an emptied leader takes writes",
    [(2, "replica_divergence", ["n1"]), (2, "sequence_regression", ["n1"])],
    *(FULL, (held(1, 20, last_ts=at(1500), **BACK), FULL, FULL)),
)
tell(
    "made again on a server that reports no creation time",
    [],
    *(held(1, 100, created=None), held(1, 3, created=None, last_ts=at(1500))),
    server={"version": "2.9.6"},
)

# stream_vanished
tell("its only host is removed", [(2, "stream_vanished", ["n3"])], (NO_COPY, NO_COPY, ON_N1), (NO_COPY, NO_COPY))
tell("deleted on purpose", [], FULL, NO_COPY, NO_COPY)
tell("deleted three captures after a restart", [], FULL, FULL | BACK, FULL, NO_COPY)
tell("gone after a restart", [(2, "stream_vanished", ALL)], FULL, NO_COPY | BACK, NO_COPY)
tell("made anew after a restart", [(2, "stream_vanished", ALL)], FULL, held(0, 0, created=at(1500), **BACK))
tell("a memory stream is gone after a restart", [], (FULL,), (NO_COPY | BACK,), storage="memory")
tell("gone after a long outage", [(5, "stream_vanished", ["n1"])], (FULL,), *[(SILENT,)] * 3, (NO_COPY | BACK,))
tell("not yet recovered by a starting server", [], FULL, (FULL, FULL, NO_COPY | BACK | {"starting": True}), FULL)

# replica_divergence
TWO_SHORT = (held(1, 10**6), held(1, 10**6, 2), held(1, 10**6))
tell("two in a million", [(3, "replica_divergence", ["n2"])], held(1, 10**6), TWO_SHORT, TWO_SHORT)
tell(
    "the leader and a follower lose the same block",
    [(3, "replica_divergence", ["n1", "n2"])],
    *(FULL, (held(41, 100, **BACK), held(41, 100, **BACK), FULL), (held(41, 100), held(41, 100), FULL)),
)
tell(
    "one replica misses a purge",
    [(3, "replica_divergence", [])],
    *(FULL, (held(101, 100), held(101, 100), FULL | BACK), (held(101, 100), held(101, 100), FULL)),
)
MISSED = (held(101, 100), held(101, 100), FULL)
tell("a purge was missed before the first capture", [(2, "replica_divergence", [])], MISSED, MISSED)
tell(
    "deletes are undone by a crash",
    [(2, "replica_divergence", ["n3"])],
    *(held(1, 100, 10), (held(1, 110, 10), held(1, 110, 10), held(1, 110, **BACK))),
)
tell(
    "one replica exceeds the limit",
    [(2, "replica_divergence", ["n3"])],
    *[(held(51, 100), held(51, 100), FULL)] * 2,
    max_msgs=50,
)
KEPT = tuple(with_consumer(replica, 100) for replica in (held(101, 100), held(84, 100), held(101, 100)))
tell(
    "a work queue's follower keeps consumed work",
    [(2, "replica_divergence", ["n2"])],
    KEPT,
    KEPT,
    retention="workqueue",
)
DROPPED = tuple(with_consumer(replica, 20) for replica in (held(21, 100), held(61, 100), held(21, 100)))
tell(
    "a work queue's follower drops waiting work",
    [(2, "replica_divergence", ["n2"])],
    *[DROPPED] * 2,
    retention="workqueue",
)
tell("the retention is not known", [(2, "replica_divergence", [])], TWO_SHORT, TWO_SHORT, retention=None)
tell(
    "a hole in a capped stream that is never idle",
    [(3, "replica_divergence", ["n2"])],
    *[(held(n, n + 999), held(n, n + 1004, 5), held(n + 9, n + 1008)) for n in (100, 200, 300)],
    max_msgs=1000,
)
tell(
    "a busy key-value bucket loses its oldest keys",
    [(2, "replica_divergence", ["n3"])],
    *[(held(1, n, n - 9, num_subjects=9),) * 2 + (held(n - 4, n, num_subjects=5),) for n in (1000, 2000)],
    max_msgs_per_subject=1,
)
tell(
    "one replica never expires",
    [(2, "replica_divergence", ["n3"])],
    *[(held(101, 100), held(101, 100), FULL)] * 2,
    max_age=60 * 10**9,
)

UNEVEN = (held(1, 100, 5), held(1, 100, 9), held(1, 100, 20))
tell("all lose something", [(3, "replica_divergence", ["n2", "n3"])], FULL, tuple(r | BACK for r in UNEVEN), UNEVEN)

# unobserved
tell("a server never rejoins", [], FULL, *[(FULL, FULL, NO_COPY | {"starting": True})] * 2)
tell("a replica stays outside its group", [], FULL, *[(FULL, FULL, held(1, 100, peers=[], leader="n3"))] * 2)

# content_divergence
LARGER = (FULL, held(1, 100, bytes=5007), FULL)
tell("the same range takes other sizes", [(2, "content_divergence", [])], LARGER, LARGER)

# replica_missing, replica_stalled, no_leader, impossible_state
ALONE = (held(1, 200, peers=[], config={"num_replicas": 1}), NO_COPY, NO_COPY)
HUGE, WHOLE = (held(1, 100, last_ts=None, bytes=1) for _ in range(2))
HUGE["state"] |= {"last_seq": 2**61, "messages": 1, "num_deleted": 2**61 - 1}
WHOLE["state"] |= {"last_seq": 2**61, "messages": 2**61}
LACKS = (FULL, FULL, NO_COPY)
tell("a copy is gone", [(3, "replica_divergence", ["n3"]), (3, "replica_missing", ["n3"])], FULL, LACKS, LACKS)
tell("scaled down", [], FULL, LACKS, *[(held(1, 100, peers=[], config={"num_replicas": 1}), NO_COPY, NO_COPY)] * 2)
tell("a silent server's copy is not missing", [], FULL, *[(FULL, FULL, SILENT)] * 3)
tell("stalled", [(3, "replica_stalled", ["n3"])], FULL, (held(1, 200),) * 2 + (FULL,), (held(1, 300),) * 2 + (FULL,))
tell("behind and advancing", [], FULL, *[(held(1, 1000 * n),) * 2 + (held(1, 101 + n),) for n in (1, 2, 3)])
tell("a new replica is where the old one was", [], FULL, ALONE, ALONE, (held(1, 200),) * 2 + (FULL,))
tell("made between two reads, and electing", [], NO_COPY, (NO_COPY, NO_COPY, held(0, 0, leader=None)), FULL)
tell(
    "most copies are gone after a restart",
    [(2, "replica_divergence", ["n2", "n3"]), (2, "replica_missing", ["n2", "n3"])],
    *(FULL, (held(1, 100, leader=None), NO_COPY | BACK, NO_COPY | BACK)),
)
tell("a count below zero", [(1, "impossible_state", ["n1"])], (held(1, 100, messages=2**64 - 3),))
tell("the largest counters", [(2, "replica_divergence", ["n1"])], *[(HUGE, WHOLE, WHOLE)] * 2)
tell("an election", [], FULL, held(1, 100, leader=None), FULL)
tell("no election", [(3, "no_leader", [])], FULL, held(1, 100, leader=None), held(1, 100, leader=None))
tell("more messages than sequences", [(1, "impossible_state", ["n1"])], (held(1, 100, messages=105),))
tell("the first sequence is past the end", [(1, "impossible_state", ["n1"])], (held(200, 100, messages=0),))

# consumers
tell("a consumer is read after its stream", [], *[with_consumer(held(1, n), n + 5) for n in (100, 200, 300)])
tell("a consumer waits for a future start", [], *[with_consumer(FULL, 4999, 0, deliveries=0)] * 2)
AT_80, AT_30 = with_consumer(FULL, 80), with_consumer(FULL, 30)
OLDER = {"server": {"version": "2.12.1"}}
tell("all forget their acks", [(2, "consumer_ack_regression", ALL)], AT_80, AT_30 | BACK)
tell(
    "a restart shifts a consumer's creation time",
    [(2, "consumer_ack_regression", ALL)],
    *(AT_80, with_consumer(FULL, 30, created=at(900)) | BACK),
)
tell("acks are forgotten at a leader change", [(2, "consumer_ack_regression", ALL)], AT_80 | OLDER, AT_30 | OLDER)
tell("an operator resets a consumer", [], AT_80, AT_30, AT_30)
tell("a consumer is made again during a restart", [], AT_80, *[with_consumer(FULL, 0, created=at(1400)) | BACK] * 2)
tell("a follower's position heals", [], AT_80, (AT_80, AT_80, AT_30 | BACK), AT_80)
tell("a follower's position stays behind", [(2, "consumer_replica_drift", [])], *[(AT_80, AT_80, AT_30)] * 2)
tell("an old follower's position means nothing", [], *[(AT_80, AT_30, AT_30)] * 2, server={"version": "2.10.20"})
tell("a filtered leader runs ahead", [], *[(with_consumer(FULL, 100, deliveries=30), AT_30, AT_30)] * 2)

# source_gap
tell("a source keeps up", [], *[(copying(n) | origin(1, n + 5),) for n in (10, 20, 30, 40)])
tell("a source and its origin are idle", [], (copying(20) | origin(1, 10),), *[(copying(20) | origin(1, 20),)] * 4)
tell("a filter matches nothing new", [], *[(copying(5, filter_subject="a") | origin(1, n),) for n in (10, 20, 30, 40)])
tell("a source stalls with no lag", [(4, "source_gap", [])], *[(copying(5) | origin(1, n),) for n in (10, 20, 30, 40)])
tell("a source is beyond its origin", [(2, "source_gap", [])], *[(copying(50, seq=50) | origin(1, 9),)] * 2)
tell("the origin expires uncopied", [(3, "source_gap", [])], *[(copying(5, seq=5) | origin(30, 40),)] * 3)
tell("a source fails", [(3, "source_gap", [])], *[(copying(5, error={"description": "stream not found"}),)] * 3)


@pytest.fixture(scope="module")
def judged():
    captures = [capture for captures, _ in STORIES.values() for capture in captures]
    return judge_captures(captures)


@pytest.mark.parametrize("name", STORIES)
def test_alarms(judged, name):
    assert judged[name].health
    assert sorted((row["round"], row["rule"], row["servers"]) for row in judged[name].alarms) == STORIES[name][1]


@pytest.mark.parametrize(
    ("name", "figures"),
    [
        ("a lone server loses its tail", (99, 100, 2)),
        ("two in a million", (None, None, 2)),
        ("the leader and a follower lose the same block", (1, 40, 40)),
        ("gone after a restart", (1, 100, 100)),
        ("the origin expires uncopied", (6, 29, 24)),
        ("new writes have passed the old end, but the first message is new", (None, 100, None)),
    ],
)
def test_range_and_count_are_given_where_they_are_known(judged, name, figures):
    (alarm,) = judged[name].alarms
    assert (alarm["from_seq"], alarm["to_seq"], alarm["messages"]) == figures


def test_every_summary_is_one_sentence_with_no_placeholder_left(judged):
    for rows in judged.values():
        for row in rows.findings:
            assert row["summary"].endswith("."), row["summary"]
            assert row["summary"].isascii(), row["summary"]
            assert not any(flaw in row["summary"] for flaw in (". ", "{", " on ,")), row["summary"]


@pytest.mark.parametrize("name", ["a server never rejoins", "a replica stays outside its group"])
def test_a_replica_that_is_never_compared_is_not_green(judged, name):
    assert [(row["round"], row["servers"]) for row in judged[name].of("unobserved")] == [(3, ["n3"])]


def test_a_copy_that_lost_less_is_not_trusted(judged):
    assert judged["all lose something"].alarms[0]["trusted"] == []


def test_a_deliberate_delete_is_noted_once(judged):
    notes = judged["deleted on purpose"].of("stream_vanished", alarms_only=False)
    assert [(row["round"], row["severity"]) for row in notes] == [(2, "info")]
