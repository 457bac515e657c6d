"""The commands that keep a deployment going."""

from dataclasses import asdict
from typing import Annotated

import typer

from acklake.cli import options
from acklake.cli.options import Config, Format, FormatOption, Lake, Timezone
from acklake.errors import AcklakeError


def sweep(
    sources: Annotated[
        list[str] | None, typer.Argument(metavar="[FOLDER or s3://PREFIX]...", help="Default: sweep.sources.")
    ] = None,
    timezone: Timezone = None,
    lake: Lake = None,
    config: Config = None,
    output: FormatOption = Format.TEXT,
) -> None:
    """Add the fault-test runs and the server logs that are new in some folders or S3 prefixes."""
    from acklake.cli.evidence import print_landed
    from acklake.pipeline import sweep as step

    settings = options.settings(config, lake=lake)
    if not (sources := sources or settings.sweep.sources):
        raise AcklakeError("There is nothing to sweep. Give a folder or s3://bucket/prefix, or set sweep.sources.")
    landed, failures = [], []
    for source in sources:
        try:
            landed += step.sweep(settings, source, timezone)
        except AcklakeError as error:
            failures.append(error)
    if len(failures) < len(sources):
        print_landed(landed, output)
    if failures:
        raise AcklakeError(" ".join(dict.fromkeys(map(str, failures))))


def maintain(
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Count what would expire, and change nothing.")] = False,
    lake: Lake = None,
    config: Config = None,
    output: FormatOption = Format.TEXT,
) -> None:
    """Apply the retention that is set, merge small files, and delete those that no table uses."""
    from acklake.pipeline import maintain as step
    from acklake.text.words import counted

    done = step.maintain(options.settings(config, lake=lake), dry_run=dry_run)
    if output is Format.JSON:
        options.print_json(asdict(done))
        return
    expired = f"{counted(done.expired_captures, 'raw capture')} and {counted(done.expired_rows, 'row')}"
    tables = counted(done.compacted_tables, "table")
    if dry_run:
        print(f"Would remove {expired}, and compact {tables}.")
    else:
        print(f"Removed {expired}, compacted {tables}, and deleted {counted(done.vacuumed_files, 'unused file')}.")


def doctor(
    send_test: Annotated[bool, typer.Option("--send-test", help="Also send a test alert to each channel.")] = False,
    lake: Lake = None,
    config: Config = None,
    output: FormatOption = Format.TEXT,
) -> None:
    """Check Java, the jars, the lake, each cluster and the mail server. Exit 3 if anything is wrong."""
    from acklake.doctor.examination import examine
    from acklake.text.words import plain

    diagnoses = []
    for diagnosis in examine(options.settings(config, lake=lake), with_test_alerts=send_test):
        diagnoses.append(diagnosis)
        if output is Format.TEXT:
            print(plain(f"{'ok  ' if diagnosis.ok else 'FAIL'}  {diagnosis.subject}: {diagnosis.detail}"), flush=True)
    if output is Format.JSON:
        options.print_json([asdict(diagnosis) for diagnosis in diagnoses])
    if failed := [diagnosis.subject for diagnosis in diagnoses if not diagnosis.ok]:
        raise AcklakeError(f"Needs fixing: {', '.join(failed)}.")
