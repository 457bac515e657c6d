"""Real power cuts under `acklake watch` at its shipped settings, beside `nats server stream-check` on the same cuts.

Run it from the checkout, as root: python -m benchmarks.power_cuts --binary nats-server --binary nats-server-2.12.1
"""

import argparse
import csv
import json
import multiprocessing
import subprocess
import tempfile
import time
from collections import Counter, defaultdict
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

from acklake.capture.watch.timing import FOLLOWED_FOR_S
from acklake.drill.lab.disks import require_disks
from tests.capture.probes.support import LOGIN
from tests.support.nats_cluster import SYS_LOGIN
from tests.support.power_cuts import (
    PER_SECOND,
    STREAMS,
    Publishers,
    cluster_on_disks,
    create_streams,
    truth_of,
    wrongly_named,
)
from tests.support.processes import find_tool
from tests.support.watching import Watch, judge_lake, settings_for

UNSYNCED = 6 * PER_SECOND  # acks on each stream between the last sync and the cut
REPLICATED = [name for name, config in STREAMS.items() if config.get("num_replicas") != 1]
# Their replicas stamp sequences by their own clocks, or start empty. They are there to draw false alarms.
TRAPS = {"UNREAD": {"retention": "interest"}, "VOLATILE": {"storage": "memory"}}
MIRROR = {"COPY": {"mirror": {"name": "BUCKET"}}}


class Case(NamedTuple):
    group: str
    fault: str
    binary: str
    turn: int = 0

    @property
    def name(self) -> str:
        return f"{self.group}-{self.fault}-{Path(self.binary).name}-{self.turn}"


PLAN = {
    "steady": ["all", "all", "all", "quorum", "quorum", "quorum-heard", "split", "split"],
    "buffered": ["all", "all", "quorum"],
    "buffered-login": ["all", "all", "quorum"],
    "system-account": ["all"],
    "control": ["always", "kill", "rolling", "operations"],
}


def strike(fault: str, cluster: Any, cut_power: Any, publishers: Publishers) -> dict[str, int]:
    """Returns how many acks each stream had given when the fault came."""
    if fault == "split":  # n1 misses the acks, n2 loses them, and the two elect a leader while n3 does not answer
        cluster.kill("n1")
        publishers.wait_for_acks(2, REPLICATED)
    publishers.wait_for_acks(UNSYNCED, REPLICATED)
    if fault == "rolling":
        for node in cluster.nodes:
            cluster.stop(node)
            cluster.start(node)
            publishers.wait_for_acks(2 * PER_SECOND)
    elif fault == "operations":
        operate(cluster, publishers)
    elif fault == "kill":
        for node in cluster.nodes:
            cluster.kill(node)
    else:
        cut_power(*{"quorum": ["n1", "n2"], "quorum-heard": ["n1", "n2"], "split": ["n2"]}.get(fault, cluster.nodes))
    time.sleep(2)
    acked = {stream: len(publishers.acks[stream]) for stream in publishers.streams}
    stopped = [node for node in cluster.nodes if node not in cluster.running]
    if fault in ("quorum", "split"):
        with cluster.paused("n3"):
            cluster.start(*stopped, wait=False)
            publishers.wait_for_acks(2 * PER_SECOND, REPLICATED, seconds=25)
    else:
        cluster.start(*stopped, wait=False)
    publishers.wait_for_acks(UNSYNCED + 2 * PER_SECOND, seconds=30)
    return acked


def operate(cluster: Any, publishers: Publishers) -> None:
    """What operators do to streams on an ordinary day."""
    config = cluster.api("STREAM.INFO.PLAIN")["config"]
    for subject, body in (
        *((f"STREAM.LEADER.STEPDOWN.{name}", None) for name in REPLICATED),
        ("STREAM.PURGE.BUCKET", None),
        ("STREAM.PURGE.SINGLE", None),
        ("STREAM.UPDATE.PLAIN", config | {"num_replicas": 1}),
        ("STREAM.UPDATE.PLAIN", config),
        ("STREAM.DELETE.UNREAD", None),
    ):
        cluster.api(subject, body)
        publishers.wait_for_acks(PER_SECOND, STREAMS)
    cluster.create_stream("UNREAD", **TRAPS["UNREAD"])


def flagged_by_the_cli(cluster: Any) -> list[str]:
    """Once the publishers have stopped, which suits it best. Any row that is not IN SYNC counts."""
    login = ("--user", SYS_LOGIN["user"], "--password", SYS_LOGIN["password"])
    command = (find_tool("nats", "make servers"), "--no-context", "-s", cluster.client_url("n1"), *login)
    output = subprocess.run([*command, "server", "stream-check", "--csv"], capture_output=True, text=True).stdout
    rows = [row for row in csv.DictReader(output[output.index("Stream Replica,") :].splitlines()) if row["Status"]]
    return sorted({row["Stream Replica"] for row in rows if row["Status"] != "IN SYNC"})


