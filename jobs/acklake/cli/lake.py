"""The commands that fill and read the lake."""

import importlib.util
import logging
import os
import shlex
import shutil
import sys
from dataclasses import replace
from decimal import Decimal
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from acklake.cli import options
from acklake.cli.options import Config, Format, FormatOption, Lake, Suites

if TYPE_CHECKING:
    from acklake.lake.raw import Manifest
    from acklake.status.overview import Overview

log = logging.getLogger(__name__)


class Level(StrEnum):
    WARNING = "warning"
    CRITICAL = "critical"


FailOn = Annotated[
    Level | None,
    typer.Option(help="Exit as `check` does if the verdict is this bad, or is unknown. Imported fault tests count."),
]


def demo(output: FormatOption = Format.TEXT) -> None:
    """Run the whole pipeline on bundled recordings of real servers, into ./acklake-demo."""
    from acklake.pipeline import demo as step
    from acklake.pipeline import publish, results

    settings = step.demo(options.settings(None))
    state = results.overview(settings)
    page = publish.write_report(settings, step.FOLDER / "report.html")
    # Nobody can watch a recording, so that is not asked for.
    _print_overview(replace(state, watching={}), output, report=page, lake=settings.lake)
    if output is Format.TEXT:
        print(f"\nThe faults above were injected on purpose. The report is {page}")
        _print_next_steps(state, settings.lake, step.WATCHED)


def run(
    fail_on: FailOn = None,
    suites: Suites = None,
    lake: Lake = None,
    config: Config = None,
    output: FormatOption = Format.TEXT,
) -> None:
    """Normalize, apply the rules and run the suites, for all that is new, then alert. Exit 0 whatever it finds."""
    from acklake.pipeline import notify, results
    from acklake.pipeline import run as step

    settings = options.settings(config, lake=lake, suites=suites)
    ingested = step.run(settings)
    _log_ingested(ingested)
    notify.after_run(settings)
    state = results.overview(settings)
    _print_overview(state, output, ingested=len(ingested))
    _gate(state, fail_on)


def rebuild(
    force: Annotated[bool, typer.Option("--force", help="Give up what is known of captures that are gone.")] = False,
    suites: Suites = None,
    lake: Lake = None,
    config: Config = None,
    output: FormatOption = Format.TEXT,
) -> None:
    """Make every table again from the raw captures."""
    from acklake.pipeline import results
    from acklake.pipeline import run as step

    settings = options.settings(config, lake=lake, suites=suites)
    ingested = step.rebuild(settings, force=force)
    _log_ingested(ingested)
    _print_overview(results.overview(settings), output, ingested=len(ingested))


def status(
    fail_on: FailOn = None, lake: Lake = None, config: Config = None, output: FormatOption = Format.TEXT
) -> None:
    """Print the verdict, the open incidents, and the figures of the report's period."""
    from acklake.pipeline import results

    state = results.overview(options.settings(config, lake=lake))
    _print_overview(state, output, with_figures=bool(state.verdict.clusters))
    _gate(state, fail_on)


def sql(
    query: Annotated[str, typer.Argument(help="One read-only statement in DuckDB's SQL. Try 'show tables'.")],
    lake: Lake = None,
    config: Config = None,
    output: FormatOption = Format.TEXT,
) -> None:
    """Query the tables and views."""
    from acklake.pipeline import results
    from acklake.report import terminal

    names, rows = results.query(options.settings(config, lake=lake), query)
    if output is Format.JSON:
        # A join can give two columns one name, and an object would keep only the last.
        keys = [name if name not in names[:index] else f"{name}_{index + 1}" for index, name in enumerate(names)]
        # A decimal would be written as a string.
        values = ([float(value) if isinstance(value, Decimal) else value for value in row] for row in rows)
        options.print_json([dict(zip(keys, row, strict=True)) for row in values])
    else:
        terminal.show(terminal.table(names, rows))


def _print_next_steps(state: "Overview", lake: str, watched: str) -> None:
    # After `make demo` the command is not on PATH, and the dashboard's extra is not installed.
    beside_python = os.path.relpath(Path(sys.executable).with_name("acklake"))
    program = "acklake" if shutil.which("acklake") else shlex.quote(beside_python)
    for loss in (each for each in state.open if each.cluster == watched and each.rule == "sequence_regression"):
        print(f"In {watched}, new writes hid the loss within seconds. Only `acklake watch` saw it.")
        print(f"\nSee those seconds:   {program} explain {loss.incident_id} --lake {lake}")
    if importlib.util.find_spec("streamlit") is None:
        print("Add the dashboard:   make dev (in a checkout), or install acklake[dashboard]")
    print(f"Open the dashboard:  {program} dashboard --lake {lake}")


def _log_ingested(manifests: list["Manifest"]) -> None:
    log.info(f"Captures added to the tables: {len(manifests)}" if manifests else "Nothing is new")
    if rejected := sum(bool(manifest.rejects) for manifest in manifests):
        log.warning("Captures with input that could not be read: %s. See acklake sql 'from rejects'", rejected)


def _print_overview(state: "Overview", output: Format, *, with_figures: bool = False, **more: Any) -> None:
    from acklake.report import terminal

    verdict = state.verdict
    if output is Format.JSON:
        parts: dict[str, Any] = {"verdict": verdict.level, "clusters": verdict.clusters, "doubts": verdict.doubts}
        parts |= {"fault_runs": verdict.fault_runs, "drills": verdict.drills, "incidents": state.open}
        parts |= {"unverified": verdict.unverified, "failed_expectations": verdict.failed_expectations}
        parts |= {"figures": state.standing.figures} if with_figures else {}
        options.print_json(parts | {"watching": [*state.watching.values()]} | more)
        return
    terminal.show(
        *terminal.verdict_lines(verdict, verdict.level, state.open),
        *terminal.problem_lines(state.open, with_ids=True),
        *(terminal.figure_lines(state.standing) if with_figures else ()),
        *terminal.cluster_table(state.standing, state.watching),
        *terminal.run_table(state.runs),
        *terminal.drill_table(state.drills, state.proofs),
    )


def _gate(state: "Overview", fail_on: Level | None) -> None:
    from acklake.status.verdict import EXIT_CODES

    level = state.verdict.gate
    if fail_on and level in (fail_on, "critical", "unknown"):
        raise typer.Exit(EXIT_CODES[level])
