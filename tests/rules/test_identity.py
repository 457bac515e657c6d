"""What makes a stream, an account or a reply the same as before."""

from dataclasses import replace

import pytest

from acklake.capture.snapshot import snapshot_capture
from acklake.lake.raw import server_records
from acklake.rules.finding import stream_rule
from tests.support.judging import judge_captures
from tests.support.stories import at, held, story

FULL = held(1, 100)
SYNCED = {"server": {"sync_always": True}}


def edited(capture, edit):
    records = server_records(capture)
    for record in records:
        edit(record.jsz)
    return snapshot_capture(records, source="story", cluster=capture.cluster, captured_at=capture.captured_at)


def in_account(capture, name, account_id):
    def rename(jsz):
        jsz.account_details[0].name, jsz.account_details[0].id = name, account_id

    return edited(capture, rename)


def beside(capture, other):
    records = server_records(capture)
    for record, more in zip(records, server_records(other), strict=True):
        record.jsz.account_details += more.jsz.account_details
    return snapshot_capture(records, source="story", cluster=capture.cluster, captured_at=capture.captured_at)


def test_a_stream_that_is_declared_again_carries_on():
    again = held(1, 200, created=at(1400), restarted=True)
    judged = judge_captures(story("c", FULL, again, held(1, 300, created=at(1400)), **SYNCED))["c"]
    assert judged.findings == []


def test_a_stream_that_was_declared_again_can_still_lose_its_tail():
    rounds = FULL, held(1, 200, created=at(1400)), held(1, 150, created=at(1400), restarted=True)
    (alarm,) = judge_captures(story("c", *rounds))["c"].alarms
    assert (alarm["rule"], alarm["from_seq"], alarm["to_seq"]) == ("sequence_regression", 151, 200)


def test_two_accounts_with_one_name_are_two():
    large, small = story("c", FULL, held(1, 200), held(1, 300)), story("c", held(1, 5), held(1, 6), held(1, 4))
    both = [beside(in_account(a, "APP", "A1"), in_account(b, "APP", "A2")) for a, b in zip(large, small, strict=True)]
    (alarm,) = judge_captures(both)["c"].alarms
    assert (alarm["account"], alarm["account_id"], alarm["from_seq"], alarm["to_seq"]) == ("APP", "A2", 5, 6)


def test_renaming_an_account_changes_nothing():
    short = (FULL, held(1, 100, 7), FULL)
    captures, names = story("c", FULL, short, short, short, short), ("OLD", "OLD", "OLD", "NEW", "NEW")
    judged = judge_captures([in_account(each, name, "A1") for each, name in zip(captures, names, strict=True)])["c"]
    (incident,) = (row for row in judged.incidents if row["rule"] != "fsync_exposure")
    assert (incident["rule"], incident["account"], incident["resolved_at"]) == ("replica_divergence", "NEW", None)


def test_a_reply_that_is_no_newer_is_no_answer():
    first, second = story("c", FULL, FULL)
    judged = judge_captures([first, replace(first, captured_at=second.captured_at)])["c"]
    (finding,) = judged.of("unobserved")
    assert (finding["round"], finding["servers"]) == (2, ["n1", "n2", "n3"])
    assert "caching proxy" in finding["summary"]


def test_a_rule_that_fails_costs_one_stream_its_verdict(monkeypatch):
    def fragile(stream):
        if stream.name == "S":
            raise KeyError("a name from the evidence")
        yield from ()

    monkeypatch.setattr(stream_rule, "tests", [*stream_rule.tests, ("no_leader", fragile)])
    other = {"name": "O", "created": at(0), "cluster": {"leader": "n1"}, "config": {"num_replicas": 1}}
    rounds = [(held(1, 100, others=[other | held(1, last)]),) for last in (50, 40)]
    judged = judge_captures(story("c", *rounds), rules_may_fail=True)["c"]

    assert [(row["stream"], row["rule"]) for row in judged.alarms] == [("O", "sequence_regression")]
    failed = judged.of("unobserved")[-1]
    assert failed["stream"] == "S"
    assert "KeyError in fragile" in failed["summary"]
    assert "a name from the evidence" not in failed["summary"]


def test_a_rule_without_a_record_is_refused_when_it_is_declared():
    with pytest.raises(LookupError, match="no record"):
        stream_rule("unheard_of")
