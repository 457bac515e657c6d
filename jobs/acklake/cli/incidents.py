"""The commands about incidents: `explain`, `resolve` and `silence`."""

from datetime import UTC, datetime
from typing import Annotated

import typer

from acklake.cli import options
from acklake.cli.options import Config, Format, FormatOption, Lake
from acklake.errors import AcklakeError

Incident = Annotated[str, typer.Argument(help="An incident's id, or the start of it.")]
Pattern = Annotated[str, typer.Option(help="* stands for any text.")]


def explain(incident: Incident, lake: Lake = None, config: Config = None, output: FormatOption = Format.TEXT) -> None:
    """Show an incident on one screen: the replicas, which to trust, and how to repair it."""
    from acklake.pipeline import incidents
    from acklake.report import terminal
    from acklake.report.explanation_text import explanation_lines

    story = incidents.explain(options.settings(config, lake=lake), incident)
    if output is Format.JSON:
        options.print_json(story)
    else:
        terminal.show(*explanation_lines(story))


def resolve(
    incident: Incident,
    note: Annotated[str, typer.Option(help="What was found and done.")],
    lake: Lake = None,
    config: Config = None,
    output: FormatOption = Format.TEXT,
) -> None:
    """Close a loss, which no later capture can."""
    from acklake.pipeline import incidents

    closed = incidents.resolve(options.settings(config, lake=lake), incident, note)
    if output is Format.JSON:
        options.print_json(closed)
    else:
        again = "the loss grows" if closed["is_loss"] else "a later capture still shows it"
        print(f"Resolved {closed['incident_id']}. It opens again if {again}.")


def silence(
    cluster: Pattern = "*",
    account: Pattern = "*",
    stream: Pattern = "*",
    rule: Pattern = "*",
    reason: Annotated[str, typer.Option(help="Why. Required.")] = "",
    expires: Annotated[
        str | None,
        typer.Option("--expires", "--for", "--until", help="Such as 4h, 7d or 2030-01-31T12:00 (UTC). Required."),
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Take names that the lake has not seen yet.")] = False,
    list_: Annotated[bool, typer.Option("--list", help="Show the silences in force.")] = False,
    end: Annotated[str | None, typer.Option(metavar="SILENCE", help="End a silence now.")] = None,
    lake: Lake = None,
    config: Config = None,
    output: FormatOption = Format.TEXT,
) -> None:
    """Keep matching incidents out of the verdict for a time. Their findings are still recorded."""
    from acklake.pipeline import incidents
    from acklake.report import terminal
    from acklake.text import words

    settings = options.settings(config, lake=lake)
    if list_:
        entries = incidents.silences(settings)
    elif end:
        entries = [incidents.end_silence(settings, end)]
    else:
        patterns = {"cluster": cluster, "account": account, "stream": stream, "rule": rule}
        entries = [incidents.silence(settings, **patterns, reason=reason, expires_at=_expiry(expires), force=force)]
    if output is Format.JSON:
        options.print_json(entries)
        return
    columns = ("silence_id", "cluster", "account", "stream", "rule", "reason")
    rows = [(*(entry[name] for name in columns), words.moment(entry["expires_at"])) for entry in entries]
    terminal.show(terminal.table((*columns, "until"), rows))


def _expiry(text: str | None) -> datetime:
    if not text:
        raise AcklakeError("A silence needs an expiry. Give one with --expires, such as 4h or 7d.")
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        return datetime.now(UTC) + options.duration(text, "--expires")
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
