"""The report, as a file and as the daily mail."""

import re
from html import escape
from pathlib import Path

import pytest

from acklake.errors import AcklakeError
from acklake.lake.known_bugs import known_bugs
from acklake.pipeline import publish
from acklake.quality.suites import load_expectations
from acklake.report.digest import read_digest
from acklake.report.html import render_report, report_letter
from acklake.report.mail import compose
from acklake.settings import Settings
from acklake.text.quantities import release
from tests.support.command import run_command
from tests.support.made_up import HOSTILE, MadeUpLake, ago, crowded, hostile

GMAIL_CLIPS_AT = 102_000
GREEN = "#16794c"


def two_days():
    lake = MadeUpLake()
    for minutes in range(48 * 60 + 5, 0, -10):
        lake.capture(at=ago(minutes=minutes), streams={"ORDERS": 900 if minutes > 24 * 60 else 400})
    lake.incident("sequence_regression", stream="OLD", opened_at=ago(hours=30), messages=70)
    lake.incident("sequence_regression", stream="NEW", opened_at=ago(hours=3), messages=20)
    lake.incident("sequence_regression", stream="MAYBE", opened_at=ago(hours=2), messages=3, certainty="suspected")
    lake.incident(stream="MENDED", opened_at=ago(hours=6), last_seen_at=ago(hours=5), resolved_at=ago(hours=4))
    lake.incident(stream="LONG_AGO", opened_at=ago(hours=41), last_seen_at=ago(hours=41), resolved_at=ago(hours=40))
    return lake.validate()


def test_it_tells_new_from_open_from_resolved_and_compares_the_periods():
    digest = read_digest(two_days().reader(), Settings())

    lists = [[row.stream for row in rows] for rows in (digest.new, digest.still_open, digest.resolved)]
    assert lists == [["MAYBE", "NEW"], ["OLD"], ["MENDED"]]
    assert digest.subject == "[acklake report] CRITICAL: 3 critical, 3 of 3 servers seen (2 new)"
    assert [(row["now_text"], row["before_text"]) for row in digest.figures.against(digest.figures_before)] == [
        ("3", "2"),
        ("20", "70"),
        ("3", "0"),
        ("1 h", "0 s"),
        ("400", "900"),
        ("100%", "100%"),
    ]


def test_the_peak_adds_up_each_clusters_worst_capture_whenever_it_was():
    lake = MadeUpLake()
    for hours, east, west in ((20, 900, 10), (10, 30, 500), (0, 20, 20)):
        lake.capture("east", ago(hours=hours), streams={"A": east, "B": 1})
        lake.capture("west", ago(hours=hours), streams={"A": west})

    digest = read_digest(lake.validate().reader(), Settings())

    assert digest.figures.peak_at_risk == 901 + 500
    assert max(row["amount"] for row in digest.series["exposure"]) == 901 + 10


def test_the_daily_mail_arrives_with_its_charts(mailpit, tmp_path, monkeypatch):
    for name, value in mailpit.settings(to="sre@example.com").items():
        monkeypatch.setenv(f"ACKLAKE_MAIL_{name.upper()}", str(value))
    printed = run_command("report", "--send", "--lake", two_days().write(tmp_path / "lake")).out

    assert printed == "CRITICAL: the report went to sre@example.com\n"
    (mail,) = mailpit.messages()
    page = mail.get_body(["html"]).get_content()
    images = {part["Content-ID"]: part.get_content() for part in mail.walk() if part.get_content_maintype() == "image"}
    assert len(images) == 3
    assert {f"<{name}>" for name in re.findall(r'src="cid:(\w+)"', page)} == images.keys()
    assert all(png.startswith(b"\x89PNG") and len(png) > 3000 for png in images.values())
    assert mail["Subject"].startswith("[acklake report] CRITICAL")
    assert mail.get_body(["plain"]).get_content().startswith("CRITICAL: 3 critical, ")
    assert not re.search("<style|<script|<link| class=", page)
    headings = list(dict.fromkeys(re.findall(r"<h2[^>]*>(\w+)", page)))
    assert headings == ["New", "Still", "Resolved", "Durability", "Exposure", "Upgrades", "Coverage", "Trend", "Suites"]


def test_each_recipient_gets_only_their_clusters_and_one_failure_stops_no_other(mailpit, tmp_path):
    lake = MadeUpLake()
    lake.capture("edge")
    lake.capture("payments")
    lake.incident(cluster="payments")
    by_cluster = {"pay*": ["gone@example.org"], "edge": ["edge@example.com"], "none": ["idle@example.com"]}
    settings = Settings(lake=lake.validate().write(tmp_path / "lake"), mail=mailpit.settings(clusters=by_cluster))

    with pytest.raises(AcklakeError, match=r"did not reach gone@example\.org\. .*refused"):
        publish.send_report(settings)

    everything, edge, idle = mailpit.messages()
    assert [mail["Subject"].split()[2] for mail in (everything, edge, idle)] == ["CRITICAL:", "OK:", "UNKNOWN:"]
    assert "payments" not in edge.get_body(["html"]).get_content() + edge.get_body(["plain"]).get_content()


