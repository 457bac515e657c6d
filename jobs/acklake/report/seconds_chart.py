"""The seconds around an event: each replica's tip, the outage, and the range that was given out twice."""

from typing import Any

import altair as alt

from acklake.report.charts import GREY, RED, SOFT, coloured, inline, millis, replica_colours, styled, time_axis
from acklake.status.explanation.seconds import Seconds
from acklake.status.labels import TONES
from acklake.text.words import moment


def seconds_chart(seconds: Seconds) -> Any:
    start, end = millis(seconds.looks[0].at), millis(seconds.looks[-1].at)
    x = time_axis("at", start - (end - start) / 50, end + (end - start) / 50)
    y = alt.Y(
        "last_seq:Q",
        title=None,
        scale=alt.Scale(zero=False, nice=False, padding=38),
        axis=alt.Axis(format=",d", tickCount=5, tickMinStep=1, minExtent=40),
    )
    layers = [*_outages(seconds, x), *_lost_range(seconds, y), *_tips(seconds, x, y), *_range_label(seconds, y)]
    return styled(alt.layer(*layers).properties(height=300))


def _tips(seconds: Seconds, x: alt.X, y: alt.Y) -> list[Any]:
    """No line crosses an outage. Each replica's is narrower than the one under it, so that all show."""
    colours = replica_colours({look.server for look in seconds.looks})
    on_top = {server: place for place, server in enumerate(reversed(colours))}
    points = [
        {"at": millis(look.at), "when": moment(look.at), "server": look.server, "last_seq": look.last_seq}
        | {"run": sum(each.after.server == look.server and each.after.at <= look.at for each in seconds.outages)}
        | {"width": (width := 2 + min(2.5, 8 / len(colours)) * on_top[look.server]), "size": (width + 2) ** 2}
        for look in sorted(seconds.looks, key=lambda look: look.server)
    ]
    tips = alt.Chart(inline(points)).encode(x=x, y=y, color=coloured("server", colours))
    return [
        tips.mark_line(strokeJoin="round", strokeCap="round").encode(
            detail="run:N", strokeWidth=alt.StrokeWidth("width:Q", scale=None)
        ),
        tips.mark_circle(opacity=1).encode(
            size=alt.Size("size:Q", scale=None), tooltip=["server:N", "when:N", alt.Tooltip("last_seq:Q", format=",d")]
        ),
    ]


def _outages(seconds: Seconds, x: alt.X) -> list[Any]:
    if not seconds.outages:
        return []
    spans = [{"at": millis(each.before.at), "to": millis(each.after.at)} for each in seconds.outages]
    middle = (min(span["at"] for span in spans) + max(span["to"] for span in spans)) / 2
    text = "outage" if all(each.was_watched for each in seconds.outages) else "not watched"
    label = alt.Chart(inline([{"at": middle}])).mark_text(text=text, color=SOFT, y="height", dy=-10, fontSize=12)
    return [alt.Chart(inline(spans)).mark_rect(color=GREY, opacity=0.18).encode(x=x, x2="to:T"), label.encode(x=x)]


def _lost_range(seconds: Seconds, y: alt.Y) -> list[Any]:
    if not seconds.lost:
        return []
    band = alt.Chart(inline([{"last_seq": seconds.lost[0] - 0.5, "to": seconds.lost[1] + 0.5}]))
    return [band.mark_rect(color=RED, opacity=0.12).encode(y=y, y2="to:Q")]


def _range_label(seconds: Seconds, y: alt.Y) -> list[Any]:
    if not seconds.lost:
        return []
    style: dict[str, Any] = {"color": TONES["critical"][0], "fontSize": 12, "fontWeight": 600, "align": "left"}
    label = alt.Chart(inline([{"last_seq": seconds.lost[1] + 0.5}]))
    lines = seconds.lost_in_words.split(", ")  # on a phone, one line would be cut inside a number
    return [label.mark_text(text=lines, x=6, dy=-24, lineHeight=15, **style).encode(y=y)]
