"""The rules against recordings of real servers, with the truth of each."""

import json
import tarfile
from dataclasses import replace

import pytest

from acklake.capture.saved.replies import read_snapshots
from tests.support.judging import judge_captures
from tests.support.processes import ROOT

with tarfile.open(ROOT / "tests" / "data" / "snapshots.tar.xz") as archive:
    CASES = sorted(name.split("/")[1] for name in archive.getnames() if name.endswith("/truth.json"))
FAULTS = [case for case in CASES if case.startswith("fault-")]
INNOCENT = [case for case in CASES if case not in FAULTS]
ANSWERED_BY = {
    "acked_loss": ("sequence_regression", "stream_vanished"),
    "sequence_reuse": ("sequence_regression", "content_divergence"),
}


@pytest.fixture(scope="module")
def judged(corpus):
    """Each case as a cluster, and each of its rounds again as a cluster's only capture."""
    captures = []
    for case in CASES:
        rounds = list(read_snapshots(sorted((corpus / case).rglob("*.json")), case, named=set()))
        captures += rounds + [replace(capture, cluster=f"{case} {n}") for n, capture in enumerate(rounds, 1)]
    return judge_captures(captures)


def truth(corpus, case):
    return json.loads((corpus / case / "truth.json").read_text())["expected"]


@pytest.mark.parametrize("case", FAULTS)
def test_every_fault_that_shows_is_an_alarm(judged, corpus, case):
    expected = [fault for fault in truth(corpus, case) if fault["shows_in_jsz_rounds"]]
    for fault in expected:
        rules = ANSWERED_BY.get(fault["kind"], (fault["kind"],))
        place = (fault["account"], fault["stream"], fault.get("consumer"))
        found = [
            row
            for row in judged[case].alarms
            if row["rule"] in rules and (row["account"], row["stream"], row["consumer"]) == place
        ]
        assert found, fault
        if fault["kind"] in ("replica_divergence", "replica_missing"):
            assert {tuple(row["servers"]) for row in found} == {tuple(fault["servers"])}
        if "missing_count" in fault:
            assert {row["messages"] for row in found} == {max(fault["missing_count"].values())}
        if "lost" in fault:
            assert {(row["from_seq"], row["to_seq"], row["messages"]) for row in found} == {
                (*fault["lost"][0], fault["lost_count"])
            }
    assert bool(judged[case].alarms) == bool(expected)
    assert {row["stream"] for row in judged[case].alarms} <= {None, *(fault["stream"] for fault in expected)}


@pytest.mark.parametrize("case", INNOCENT)
def test_innocent_activity_is_no_alarm_as_a_series_or_round_by_round(judged, case):
    clusters = [rows for name, rows in judged.items() if name.split()[0] == case]
    assert len(clusters) > 3
    assert all(rows.health for rows in clusters)
    assert [row["summary"] for rows in clusters for row in rows.alarms] == []


@pytest.mark.parametrize(
    ("capture", "rule", "servers"),
    [
        ("fault-a-empty-replica-2.9.10 2", "replica_divergence", ["n3"]),
        ("fault-b-first-seq-mismatch-2.10.25 2", "replica_divergence", ["n1"]),
        ("fault-e-truncated-five-nodes-2.12.1 2", "replica_divergence", ["n2", "n3"]),
        ("fault-k-busy-few-missing-2.12.1 2", "replica_divergence", ["n2"]),
        ("fault-c-consumer-ahead-2.12.1 2", "consumer_ahead_of_stream", ["n1"]),
        ("fault-f-replica-deleted-five-nodes-2.12.1 3", "replica_missing", ["n5"]),
    ],
)
def test_one_capture_gives_a_suspicion(judged, capture, rule, servers):
    (finding,) = judged[capture].of(rule)
    assert (finding["severity"], finding["certainty"], finding["servers"]) == ("warning", "suspected", servers)


def test_the_replicas_whose_past_changed_are_blamed_although_they_are_the_majority(judged):
    (content,) = judged["fault-h-same-counters-different-content-2.12.1"].of("content_divergence")
    assert (content["servers"], content["trusted"]) == (["n2", "n3"], ["n1"])
    (drift,) = judged["fault-i-consumer-rollback-2.12.1"].of("consumer_replica_drift")
    assert (drift["servers"], drift["trusted"]) == (["n1", "n2"], ["n3"])
    (without_a_past,) = judged["fault-h-same-counters-different-content-2.12.1 2"].of("content_divergence")
    assert without_a_past["servers"] == []


def test_a_loss_is_one_incident_that_new_writes_do_not_resolve(judged):
    case = judged["fault-g-power-loss-2.12.1"]
    (incident,) = (row for row in case.incidents if row["rule"] == "sequence_regression")
    times = [row["observed_at"] for row in case.health]
    assert (incident["last_good_at"], incident["opened_at"], incident["resolved_at"]) == (times[0], times[1], None)
    assert [row["incident_id"] for row in case.of("sequence_regression")] == [incident["incident_id"]] * 2


def test_a_condition_resolves_when_a_capture_shows_it_mended(judged):
    case = judged["fault-j-no-quorum-2.12.1"]
    (incident,) = (row for row in case.incidents if row["rule"] == "no_leader")
    assert incident["resolved_at"] == case.health[3]["observed_at"]


def test_a_server_that_is_not_in_a_round_is_recorded_as_silent(judged):
    case = judged["fault-j-no-quorum-2.12.1"]
    assert {row["server"]: row["answered"] for row in case.servers if row["round"] == 2} == {
        "n1": False,
        "n2": False,
        "n3": True,
    }
    assert [(row["round"], row["servers"]) for row in case.of("unobserved")] == [(2, ["n1", "n2"]), (3, ["n1", "n2"])]


@pytest.mark.parametrize(
    ("case", "windows"),
    [
        ("healthy-step-down-2.9.10", {"ORDERS": 60}),
        ("healthy-step-down-2.15.1", {"ORDERS": 120}),
        ("healed-g-power-loss-sync-always-2.15.1", {"PAYMENTS": 0}),
        ("healthy-sync-mixed-2.12.1", {"ORDERS": 120, "FAST": 10}),
        ("healthy-memory-restart-2.12.1", {"CACHE": None}),
    ],
)
def test_the_fsync_window_is_that_of_the_worst_replica(judged, case, windows):
    assert {(row["stream"], row["fsync_window_s"]) for row in judged[case].health} == set(windows.items())
