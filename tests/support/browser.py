"""`acklake dashboard` as a process, and its pages in Playwright."""

import re
import sys
import urllib.request
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import expect, sync_playwright

from tests.support.processes import find_tool, free_port, kill, spawn, wait_for

PAGES = ("", "stream", "incident", "exposure", "slo", "fault-tests", "quality", "sql")
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
WIDE, PHONE = 1300, 390
PATIENCE_MS = 180_000
expect.set_options(timeout=PATIENCE_MS)


@contextmanager
def serving(lake, folder):
    port = free_port()
    command = [Path(sys.executable).with_name("acklake"), "dashboard", "--lake", lake, "--port", port]
    process = spawn(command, folder / "dashboard.log", cwd=folder)
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        wait_for(lambda: direct.open(f"http://127.0.0.1:{port}/_stcore/health", timeout=10).read(), "Streamlit", 180)
        yield f"http://127.0.0.1:{port}"
    finally:
        kill(process)


def visit(page, url):
    page.goto(url)
    # At every frame. A locator looks only twice a second, which the benchmark would measure.
    page.wait_for_function("() => document.querySelector('.end-of-page, [data-testid=stException]')")
    assert not page.get_by_test_id("stException").all_inner_texts()
    return page.get_by_test_id("stMain")


@contextmanager
def browser_tab(width=WIDE):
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
        screen = {"width": width, "height": 1500 if width == WIDE else 700}
        context = browser.new_context(
            viewport=screen, timezone_id="Asia/Tokyo", permissions=["clipboard-read", "clipboard-write"]
        )
        context.set_default_timeout(PATIENCE_MS)
        context.route(lambda url: not url.startswith(("http://127.0.0.1:", "file:", "blob:")), refuse)
        context.on("weberror", lambda error: trouble.append(error.error))
        yield context.new_page()
        browser.close()
    assert not trouble


def pick(page, label, option):
    page.get_by_role("combobox", name=label).click()
    page.keyboard.press("Control+a")
    page.keyboard.type(option)
    page.get_by_role("option").filter(has_text=re.compile(f"^{re.escape(option)}")).last.click()
    page.keyboard.press("Escape")
