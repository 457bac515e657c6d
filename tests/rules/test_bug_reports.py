"""The rules against the counters that public bug reports quote, as far as counters can show each case."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from acklake.capture.snapshot import snapshot_capture
from acklake.model.snapshot import ServerRecord
from acklake.status.advice import advise
from tests.support.explaining import incident_of
from tests.support.judging import judge_captures
from tests.support.processes import ROOT

STATE = ("first_seq", "last_seq", "messages", "bytes", "num_deleted", "num_subjects", "first_ts", "last_ts")


def captures(path):
    """The reports give no times. Rounds get an order, and servers no clock."""
    case = json.loads(path.read_text())
    for number, round_ in enumerate(case["rounds"]):
        records = [record(case, round_, replica) for replica in round_["replicas"]]
        moment = datetime(2030, 1, 1, tzinfo=UTC) + timedelta(hours=number) if len(case["rounds"]) > 1 else None
        yield snapshot_capture(records, source="report", cluster=path.stem, captured_at=moment)


def record(case, round_, replica):
    if not any(name in replica for name in (*STATE, "consumers")):
        return ServerRecord(server=replica["server"], error="not quoted")
    config = case["stream_config"] | {"max_age": case["stream_config"].get("max_age_seconds", 0) * 10**9}
    peers = [
        {"name": peer["server"], "current": peer.get("current"), "lag": peer.get("lag")}
        | {"active": int(peer.get("last_seen_seconds", 0) * 1e9)}
        for peer in round_["replicas"]
        if peer is not replica
    ]
    leader = next((peer["server"] for peer in round_["replicas"] if peer.get("leader")), None)
    consumers = [
        {"name": consumer["name"], "num_pending": consumer.get("num_pending")}
        | {"delivered": {"stream_seq": consumer.get("delivered_stream_seq")}}
        for consumer in replica.get("consumers", [])
    ]
    stream = {"name": "S", "config": config, "state": {name: replica.get(name) for name in STATE}}
    stream |= {"cluster": {"leader": leader, "replicas": peers}, "consumer_detail": consumers}
    copies = [
        {"name": copy["stream"], "state": {}, "sources": [{"name": "S", "seq": copy["last_sourced_seq"], "lag": 0}]}
        for copy in round_.get("sourced_by", [])
    ]
    jsz = {"account_details": [{"name": "APP", "stream_detail": [stream, *copies]}]}
    return ServerRecord(server=replica["server"], version=case.get("server_version"), jsz=jsz)


@pytest.fixture(scope="module")
def judged():
    cases = {path.stem: list(captures(path)) for path in (ROOT / "tests" / "data" / "reports").glob("*.json")}
    return judge_captures([item for case in cases.values() for item in case])


def summary(alarms):
    return sorted((row["rule"], row["servers"], row["messages"]) for row in alarms)


@pytest.mark.parametrize(
    ("case", "alarms"),
    [
        ("majority-lost-older-messages", [("replica_divergence", ["n1", "n2"], 4)]),
        ("consumer-ahead-of-emptied-stream", [("consumer_ahead_of_stream", ["n1"], None)]),
        ("follower-keeps-consumed-messages", [("replica_divergence", [], None)]),
        ("replica-stalled-for-hours", [("replica_stalled", ["n3"], None)]),
        ("source-waits-on-recreated-origin", [("source_gap", [], None)]),
        (
            "leader-reset-during-upgrade",
            [("consumer_ahead_of_stream", ["n1"], None), ("sequence_regression", ["n1"], None)],
        ),
        ("emptied-replica-leads", [("replica_divergence", ["n1", "n2"], 4), ("sequence_regression", ["n2"], 3)]),
        ("one-message-three-sequences", []),
        ("innocent-kv-with-many-gaps", []),
        ("innocent-pending-only-on-leader", []),
        ("innocent-unacknowledged-publishes", []),
    ],
)
def test_alarms(judged, case, alarms):
    assert judged[case].health
    assert summary(judged[case].alarms) == alarms


def test_the_outvoted_replica_is_trusted(judged):
    (finding,) = judged["majority-lost-older-messages"].alarms
    assert (finding["trusted"], finding["certainty"]) == (["n3"], "suspected")
    assert "no configured limit explains" in finding["summary"]


def test_a_count_that_differs_is_described_without_blame_or_a_claim_of_loss(judged):
    (finding,) = judged["follower-keeps-consumed-messages"].alarms
    assert "17 messages on n2" in finding["summary"]
    assert "sequences needed for a firmer verdict are missing" in finding["summary"]
    assert not finding["is_loss"]


@pytest.mark.parametrize("case", ["one-message-three-sequences", "replica-stalled-for-hours"])
def test_followers_that_were_not_quoted_are_unobserved_and_not_in_sync(judged, case):
    assert len(judged[case].of("unobserved")[0]["servers"]) == 2
    assert not judged[case].health[0]["compared"]


@pytest.mark.parametrize(("case", "leader"), [("emptied-replica-leads", "n2"), ("leader-reset-during-upgrade", "n1")])
def test_a_reset_leader_comes_with_a_warning_against_scaling_down(judged, case, leader):
    (incident,) = (row for row in judged[case].incidents if row["rule"] == "sequence_regression")
    replicas = [{"server": leader, "leader": leader, "peers": ["n3"], "num_replicas": 3}]
    assert advise(incident_of(incident), replicas).dangers[0].startswith(f"{leader} is damaged and leads. Scaling down")


def test_the_repair_says_how_to_bring_the_lead_back_to_a_good_leader(judged):
    (incident,) = (row for row in judged["emptied-replica-leads"].incidents if row["rule"] == "sequence_regression")
    replicas = [{"server": "n3", "leader": "n3", "peers": ["n2"], "num_replicas": 3}]
    repair = advise(incident_of(incident | {"trusted": ["n3"], "stream": "A B"}), replicas).repair
    (step,) = (step for step in repair if "step-down" in step)
    assert step.endswith("n3 'input.cluster.leader == $name' || nats stream cluster step-down 'A B' --preferred n3")