def test_a_report_on_one_cluster_goes_only_to_those_who_hear_of_it(mailpit, tmp_path):
    lake = MadeUpLake()
    lake.capture("edge")
    lake.capture("payments")
    lake.incident(cluster="payments")
    by_cluster = {"pay*": ["pay@example.com"], "edge": ["edge@example.com"]}
    mail = mailpit.settings(to="sre@example.com", clusters=by_cluster)
    settings = Settings(lake=lake.validate().write(tmp_path / "lake"), mail=mail)
    assert publish.send_report(settings, ("edge",)) == ["sre@example.com", "edge@example.com"]
    assert {each["Subject"].split()[2] for each in mailpit.messages()} == {"OK:"}


def test_the_file_takes_a_cluster():
    lake = MadeUpLake()
    lake.capture("edge")
    lake.capture("payments")
    lake.incident("sequence_regression", "payments")
    lake.validate().write(Path("lake"))
    assert run_command("report", "--cluster", "edge").out.startswith("OK: ")
    assert "payments" not in Path("report.html").read_text()
    assert "no cluster egde. It has: edge, payments." in run_command("report", "--cluster", "egde", code=3).err


def test_it_names_the_one_version_that_has_every_fix():
    lake = MadeUpLake()
    lake.capture(version="2.12.1")
    (upgrade,) = read_digest(lake.validate().reader(), Settings()).upgrades
    assert len(upgrade["fixes"]) == sum(bug.affects(release("2.12.1")) for bug in known_bugs())
    assert not any(bug.affects(release(upgrade["go_to"])) for bug in known_bugs())


def test_sending_needs_a_mail_server():
    assert "Set mail.host and mail.to" in run_command("report", "--send", code=3).err


@pytest.mark.parametrize("padding", ["", "<&é>" * 500], ids=["plain names", "endless names"])
def test_5000_streams_and_300_incidents_are_not_clipped(padding):
    lake = crowded()
    for row in lake.rows["incidents"]:
        row.update(stream=row["stream"] + padding, summary=row["summary"] + padding)
    digest = read_digest(lake.reader(), Settings())
    letter = report_letter(digest)

    mail = compose(Settings().mail, ["sre@example.com"], letter)
    assert len(mail.get_body(["html"]).as_bytes()) < GMAIL_CLIPS_AT
    assert "150 critical, 150 warnings" in letter.subject
    assert all(words in letter.html for words in ("5,000 streams", "Open, by kind", " more."))
    whole = render_report(digest)
    assert all(row.incident_id in whole for row in digest.new + digest.still_open)


def test_the_file_loads_nothing_and_names_stay_text():
    page = render_report(read_digest(hostile().reader(), Settings()))
    assert escape(HOSTILE[:15]) in page
    assert "<img src=x" not in page
    assert {source[:22] for source in re.findall(r'(?:src|href)="([^"]*)"', page)} == {"data:image/png;base64,"}


def test_an_empty_lake_is_not_green():
    assert run_command("report", "--format", "json").json["verdict"] == "unknown"
    assert "Unknown: nothing has been judged yet" in Path("report.html").read_text()
    assert GREEN not in Path("report.html").read_text()


def test_a_period_in_which_nothing_was_seen_has_no_zeros():
    lake = MadeUpLake()
    lake.capture(at=ago(days=3))
    digest = read_digest(lake.validate().reader(), Settings())
    assert digest.subject == "[acklake report] UNKNOWN: 1 cluster not seen"
    assert (digest.figures.lost_proven, digest.figures.opened, digest.figures.seen_share) == (None, None, 0)
    assert digest.standing.tiles[0][::2] == ("-", "info")


def test_imported_evidence_is_reported_as_of_its_own_time():
    lake = MadeUpLake()
    lake.capture(at=ago(days=400), live=False)
    lake.incident("sequence_regression")
    digest = read_digest(lake.validate().reader(), Settings())
    assert (len(digest.new), digest.figures.lost_proven) == (1, 5)


def test_data_docs_are_built_beside_the_report(tmp_path):
    lake = MadeUpLake()
    lake.capture()
    first = next(each for each in load_expectations(None) if each.suite == "loss")
    lake.validate({"suite": "loss", "expectation": first.label, "verdict": "critical", "unexpected_count": 4217})

    result = run_command("report", "--lake", lake.write(tmp_path / "lake"), "--data-docs", "site", "--format", "json")

    assert "divergence" in Path(result.json["data_docs"]).read_text()
    (page,) = Path("site/validations/loss").rglob("*.html")
    assert first.label in page.read_text()
    assert "4217" in page.read_text()
    assert "holds other files" in run_command("report", "--data-docs", "lake", code=3).err
