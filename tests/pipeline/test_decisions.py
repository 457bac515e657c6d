"""Maintenance windows, accepted risks, and who decided what."""

import getpass
from datetime import datetime, timedelta
from pathlib import Path

import pytest

from tests.support.command import run_command, sql
from tests.support.made_up import MadeUpLake, ago

BUGS = "Version 2.12.1 on n1 lacks the fix for {} of the listed durability bugs."


@pytest.fixture
def lake():
    lake = MadeUpLake()
    lake.capture()
    return lake


def status(lake, *flags, code=0):
    lake.validate().write(Path("lake"))
    return run_command("status", *flags, code=code)


def silenced():
    return [row["stream"] for row in sql("lake", "FROM incidents WHERE silenced_until IS NOT NULL ORDER BY stream")]


def silence(*flags, code=0):
    return run_command("silence", "--reason", "upgrade", *flags, "--format", "json", code=code)


@pytest.mark.parametrize(
    ("servers", "muted"), [(["n2"], ["two"]), (["n1", "n2"], ["both", "two"]), (["*"], ["all", "both", "two"])]
)
def test_work_on_a_server_mutes_nothing_that_names_another(lake, servers, muted):
    for stream, named in {"two": ["n2"], "both": ["n1", "n2"], "all": ["n1", "n2", "n3"], "nobody": []}.items():
        lake.incident(stream=stream, servers=named)
    status(lake)
    silence("--for", "1h", *(f"--server={server}" for server in servers))
    assert silenced() == muted


def test_a_misspelt_server_is_refused(lake):
    status(lake)
    assert "Did you mean n" in silence("--for", "1h", "--server", "n22", code=3).err


def test_a_window_mutes_only_from_its_start(lake):
    lake.incident()
    status(lake)
    (window,) = silence("--start", "2h", "--for", "30m").json
    start, end = (datetime.fromisoformat(window[name]) for name in ("starts_at", "expires_at"))
    assert (end - start, silenced()) == (timedelta(minutes=30), [])
    assert window["silence_id"] in run_command("silence", "--list").out
    assert window["silence_id"] in run_command("silence", "--end", window["silence_id"]).out

    silence("--start", ago(minutes=1).isoformat(), "--for", "30m")
    assert silenced() == ["ORDERS"]
    assert "end before it starts" in silence("--start", "2h", "--until", ago(hours=-1).isoformat(), code=3).err


def test_decisions_name_their_authors(lake):
    closed, muted = lake.incident()["incident_id"], lake.incident(stream="B")["incident_id"]
    status(lake)
    run_command("resolve", closed, "--note", "rebuilt", "--by", "on call")
    silence("--stream", "B", "--for", "1h")
    assert sql("lake", "SELECT resolved_by, silenced_by FROM incidents ORDER BY incident_id") == [
        {"resolved_by": "on call", "silenced_by": None},
        {"resolved_by": None, "silenced_by": getpass.getuser()},
    ]
    assert "Closed by hand: rebuilt (on call)" in run_command("explain", closed).out
    assert f"upgrade ({getpass.getuser()})" in run_command("explain", muted).out


def risk(lake, rule="fsync_exposure", **fields):
    return lake.incident(rule, **{"account": None, "stream": None, "severity": "warning", "servers": []} | fields)


def test_standing_risks_stand_apart_with_their_next_step(lake):
    exposure = risk(lake)["incident_id"]
    assert status(lake, "--fail-on", "warning", code=1).out.startswith("WARNING: no incident, 1 standing risk")
    lake.incident()
    incidents, _, risks = status(lake).out.partition("Standing risks")
    assert ("replica_divergence" in incidents, "fsync_exposure" in incidents) == (True, False)
    assert "sync_interval: always" in risks
    assert f"acklake accept {exposure}" in risks


@pytest.mark.parametrize(
    ("rule", "now", "within", "beyond"),
    [
        ("fsync_exposure", {"messages": 3000}, {"messages": 6000}, {"messages": 6001}),
        ("fsync_exposure", {"messages": 0}, {"messages": 1000}, {"messages": 1001}),
        ("known_bug", *({"summary": BUGS.format(count)} for count in (9, 4, 10))),
    ],
)
def test_an_accepted_risk_returns_when_it_grows(lake, rule, now, within, beyond):
    row = risk(lake, rule, **now)
    status(lake)
    run_command("accept", row["incident_id"], "--reason", "three zones")
    row.update(within)
    assert status(lake, "--fail-on", "warning").out.startswith("OK: 1 accepted risk")
    assert "three zones" in run_command("status").out
    row.update(beyond)
    status(lake, "--fail-on", "warning", code=1)


def test_only_a_standing_risk_can_be_accepted_and_that_can_be_undone(lake):
    exposure, over_budget, loss = risk(lake), risk(lake, severity="critical", stream="BIG"), lake.incident()
    status(lake)
    silence("--stream", "BIG", "--for", "1h")
    for row in (over_budget, loss):
        assert "no standing risk" in run_command("accept", row["incident_id"], "--reason", "fine", code=3).err
    accept = ("accept", exposure["incident_id"])
    assert "needs a reason" in run_command(*accept, code=3).err
    assert "Raise --up-to" in run_command(*accept, "--reason", "fine", "--up-to", "4", code=3).err
    run_command(*accept, "--reason", "fine")
    run_command(*accept, "--undo")
    assert "1 standing risk" in run_command("status").out


def test_the_size_of_a_real_known_bug_is_its_number_of_bugs(lake, corpus):
    found = run_command("check", corpus / "fault-g-power-loss-2.12.1", "--format", "json", code=2).json["findings"]
    (summary,) = {row["summary"] for row in found if row["rule"] == "known_bug"}
    risk(lake, "known_bug", summary=summary)
    (incident,) = status(lake, "--format", "json").json["incidents"]
    assert f"fix for {incident['risk_size']} of" in summary
