"""Every choice on the dashboard survives reload, Back and sharing: on a desk with a folder, and on a phone with S3."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.browser import PAGES, PHONE, WIDE, browser_tab, pick, serving, visit
from tests.support.command import sql
from tests.support.lakes import copy_lake

pytestmark = pytest.mark.system


@pytest.fixture(scope="module", params=[(WIDE, "folder"), (PHONE, "s3")], ids=["wide, in a folder", "phone, on S3"])
def site(request, demo_lake, s3, tmp_path_factory):
    width, kind = request.param
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ACKLAKE_S3_ENDPOINT", s3.endpoint)
        lake = copy_lake(demo_lake, s3.new_lake()) if kind == "s3" else demo_lake
        with serving(lake, tmp_path_factory.mktemp("dashboard")) as url:
            yield url, width


@pytest.fixture
def page(site):
    with browser_tab(site[1]) as tab:
        yield tab


def picking(label, option):
    return lambda page: pick(page, label, option)


def typing(text):
    def step(page):
        page.get_by_role("textbox").fill(text)
        page.get_by_role("textbox").blur()

    return step


def setting(end, day):
    def step(page):
        page.get_by_role("spinbutton", name=f"day, Dates (UTC) {end} date").click()
        page.keyboard.type(day)
        page.locator(".end-of-page").click(force=True)

    return step


# For each page: a choice and what it shows, and then another.
CHOICES = {
    "": (
        (picking("Clusters", "lost-blocks"), "at least 1,000messages proven lost"),
        (setting("end", "27"), "up to 2026-12-28 00:00:00 UTC"),
    ),
    "stream": (
        (picking("Stream", "lost-blocks / APP / EVENTS"), "EVENTS fell from at least 1,000"),
        (picking("Stream", "truncated-block / APP / ORDERS"), "Messages that a replica lacks"),
    ),
    "incident": (
        (picking("Incident", "Replicas differ in truncated"), "ORDERS on n2 lacks messages"),
        (picking("Incident", "Consumer ahead of its stream in lost"), "Consumer worker is at sequence 1,000"),
    ),
    "exposure": (
        (picking("Clusters", "truncated-block"), "2,082messages at risk"),
        (typing("3s"), "with sync_interval: 3s"),
    ),
    "slo": (
        (picking("Clusters", "lost-blocks"), "at least 1,000proven lost"),
        (picking("Clusters", "covered-power-cut"), "at least 1,150proven lost"),
    ),
    "fault-tests": (
        (picking("Run", "2.12.1 drill power-cut s=2s"), "429publishes acknowledged"),
        (picking("Run", "2.10.29 drill power-cut s=2s"), "519publishes acknowledged"),
    ),
    "sql": (
        (picking("Saved queries", "Loss by day"), "suspected_incidents"),
        (typing("SELECT 6 * 7 || ' & more' AS answer"), "42 & more"),
    ),
}


def shows(page, text):
    expect(page.get_by_test_id("stMain")).to_contain_text(text)
    expect(page.locator("[data-stale=true]")).to_have_count(0)
    expect(page.locator(".end-of-page")).to_have_count(1)  # the last view's stays until this one is whole


def widgets(page):
    expect(page.get_by_test_id("stSkeleton")).to_have_count(0)  # each kind is loaded when first drawn
    return page.locator(
        "[data-testid=stSelectbox], .stMultiSelect, .stDateInput, .stTextInput, .stTextArea"
    ).evaluate_all("all => all.map(each => each.textContent + each.querySelector('input, textarea')?.value)")


@pytest.mark.parametrize("name", CHOICES, ids=lambda name: name or "overview")
def test_a_choice_survives_back_reload_and_sharing(page, site, name):
    (first, shown_first), (second, shown_second) = CHOICES[name]
    main = visit(page, f"{site[0]}/{name}")
    first(page)
    shows(page, shown_first)
    at_first, chosen_first = page.url, widgets(page)
    second(page)
    shows(page, shown_second)
    at_second, chosen_second = page.url, widgets(page)
    assert at_second != at_first

    page.go_back()
    expect(main).not_to_contain_text(shown_second)
    shows(page, shown_first)
    assert (page.url, widgets(page)) == (at_first, chosen_first)
    page.reload()
    shows(page, shown_first)
    assert widgets(page) == chosen_first

    colleague = page.context.new_page()
    visit(colleague, at_second)
    shows(colleague, shown_second)
    assert widgets(colleague) == chosen_second


def test_the_dates_of_data_quality_do_too(page, site):
    visit(page, f"{site[0]}/quality?from=2020-01-01&to=2020-01-05")
    setting("end", "09")(page)
    expect(page).to_have_url(re.compile("from=2020-01-01&to=2020-01-09"))
    last_day = page.get_by_role("spinbutton", name="day, Dates (UTC) end date")
    page.reload()
    expect(last_day).to_have_text("09")
    page.go_back()
    expect(last_day).to_have_text("05")
    shows(page, "No suite ran in this period")
    expect(visit(page, f"{site[0]}/quality?from=yesterday")).to_contain_text("The address needs dates such as")


def test_a_typed_query_is_there_after_a_visit_to_another_page(page, site):
    main = visit(page, f"{site[0]}/sql")
    main.get_by_role("textbox").fill("SELECT 'half written' AS mine")
    main.get_by_role("link", name="SLO").click(delay=80)
    expect(page).to_have_title("SLO · acklake")
    main.get_by_role("link", name="SQL").click()
    expect(main.get_by_role("textbox")).to_have_value("SELECT 'half written' AS mine")


def test_every_page_has_its_own_title_and_fits_the_screen(page, site):
    titles = set()
    for name in PAGES:
        main = visit(page, f"{site[0]}/{name}")
        titles.add(page.title())
        expect(main.get_by_role("link", name="Data quality")).to_be_in_viewport()
        cut_off = main.locator("[data-testid=stHtml] *").evaluate_all(
            """all => all.filter(each => each.checkVisibility() && (each.getBoundingClientRect().right > innerWidth
                || getComputedStyle(each).overflowY != 'visible' && each.scrollHeight > each.clientHeight + 1)
            ).map(each => each.outerHTML.slice(0, 80))"""
        )
        assert not cut_off, name
    assert len(titles) == len(PAGES)


def test_the_worst_cluster_is_on_the_first_screen_with_its_loss_and_a_link(page, site):
    worst = visit(page, f"{site[0]}/overview").locator(".cluster").first
    expect(worst).to_be_in_viewport(ratio=1)
    expect(worst).to_contain_text(re.compile("lost-blocks.*at least 1,000 proven", re.DOTALL))
    worst.get_by_role("link", name="Sequence went backwards").click()
    expect(page).to_have_title("Sequence went backwards in lost-blocks / APP / EVENTS · acklake")


def test_the_start_of_an_incidents_id_is_enough(page, site, demo_lake):
    (incident,) = sql(demo_lake, "FROM open_incidents WHERE rule = 'replica_divergence'")
    main = visit(page, f"{site[0]}/incidents?id={incident['incident_id'][:5]}")
    expect(main.locator("h1")).to_have_text("Replicas differ in truncated-block / APP / ORDERS")
