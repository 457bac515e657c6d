"""What a cluster's logs show by themselves. A log is no sight of the streams, so nothing here is ever shown mended."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from acklake.facts.flatten import Snapshot
from acklake.facts.numbers import UNKNOWN, greatest, known, least
from acklake.facts.rows import EventRow
from acklake.model.logs import META_GROUP
from acklake.rules.finding import CRITICAL, INFO, WARNING, Finding, Severity, listed, moment
from acklake.rules.incidents import FindingRow, IncidentRow, Sighting, finding_row, incident_id
from acklake.rules.loss.regression import ORPHANED_WITHIN
from acklake.rules.sight import Sight
from acklake.rules.state.logged import is_meta_corruption

MOST_NAMED = 3


class Reading(NamedTuple):
    rule: str
    severity: Severity
    sentence: str  # about the latest of the events
    proven: bool = True
    is_of_cluster: bool = False  # it comes for many streams at once, so one finding names them all


CANNOT_TELL = "A log cannot show whether acknowledged messages were lost."
READINGS = {
    "orphan_cleanup": Reading("logged_loss", WARNING, "{servers} took {what} for an orphan and deleted it{when}."),
    "block_missing": Reading(
        "logged_loss",
        WARNING,
        "{servers} could not find a block of {what}{when}. Its messages are gone from there, unless retention had "
        "removed them before an unclean stop.",
        proven=False,
    ),
    "consumer_ahead": Reading(
        "logged_loss",
        WARNING,
        "The consumer {last.consumer} was at sequence {last.seq:,} while {what} ended at {last.last_seq:,} on "
        "{servers}{when}. That copy has gone back, unless the stream was made anew or the copy was catching up.",
        proven=False,
    ),
    "follower_ahead": Reading(
        "logged_loss",
        WARNING,
        "A follower asked for {what} from sequence {last.seq:,}, past the end of its leader {servers}{when}. "
        "The leader may have lost messages.",
        proven=False,
    ),
    "consumer_cleanup": Reading(
        "logged_loss", INFO, "{servers} took the consumer {last.consumer} of {what} for an orphan and deleted it{when}."
    ),
    "restored": Reading(
        "logged_loss",
        INFO,
        "{servers} restored no messages of {what}{when}, and some at the start before. Retention or a purge can "
        "explain that.",
        proven=False,
    ),
    "temporary_storage": Reading(
        "logged_loss", INFO, "{servers} started with its streams in a temporary folder{when}, which a reboot can empty."
    ),
    "corruption": Reading("logged_damage", WARNING, "{servers} met corruption in {what}{detail}{when}."),
    "recovery_failed": Reading("logged_damage", WARNING, "{servers} could not recover {what}{detail}{when}."),
    "reset": Reading(
        "logged_damage", WARNING, "{servers} reset its replica of {what}{when}. A log cannot show whether it refilled."
    ),
    "raft_reset": Reading(
        "logged_damage", INFO, "{servers} reset its log of {what}{when}, as a replica that has fallen behind also does."
    ),
    "write_failed": Reading(
        "failed_writes",
        WARNING,
        "{What} took no writes on {servers}{detail}{when}. A write that fails is not acknowledged by that server.",
    ),
    "unclean_stop": Reading(
        "unverified_restart", INFO, "{servers} started after an unclean stop{when}. " + CANNOT_TELL, False, True
    ),
    "index_rebuilt": Reading(
        "unverified_restart",
        INFO,
        "The store of {what} was not closed cleanly on {servers}, and its index was rebuilt{when}. " + CANNOT_TELL,
        proven=False,
        is_of_cluster=True,
    ),
    # Moves, restores and restarts log these too, and no line says when they are over.
    "quorum_lost": Reading("no_leader", INFO, "{What} had no quorum, as logged by {servers}{when}."),
    "catchup_failed": Reading(
        "replica_stalled", INFO, "{What} failed to catch up{detail}, as logged by {servers}{when}."
    ),
}


def judge_logs(events: Sequence[EventRow]) -> Iterator[FindingRow | IncidentRow]:
    """One finding for each rule and stream. `events` are all of one cluster's, oldest first."""
    accounts: dict[str | None, set[str]] = defaultdict(set)
    for event in events:
        accounts[event.stream] |= {event.account} if event.account else set()
    subjects: dict[tuple[str, str | None, str | None], list[EventRow]] = defaultdict(list)
    for event in _telling(events):
        reading = READINGS[event.kind]
        # The lines of a store name no account.
        account = event.account or (min(accounts[event.stream]) if len(accounts[event.stream]) == 1 else None)
        place = (None, None) if reading.is_of_cluster else (account, event.stream)
        subjects[reading.rule, *place].append(event)
    corruptions = list(filter(is_meta_corruption, events))
    for (rule, account, stream), found in subjects.items():
        severity = max(READINGS[event.kind].severity for event in found)
        worst = [event for event in found if READINGS[event.kind].severity == severity]
        first, last = worst[0], worst[-1]
        seen_at = greatest(*(event.last_at for event in worst))
        sighting = Sighting(Snapshot(last.capture_id, last.cluster, seen_at), Sight.PARTIAL, account, None, stream)
        row = finding_row(_finding(rule, worst, corruptions), sighting)
        if severity > INFO:
            # Without the capture, so that it keeps its id when more logs come.
            row = row._replace(incident_id=incident_id(row._replace(capture_id="")))
            yield IncidentRow(*row, UNKNOWN, least(*(event.at for event in worst)), first.capture_id)
        yield row


