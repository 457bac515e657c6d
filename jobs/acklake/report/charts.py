"""Trend charts, for the report as PNG and for the dashboard as they are."""

from collections.abc import Collection, Mapping
from datetime import UTC, datetime
from typing import Any

import altair as alt

from acklake.lake.reader import Row
from acklake.status.labels import bounded, percent
from acklake.status.scope import Scope

RED, AMBER, GREEN, BLUE, GREY, VIOLET = "#d64545", "#eaa93b", "#4aa578", "#4c7fd0", "#b9c1cd", "#8672c9"
INK, SOFT, RULE = "#18212f", "#5b6678", "#e8ebf0"
COLOURS = {
    "incidents": {"critical": RED, "warning": AMBER},
    "loss": {"proven": RED, "suspected": AMBER},
    "exposure": {"at risk": BLUE},
    "coverage": {"seen": GREEN, "partly": AMBER, "unseen": GREY},
}
TIME_LABELS = {"seconds": "%H:%M:%S", "minutes": "%H:%M", "hours": "%H:%M", "date": "%b %d", "week": "%b %d"}
TIME_LABELS |= {"milliseconds": "%S.%L", "month": "%b %d", "quarter": "%b %d", "year": "%Y"}
LEAST_BARS = 12
REPLICA_COLOURS = ("#173f7a", "#f08a24", "#9cc3f5", "#1fa191", "#d98cc9")


def trend(name: str, rows: list[Row], scope: Scope) -> Any:
    """Stacked bars from rows of `at`, `kind` and `amount`. A step of which nothing is known has no bar."""
    colours, is_share, step = COLOURS[name], name == "coverage", scope.step_s * 1000
    bars = [
        {
            "from": millis(row["at"]) + step * 0.08,
            "to": millis(row["at"]) + step * 0.92,
            "kind": row["kind"],
            "place": list(colours).index(row["kind"]),
            "amount": float(row["amount"]),
            "when": f"{row['at'].astimezone(UTC):%Y-%m-%d %H:%M} UTC",
            "value": percent(row["amount"]) if is_share else bounded(row["amount"], row.get("is_lower_bound")),
        }
        for row in rows
        if row["amount"] is not None
    ]
    end = max([millis(scope.end), *(bar["to"] for bar in bars)])
    start = min([millis(scope.start), end - LEAST_BARS * step, *(bar["from"] for bar in bars)])
    amounts = alt.Axis(format="%", values=[0, 0.5, 1]) if is_share else count_axis()
    return styled(
        alt.Chart(inline(bars))
        .transform_stack(stack="amount", groupby=["from"], sort=[alt.SortField("place")], as_=["low", "high"])
        .mark_rect()
        .encode(
            x=time_axis("from", start, end),
            x2="to:T",
            y=alt.Y(
                "high:Q", title=None, axis=amounts, scale=alt.Scale(domain=[0, 1]) if is_share else alt.Scale(zero=True)
            ),
            y2="low:Q",
            color=coloured("kind", colours, legend=len(colours) > 1),
            tooltip=["when:N", "kind:N", "value:N"],
        )
        .properties(height=130)
    )


def inline(rows: list[Row]) -> Any:
    """Altair would validate each row of an `InlineData`, and copy each row of a list at every step of a chart."""
    return {"values": tuple(rows)}


def millis(moment: datetime) -> float:
    return moment.timestamp() * 1000


def time_axis(field: str, start: float, end: float) -> alt.X:
    axis = alt.Axis(format=TIME_LABELS, grid=False, tickCount=6, labelOverlap=True, labelSeparation=8)
    # As text: given numbers, Streamlit draws a chart of dots alone with no time axis.
    domain = [datetime.fromtimestamp(at / 1000, UTC).isoformat(timespec="milliseconds") for at in (start, end)]
    return alt.X(f"{field}:T", title=None, scale=alt.Scale(type="utc", domain=domain), axis=axis)


def count_axis() -> alt.Axis:
    whole_numbers = "datum.value % 1 ? '' : format(datum.value, '~s')"  # a PNG can have ticks between them
    return alt.Axis(labelExpr=whole_numbers, tickCount=3, tickMinStep=1, minExtent=34)


def coloured(field: str, colours: Mapping[str, str], *, legend: bool = True) -> alt.Color:
    scale = alt.Scale(domain=list(colours), range=list(colours.values()))
    return alt.Color(f"{field}:N", scale=scale, legend=alt.Legend(title=None, labelLimit=110) if legend else None)


def replica_colours(servers: Collection[str]) -> dict[str, str]:
    """In order of name. The last is drawn on top, with the narrowest line, so that all show where they coincide."""
    return {name: REPLICA_COLOURS[(len(servers) - place) % 5] for place, name in enumerate(sorted(servers), 1)}


def styled(chart: Any) -> Any:
    text = {"labelColor": SOFT, "labelFontSize": 12, "titleColor": SOFT, "titleFontSize": 12, "titleFontWeight": 400}
    return (
        chart.configure(font="Helvetica, Arial, Liberation Sans, sans-serif", background="#ffffff")
        .configure_view(stroke=None)
        .configure_axis(gridColor=RULE, domainColor=GREY, tickColor=GREY, **text)
        .configure_axisY(domain=False, ticks=False, labelPadding=6)
        .configure_legend(orient="top", offset=8, **text)
    )


def png(chart: Any, width: int | None) -> bytes:
    """Without a `width`, the chart's parts have their own."""
    import vl_convert  # it starts a JavaScript engine

    if width:
        chart = chart.properties(width=width, autosize=alt.AutoSizeParams(type="fit-x", contains="padding"))
    return vl_convert.vegalite_to_png(chart.to_dict(validate=False), scale=2, allowed_base_urls=[])
