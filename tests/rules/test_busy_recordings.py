"""The rules against recordings of real servers whose publishers and consumers never stop."""

import json
import tarfile

import pytest

from tests.support.command import run_command
from tests.support.judging import judge_landed
from tests.support.processes import ROOT

with tarfile.open(ROOT / "tests" / "data" / "live.tar.xz") as archive:
    CASES = sorted(name.split("/")[1] for name in archive.getnames() if name.endswith("/truth.json"))
ANSWERED_BY = {"acked_loss": ("unexplained_removal", "sequence_regression")}


def cases(prefix):
    return pytest.mark.parametrize("case", [case for case in CASES if case.startswith(prefix)])


@pytest.fixture(scope="module")
def judged(live, tmp_path_factory):
    lake = tmp_path_factory.mktemp("lake")
    for case in CASES:
        run_command("import", *sorted((live / case).glob("[0-9]*")), "--cluster", case, "--lake", lake)
    return judge_landed(lake)


def truth(live, case):
    return json.loads((live / case / "truth.json").read_text())["expected"]


@cases(("fault-live", "fault-consumer"))
def test_damage_that_shows_for_three_rounds_is_flagged_on_its_replicas(judged, live, case):
    faults = [fault for fault in truth(live, case) if len(fault["shows_in_jsz_rounds"]) >= 3]
    flagged = [
        (fault["stream"], fault["servers"])
        for fault in faults
        if any(
            (row["stream"], row["servers"]) == (fault["stream"], fault["servers"])
            for row in judged[case].alarms
            if row["rule"] in ANSWERED_BY.get(fault["kind"], (fault["kind"],))
        )
    ]
    assert flagged == [(fault["stream"], fault["servers"]) for fault in faults]


@cases(("fault-live", "fault-consumer"))
def test_no_sound_replica_is_blamed_and_no_damaged_one_trusted(judged, live, case):
    for row in judged[case].alarms:
        damaged = {name for fault in truth(live, case) if fault["stream"] == row["stream"] for name in fault["servers"]}
        assert set(row["servers"]) <= damaged, row["summary"]
        assert damaged.isdisjoint(row["trusted"]), row["summary"]


@cases("fault-live")
def test_no_count_is_above_the_truth(judged, live, case):
    missing = {
        fault["stream"]: max(fault["missing_count"].values()) for fault in truth(live, case) if "missing" in fault
    }
    counted = [row for row in judged[case].alarms if row["rule"] in ("replica_divergence", "unexplained_removal")]
    assert [row["summary"] for row in counted if (row["messages"] or 0) > missing[row["stream"]]] == []


@pytest.mark.parametrize(
    ("case", "rule", "consumer", "count"),
    [
        ("fault-consumer-skipped-2.15.3", "consumer_skipped", "monthly", 134),
        ("fault-consumer-expired-2.15.3", "expired_unread", "slow", 228),
    ],
)
def test_what_a_consumer_missed_is_counted(judged, case, rule, consumer, count):
    (incident,) = (row for row in judged[case].incidents if row["rule"] == rule)
    assert (incident["consumer"], incident["messages"], incident["resolved_at"]) == (consumer, count, None)


@cases("fault-power")
def test_every_power_cut_alerts(judged, case):
    (doubt,) = (row for row in judged[case].incidents if row["rule"] == "unverified_restart")
    assert (doubt["severity"], doubt["waits_for_report"], doubt["resolved_at"]) == ("warning", False, None)
    assert doubt["window_from"] < doubt["window_to"]


@cases("healthy")
def test_ordinary_operations_alert_nobody(judged, case):
    clusters = [rows for name, rows in judged.items() if name.startswith(case)]  # a leaf's domain is one of its own
    assert all(rows.health for rows in clusters)
    assert len(clusters) == 1 + ("leaf" in case)
    alerting = [
        (row["rule"], row["stream"], row["severity"])
        for rows in clusters
        for row in rows.incidents
        if row["rule"] not in ("fsync_exposure", "known_bug") and not row["waits_for_report"]
    ]
    # It is deleted on purpose during a rolling restart, and monitoring cannot show the purpose.
    assert alerting == ([("stream_vanished", "KV_doomed", "warning")] if "rolling" in case else [])


def test_a_count_that_is_worded_as_a_bound_is_marked_as_one(judged):
    rows = [row for case in judged.values() for row in case.findings if "at least" in row["summary"]]
    assert rows
    assert [row["summary"] for row in rows if not row["is_lower_bound"]] == []
