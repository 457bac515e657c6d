"""The commands for after an incident: `export` and `resend`."""

import logging
import sys
from pathlib import Path
from typing import Annotated

import typer

from acklake.cli import options
from acklake.cli.evidence import warn_of_rejects
from acklake.cli.incidents import Incident
from acklake.cli.options import Config, Format, FormatOption, Lake
from acklake.text.words import counted, plain

log = logging.getLogger(__name__)


def export(
    incident: Incident,
    out: Annotated[Path | None, typer.Option(help="The zip file to make. Default: incident-ID.zip.")] = None,
    mask: Annotated[bool, typer.Option("--mask", help="Replace every name, for a public bug report.")] = False,
    lake: Lake = None,
    config: Config = None,
    output: FormatOption = Format.TEXT,
) -> None:
    """Write an incident's captures, timeline and chart as one archive, which `check` and `import` read."""
    from acklake.pipeline.postmortem import export as step

    written = step.export(options.settings(config, lake=lake), incident, out, mask=mask)
    if output is Format.JSON:
        options.print_json(written)
        return
    names = "Names are masked; times and counts are not." if mask else "It names every stream of the cluster."
    print(plain(f"Wrote {written.file}, with {counted(written.captures, 'capture')}. {names}"))


def resend(
    incident: Incident,
    ledgers: Annotated[list[Path], typer.Argument(metavar="LEDGER...", help="The publishers' records of their acks.")],
    lake: Lake = None,
    config: Config = None,
    output: FormatOption = Format.TEXT,
) -> None:
    """Print the ledger's lines that were lost, each marked with whether a consumer may have processed it."""
    from acklake.pipeline.postmortem.resend import resend_list

    found = resend_list(options.settings(config, lake=lake), incident, ledgers)
    if output is Format.JSON:
        options.print_json(found.lines)
    else:
        as_shown = plain if sys.stdout.isatty() else str  # a script must get the line as it was
        for line in found.lines:
            print(line.fate, line.consumed, as_shown(line.text), sep="\t")
    warn_of_rejects([reject.model_dump() for reject in found.rejects])
    for note in found.notes:
        log.info("%s", note)
