"""How much probes slow a publisher down, on a real three-node cluster.

One publisher waits for each ack. Turns with and without probes alternate, so that both meet the same noise, and in a
probed turn one capture follows another. Run it from the checkout: python -m benchmarks.probe_latency
"""

import argparse
import asyncio
import multiprocessing
import statistics
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from nats.aio.client import Client

from acklake.lake.storage.base import FolderStorage
from acklake.pipeline.capture import Target, look
from acklake.settings import Cluster, Probe
from tests.capture.probes.support import LOGIN, probed_cluster, wait_for_direct_gets
from tests.support.nats_cluster import NatsCluster

MESSAGES, SIZE, PAUSE_S = 20_000, 256, 0.002


async def fill(connection: Client) -> None:
    js = connection.jetstream(timeout=60)
    for _ in range(MESSAGES // 500):
        await asyncio.gather(*(js.publish("orders.new", bytes(SIZE)) for _ in range(500)))


def latencies_ms(cluster: NatsCluster, seconds: float) -> list[float]:
    async def publish(connection: Client) -> list[float]:
        js, taken, end = connection.jetstream(timeout=60), [], time.monotonic() + seconds
        while (start := time.monotonic()) < end:
            await js.publish("orders.new", bytes(SIZE))
            taken.append((time.monotonic() - start) * 1000)
            await asyncio.sleep(PAUSE_S)
        return taken

    return list(cluster.run(publish))


def probe(lake: Path, target: Target, seconds: float) -> None:
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        look(FolderStorage(lake), target)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", default="nats-server")
    parser.add_argument("--turns", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=2)
    options = parser.parse_args()
    without: list[float] = []
    probed: list[float] = []
    with (
        tempfile.TemporaryDirectory() as folder,
        probed_cluster(Path(folder), binary=options.binary) as cluster,
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as collector,
    ):
        cluster.create_stream("ORDERS", allow_direct=True)
        cluster.publish("orders.new")
        wait_for_direct_gets(cluster, ["ORDERS"])
        cluster.run(fill)
        probes = [Probe(**LOGIN, urls=cluster.client_urls, scrub=True, canary=True, max_seconds=options.seconds)]
        arguments = (Path(folder, "lake"), Target("lab", Cluster(urls=cluster.monitoring_urls, probes=probes)))
        collector.submit(probe, *arguments, 0.1).result()  # the imports, and the canary's stream
        for _ in range(options.turns):
            without += latencies_ms(cluster, options.seconds)
            probing = collector.submit(probe, *arguments, options.seconds)
            probed += latencies_ms(cluster, options.seconds)
            probing.result()
        print(f"nats-server {cluster.monitor('n1', 'varz')['version']}: {len(without):,} and {len(probed):,} publishes")
    for percentile in (50, 90, 99):
        before, after = (statistics.quantiles(taken, n=100)[percentile - 1] for taken in (without, probed))
        print(f"p{percentile}: {before:.2f} ms without probes, {after:.2f} ms with them, {after / before:.2f} times")


if __name__ == "__main__":
    main()
