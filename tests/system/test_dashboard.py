"""`acklake dashboard` as a process, and every page of it in a real browser."""

import csv
import re
import shlex
import socket

import pytest
from playwright.sync_api import expect

from acklake.lake.known_bugs import release_with_all_fixes
from acklake.report.digest import read_digest
from acklake.report.html import render_report
from acklake.settings import Settings
from tests.support.browser import PAGES, browser_tab, pick, serving, visit
from tests.support.command import run_command, sql
from tests.support.lakes import copy_lake
from tests.support.made_up import HOSTILE, crowded, hostile
from tests.support.processes import wait_for

pytestmark = pytest.mark.system


@pytest.fixture(scope="module")
def demo(demo_lake, tmp_path_factory):
    with serving(demo_lake, tmp_path_factory.mktemp("dashboard")) as url:
        yield url


@pytest.fixture
def page():
    with browser_tab() as tab:
        yield tab


def chart(page, place=0):
    return page.locator("[data-testid=stVegaLiteChart] svg.marks").nth(place)


def test_the_overview_gives_the_verdict_filters_and_shows_its_sql(page, demo):
    main = visit(page, demo)
    expect(main.locator("h1")).to_contain_text("Critical:")
    expect(main.locator(".tile:not(.cluster)").first).to_contain_text("1,450")
    expect(chart(page, 3)).to_contain_text("partly")

    pick(page, "Clusters", "power-cut-sync-always")
    expect(main.locator("h1")).to_have_text("Ok: 3 of 3 servers seen")
    # The banner comes first. A popover that is opened before its panel is drawn anew closes again.
    expect(page.get_by_test_id("stApp")).to_have_attribute("data-test-script-state", "notRunning")
    main.get_by_role("button", name="SQL").first.click()
    expect(page.get_by_test_id("stPopoverBody")).to_contain_text("list_contains(['power-cut-sync-always'], cluster)")


def test_an_incident_leads_to_its_repair_and_its_stream(page, demo, demo_lake):
    main = visit(page, demo)
    main.get_by_role("link", name="Replicas differ").first.click()
    expect(main.locator("h1")).to_have_text("Replicas differ in truncated-block / APP / ORDERS")
    expect(main.get_by_role("row").filter(has_text="at fault")).to_contain_text("n2")
    expect(main).to_contain_text("nats stream edit ORDERS --config repair-")
    expect(chart(page)).to_contain_text("n2 restarted")
    assert "`" not in main.inner_text()
    export = main.get_by_test_id("stCode").last
    export.get_by_role("button", name="Copy").click()
    copied = wait_for(lambda: page.evaluate("navigator.clipboard.readText()"), "the copied command", 10)
    assert copied.endswith(f" --lake {demo_lake}")
    assert run_command(*shlex.split(copied)[1:]).out.startswith("Wrote ")

    main.get_by_role("link", name="truncated-block / APP / ORDERS").click()
    expect(main).to_contain_text("Replicas, as last seen")
    pick(page, "Stream", "power-cut / APP / PAYMENTS")
    for mark in ("Sequence went backwards", "n1, n2, n3 restarted", "ledger", "05:24:50"):
        expect(chart(page)).to_contain_text(mark)
    assert "stream=PAYMENTS" in page.url
    expect(visit(page, f"{demo}/incident?id=nothing")).to_contain_text("The lake has no such incident")


def test_exposure_shows_what_a_shorter_interval_would_change(page, demo, demo_lake):
    main = visit(page, f"{demo}/exposure")
    shorter = "least(round(write_rate * 30), messages_at_risk_bound)"
    each = f"if(fsync_window_s = 120 AND write_rate IS NOT NULL, {shorter}, messages_at_risk_estimate)"
    (rate,) = sql(demo_lake, f"SELECT sum({each})::INT AS n FROM current_exposure")
    main.get_by_role("textbox").fill("30s")
    page.keyboard.press("Enter")
    expect(main.locator(".tile").last).to_contain_text(f"{rate['n']:,}with sync_interval: 30s")
    expect(main).to_contain_text(f"Upgrade to {release_with_all_fixes()} or later")


