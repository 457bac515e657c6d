"""What every real server in the tests needs: a binary, free ports, a wait and a sure stop."""

import os
import shutil
import signal
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from acklake.drill.lab.ports import free_port as free_port

ROOT = Path(__file__).parents[2]
TOOL_FOLDERS = [ROOT / ".tools" / "bin", ROOT / ".tools" / "conda" / "bin"]


def find_tool(name, how_to_install):
    """The program on PATH or in the checkout. Without it the test skips, which under CI fails."""
    found = shutil.which(name, path=os.pathsep.join([os.environ["PATH"], *map(str, TOOL_FOLDERS)]))
    if not found:
        pytest.skip(f"{name} is not installed: {how_to_install}")
    return found


def wait_for(condition, what, seconds=90):
    """The first true result of `condition`, which may raise until then."""
    deadline, last = time.monotonic() + seconds, None
    while time.monotonic() < deadline:
        try:
            if result := condition():
                return result
        except Exception as error:
            last = error
        time.sleep(0.1)
    raise TimeoutError(f"Waited {seconds} s for {what}. Last error: {last!r}")


def spawn(command, log, **options):
    with Path(log).open("ab") as file:
        return subprocess.Popen(
            list(map(str, command)),
            stdin=subprocess.DEVNULL,
            stdout=file,
            stderr=file,
            start_new_session=True,
            **options,
        )


def kill(process):
    """End a process from `spawn`, and its children."""
    if process.poll() is None:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
    process.wait()


def kill_tree(process):
    """Like `kill`, for a server whose children leave its process group."""
    family = []
    with suppress(psutil.NoSuchProcess):
        family = psutil.Process(process.pid).children(recursive=True) if process.poll() is None else []
    kill(process)
    for child in family:
        with suppress(psutil.NoSuchProcess):
            child.kill()
