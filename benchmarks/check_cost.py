"""`check` against the import of Great Expectations, which is its floor: on saved rounds, and on a live cluster.

Run it from the checkout: python -m benchmarks.check_cost
"""

import statistics
import sys
import tarfile
import tempfile
from pathlib import Path

from benchmarks.measuring import Cost, measured, timed
from tests.support.nats_cluster import NatsCluster
from tests.support.processes import ROOT

REPEATS = 3
CASE = "snapshots/fault-g-power-loss-2.12.1"
ROUNDS_S = 4  # three rounds, two seconds apart


def cost(*arguments: object) -> Cost:
    with measured() as spent:
        timed(sys.executable, *arguments, exit_codes=(0, 1, 2))
    return spent


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        with tarfile.open(ROOT / "tests" / "data" / "snapshots.tar.xz") as archive:
            archive.extractall(folder, [each for each in archive if each.name.startswith(CASE)], filter="data")
        check = ("-m", "acklake", "check")
        rows = [(cost("-c", "import great_expectations"), cost(*check, Path(folder, CASE))) for _ in range(REPEATS)]
        for clock in ("wall_s", "cpu_s"):
            floor, saved = (statistics.median(getattr(row[place], clock) for row in rows) for place in (0, 1))
            print(f"{clock}: import {floor:.1f}, check on saved rounds {saved:.1f}: {saved / floor:.2f} x")

        with NatsCluster(Path(folder, "nats")) as cluster:
            live = (*check, *cluster.monitoring_urls)
            waits = [
                [timed(sys.executable, *live, *flags, exit_codes=(0, 1, 2))[0] for flags in (("--interval", "0"), ())]
                for _ in range(REPEATS)
            ]
        at_once, paced = map(statistics.median, zip(*waits, strict=True))
        hidden = at_once + ROUNDS_S - paced
        print(f"live: {paced:.1f} s, and {at_once:.1f} s with no pauses. The pauses hide {hidden:.1f} s of work")


if __name__ == "__main__":
    main()
