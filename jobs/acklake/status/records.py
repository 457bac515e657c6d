"""Incidents and findings as they are read back. Their fields are also the keys that `--format json` prints."""

from collections.abc import Iterable
from dataclasses import dataclass, fields
from datetime import datetime
from typing import Any, TypeVar

from acklake.lake.reader import Row
from acklake.model.catalogue import STANDING_RULES, rules
from acklake.status.labels import STANDING_RISK, extent, signed
from acklake.status.verdict import Verdict, worst
from acklake.text.words import counted, moment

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
    resolved_by: str | None
    silenced_by: str | None
    risk_size: int | None
    acceptance_reason: str | None
    accepted_by: str | None
    accepted_up_to: int | None
    is_not_a_loss: bool
    level: str | None  # what it counts for in the verdict. None if it is closed or silenced, or fails no suite
    why_no_level: str

    @property
    def label(self) -> str:
        """Its level, or why it has none."""
        if self.resolved_at or self.is_drill:
            return "not a loss" if self.is_not_a_loss else "resolved" if self.resolved_at else "drill"
        if self.level:
            return STANDING_RISK if self.is_standing and self.level == "warning" else self.level
        return "silenced" if self.silenced_until else "accepted" if self.acceptance_reason else self.why_no_level

    @property
    def decisions(self) -> list[str]:
        """What people have said of it."""
        said = (
            (
                "Closed as not a loss" if self.is_not_a_loss else "Closed by hand",
                self.resolution_note,
                self.resolved_by,
            ),
            (f"Silenced until {moment(self.silenced_until)}", self.silence_reason, self.silenced_by),
            (f"Accepted up to {self.risk_text(self.accepted_up_to)}", self.acceptance_reason, self.accepted_by),
        )
        return [f"{what}: {signed(note, author)}" for what, note, author in said if note]

    def risk_text(self, size: int | None) -> str:
        return counted(size or 0, "known bug" if self.rule == "known_bug" else "message")

    @property
    def remedy(self) -> str | None:
        """Of a standing risk that counts."""
        return rules()[self.rule].next_step if self.label == STANDING_RISK else None

    @property
    def next_step(self) -> str | None:
        return self.remedy and f"{self.remedy} Or accept it: acklake accept {self.incident_id} --reason TEXT"

    @property
    def tone(self) -> str:
        """The colour of its label."""
        return "ok" if self.resolved_at else self.level or "info"

    @property
    def extent(self) -> str | None:
        return extent(self)

    @property
    def needs_a_look(self) -> bool:
        """It is open, counts in the verdict, and is no standing risk."""
        return bool(self.level) and not self.resolved_at and not self.is_standing

    @property
    def is_standing(self) -> bool:
        """It describes the set-up, and breaks no budget. Lists show it apart from the incidents."""
        return self.rule in STANDING_RULES and not self.resolved_at and (self.level or self.severity) != "critical"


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
        return STANDING_RISK if self.is_standing and self.severity == "warning" else self.severity

    @property
    def is_standing(self) -> bool:
        return self.rule in STANDING_RULES and not self.resolved_at and self.severity != "critical"

    @property
    def next_step(self) -> str | None:
        return rules()[self.rule].next_step if self.label == STANDING_RISK else None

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
