"""The most memory that a command takes."""

import os
import subprocess
import sys
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import psutil

EVERY_S = 0.1
# For an instant, a helper that the JVM starts shares its memory, and would count it a second time.
OLDER_THAN_S = 2


def peak_megabytes(*arguments: str | Path, variables: Mapping[str, str] = {}) -> float:
    """Runs acklake, and gives the most that it and all that it started had resident together."""
    command = [Path(sys.executable).with_name("acklake"), *arguments]
    process = psutil.Popen(command, env={**os.environ, **variables}, stdout=subprocess.DEVNULL)
    peak = 0
    while process.poll() is None:
        with suppress(psutil.Error):
            others = (each for each in process.children(recursive=True) if _age_s(each) > OLDER_THAN_S)
            peak = max(peak, sum(each.memory_info().rss for each in (process, *others)))
        time.sleep(EVERY_S)
    if process.returncode:
        sys.exit(f"acklake {arguments[0]} exited with {process.returncode}.")
    return peak / 1e6


def _age_s(process: psutil.Process) -> float:
    return float(time.time() - process.create_time())
