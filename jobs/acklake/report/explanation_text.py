"""An incident's explanation, on one screen."""

from itertools import groupby
from operator import itemgetter

from rich.console import RenderableType
from rich.text import Text

from acklake.lake.reader import Row
from acklake.report import terminal
from acklake.report.terminal import indented, level_of, table
from acklake.status.advice import COMMAND
from acklake.status.explanation import Explanation, leader_of
from acklake.status.shell import in_prose
from acklake.text.words import UNKNOWN, counted, moment, number, subject

MOST_CONSUMERS = 5
MOST_EVENTS = 6
MOST_RANGES = 3


def explanation_lines(story: Explanation) -> list[RenderableType]:
    incident, advice = story.incident, story.advice
    title = Text.assemble(level_of(incident), " ", (incident["rule"], "bold"), " ", line(subject(incident)))
    title.append(f" ({incident['certainty']})  {incident['incident_id']}")
    parts: list[RenderableType] = [title, line(incident["summary"]), line(_times(incident), "dim")]
    if incident["stream"]:
        parts += ["", _replicas(story)] if story.before or story.after or incident["servers"] else [""]
        parts.append(_labelled("Range", _range(incident)))
        parts += [_labelled("Read", _readings(story.readings))] if story.readings else []
        parts.append(_labelled("Consumers", _consumers(story.consumers)))
    events = [f"{event.at:%H:%M:%S} {event.what}" if event.at else event.what for event in story.events[-MOST_EVENTS:]]
    parts.append(_labelled("Nearby", "; ".join(events) or "no restart, upgrade or leader change was seen"))
    if advice.trust:
        parts.append(_labelled("Trust", advice.trust))
    heading = "Repair, should it come back" if incident["resolved_at"] else "Repair"
    heading += f" (in account {in_prose(incident['account'])})" if incident["account"] else ""
    parts += ["", line(heading, "bold"), *map(_step, advice.repair)]
    if advice.dangers:
        parts += [line("What would make it worse", "bold"), *(indented(line(danger)) for danger in advice.dangers)]
    return parts


def line(text: str, style: str = "") -> Text:
    """A line break in a name could start a line that looks like one of the repair's commands."""
    return terminal.line(" ".join(text.split()), style)


def _step(step: str) -> RenderableType:
    # A command that we wrapped would be pasted as two, and the second without its guard.
    return Text(f"  {step}", "cyan", no_wrap=True) if step.startswith(COMMAND) else indented(line(step))


def _labelled(label: str, text: str) -> Text:
    return Text.assemble((f"{label}: ", "bold"), line(text))


def _times(incident: Row) -> str:
    times = [
        f"{label} {moment(incident[column])}"
        for label, column in (
            ("last good", "last_good_at"),
            ("opened", "opened_at"),
            ("resolved", "resolved_at"),
            ("silenced until", "silenced_until"),
        )
        if incident[column]
    ]
    notes = [note for note in (incident["resolution_note"], incident["silence_reason"]) if note]
    return ", ".join([*(times or ["undated"]), *notes, *([] if incident["resolved_at"] else ["still open"])])


def _replicas(story: Explanation) -> RenderableType:
    before, after = ({row["server"]: row for row in rows} for rows in (story.before, story.after))
    silent = {row["server"] for row in story.servers if not row["answered"]}
    at_fault, trusted = story.incident["servers"], story.incident["trusted"]

    def cells(row: Row | None, absent: str) -> tuple[str, str]:
        if row is None:
            return absent, ""
        return f"{number(row['first_seq'])}..{number(row['last_seq'])}", number(row["messages"])

    rows = [
        (
            line(server + (" (leader)" if server == leader_of(story.after) else "")),
            *cells(before.get(server), UNKNOWN),
            *cells(after.get(server), "silent" if server in silent else "no copy" if story.servers else UNKNOWN),
            line("at fault", "red") if server in at_fault else line("trust" if server in trusted else "", "green"),
        )
        for server in sorted(before.keys() | after.keys() | set(at_fault))
    ]
    return table(("replica", "before", "messages", "after", "messages", ""), rows, right=(1, 2, 3, 4))


def _range(incident: Row) -> str:
    low, high, count = incident["from_seq"], incident["to_seq"], incident["messages"]
    span = "counters cannot tell which sequences" if high is None else f"up to {high:,}"
    if low is not None and high is not None:
        span = f"{low:,} to {high:,}"
    return span if count is None else f"{counted(count, 'message')}; {span}"


def _readings(readings: list[Row]) -> str:
    def copy(row: Row) -> str:
        return f"{row['server'] or 'the leader'} {row['state'].replace('_', ' ')} {(row['digest'] or '')[:6]}".strip()

    texts = [
        f"{low:,} to {high:,} by {source}: {', '.join(map(copy, copies))}"
        for (source, low, high), copies in groupby(readings, itemgetter("source", "from_seq", "to_seq"))
    ]
    return "; ".join(texts[:MOST_RANGES] + ([f"{len(texts) - MOST_RANGES:,} more"] if len(texts) > MOST_RANGES else []))


def _consumers(consumers: list[Row]) -> str:
    def position(row: Row | None) -> str:
        return f"{number(row['delivered_seq'])}/{number(row['ack_floor_seq'])}" if row else UNKNOWN

    texts = [
        f"{row['consumer']}{' on ' + row['server'] if row['server'] else ''} "
        f"{position(row['before'])} -> {position(row['after'])}{', ' + row['effect'] if row['effect'] else ''}"
        for row in consumers[:MOST_CONSUMERS]
    ]
    more = [f"{len(consumers) - MOST_CONSUMERS} more"] if len(consumers) > MOST_CONSUMERS else []
    return "(delivered/acknowledged) " + "; ".join(texts + more) if texts else "none"
