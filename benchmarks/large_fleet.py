"""One capture of a large fleet of stream and consumer replicas from raw to verdict, against a bare PySpark script.

Run it from the checkout: python -m benchmarks.large_fleet [--replicas 100000]
"""

import argparse
import json
import sys
import tempfile
import time
from datetime import UTC, datetime
from pathlib import Path

from acklake.lake.raw import land
from acklake.lake.storage.base import FolderStorage
from acklake.model.catalogue import STANDING_RULES
from benchmarks.fleet import INTERVAL, SERVERS, Fleet
from benchmarks.measuring import acklake, baseline_s
from benchmarks.memory import peak_megabytes

CONSUMERS_EACH = 1
FAULTS = 20
ALARMS = f"SELECT stream, rule FROM incidents WHERE rule NOT IN {STANDING_RULES}"


def last_capture_s(replicas: int, faults: int) -> float:
    """The third capture, so that the rules have a past and the faults their two captures."""
    streams = -(-replicas // (len(SERVERS) * (1 + CONSUMERS_EACH)))
    start = datetime.now(UTC) - 2 * INTERVAL  # a capture from the future would be set aside
    fleet = Fleet(streams, CONSUMERS_EACH, start, faults=faults, faulty_from=1)
    with tempfile.TemporaryDirectory() as lake:
        for numbers in ((0, 1), (2,)):
            for number in numbers:
                land(FolderStorage(Path(lake)), fleet.capture(number))
            started = time.monotonic()
            megabytes, seconds = peak_megabytes("run", "--lake", lake), time.monotonic() - started
            print(f"captures {numbers} in one run: {megabytes:,.0f} MB resident", flush=True)
        found = json.loads(acklake("sql", ALARMS, "--lake", lake, "--format", "json")[1])
    planted = {(f"S{number}", rule) for number, (rule, _) in fleet.planted.items()}
    alarms = {(row["stream"], row["rule"]) for row in found}
    print(
        f"{replicas:,} replicas: {seconds:.1f} s, {len(planted & alarms)} of {faults} faults found, "
        f"{len(alarms - planted)} other alarms",
        flush=True,
    )
    if alarms != planted:
        sys.exit(f"Missed: {sorted(planted - alarms)}. Not planted: {sorted(alarms - planted)[:20]}.")
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replicas", type=int, default=100_000)
    replicas = parser.parse_args().replicas
    before, seconds, after = baseline_s(), last_capture_s(replicas, FAULTS), baseline_s()
    print(f"baseline {before:.1f} s before and {after:.1f} s after: {2 * seconds / (before + after):.2f} x")


if __name__ == "__main__":
    main()
