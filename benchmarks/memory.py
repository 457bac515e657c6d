"""The most memory that a command takes."""

import time
from contextlib import suppress

import psutil

EVERY_S = 0.1


def peak_megabytes(process: psutil.Popen) -> float:
    """Waits for it to end, and gives the most that it and all that it started had resident together."""
    peak = 0
    while process.poll() is None:
        with suppress(psutil.Error):
            peak = max(peak, sum(each.memory_info().rss for each in (process, *process.children(recursive=True))))
        time.sleep(EVERY_S)
    return peak / 1e6
