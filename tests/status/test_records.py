"""The records that the read side is typed with."""

from datetime import UTC, datetime
from pathlib import Path

from tests.support.command import run_command, sql
from tests.support.made_up import MadeUpLake


def test_json_gives_an_incident_as_the_view_does_with_its_level():
    lake = MadeUpLake()
    lake.capture()
    lake.incident()
    lake.validate(levels={"replica_divergence": "warning"}).write(Path("lake"))
    (row,) = sql("lake", "FROM incidents")

    (listed,) = run_command("status", "--format", "json").json["incidents"]

    assert list(listed.items()) == [*row.items(), ("level", "warning"), ("why_no_level", "fails no suite")]
    assert run_command("explain", row["incident_id"], "--format", "json").json["incident"] == listed
    closed = run_command("resolve", row["incident_id"], "--note", "restored", "--format", "json").json
    assert list(closed) == [*row, "note"]


def test_json_says_whose_account_it_is_and_that_a_count_is_a_bound(hook, monkeypatch):
    lake = MadeUpLake()
    lake.capture()
    window = {"window_from": datetime(2026, 3, 2, 6, tzinfo=UTC), "window_to": datetime(2026, 3, 2, 7, tzinfo=UTC)}
    lake.incident("sequence_regression", account_id="ACCT", is_lower_bound=True, **window)
    lake.validate().write(Path("lake"))
    monkeypatch.setenv("ACKLAKE_WEBHOOK_URL", hook.url)

    (listed,) = run_command("run", "--format", "json").json["incidents"]

    for told in (listed, hook.bodies[0]["changes"][0]):
        assert (told["account_id"], told["is_lower_bound"], told["waits_for_report"]) == ("ACCT", True, False)
        assert {name: datetime.fromisoformat(told[name]) for name in window} == window
