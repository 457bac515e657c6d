"""A stream's replicas over time. No line crosses a time at which its replica was not seen."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import altair as alt

from acklake.lake.reader import Row
from acklake.report.charts import AMBER, RED, SOFT, VIOLET, coloured, inline, millis, replica_colours, styled, time_axis
from acklake.status.figures.stream_history import StreamHistory
from acklake.status.labels import one_line, title
from acklake.text.words import moment

COUNTERS = ("first_seq", "last_seq", "messages", "holes")
MOST_DOTS = 40
# Each label has a line of its own, so none can overlap at any width. The rest have a tooltip.
MOST_LABELS = 3
LINE_HEIGHT, LETTER_WIDTH = 14, 7.5


@dataclass(frozen=True)
class StreamChart:
    history: StreamHistory

    def sequences(self) -> Any:
        return styled(self._sequences())

    def holes(self) -> Any:
        return styled(self._holes())

    def both(self, width: int) -> Any:
        lower = [self._holes().properties(title="Messages that a replica lacks")] if self.history.has_split else []
        parts = [self._sequences().properties(title="Last sequence of each replica"), *lower]
        return styled(alt.vconcat(*(part.properties(width=width) for part in parts)))

    def _sequences(self) -> Any:
        layers = [*self._incidents(labelled=True), *self._restarts(labelled=True), *self._replicas("drawn_seq")]
        return alt.layer(*layers, *self._consumers()).properties(height=340)

    def _holes(self) -> Any:
        layers = [*self._incidents(labelled=False), *self._restarts(labelled=False), *self._replicas("holes")]
        return alt.layer(*layers).properties(height=120)

    @property
    def _bounds(self) -> tuple[float, float]:
        start, end = millis(self.history.replicas[0]["captured_at"]), millis(self.history.scope.end)
        margin = max((end - start) / 50, 200)
        return start - margin, end + margin

    def _x(self) -> alt.X:
        return time_axis("at", *self._bounds)

    def _replicas(self, column: str) -> list[Any]:
        replicas = self.history.replicas
        colours = replica_colours({row["server"] for row in replicas})
        on_top = {server: place for place, server in enumerate(reversed(colours))}
        lengths = Counter((row["server"], row["stretch"]) for row in replicas)
        is_sparse = len(replicas) <= MOST_DOTS * len(colours)
        points = [
            {"at": millis(row["captured_at"]), "when": moment(row["captured_at"])}
            | {name: row[name] for name in ("server", "stretch", "drawn_seq", *COUNTERS)}
            | {"width": (width := 2.2 + min(3.5, 10 / len(colours)) * on_top[row["server"]]), "size": (width + 5) ** 2}
            # Dots carry the tooltips, so they are there even when too many to show.
            | {"opacity": int(is_sparse or lengths[row["server"], row["stretch"]] == 1)}
            for row in sorted(replicas, key=lambda row: row["server"])  # the order in which they are drawn
        ]
        is_main = column == "drawn_seq"
        most_holes = max(1, *(row["holes"] or 0 for row in replicas))
        scale = alt.Scale(zero=False, padding=52, nice=False) if is_main else alt.Scale(domain=[0, most_holes * 1.2])
        axis = alt.Axis(format=",d", tickCount=5 if is_main else 2, tickMinStep=1, minExtent=50)
        place = {
            "x": self._x(),
            "y": alt.Y(f"{column}:Q", title=None, scale=scale, axis=axis),
            "color": coloured("server", colours, legend=is_main),
        }
        lines = alt.Chart(inline(_with_cliffs(points))).mark_line(
            strokeJoin="round", strokeCap="round", interpolate="linear" if is_main else "step-after"
        )
        dots = alt.Chart(inline(points)).mark_circle().encode(opacity=alt.Opacity("opacity:Q", scale=None))
        tooltip = ["server:N", "when:N", *(alt.Tooltip(f"{name}:Q", format=",d") for name in COUNTERS)]
        return [
            lines.encode(**place, detail="stretch:N", strokeWidth=alt.StrokeWidth("width:Q", scale=None)),
            dots.encode(**place, size=alt.Size("size:Q", scale=None), tooltip=tooltip),
        ]

    def _consumers(self) -> list[Any]:
        # The least of the replicas' stretches moves on only once each has been away.
        stretches: dict[Any, Any] = {}
        for row in self.history.replicas:
            stretches[row["captured_at"]] = min(
                row["stretch"], stretches.setdefault(row["captured_at"], row["stretch"])
            )
        points = [
            {"at": millis(row["captured_at"]), "drawn_seq": row["ack_floor_seq"]}
            | {"consumer": one_line(row["consumer"], 30), "stretch": stretches[row["captured_at"]]}
            for row in self.history.consumers
        ]
        if not points:
            return []
        place = {"x": self._x(), "y": alt.Y("drawn_seq:Q", title=None)}
        lines = alt.Chart(inline(points)).mark_line(color=SOFT, strokeDash=[5, 4], strokeWidth=1.3)
        names = alt.Chart(inline(self._named_ends(points))).mark_text(color=SOFT, align="right", dx=-10, dy=12)
        return [lines.encode(**place, detail=["consumer:N", "stretch:N"]), names.encode(**place, text="consumer:N")]

    def _named_ends(self, points: list[Row]) -> list[Row]:
        """Consumers that end at one height share a label."""
        heights = [row["drawn_seq"] or 0 for row in (*points, *self.history.replicas)]
        ends: list[Row] = []
        for end in sorted({each["consumer"]: each for each in points}.values(), key=lambda end: end["drawn_seq"] or 0):
            if ends and (end["drawn_seq"] or 0) - (ends[-1]["drawn_seq"] or 0) <= (max(heights) - min(heights)) / 15:
                ends[-1]["consumer"] = one_line(f"{ends[-1]['consumer']}, {end['consumer']}", 40)
            else:
                ends.append(dict(end))
        return ends

    def _restarts(self, *, labelled: bool) -> list[Any]:
        start, end = self._bounds
        marks: list[Row] = []
        for row in self.history.restarts:
            at = max(start, millis(row["at"]))
            if not marks or at - marks[-1]["at"] > (end - start) / 25:
                marks.append({"at": at, "servers": []})
            marks[-1]["servers"].append(row["server"])
        rows = [
            {"at": mark["at"], "text": f"{one_line(', '.join(sorted(set(mark['servers']))), 24)} restarted"}
            for mark in marks
        ]
        rules = alt.Chart(inline(rows)).mark_rule(color=VIOLET, strokeWidth=1.5).encode(x=self._x(), tooltip="text:N")
        labels = [
            self._label(row, color="#5f4b9e", y="height", dy=-9 - LINE_HEIGHT * place)
            for place, row in enumerate(rows[-MOST_LABELS:] if labelled else [])
        ]
        return [rules, *labels] if rows else []

    def _incidents(self, *, labelled: bool) -> list[Any]:
        start, end = self._bounds
        bands: list[Row] = [
            {
                "at": max(start, millis(row["opened_at"])),
                "to": min(end, millis(row["resolved_at"])) if row["resolved_at"] else end,
                "text": title(row["rule"]),
                "colour": RED if row["severity"] == "critical" else AMBER,
            }
            for row in reversed(self.history.incidents)
            if row["opened_at"]
        ]
        bands = [band for band in bands if band["at"] <= band["to"]]
        fill = alt.Fill("colour:N", scale=None)
        shade = alt.Chart(inline(bands)).mark_rect(opacity=0.08)
        labels = [
            self._label(band, color="#bf2a2a", y=9 + LINE_HEIGHT * place)
            for place, band in enumerate(bands[-MOST_LABELS:] if labelled else [])
        ]
        return [shade.encode(x=self._x(), x2="to:T", fill=fill, tooltip="text:N"), *labels] if bands else []

    def _label(self, mark: Row, **style: Any) -> Any:
        """After its mark, as far as the chart's width lets it."""
        start, end = self._bounds
        beside, room = (mark["at"] - start) / (end - start), LETTER_WIDTH * len(mark["text"])
        x = alt.ExprRef(expr=f"max(0, min({beside:.4f} * width + 6, width - {room}))")
        text = alt.Chart(inline([mark])).mark_text(x=x, align="left", fontSize=12, fontWeight=600, **style)
        return text.encode(text="text:N")


def _with_cliffs(points: list[Row]) -> list[Row]:
    """A sequence never declines gently. The line drops from its old level at the capture that saw the fall."""
    before: dict[str, Row] = {}
    line = []
    for point in points:
        last = before.get(point["server"], point)
        if (point["last_seq"] or 0) < (last["last_seq"] or 0):
            line.append(last | {"at": point["at"] - 1, "stretch": point["stretch"]})
        line.append(point)
        before[point["server"]] = point
    return line
