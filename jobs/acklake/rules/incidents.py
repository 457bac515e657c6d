"""Findings that last become incidents.

An incident ends at the first capture that sees its stream well enough and has no finding for it, not even one of
`info`. That resolves it, unless it is a loss: a loss stays open, except when the messages have come back.
"""

import hashlib
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from acklake.facts.flatten import Snapshot
from acklake.facts.numbers import UNKNOWN, Instant, as_datetime, first_known, known
from acklake.facts.rows import ReadingRow
from acklake.model.catalogue import rules
from acklake.rules.finding import INFO, Finding, Severity
from acklake.rules.sight import Sight


class FindingRow(NamedTuple):
    capture_id: str
    observed_at: Instant
    incident_id: str | None
    rule: str
    cluster: str | None
    account: str | None
    account_id: str | None
    stream: str | None
    created: Instant
    consumer: str | None
    severity: str
    certainty: str
    servers: tuple[str, ...]
    trusted: tuple[str, ...]
    from_seq: int
    to_seq: int
    messages: int
    is_lower_bound: bool
    window_from: Instant
    window_to: Instant
    waits_for_report: bool
    is_loss: bool
    summary: str


class IncidentRow(NamedTuple):
    """It begins with the finding that shows it at its worst."""

    shown_by: str
    last_seen_at: Instant
    incident_id: str | None
    rule: str
    cluster: str | None
    account: str | None
    account_id: str | None
    stream: str | None
    created: Instant
    consumer: str | None
    severity: str
    certainty: str
    servers: tuple[str, ...]
    trusted: tuple[str, ...]
    from_seq: int
    to_seq: int
    messages: int
    is_lower_bound: bool
    window_from: Instant
    window_to: Instant
    waits_for_report: bool
    is_loss: bool
    summary: str
    last_good_at: Instant
    opened_at: Instant
    opened_by: str
    resolved_at: Instant = UNKNOWN
    ended_by: str | None = None


class OpenIncident(NamedTuple):
    row: IncidentRow
    mended_by: int  # a Sight
    copies: int = 0  # the most that the stream has had since it opened


class Incidents(NamedTuple):
    """What is remembered of the incidents of one stream, or of a cluster's own."""

    open: tuple[OpenIncident, ...] = ()  # oldest first
    whole_at: Instant = UNKNOWN  # when it was last seen whole with nothing to report
    compared_at: Instant = UNKNOWN


class Sighting(NamedTuple):
    """How well a capture saw one incarnation of a stream, or the cluster as a whole."""

    snapshot: Snapshot
    sight: Sight
    account: str | None = None
    account_id: str | None = None
    stream: str | None = None
    created: Instant = UNKNOWN
    exists: bool = True
    copies: int = 0
    scrub: ReadingRow | None = None  # one that read all that was due
    joined_at: Mapping[str, Instant] = {}  # by replica: when it was last seen to be made as a new copy
    is_restored: bool = False  # what seemed lost is shown not to be

    def mends(self, incident: OpenIncident) -> bool:
        row, needed = incident.row, incident.mended_by
        if not self.exists:
            return self.sight == Sight.IDENTICAL
        is_about_copies = not row.is_loss and row.rule != "unobserved" and (row.servers or needed > Sight.WHOLE)
        if is_about_copies and (self.copies == 1 < incident.copies or self._kept_the_wrong_copy(row)):
            return False
        if needed <= Sight.IDENTICAL:
            return self.sight >= needed
        if self.sight < Sight.COMPARED:
            return False
        if self._was_rebuilt(row):
            return True
        return self.scrub is not None if needed == Sight.SCRUBBED else self.is_restored or self._has_compared(row)

    def restores(self, rule: str) -> bool:
        if rule == "stream_vanished":
            return self.exists
        return self.is_restored and rule in ("sequence_regression", "unverified_restart")

    def _is_new(self, server: str, row: IncidentRow) -> bool:
        return server not in self.joined_at or self.joined_at[server] > row.opened_at

    def _was_rebuilt(self, row: IncidentRow) -> bool:
        """Where nobody was named, all the copies but one must be new."""
        if row.servers:
            return all(self._is_new(server, row) for server in row.servers)
        return sum(not self._is_new(server, row) for server in self.joined_at) <= 1 < len(self.joined_at)

    def _kept_the_wrong_copy(self, row: IncidentRow) -> bool:
        """The replicas agree because those that were sound were rebuilt from one that was not."""
        was_replaced = bool(row.trusted) and all(self._is_new(server, row) for server in row.trusted)
        return was_replaced and bool(row.servers) and not self._was_rebuilt(row) and row.rule != "replica_stalled"

    def _has_compared(self, row: IncidentRow) -> bool:
        scrub = self.scrub
        covers = scrub is not None and scrub.verified_from_seq <= row.from_seq and scrub.verified_to_seq >= row.to_seq
        return covers or (scrub is not None and scrub.wholly_verified_at > row.last_seen_at)


