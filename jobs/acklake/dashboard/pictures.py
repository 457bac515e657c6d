"""The charts that only the dashboard has: fault tests, and the suites over time."""

from itertools import cycle
from typing import Any

import altair as alt

from acklake.lake.reader import Row
from acklake.report import charts
from acklake.report.charts import AMBER, GREEN, GREY, RED, VIOLET, coloured, inline, millis, styled, time_axis
from acklake.status.labels import one_line
from acklake.status.scope import Scope
from acklake.text.words import moment

VERSION_COLOURS = ("#173f7a", "#f08a24", "#1fa191", "#d98cc9", "#9cc3f5", "#8672c9")
FAULT_COLOURS = ("#8672c9", "#f08a24", "#4c7fd0", "#d98cc9", "#8a6d3b", "#566174")
OUTCOMES = {"kept": GREEN, "lost": RED, "not read": GREY}
RESULTS = {"ok": GREEN, "warning": AMBER, "critical": RED, "unknown": VIOLET}


def node_timeline(acks: list[Row], faults: list[Row], end_s: float, most: float, *, with_key: bool) -> Any:
    """Acks by when they were published and by whether the node has them, over the faults that hit it.

    Faults can lie moments apart, so they have colours and no labels.
    """
    scale = alt.Scale(domain=[0, end_s], nice=False)
    x = alt.X(
        "from_s:Q", title=None, scale=scale, axis=alt.Axis(labelExpr="datum.label + ' s'", grid=False, tickCount=10)
    )
    rows = [row | {"place": -list(OUTCOMES).index(row["outcome"])} for row in acks]
    bars = (
        alt.Chart(inline(rows))
        .transform_stack(stack="acks", groupby=["from_s"], sort=[alt.SortField("place")], as_=["low", "high"])
        .mark_rect()
        .encode(
            x=x,
            x2="to_s:Q",
            y=alt.Y(
                "high:Q", title=None, axis=charts.count_axis(), scale=alt.Scale(domain=[0, most * 1.1], nice=False)
            ),
            y2="low:Q",
            color=coloured("outcome", OUTCOMES, legend=with_key),
            tooltip=[alt.Tooltip("from_s:Q", title="second", format=".1f"), "outcome:N", "acks:Q"],
        )
    )
    marks = alt.Chart(inline(faults)).encode(x=x, tooltip="kind:N")
    layers = [marks.mark_rect(opacity=0.2).encode(x2="to_s:Q", fill=alt.Fill("colour:N", scale=None)), bars]
    layers.append(marks.mark_rule(strokeWidth=1.5).encode(stroke=alt.Stroke("colour:N", scale=None)))
    return styled(alt.layer(*layers).properties(height=125 if with_key else 95))


def runs_over_time(runs: list[Row], versions: list[str | None]) -> Any:
    """A dot per run."""
    dots: list[Row] = [
        {"at": millis(row["started_at"]), "when": moment(row["started_at"]), "run": one_line(row["test_name"], 80)}
        | {"version": row["nats_version"] or "unknown", "lost": row["lost_count"], "diverged": row["diverged_count"]}
        | {"share": (row["lost_count"] + row["diverged_count"]) / row["acknowledged_count"]}
        for row in runs
    ]
    start, end = min(dot["at"] for dot in dots), max(dot["at"] for dot in dots)
    margin = max((end - start) / 50, 1000)
    colours = dict(zip((version or "unknown" for version in versions), cycle(VERSION_COLOURS), strict=False))
    chart = (
        alt.Chart(inline(dots))
        .mark_circle(size=90, opacity=0.8)
        .encode(
            x=time_axis("at", start - margin, end + margin),
            y=alt.Y("share:Q", title=None, axis=alt.Axis(format="%", tickCount=4), scale=alt.Scale(padding=8)),
            color=coloured("version", colours),
            tooltip=["run:N", "when:N", "lost:Q", "diverged:Q"],
        )
    )
    return styled(chart.properties(height=210))


def suite_results(rows: list[Row], scope: Scope) -> Any:
    """A row of cells per suite, each the worst result of its step."""
    step = scope.step_s * 1000
    cells: list[Row] = [
        {"from": millis(row["at"]) + 0.06 * step, "to": millis(row["at"]) + 0.94 * step, "when": moment(row["at"])}
        | {name: row[name] for name in ("suite", "verdict", "runs")}
        for row in rows
    ]
    end = max(cell["to"] for cell in cells)
    start = min(end - charts.LEAST_BARS * step, *(cell["from"] for cell in cells))
    chart = (
        alt.Chart(inline(cells))
        .mark_rect(cornerRadius=2)
        .encode(
            x=time_axis("from", start, end),
            x2="to:T",
            y=alt.Y("suite:N", title=None, scale=alt.Scale(paddingInner=0.25, paddingOuter=0.15)),
            color=coloured("verdict", RESULTS),
            tooltip=["suite:N", "when:N", "verdict:N", "runs:Q"],
        )
    )
    return styled(chart.properties(height=60 + 28 * len({row["suite"] for row in rows})))
