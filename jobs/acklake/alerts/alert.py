"""One alert, in each channel's form: a mail, plain JSON, and a Slack message."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from pydantic_core import to_json

from acklake.alerts.changes import KINDS, Change
from acklake.report.mail import Letter
from acklake.report.templating import render
from acklake.status.labels import one_line, page_link, place, title
from acklake.status.verdict import worst

RUNS = "runs"  # the key of the alert that runs are failing
TEST = "info"  # the level of a test alert
MOST_LISTED = 20
# Common receivers stop at 100 kB. One that stops sooner says so, and gets smaller parts.
MOST_JSON_BYTES = 64_000
LONGEST_JSON_TEXT = 1000
# Slack documents 50 blocks, 150 characters in a header and 3,000 in a section. It is also known to refuse
# blocks that hold more than about 13,000 characters in all.
MOST_SLACK_BYTES = 12_000
FIELDS = (
    *("incident_id", "rule", "level", "certainty", "cluster", "account", "stream", "consumer", "servers", "trusted"),
    *("from_seq", "to_seq", "messages", "summary", "last_good_at", "opened_at", "resolved_at"),
    *("account_id", "is_lower_bound", "window_from", "window_to", "waits_for_report", "extent"),
)


@dataclass(frozen=True)
class Alert:
    level: str  # `ok` when all that it tells is resolved
    headline: str
    changes: Sequence[Change] = ()
    remark: str | None = None
    dashboard_url: str | None = None
    key: str = ""  # for pagers, of an alert that tells no change

    @property
    def label(self) -> str:
        return {"ok": "RESOLVED", TEST: "TEST"}.get(self.level, self.level.upper())

    @property
    def subject(self) -> str:
        return f"[acklake] {self.label}: {self.headline}"

    def link(self, change: Change) -> str | None:
        problem = change.problem
        return page_link(self.dashboard_url, "incident", id=problem.incident_id) if problem.is_incident else None


def alert_of(changes: Sequence[Change], dashboard_url: str | None) -> Alert:
    """The most urgent change comes first, and gives the headline."""
    first, others = changes[0], Counter(change.kind for change in changes[1:])
    headline = f"{title(first.problem.rule)} in {one_line(place(first.problem.about), 100)}"
    headline += ", now worse" if first.kind == "worsened" else ""
    if others:
        headline += f" (also {', '.join(f'{others[kind]:,} {kind}' for kind in KINDS if others[kind])})"
    level = worst(change.problem.level for change in changes if change.kind != "resolved")
    return Alert(level, headline, changes, dashboard_url=dashboard_url)


def alert_letter(alert: Alert) -> Letter:
    values = {"alert": alert, "most": MOST_LISTED, "sent_at": datetime.now(UTC)}
    return Letter(alert.subject, render("alert.txt", values), render("alert.html", values))


def alert_json(alert: Alert, delivery_ids: Sequence[str]) -> dict[str, Any]:
    changes = [
        {"delivery_id": delivery_id, "change": change.kind, "note": _clipped(change.note), "url": alert.link(change)}
        | {name: _clipped(getattr(change.problem, name)) for name in FIELDS}
        for delivery_id, change in zip(delivery_ids, alert.changes, strict=True)
    ]
    head = {"source": "acklake", "level": alert.level, "title": alert.subject, "remark": _clipped(alert.remark)}
    return head | {"sent_at": datetime.now(UTC), "changes": changes}


def json_fits(body: dict[str, Any]) -> bool:
    return len(to_json(body)) <= MOST_JSON_BYTES


def _clipped(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_clipped, value))
    return value[: LONGEST_JSON_TEXT - 1] + "…" if isinstance(value, str) and len(value) > LONGEST_JSON_TEXT else value


def alert_slack(alert: Alert) -> dict[str, Any]:
    """Names go in `plain_text` blocks, where Slack reads no markup and mentions nobody."""
    blocks = [{"type": "header", "text": _plain(_slack_line(f"{alert.label}: {alert.headline}", 150))}]
    blocks += [{"type": "section", "text": _plain(_slack_line(alert.remark, 2000))}] if alert.remark else []
    unlisted = len(alert.changes)
    for change in alert.changes[:MOST_LISTED]:
        longer = blocks + _slack_blocks(change, alert.link(change))
        if len(to_json(longer)) > MOST_SLACK_BYTES:
            break
        blocks, unlisted = longer, unlisted - 1
    if unlisted:
        rest = f"And {unlisted:,} more. acklake status lists those that are open."
        blocks.append({"type": "section", "text": _plain(rest)})
    notification = one_line(alert.subject).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return {"text": notification, "mrkdwn": False, "unfurl_links": False, "blocks": blocks}


def _slack_blocks(change: Change, link: str | None) -> list[dict[str, Any]]:
    problem = change.problem
    state = change.kind if change.kind == "resolved" else f"{change.kind}, {problem.level}"
    heading = f"{title(problem.rule)} in {one_line(place(problem.about), 160)} ({state})"
    lines = [heading, problem.summary, problem.extent, change.note]
    section = {"type": "section", "text": _plain("\n".join(_slack_line(line, 400) for line in lines if line))}
    if not problem.is_incident:
        return [section]
    command = _plain(f"acklake explain {problem.incident_id}")
    way_in = {"type": "mrkdwn", "text": f"<{link}|Open the incident>"} if link else command
    return [section, {"type": "context", "elements": [way_in]}]


def _slack_line(text: str, longest: int) -> str:
    """It fits even if an emoji counts as two characters, as it does in UTF-16."""
    line = one_line(text, longest)
    return line if len(line.encode("utf-16-le")) <= 2 * longest else one_line(text, longest // 2)


def _plain(text: str) -> dict[str, Any]:
    return {"type": "plain_text", "emoji": False, "text": text}
