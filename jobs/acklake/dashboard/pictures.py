"""The charts that only the dashboard has: a stream's replicas, fault tests, and the suites over time."""

from dataclasses import dataclass
from itertools import cycle
from typing import Any

import altair as alt

from acklake.lake.reader import Row
from acklake.report import charts
from acklake.report.charts import AMBER, GREEN, GREY, RED, SOFT, VIOLET, coloured, inline, millis, styled, time_axis
from acklake.status.labels import one_line, title
from acklake.status.records import Incident
from acklake.status.scope import Scope
from acklake.text.words import moment

# Each replica's line is wider than the one above it, so that all show where they coincide.
REPLICA_COLOURS = ("#173f7a", "#f08a24", "#9cc3f5", "#1fa191", "#d98cc9")
VERSION_COLOURS = ("#173f7a", "#f08a24", "#1fa191", "#d98cc9", "#9cc3f5", "#8672c9")
COUNTERS = ("first_seq", "last_seq", "messages", "holes")
MOST_DOTS = 40
MOST_LABELS = 8
OUTCOMES = {"kept": GREEN, "lost": RED, "not read": GREY}
RESULTS = {"ok": GREEN, "warning": AMBER, "critical": RED, "unknown": VIOLET}


@dataclass(frozen=True)
class StreamPicture:
    replicas: list[Row]
    consumers: list[Row]
    restarts: list[Row]
    incidents: list[Incident]
    scope: Scope

    def sequences(self) -> Any:
        layers = [*self._incidents(labelled=True), *self._restarts(labelled=True), *self._replicas("last_seq")]
        return styled(alt.layer(*layers, *self._consumers()).properties(height=320))

    def holes(self) -> Any:
        layers = [*self._incidents(labelled=False), *self._restarts(labelled=False), *self._replicas("holes")]
        return styled(alt.layer(*layers).properties(height=120))

    @property
    def _bounds(self) -> tuple[float, float]:
        start, end = millis(self.replicas[0]["captured_at"]), millis(self.scope.end)
        margin = max((end - start) / 50, 200)
        return start - margin, end + margin

    def _x(self) -> alt.X:
        return time_axis("at", *self._bounds)

    def _replicas(self, column: str) -> list[Any]:
        servers = sorted({row["server"] for row in self.replicas})
        on_top = {server: place for place, server in enumerate(reversed(servers))}
        points = [
            {"at": millis(row["captured_at"]), "when": moment(row["captured_at"])}
            | {name: row[name] for name in ("server", *COUNTERS)}
            | {"width": (width := 2.2 + min(3.5, 10 / len(servers)) * on_top[row["server"]]), "size": (width + 5) ** 2}
            for row in self.replicas
        ]
        is_main = column == "last_seq"
        most_holes = max(1, *(row["holes"] or 0 for row in self.replicas))
        scale = alt.Scale(zero=False, padding=36, nice=False) if is_main else alt.Scale(domain=[0, most_holes * 1.2])
        axis = alt.Axis(format=",d", tickCount=5 if is_main else 2, tickMinStep=1, minExtent=50)
        colours = {server: REPLICA_COLOURS[on_top[server] % len(REPLICA_COLOURS)] for server in servers}
        place = {
            "x": self._x(),
            "y": alt.Y(f"{column}:Q", title=None, scale=scale, axis=axis),
            "color": coloured("server", colours, legend=is_main),
        }
        lines = alt.Chart(inline(_with_cliffs(points))).mark_line(
            strokeJoin="round", strokeCap="round", interpolate="linear" if is_main else "step-after"
        )
        # Dots carry the tooltips, so they are there even when too many to show.
        dots = alt.Chart(inline(points)).mark_circle(opacity=1 if len(points) <= MOST_DOTS * len(servers) else 0)
        tooltip = ["server:N", "when:N", *(alt.Tooltip(f"{name}:Q", format=",d") for name in COUNTERS)]
        return [
            lines.encode(**place, strokeWidth=alt.StrokeWidth("width:Q", scale=None)),
            dots.encode(**place, size=alt.Size("size:Q", scale=None), tooltip=tooltip),
        ]

    def _consumers(self) -> list[Any]:
        points = [
            {
                "at": millis(row["captured_at"]),
                "consumer": one_line(row["consumer"], 30),
                "last_seq": row["ack_floor_seq"],
            }
            for row in self.consumers
        ]
        if not points:
            return []
        place = {"x": self._x(), "y": alt.Y("last_seq:Q", title=None)}
        ends = list({point["consumer"]: point for point in points}.values())
        lines = alt.Chart(inline(points)).mark_line(color=SOFT, strokeDash=[5, 4], strokeWidth=1.3)
        names = alt.Chart(inline(ends)).mark_text(color=SOFT, align="right", dx=-10, dy=12, fontSize=12)
        return [lines.encode(**place, detail="consumer:N"), names.encode(**place, text="consumer:N")]

    def _restarts(self, *, labelled: bool) -> list[Any]:
        start, end = self._bounds
        marks: list[Row] = []
        for row in self.restarts:
            at = max(start, millis(row["at"]))
            if not marks or at - marks[-1]["at"] > (end - start) / 25:
                marks.append({"at": at, "servers": []})
            marks[-1]["servers"].append(row["server"])
        rows = [
            {"at": mark["at"], "text": one_line(f"{', '.join(sorted(set(mark['servers'])))} restarted", 40)}
            for mark in marks
        ]
        rules = alt.Chart(inline(rows)).mark_rule(color=VIOLET, strokeWidth=1.5).encode(x=self._x(), tooltip="text:N")
        named = rows if labelled and len(rows) <= MOST_LABELS else []
        return [rules, *(self._label(row, color="#5f4b9e", y="height", dy=-9) for row in named)] if rows else []

    def _incidents(self, *, labelled: bool) -> list[Any]:
        start, end = self._bounds
        bands: list[Row] = [
            {
                "at": max(start, millis(row.opened_at)),
                "to": min(end, millis(row.resolved_at)) if row.resolved_at else end,
                "text": title(row.rule),
                "colour": RED if row.severity == "critical" else AMBER,
            }
            for row in reversed(self.incidents)
            if row.opened_at
        ]
        bands = [band for band in bands if band["at"] <= band["to"]]
        fill = alt.Fill("colour:N", scale=None)
        shade = alt.Chart(inline(bands)).mark_rect(opacity=0.08).encode(x=self._x(), x2="to:T", fill=fill)
        named = bands if labelled and len(bands) <= MOST_LABELS else []
        labels = [self._label(band, color="#bf2a2a", y=9 + 14 * (place % 3)) for place, band in enumerate(named)]
        return [shade, *labels] if bands else []

    def _label(self, mark: Row, **style: Any) -> Any:
        """On the side of its mark that has more room."""
        start, end = self._bounds
        side: Row = (
            {"align": "left", "dx": 6} if mark["at"] - start < 0.7 * (end - start) else {"align": "right", "dx": -6}
        )
        text = alt.Chart(inline([mark])).mark_text(fontSize=12, fontWeight=600, clip=True, **side, **style)
        return text.encode(x=self._x(), text="text:N")


