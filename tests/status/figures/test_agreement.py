"""The dashboard, the report, `status` and the metrics give the same figures, whatever people have decided."""

import html
import re
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families
from streamlit.testing.v1 import AppTest

from acklake.dashboard import overview, quality, slo
from acklake.dashboard.page import Page
from acklake.report.digest import read_digest
from acklake.settings import Settings
from acklake.status.figures.fault_runs import why_invalid
from tests.support.command import run_command, sql
from tests.support.made_up import MadeUpLake, ago

GREEN = "#16794c"


@pytest.fixture
def ids():
    """In prod, five losses. In edge, replicas that differ, under a silence."""
    lake = MadeUpLake()
    lake.capture(at=ago(days=20), streams={"OLD": 1})
    old = lake.incident("sequence_regression", stream="OLD", messages=1000)
    for minutes in range(60, -1, -5):
        lake.capture(at=ago(minutes=minutes), streams={"ORDERS": 900 if minutes else 400})
        lake.capture("edge", ago(minutes=minutes), streams={"ORDERS": 45})
    sizes = {"NEW": 300, "MUTED": 20, "CLOSED": 4, "PURGED": 50_000}
    rows = {name: lake.incident("sequence_regression", stream=name, messages=size) for name, size in sizes.items()}
    lake.incident(cluster="edge")
    lake.validate().write(Path("lake"))
    ids = {name: row["incident_id"] for name, row in (rows | {"OLD": old}).items()}
    for muted in (("--cluster", "edge"), ("--stream", "MUTED", "--force")):
        run_command("silence", *muted, "--reason", "known", "--for", "1h")
    run_command("resolve", ids["CLOSED"], "--note", "sent again")
    run_command("resolve", ids["PURGED"], "--note", "on purpose", "--not-a-loss")
    return ids


def script(show, page):
    show(page)


def drawn(module, **address):
    app = AppTest.from_function(script, args=(module.show, Page(Settings())), default_timeout=300)
    app.query_params.update(address)
    assert not app.run().exception
    return "\n".join(each.proto.body for each in app.get("html"))


def words(page):
    return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", page)).split())


def metric(name, **labels):
    families = text_string_to_metric_families(run_command("metrics").out)
    samples = [sample for family in families if family.name == f"acklake_{name}" for sample in family.samples]
    return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())


def test_every_place_has_the_same_figures(ids):
    run_command("report")
    for text in (words(drawn(overview)), words(Path("report.html").read_text()), run_command("status").out):
        assert "1,324 messages proven lost, 1,000 of them outside this period and still open" in text
        assert "2 open incidents to look at, 1 of them new; 2 more open and not counted" in text
        assert "445 messages at risk in a power cut, at most" in text
        assert "2 critical, 2 silenced, 6 of 6 servers seen" in text
        assert "ok, 1 silenced" in text.lower()
    figures = run_command("status", "--format", "json").json["figures"]
    assert [figures[name] for name in ("lost_proven", "incidents_to_look_at", "messages_at_risk")] == [1324, 2, 445]
    assert [metric("lost_messages"), metric("open_incidents", level="critical"), metric("messages_at_risk")] == [
        1324,
        2,
        445,
    ]
    assert metric("open_incidents", level="silenced") == 2


def test_the_report_counts_each_incident_in_one_list(ids):
    digest = read_digest(Page(Settings()).reader, Settings())
    lists = (digest.new, digest.still_open, digest.standing.not_counted, digest.resolved)
    assert [sorted(row.stream for row in rows) for rows in lists] == [
        ["NEW"],
        ["OLD"],
        ["MUTED", "ORDERS"],
        ["CLOSED", "PURGED"],
    ]
    assert digest.subject.endswith("(1 new)")
    assert (digest.figures.opened, digest.figures.lost_proven) == (5, 324)


def test_the_slo_is_the_same_in_the_report_and_on_the_dashboard(ids):
    run_command("report")
    (month, *_) = read_digest(Page(Settings()).reader, Settings()).months
    for text in (words(drawn(slo)), words(Path("report.html").read_text())):
        assert all(f"{tile.value} {tile.label}" in text for tile in month.tiles[:2])


def test_a_silenced_cluster_is_not_green(ids):
    banner = drawn(overview, cluster="edge").splitlines()[0]
    assert "<h1>Ok: 1 silenced" in banner
    assert GREEN not in banner


def test_a_share_is_of_the_whole_period():
    lake = MadeUpLake()
    for seconds in (27, 0):
        lake.capture(at=ago(seconds=seconds), live=False)
    lost, _, _, seen = read_digest(lake.validate().reader(), Settings()).standing.tiles
    assert seen == ("<0.1%", "of these 24 h, every server was seen", "warning")
    assert (lost.value, lost.level) == ("0", "info")


def test_a_suite_is_not_red_once_its_incidents_are_dealt_with(ids):
    assert "No critical failed suite policy · in prod · 2 incidents" in words(drawn(quality))
    for name in ("NEW", "OLD"):
        run_command("resolve", ids[name], "--note", "sent again")
    run_command("report")
    for text in (words(drawn(quality)), words(Path("report.html").read_text())):
        assert "silenced since" in text
        assert "failed" not in text


def test_what_is_no_loss_stays_in_the_record_and_can_count_again(ids):
    assert "Closed as not a loss: on purpose" in run_command("explain", ids["PURGED"]).out
    assert "Nothing to do" in run_command("resolve", ids["PURGED"], "--note", "x", "--not-a-loss", code=3).err
    run_command("resolve", ids["PURGED"], "--note", "it was one after all")
    run_command("resolve", ids["CLOSED"], "--note", "a test's messages", "--not-a-loss")
    assert sql("lake", "SELECT sum(proven_messages) AS lost FROM loss_by_day") == [{"lost": 51_320}]
    (split,) = sql("lake", "FROM incidents WHERE cluster = 'edge'")
    assert (
        "Leave --not-a-loss out"
        in run_command("resolve", split["incident_id"], "--note", "x", "--not-a-loss", code=3).err
    )


def test_a_printed_command_reaches_the_same_lake(ids):
    Path("lake").rename("my lake")
    assert (
        f"--note 'what was done' --lake '{Path.cwd()}/my lake'"
        in run_command("explain", ids["NEW"], "--lake", "my lake").out
    )


def test_an_invalid_run_says_why():
    run = {"valid": False, "nodes": ["n1", "n2"], "complete_nodes": ["n1", "n2"], "lost_count": 0, "diverged_count": 0}
    run |= {"unexpected_count": 3, "reject_count": 0}
    assert why_invalid(run) == "3 messages were read that nobody published."
    assert why_invalid(run | {"unexpected_count": 0, "complete_nodes": ["n1"]}) == "n2 did not finish reading."
    assert why_invalid(run | {"valid": True}) == ""


def test_an_account_that_does_not_exist_has_no_green_zero(ids):
    assert "- messages proven lost" in words(drawn(overview, account="typo"))
