"""The `backfill` command."""

import functools
import logging
import math
import time
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Annotated

import typer

from acklake.cli import options
from acklake.cli.options import ClusterName, Config, Format, FormatOption, Lake
from acklake.errors import AcklakeError
from acklake.text.words import counted, moment, plain

if TYPE_CHECKING:
    from acklake.pipeline.backfill import Backfilled

log = logging.getLogger(__name__)

PROGRESS_EVERY_S = 5
LONGEST = timedelta(days=3660)
Text = str | None
login = functools.partial(typer.Option, rich_help_panel="Access to the server")


def backfill(
    url: Annotated[str, typer.Argument(metavar="URL", help="Of Prometheus, or of a server with its HTTP API.")],
    since: Annotated[str, typer.Option(metavar="WHEN", help="Such as 90d, 2026-03-01 or 2026-03-01T12:00+01:00.")],
    until: Annotated[Text, typer.Option(metavar="WHEN", help="Default: now.")] = None,
    cluster: ClusterName = None,
    selector: Annotated[str, typer.Option(metavar="LABELS", help='Such as namespace="prod".')] = "",
    token: Annotated[Text, login(help="A bearer token, env://VARIABLE or file://PATH.")] = None,
    user: Annotated[Text, login(help="For basic authentication.")] = None,
    password: Annotated[Text, login(help="Its password, env://VARIABLE or file://PATH.")] = None,
    tlsca: Annotated[Text, login(help="The certificate authority to trust.")] = None,
    tenant: Annotated[Text, login(help="Sent as X-Scope-OrgID.")] = None,
    lake: Lake = None,
    config: Config = None,
    output: FormatOption = Format.TEXT,
) -> None:
    """Make captures of the past from the metrics of prometheus-nats-exporter or nats-surveyor."""
    from acklake.capture.prometheus.api import Access
    from acklake.pipeline import backfill as step

    now = datetime.now(UTC)
    start, end = _time(since, "--since", now), min(now, _time(until, "--until", now) if until else now)
    if start >= end:
        raise AcklakeError(f"--since ({moment(start)}) must be before {'--until' if until else 'now'} ({moment(end)}).")
    if password and not user:
        raise AcklakeError("--password needs --user.")
    told_at = -math.inf

    def on_progress(reached: datetime, added: int) -> None:
        nonlocal told_at
        if time.monotonic() - told_at >= PROGRESS_EVERY_S:
            told_at, share = time.monotonic(), (reached - start) / (end - start)
            log.info("Read up to %s (%s), and added %s", moment(reached), f"{share:.0%}", counted(added, "capture"))

    request = step.Request(url, start, end, cluster, selector, Access(token, user, password, tlsca, tenant))
    clusters = step.backfill(options.settings(config, lake=lake), request, now, on_progress)
    for name, tally in clusters.items():
        _warn(name, tally)
    if output is Format.JSON:
        options.print_json([{"cluster": name, **vars(tally)} for name, tally in sorted(clusters.items())])
        return
    for name, tally in sorted(clusters.items()):
        known = f" ({tally.already_there:,} more were there already)" if tally.already_there else ""
        span = f", from {moment(tally.first)} to {moment(tally.last)}" if tally.first else ""
        live = f" Its live captures begin at {moment(tally.live_from)}, so the backfill ends there."
        print(plain(f"{name}: added {counted(tally.added, 'capture')}{known}{span}.{live if tally.live_from else ''}"))
    print("Next: acklake run" if any(tally.added for tally in clusters.values()) else "Nothing is new.")


def _time(text: str, flag: str, now: datetime) -> datetime:
    """A time ago, or a date. One without a zone is in UTC."""
    try:
        given = datetime.fromisoformat(text.strip().removesuffix(" UTC"))
        given = given if given.tzinfo else given.replace(tzinfo=UTC)
    except ValueError:
        try:
            given = now - options.duration(text, flag)
        except AcklakeError:
            raise AcklakeError(f"{flag} {text} is no time. Write it like 90d, 12h or 2026-03-01T12:00Z.") from None
    if now - given > LONGEST:
        raise AcklakeError(f"{flag} {text} is more than ten years ago. Write it like 90d or 2026-03-01.")
    return given


def _warn(name: str, tally: "Backfilled") -> None:
    if tally.unseen:
        start, end = max(tally.unseen, key=lambda span: span[1] - span[0])
        more = f" (nor in {counted(len(tally.unseen) - 1, 'shorter gap')})" if tally.unseen[1:] else ""
        span = f"from {moment(start)} to {moment(end)}{more}"
        log.warning("The metrics show nothing of %s %s, so that time is not judged.", name, span)
    if not tally.shows_restarts:
        log.warning(
            "The metrics of %s show no restarts, so some losses look like streams that were made again. "
            "Add -varz to the exporter's flags.",
            name,
        )
    if not tally.shows_raft_groups:
        log.warning(
            "The metrics of %s name no Raft groups, so a loss can only be suspected. "
            "For a cluster, give the exporter -jsz=all.",
            name,
        )