def _with_cliffs(points: list[Row]) -> list[Row]:
    """A sequence never declines gently. The line keeps its level until the capture that saw the fall."""
    before: dict[str, Row] = {}
    line = []
    for point in points:
        last = before.get(point["server"], point)
        if (point["last_seq"] or 0) < (last["last_seq"] or 0):
            line.append(last | {"at": point["at"] - 1})
        line.append(point)
        before[point["server"]] = point
    return line


def node_timeline(acks: list[Row], faults: list[Row], end_s: float, most: float, *, with_key: bool) -> Any:
    """Acks by when they were published and by whether the node has them, over the faults that hit it."""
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
                "high:Q", title=None, axis=charts.count_axis(), scale=alt.Scale(domain=[0, most * 1.35], nice=False)
            ),
            y2="low:Q",
            color=coloured("outcome", OUTCOMES, legend=with_key),
            tooltip=[alt.Tooltip("from_s:Q", title="second", format=".1f"), "outcome:N", "acks:Q"],
        )
    )
    marks = alt.Chart(inline(faults)).encode(x=x)
    layers = [marks.mark_rect(color=VIOLET, opacity=0.2).encode(x2="to_s:Q", tooltip="kind:N"), bars]
    layers.append(marks.mark_rule(color=VIOLET).encode(tooltip="kind:N"))
    if len(faults) <= MOST_LABELS:
        layers.append(marks.mark_text(color="#5f4b9e", align="right", dx=-4, y=6, fontSize=12).encode(text="kind:N"))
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
