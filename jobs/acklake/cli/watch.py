"""The `watch` command."""

import json
import logging
import threading
from typing import TYPE_CHECKING, Annotated

import typer

from acklake.cli import options
from acklake.cli.flag_groups import connection_flags, with_flags
from acklake.cli.options import ClusterName, Config, Format, FormatOption, Lake
from acklake.errors import AcklakeError

if TYPE_CHECKING:
    from acklake.pipeline.capture import Landed
    from acklake.settings import Cluster

log = logging.getLogger(__name__)


@with_flags(connection=connection_flags)
def watch(
    clusters: Annotated[
        list[str] | None, typer.Argument(metavar="[CLUSTER or URL]...", help="Default: every configured cluster.")
    ] = None,
    for_: Annotated[
        str | None, typer.Option("--for", metavar="DURATION", help="Such as 1h. Default: until it is stopped.")
    ] = None,
    cluster: ClusterName = None,
    lake: Lake = None,
    config: Config = None,
    output: FormatOption = Format.TEXT,
    *,
    connection: "Cluster",
) -> None:
    """Look at live clusters every second. Capture them every five minutes, and at once after a restart or a loss."""
    from acklake.pipeline import watch as step
    from acklake.pipeline.capture import live_targets

    for_s = options.duration(for_, "--for").total_seconds() if for_ is not None else None
    settings = options.settings(config, lake=lake)
    targets = live_targets(settings, clusters or [], cluster, connection)
    stop, has_answered = threading.Event(), dict[str | None, bool]()

    def on_landed(landed: "Landed", urgent: bool) -> None:
        name = landed.manifest.cluster
        has_answered[name] = has_answered.get(name, False) or any(server.jsz for server in landed.servers)
        _print(landed, urgent, output)

    step.watch(settings, targets, for_s=for_s, on_landed=on_landed, stop=stop)
    unseen = [str(name) for name, has in has_answered.items() if not has]
    if not stop.is_set() and unseen:
        raise AcklakeError(f"No server of {', '.join(unseen)} answered in {for_}, which is recorded.")
    if not stop.is_set() and not has_answered:
        raise AcklakeError(f"No capture landed in {for_}.")


def _print(landed: "Landed", urgent: bool, output: Format) -> None:
    from acklake.text.words import plain

    manifest = landed.manifest
    if output is Format.JSON:
        fields = manifest.model_dump(mode="json", include={"capture_id", "kind", "cluster", "captured_at"})
        print(json.dumps(fields | {"is_new": landed.is_new, "is_urgent": urgent}), flush=True)
    else:
        what = "an urgent capture, for `acklake run` to judge" if urgent else "a capture"
        line = f"{manifest.captured_at:%Y-%m-%d %H:%M:%S} UTC {who_answered(landed)}. Added {what}."
        print(plain(line), flush=True)
    warn_of_gaps(landed)


def who_answered(landed: "Landed") -> str:
    from acklake.capture.clusters.attendance import attendance
    from acklake.text.words import counted

    seen = attendance(landed.servers)
    return f"{landed.manifest.cluster}: {seen.answered} of {counted(seen.expected, 'server')} answered"


def warn_of_gaps(landed: "Landed") -> None:
    from acklake.capture.clusters.attendance import attendance

    if absence := attendance(landed.servers).absence:
        log.warning("%s: %s", landed.manifest.cluster, absence)
    for server in (server for server in landed.servers if server.error):
        log.warning("%s is recorded as %s: %s", server.server, "partial" if server.jsz else "silent", server.error)
    for account, reason in sorted({(r.account, r.reason) for r in landed.readings if r.outcome == "failed"}):
        log.warning("A probe of the account %s failed: %s", account, reason)
