"""Incidents and findings as they are read back. Their fields are also the keys that `--format json` prints."""

from collections.abc import Iterable
from dataclasses import dataclass, fields
from datetime import datetime
from typing import Any, TypeVar

from acklake.lake.reader import Row
from acklake.model.catalogue import STANDING_RULES
from acklake.status.labels import extent
from acklake.status.verdict import Verdict, worst

Record = TypeVar("Record")
URGENCY = ("critical", "unknown", "warning", "info", "ok")


@dataclass(frozen=True)
class Incident:
    """A row of the view `incidents`, and what the suites make of it."""

    incident_id: str
    rule: str
    severity: str  # the rule's own. It is shown only where there is no `level`
    certainty: str
    cluster: str | None
    account: str | None
    stream: str | None
    created: datetime | None
    consumer: str | None
    servers: list[str]
    trusted: list[str]
    from_seq: int | None
    to_seq: int | None
    messages: int | None
    is_loss: bool
    summary: str
    last_good_at: datetime | None
    opened_at: datetime | None
    last_seen_at: datetime | None
    resolved_at: datetime | None
    opened_by: str
    shown_by: str
    ended_by: str | None
    resolution_note: str | None
    silenced_until: datetime | None
    silence_reason: str | None
    is_drill: bool
    account_id: str | None
    is_lower_bound: bool
    window_from: datetime | None
    window_to: datetime | None
    waits_for_report: bool
    level: str | None  # what it counts for in the verdict. None if it is closed or silenced, or fails no suite
    why_no_level: str

    @property
    def label(self) -> str:
        """Its level, or why it has none."""
        if self.resolved_at or self.is_drill:
            return "resolved" if self.resolved_at else "drill"
        return self.level or ("silenced" if self.silenced_until else self.why_no_level)

    @property
    def tone(self) -> str:
        """The colour of its label."""
        return "ok" if self.resolved_at else self.level or "info"

    @property
    def extent(self) -> str | None:
        return extent(self)

    @property
    def is_standing(self) -> bool:
        """It describes a setting that is within its budget, so lists give it less room."""
        return self.rule in STANDING_RULES and not self.resolved_at and self.level != "critical"


@dataclass(frozen=True)
class Finding:
    """A row of `findings` as `check` shows it, with the times of its incident."""

    capture_id: str
    incident_id: str | None
    rule: str
    severity: str
    certainty: str
    cluster: str | None
    account: str | None
    stream: str | None
    consumer: str | None
    servers: list[str]
    trusted: list[str]
    from_seq: int | None
    to_seq: int | None
    messages: int | None
    observed_at: datetime | None
    summary: str
    run_id: str | None
    last_good_at: datetime | None
    opened_at: datetime | None
    resolved_at: datetime | None
    account_id: str | None
    is_lower_bound: bool | None
    window_from: datetime | None
    window_to: datetime | None
    waits_for_report: bool | None

    @property
    def label(self) -> str:
        return self.severity

    @property
    def extent(self) -> str | None:
        return None if self.severity == "info" else extent(self)


def judged_incidents(rows: Iterable[Row], verdict: Verdict) -> list[Incident]:
    """From rows of `incidents`. The most urgent comes first, and equals keep their order."""
    levels: dict[str, str] = {}
    for failure in verdict.failures:
        if named := failure["incident_id"]:
            levels[named] = worst([failure["verdict"], levels.get(named, "ok")])
    why = verdict.why_no_level
    incidents = [record(Incident, row, level=levels.get(row["incident_id"]), why_no_level=why) for row in rows]
    return sorted(incidents, key=lambda incident: (URGENCY.index(incident.tone), incident.is_standing))


def record(kind: type[Record], row: Row, **more: Any) -> Record:
    """The dataclass of the columns that it names."""
    names = {field.name for field in fields(kind)}  # type: ignore[arg-type]
    return kind(**{name: value for name, value in (row | more).items() if name in names})