def run_case(case: Case, folder: Path) -> None:
    jetstream, is_control = "sync_interval: always" if case.fault == "always" else "", case.group == "control"
    with (
        tempfile.TemporaryDirectory() as servers,
        cluster_on_disks(Path(servers), binary=case.binary, jetstream=jetstream) as (cluster, cut_power),
    ):
        written = STREAMS | TRAPS if is_control else STREAMS
        create_streams(cluster, written | MIRROR if is_control else written)
        probe = LOGIN | {"urls": cluster.client_urls, "canary": True} if case.group.endswith("login") else None
        settings = settings_for(cluster.monitoring_urls, probe)
        if case.group == "system-account":
            settings = settings_for(cluster.client_urls, **SYS_LOGIN)
        with Publishers(cluster, written, buffer=case.group.startswith("buffered")) as publishers:
            publishers.wait_for_acks(PER_SECOND)
            with Watch(folder, settings=settings) as watch:
                publishers.wait_for_acks(PER_SECOND)
                for disk in cluster.disks.values():
                    disk.sync()
                acked = strike(case.fault, cluster, cut_power, publishers)
                watch.wait_for_captures(1, urgent=True)
                time.sleep(FOLLOWED_FOR_S + 10 if is_control else 0)  # the follow-ups must raise nothing either
                watch.stop()
        time.sleep(1)
        result = {"cli": flagged_by_the_cli(cluster), "truth": truth_of(cluster, publishers, acked)}
    (folder / "result.json").write_text(json.dumps(result))


def score(case: Case, folder: Path) -> Counter[str]:
    result, judged = json.loads((folder / "result.json").read_text()), judge_lake(folder / "lake")
    counts, notes = Counter(cuts=1), []
    for stream in STREAMS:
        truth = result["truth"][stream]
        found = [row for row in judged.of("sequence_regression") if row["stream"] == stream]
        incidents = [row for row in judged.incidents if (row["rule"], row["stream"]) == ("sequence_regression", stream)]
        is_proven = any((row["severity"], row["certainty"]) == ("critical", "proven") for row in found)
        outcome = {
            "lost acks": truth["lost"],
            "proven": truth["lost"] and is_proven,
            "flagged by the CLI": truth["lost"] and stream in result["cli"],
            "MISSED": truth["lost"] and not is_proven,
            "FALSE": found and not truth["lost"],
            "WRONG RANGE": any(wrongly_named(row, truth) for row in found),
            "SEVERAL INCIDENTS": len(incidents) > 1,
            "RESOLVED": truth["lost"] and any(row["resolved_at"] for row in incidents),
        }
        counts.update(name for name, holds in outcome.items() if holds)
        notes += [f"{stream} {name}" for name, holds in outcome.items() if holds and name.isupper()]
        if truth["lost"] and is_proven:
            counts.update({"acks in those": len(truth["lost"]), "stated": incidents[-1]["messages"] or 0})
    doubts = judged.of("unverified_restart", alarms_only=case.group == "control")
    if case.group == "control":
        raised = {row["incident_id"]: row for row in (*judged.alarms, *doubts)}.values()
        counts["RAISED"] += len(raised)
        notes += [f"{row['rule']}: {row['summary']}" for row in raised]
    elif doubts:
        counts["missed, but with an unverified_restart"] += counts["MISSED"]
    print(f"{case.name}: {counts['proven']} of {counts['lost acks']} proven", *notes, sep="; ", flush=True)
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", action="append", help="once for each version")
    parser.add_argument("--only", default="", help="the cases whose name contains this")
    parser.add_argument("--at-once", type=int, default=3)
    parser.add_argument("--keep", type=Path, help="a folder for the lakes; cases that it has are only judged again")
    options = parser.parse_args()
    require_disks()
    cases = [
        Case(group, fault, binary, faults[:place].count(fault))
        for group, faults in PLAN.items()
        for place, fault in enumerate(faults)
        for binary in options.binary or ["nats-server"]
    ]
    cases = [case for case in cases if options.only in case.name]
    totals: dict[str, Counter[str]] = defaultdict(Counter)
    with (
        tempfile.TemporaryDirectory() as scratch,
        ProcessPoolExecutor(options.at_once, multiprocessing.get_context("spawn")) as pool,
    ):
        folders = {case: (options.keep or Path(scratch)).absolute() / case.name for case in cases}
        runs = {case: pool.submit(run_case, case, folder) for case, folder in folders.items() if not folder.exists()}
        for case, folder in folders.items():
            error = runs[case].exception() if case in runs else None
            if (folder / "result.json").exists():
                totals[case.group] += score(case, folder)
            else:
                print(f"{case.name}: did not finish ({error!r})", flush=True)
    for group, counts in totals.items():
        print(f"{group}: {', '.join(f'{name} {count:,}' for name, count in counts.items())}")


if __name__ == "__main__":
    main()
