"""`acklake dashboard` as a process, and every page of it in a real browser."""

import csv
import re
import socket

import pytest
from playwright.sync_api import expect, sync_playwright

from acklake.report.digest import read_digest
from acklake.report.html import render_report
from acklake.settings import Settings
from tests.support.browser import PAGES, QUIET, serving, visit
from tests.support.command import run_command, sql
from tests.support.lakes import copy_lake
from tests.support.made_up import HOSTILE, crowded, hostile
from tests.support.processes import find_tool

pytestmark = pytest.mark.system

PATIENCE_MS = 180_000
expect.set_options(timeout=PATIENCE_MS)


@pytest.fixture(scope="module")
def demo(demo_lake, tmp_path_factory):
    with serving(demo_lake, tmp_path_factory.mktemp("dashboard")) as url:
        yield url


@pytest.fixture
def page():
    """It fails its test if it asked anything of another host, or if a script crashed.

    Playwright keeps an event loop in this thread, which would break other tests if it outlived this one.
    """
    program = find_tool("chromium", "apt install chromium")
    trouble = []

    def refuse(route):
        trouble.append(route.request.url)
        route.abort()

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=QUIET, timeout=PATIENCE_MS)
        tab = browser.new_page(viewport={"width": 1300, "height": 1500}, timezone_id="Asia/Tokyo")
        tab.set_default_timeout(PATIENCE_MS)
        tab.route(lambda url: not url.startswith(("http://127.0.0.1:", "file:")), refuse)
        tab.on("pageerror", lambda error: trouble.append(error))
        yield tab
        browser.close()
    assert not trouble


def pick(page, label, option):
    page.get_by_role("combobox", name=label).click()
    page.keyboard.type(option)
    page.get_by_role("option").filter(has_text=re.compile(f"^{re.escape(option)}")).last.click()
    page.keyboard.press("Escape")


def chart(page, place=0):
    return page.locator("[data-testid=stVegaLiteChart] svg.marks").nth(place)


def test_the_overview_gives_the_verdict_filters_and_shows_its_sql(page, demo):
    main = visit(page, demo)
    expect(main.locator("h1")).to_contain_text("Critical:")
    expect(main.locator(".tile").first).to_contain_text("1,450")
    expect(chart(page, 3)).to_contain_text("partly")

    pick(page, "Clusters", "power-cut-sync-always")
    expect(main.locator("h1")).to_have_text("Ok: 3 of 3 servers seen")
    main.get_by_role("button", name="SQL").first.click()
    expect(page.get_by_test_id("stPopoverBody")).to_contain_text("list_contains(['power-cut-sync-always'], cluster)")


def test_an_incident_leads_to_its_repair_and_its_stream(page, demo):
    main = visit(page, demo)
    main.get_by_role("link", name="Replicas differ").first.click()
    expect(main.locator("h1")).to_have_text("Replicas differ in truncated-block / APP / ORDERS")
    expect(main.get_by_role("row").filter(has_text="at fault")).to_contain_text("n2")
    expect(main).to_contain_text("nats stream edit ORDERS --config repair-")
    expect(chart(page)).to_contain_text("n2 restarted")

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
    main.get_by_role("slider").press("ArrowLeft")
    expect(main.locator(".tile").last).to_contain_text(f"{rate['n']:,}at those rates with sync_interval: 30s")
    expect(main).to_contain_text("2.12.3")


def test_a_drill_is_shown_node_by_node_and_leads_to_what_snapshots_caught(page, demo, demo_lake):
    (drill, *_) = sql(demo_lake, "FROM drill_results WHERE scenario = 'power-cut' AND sync_interval = '2m'")
    main = visit(page, f"{demo}/fault-tests?run={drill['run_id']}")
    expect(
        main.locator(".cell")
        .filter(has_text=f"{drill['lost_count']:,} of {drill['acknowledged_count']:,} acks lost")
        .first
    ).to_be_visible()
    expect(chart(page, 3)).to_contain_text(re.compile(r"\d\d:\d\d"))  # its time axis
    expect(main.locator(".badge").filter(has_text="held")).to_have_count(15)
    expect(chart(page, 2)).to_contain_text("power cut")
    labels = (
        chart(page, 2).locator("[aria-label*='outcome: lost']").evaluate_all("all => all.map(bar => bar.ariaLabel)")
    )
    assert sum(int(label.partition("acks: ")[2].partition(";")[0]) for label in labels) == drill["lost_count"]

    main.get_by_role("link", name="Sequence went backwards").first.click()
    expect(main.locator("h1")).to_contain_text(drill["cluster"])


def test_data_quality_shows_each_suite(page, demo):
    main = visit(page, f"{demo}/quality")
    expect(chart(page)).to_contain_text("divergence")
    expect(main.get_by_role("row").filter(has_text="No messages are lost")).to_contain_text("failed")


def test_the_sql_page_runs_saved_and_typed_queries_and_gives_csv(page, demo, demo_lake):
    main = visit(page, f"{demo}/sql")
    pick(page, "Saved queries", "Loss by day")
    expect(main.locator(".grid")).to_contain_text("proven_messages")

    def run(query):
        main.get_by_role("textbox").fill(query)
        main.get_by_role("button", name="Run").click()

    run(f"FROM read_text('{demo_lake}/head.json')")
    expect(main.locator(".note")).to_contain_text("disabled")
    run("SELECT '=' || stream AS name FROM losses GROUP BY 1 ORDER BY 1")
    expect(main.locator(".grid")).to_contain_text("=PAYMENTS")
    with page.expect_download() as download:
        main.get_by_role("button", name="Download CSV").click()
    assert list(csv.reader(download.value.path().read_text().splitlines())) == [["name"], ["'=EVENTS"], ["'=PAYMENTS"]]


def test_names_stay_text_on_every_page_of_a_lake_on_s3(page, s3, tmp_path, monkeypatch):
    monkeypatch.setenv("ACKLAKE_S3_ENDPOINT", s3.endpoint)
    with serving(copy_lake(hostile().write(tmp_path / "lake"), s3.new_lake()), tmp_path) as url:
        for name in PAGES:
            main = visit(page, f"{url}/{name}")
            expect(main).to_contain_text(HOSTILE[:55])
            assert main.locator("img, a[href*='//x.invalid']").count() == 0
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
