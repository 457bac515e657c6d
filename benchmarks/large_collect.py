"""`collect` at its default settings on a tenth of a large fleet and on all of it, by both ways in.

Run it from the checkout: python -m benchmarks.large_collect [--replicas 100000] [--streams-per-account 100]
"""

import argparse
import gzip
import resource
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from acklake.facts.flatten import SNAPSHOT_FILE, Snapshot, flatten
from acklake.facts.rows import ConsumerRow, ReplicaRow, ServerRow
from benchmarks.memory import peak_megabytes
from benchmarks.stand_ins import COPIES, StandIns, Template, monitoring_ports, real_template, system_account

WAYS = ("ports", "account")


class Cost(NamedTuple):
    cpu_s: float
    wall_s: float
    megabytes: float


def collect(arguments: list[str], lake: Path) -> Cost:
    """The stand-ins' own time is not counted."""
    before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.monotonic()
    megabytes = peak_megabytes("collect", *arguments, "--lake", lake)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    cpu_s = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return Cost(cpu_s, time.monotonic() - start, megabytes)


def require_every_replica(fleet: StandIns, lake: Path) -> None:
    """By the rows that `run` makes of the capture."""
    (file,) = lake.glob(f"raw/*/{SNAPSHOT_FILE}")
    found = {ReplicaRow: Counter[object](), ConsumerRow: Counter[object]()}
    with gzip.open(file) as lines:
        for row in flatten(Snapshot("", None, 0), SNAPSHOT_FILE, lines):
            if isinstance(row, ReplicaRow | ConsumerRow):
                found[type(row)][row.server, row.account, row.stream] += 1
            elif isinstance(row, ServerRow) and (row.partial or not row.answered):
                sys.exit(f"{row.server} is not recorded whole: {row.error}")
    held = ((server, *each) for server, accounts in fleet.held.items() for each in accounts.items())
    expected = Counter[object]((server, account, f"S{number}") for server, account, own in held for number in own)
    for kind, rows in found.items():
        if rows != expected:
            sys.exit(f"The capture gives {rows.total():,} of {kind.__name__}, and not the fleet's {len(expected):,}.")


def measure(template: Template, way: str, replicas: int, given: argparse.Namespace) -> Cost:
    fleet = StandIns(template, -(-replicas // (2 * COPIES)), given.streams_per_account, given.servers)
    with tempfile.TemporaryDirectory() as folder:
        with monitoring_ports(fleet) if way == "ports" else system_account(fleet, Path(folder)) as arguments:
            cost = collect(arguments, Path(folder, "lake"))
        require_every_replica(fleet, Path(folder, "lake"))
    figures = f"{cost.cpu_s:6.1f} CPU s {cost.wall_s:6.1f} s elapsed {cost.megabytes:6,.0f} MB"
    print(f"{way:7} {replicas:9,} replicas {figures}", flush=True)
    return cost


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replicas", type=int, default=100_000)
    parser.add_argument("--streams-per-account", type=int, default=100)
    parser.add_argument("--servers", type=int, default=3)
    parser.add_argument("--way", choices=WAYS, help="Default: both.")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        template = real_template(Path(folder))
    fewer = given.replicas // 10
    for way in [given.way] if given.way else WAYS:
        small, large = (measure(template, way, replicas, given) for replicas in (fewer, given.replicas))
        each = 1e6 * (large.megabytes - small.megabytes) / (given.replicas - fewer)
        print(
            f"{way:7} 10 x the replicas take {large.cpu_s / small.cpu_s:.1f} x the CPU and "
            f"{large.megabytes / small.megabytes:.1f} x the memory, which is {each:,.0f} bytes for each one more"
        )


if __name__ == "__main__":
    main()