def _telling(events: Sequence[EventRow]) -> Iterator[EventRow]:
    restored: dict[tuple[str | None, ...], int] = {}
    for event in events:
        if event.kind == "restored":
            copy = (event.server, event.account, event.stream)
            if event.messages == 0 < restored.get(copy, 0):
                yield event
            restored[copy] = event.messages
        elif event.kind in READINGS:
            yield event


def _finding(rule: str, events: list[EventRow], corruptions: list[EventRow]) -> Finding:
    kinds = {kind: alike for kind in READINGS if (alike := [event for event in events if event.kind == kind])}
    sentences = [_sentence(READINGS[kind].sentence, alike) for kind, alike in kinds.items()]
    severity = READINGS[events[0].kind].severity
    if any(
        corruption.server == cleanup.server and 0 <= cleanup.at - corruption.at < ORPHANED_WITHIN
        for cleanup in kinds.get("orphan_cleanup", ())
        for corruption in corruptions
    ):
        severity = CRITICAL
        sentences.insert(1, "It had just found the cluster's list of streams corrupt.")
    summary = " ".join(sentences)
    return Finding(
        severity,
        summary.replace(f" {CANNOT_TELL}", "", summary.count(CANNOT_TELL) - 1),
        proven=any(READINGS[kind].proven for kind in kinds),
        servers=sorted({event.server for event in events if event.server}) if severity > INFO else (),
        rule=rule,
    )


def _sentence(template: str, events: list[EventRow]) -> str:
    first, last = events[0].at, greatest(*(event.last_at for event in events))
    when = "" if not known(last) else f" at {moment(last)}"
    if first < last:
        when = f" between {moment(first)} and {moment(last)}"
    streams, owners = {event.stream for event in events if event.stream}, set(map(_owner, events))
    what = _some(streams) or (f"{len(owners)} Raft groups" if len(owners) > MOST_NAMED else _some(owners))
    details = _some({event.detail for event in events if event.detail})
    return template.format(
        servers=listed({event.server or "" for event in events}),
        what=what,
        What=what if streams else what[0].upper() + what[1:],
        detail=f" ({details})" if details else "",
        when=when,
        last=events[-1],
    )


def _owner(event: EventRow) -> str:
    if not event.raft_group:
        return "JetStream"
    return "the meta group" if event.raft_group == META_GROUP else f"the Raft group {event.raft_group}"


def _some(names: set[str]) -> str:
    more = f" and {len(names) - MOST_NAMED:,} more" if len(names) > MOST_NAMED else ""
    return listed(sorted(names)[:MOST_NAMED]) + more
