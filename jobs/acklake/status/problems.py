"""What could be worth an alert: incidents, failed checks that name none, and clusters that are no longer seen."""

import hashlib
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta

from acklake.facts.backfill import is_backfill, is_backfill_sql
from acklake.lake.reader import Reader
from acklake.settings import Settings
from acklake.status.labels import extent
from acklake.status.records import judged_incidents, record
from acklake.status.verdict import Verdict, failure_text

# A log that comes much later can make an incident of what was seen live, and that is old evidence.
INCIDENTS = """
SELECT i.*, coalesce(opening.live OR showing.live, false) AND NOT (
    i.rule IN ('unverified_restart', 'stream_vanished') AND i.last_seen_at < now() - INTERVAL 1 DAY
    AND i.cluster IN (SELECT cluster FROM captures WHERE kind = 'log')
) AS live
FROM incidents AS i
LEFT JOIN captures AS opening ON opening.capture_id = i.opened_by
LEFT JOIN captures AS showing ON showing.capture_id = i.shown_by
WHERE NOT i.is_drill
"""
SILENCED = """
SELECT subject, max(expires_at) FROM (SELECT unnest($subjects::VARCHAR[]) AS subject), silences
WHERE expires_at > now() AND coalesce(starts_at <= now(), true) AND servers_pattern IS NULL
    AND regexp_matches(subject, pattern)
GROUP BY subject
"""
ONLY_BACKFILLED = f"SELECT cluster FROM captures GROUP BY cluster HAVING bool_and({is_backfill_sql()})"
CHECK_PREFIX = "check-"


@dataclass(frozen=True)
class Problem:
    """What an alert tells. A failed check has no account, stream or figures."""

    incident_id: str
    rule: str
    cluster: str | None
    level: str  # `ok` if it fails no suite
    summary: str
    is_news: bool = False
    has_crashed: bool = False
    silenced_until: datetime | None = None
    account: str | None = None
    stream: str | None = None
    consumer: str | None = None
    certainty: str | None = None
    servers: list[str] = field(default_factory=list)
    trusted: list[str] = field(default_factory=list)
    from_seq: int | None = None
    to_seq: int | None = None
    messages: int | None = None
    is_loss: bool = False
    last_good_at: datetime | None = None
    opened_at: datetime | None = None
    resolved_at: datetime | None = None
    resolution_note: str | None = None
    resolved_by: str | None = None
    account_id: str | None = None
    is_lower_bound: bool = False
    window_from: datetime | None = None
    window_to: datetime | None = None
    waits_for_report: bool = False

    @property
    def is_incident(self) -> bool:
        return not self.incident_id.startswith(CHECK_PREFIX)

    @property
    def about(self) -> dict[str, str | None]:
        place = {"cluster": self.cluster, "account": self.account, "stream": self.stream, "consumer": self.consumer}
        return place | {"account_id": self.account_id, "rule": self.rule}

    @property
    def is_waiting(self) -> bool:
        """A suite that makes it critical means it to alert."""
        return self.waits_for_report and self.level != "critical"

    @property
    def extent(self) -> str | None:
        return extent(self)

    def is_about_the_same(self, other: "Problem") -> bool:
        """A late capture can change an incident's id, and a rename its account's name."""
        left_out = "account" if self.account_id and other.account_id else "account_id"
        return self.about | {left_out: None} == other.about | {left_out: None}


def read_problems(reader: Reader, settings: Settings, verdict: Verdict) -> dict[str, Problem]:
    """By id."""
    rows = reader.rows(INCIDENTS)
    observed = [row for row in rows if not is_backfill(row["opened_by"] or "")]
    news = {row["incident_id"] for row in observed if _is_news(row["live"], row["last_seen_at"], settings)}
    problems = [
        record(Problem, vars(incident), level=incident.level or "ok", is_news=incident.incident_id in news)
        for incident in judged_incidents(rows, verdict)
    ]
    restarting = {
        problem.cluster
        for problem in problems
        if problem.rule == "unobserved" and problem.is_waiting and not (problem.stream or problem.resolved_at)
    }
    problems += _without_incident(reader, settings, verdict, restarting)
    return {problem.incident_id: problem for problem in problems}


def _is_news(live: bool, seen_at: datetime | None, settings: Settings) -> bool:
    """What we saw ourselves is news however late it is judged. What was imported is news only while it is fresh."""
    return live or (seen_at is not None and datetime.now(UTC) - seen_at < timedelta(seconds=settings.stale_after_s))


def _without_incident(
    reader: Reader, settings: Settings, verdict: Verdict, restarting: set[str | None]
) -> list[Problem]:
    """In the `restarting` clusters one server has missed one capture. If it is the only one, coverage fails too."""
    current = {
        row.cluster
        for row in verdict.clusters
        if row.captured_at and _is_news(row.collected_at == row.captured_at, row.captured_at, settings)
    } - {row["cluster"] for row in reader.rows(ONLY_BACKFILLED)}
    problems = [
        Problem(
            incident_id=_check_id(f"{row['suite']}\n{row['expectation']}", row["cluster"]),
            rule="unobserved" if row["suite"] == "coverage" else row["suite"],
            cluster=row["cluster"],
            level=row["verdict"],
            summary=failure_text(row),
            is_news=row["cluster"] in current if row["cluster"] else bool(current),
            has_crashed=bool(row["error"]),
            waits_for_report=row["suite"] == "coverage" and row["cluster"] in restarting and not row["error"],
        )
        for row in verdict.failures
        if not row["incident_id"] and row["scope"] != "fault_runs"
    ]
    problems += [
        Problem(
            _check_id("stale", row.cluster),
            "unobserved",
            row.cluster,
            "unknown",
            f"Its state is not known: {row.doubt}.",
            is_news=True,
        )
        for row in verdict.clusters
        if row.doubt and row.answered and row.collected_at
    ]
    subjects = [f"{problem.cluster or ''}\n\n\n{problem.rule}" for problem in problems]
    ends: dict[str, datetime] = dict(reader.result(SILENCED, {"subjects": subjects})[1])
    return [replace(problem, silenced_until=ends.get(each)) for problem, each in zip(problems, subjects, strict=True)]


def _check_id(name: str, cluster: str | None) -> str:
    return CHECK_PREFIX + hashlib.sha256(f"{name}\n{cluster}".encode()).hexdigest()[:12]
