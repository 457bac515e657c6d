"""What every page is made of.

Other people's text reaches the browser only through `block`, whose templates escape it, and through charts and
select boxes, which show it as it is. Streamlit's other elements read Markdown, so they get only our own words.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime, time, timedelta
from functools import cached_property
from typing import Any

import streamlit as st

from acklake.lake.head import read_head
from acklake.lake.reader import Reader, Row
from acklake.lake.storage.location import open_storage
from acklake.report.digest import record_span
from acklake.report.templating import environment
from acklake.settings import Settings
from acklake.status import queries
from acklake.status.labels import account_names
from acklake.status.scope import Query, Scope
from acklake.status.verdict import Verdict, read_verdict

DEFAULT_PERIOD = timedelta(days=14)


class Page:
    """One view of one page. All its panels see the lake as of the same run."""

    def __init__(self, settings: Settings, memory_mb: int | None = None) -> None:
        self.settings = settings
        self.storage = open_storage(settings)
        head = read_head(self.storage)
        self.is_empty = not head.versions
        self.reader = Reader.of_lake(self.storage, head, memory_mb)
        self._answers: dict[str, list[Row]] = {}

    @cached_property
    def verdict(self) -> Verdict:
        return read_verdict(self.reader, self.settings)

    @cached_property
    def record(self) -> Scope:
        return record_span(self.reader, self.settings)

    def ask(self, query: Query) -> list[Row]:
        """Panels that share a query share one reading of the lake."""
        if query.text not in self._answers:
            self._answers[query.text] = query.rows(self.reader)
        return [dict(row) for row in self._answers[query.text]]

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
        streams = self.ask(queries.streams(self.record))
        known = account_names(streams)
        left, middle, right = st.columns(3)
        names = sorted(row.cluster for row in self.verdict.clusters)
        clusters = left.multiselect("Clusters", names, placeholder="All")
        keys = middle.multiselect(
            "Accounts", sorted(known, key=known.__getitem__), format_func=known.__getitem__, placeholder="All"
        )
        accounts = sorted({*keys, *(row["account"] for row in streams if row["account_key"] in keys)})
        with right:
            period = self.dates(self.record)
        return replace(period, clusters=tuple(clusters) or None, accounts=tuple(accounts) or None)

    def dates(self, span: Scope) -> Scope:
        """The days chosen, without the time before and after `span`."""
        first, last = max(span.start, span.end - DEFAULT_PERIOD).astimezone(UTC), span.end.astimezone(UTC)
        chosen = st.date_input("Dates (UTC)", (first.date(), last.date()), format="YYYY-MM-DD")
        days = [datetime.combine(day, time(), UTC) for day in (chosen if isinstance(chosen, tuple) else ())]
        start, end = (days[0], days[-1] + timedelta(days=1)) if days else (span.start, span.end)
        inside = replace(span, start=max(start, span.start), end=min(end, span.end))
        return inside if inside.start < inside.end else replace(span, start=start, end=end)


def block(name: str, *values: Any) -> None:
    """Draw a macro of `templates/blocks.html`."""
    st.html(getattr(environment("acklake.dashboard").get_template("blocks.html").module, name)(*values))


def draw(chart: Any) -> None:
    st.vega_lite_chart(spec=chart.to_dict(validate=False), width="stretch", theme=None)


def choose(label: str, rows: Sequence[Row], keys: dict[str, str], captions: Sequence[str]) -> Row | None:
    """A select box whose choice is in the address, so that it can be linked to. `keys` maps parameters to columns."""
    wanted = {column: st.query_params[name] for name, column in keys.items() if name in st.query_params}
    matching = [place for place, row in enumerate(rows) if all(row[name] == wanted[name] for name in wanted)]
    # The options are the rows' own keys, so that a choice survives a run that adds or reorders rows.
    options = [tuple(row[column] for column in keys.values()) for row in rows]
    labels = dict(zip(options, captions, strict=True))
    chosen = st.selectbox(label, options, matching[0] if matching else None, labels.__getitem__, key=label)
    if chosen is None:
        block("note", f"The lake has no such {label.lower()}. Choose one above.", "unknown")
        return None
    st.query_params.update(dict(zip(keys, chosen, strict=True)))
    return rows[options.index(chosen)]
