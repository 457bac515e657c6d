"""The script that Streamlit runs for every view of a page."""

from collections.abc import Callable
from importlib import resources

import streamlit as st

from acklake.dashboard import address, exposure, fault_tests, incident, overview, quality, slo, sql, stream
from acklake.dashboard.page import Page, block, name_tab
from acklake.dashboard.server import served
from acklake.errors import AcklakeError

# The first path is the page's own. The others are what people would guess.
PAGES = (
    ("Overview", ("", "overview"), overview.show),
    ("Streams", ("stream", "streams"), stream.show),
    ("Incidents", ("incident", "incidents"), incident.show),
    ("Exposure", ("exposure",), exposure.show),
    ("SLO", ("slo",), slo.show),
    ("Fault tests", ("fault-tests",), fault_tests.show),
    ("Data quality", ("quality", "data-quality"), quality.show),
    ("SQL", ("sql",), sql.show),
)


def _packaged(name: str) -> str:
    return resources.files("acklake.dashboard").joinpath(name).read_text("utf-8")


def _on_the_lake(title: str, show: Callable[[Page], None]) -> Callable[[], None]:
    def run() -> None:
        name_tab(title)
        _menu(title)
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


def _menu(here: str) -> None:
    """Streamlit's own covers the page on a phone. Each link leads to its page as that was left."""
    left_at = st.session_state.setdefault("left_at", {})
    left_at[here] = address.current()
    with st.container(horizontal=True, key="menu", gap=None, vertical_alignment="center"):
        st.image(_packaged("logo.svg"), width=112)
        for title, (own, *_) in pages.items():
            with st.container(key="here" if title == here else None, width="content"):
                st.page_link(own, query_params=left_at.get(title))


st.set_page_config("acklake", _packaged("icon.svg"), layout="wide")
st.html(f"<style>{_packaged('style.css')}</style>")
pages = {
    title: [
        st.Page(_on_the_lake(title, show), title=title, url_path=path or "home", default=not path) for path in paths
    ]
    for title, paths, show in PAGES
}
st.navigation([page for alike in pages.values() for page in alike], position="hidden").run()
