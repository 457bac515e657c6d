"""What a watcher's tips prove, and what they leave in doubt. Twenty messages are written a second."""

import random
from itertools import pairwise
from typing import NamedTuple

import pytest

from acklake.facts.flatten import TIPS_FILE
from tests.support.flight import KINDS, Flight
from tests.support.judging import judge_captures
from tests.support.stories import NODES, at

ALL = list(NODES)
BEFORE = "write 5; sync; write 5.5"  # 100 messages are on disk, and the last look sees 200 of 210
RETURN = "wait 3; start; wait 2; elect n1"
ROLLING = "; ".join(f"kill {a}; elect {b}; write 3; start {a}; write 4" for a, b in pairwise([*NODES, "n1"]))


class Story(NamedTuple):
    script: str
    lost: tuple | None = None  # the servers, and the range
    is_in_doubt: bool = False
    kind: str = "plain"
    replicas: int = 3


LOSSES = {
    **{
        f"a covered power cut, {kind}": Story(f"{BEFORE}; cut; {RETURN}; wait 2; write 9", (ALL, 101, 200), kind=kind)
        for kind in KINDS
    },
    "a single replica": Story(f"{BEFORE}; cut; {RETURN}; burst 500", (["n1"], 101, 200), replicas=1),
    "nothing is written afterwards": Story(f"{BEFORE}; cut; {RETURN}", (ALL, 101, 200)),
    "a quorum is cut, and the third keeps its messages": Story(
        f"{BEFORE}; cut n1 n2; hang n3; wait 3; start n1 n2; elect n1; wait 2; write 2; wake n3; write 9",
        (["n1", "n2"], 101, 200),
    ),
    "one was down, and one loses what the two others acknowledged": Story(
        "write 5; sync; kill n1; elect n2; write 5.5; cut n2; hang n3; wait 3; start n1 n2; elect n1; wait 2; write 9",
        (["n1", "n2"], 101, 200),
    ),
    "the range is what all the named replicas lost": Story(
        f"write 5; sync; write 2; sync n3; write 3.5; cut; {RETURN}; wait 2; write 9", (ALL, 141, 200)
    ),
    "a capture saw a part of what was lost": Story(
        f"write 5; sync; write 2; sync n3; write 1; collect 0; write 2.5; cut; {RETURN}", (ALL, 141, 200)
    ),
    "the watcher loses power too": Story(
        f"{BEFORE}; pause_watcher; cut; {RETURN}; write 2; new_watcher; write 9", (ALL, 141, 200)
    ),
}
DOUBTS = {
    "publishers that buffer cover the range between two looks": f"{BEFORE}; cut; {RETURN}; burst 500",
    "the replica that was down has all of its own, and none of what was lost": (
        "write 5; sync; kill n1; elect n2; write 5.5; cut n2; hang n3; wait 3; start n1 n2; wait 2; elect n1; burst 500"
    ),
    "the watcher is back too late": f"{BEFORE}; pause_watcher; cut; {RETURN}; write 9; new_watcher",
    "a paused watcher did not see the end": f"write 5; sync; pause_watcher; write 9; cut; {RETURN}; resume_watcher",
    "nor did one that was cut off": (
        f"write 5; cut_off_watcher; write 9; sync; write 5; cut; resume_watcher; {RETURN}; write 2"
    ),
    "a later restart that went well clears nothing": (
        f"{BEFORE}; cut; {RETURN}; burst 500; wait 100; kill; {RETURN}; write 2"
    ),
}
INNOCENT = {
    **{f"every server is killed, {kind}": Story(f"{BEFORE}; kill; {RETURN}; burst 500", kind=kind) for kind in KINDS},
    **{f"a rolling restart, {kind}": Story(f"{BEFORE}; {ROLLING}", kind=kind) for kind in KINDS},
    "a single replica is killed": Story(f"{BEFORE}; kill; {RETURN}; write 9", replicas=1),
    "and takes writes again before it is seen": Story(f"{BEFORE}; kill; start; elect n1; write 9", replicas=1),
    "a look meets it as it shuts down, and it is back at once": Story(
        f"{BEFORE}; write 0.4; drain; wait 0.2; kill; start; elect n1; write 9", replicas=1
    ),
    "servers list no streams as they shut down": Story(f"{BEFORE}; drain; wait 1; kill; {RETURN}; write 9"),
    "a power cut just after a sync": Story(f"{BEFORE}; sync; cut; {RETURN}; write 9"),
    "the replicas replay their logs": Story(
        f"{BEFORE}; kill; unflushed; wait 3; start; wait 9; elect n1; wait 1; write 9"
    ),
    "one follower loses power, and is filled again": Story(f"{BEFORE}; cut n3; write 3; start n3; write 9"),
    "a quorum is cut, and the third leads": Story(f"{BEFORE}; cut n1 n2; wait 3; start n1 n2; elect n3; write 9"),
    "a new watcher takes over in the outage": Story(f"{BEFORE}; kill; wait 9; new_watcher; {RETURN}; write 9"),
    "a leader whose clock was ahead comes back": Story(
        "ahead n1 9; write 5.9; kill n1; elect n2; write 2; hang n2; start n1; wait 2; wake n2; elect n2; write 9"
    ),
}
STORIES = LOSSES | INNOCENT | {name: Story(script, is_in_doubt=True) for name, script in DOUBTS.items()}


