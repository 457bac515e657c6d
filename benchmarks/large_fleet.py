"""One capture of 100,000 stream and consumer replicas from raw to verdict, against one of 100, in the default heap.

Run it from the checkout: python -m benchmarks.large_fleet
"""

import json
import sys
import tempfile
from datetime import UTC, datetime
from pathlib import Path

from acklake.lake.raw import land
from acklake.lake.storage.base import FolderStorage
from acklake.model.catalogue import STANDING_RULES
from benchmarks.fleet import INTERVAL, SERVERS, Fleet
from benchmarks.measuring import acklake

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
            seconds, _ = acklake("run", "--lake", lake)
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
    print("Warming up, since the first runs on a machine fetch jars and write the class archive", flush=True)
    last_capture_s(100, 0)
    small, large = last_capture_s(100, 0), last_capture_s(100_000, FAULTS)
    print(f"{large / small:.2f} x")


if __name__ == "__main__":
    main()