def test_a_drill_is_shown_node_by_node_and_leads_to_what_snapshots_caught(page, demo, demo_lake):
    (drill, *_) = sql(demo_lake, "FROM drill_results WHERE scenario = 'power-cut' AND sync_interval = '2m'")
    main = visit(page, f"{demo}/fault-tests")
    expect(main.get_by_role("row").filter(has_text="2m (default)").first).to_be_visible()
    cell = main.locator(".cell").filter(
        has_text=f"{drill['lost_count']:,} of {drill['acknowledged_count']:,} acks lost"
    )
    expect(cell).to_contain_text("Lost acks in 1 of 1 run")
    cell.click()
    expect(page).to_have_url(f"{demo}/fault-tests?run={drill['run_id']}")
    expect(main.locator(".note").first).to_contain_text(
        f"{drill['lost_count']:,} acknowledged messages were read from no"
    )
    assert main.locator(".tile").first.bounding_box()["y"] < 400
    expect(chart(page, 3)).to_contain_text(re.compile(r"\d\d:\d\d"))  # its time axis
    expect(main.locator(".badge").filter(has_text="held")).to_have_count(15)
    expect(main.locator(".fault")).to_have_text(["power cut"] * 3)
    labels = (
        chart(page, 2).locator("[aria-label*='outcome: lost']").evaluate_all("all => all.map(bar => bar.ariaLabel)")
    )
    assert sum(int(label.partition("acks: ")[2].partition(";")[0]) for label in labels) == drill["lost_count"]

    main.get_by_role("link", name="Sequence went backwards").first.click()
    expect(main.locator("h1")).to_contain_text(drill["cluster"])


def test_data_quality_shows_each_suite_and_leads_to_what_fails_it(page, demo):
    main = visit(page, f"{demo}/quality")
    expect(chart(page)).to_contain_text("divergence")
    failure = main.locator(".card").filter(has_text="No messages are lost")
    expect(failure).to_contain_text("failed suite loss · in covered-power-cut, lost-blocks, power-cut")
    failure.get_by_role("link", name="Sequence went backwards").first.click()
    expect(main.locator("h1")).to_contain_text("Sequence went backwards in ")


def test_the_sql_page_runs_saved_and_typed_queries_and_gives_csv(page, demo, demo_lake):
    main = visit(page, f"{demo}/sql")
    pick(page, "Saved queries", "Loss by day")
    expect(main.locator(".grid")).to_contain_text("proven_messages")

    def run(query):
        main.get_by_role("textbox").fill(query)
        main.get_by_role("button", name="Run").click()

    run(f"FROM read_text('{demo_lake}/head.json')")
    expect(main.locator(".note")).to_contain_text("disabled")
    main.get_by_role("textbox").fill("SELECT '=' || stream AS name FROM losses GROUP BY 1 ORDER BY 1")
    with page.expect_download() as download:  # without Run
        main.get_by_role("button", name="Download CSV").click()
    expect(main.locator(".grid")).to_contain_text("=PAYMENTS")
    assert list(csv.reader(download.value.path().read_text().splitlines())) == [["name"], ["'=EVENTS"], ["'=PAYMENTS"]]


def test_names_stay_text_on_every_page_of_a_lake_on_s3(page, s3, tmp_path, monkeypatch):
    monkeypatch.setenv("ACKLAKE_S3_ENDPOINT", s3.endpoint)
    with serving(copy_lake(hostile().write(tmp_path / "lake"), s3.new_lake()), tmp_path) as url:
        for name in PAGES:
            main = visit(page, f"{url}/{name}")
            expect(main).to_contain_text(HOSTILE[:55])
            assert main.locator("img:not(.st-key-menu img), a[href*='//x.invalid']").count() == 0
            assert page.evaluate("window.hacked") is None


def test_an_empty_lake_says_what_to_do_next(page, tmp_path):
    with serving(tmp_path / "lake", tmp_path) as url:
        main = visit(page, url)
        expect(main.locator("h1")).to_have_text("Unknown: this lake is empty")
        expect(main).to_contain_text("acklake collect")


@pytest.mark.parametrize("lake", [crowded, hostile])
def test_the_report_fits_a_phone(page, lake, tmp_path):
    (tmp_path / "report.html").write_text(render_report(read_digest(lake().reader(), Settings())))
    page.set_viewport_size({"width": 360, "height": 800})
    page.goto((tmp_path / "report.html").as_uri())
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 3


def test_a_port_that_is_taken_is_one_line():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        refusal = run_command("dashboard", "--port", taken.getsockname()[1], code=3).err
    assert refusal.endswith("Address already in use. Choose another --port or --host.\n")
