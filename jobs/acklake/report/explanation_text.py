"""An incident's explanation, on one screen."""

from datetime import datetime

from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from acklake.report import terminal
from acklake.report.terminal import indented, level_of, table
from acklake.status.advice import COMMAND
from acklake.status.explanation.description import Description
from acklake.status.explanation.evidence import Explanation
from acklake.status.explanation.seconds import Seconds
from acklake.text.words import subject

MOST_CONSUMERS = 5
BARS, OUTAGE, COLUMNS = "▁▂▃▄▅▆▇█", "·", 32
VERDICTS = {"at fault": "red", "trust": "green", "": ""}


def explanation_lines(story: Explanation) -> list[RenderableType]:
    incident, advice, told = story.incident, story.advice, Description(story)
    title = Text.assemble(level_of(incident), " ", (incident.rule, "bold"), " ")
    title += line(f"{subject(vars(incident))} ({incident.certainty})") + f"  {incident.incident_id}"
    parts: list[RenderableType] = [title, line(incident.summary), line(told.times, "dim"), ""]
    if replicas := told.replicas:
        rows = [(*map(line, each[:-1]), line(each.verdict, VERDICTS[each.verdict])) for each in replicas]
        parts.append(table(("capture", "replica", "sequences", "messages", "removed", ""), rows, right=(2, 3, 4)))
        parts += [line(told.replicas_note, "dim")] if told.replicas_note else []
    parts += [_labelled(label, text) for label, text in told.facts]
    if story.seconds:
        parts += _drawing(story.seconds, told)
    if consumers := told.consumers:
        more = [f"And {len(consumers) - MOST_CONSUMERS:,} more."] if len(consumers) > MOST_CONSUMERS else []
        parts += _listed("Consumers (delivered/acknowledged)", consumers[:MOST_CONSUMERS] + more)
    parts += _listed("Nearby", told.timeline)
    if advice.trust:
        parts.append(_labelled("Trust", advice.trust))
    parts += ["", line(told.repair_heading, "bold"), *map(_step, advice.repair)]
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


def _listed(label: str, texts: list[str]) -> list[RenderableType]:
    if len(texts) == 1:
        return [_labelled(label, texts[0])]
    return [_labelled(label, ""), *(indented(line(text)) for text in texts)]


def _drawing(seconds: Seconds, told: Description) -> list[RenderableType]:
    """A row of bars for each replica, and marks under the times at which one stood in the lost range."""
    low, high = min(look.last_seq for look in seconds.looks), max(look.last_seq for look in seconds.looks)
    grid, marks, outages = Table.grid(padding=(0, 0, 0, 2), pad_edge=True), [" "] * COLUMNS, told.outages(seconds)
    for width in (None, COLUMNS, None):
        grid.add_column(min_width=width, no_wrap=bool(width), overflow="fold")
    for server in sorted({look.server for look in seconds.looks}):
        bars = Text()
        for column, tip in enumerate(_columns(seconds, server)):
            if isinstance(tip, str):
                bars.append(tip, "dim")
                continue
            is_lost = seconds.lost is not None and seconds.lost[0] <= tip <= seconds.lost[1]
            marks[column] = "^" if is_lost else marks[column]
            bars.append(BARS[(tip - low) * len(BARS) // (high - low + 1)], "red" if is_lost else "")
        grid.add_row(line(server), bars, line(outages.get(server, "")))
    if seconds.lost:
        grid.add_row("", Text("".join(marks), "red"), line(seconds.lost_in_words))
    span = f"from {told.clock(seconds.looks[0].at)} to {told.clock(seconds.looks[-1].at)}"
    return [_labelled("Watched", f"last sequences {span}, between {low:,} and {high:,}; dots are an outage"), grid]


def _columns(seconds: Seconds, server: str) -> list[int | str]:
    """Its last sequence in each column, or the character that stands in for one."""
    start, end = seconds.looks[0].at, seconds.looks[-1].at

    def column(at: datetime) -> int:
        return round((at - start) / (end - start) * (COLUMNS - 1))

    looks = [look for look in seconds.looks if look.server == server]
    cells: list[int | str] = [" "] * COLUMNS
    for look in looks:
        for place in range(column(look.at), column(looks[-1].at) + 1):
            cells[place] = look.last_seq
    for outage in (each for each in seconds.outages if each.before.server == server):
        down, back = column(outage.before.at), column(outage.after.at)
        for place in range(down + 1, back) or [back]:
            cells[place] = OUTAGE
    return cells
