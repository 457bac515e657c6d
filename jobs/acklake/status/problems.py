"""What could be worth an alert: incidents, failed checks that name none, and clusters that are no longer seen."""

import hashlib
from datetime import UTC, datetime, timedelta

from acklake.lake.reader import Reader, Row
from acklake.settings import Settings
from acklake.status.verdict import Verdict, worst

INCIDENTS = """
SELECT i.*, coalesce(opening.live OR showing.live, false) AS live
FROM incidents AS i
LEFT JOIN captures AS opening ON opening.capture_id = i.opened_by
LEFT JOIN captures AS showing ON showing.capture_id = i.shown_by
WHERE NOT i.is_drill
"""
SILENCED = """
SELECT subject, max(expires_at) FROM (SELECT unnest($subjects::VARCHAR[]) AS subject), silences
WHERE expires_at > now() AND regexp_matches(subject, pattern) GROUP BY subject
"""
CHECK_PREFIX = "check-"
NO_INCIDENT: Row = {
    **dict.fromkeys(("account", "stream", "consumer", "messages", "from_seq", "to_seq", "certainty")),
    **dict.fromkeys(("last_good_at", "opened_at", "resolved_at", "resolution_note", "silenced_until")),
    "servers": [],
    "trusted": [],
    "is_loss": False,
}


def read_problems(reader: Reader, settings: Settings, verdict: Verdict) -> dict[str, Row]:
    """By id, each with the `level` that the suites give it (None if it fails none), and whether it `is_news`."""
    problems = [
        row | {"is_news": _is_news(row["live"], row["last_seen_at"], settings)}
        for row in with_levels(reader.rows(INCIDENTS), verdict)
    ]
    return {row["incident_id"]: row for row in [*problems, *_without_incident(reader, settings, verdict)]}


def with_levels(incidents: list[Row], verdict: Verdict) -> list[Row]:
    levels = incident_levels(verdict)
    return [row | {"level": levels.get(row["incident_id"]), "why_no_level": verdict.why_no_level} for row in incidents]


def incident_levels(verdict: Verdict) -> dict[str, str]:
    """What the suites make of each incident that counts against the verdict."""
    levels: dict[str, str] = {}
    for row in verdict.failures:
        if row["incident_id"]:
            levels[row["incident_id"]] = worst([row["verdict"], levels.get(row["incident_id"], "ok")])
    return levels


def _is_news(live: bool, seen_at: datetime | None, settings: Settings) -> bool:
    """What we saw ourselves is news however late it is judged. What was imported is news only while it is fresh."""
    return live or (seen_at is not None and datetime.now(UTC) - seen_at < timedelta(seconds=settings.stale_after_s))


def _without_incident(reader: Reader, settings: Settings, verdict: Verdict) -> list[Row]:
    current = {
        row.cluster
        for row in verdict.clusters
        if row.captured_at and _is_news(row.collected_at == row.captured_at, row.captured_at, settings)
    }
    problems = [
        _problem(
            name=f"{row['suite']}\n{row['expectation']}",
            rule="unobserved" if row["suite"] == "coverage" else row["suite"],
            cluster=row["cluster"],
            level=row["verdict"],
            summary=f'The suite {row["suite"]} could not check "{row["expectation"]}": {row["error"]}'
            if row["error"]
            else f'The suite {row["suite"]} fails: "{row["expectation"]}".',
            is_news=row["cluster"] in current if row["cluster"] else bool(current),
            crashed=bool(row["error"]),
        )
        for row in verdict.failures
        if not row["incident_id"] and row["scope"] != "fault_runs"
    ]
    problems += [
        _problem("stale", "unobserved", row.cluster, "unknown", f"Its state is not known: {row.doubt}.", is_news=True)
        for row in verdict.clusters
        if row.doubt and row.answered and row.collected_at
    ]
    subjects = [f"{problem['cluster'] or ''}\n\n\n{problem['rule']}" for problem in problems]
    ends: dict[str, datetime] = dict(reader.result(SILENCED, {"subjects": subjects})[1])
    for problem, subject in zip(problems, subjects, strict=True):
        problem["silenced_until"] = ends.get(subject)
    return problems


def _problem(name: str, rule: str, cluster: str | None, level: str, summary: str, **flags: bool) -> Row:
    digest = hashlib.sha256(f"{name}\n{cluster}".encode()).hexdigest()[:12]
    fields = {"rule": rule, "cluster": cluster, "level": level, "summary": summary, **flags}
    return NO_INCIDENT | fields | {"incident_id": CHECK_PREFIX + digest}
