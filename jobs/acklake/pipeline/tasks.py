"""What each task of the DAGs does. Requests and replies are plain JSON, so Airflow may be in another Python.

There it runs `python -m acklake.pipeline.tasks REPLY_FILE`, with the request on standard input.
"""

import atexit
import json
import logging
import os
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from acklake.errors import AcklakeError, PartlyDone
from acklake.settings import Settings, load_settings


def answer(request: dict[str, Any]) -> dict[str, Any]:
    """The task's `result`, or else its `failure` and whether to `retry`. Only our own errors are put in words."""
    try:
        settings = load_settings()
        if request["task"] == "plan":
            return {"result": _plan(settings)}
        from acklake.pipeline.connections import with_connections

        # The connection may be what is broken, and mail does not need it.
        with suppress(*([Exception] if request["task"] == "tell_failure" else [])):
            found = request["connections"]
            settings = with_connections(settings, lambda name: SimpleNamespace(**found[name]), request["cluster"])
        return {"result": TASKS[request["task"]](settings, *request["arguments"])}
    except AcklakeError as error:
        return {"failure": str(error), "retry": not isinstance(error, PartlyDone)}


def _plan(settings: Settings) -> dict[str, Any]:
    """All that the DAG files know of the settings. Parsing them must stay quick, so steps are imported late."""
    return {
        "schedules": settings.schedules.model_dump() | {"report": settings.report.schedule},
        "connections": settings.connections.model_dump(),
        "clusters": list(settings.clusters),
        "sources": settings.sweep.sources,
        "scenarios": settings.drills.scenarios,
    }


def _collect(settings: Settings, cluster: str) -> str:
    from acklake.pipeline import capture

    return capture.collect(settings, capture.Target(cluster, settings.clusters[cluster])).manifest.capture_id


def _sweep(settings: Settings, source: str) -> int:
    from acklake.pipeline.sweep import sweep

    return sum(landed.is_new for landed in sweep(settings, source))


def _run(settings: Settings) -> int:
    from acklake.pipeline.run import run

    return len(run(settings))


def _notify(settings: Settings) -> None:
    from acklake.pipeline.notify import after_run

    after_run(settings)


def _maintain(settings: Settings) -> dict[str, int]:
    from acklake.pipeline.maintain import maintain

    return asdict(maintain(settings))


def _report(settings: Settings) -> list[str] | None:
    """None if no mail server is configured."""
    from acklake.pipeline.publish import send_report

    return send_report(settings) if settings.mail.host else None


def _drill(settings: Settings, scenario: str) -> list[str]:
    from acklake.pipeline.drill import drill

    outcome = drill(settings, settings.drills.model_copy(update={"scenarios": [scenario]}))
    if outcome.failures:
        raise AcklakeError(" ".join(outcome.failures))
    return [each.run_id for each in outcome.drilled]


def _tell_failure(settings: Settings, what: str) -> None:
    from acklake.pipeline.notify import pipeline_failed

    pipeline_failed(settings, what)


TASKS: dict[str, Callable[..., Any]] = {
    task.__name__.lstrip("_"): task
    for task in (_collect, _sweep, _run, _notify, _maintain, _report, _drill, _tell_failure)
}


def main() -> None:
    logging.basicConfig(stream=sys.stdout, format="%(message)s")
    logging.getLogger("acklake").setLevel(logging.INFO)
    code = 0
    try:
        Path(sys.argv[1]).write_text(json.dumps(answer(json.load(sys.stdin))))
    except BaseException:
        traceback.print_exc()
        code = 1
    sys.stdout.flush()
    # Arrow's reader threads can hang or abort while the interpreter shuts down, so only the exit handlers run.
    atexit._run_exitfuncs()
    os._exit(code)


if __name__ == "__main__":
    main()
