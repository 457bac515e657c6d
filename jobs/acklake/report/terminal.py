"""Results as text for a terminal. Names are other people's text, so nothing is read as markup."""

from collections.abc import Iterable, Sequence
from typing import Any

from rich import box
from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from acklake.lake.reader import Row
from acklake.status.figures.fault_runs import why_invalid
from acklake.status.headline import headline, remarks, tone_of
from acklake.status.labels import cell_text, duration
from acklake.status.records import Finding, Incident
from acklake.status.standing import Standing
from acklake.status.unverified import unverified_lines
from acklake.status.verdict import Verdict
from acklake.status.watching import Watching, unwatched_lines
from acklake.text.words import UNKNOWN, counted, moment, number, plain, subject

STYLES = {
    "ok": "bold green",
    "warning": "bold yellow",
    "critical": "bold red",
    "unknown": "bold magenta",
    "info": "dim",
}
MOST_LISTED = 40
MOST_DRILLS = 12


def show(*parts: RenderableType) -> None:
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 100_000  # a pipe's reader wants whole lines
    for part in parts:
        console.print(part, soft_wrap=isinstance(part, Text) and bool(part.no_wrap))


def line(text: Any, style: str = "") -> Text:
    return Text(plain(text), style)


def level(name: str) -> Text:
    return Text(name.upper(), STYLES[name])


def level_of(problem: Incident | Finding) -> Text:
    """What the suites make of it, or else its own severity."""
    return level((problem.level if isinstance(problem, Incident) else None) or problem.severity)


def indented(text: Text) -> RenderableType:
    return Padding(text, (0, 0, 0, 2), expand=False)


def table(headers: Sequence[str], rows: Iterable[Sequence[Any]], right: Iterable[int] = ()) -> Table:
    grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for index, header in enumerate(headers):
        grid.add_column(line(header), justify="right" if index in set(right) else "left", overflow="fold")
    for row in rows:
        grid.add_row(
            *(cell if isinstance(cell, Text) else line("" if cell is None else cell_text(cell)) for cell in row)
        )
    return grid


def verdict_lines(verdict: Verdict, overall: str, problems: Sequence[Incident | Finding]) -> list[RenderableType]:
    """The verdict first, in the one line that a pager or Nagios keeps."""
    labels = [problem.label for problem in problems]
    word = Text(overall.upper(), STYLES[tone_of(overall, labels)])
    parts: list[RenderableType] = [Text.assemble(word, ": ", headline(verdict, labels))]
    parts += map(line, remarks(verdict))
    if verdict.fault_runs:
        parts.append(Text.assemble("The fault tests that were added last: ", level(verdict.fault_runs)))
    if verdict.drills:
        parts.append(Text.assemble("The drills that were added last: ", level(verdict.drills)))
    return parts + [line(text, "yellow") for text in unverified_lines(verdict.unverified)]


def problem_lines(problems: Sequence[Incident | Finding], *, with_ids: bool) -> list[RenderableType]:
    """Findings or incidents, and then the standing risks."""
    risks = _listed([problem for problem in problems if problem.is_standing], with_ids)
    events = _listed([problem for problem in problems if not problem.is_standing], with_ids)
    heading = line("Standing risks, which come from the set-up:", "bold")
    return (["", *events] if events else []) + (["", heading, *risks] if risks else [])


def _listed(problems: Sequence[Incident | Finding], with_ids: bool) -> list[RenderableType]:
    parts: list[RenderableType] = []
    for problem in problems[:MOST_LISTED]:
        notes = ["suspected"] if problem.certainty == "suspected" and problem.severity != "info" else []
        notes += ["mended since"] if problem.resolved_at else []
        if isinstance(problem, Incident) and not problem.level:
            notes += [problem.label]
        elif isinstance(problem, Incident) and problem.waits_for_report and problem.level != "critical":
            notes += ["sends no alert"]
        title = Text.assemble(level_of(problem), " ", (problem.rule, "bold"), " ", line(subject(vars(problem))))
        title.append(f" ({', '.join(notes)})" if notes else "")
        title.append(f"  {problem.incident_id}" if with_ids else "", "cyan")
        parts += [title, indented(line(" ".join(filter(None, (problem.summary, problem.extent)))))]
        notes = [problem.next_step or "", *(problem.decisions if isinstance(problem, Incident) else ())]
        parts += [indented(line(note, "dim")) for note in notes if note]
    if len(problems) > MOST_LISTED:
        parts.append(line(f"... and {len(problems) - MOST_LISTED:,} more. --format json lists them all."))
    return parts


