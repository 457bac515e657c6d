"""The `serve` command."""

import logging
from typing import TYPE_CHECKING, Annotated

import typer

from acklake.cli import options
from acklake.cli.flag_groups import connection_flags, with_flags
from acklake.cli.log import log_as_json
from acklake.cli.options import ClusterName, Config, Format, Lake
from acklake.cli.watch import warn_of_gaps, who_answered

if TYPE_CHECKING:
    from acklake.pipeline.capture import Landed
    from acklake.settings import Cluster

log = logging.getLogger(__name__)


@with_flags(connection=connection_flags)
def serve(
    clusters: Annotated[
        list[str] | None, typer.Argument(metavar="[CLUSTER or URL]...", help="Default: every configured cluster.")
    ] = None,
    host: Annotated[str, typer.Option(help="Where /metrics and /healthz listen. They have no login.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=1, max=65535)] = 9422,
    log_format: Annotated[Format, typer.Option(help="With json, each line of the log is an object.")] = Format.TEXT,
    cluster: ClusterName = None,
    lake: Lake = None,
    config: Config = None,
    *,
    connection: "Cluster",
) -> None:
    """Watch, judge what lands, alert, mail the daily report and maintain the lake, in one process."""
    from acklake.lake.spark.java import find_java
    from acklake.pipeline.capture import live_targets
    from acklake.pipeline.service import serve as service

    if log_format is Format.JSON:
        log_as_json()
    settings = options.settings(config, lake=lake)
    targets = live_targets(settings, clusters or [], cluster, connection)
    find_java()
    variables = {"ACKLAKE_LAKE": settings.lake} | ({"ACKLAKE_CONFIG": str(config)} if config else {})
    service.serve(settings, targets, variables, (host, port), _log_capture)


def _log_capture(landed: "Landed", urgent: bool) -> None:
    log.info("%s. Added %s capture.", who_answered(landed), "an urgent" if urgent else "a")
    warn_of_gaps(landed)
