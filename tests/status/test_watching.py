"""Whether a cluster is watched, and for how long nobody did."""

import re
from datetime import timedelta
from pathlib import Path

import pytest

from acklake.report.digest import read_digest
from acklake.report.html import report_letter
from acklake.settings import Settings
from acklake.status.overview import read_overview
from tests.support.command import run_command
from tests.support.made_up import SERVERS, MadeUpLake, ago


def watched(*spans, servers=SERVERS):
    """A cluster that was first captured 100 minutes ago. Each span is from and to, in minutes ago, and an interval."""
    lake, now = MadeUpLake(), ago(seconds=0)
    lake.capture(at=now - timedelta(minutes=100))
    key = {"capture_id": lake.capture(at=now), "cluster": "prod", "day": now.date()}
    for start, end, interval_s in spans:
        times = {"from_at": now - timedelta(minutes=start), "to_at": now - timedelta(minutes=end)}
        for server in servers:
            lake.rows["watched_spans"].append(
                key | times | {"what": "tips", "server": server, "interval_s": interval_s}
            )
    lake.rows["watched_spans"].append(key | {"what": "stops", "from_at": ago(days=1), "to_at": now})
    return lake.validate()


@pytest.mark.parametrize(
    ("spans", "pace", "unwatched_min"),
    [
        pytest.param([], "no", 100, id="never"),
        pytest.param([(100, 50, 9), (50, 4, 1.2)], "every 1.2 s", 0, id="the time since its last capture is no gap"),
        pytest.param([(100, 60, 1), (50, 0, 2)], "every 2 s", 10, id="a break"),
        pytest.param([(90, 10, 1), (80, 70, 1), (60, 0, 1)], "every 1 s", 10, id="two watchers count once"),
        pytest.param([(100, 30, 1)], "no", 30, id="it has stopped"),
        pytest.param([(0, 0, None)], "yes", 100, id="it has just begun"),
    ],
)
def test_the_interval_and_the_time_that_nobody_watched(spans, pace, unwatched_min):
    watch = read_overview(watched(*spans).reader(), Settings()).watching["prod"]
    assert watch.pace == pace
    # While nobody watches, the gap runs until now.
    assert watch.unwatched_s / 60 == pytest.approx(unwatched_min, abs=5 if pace == "no" else 0.001)


def test_an_unwatched_cluster_is_told_what_would_prove_a_power_cut_and_keeps_its_verdict():
    lake = watched()
    lake.write(Path("lake"))
    status = run_command("status", "--fail-on", "warning").out
    letter = report_letter(read_digest(lake.reader(), Settings()))
    assert status.startswith("OK:")
    for text in (status, letter.text, letter.html):
        (said,) = (line for line in text.splitlines() if "Not watched: prod." in line)
        assert "cannot be proven; `acklake watch`" in re.sub("</?code>", "`", said)
    assert 'acklake_watched{cluster="prod"} 0.0' in run_command("metrics").out


def test_a_watched_cluster_gives_its_figures_everywhere():
    lake = watched((100, 60, 1), (50, 0, 2), servers=SERVERS[:2])
    lake.write(Path("lake"))
    status, letter = run_command("status").out, report_letter(read_digest(lake.reader(), Settings()))
    assert "every 2 s 10 min" in " ".join(status.split())
    for text in (letter.text, letter.html):
        assert "Watched every 2 s. Nobody watched for 10 min." in text
    for text in (status, letter.text, letter.html):
        assert ("Not watched" in text, "Watched in part: prod." in text) == (False, True)
    assert run_command("status", "--format", "json").json["watching"][0]["unwatched_s"] == 600
    assert 'acklake_watch_interval_seconds{cluster="prod"} 2.0' in run_command("metrics").out
