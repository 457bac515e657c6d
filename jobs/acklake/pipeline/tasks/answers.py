"""What each task of the DAGs and of `serve` does. Requests and replies are plain JSON."""

import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from functools import partial
from types import SimpleNamespace
from typing import Any

from acklake.errors import AcklakeError, PartlyDone
from acklake.settings import Settings, load_settings

log = logging.getLogger(__name__)


def answer(request: dict[str, Any]) -> dict[str, Any]:
    """The task's `result`, or else its `failure` and whether to `retry`. Only our own errors are put in words."""
    try:
        task, settings = request["task"], load_settings()
        if task == "plan":
            return {"result": _plan(settings)}
        settings_for = partial(_connected, settings, request["connections"])
        # The connection may be what is broken, and mail does not need it.
        with suppress(*([Exception] if task == "tell_failure" else [])):
            settings = settings if request["connections"] is None else settings_for(None)
        extras = [settings_for] if task in ("collect", "watch") else []
        return {"result": TASKS[task](settings, *extras, *request["arguments"])}
    except AcklakeError as error:
        return {"failure": str(error), "retry": not isinstance(error, PartlyDone)}


def _connected(settings: Settings, connections: dict[str, Any], cluster: str | None) -> Settings:
    from acklake.pipeline.connections import with_connections

    def find(name: str) -> Any:
        if name not in connections:
            raise AcklakeError(f"Airflow cannot give the connection {name}. Add it, or correct [connections].")
        return SimpleNamespace(**connections[name])

    return with_connections(settings, find, cluster)


def _plan(settings: Settings) -> dict[str, Any]:
    """All that the DAG files know of the settings. Parsing them must stay quick, so steps are imported late."""
    return {
        "schedules": settings.schedules.model_dump() | {"report": settings.report.schedule},
        "connections": settings.connections.model_dump(),
        "clusters": list(settings.clusters),
        "sources": settings.sweep.sources,
        "scenarios": settings.drills.scenarios,
    }


def _watch(settings: Settings, settings_for: Callable[[str], Settings], longest_s: float, pace_s: float | None) -> None:
    """`pace_s` is that of `schedules.snapshots`, which holds unless the watcher is given its own."""
    from acklake.pipeline.tasks.shifts import work_a_shift

    is_own = pace_s is None or "capture_every_s" in settings.watch.model_fields_set
    pace = settings.watch.model_copy(update={} if is_own else {"capture_every_s": pace_s})
    work_a_shift(settings, lambda cluster: settings_for(cluster).model_copy(update={"watch": pace}), longest_s)


def _wait(settings: Settings, longest_s: float) -> int:
    from acklake.lake.storage.location import open_storage
    from acklake.pipeline.tasks.arrivals import wait_for_news

    return wait_for_news(open_storage(settings), longest_s)


def _collect(settings: Settings, settings_for: Callable[[str], Settings], cluster: str, is_forced: bool) -> str | None:
    """None if it is left to the watcher."""
    from acklake.lake.storage.location import open_storage
    from acklake.pipeline import capture
    from acklake.pipeline.tasks import arrivals, shifts

    if not is_forced and shifts.is_watched(settings, cluster):
        return None
    settings = settings_for(cluster)
    landed = capture.collect(settings, capture.Target(cluster, settings.clusters[cluster]))
    arrivals.mark_told(open_storage(settings))
    return landed.manifest.capture_id


def _sweep(settings: Settings, source: str) -> int:
    from acklake.pipeline.sweep import sweep

    return sum(landed.is_new for landed in sweep(settings, source))


def _run(settings: Settings) -> int:
    from acklake.pipeline.run import run

    return len(run(settings))


def _notify(settings: Settings) -> None:
    from acklake.pipeline.notify import after_run

    after_run(settings)


def _metrics(settings: Settings) -> str:
    from acklake.pipeline.notify import metrics

    return metrics(settings)


def _process(settings: Settings) -> str:
    """The three in one process, since a start costs more than a run that finds nothing new."""
    if added := _run(settings):
        log.info("Captures added to the tables: %s", added)
    _notify(settings)
    return _metrics(settings)


def _maintain(settings: Settings) -> dict[str, int]:
    from acklake.pipeline.maintain import maintain
    from acklake.pipeline.tasks.chores import mark_done

    done = maintain(settings)
    mark_done(settings, "maintain")
    return asdict(done)


def _report(settings: Settings) -> list[str] | None:
    """None if no mail server is configured."""
    from acklake.pipeline.publish import send_report
    from acklake.pipeline.tasks.chores import mark_done

    recipients = send_report(settings) if settings.mail.recipients else None
    mark_done(settings, "report")
    return recipients


def _drill(settings: Settings, scenario: str) -> list[str]:
    from acklake.pipeline.drill import drill

    outcome = drill(settings, settings.drills.model_copy(update={"scenarios": [scenario]}))
    if outcome.failures:
        raise AcklakeError(" ".join(outcome.failures))
    return [each.run_id for each in outcome.drilled]


def _tell_failure(settings: Settings, what: str, is_a_run: bool) -> None:
    from acklake.pipeline.notify import pipeline_failed

    pipeline_failed(settings, what, is_a_run=is_a_run)


TASKS: dict[str, Callable[..., Any]] = {
    task.__name__.lstrip("_"): task
    for task in (
        *(_watch, _wait, _collect, _sweep, _run, _notify, _metrics, _process),
        *(_maintain, _report, _drill, _tell_failure),
    )
}
