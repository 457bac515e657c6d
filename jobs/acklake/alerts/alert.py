"""One alert, in each channel's form: a mail, plain JSON, and a Slack message."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from acklake.alerts.changes import KINDS, Change
from acklake.report.mail import Letter
from acklake.report.templating import render
from acklake.status.labels import one_line, page_link, place, title
from acklake.status.problems import CHECK_PREFIX
from acklake.status.verdict import worst

MOST_LISTED = 20
FIELDS = (
    *("incident_id", "rule", "level", "certainty", "cluster", "account", "stream", "consumer", "servers", "trusted"),
    *("from_seq", "to_seq", "messages", "summary", "last_good_at", "opened_at", "resolved_at"),
)


@dataclass(frozen=True)
class Alert:
    level: str  # `ok` when all that it tells is resolved
    headline: str
    changes: Sequence[Change] = ()
    remark: str | None = None
    dashboard_url: str | None = None

    @property
    def label(self) -> str:
        return "RESOLVED" if self.level == "ok" else self.level.upper()

    @property
    def subject(self) -> str:
        return f"[acklake] {self.label}: {self.headline}"

    def link(self, change: Change) -> str | None:
        incident = change.problem["incident_id"]
        return None if incident.startswith(CHECK_PREFIX) else page_link(self.dashboard_url, "incident", id=incident)


def alert_of(changes: Sequence[Change], dashboard_url: str | None) -> Alert:
    """The most urgent change comes first, and gives the headline."""
    first, others = changes[0], Counter(change.kind for change in changes[1:])
    headline = f"{title(first.problem['rule'])} in {one_line(place(first.problem), 100)}"
    headline += ", now worse" if first.kind == "worsened" else ""
    if others:
        headline += f" (also {', '.join(f'{others[kind]:,} {kind}' for kind in KINDS if others[kind])})"
    level = worst(change.problem["level"] for change in changes if change.kind != "resolved")
    return Alert(level, headline, changes, dashboard_url=dashboard_url)


def alert_letter(alert: Alert) -> Letter:
    values = {"alert": alert, "most": MOST_LISTED, "sent_at": datetime.now(UTC)}
    return Letter(alert.subject, render("alert.txt", values), render("alert.html", values))


def alert_json(alert: Alert, delivery_ids: Sequence[str]) -> dict[str, Any]:
    changes = [
        {"delivery_id": delivery_id, "change": change.kind, "note": change.note, "url": alert.link(change)}
        | {name: change.problem[name] for name in FIELDS}
        for delivery_id, change in zip(delivery_ids, alert.changes, strict=True)
    ]
    head = {"source": "acklake", "level": alert.level, "title": alert.subject, "remark": alert.remark}
    return head | {"sent_at": datetime.now(UTC), "changes": changes}


def alert_slack(alert: Alert) -> dict[str, Any]:
    """Names go in `plain_text` blocks, where Slack reads no markup and mentions nobody."""
    blocks = [{"type": "header", "text": _plain(f"{alert.label}: {alert.headline}", 150)}]
    sections: list[dict[str, Any]] = [{"type": "section", "text": _plain(alert.remark)}] if alert.remark else []
    for change in alert.changes[:MOST_LISTED]:
        problem = change.problem
        state = change.kind if change.kind == "resolved" else f"{change.kind}, {problem['level']}"
        lines = [f"{title(problem['rule'])} in {place(problem)} ({state})", problem["summary"], change.note]
        text = {"type": "plain_text", "emoji": False, "text": "\n".join(one_line(line) for line in lines if line)}
        sections.append({"type": "section", "text": text})
        if link := alert.link(change):
            sections.append(
                {"type": "context", "elements": [{"type": "mrkdwn", "text": f"<{link}|Open the incident>"}]}
            )
        elif not problem["incident_id"].startswith(CHECK_PREFIX):
            sections.append({"type": "context", "elements": [_plain(f"acklake explain {problem['incident_id']}")]})
    if (unlisted := len(alert.changes) - MOST_LISTED) > 0:
        sections.append({"type": "section", "text": _plain(f"And {unlisted:,} more. acklake status lists them.")})
    notification = one_line(alert.subject).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return {"text": notification, "mrkdwn": False, "unfurl_links": False, "blocks": blocks + sections}


def _plain(text: str, longest: int = 2000) -> dict[str, Any]:
    return {"type": "plain_text", "emoji": False, "text": one_line(text, longest)}