def judge(flights):
    return judge_captures([capture for flight in flights for capture in flight.captures])


@pytest.fixture(scope="module")
def judged():
    return judge([Flight(name, story.script, story.kind, story.replicas) for name, story in STORIES.items()])


@pytest.mark.parametrize("name", LOSSES)
def test_a_loss_is_one_proven_incident_with_its_replicas_and_range(judged, name):
    (incident,) = [row for row in judged[name].incidents if row["rule"] == "sequence_regression"]
    assert (incident["servers"], incident["from_seq"], incident["to_seq"]) == LOSSES[name].lost
    assert (incident["severity"], incident["certainty"], incident["resolved_at"]) == ("critical", "proven", None)
    assert incident["is_lower_bound"]


def test_the_window_holds_the_acks_that_no_look_saw(judged):
    finding = judged["a covered power cut, plain"].of("sequence_regression")[-1]
    assert (finding["window_from"], finding["window_to"]) == (at(1004.95), at(1013.5))
    assert finding["summary"].startswith("S lost at least 100 acknowledged messages on n1, n2, n3, published between")


@pytest.mark.parametrize(("kind", "trusted"), [("plain", ["n3"]), ("queue", [])])
def test_a_replica_is_trusted_only_while_it_shows_the_old_messages(kind, trusted):
    flight = Flight(kind, f"{BEFORE}; cut n1 n2; wait 3; start n1 n2; elect n1; wait 2; write 2", kind)
    assert judge([flight])[kind].of("sequence_regression")[0]["trusted"] == trusted


@pytest.mark.parametrize("name", DOUBTS)
def test_what_tips_cannot_decide_stays_an_unverified_restart(judged, name):
    (incident,) = [row for row in judged[name].incidents if row["rule"] == "unverified_restart"]
    assert not incident["resolved_at"]
    assert not judged[name].of("sequence_regression")


@pytest.mark.parametrize("name", INNOCENT)
def test_a_watched_restart_without_a_loss_raises_nothing(judged, name):
    assert judged[name].alarms + judged[name].of("unverified_restart") == []


@pytest.mark.parametrize(("kind", "anchors"), [("plain", [200]), ("bucket", [140, 160, 180, 200])])
def test_the_last_tips_become_anchors_though_a_server_returns_after_they_are_covered(kind, anchors):
    script = f"{BEFORE}; cut; wait 3; start n1 n2; wait 2; elect n1; burst 500; wait 2; start n3; write 9"
    assert [seq for seq in Flight(kind, script, kind).anchors if seq <= 210] == anchors


def test_quiet_seconds_are_not_stored():
    captures = Flight("quiet", "write 5; wait 550").captures
    assert [TIPS_FILE in capture.files for capture in captures] == [False] * 5


def random_outage(seed):
    chance = random.Random(seed)
    replicas = chance.choice([1, 3, 3, 3])
    nodes, seconds = chance.sample(NODES[:replicas], replicas), lambda most: round(chance.uniform(0.1, most), 1)
    down, others = " ".join(nodes[: (count := chance.choice([2, 3]))]), nodes[count:]
    steps = ["write 2", "sync", *(f"write {seconds(2)}; sync {node}" for node in nodes if chance.random() < 0.5)]
    fault = chance.choice(["cut", "cut", "kill", "kill {0}; unflushed" if replicas > 1 else "kill"]).format(down)
    steps += [f"write {2 + seconds(3)}", f"{fault} {down}", *(f"hang {node}" for node in others), f"wait {seconds(9)}"]
    steps += [*(f"start {node}; wait {seconds(3)}" for node in down.split()), f"elect {nodes[0]}", f"wait {seconds(1)}"]
    steps += [f"burst {chance.choice([0, 10, 500])}", f"write {seconds(9)}", "wake", "write 9"]
    return Flight(f"{seed}: {'; '.join(steps)}", "; ".join(steps), chance.choice(list(KINDS)), replicas)


def test_no_stated_range_has_a_kept_message_and_no_loss_goes_unsaid():
    flights = [random_outage(seed) for seed in range(40)]
    judged, stated = judge(flights), 0
    for flight in flights:
        findings = judged[flight.name].of("sequence_regression")
        for finding in findings:
            lost = set(range(finding["from_seq"] or finding["to_seq"], finding["to_seq"] + 1))
            assert not any(lost & flight.kept(node) for node in finding["servers"]), flight.name
            assert all(finding["to_seq"] in flight.kept(node) for node in finding["trusted"]), flight.name
        if len(dict(flight.given)) < len(flight.given):
            assert findings or judged[flight.name].of("unverified_restart"), flight.name
        else:
            assert not judged[flight.name].alarms, flight.name
        stated += bool(findings)
    assert stated > 10
