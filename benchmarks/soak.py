"""A real three-node cluster under load, through restarts, scaling and deploys, and at the end with a damaged replica.

Run it from the checkout: python -m benchmarks.soak FOLDER
The captures stay in the folder, and `python -m benchmarks.soak_verdict FOLDER` judges them again.
"""

import argparse
import json
import multiprocessing
import threading
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import cycle
from pathlib import Path

from acklake.pipeline.capture import Target, collect
from acklake.settings import Cluster, Settings
from benchmarks.soak_load import CONSUMERS, STREAMS, run_load
from tests.support.nats_cluster import SYS_LOGIN, NatsCluster
from tests.support.processes import wait_for

CAPTURE_EVERY_S, OPERATION_EVERY_S, PATIENCE_S = 10, 50, 90
DAMAGED_SERVER, DAMAGED_STREAMS = "n2", ("KV_latest", "KV_history", "JOBS", "EVENTS")


class Soak:
    def __init__(self, cluster: NatsCluster, folder: Path) -> None:
        self.cluster, self.folder = cluster, folder
        self.acked = multiprocessing.Value("q", 0)
        self.is_over = threading.Event()

    def note(self, what: str, **details: object) -> None:
        line = json.dumps({"at": time.time(), "acked": self.acked.value, "what": what, **details})
        print(time.strftime("%T"), line, flush=True)
        with (self.folder / "diary.jsonl").open("a") as diary:
            diary.write(line + "\n")

    def ask(self, subject: str, body: object = None) -> None:
        wait_for(lambda: self.cluster.api(subject, body), subject, PATIENCE_S)

    def declare(self) -> None:
        for name, config in STREAMS.items():
            self.cluster.create_stream(name, **config)
        for stream, name in CONSUMERS:
            self.add_consumer(stream, name)

    def add_consumer(self, stream: str, name: str) -> None:
        settings = {"filter_subject": CONSUMERS[stream, name][0], "max_ack_pending": 5000, "ack_wait": 10**10}
        wait_for(lambda: self.cluster.create_consumer(stream, name, **settings), name, PATIENCE_S)

    def deploy(self) -> None:
        self.declare()
        for stream, name in (("JOBS", "quick"), ("EVENTS", "billing"), ("ORDERS", "reader")):
            try:
                self.cluster.api(f"CONSUMER.DELETE.{stream}.{name}")
            finally:
                self.add_consumer(stream, name)

    def restart(self, node: str, meanwhile: Callable[[], None] = lambda: None) -> None:
        try:
            self.cluster.stop(node)
            meanwhile()
        finally:
            self.cluster.start(node, wait=False)
        wait_for(lambda: self.cluster.monitor(node, "healthz"), f"{node} to be healthy", PATIENCE_S)

    def restart_all(self) -> None:
        for node in self.cluster.nodes:
            self.restart(node)
            time.sleep(5)

    def scale(self, stream: str) -> None:
        config = wait_for(lambda: self.cluster.api(f"STREAM.INFO.{stream}")["config"], stream, PATIENCE_S)
        try:
            self.ask(f"STREAM.UPDATE.{stream}", config | {"num_replicas": 1})
            time.sleep(15)
        finally:
            self.ask(f"STREAM.UPDATE.{stream}", config | {"num_replicas": 3})

    def remove_blocks(self) -> None:
        for stream in DAMAGED_STREAMS:
            folder = self.cluster.stream_folder(DAMAGED_SERVER, stream) / "msgs"
            blocks = sorted(folder.glob("*.blk"), key=lambda block: int(block.stem))
            if len(blocks) > 1:
                self.note("damage", server=DAMAGED_SERVER, stream=stream, bytes=blocks[-2].stat().st_size)
                blocks[-2].unlink()

    def operations(self) -> Iterator[tuple[str, Callable[[], None]]]:
        scaled = cycle(["KV_latest", "JOBS", "EVENTS", "KV_history", "ORDERS", "CAPPED"])
        while True:
            yield "deploy", self.deploy
            yield "rolling restart", self.restart_all
            for stream in (next(scaled), next(scaled)):
                yield f"scale {stream}", partial(self.scale, stream)
            yield "nothing", lambda: None

    def attempt(self, what: str, operation: Callable[[], None]) -> None:
        """The soak goes on after a request that the cluster was too busy for, and the diary tells of it."""
        self.note(what)
        try:
            operation()
        except Exception as error:
            self.note("failed", operation=what, error=repr(error)[:300])

    def keep_capturing(self) -> None:
        """In both ways, each as a cluster of its own."""
        settings, start = Settings(lake=str(self.folder / "lake")), time.monotonic()
        targets = [
            Target("ports", Cluster(urls=self.cluster.monitoring_urls)),
            Target("system", Cluster(urls=self.cluster.client_urls, **SYS_LOGIN)),
        ]
        while not self.is_over.wait(CAPTURE_EVERY_S - (time.monotonic() - start) % CAPTURE_EVERY_S):
            for target in targets:
                collect(settings, target)

    def run(self, rate: int, healthy_s: float, damaged_s: float) -> None:
        self.declare()
        ports = [each["client"] for each in self.cluster.ports.values()]
        load = multiprocessing.Process(target=run_load, args=(ports, rate, self.acked), daemon=True)
        load.start()
        self.note("begin")
        capturing, end = threading.Thread(target=self.keep_capturing), time.monotonic() + healthy_s
        capturing.start()
        try:
            time.sleep(OPERATION_EVERY_S / 2)
            for what, operation in self.operations():
                if (next_at := time.monotonic() + OPERATION_EVERY_S) > end:
                    break
                self.attempt(what, operation)
                time.sleep(max(0, next_at - time.monotonic()))
            time.sleep(max(0, end - time.monotonic()))
            self.attempt("healthy until here", partial(self.restart, DAMAGED_SERVER, self.remove_blocks))
            time.sleep(damaged_s)
            for stream in DAMAGED_STREAMS:
                held = {node: self.cluster.stream_details(node, stream)[0]["state"] for node in self.cluster.nodes}
                self.note("holds", stream=stream, **{node: state["messages"] for node, state in held.items()})
        finally:
            self.is_over.set()
            capturing.join()
            load.terminate()
            self.note("end")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="a new folder for the captures and the servers' stores")
    parser.add_argument("--rate", type=int, default=2400, help="writes a second")
    parser.add_argument("--minutes", type=float, default=30, help="before the damage")
    parser.add_argument("--damaged-minutes", type=float, default=4, help="after it")
    parser.add_argument("--server", default="nats-server", help="the program, and so the version")
    options = parser.parse_args()
    options.folder.mkdir(parents=True)
    with NatsCluster(options.folder.absolute() / "servers", binary=options.server) as cluster:
        Soak(cluster, options.folder.absolute()).run(options.rate, 60 * options.minutes, 60 * options.damaged_minutes)


if __name__ == "__main__":
    main()
