"""Time and memory of importing a server's log, as it grows to 1 GB.

Run it from the checkout: python -m benchmarks.logs
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path

NOISE = (
    "[INF] 10.0.0.7:43844 - rid:46 - Route connection created",
    '[DBG] 10.0.0.9:51234 - cid:812 - "v1.53.1:go" - Client Ping Timer',
    '[TRC] 10.0.0.9:51234 - cid:812 - "v1.53.1:go" - <<- [PUB orders.eu.created _INBOX.x7Hq2.1 64]',
    '[TRC] 10.0.0.9:51234 - cid:812 - <<- MSG_PAYLOAD: ["{\\"order\\": 123456789, \\"state\\": \\"PAID\\"}"]',
) * 24
WARNINGS = (
    "[WRN] Internal subscription on $JS.API.STREAM.INFO.ORDERS took too long: 2.1s",
    "[WRN] JetStream cluster stream 'APP > ORDERS' has NO quorum, stalled",
)
START = ("[INF] Starting nats-server", "[INF]   Version:  2.12.1", "[INF]   Name:     n1")
COUNT_LINES = "import sys; sum(1 for _ in open(sys.argv[1]))"


def seconds_of_log() -> Iterator[str]:
    """A trace log in which one line in 49 is a warning, with an unclean restart every hour."""
    for second in range(10**9):
        stamp = f"[7] {datetime(2026, 1, 1, tzinfo=UTC) + timedelta(seconds=second):%Y/%m/%d %H:%M:%S}.000100 "
        yield stamp + f"\n{stamp}".join((*(() if second % 3600 else START), *NOISE, *WARNINGS)) + "\n"


def cost(*command: object) -> tuple[float, float, float]:
    """Seconds of CPU, seconds elapsed, and the peak of memory in MB."""
    start = time.monotonic()
    process = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{command[:3]} failed.")
    return usage.ru_utime + usage.ru_stime, time.monotonic() - start, usage.ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, nargs="+", default=[10, 100, 1000])
    sizes, seconds = sorted(parser.parse_args().megabytes), seconds_of_log()
    with tempfile.TemporaryDirectory() as folder, Path(folder, "n1.log").open("w") as file:
        for megabytes in sizes:
            while file.tell() < megabytes * 10**6:
                file.write(next(seconds))
            file.flush()
            options = ("--timezone", "UTC", "--lake", Path(folder, f"lake-{megabytes}"))
            cpu_s, wall_s, peak_mb = cost(sys.executable, "-m", "acklake", "import", file.name, *options)
            counting_s = cost(sys.executable, "-c", COUNT_LINES, file.name)[0]
            print(
                f"{megabytes:6,} MB {cpu_s:6.1f} CPU s {wall_s:6.1f} s elapsed {peak_mb:5.0f} MB peak "
                f"{cpu_s / counting_s:5.1f} times the CPU of counting its lines in Python"
            )


if __name__ == "__main__":
    main()
