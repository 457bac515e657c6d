"""SQL over the lake. The reader takes one SELECT, and can open no file, address or extension."""

import csv
import io
import tomllib
from base64 import b64encode
from collections.abc import Sequence
from decimal import Decimal
from importlib import resources
from typing import Any
from uuid import uuid4

import streamlit as st

from acklake.dashboard import address
from acklake.dashboard.page import Page, block
from acklake.errors import AcklakeError
from acklake.lake.schemas import schemas, state_schemas
from acklake.lake.views import all_views, meaning
from acklake.status.labels import cell_text

MOST_ROWS = 100_000
MOST_SHOWN = 500
LONGEST_S = 60
DOWNLOAD = """<div></div><script>
if (window.downloaded !== "{once}") {{
    window.downloaded = "{once}";
    const file = new Blob([Uint8Array.from(atob("{content}"), (each) => each.charCodeAt(0))], {{type: "text/csv"}});
    Object.assign(document.createElement("a"), {{href: URL.createObjectURL(file), download: "acklake.csv"}}).click();
}}
</script>"""
SAVED: dict[str, str] = tomllib.loads(resources.files("acklake.dashboard").joinpath("saved.toml").read_text("utf-8"))


def show(page: Page) -> None:
    saved = {title: query.strip() for title, query in (SAVED | page.settings.report.queries).items()}
    query = st.query_params.get("q", next(iter(saved.values())))
    left, right = st.columns([3, 1])
    with right, st.container(border=True):
        block("catalog", {name: meaning(name) for name in sorted(all_views())}, schemas() | state_schemas())
    with left:
        options = {(text,): title for title, text in saved.items()}
        address.one("Saved queries", ["q"], options, (query,) if (query,) in options else None)
        # Leaving the box runs its query, so the rows and the address are always those of its text.
        typed = address.bound("One SELECT, in DuckDB's SQL", query, lambda new: {"q": new or " "})
        st.text_area(value=query, height=170, **typed)
        with st.container(horizontal=True):
            st.button("Run", type="primary")
            wants_csv = st.button("Download CSV")
        try:
            names, rows = page.reader.bounded_result(query, MOST_ROWS + 1, LONGEST_S)
        except AcklakeError as error:
            block("note", str(error), "critical")
            return
        block("result_table", names, rows[:MOST_SHOWN], len(rows), MOST_ROWS)
        if wants_csv:
            _download(as_csv(names, rows[:MOST_ROWS]))


def _download(text: str) -> None:
    """Streamlit's download button holds its file before the click, and so would hold the rows from before an edit."""
    st.html(DOWNLOAD.format(once=uuid4().hex, content=b64encode(text.encode()).decode()), unsafe_allow_javascript=True)


def as_csv(names: Sequence[str], rows: Sequence[Sequence[Any]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows([_inert(cell) for cell in row] for row in [names, *rows])
    return text.getvalue()


def _inert(cell: Any) -> Any:
    """A spreadsheet runs text that starts like a formula, unless an apostrophe comes first."""
    if cell is None or isinstance(cell, int | float | Decimal):
        return cell
    text = cell_text(cell)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) or text.startswith(("\t", "\r")) else text
