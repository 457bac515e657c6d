"""The commands about incidents: `explain`, `resolve`, `accept` and `silence`."""

import getpass
import os
from datetime import UTC, datetime
from typing import Annotated

import typer

from acklake.cli import options
from acklake.cli.options import Config, Format, FormatOption, Lake
from acklake.errors import AcklakeError

Incident = Annotated[str, typer.Argument(help="An incident's id, or the start of it.")]
Pattern = Annotated[str, typer.Option(help="* stands for any text.")]
By = Annotated[str | None, typer.Option("--by", metavar="NAME", help="Who decided it. Default: your login name.")]


def explain(incident: Incident, lake: Lake = None, config: Config = None, output: FormatOption = Format.TEXT) -> None:
    """Show an incident on one screen: the replicas, which to trust, and how to repair it."""
    from acklake.pipeline import incidents
    from acklake.report import terminal
    from acklake.report.explanation_text import explanation_lines

    story = incidents.explain(options.settings(config, lake=lake), incident, options.lake_flags(lake, config))
    if output is Format.JSON:
        options.print_json(story)
    else:
        terminal.show(*explanation_lines(story))


def resolve(
    incident: Incident,
    note: Annotated[str, typer.Option(help="What was found and done.")],
    not_a_loss: Annotated[
        bool, typer.Option("--not-a-loss", help="Take it out of the loss figures. It stays in the record.")
    ] = False,
    by: By = None,
    lake: Lake = None,
    config: Config = None,
    output: FormatOption = Format.TEXT,
) -> None:
    """Close a loss, which no later capture can."""
    from acklake.pipeline import incidents

    settings = options.settings(config, lake=lake)
    closed = incidents.resolve(settings, incident, note, _author(by), not_a_loss=not_a_loss)
    if output is Format.JSON:
        options.print_json(closed)
    else:
        again = "the loss grows" if closed["is_loss"] else "a later capture still shows it"
        print(f"Resolved {closed['incident_id']}{' as not a loss' * not_a_loss}. It opens again if {again}.")


def accept(
    incident: Incident,
    reason: Annotated[str, typer.Option(help="Why. Required.")] = "",
    up_to: Annotated[
        int | None, typer.Option(min=0, max=10**18, help="The messages at risk, or the known bugs, to accept at most.")
    ] = None,
    undo: Annotated[bool, typer.Option("--undo", help="Let it count again.")] = False,
    by: By = None,
    lake: Lake = None,
    config: Config = None,
    output: FormatOption = Format.TEXT,
) -> None:
    """Take a standing risk out of the verdict, until it grows."""
    from acklake.pipeline import incidents

    settings = options.settings(config, lake=lake)
    if undo:
        risk = incidents.end_acceptance(settings, incident)
    else:
        risk = incidents.accept(settings, incident, reason, _author(by), up_to)
    if output is Format.JSON:
        options.print_json(risk)
    elif undo:
        print(f"{risk.incident_id} counts again.")
    else:
        print(f"Accepted {risk.incident_id}. It counts again above {risk.risk_text(risk.accepted_up_to)}.")


def silence(
    cluster: Pattern = "*",
    account: Pattern = "*",
    stream: Pattern = "*",
    rule: Pattern = "*",
    server: Annotated[
        list[str] | None, typer.Option(help="Mute only what names no other server. It can be given more than once.")
    ] = None,
    reason: Annotated[str, typer.Option(help="Why. Required.")] = "",
    expires: Annotated[
        str | None,
        typer.Option("--expires", "--for", "--until", help="Such as 4h, 7d or 2030-01-31T12:00 (UTC). Required."),
    ] = None,
    start: Annotated[
        str | None, typer.Option(help="A time, or how long from now. A duration in --expires counts from it.")
    ] = None,
    by: By = None,
    force: Annotated[bool, typer.Option("--force", help="Take names that the lake has not seen yet.")] = False,
    list_: Annotated[bool, typer.Option("--list", help="Show the silences in force or to come.")] = False,
    end: Annotated[str | None, typer.Option(metavar="SILENCE", help="End a silence now.")] = None,
    lake: Lake = None,
    config: Config = None,
    output: FormatOption = Format.TEXT,
) -> None:
    """Keep matching incidents out of the verdict for a time. Their findings are still recorded."""
    from acklake.pipeline import silences
    from acklake.report import terminal

    settings = options.settings(config, lake=lake)
    if list_:
        entries = silences.silences(settings)
    elif end:
        entries = [silences.end_silence(settings, end, _author(by))]
    elif not expires:
        raise AcklakeError("A silence needs an expiry. Give one with --expires, such as 4h or 7d.")
    else:
        starts_at = _moment(start, "--start", datetime.now(UTC)) if start else None
        entries = [
            silences.silence(
                settings,
                cluster=cluster,
                account=account,
                stream=stream,
                rule=rule,
                servers=server or (),
                reason=reason,
                starts_at=starts_at,
                expires_at=_moment(expires, "--expires", starts_at or datetime.now(UTC)),
                by=_author(by),
                force=force,
            )
        ]
    if output is Format.JSON:
        options.print_json(entries)
    else:
        terminal.show(terminal.silence_table(entries))


def _moment(text: str, flag: str, since: datetime) -> datetime:
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        return since + options.duration(text, flag)
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def _author(given: str | None) -> str:
    try:
        return given or getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return f"user {os.getuid()}"
