"""The script that Streamlit runs for every view of a page."""

from collections.abc import Callable
from importlib import resources

import streamlit as st

from acklake.dashboard import exposure, fault_tests, incident, overview, quality, sql, stream
from acklake.dashboard.page import Page, block
from acklake.dashboard.server import served
from acklake.errors import AcklakeError

PAGES = (
    ("Overview", "overview", overview.show),
    ("Streams", "stream", stream.show),
    ("Incidents", "incident", incident.show),
    ("Exposure", "exposure", exposure.show),
    ("Fault tests", "fault-tests", fault_tests.show),
    ("Data quality", "quality", quality.show),
    ("SQL", "sql", sql.show),
)


def _packaged(name: str) -> str:
    return resources.files("acklake.dashboard").joinpath(name).read_text("utf-8")


def _on_the_lake(show: Callable[[Page], None]) -> Callable[[], None]:
    def run() -> None:
        try:
            page = Page(*served())
            if page.is_empty:
                block("empty_lake", page.storage.location)
            else:
                show(page)
        except AcklakeError as error:
            block("note", str(error), "critical")
        block("footer")

    return run


st.set_page_config("acklake", _packaged("icon.svg"), layout="wide")
st.logo(_packaged("logo.svg"), size="large")
st.html(f"<style>{_packaged('style.css')}</style>")
st.navigation(
    [
        st.Page(_on_the_lake(show), title=title, url_path=path, default=path == "overview")
        for title, path, show in PAGES
    ],
    position="top",
).run()