def track(
    past: Incidents, sighting: Sighting, findings: Sequence[Finding]
) -> tuple[Incidents, list[FindingRow | IncidentRow]]:
    """The findings' rows, and those of the incidents that end here."""
    past = _with_soundness(past, sighting, findings)
    if not past.open and not findings:
        return past, []
    rows: list[FindingRow | IncidentRow] = []
    found = {(finding.rule, finding.consumer) for finding in findings}
    still_open = []
    for incident in past.open:
        if _is_of(incident, sighting) and _subject(incident) not in found and sighting.mends(incident):
            rows.append(_ended(incident.row, sighting))
        else:
            still_open.append(incident)
    for finding in findings:
        row = finding_row(finding, sighting)
        if finding.severity > INFO:
            place = None if finding.is_recurrence else next(_places(still_open, finding, sighting), None)
            if place is None:
                place = len(still_open)
                still_open.append(_opened(row, finding, past))
            incident = still_open[place] = _continued(still_open[place], row, finding, sighting.copies)
            row = row._replace(incident_id=incident.row.incident_id)
        rows.append(row)
    return past._replace(open=tuple(still_open)), rows


def incident_id(row: FindingRow) -> str:
    """Decisions under state/ refer to it, so these bytes never change: compact JSON, as Spark's `to_json` writes it."""
    created = f"{as_datetime(row.created):%Y-%m-%dT%H:%M:%S.%f}"[:-3] + "Z" if known(row.created) else None
    fields = {"cluster": row.cluster, "rule": row.rule, "account": row.account, "stream": row.stream}
    fields |= {"consumer": row.consumer, "created": created, "capture_id": row.capture_id}
    stated = {name: value for name, value in fields.items() if value is not None}
    text = json.dumps(stated, ensure_ascii=False, separators=(",", ":"))
    text = re.sub(r"\\u(00..)|\\.", lambda escape: rf"\u{escape[1].upper()}" if escape[1] else escape[0], text)
    return hashlib.sha256(text.encode()).hexdigest()[:12]


def _with_soundness(past: Incidents, sighting: Sighting, findings: Sequence[Finding]) -> Incidents:
    is_troubled = any(each.rule != "unobserved" and not rules()[each.rule].is_standing for each in findings)
    if is_troubled or not sighting.exists or sighting.sight < Sight.WHOLE:
        return past
    now = sighting.snapshot.captured_at
    compared_at = first_known(now, past.compared_at) if sighting.sight >= Sight.COMPARED else past.compared_at
    return Incidents(past.open, first_known(now, past.whole_at), compared_at)


def _is_of(incident: OpenIncident, sighting: Sighting) -> bool:
    return incident.row.created is sighting.created or incident.row.created == sighting.created


def _subject(incident: OpenIncident) -> tuple[str, str | None]:
    return incident.row.rule, incident.row.consumer


def _places(incidents: Sequence[OpenIncident], finding: Finding, sighting: Sighting) -> Iterator[int]:
    """Of the incidents that the finding could continue, newest first."""
    for place in reversed(range(len(incidents))):
        incident = incidents[place]
        is_a_later_loss = finding.is_loss and finding.window_from > incident.row.window_to
        if (
            _subject(incident) == (finding.rule, finding.consumer)
            and _is_of(incident, sighting)
            and not is_a_later_loss
        ):
            yield place


def finding_row(finding: Finding, sighting: Sighting) -> FindingRow:
    snapshot = sighting.snapshot
    return FindingRow(
        capture_id=snapshot.capture_id,
        observed_at=snapshot.captured_at,
        incident_id=None,
        rule=finding.rule,
        cluster=snapshot.cluster,
        account=sighting.account,
        account_id=sighting.account_id,
        stream=sighting.stream,
        created=sighting.created,
        consumer=finding.consumer,
        severity=finding.severity.name.lower(),
        certainty="proven" if finding.proven else "suspected",
        servers=tuple(finding.servers),
        trusted=tuple(finding.trusted),
        from_seq=finding.from_seq,
        to_seq=finding.to_seq,
        messages=finding.messages,
        is_lower_bound=finding.is_lower_bound,
        window_from=finding.window_from,
        window_to=finding.window_to,
        waits_for_report=finding.waits_for_report,
        is_loss=finding.is_loss,
        summary=finding.summary,
    )


def _opened(row: FindingRow, finding: Finding, past: Incidents) -> OpenIncident:
    sound_at = past.compared_at if finding.mended_by > Sight.WHOLE else past.whole_at
    last_good_at = UNKNOWN if rules()[finding.rule].is_standing else sound_at
    named = row._replace(incident_id=incident_id(row))
    return OpenIncident(IncidentRow(*named, last_good_at, row.observed_at, row.capture_id), finding.mended_by)


def _continued(incident: OpenIncident, row: FindingRow, finding: Finding, copies: int) -> OpenIncident:
    was = incident.row
    # A capture without a watcher's tips knows less of the same loss.
    knows_less = was.rule == "sequence_regression" and was.is_loss and row.to_seq < was.to_seq
    if (finding.is_loss, finding.severity) >= (was.is_loss, Severity[was.severity.upper()]) and not knows_less:
        was = IncidentRow(*row._replace(incident_id=was.incident_id), was.last_good_at, was.opened_at, was.opened_by)
    mended_by = max(incident.mended_by, finding.mended_by)
    return OpenIncident(was._replace(last_seen_at=row.observed_at), mended_by, max(incident.copies, copies))


def _ended(row: IncidentRow, sighting: Sighting) -> IncidentRow:
    is_resolved = not row.is_loss or sighting.restores(row.rule)
    resolved_at = sighting.snapshot.captured_at if is_resolved else UNKNOWN
    return row._replace(resolved_at=resolved_at, ended_by=sighting.snapshot.capture_id)
