"""One capture of one stream, or of the cluster as a whole: from the state before it to the state after, and rows."""

import traceback
from pathlib import Path
from typing import NamedTuple

from acklake.facts.numbers import UNKNOWN, Instant, known
from acklake.rules import coverage  # noqa: F401  # importing a module declares its rules
from acklake.rules.consumers import positions, unread  # noqa: F401
from acklake.rules.divergence import busy, content, counters, replication, sources  # noqa: F401
from acklake.rules.evidence import pastes  # noqa: F401
from acklake.rules.evidence.metrics import as_metrics_show
from acklake.rules.exposure import fsync, known_bugs  # noqa: F401
from acklake.rules.finding import INFO, WARNING, Finding, cluster_rule, stream_rule
from acklake.rules.incidents import FindingRow, IncidentRow, Incidents, Sighting, track
from acklake.rules.loss import protection, regression, removal, restarts, tips  # noqa: F401
from acklake.rules.messages import probes, stores  # noqa: F401
from acklake.rules.sight import Sight
from acklake.rules.state.cluster import Cluster, Totals
from acklake.rules.state.doubts import Restarts, follow_restarts
from acklake.rules.state.health import Health
from acklake.rules.state.policy import Policy
from acklake.rules.state.servers import ClusterPast, Round
from acklake.rules.state.streams import Stream, StreamFacts, StreamPast


class StreamState(NamedTuple):
    account: str
    account_id: str | None = None
    past: StreamPast = StreamPast()
    incidents: Incidents = Incidents()
    restarts: Restarts = Restarts()

    @property
    def is_empty(self) -> bool:
        return not known(self.past.listing.round) and not self.incidents.open


class ClusterState(NamedTuple):
    past: ClusterPast = ClusterPast()
    incidents: Incidents = Incidents()


class HealthRow(NamedTuple):
    capture_id: str
    cluster: str | None
    observed_at: Instant
    day: int
    account: str
    account_id: str | None
    stream: str
    created: Instant
    storage: str | None
    leader: str | None
    replicas_expected: int
    replicas_seen: int
    compared: bool
    last_seq: int
    messages: int
    write_rate: float
    fsync_window_s: float
    messages_at_risk_estimate: int
    messages_at_risk_bound: int
    budget_messages: int
    budget_window_s: float


Judged = FindingRow | IncidentRow | HealthRow
JUDGED: dict[str, type[Judged]] = {"findings": FindingRow, "incidents": IncidentRow, "stream_health": HealthRow}


def step_stream(
    state: StreamState, facts: StreamFacts, round_: Round, policy: Policy
) -> tuple[StreamState, list[Judged], Totals]:
    try:
        stream = Stream(facts, round_, state.past, policy)
        findings = _news(stream_rule.findings(stream))
        findings = as_metrics_show(findings, stream) if round_.is_backfill else findings
        incidents, rows = _track_stream(state.incidents, stream, findings)
        followed = follow_restarts(state.restarts, stream, tips.survived)
        after = StreamState(facts.account, facts.account_id, stream.remembered(), incidents, followed.restarts)
        return after, rows, Totals.of(stream, followed)
    except Exception as error:  # counters that nobody foresaw must not cost the other streams their verdict
        subject = (facts.account, facts.account_id, facts.name, state.past.created)
        sighting = Sighting(round_.snapshot, Sight.PARTIAL, *subject)
        incidents, failed = track(state.incidents, sighting, [_failure(facts.name, error)])
        return state._replace(incidents=incidents), list(failed), Totals()


def step_cluster(
    incidents: Incidents, round_: Round, totals: Totals, policy: Policy
) -> tuple[Incidents, list[FindingRow | IncidentRow]]:
    sight = Sight.PARTIAL if len(round_.answered) < round_.size else Sight.IDENTICAL
    sighting = Sighting(round_.snapshot, sight, is_restored=totals.doubt_was_cleared)
    findings = cluster_rule.findings(Cluster(round_, totals, policy.protections))
    return track(incidents, sighting, as_metrics_show(findings) if round_.is_backfill else findings)


def _news(findings: list[Finding]) -> list[Finding]:
    """That a stream's replicas could not be compared is no news beside another finding on it."""
    if all(finding.rule in ("unobserved", "fsync_exposure", "expired_unread") for finding in findings):
        return findings
    return [
        finding for finding in findings if finding.rule != "unobserved" or (finding.proven and finding.severity > INFO)
    ]


def _track_stream(incidents: Incidents, stream: Stream, findings: list[Finding]) -> tuple[Incidents, list[Judged]]:
    rows: list[Judged] = []
    snapshot, subject = stream.round.snapshot, (stream.account, stream.account_id, stream.name)
    # The capture that finds an incarnation gone has seen all that there is to see of it.
    vanished = Sighting(snapshot, Sight.IDENTICAL, *subject, stream.past.created, exists=False)
    if stream.made_anew:
        incidents, ended = track(incidents, vanished, [each for each in findings if each.rule == "stream_vanished"])
        incidents, findings = Incidents(incidents.open), [each for each in findings if each.rule != "stream_vanished"]
        rows += ended
    sighting = vanished if stream.gone and not stream.past.was_gone else _sighting(stream, bool(incidents.open))
    incidents, tracked = track(incidents, sighting, findings)
    rows += tracked
    if stream.health:
        rows.append(_health_row(stream, stream.health, sighting.sight))
    return incidents, rows


def _sighting(stream: Stream, has_incidents: bool) -> Sighting:
    subject = (stream.account, stream.account_id, stream.name, stream.created)
    sighting = Sighting(stream.round.snapshot, stream.sight, *subject, stream.listed, len(stream.hosts))
    if not has_incidents:
        return sighting
    scrub = next((row for row in stream.readings if row.source == "scrub" and row.outcome == "read"), None)
    joined_at = {each.name: each.joined_at for each in stream.replicas}
    return sighting._replace(scrub=scrub, joined_at=joined_at, is_restored=regression.is_back_at_peak(stream))


def _health_row(stream: Stream, health: Health, sight: Sight) -> HealthRow:
    group, budget = stream.group, health.budget
    return HealthRow(
        *stream.round.snapshot,
        day=stream.round.snapshot.day,
        account=stream.account,
        account_id=stream.account_id,
        stream=stream.name,
        created=stream.created,
        storage=group.storage,
        leader=group.leader,
        replicas_expected=len(stream.hosts),
        replicas_seen=len(group.holders),
        compared=sight >= Sight.COMPARED,
        last_seq=group.head,
        messages=health.messages,
        write_rate=health.write_rate,
        fsync_window_s=health.window_s,
        messages_at_risk_estimate=health.at_risk_estimate,
        messages_at_risk_bound=health.at_risk_bound,
        budget_messages=budget.max_messages if budget else UNKNOWN,
        budget_window_s=budget.max_window_s if budget else UNKNOWN,
    )


def _failure(stream: str, error: Exception) -> Finding:
    place = traceback.extract_tb(error.__traceback__)[-1]
    cause = f"{type(error).__name__} in {place.name}, {Path(place.filename).name}"
    summary = f"{stream} could not be judged, because a rule failed ({cause}). That is a fault in acklake."
    return Finding(WARNING, summary, rule="unobserved")
