"""The lines of publishers' own ledgers that an incident took. Nothing of them is stored, and no JVM starts."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from operator import attrgetter
from pathlib import Path

from acklake.capture.ledgers.cuts import Cut, by_publisher, cuts_in
from acklake.capture.ledgers.ledger_file import ledger_entries
from acklake.capture.ledgers.reading import Entry
from acklake.errors import AcklakeError
from acklake.lake.raw import Reject
from acklake.model.readings import CLOCK_SLACK
from acklake.pipeline.incidents import explain
from acklake.settings import Settings
from acklake.status.explanation.evidence import Explanation
from acklake.status.records import Incident
from acklake.text.words import counted, moment

# These take a stream's end, so whatever was acknowledged above their range is gone too.
TAKES_THE_END = ("sequence_regression", "stream_vanished")
STARTS_OVER = (*TAKES_THE_END, "acked_loss", "unverified_restart")
CLOCKS_DIFFER, ZONES_DIFFER = timedelta(minutes=10), timedelta(hours=15)
PASSED, PERHAPS, NO_CONSUMER = "passed", "perhaps", "no-consumer"


@dataclass(frozen=True)
class LostLine:
    fate: str  # `lost` or `maybe-lost`
    consumed: str  # PASSED, PERHAPS or NO_CONSUMER
    consumers: list[str]  # those that had passed it
    file: str
    line: int
    stream: str
    seq: int
    time: datetime
    text: str


@dataclass(frozen=True)
class ResendList:
    lines: list[LostLine]
    notes: list[str]
    rejects: list[Reject]


def resend_list(settings: Settings, incident_id: str, ledgers: Sequence[Path]) -> ResendList:
    story = explain(settings, incident_id)
    incident = story.incident
    _require_a_loss(incident)
    rejects: list[Reject] = []
    others = 0
    accounts = (incident.account, incident.account_id, "")
    files: defaultdict[tuple[str, str], defaultdict[str, list[Entry]]] = defaultdict(lambda: defaultdict(list))
    for entry in (entry for path in dict.fromkeys(ledgers) for entry in ledger_entries(path, rejects)):
        ack = entry.ack
        if not incident.stream:
            files[ack.account, ack.stream][entry.file].append(entry)
        elif ack.stream == incident.stream and (ack.account in accounts or not incident.account):
            files["" if incident.account else ack.account, ack.stream][entry.file].append(entry)
        else:
            others += 1
    if not files:
        raise AcklakeError(
            f"No line there is an ack of {incident.stream or 'any stream'}. Give its publishers' ledger."
        )
    streams = [[_Ledger(story, entries) for entries in by_publisher(own.values())] for own in files.values()]
    lines = sorted((line for own in streams for line in _lost_lines(story, own)), key=attrgetter("stream", "seq"))
    notes = [*_notes(story, lines, [ledger for own in streams for ledger in own])]
    notes += [f"Passed over: {counted(others, 'ack')} of other streams or accounts."] if others else []
    return ResendList(lines, notes, rejects)


def _require_a_loss(incident: Incident) -> None:
    name = incident.incident_id
    if incident.is_not_a_loss or (incident.resolved_at and not incident.resolution_note):
        raise AcklakeError(f"{name} was found to be no loss, so there is nothing to send again.")
    if not (incident.is_loss or incident.window_to):
        raise AcklakeError(f"{name} is no loss of messages. `acklake explain {name}` gives its repair.")
    if incident.to_seq is None and not incident.window_to:
        raise AcklakeError(f"{name} names neither sequences nor a time. Try `acklake check LEDGER {incident.cluster}`.")


class _Ledger:
    """One publisher's acks of one stream, parted at the incident: where they show it, or else by the clock."""

    def __init__(self, story: Explanation, entries: list[Entry]) -> None:
        self._incident = incident = story.incident
        self._gone_by, self.entries = _gone_by(story), entries
        cuts, slack = cuts_in(entries), CLOCKS_DIFFER if entries[0].has_zone else ZONES_DIFFER
        fitting = [cut for cut in cuts if incident.rule in STARTS_OVER and self._fits(cut, slack)]
        self.cut = min(fitting, key=lambda cut: abs(self._skew(cut)), default=None)
        # Hours of error could make an old message of a new one, where both have the same sequences.
        self.is_placed = bool(self.cut) or entries[0].has_zone or incident.rule not in STARTS_OVER
        until = self._gone_by and self._gone_by + (timedelta() if entries[0].has_zone else ZONES_DIFFER)
        end = self.cut.place if self.cut else sum(not until or entry.ack.time <= until for entry in entries)
        earlier = [cut for cut in cuts if cut.place < end]  # what those took is not this one's
        self.after = entries[end:]
        self.before = [
            entry
            for place, entry in enumerate(entries[:end])
            if self._was_there(entry) and all(place >= cut.place or entry.ack.seq < cut.lowest_after for cut in earlier)
        ]

    def may_be_lost(self, entry: Entry) -> bool:
        """Of an ack outside the range. With other publishers, a ledger does not see where the sequences start again."""
        since = self._incident.window_from
        if not since or (self.cut and self.cut.saw_every_ack):
            return False
        return entry.ack.time > since + (self._skew(self.cut) if self.cut else timedelta())

    def _was_there(self, entry: Entry) -> bool:
        created = self._incident.created
        is_of_an_earlier_stream = created and entry.has_zone and entry.ack.time < created - CLOCK_SLACK
        return self.cut is not None or self._incident.rule == "stream_vanished" or not is_of_an_earlier_stream

    def _fits(self, cut: Cut, slack: timedelta) -> bool:
        incident = self._incident
        is_near = not self._gone_by or (
            cut.last_before - slack <= self._gone_by
            and cut.first_after + slack >= (incident.window_from or self._gone_by)
        )
        overlaps = cut.lowest_after <= (incident.to_seq or cut.lowest_after)
        return is_near and overlaps and cut.highest_before >= (incident.from_seq or 0)

    def _skew(self, cut: Cut) -> timedelta:
        """How far the ledger's clock must be ahead, for the servers to have come back in its outage."""
        at = self._gone_by or cut.last_before
        return min(max(at, cut.last_before), cut.first_after) - at


