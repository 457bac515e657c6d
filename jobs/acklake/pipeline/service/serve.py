"""Starts the watcher, the duties and the endpoints, and stops them together."""

import logging
import threading
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

from acklake.alerts.channels import channels_of
from acklake.pipeline.capture import Landed, Target
from acklake.pipeline.service.children import Children
from acklake.pipeline.service.duties import Duties
from acklake.pipeline.service.endpoints import listening
from acklake.pipeline.watch import OnLanded, watch
from acklake.settings import Settings

log = logging.getLogger(__name__)

STUCK_AFTER_S = 300  # a capture with probes, into a lake that hangs, takes far less


def serve(
    settings: Settings,
    targets: Sequence[Target],
    variables: Mapping[str, str],
    address: tuple[str, int],
    on_landed: OnLanded,
) -> None:
    """Until SIGTERM or SIGINT. `variables` lead another process to the same settings."""
    stop, ticked_at = threading.Event(), time.monotonic()
    duties = Duties(settings, Children(variables, stop))

    def on_tick() -> None:
        nonlocal ticked_at
        ticked_at = time.monotonic()

    def pass_on(landed: Landed, urgent: bool) -> None:
        duties.has_news.set()
        on_landed(landed, urgent)

    def health() -> tuple[int, str]:
        """Whether a restart would help. It would not with a cluster or a lake that is away, and loses the tips."""
        return (200, "ok\n") if time.monotonic() - ticked_at < STUCK_AFTER_S else (503, "The watcher is stuck.\n")

    def metrics() -> tuple[int, str]:
        return (200, duties.metrics) if duties.metrics else (503, "The lake has not been read yet.\n")

    with listening(*address, {"/metrics": metrics, "/healthz": health}), ThreadPoolExecutor(2) as threads:
        log.info("Watching into %s. The metrics are at http://%s:%s/metrics", settings.lake, *address)
        if channels := channels_of(settings):
            log.info("Alerts go to %s.", ", ".join(channel.label for channel in channels))
        else:
            log.warning("Nobody will be told of a loss. Set mail, slack, webhook, alertmanager or pagerduty.")
        loops = [threads.submit(duties.keep_processing), threads.submit(duties.keep_reporting)]
        for loop in loops:
            loop.add_done_callback(lambda _: stop.set())  # a service that judges nothing must not seem to run
        try:
            watch(settings, targets, on_landed=pass_on, stop=stop, on_tick=on_tick)
        finally:
            stop.set()
        for loop in loops:
            loop.result()
    log.info("Stopped.")
