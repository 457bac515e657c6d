"""Judges a soak's captures: all of them, and thinned to a minute and to the shipped five, from each offset.

Run it from the checkout: python -m benchmarks.soak_verdict FOLDER
"""

import argparse
import json
import math
import sys
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

from acklake.lake.raw import Manifest, all_captures, read_manifest
from acklake.lake.storage.base import FolderStorage
from acklake.pipeline.judging.batch import plan_batch
from acklake.pipeline.judging.in_process import judge_in_process
from acklake.settings import Settings

Row = dict[str, Any]
OF_RISK = ("fsync_exposure", "known_bug")  # true of these servers, whatever happens
SETTLES_S = 10  # for the damaged server to start


class Verdict:
    def __init__(self, folder: Path) -> None:
        self.storage = FolderStorage(folder / "lake")
        self.diary = [json.loads(line) for line in (folder / "diary.jsonl").read_text().splitlines()]
        self.damaged = {entry["stream"]: entry["server"] for entry in self.diary if entry["what"] == "damage"}
        self.healthy_until = min((entry["at"] for entry in self.diary if entry["what"] == "damage"), default=math.inf)
        self.series: dict[str | None, list[Manifest]] = defaultdict(list)
        for manifest in filter(
            None, (read_manifest(self.storage, each) for each in sorted(all_captures(self.storage)))
        ):
            self.series[manifest.cluster].append(manifest)

    def tell_the_load(self) -> None:
        steps = [entry for entry in self.diary if entry["at"] < self.healthy_until]
        seconds, acked = steps[-1]["at"] - steps[0]["at"], steps[-1]["acked"]
        rates = [(b["acked"] - a["acked"]) / (b["at"] - a["at"]) for a, b in pairwise(steps) if b["at"] > a["at"] + 30]
        print(f"{acked:,} writes acknowledged in {seconds / 60:.1f} healthy minutes: {acked / seconds:,.0f}/s")
        print(f"during the slowest operation: {min(rates, default=0):,.0f}/s")
        print(dict(Counter(entry["what"].split()[0] for entry in steps)))

    def findings(self, manifests: Sequence[Manifest]) -> list[Row]:
        tables = judge_in_process(self.storage, manifests, plan_batch(manifests, {}, lambda *_: []), Settings())
        times = {each.capture_id: each.captured_at.timestamp() for each in manifests if each.captured_at}
        rows = [row | {"at": times[row["capture_id"]]} for row in tables["findings"].to_pylist()]
        return [row for row in rows if row["severity"] != "info" and row["rule"] not in OF_RISK]

    def is_true(self, row: Row) -> bool:
        server = self.damaged.get(row["stream"])
        return bool(server) and row["at"] > self.healthy_until and set(row["servers"]) <= {server}

    def tell(self, every: int, *, in_full: bool) -> bool:
        """Says whether there was no false critical, and each series with three captures of it named the damage."""
        runs = [series[offset::every] for series in self.series.values() for offset in range(every)]
        runs = [run for run in runs if len(run) > 1]
        false: dict[tuple[str, str, str], list[Row]] = defaultdict(list)
        named = Counter[str]()
        for rows in map(self.findings, runs):
            for row in (each for each in rows if not self.is_true(each)):
                false[row["severity"], row["rule"], row["stream"] or ""].append(row)
            blamed = [row for row in rows if self.is_true(row) and row["servers"] and row["severity"] == "critical"]
            named.update({row["stream"] for row in blamed if row["rule"] == "replica_divergence"})
            for row in filter(self.is_true, rows if in_full and every == 1 else ()):
                print(f"    true, +{row['at'] - self.healthy_until:.0f} s: {row['severity']} {row['summary']}")
        print(f"every {every} of {sum(map(len, runs))} captures, in {len(runs)} series")
        third_last = (each.captured_at for run in runs for each in run[-3:-2])
        could = sum(at.timestamp() > self.healthy_until + SETTLES_S for at in third_last if at)
        for stream, server in self.damaged.items():
            print(f"  {stream} on {server} is named in {named[stream]} series; {could} have three captures of it")
        for (severity, rule, stream), rows in sorted(false.items()):
            print(f"  other {severity}: {rule} {stream}, {len(rows)} times")
            for row in rows[: 6 if in_full else 1]:
                print(f"    {row['cluster']} {row['capture_id'][9:15]} {row['summary']}")
        are_named = all(named[stream] >= could for stream in self.damaged if stream.startswith("KV_"))
        return are_named and all(severity != "critical" for severity, _, _ in false)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--every", type=int, nargs="+", default=[1, 6, 30], help="captures are 10 s apart")
    parser.add_argument("--in-full", action="store_true", help="print more of the findings")
    options = parser.parse_args()
    verdict = Verdict(options.folder)
    verdict.tell_the_load()
    are_right = [verdict.tell(every, in_full=options.in_full) for every in options.every]
    sys.exit(0 if all(are_right) else "There was a false critical, or a damaged bucket was not named.")


if __name__ == "__main__":
    main()
