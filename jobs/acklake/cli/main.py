"""The `acklake` command."""

import atexit
import io
import logging
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import Annotated

import typer

from acklake.cli import (
    backfill,
    drill,
    evidence,
    forget,
    incidents,
    lake,
    operations,
    postmortem,
    publishing,
    serve,
    watch,
)
from acklake.cli.log import StandardError
from acklake.errors import AcklakeError

log = logging.getLogger("acklake")

# Nagios reads 1 and 2 as verdicts, so every failure of our own is 3: unknown.
FAILED = 3
INTERRUPTED = 130

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, no_args_is_help=True)
for command in (
    *(lake.demo, evidence.check, serve.serve, watch.watch, evidence.collect, evidence.import_, backfill.backfill),
    *(lake.run, lake.status, lake.sql),
    *(publishing.report, publishing.dashboard, publishing.metrics, publishing.catalog),
    *(incidents.explain, incidents.resolve, incidents.accept, incidents.silence),
    *(postmortem.resend, postmortem.export),
    *(forget.forget, lake.rebuild, drill.drill),
    *(operations.sweep, operations.maintain, operations.doctor),
):
    app.command(command.__name__.rstrip("_"))(command)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"acklake {version('acklake')}")
        raise typer.Exit


@app.callback()
def _common(
    verbose: Annotated[bool, typer.Option("--verbose", help="Show the tracebacks of failures.")] = False,
    version: Annotated[bool, typer.Option("--version", callback=_print_version, is_eager=True)] = False,
) -> None:
    """The durability record for NATS JetStream: lost acks, replicas that differ, and what a power cut would cost."""
    log.setLevel(logging.DEBUG if verbose else logging.INFO)


def execute(arguments: Sequence[str]) -> int:
    """Run a command line and return its exit code."""
    variables = [value for name, value in os.environ.items() if name.startswith(("NATS_", "AWS_ENDPOINT_URL"))]
    log.handlers, log.propagate = [StandardError([*arguments, *variables])], False
    try:
        return int(app(list(arguments), prog_name="acklake", standalone_mode=False) or 0)
    except typer.TyperException as error:
        if message := " ".join(error.format_message().split()):
            log.error("acklake: %s See acklake --help.", message)
    except AcklakeError as error:
        log.error("acklake: %s", error)
    except (KeyboardInterrupt, typer.Abort):
        return INTERRUPTED
    except Exception as error:
        log.debug("Unexpected failure", exc_info=True)
        cause = f"{type(error).__name__}: {next(iter(str(error).splitlines()), '')}"
        log.error("acklake: failed unexpectedly (%s). `acklake --verbose ...` shows where.", cause)
    return FAILED


def main() -> None:
    # Names can hold any character, whatever the locale.
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="replace")
    code = execute(sys.argv[1:])
    with suppress(BrokenPipeError):
        sys.stdout.flush()
    # Arrow's reader threads can hang or abort while the interpreter shuts down, so only the exit handlers run.
    atexit._run_exitfuncs()
    os._exit(code)
