"""CPU seconds of `acklake import` and `acklake run` on synthetic fault tests, against a plain Python checker.

Run it from the checkout: python -m benchmarks.histories
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks import plain_checker
from benchmarks.measuring import Cost, adopt_orphans, measured
from benchmarks.synthetic_run import PUBLISHED_ACKS, write_run

SMALL_ACKS = 2000
MANY_RUNS = 200
ROUNDS = 3


def output_of(*command: str | Path, lake: str = "") -> str:
    environment = os.environ | {"ACKLAKE_LAKE": lake}
    return subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True, check=True).stdout


def whole_job(evidence: Path) -> tuple[Cost, list[dict[str, object]]]:
    """Import and run into an empty lake. Returns the verdicts too."""
    acklake = Path(sys.executable).with_name("acklake")
    with tempfile.TemporaryDirectory() as lake:
        with measured() as cost:
            with measured() as of_import:
                output_of(acklake, "import", evidence, lake=lake)
            output_of(acklake, "run", lake=lake)
        print(f"  ({of_import.cpu_s:.1f} of {cost.cpu_s:.1f} CPU s are the import)", flush=True)
        return cost, json.loads(output_of(acklake, "sql", "FROM run_verdicts", "--format", "json", lake=lake))


def median(costs: list[Cost]) -> Cost:
    return Cost(statistics.median(each.cpu_s for each in costs), statistics.median(each.wall_s for each in costs))


def compare(run: Path, small: Path) -> tuple[Cost, Cost]:
    """Print the job's cost beside the yardstick's, as medians. Returns it, and the fixed cost."""
    rounds = []
    for _round in range(ROUNDS):
        with measured() as yardstick:
            expected = json.loads(output_of(sys.executable, plain_checker.__file__, run))
        fixed, _ = whole_job(small)
        whole, (verdict,) = whole_job(run)
        rounds.append((yardstick, fixed, whole))
    yardstick, fixed, whole = (median(list(costs)) for costs in zip(*rounds, strict=True))
    if wrong := [name for name in expected.keys() & verdict.keys() if expected[name] != verdict[name]]:
        sys.exit(f"acklake and the yardstick disagree on {', '.join(wrong)}.")
    megabytes = (run / "history.edn").stat().st_size / 1e6
    print(f"{verdict['acknowledged_count']:,} acks, {verdict['lost_count']:,} lost, {megabytes:.0f} MB")
    print(f"yardstick        {yardstick}")
    print(f"fixed cost       {fixed}  {fixed.cpu_s / yardstick.cpu_s:.2f} x the yardstick")
    print(f"whole job        {whole}  {whole.cpu_s / yardstick.cpu_s:.2f} x the yardstick")
    print(f"less fixed cost  {(whole.cpu_s - fixed.cpu_s) / yardstick.cpu_s:.2f} x the yardstick", flush=True)
    return whole, fixed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--acks", type=int, default=PUBLISHED_ACKS)
    parser.add_argument("--run", type=Path, help="measure this run's folder (5 nodes, 15 clients) instead")
    parser.add_argument("--many", action="store_true", help=f"also a store of {MANY_RUNS} small runs")
    parser.add_argument("--tenfold", action="store_true", help="also ten times the acks; needs 16 GB of disk")
    options = parser.parse_args()
    adopt_orphans()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        small = write_run(folder / "small", SMALL_ACKS)
        whole_job(small)  # fetches the jars and fills the page cache
        whole, fixed = compare(options.run or write_run(folder / "large", options.acks), small)
        if options.many:
            for seed in range(MANY_RUNS):
                write_run(folder / "many", SMALL_ACKS, seed)
            many, verdicts = whole_job(folder / "many")
            print(f"{len(verdicts)} small runs   {many}  {many.cpu_s / fixed.cpu_s:.2f} x one", flush=True)
        if options.tenfold:
            tenfold, (verdict,) = whole_job(write_run(folder / "tenfold", 10 * options.acks))
            growth = (tenfold.cpu_s - fixed.cpu_s) / (whole.cpu_s - fixed.cpu_s)
            print(f"ten times        {tenfold}  {growth:.2f} x, less fixed cost; {verdict['lost_count']:,} lost")


if __name__ == "__main__":
    main()