def figure_lines(standing: Standing) -> list[RenderableType]:
    tiles = [Text.assemble((tile.value, STYLES[tile.level]), " ", tile.label) for tile in standing.tiles]
    return ["", line(f"In {standing.covers}:"), *map(indented, tiles)]


def cluster_table(standing: Standing, watching: dict[str, Watching]) -> list[RenderableType]:
    rows = [
        (each.name, Text(each.label.upper(), STYLES[each.tone]))
        + (f"{each.verdict.answered} of {each.verdict.servers}", moment(each.verdict.captured_at))
        + ((watch.pace, duration(watch.unwatched_s)) if (watch := watching.get(each.name)) else (UNKNOWN, UNKNOWN))
        for each in standing.clusters
    ]
    headers = ("cluster", "verdict", "servers seen", "as of", "watched", "unwatched in 24 h")
    notes = [line(text, "yellow") for text in unwatched_lines(standing.verdict, watching)]
    return ["", table(headers, rows), *notes] if rows else []


def server_table(servers: Sequence[Row]) -> list[RenderableType]:
    rows = [
        (row["server"], row["version"], "answered" if row["answered"] else line(f"silent: {row['error']}", "yellow"))
        for row in servers
    ]
    return ["", table(("server", "version", "state"), rows)] if rows else []


def silence_table(silences: Sequence[Row]) -> Table:
    columns = ("silence_id", "cluster", "account", "stream", "rule", "reason")
    rows = [
        (
            *(row[name] for name in columns),
            ", ".join(row.get("servers") or "*"),
            moment(row["starts_at"]) if row.get("starts_at") else "at once",
            moment(row["expires_at"]),
            row.get("created_by"),
        )
        for row in silences
    ]
    return table((*columns, "servers", "from", "until", "by"), rows)


def run_table(runs: Sequence[Row]) -> list[RenderableType]:
    results = {True: line("valid", "green"), False: line("invalid", "red"), None: line("not judged")}
    counts = ("acknowledged_count", "lost_count", "diverged_count")
    rows = [(row["test_name"], results[row["valid"]], *(number(row[name]) for name in counts)) for row in runs]
    notes = [line(f"{row['test_name']} is invalid: {why}") for row in runs if (why := why_invalid(row))]
    notes += [
        line(f"{row['test_name']} disagrees with its results.edn: {'; '.join(row['disagreements'])}")
        for row in runs
        if row["disagreements"]
    ]
    return ["", table(("fault test", "result", "acks", "lost", "diverged"), rows, (2, 3, 4)), *notes] if rows else []


def drill_table(drills: Sequence[Row], proofs: Sequence[Row]) -> list[RenderableType]:
    """The newest drills, and whether the exposure figure held in the power cuts."""
    if not drills:
        return []
    counts = ("acknowledged_count", "lost_count", "lost_in_sync_window_count", "diverged_count")
    rows = [
        (
            *(row["scenario"], row["nats_version"], row["sync_interval"]),
            line(row["outcome"], {"intact": "green", "lost": "red", "diverged": "red"}.get(row["outcome"], "yellow")),
            *(number(row[name]) for name in counts),
            _by_snapshots(row),
        )
        for row in drills[:MOST_DRILLS]
    ]
    headers = ("drill", "version", "sync", "result", "acks", "lost", "unsynced", "diverged", "snapshots")
    parts: list[RenderableType] = ["", table(headers, rows, (4, 5, 6, 7))]
    parts += [
        line(f"{row['scenario']} on {row['nats_version']}: {'; '.join(row['notes'])}")
        for row in drills[:MOST_DRILLS]
        if row["notes"]
    ]
    if len(drills) > MOST_DRILLS:
        parts.append(line(f"... and {len(drills) - MOST_DRILLS:,} more. acklake sql 'from drill_results' lists all."))
    if any(row["lost_in_sync_window_count"] for row in drills[:MOST_DRILLS]):
        parts.append(line("Unsynced: lost acks that lay inside the fsync window when the power was cut."))
    if held := [row["bound_holds"] for row in proofs if row["bound_holds"] is not None]:
        tally = f"{sum(held):,} of {counted(len(held), 'power cut')}"
        text = f"The exposure bound covered the loss in {tally}. See acklake sql 'from exposure_proof'."
        parts.append(line(text, "" if all(held) else "red"))
    return parts


def _by_snapshots(drill: Row) -> str:
    if drill["outcome"] == "intact":
        return "alarmed" if drill["caught_by"] else "quiet"
    return "caught" if drill["caught_by"] else "missed"
