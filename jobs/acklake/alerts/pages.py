"""An alert as pagers take it: one page for each incident, under a key that lasts from its opening to its end."""

from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from typing import Any

from acklake.alerts.alert import RUNS, TEST, Alert
from acklake.alerts.changes import UNCHANGED, Change, worst_told
from acklake.lake.reader import Row
from acklake.status.labels import one_line, place, title

# Alertmanager takes an alert that runs out for resolved, so a pipeline that has stopped must not let that happen soon.
OPEN_FOR = timedelta(days=7)
TASK_OPEN_FOR = timedelta(hours=25)
TEST_OPEN_FOR = timedelta(minutes=5)
CLOCK_SKEW = timedelta(minutes=1)  # it ignores an end that its own clock has not reached
PLACE = ("cluster", "account", "stream", "consumer")


@dataclass(frozen=True)
class Page:
    key: str
    level: str
    summary: str
    description: str
    open_for: timedelta  # nothing, once it is over
    about: dict[str, str] = field(default_factory=dict)
    details: dict[str, str] = field(default_factory=dict)
    url: str | None = None
    opened_at: datetime | None = None


def notice_page(alert: Alert) -> Page:
    """Of an alert that tells no change. A test is critical, so that it takes the way of a real page."""
    if alert.level == TEST:
        level, open_for = "critical", TEST_OPEN_FOR
    elif alert.key == RUNS:
        level, open_for = "critical", timedelta() if alert.level == "ok" else OPEN_FOR
    else:  # another task, whose next success nobody tells
        level, open_for = "warning", TASK_OPEN_FOR
    return Page(alert.key, level, f"acklake: {alert.headline}", one_line(alert.remark, 1000), open_for)


def change_page(alert: Alert, change: Change) -> Page:
    problem = change.problem
    is_over = change.kind == "resolved" or problem.silenced_until
    told: Row = {**problem.about, **worst_told(change, change.told)}
    if change.told and change.kind in (UNCHANGED, "resolved"):  # it keeps the labels that it has
        told = change.told
    silenced = problem.silenced_until and "It is silenced in acklake."
    details = {
        "certainty": problem.certainty,
        "servers": ", ".join(problem.servers),
        "trusted": ", ".join(problem.trusted),
        "command": f"acklake explain {problem.incident_id}" if problem.is_incident else "acklake status",
    }
    return Page(
        key=change.thread,
        level=told["level"],
        summary=f"{title(problem.rule)} in {one_line(place(problem.about), 300)}",
        description=" ".join(
            one_line(text, 1000) for text in (problem.summary, problem.extent, change.note, silenced) if text
        ),
        open_for=timedelta() if is_over else OPEN_FOR,
        about=_about(told),
        details={name: one_line(text) for name, text in details.items() if text},
        url=alert.link(change),
        opened_at=problem.opened_at,
    )


def _about(row: Row) -> dict[str, str]:
    return {name: one_line(row[name], 255) for name in ("rule", *PLACE) if row.get(name)}


def alertmanager_alerts(page: Page, told: Row | None = None) -> list[dict[str, Any]]:
    """Labels are an alert's identity there. When they change, as with its level, the old alert gives way."""
    before = replace(page, level=told["level"], about=_about(told)) if told else page
    if told and not told["delivered_at"] and _labels(before) == _labels(page):
        before = replace(page, level="warning")  # the attempt that failed may have been the rise
    outdated = replace(before, open_for=timedelta(), description="It goes on as another alert.")
    return [_alertmanager_alert(each) for each in ([page] if _labels(before) == _labels(page) else [outdated, page])]


def _alertmanager_alert(page: Page) -> dict[str, Any]:
    now = datetime.now(UTC)
    ends_at = now + (page.open_for or -CLOCK_SKEW)
    return {
        "labels": _labels(page),
        "annotations": {"summary": page.summary, "description": page.description} | page.details,
        "startsAt": min(page.opened_at or now, ends_at),
        "endsAt": ends_at,
    } | ({"generatorURL": page.url} if page.url else {})


def _labels(page: Page) -> dict[str, str]:
    severity = "critical" if page.level == "critical" else "warning"
    return {"alertname": "Acklake", "incident": page.key, "severity": severity} | page.about


def pagerduty_event(page: Page, routing_key: str) -> dict[str, Any]:
    event = {"routing_key": routing_key, "dedup_key": f"acklake-{page.key}"}
    if not page.open_for:
        return event | {"event_action": "resolve"}
    named = {"component": page.about.get("stream"), "group": page.about.get("account"), "class": page.about.get("rule")}
    payload = {
        "summary": one_line(f"{page.summary}. {page.description}", 1024),
        "severity": "error" if page.level == "unknown" else page.level,
        "source": page.about.get("cluster", "acklake"),
        "custom_details": {"description": page.description} | page.about | page.details,
    } | {name: text for name, text in named.items() if text}
    links = [{"href": page.url, "text": "Open the incident"}] if page.url else []
    return event | {"event_action": "trigger", "client": "acklake", "payload": payload, "links": links}