def _gone_by(story: Explanation) -> datetime | None:
    """The window runs to the last server's start, and a quorum can have taken new messages before that."""
    incident = story.incident
    since, until = incident.window_from, incident.window_to or incident.opened_at
    starts = [row["started_at"] for row in story.servers if row["started_at"] and row["server"] in incident.servers]
    is_rollback = incident.rule == "sequence_regression"
    return min((at for at in starts if is_rollback and since and until and since < at < until), default=until)


def _lost_lines(story: Explanation, ledgers: list[_Ledger]) -> Iterator[LostLine]:
    incident = story.incident
    reused_from = [each.cut.lowest_after for each in ledgers if each.cut and incident.rule != "stream_vanished"]
    later = {entry.ack.message_id: entry for each in ledgers for entry in each.after if entry.ack.message_id}
    acks = {entry.message: (ledger, entry) for ledger in reversed(ledgers) for entry in reversed(ledger.before)}
    last = incident.to_seq or 0
    first = incident.from_seq or last
    in_range = sum(first <= entry.ack.seq <= last for _, entry in acks.values())
    is_all_of_it = (incident.messages or 0) >= (in_range if incident.rule == "acked_loss" else last - first + 1)
    takes_the_end = incident.rule in TAKES_THE_END and last > 0
    is_certain = incident.certainty == "proven" and (takes_the_end or is_all_of_it)
    for ledger, entry in acks.values():
        ack, again = entry.ack, later.get(entry.ack.message_id)
        is_reused = any(ack.seq >= seq for seq in reused_from)
        is_named = first <= ack.seq and (ack.seq <= last or takes_the_end)
        is_unbounded = incident.is_lower_bound or not last
        # A server that still remembers the id stores nothing, and answers with the old sequence.
        was_sent_again = again and not (again.is_duplicate and again.ack.seq == ack.seq)
        if (is_reused or is_named or (is_unbounded and ledger.may_be_lost(entry))) and not was_sent_again:
            fate = "lost" if ledger.is_placed and (is_reused or (is_named and is_certain)) else "maybe-lost"
            consumed, by = _consumed(story, ack.seq)
            yield LostLine(fate, consumed, by, entry.file, entry.line, ack.stream, ack.seq, ack.time, entry.text)


def _consumed(story: Explanation, seq: int) -> tuple[str, list[str]]:
    """Only a position from before the loss tells anything, and a consumer has gone on since its last capture."""
    gone_by = _gone_by(story)
    is_before = story.before_at and gone_by and story.before_at <= gone_by
    positions = {each.consumer: each.before["delivered_seq"] or 0 for each in story.consumers if each.before}
    if passed := sorted(name for name, position in positions.items() if is_before and position >= seq):
        return PASSED, passed
    is_listed_whole = story.before and not any(row["partial"] for row in story.servers)
    return NO_CONSUMER if is_listed_whole and not story.consumers else PERHAPS, []


def _notes(story: Explanation, lines: list[LostLine], ledgers: list[_Ledger]) -> Iterator[str]:
    entries = [entry for ledger in ledgers for entry in ledger.entries]
    incident, lost = story.incident, sum(line.fate == "lost" for line in lines)
    maybe = f", and {len(lines) - lost:,} more may be" if lost < len(lines) else ""
    yield f"Of {counted(len(entries), 'ack')} in the ledger, {lost:,} are lost{maybe}."
    if consumed := sum(line.consumed != NO_CONSUMER for line in lines):
        yield f"A consumer may already have processed {consumed:,} of those, and a resend would repeat them."
    if incident.is_loss and lost < (incident.messages or 0):
        yield (
            f"The incident has {counted(incident.messages or 0, 'message')}. The others have been sent again, or are "
            f"not in this ledger, which runs from {moment(min(entry.ack.time for entry in entries))} "
            f"to {moment(max(entry.ack.time for entry in entries))}."
        )
    if incident.trusted:
        yield f"{', '.join(incident.trusted)} may still hold them. See `acklake explain {incident.incident_id}` first."
    if incident.rule in STARTS_OVER and (by_clock := [each.entries[0].file for each in ledgers if not each.cut]):
        zone = "" if all(each.is_placed for each in ledgers) else " Give its times a zone, or its lines stay in doubt."
        yield f"The sequences in {by_clock[0]} do not fall back there, so its clock tells old messages from new.{zone}"
