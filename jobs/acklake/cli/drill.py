"""The command that breaks a throwaway cluster."""

import logging
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from acklake.cli import options
from acklake.cli.options import Config, Format, FormatOption, Lake
from acklake.errors import AcklakeError

if TYPE_CHECKING:
    from acklake.pipeline.drill import Drilled
    from acklake.settings.operations import Drills

log = logging.getLogger(__name__)

SCENARIOS_HELP = (
    "Controls: none, kill, pause, partition, rolling-restart. As root: power-cut, power-cut-one. Damage: bit-flip, "
    "truncate, corrupt-snapshot, wipe-replica, consumer-ahead. Or all."
)


def drill(
    scenarios: Annotated[list[str], typer.Argument(metavar="SCENARIO...", help=SCENARIOS_HELP)],
    server: Annotated[
        list[str] | None, typer.Option(metavar="BINARY", help="A nats-server to run; repeatable. Default: PATH's.")
    ] = None,
    sync_interval: Annotated[
        list[str] | None, typer.Option(metavar="VALUE", help="default, always, or such as 10s; repeatable.")
    ] = None,
    nodes: Annotated[int | None, typer.Option(metavar="3|5", help="Default: 3.")] = None,
    seed: Annotated[int | None, typer.Option(help="Chooses the victims and the damage. Default: a new one.")] = None,
    duration: Annotated[str | None, typer.Option(help="How long to write before the fault. Default: 6s.")] = None,
    at_once: Annotated[int | None, typer.Option(help="How many drills run at the same time. Default: 1.")] = None,
    keep: Annotated[Path | None, typer.Option(help="A folder for each recording and its servers' logs.")] = None,
    lake: Lake = None,
    config: Config = None,
    output: FormatOption = Format.TEXT,
) -> None:
    """Break a throwaway cluster on this machine, and add its history and snapshots to the lake."""
    if "SUDO_UID" in os.environ:
        sys.dont_write_bytecode = True  # or root would own the caches of the user's install
    from acklake.pipeline import drill as step

    settings = options.settings(config, lake=lake)
    flags = {
        "scenarios": ("SCENARIO", scenarios),
        "servers": ("--server", server),
        "sync_intervals": ("--sync-interval", sync_interval),
        "nodes": ("--nodes", nodes),
        "seed": ("--seed", seed),
        "duration_s": ("--duration", options.duration(duration, "--duration").total_seconds() if duration else None),
        "at_once": ("--at-once", at_once),
    }
    outcome = step.drill(settings, _with_flags(settings.drills, flags), keep)
    if output is Format.JSON:
        options.print_json([vars(each.details) | {"run_id": each.run_id} for each in outcome.drilled])
    elif outcome.drilled:
        _print_drills(outcome.drilled)
    for failure in outcome.failures[:-1]:
        log.error("acklake: %s", failure)
    if outcome.failures:
        raise AcklakeError(outcome.failures[-1])


def _with_flags(configured: "Drills", flags: dict[str, tuple[str, Any]]) -> "Drills":
    from pydantic import ValidationError

    given = {name: value for name, (_, value) in flags.items() if value is not None}
    try:
        return configured.model_validate(configured.model_dump() | given)
    except ValidationError as error:
        first = error.errors()[0]
        problem = first["msg"].removeprefix("Value error, ").replace("Input", "it")
        raise AcklakeError(f"{flags[str(first['loc'][0])][0]} cannot be {first['input']}: {problem}.") from None


def _print_drills(drilled: list["Drilled"]) -> None:
    from acklake.text.words import counted, plain

    for each in drilled:
        facts = [counted(each.details.acknowledged_count, "ack"), counted(each.snapshots, "snapshot")]
        print(plain(f"{each.details.test_name}: {'; '.join([', '.join(facts), *each.details.notes])}"))
    print(f"Added {counted(len(drilled), 'drill')}. `acklake run` judges what is new.")
