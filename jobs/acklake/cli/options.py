"""Options and output that the commands share. Steps are imported inside commands, so that `--help` answers at once."""

import sys
from datetime import timedelta
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from acklake.errors import AcklakeError
from acklake.text.quantities import parse_typed_duration

if TYPE_CHECKING:
    from acklake.settings import Settings


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"


FormatOption = Annotated[Format, typer.Option("--format", help="With json, nothing else goes to standard output.")]
Lake = Annotated[str | None, typer.Option(help="A folder, or s3://bucket/prefix. Default: ./lake.")]
Config = Annotated[Path | None, typer.Option(help="The settings file. Default: ./acklake.toml.")]
Suites = Annotated[Path | None, typer.Option(help="A folder of suites that replace or add to acklake's own.")]
ClusterName = Annotated[str | None, typer.Option("--cluster", help="The cluster's name, in place of its own.")]
Timezone = Annotated[str | None, typer.Option(help="That of the times in server logs, such as UTC or Europe/Berlin.")]

LONGEST_NS = 1000 * 365 * 86400 * 10**9  # dates end with the year 9999


def settings(config: Path | None, **flags: Any) -> "Settings":
    from acklake.settings import load_settings

    return load_settings(config, **flags)


def lake_flags(lake: str | None, config: Path | None) -> str:
    """What a printed command needs to reach the same lake, from any folder."""
    from acklake.status.shell import as_argument

    location = lake and (lake if "://" in lake else str(Path(lake).expanduser().absolute()))
    given = {"--lake": location, "--config": config and str(config.absolute())}
    return "".join(f" {flag} {as_argument(value)}" for flag, value in given.items() if value)


def duration(text: str, flag: str) -> timedelta:
    """Such as 90s, 1h30m or 7d. A bare number is seconds."""
    nanoseconds = parse_typed_duration(text)
    if nanoseconds is None or nanoseconds > LONGEST_NS:
        raise AcklakeError(f"{flag} {text} is not a duration. Write it like 30s, 2h or 7d.")
    return timedelta(microseconds=nanoseconds / 1000)


def print_json(value: Any) -> None:
    from pydantic_core import to_json

    sys.stdout.write(to_json(value, indent=2, inf_nan_mode="null", bytes_mode="base64", fallback=str).decode() + "\n")
