"""The commands that take evidence: `collect`, `import` and `check`."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from acklake.cli import options
from acklake.cli.flag_groups import connection_flags, run_flags, with_flags
from acklake.cli.options import ClusterName, Config, Format, FormatOption, Lake, Suites, Timezone
from acklake.errors import AcklakeError
from acklake.text.zones import parse_zone

if TYPE_CHECKING:
    from acklake.capture.histories.jepsen import RunOptions
    from acklake.pipeline.capture import Landed
    from acklake.settings import Cluster

log = logging.getLogger(__name__)

MOST_REJECTS_SHOWN = 10


@with_flags(connection=connection_flags)
def collect(
    clusters: Annotated[
        list[str] | None, typer.Argument(metavar="[CLUSTER or URL]...", help="Default: every configured cluster.")
    ] = None,
    cluster: ClusterName = None,
    lake: Lake = None,
    config: Config = None,
    output: FormatOption = Format.TEXT,
    *,
    connection: "Cluster",
) -> None:
    """Take one capture of each live cluster. Give the URLs of one cluster at a time."""
    from acklake.capture.clusters.attendance import attendance
    from acklake.pipeline import capture

    settings = options.settings(config, lake=lake)
    targets = capture.live_targets(settings, clusters or [], cluster, connection)
    landed = capture.collect_all(settings, targets)
    print_landed(landed, output)
    failures = []
    for item in landed:
        name, seen = item.manifest.cluster, attendance(item.servers)
        if not seen.answered:
            first = item.servers[0]
            failures.append(f"No server of {name} answered, which is recorded. {first.server}: {first.error}")
        elif seen.lacks_urls:
            failures.append(f"Only part of {name} was asked, which is recorded. {seen.absence}")
        elif seen.absence:
            log.warning("%s: %s", name, seen.absence)
        for server in item.servers:
            if server.error and seen.answered:
                log.warning(
                    "%s is recorded as %s: %s", server.server, "partial" if server.jsz else "silent", server.error
                )
        for account, reason in sorted({(r.account, r.reason) for r in item.readings if r.outcome == "failed"}):
            log.warning("A probe of the account %s failed: %s", account, reason)
    for failure in failures[1:]:
        log.warning("%s", failure)
    if failures:
        raise AcklakeError(failures[0])


@with_flags(run_options=run_flags)
def import_(
    paths: Annotated[list[Path], typer.Argument(metavar="PATH...", help="Files, folders, archives, or - for stdin.")],
    cluster: ClusterName = None,
    timezone: Timezone = None,
    lake: Lake = None,
    config: Config = None,
    output: FormatOption = Format.TEXT,
    *,
    run_options: "RunOptions",
) -> None:
    """Add saved evidence to the lake: monitoring replies, audits, pastes, logs, ledgers, Jepsen runs, exports."""
    from acklake.lake.withdrawn import is_set_aside
    from acklake.pipeline import capture

    landed = capture.import_files(
        options.settings(config, lake=lake), paths, cluster, run_options, parse_zone(timezone)
    )
    if not any(is_set_aside(item.manifest) for item in landed):
        capture.require_evidence([item.manifest for item in landed], paths)
    print_landed(landed, output)
    if any(item.manifest.kind == "ledger" and not item.manifest.cluster for item in landed):
        log.warning(
            "A ledger names no cluster, so it is judged alone. "
            "Give --cluster NAME to hold it against that cluster's snapshots and other ledgers."
        )
    warn_of_rejects([reject.model_dump() for item in landed for reject in item.manifest.rejects])


@with_flags(connection=connection_flags, run_options=run_flags)
def check(
    inputs: Annotated[
        list[str] | None, typer.Argument(metavar="INPUT...", help="URLs, configured clusters, files or folders.")
    ] = None,
    cluster: ClusterName = None,
    timezone: Timezone = None,
    rounds: Annotated[int, typer.Option(min=1, max=1000, help="How many captures to take of a live cluster.")] = 3,
    interval: Annotated[str, typer.Option(help="The time between them.")] = "2s",
    suites: Suites = None,
    config: Config = None,
    output: FormatOption = Format.TEXT,
    *,
    connection: "Cluster",
    run_options: "RunOptions",
) -> None:
    """Give a verdict now, with no lake. Exit 0 ok, 1 warning, 2 critical, 3 unknown or bad usage."""
    from acklake.pipeline import capture
    from acklake.pipeline import check as step
    from acklake.report import terminal
    from acklake.status.verdict import EXIT_CODES

    settings = options.settings(config, suites=suites)
    live = [text for text in inputs or [] if capture.is_live(settings, text)]
    paths = [Path(text) for text in inputs or [] if text not in live]
    targets = capture.live_targets(settings, live, cluster, connection) if live or connection.urls or not paths else []
    pause = options.duration(interval, "--interval").total_seconds()
    result = step.check(
        settings,
        targets,
        paths,
        cluster=cluster,
        run_options=run_options,
        rounds=rounds,
        interval_s=pause,
        zone=parse_zone(timezone),
    )
    verdict = result.verdict
    if output is Format.JSON:
        unknown = {"doubts": verdict.doubts, "unverified": verdict.unverified}
        failed = {"failed_expectations": verdict.failed_expectations}
        options.print_json({**vars(result), "verdict": verdict.gate, **unknown, **failed})
    else:
        terminal.show(
            *terminal.verdict_lines(verdict, verdict.gate, result.findings),
            *terminal.problem_lines(result.findings, with_ids=False),
            *terminal.server_table(result.servers),
            *terminal.run_table(result.runs),
        )
    warn_of_rejects(result.rejects)
    raise typer.Exit(EXIT_CODES[verdict.gate])


def print_landed(landed: list["Landed"], output: Format) -> None:
    fields = {"capture_id", "kind", "cluster", "captured_at"}
    if output is Format.JSON:
        options.print_json([item.manifest.model_dump(include=fields) | {"is_new": item.is_new} for item in landed])
        return
    from acklake.capture.clusters.attendance import attendance
    from acklake.text.words import counted, plain

    for item in landed:
        if item.servers:
            seen = attendance(item.servers)
            print(plain(f"{item.manifest.cluster}: {seen.answered} of {counted(seen.expected, 'server')} answered."))
        if item.manifest.kind == "ledger":
            streams = item.manifest.details["streams"]
            acks = f"{counted(sum(row['acks'] for row in streams), 'ack')} on {counted(len(streams), 'stream')}"
            print(plain(f"A ledger of {acks}, for {item.manifest.cluster or 'no cluster'}."))
        if item.manifest.kind == "log":
            server, events = (item.manifest.details[name] for name in ("server", "events"))
            print(plain(f"A log of {server} in {item.manifest.cluster}, with {counted(events, 'event')}."))
        _print_readings(item)
    new = sum(item.is_new for item in landed)
    known = f" ({len(landed) - new} in the lake already)" if new < len(landed) else ""
    print(f"Added {counted(new, 'capture')}{known}.{' `acklake run` judges what is new.' if new else ''}")


def _print_readings(landed: "Landed") -> None:
    from acklake.text.words import counted, plain

    cluster, readings = landed.manifest.cluster, landed.readings
    if readings:
        done = sum(reading.outcome in ("read", "partly_read") for reading in readings)
        requests, size = (sum(getattr(reading, cost) or 0 for reading in readings) for cost in ("requests", "bytes"))
        cost = f"{size / 1e6:.1f} MB in {counted(requests, 'request')}"
        print(plain(f"{cluster}: probes read {cost}, for {done} of {counted(len(readings), 'reading')}."))


def warn_of_rejects(rejects: list[dict[str, Any]]) -> None:
    for reject in rejects[:MOST_REJECTS_SHOWN]:
        log.warning(
            "%s%s: %s", reject["source"], f", line {reject['line']}" if reject["line"] else "", reject["reason"]
        )
    if len(rejects) > MOST_REJECTS_SHOWN:
        log.warning("... and %s more pieces could not be read.", len(rejects) - MOST_REJECTS_SHOWN)
