"""Runs each task in a process of its own, so that a crash, a hang or a leak there never reaches the watcher."""

import json
import logging
import os
import re
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from acklake.errors import AcklakeError, PartlyDone

log = logging.getLogger(__name__)

CLEAN_UP_S = 10


@dataclass(frozen=True)
class Children:
    variables: Mapping[str, str]  # those that lead a child to the same settings
    stop: threading.Event

    def perform(self, task: str, *arguments: object, within_s: float) -> Any:
        # A variable to which a flag refers is no misspelt setting in the child either.
        references = re.findall(r"env://\w+", " ".join(sys.argv))
        with tempfile.NamedTemporaryFile() as reply:
            child = subprocess.Popen(
                [sys.executable, "-P", "-u", "-m", "acklake.pipeline.tasks", reply.name, *references],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                env={**os.environ, **self.variables},
                start_new_session=True,
            )
            assert child.stdin
            threading.Thread(target=_log_lines, args=[child.stdout, self.stop], daemon=True).start()
            with suppress(BrokenPipeError), child.stdin:
                child.stdin.write(json.dumps({"task": task, "arguments": arguments, "connections": None}).encode())
            deadline = time.monotonic() + within_s
            while child.poll() is None and not self.stop.wait(0.1) and time.monotonic() < deadline:
                pass
            if child.returncode != 0:
                has_ended = child.returncode is not None
                _end(child)
                raise AcklakeError("Its process died; see the log" if has_ended else "It did not finish in time")
            answer = json.loads(Path(reply.name).read_bytes())
        if "failure" in answer:
            raise (AcklakeError if answer["retry"] else PartlyDone)(answer["failure"])
        return answer["result"]


def _log_lines(output: IO[bytes], stop: threading.Event) -> None:
    """What a task says as it is interrupted is no news."""
    with output:
        for line in output:
            log.log(logging.DEBUG if stop.is_set() else logging.INFO, "%s", line.decode(errors="replace").rstrip())


def _end(child: "subprocess.Popen[bytes]") -> None:
    """An interrupt lets it give up its lease. Its group holds its JVM, which may be what hangs."""
    child.send_signal(signal.SIGINT)
    with suppress(subprocess.TimeoutExpired):
        child.wait(CLEAN_UP_S)
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(child.pid, signal.SIGKILL)
    child.wait()
