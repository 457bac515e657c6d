"""The templates of the report and the alerts. In those that end in .html, every value is escaped."""

import re
from collections.abc import Mapping, Sequence
from functools import cache
from itertools import cycle
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape
from markupsafe import Markup, escape

from acklake.status import labels
from acklake.status.figures import fault_runs, slo
from acklake.status.problems import CHECK_PREFIX
from acklake.text import words


@cache
def environment(package: str) -> Environment:
    pages = Environment(
        loader=PackageLoader(package),
        autoescape=select_autoescape(["html"]),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters.update(number=words.number, moment=words.moment, counted=words.counted, line=labels.one_line)
    pages.filters.update(place=_place, headline=labels.title, duration=labels.duration, percent=labels.percent)
    pages.filters.update(prose=_prose, labelled=_labelled, why_invalid=fault_runs.why_invalid, cell=labels.cell_text)
    pages.globals.update(SLO_MEANING=slo.MEANING)
    pages.globals.update(TONES=labels.TONES, CHECK_PREFIX=CHECK_PREFIX, page_link=labels.page_link)
    return pages


def _prose(text: str) -> Markup:
    """Whole words between backticks are set as code."""
    return Markup(re.sub(r"(?<![^\s(])`([^`]+)`(?![^\s.,;:)])", r"<code>\1</code>", str(escape(text))))


def _labelled(cells: Markup, headers: Sequence[str]) -> Markup:
    """On a phone a row is a list, and each cell says what it is."""
    labels = cycle(headers or [""])
    return Markup(re.sub("<td", lambda _: f'<td data-label="{escape(next(labels))}"', cells))


def _place(row: Any) -> str:
    """Of a row or a record, which templates read alike."""
    return labels.place(row if isinstance(row, dict) else vars(row))


def render(template: str, values: Mapping[str, Any]) -> str:
    return environment("acklake.report").get_template(template).render(values)
