"""What `acklake watch` costs at 1,000 streams a server: the servers' CPU, publish latency, its memory and the lake.

Run it from the checkout: python -m benchmarks.watch_cost, and for the memory over an hour, add --minutes 60
"""

import argparse
import asyncio
import itertools
import signal
import statistics
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import psutil
from nats.aio.client import Client

from acklake.capture.watch.memory import STREAMS_PER_S
from acklake.facts.flatten import SNAPSHOT_FILE, WATCHED_FILE
from acklake.lake.raw import Capture, land
from acklake.lake.storage.base import FolderStorage
from benchmarks.measuring import acklake
from tests.support.nats_cluster import NatsCluster
from tests.support.watching import Watch, captures_in, lines_of

TURNS, TURN_S, PER_SECOND = 4, 8, 50
LOOK = "jsz?accounts=true&streams=true&raft=true"


async def fill(connection: Client, streams: int, replicas: int) -> None:
    js, at_once = connection.jetstream(timeout=120), asyncio.Semaphore(10)

    async def add(name: str) -> None:
        async with at_once:
            await js.add_stream(name=name, num_replicas=replicas, max_msgs=100)

    await asyncio.gather(*(add(f"S{number}") for number in range(streams)))


def publish(cluster: Any, streams: int, seconds: float) -> list[float]:
    """To each stream in turn. Returns the milliseconds until each ack."""

    async def work(connection: Client) -> list[float]:
        js, taken, end = connection.jetstream(timeout=60), [], time.monotonic() + seconds
        while (start := time.monotonic()) < end:
            await js.publish(f"S{int(start * PER_SECOND) % streams}", bytes(100))
            taken.append((time.monotonic() - start) * 1000)
            await asyncio.sleep(1 / PER_SECOND)
        return taken

    return list(cluster.run(work))


def keep_all_moving(cluster: Any, streams: int, seconds: float) -> None:
    """A message to every stream every ten seconds, which keeps the watcher's memory of tips full."""

    async def work(connection: Client) -> None:
        end = time.monotonic() + seconds
        for second in itertools.takewhile(lambda _: time.monotonic() < end, itertools.count()):
            for number in range(second % 10, streams, 10):
                await connection.publish(f"S{number}", bytes(100))
            await asyncio.sleep(1)

    cluster.run(work)


def cpu_s(processes: list[psutil.Process]) -> float:
    return float(sum(sum(process.cpu_times()[:2]) for process in processes) / len(processes))


def compare_turns(cluster: Any, watch: Any, servers: list[psutil.Process], streams: int) -> None:
    """The watcher is paused in every other turn, so that both sides meet the same noise."""
    taken: dict[bool, list[float]] = {False: [], True: []}
    shares: dict[bool, list[float]] = {False: [], True: []}
    for is_watched in (False, True) * TURNS:
        watch.process.send_signal(signal.SIGCONT if is_watched else signal.SIGSTOP)
        time.sleep(TURN_S if is_watched else 0)  # the capture that follows a gap is no part of a quiet day
        before = cpu_s(servers)
        taken[is_watched] += publish(cluster, streams, TURN_S)
        shares[is_watched].append(round(100 * (cpu_s(servers) - before) / TURN_S, 1))
    print(f"% of a core for each server: {shares[False]} without the watcher, {shares[True]} with it")
    for percentile in (50, 90, 99):
        without, watched = (statistics.quantiles(taken[each], n=100)[percentile - 1] for each in (False, True))
        print(f"publish p{percentile}: {without:.2f} ms without, {watched:.2f} ms with, {watched / without:.2f} times")


def cost_of_a_look_s(cluster: Any, server: psutil.Process) -> float:
    """Back to back, where the noise of the Raft groups' heartbeats counts for little."""
    before, start = cpu_s([server]), time.monotonic()
    for _ in range(50):
        cluster.monitor("n1", LOOK)
    busy, seconds = cpu_s([server]), time.monotonic() - start
    time.sleep(seconds)
    return (2 * busy - before - cpu_s([server])) / 50


def peak_mb(process: psutil.Process) -> float:
    return int(Path(f"/proc/{process.pid}/status").read_text().partition("VmHWM:")[2].split()[0]) * 1024 / 1e6


def growth_of_the_lake(captures: list[Capture]) -> float:
    """Beside the same captures as `collect` would have landed them. Both lakes are run and measured whole."""
    sizes = []
    for landed in (captures, [replace(each, files={SNAPSHOT_FILE: each.files[SNAPSHOT_FILE]}) for each in captures]):
        with tempfile.TemporaryDirectory() as folder:
            lake = FolderStorage(Path(folder))
            for capture in landed:
                land(lake, capture)
            acklake("run", "--lake", folder)
            sizes.append(sum(entry.size for entry in lake.entries("")))
    return sizes[0] / sizes[1] - 1


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--streams", type=int, default=1000, help="on each of three servers")
    parser.add_argument("--replicas", type=int, default=3, choices=(1, 3))
    parser.add_argument("--minutes", type=int, default=0, help="only follow the watcher's memory, for so long")
    options = parser.parse_args()
    streams = options.streams * 3 // options.replicas
    with tempfile.TemporaryDirectory() as folder, NatsCluster(Path(folder)) as cluster:
        cluster.run(lambda connection: fill(connection, streams, options.replicas))
        servers = sorted(psutil.Process().children(), key=lambda server: server.cmdline()[-1])
        look_s = cost_of_a_look_s(cluster, servers[0])
        with Watch(folder, *cluster.monitoring_urls, "--timeout", "30s") as watch:
            watcher = psutil.Process(watch.process.pid)
            for minute in range(1, options.minutes + 1):
                before = cpu_s([watcher])
                keep_all_moving(cluster, streams, 60)
                share = 100 * (cpu_s([watcher]) - before) / 60
                print(f"minute {minute}: {watcher.memory_info().rss / 1e6:.0f} MB, {share:.1f}% of a core", flush=True)
            if not options.minutes:
                publish(cluster, streams, 2 * TURN_S)
                compare_turns(cluster, watch, servers, streams)
            print(f"the watcher's peak: {peak_mb(watcher):.0f} MB", flush=True)
            captures = captures_in(watch.lake)
            for node in cluster.nodes:
                cluster.kill(node)
            cluster.start(*cluster.nodes)
            keep_all_moving(cluster, streams, 60)
            print(f"its peak through a restart of every server: {peak_mb(watcher):.0f} MB", flush=True)
            watch.stop()
        every_capture = captures_in(watch.lake)
    if options.minutes:
        print(f"watching added {100 * growth_of_the_lake(captures):.1f}% to a lake of {len(captures)} captures")
    spans = [span for each in every_capture for span in lines_of(each, WATCHED_FILE) if "interval_s" in span]
    longest, shortest = statistics.median(span["interval_s"] for span in spans), max(1, options.streams / STREAMS_PER_S)
    print(f"a look costs a server {look_s * 1000:.0f} ms: {100 * look_s / shortest:.1f}% of a core at the fastest pace")
    print(f"the longest time between two looks, in the median span: {longest:.1f} s")


if __name__ == "__main__":
    main()
