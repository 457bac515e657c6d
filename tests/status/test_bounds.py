"""A bound is worded as one, and a figure that is not known does not pass for zero."""

import json
import re
from datetime import UTC, datetime
from pathlib import Path

import pytest

from acklake.alerts.alert import alert_json, alert_letter, alert_of, alert_slack
from acklake.alerts.changes import changes_for
from acklake.report.digest import read_digest
from acklake.report.html import report_letter
from acklake.settings import Settings
from acklake.status.problems import read_problems
from acklake.status.verdict import read_verdict
from tests.support.command import run_command
from tests.support.made_up import MadeUpLake

WINDOW = {
    "window_from": datetime(2026, 3, 2, 6, 0, 0, 700_000, UTC),
    "window_to": datetime(2026, 3, 2, 6, 0, 8, 200_000, UTC),
}
SAID = (
    "It affects at least 94 messages. "
    "What was published from 2026-03-02 06:00:00 UTC to 2026-03-02 06:00:09 UTC may also be gone."
)


@pytest.mark.parametrize("is_bound", [True, False])
def test_every_channel_says_at_least_with_the_window(is_bound):
    lake, settings = MadeUpLake(), Settings()
    lake.capture()
    lake.incident("sequence_regression", messages=94, is_lower_bound=is_bound, **WINDOW)
    lake.incident("acked_loss", stream="OTHER", messages=6, is_loss=True)
    lake.validate().write(Path("lake"))
    problems = read_problems(lake.reader(), settings, read_verdict(lake.reader(), settings))
    alert = alert_of(changes_for(problems, {}, lambda _: True), None)
    mail, report = alert_letter(alert), report_letter(read_digest(lake.reader(), settings))
    hooks = [json.dumps(body, default=str) for body in (alert_slack(alert), alert_json(alert, "ab"))]

    for text in (run_command("status").out, mail.text, mail.html, report.text, report.html, *hooks):
        assert (text.count(SAID), "at least" in text) == (int(is_bound), is_bound)
    assert f"Messages lost in it, proven: {'at least ' * is_bound}100 " in report.text
    assert f">{'at least ' * is_bound}100</div>" in report.html


@pytest.mark.parametrize(
    ("losses", "said", "level"),
    [
        pytest.param([{"messages": 5}, {"messages": None}], "at least 5", "critical", id="one has no size"),
        pytest.param([{"messages": None}], "-", "critical", id="none has"),
        pytest.param([{"messages": 5, "is_lower_bound": None}], "at least 5", "critical", id="older than the column"),
        pytest.param([{"rule": "unexplained_removal", "is_loss": True}], "5", "critical", id="older messages"),
        pytest.param([{"rule": "unverified_restart", "messages": None}], "0", "warning", id="a restart in doubt"),
    ],
)
def test_the_total_of_lost_messages(losses, said, level):
    lake = MadeUpLake()
    lake.capture()
    for loss in losses:
        lake.incident(**{"rule": "sequence_regression"} | loss)
    tile = read_digest(lake.validate().reader(), Settings()).standing.tiles[0]
    assert (tile.value, tile.level) == (said, level)


@pytest.mark.parametrize(("known", "said"), [(0, "-"), (70, "70")])
def test_a_stream_of_unknown_risk_does_not_count_as_safe(known, said):
    lake = MadeUpLake()
    lake.capture(streams={"KNOWN": known, "OTHER": 1})
    lake.rows["stream_health"][1]["messages_at_risk_bound"] = None
    lake.validate().write(Path("lake"))
    text = report_letter(read_digest(lake.reader(), Settings())).text
    assert re.search(f"\n{said} messages at risk in a power cut, at most, at .* UTC; not known for 1 stream", text)
    assert 'acklake_streams_of_unknown_risk{cluster="prod"} 1.0' in run_command("metrics").out
