"""`acklake check` beside `nats server stream-check` and `consumer-check`, on one real cluster.

Run it from the checkout, as root, which the power cut needs: python -m benchmarks.peer
"""

import asyncio
import csv
import json
import statistics
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from nats.aio.client import Client
from nats.errors import Error

from acklake.drill.lab.disks import Disk, require_disks
from acklake.model.catalogue import STANDING_RULES
from benchmarks.measuring import acklake, timed
from tests.support import damage
from tests.support.nats_cluster import SYS_LOGIN, NatsCluster
from tests.support.processes import find_tool

TIMES = 10
STREAM = "ORDERS"


class Answer(NamedTuple):
    seconds: float
    is_alarm: bool
    named: set[str]


def ours(cluster: Any, *earlier: Path) -> Answer:
    seconds, output = acklake("check", *earlier, *cluster.monitoring_urls, "--format", "json")
    findings = json.loads(output)["findings"]
    alarms = [row for row in findings if row["severity"] != "info" and row["rule"] not in STANDING_RULES]
    return Answer(seconds, bool(alarms), {server for row in alarms for server in row["servers"]})


def theirs(cluster: Any, command: str) -> Answer:
    """It has no verdict, so any row that is not IN SYNC counts as an alarm, and as naming its node."""
    login = ("--user", SYS_LOGIN["user"], "--password", SYS_LOGIN["password"])
    cli = (find_tool("nats", "make servers"), "--no-context", "-s", cluster.client_url("n1"), *login)
    seconds, output = timed(*cli, "server", command, "--csv")
    table = output[output.index("Stream Replica," if command == "stream-check" else "Consumer,") :]
    rows = [row for row in csv.DictReader(table.splitlines()) if row["Status"]]
    assert rows, output
    flagged = {row["Node"].rstrip("*") for row in rows if row["Status"] != "IN SYNC"}
    return Answer(seconds, bool(flagged), flagged)


def compare(title: str, cluster: Any, at_fault: set[str], *earlier: Path) -> None:
    rounds = [
        (ours(cluster, *earlier), theirs(cluster, "stream-check"), theirs(cluster, "consumer-check"))
        for _ in range(TIMES)
    ]
    print(title)
    for name, answers in zip(
        ("acklake check", "stream-check", "consumer-check"), zip(*rounds, strict=True), strict=True
    ):
        exact = sum(answer.is_alarm and answer.named == at_fault for answer in answers)
        innocent = sum(bool(answer.named - at_fault) for answer in answers)
        print(
            f"  {name:15} alarms {sum(answer.is_alarm for answer in answers):2}  named exactly {exact:2}  "
            f"named a sound replica {innocent:2}  {statistics.median(answer.seconds for answer in answers):.2f} s",
            flush=True,
        )


@contextmanager
def under_load(cluster: Any) -> Iterator[None]:
    done = threading.Event()

    async def work(connection: Client) -> None:
        js = connection.jetstream()
        reader = await js.pull_subscribe_bind("worker", STREAM)

        async def write() -> None:
            while not done.is_set():
                with suppress(Error, TimeoutError):
                    await js.publish("orders.new", b"x" * 50)
                await asyncio.sleep(0.02)

        async def read() -> None:
            while not done.is_set():
                with suppress(Error, TimeoutError):
                    for message in await reader.fetch(50, timeout=1):
                        await message.ack()

        await asyncio.gather(write(), write(), read())

    thread = threading.Thread(target=cluster.run, args=[work])
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def save_round(cluster: Any, folder: Path) -> Path:
    folder.mkdir()
    for node in cluster.nodes:
        for name, endpoint in (("jsz", "jsz?consumers=true&config=true&raft=true"), ("varz", "varz")):
            (folder / f"{node}.{name}.json").write_text(json.dumps(cluster.monitor(node, endpoint)))
    return folder


def main() -> None:
    require_disks()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        cluster = NatsCluster(folder)
        disks = [stack.enter_context(Disk(cluster.store(node))) for node in cluster.nodes]
        stack.enter_context(cluster)
        damage.fill_blocks(cluster, STREAM)
        config = cluster.api(f"STREAM.INFO.{STREAM}")["config"]
        cluster.api(f"STREAM.UPDATE.{STREAM}", config | {"max_bytes": -1})
        cluster.create_consumer(STREAM, "worker")
        with under_load(cluster):
            compare("Healthy, under load", cluster, set())
        damage.cut_a_block(cluster, "n2", STREAM)
        with under_load(cluster):
            compare("A block cut on n2, under load", cluster, {"n2"})
        print(f"{cluster.api(f'STREAM.INFO.{STREAM}')['state']['last_seq']:,} messages were published")

        damage.repair(cluster, STREAM, "n1")
        for disk in disks:
            disk.sync()
        acked = cluster.publish("orders.new", 500)
        earlier = save_round(cluster, folder / "before")
        for node in cluster.nodes:
            cluster.kill(node)
        for disk in disks:
            disk.cut_power()
        cluster.start(*cluster.nodes)
        damage.wait_for_copies(cluster, STREAM, 3)
        lost = acked - cluster.api(f"STREAM.INFO.{STREAM}")["state"]["last_seq"]
        compare(f"After a power cut that lost {lost} acks", cluster, set(cluster.nodes), earlier)


if __name__ == "__main__":
    main()
