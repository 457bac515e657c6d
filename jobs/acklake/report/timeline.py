"""An incident for a post-mortem or a bug report: Markdown, and its chart."""

import re
from typing import Any

from acklake.lake.reader import Reader
from acklake.report import charts
from acklake.report.seconds_chart import seconds_chart
from acklake.report.stream_chart import StreamChart
from acklake.report.templating import render
from acklake.status import queries
from acklake.status.explanation.description import Description
from acklake.status.explanation.evidence import Explanation
from acklake.status.figures.stream_history import period_around, read_stream_history
from acklake.status.labels import one_line

CHART_WIDTH = 800
# Markup, and what a tracker would make a link or a mention of.
MARKUP = re.compile(r"[\\`*\[\]<>|#@&~$!]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.")


def timeline_markdown(story: Explanation, *, chart: str | None, archive: str, is_masked: bool) -> str:
    told = Description(story)
    values = {"story": story, "incident": story.incident, "told": told, "text": _as_text, "chart": chart}
    return render("timeline.md", values | {"archive": "ARCHIVE" if is_masked else archive, "is_masked": is_masked})


def incident_chart(reader: Reader, story: Explanation) -> bytes | None:
    """The seconds around it, or else its stream, or else what was seen of its cluster. Undated evidence has none."""
    incident, period = story.incident, period_around(reader, story.incident)
    if story.seconds:
        return charts.png(seconds_chart(story.seconds), CHART_WIDTH)
    if not period:
        return None
    history = read_stream_history(lambda query: query.rows(reader), vars(incident), period) if incident.stream else None
    if history and history.replicas:
        return charts.png(StreamChart(history).both(CHART_WIDTH), None)
    seen = queries.coverage_over_time(period).rows(reader)
    return charts.png(charts.trend("coverage", seen, period), CHART_WIDTH) if seen else None


def _as_text(value: Any) -> str:
    return MARKUP.sub(r"\\\g<0>", one_line(value, 2000))
