"""What every page is made of.

Other people's text reaches the browser only through `block`, whose templates escape it, and through charts, code and
select boxes, which show it as it is. Streamlit's other elements read Markdown, so they get only our own words.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime, time, timedelta
from typing import Any

import streamlit as st

from acklake.dashboard import address
from acklake.dashboard.answers import shared_answers
from acklake.lake.head import read_head
from acklake.lake.reader import Reader, Row
from acklake.lake.storage.location import open_storage
from acklake.report.templating import environment
from acklake.settings import Settings
from acklake.status import queries
from acklake.status.figures.period import record_span
from acklake.status.labels import account_names, one_line
from acklake.status.scope import Query, Scope, asking
from acklake.status.verdict import Verdict, read_verdict

DEFAULT_PERIOD = timedelta(days=14)


class Page:
    """One view of one page. All its panels see the lake as of the same run."""

    def __init__(self, settings: Settings, memory_mb: int | None = None, lake_flags: str = "") -> None:
        self.settings, self.lake_flags = settings, lake_flags
        self.storage = open_storage(settings)
        head = read_head(self.storage)
        self.is_empty = not head.versions
        self.reader = Reader.of_lake(self.storage, head, memory_mb)
        self._answers = shared_answers(settings, self.storage, head)
        self.ask = asking(self.reader, self._answers.rows)

    @property
    def verdict(self) -> Verdict:
        self._answers.verdict = self._answers.verdict or read_verdict(self.reader, self.settings)
        return self._answers.verdict

    @property
    def record(self) -> Scope:
        self._answers.record = self._answers.record or record_span(self.ask, self.settings)
        return self._answers.record

    @contextmanager
    def panel(self, title: str, query: Query, caption: str = "") -> Iterator[list[Row]]:
        """A box that gives the rows of its query, and can show its SQL."""
        with st.container(border=True):
            with st.container(horizontal=True, wrap=False):
                block("title", title, caption)
                with st.popover("SQL", type="tertiary"):
                    st.code(query.text, language="sql", wrap_lines=True)
            yield self.ask(query)

    def filters(self) -> Scope:
        of_places, of_dates = st.columns([2, 1])
        with of_places:
            places = self.places()
        with of_dates:
            return self.dates(places)

    def places(self) -> Scope:
        """The whole record of the chosen clusters and accounts."""
        streams = self.ask(queries.streams(self.record))
        left, right = st.columns(2)
        with left:
            clusters = address.several(
                "Clusters", "cluster", {row.cluster: row.cluster for row in self.verdict.clusters}
            )
        with right:
            known = account_names(streams)
            keys = address.several("Accounts", "account", dict(sorted(known.items(), key=lambda pair: pair[1])))
        meant = [row for row in streams if row["account_key"] in keys or row["account"] in set(keys) - known.keys()]
        accounts = sorted({*keys, *(row[name] for row in meant for name in ("account", "account_key"))})
        return replace(self.record, clusters=tuple(clusters) or None, accounts=tuple(accounts) or None)

    def dates(self, span: Scope) -> Scope:
        """The days chosen, without the time before and after `span`."""
        usual = (max(span.start + timedelta(microseconds=1), span.end - DEFAULT_PERIOD), span.end)
        first, last = address.days(*(at.astimezone(UTC).date() for at in usual))
        start, end = (datetime.combine(day, time(), UTC) for day in (first, last + timedelta(days=1)))
        inside = replace(span, start=max(start, span.start), end=min(end, span.end))
        return inside if inside.start < inside.end else replace(span, start=start, end=end)


def name_tab(text: str) -> None:
    st.set_page_config(page_title=f"{one_line(text, 100)} · acklake")


def block(name: str, *values: Any) -> None:
    """Draw a macro of `templates/blocks.html`."""
    st.html(getattr(environment("acklake.dashboard").get_template("blocks.html").module, name)(*values))


def draw(chart: Any) -> None:
    st.vega_lite_chart(spec=chart.to_dict(validate=False), width="stretch", theme=None)


def choose(
    label: str,
    rows: Sequence[Row],
    keys: dict[str, str],
    captions: Sequence[str],
    read_as: dict[str, str] | None = None,
) -> Row | None:
    """The first row that the address fits. `keys` maps parameters to columns, and the start of a lone key is enough."""
    wanted = {column: st.query_params[name] for name, column in (read_as or keys).items() if name in st.query_params}
    matching = [row for row in rows if all(row[column] == value for column, value in wanted.items())]
    if not matching and len(keys) == 1:
        starting = [row for row in rows for column, value in wanted.items() if row[column].startswith(value)]
        matching = starting if len(starting) == 1 else []
    options = [tuple(row[column] for column in keys.values()) for row in (*rows, *matching[:1])]
    address.one(label, list(keys), dict(zip(options, captions, strict=False)), options[-1] if matching else None)
    if not matching:
        block("note", f"The lake has no such {label.lower()}, or more than one. Choose one above.", "unknown")
    return matching[0] if matching else None
