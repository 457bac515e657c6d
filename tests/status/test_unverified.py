"""What the probes could not verify is said, with its fix."""

import re
from html import escape
from pathlib import Path

import pytest

from acklake.report.digest import read_digest
from acklake.report.html import report_letter
from acklake.settings import Settings
from acklake.status.unverified import read_unverified
from tests.support.command import run_command
from tests.support.made_up import HOSTILE, MadeUpLake, ago

REASON = "only its leader answers; turn on allow_direct"


def probed(lake, readings, cluster="prod", minutes=0):
    at = ago(minutes=minutes)
    usual = {"capture_id": lake.capture(cluster, at), "cluster": cluster, "day": at.date(), "account": "APP"}
    usual |= {"stream": "ORDERS", "source": "scrub", "outcome": "could_not_verify", "reason": REASON}
    lake.rows["stream_readings"] += [usual | reading for reading in readings]
    return lake


@pytest.mark.parametrize(
    ("outcomes", "is_said"),
    [
        (["read", "could_not_verify"], True),
        (["read", "failed"], True),
        (["failed", "failed", "read"], False),
        (["partly_read"], False),
        (["partly_read", "read", "partly_read", "partly_read"], False),
        (["read", "partly_read", "could_not_verify", "partly_read"], True),
    ],
)
def test_the_newest_capture_counts_and_a_part_read_only_if_that_lasts(outcomes, is_said):
    lake = MadeUpLake()
    for place, outcome in enumerate(outcomes):
        probed(lake, [{"outcome": outcome}, {"source": "anchor", "outcome": "read"}], minutes=10 - place)
    lake.capture(live=False)
    assert [gap.sources for gap in read_unverified(lake.reader())] == [["scrub"]] * is_said


def test_status_and_the_report_say_it_in_a_few_lines_for_a_thousand_streams():
    alike = [{"stream": f"S{number:03}"} for number in range(900)]
    apart = [{"stream": f"T{number:03}", "reason": f"mirror {number} {HOSTILE}"} for number in range(100)]
    login = {"account": "OPS", "stream": None, "source": "login", "outcome": "failed", "reason": "correct the password"}
    lake = probed(MadeUpLake(), [*alike, *apart, login]).validate()
    lake.write(Path("lake"))

    lines = [line for line in run_command("status").out.splitlines() if line.startswith("Not verified")]

    assert lines[:2] == [
        "Not verified: 1 account in prod (OPS): correct the password.",
        f"Not verified by scrub: 900 streams in prod (APP / S000, APP / S001, APP / S002, ...): {REASON}.",
    ]
    assert (len(lines), "96 more" in lines[-1]) == (7, True)
    letter = report_letter(read_digest(lake.reader(), Settings()))
    page = re.sub("</?code>", "`", letter.html)
    assert all(line in letter.text and escape(line[:60]) in page for line in lines)
    assert (REASON in page, "<img src=x" in letter.html) == (True, False)
    gaps = run_command("report", "--format", "json").json["unverified"]
    assert run_command("status", "--format", "json").json["unverified"] == gaps
    assert (gaps[1]["reason"], sum(len(gap["places"]) for gap in gaps)) == (REASON, 1001)


def test_a_report_on_some_clusters_speaks_of_no_other():
    reader = probed(probed(MadeUpLake(), [{}], "edge"), [{}], "payments").validate().reader()
    (line,) = read_digest(reader, Settings(), ("edge",)).unverified
    assert "in edge" in line
