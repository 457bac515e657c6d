"""When a cluster's state is not known, and the line that says so."""

import pytest

from acklake.report import terminal
from acklake.report.digest import read_digest
from acklake.settings import Settings
from acklake.status.overview import read_overview
from acklake.status.verdict import read_verdict
from tests.support.made_up import MadeUpLake, ago


@pytest.mark.parametrize(
    ("live", "imported", "level"),
    [
        pytest.param([120], [60], "unknown", id="an old import is the newest"),
        pytest.param([120], [2, 1], "unknown", id="a fresh import is the newest"),
        pytest.param([120], [200, 1], "unknown", id="an import from before is no steady feed"),
        pytest.param([5], [1], "ok", id="collection goes on"),
        pytest.param([120], [21, 11, 1], "ok", id="imports have taken over"),
        pytest.param([120], [80, 70, 60], "unknown", id="and then stopped"),
        pytest.param([], [1], "ok", id="it was never collected"),
    ],
)
@pytest.mark.parametrize("configured", [{}, {"prod": {}}], ids=["by URL", "configured"])
def test_an_import_does_not_hide_that_collection_has_stopped(live, imported, level, configured):
    lake = MadeUpLake()
    for minutes in live + imported:
        lake.capture(at=ago(minutes=minutes), live=minutes in live)
    assert read_verdict(lake.validate().reader(), Settings(clusters=configured)).level == level


def test_the_time_since_such_an_import_is_not_seen():
    lake = MadeUpLake()
    lake.capture(at=ago(minutes=120))
    lake.capture(at=ago(minutes=110), live=False)
    coverage = read_digest(lake.validate().reader(), Settings()).standing.coverage
    assert round(coverage.seen_s["prod"] / 60) == 25


def test_the_terminal_and_the_report_open_with_the_same_lines(capsys):
    lake = MadeUpLake()
    lake.capture("edge", ago(hours=1))
    lake.capture(silent=["n3"])
    for severity in ("critical", "warning", "warning"):
        lake.incident(severity=severity)
    reader = lake.validate({"suite": "mine", "expectation": "It holds", "verdict": "unknown"}).reader()

    state, digest = read_overview(reader, Settings()), read_digest(reader, Settings())
    terminal.show(*terminal.verdict_lines(state.verdict, state.verdict.level, state.open))

    assert capsys.readouterr().out.splitlines() == [f"CRITICAL: {digest.headline}", *digest.remarks]
    assert (
        digest.headline == "1 critical, 2 warnings, 1 cluster not seen, a check could not be made, 2 of 3 servers seen"
    )
    assert digest.remarks[-1] == 'The suite mine fails: "It holds".'
