"""A cluster on disks whose power can be cut, publishers that keep their acks, and the truth of what was lost."""

import asyncio
import itertools
import random
import re
import threading
import time
from collections import Counter, defaultdict
from contextlib import ExitStack, contextmanager, suppress

import nats
from nats.errors import Error

from acklake.drill.lab.disks import Disk
from tests.capture.probes.support import ACCOUNTS
from tests.support.nats_cluster import APP_LOGIN, NatsCluster
from tests.support.processes import wait_for

STREAMS = {
    "PLAIN": {"allow_direct": True},
    "SINGLE": {"num_replicas": 1},
    "QUEUE": {"retention": "workqueue"},
    "BUCKET": {"max_msgs_per_subject": 1, "allow_direct": True, "allow_rollup_hdrs": True},
}
PER_SECOND, KEYS = 20, 500


@contextmanager
def cluster_on_disks(folder, **options):
    """Yields the cluster, and a function that cuts the power of some of its servers."""
    with ExitStack() as stack:
        folder.mkdir(parents=True, exist_ok=True)
        cluster = NatsCluster(folder, accounts=ACCOUNTS, **options)
        cluster.disks = {node: stack.enter_context(Disk(cluster.store(node))) for node in cluster.nodes}

        def cut_power(*nodes):
            for node in nodes:
                cluster.kill(node)
            for node in nodes:
                cluster.disks[node].cut_power()

        yield stack.enter_context(cluster), cut_power


class Publishers:
    """One for each stream, and a worker that drains QUEUE. Those that `buffer` send all that they owe at once."""

    def __init__(self, cluster, streams, *, buffer=False):
        self.cluster, self.streams, self.buffer = cluster, list(streams), buffer
        self.acks = defaultdict(list)  # by stream: the sequence and the number of each message
        self.ledger = []  # as docs/ledgers.md has it
        self._done, self._numbers = threading.Event(), itertools.count()
        self._thread = threading.Thread(target=lambda: asyncio.run(self._run()))

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._done.set()
        self._thread.join()

    def wait_for_acks(self, count, streams=None, seconds=40):
        """So many more on each stream. A stream that a fault has left without a leader is given up on."""
        goals = {stream: len(self.acks[stream]) + count for stream in streams or self.streams}
        with suppress(TimeoutError):
            wait_for(lambda: all(len(self.acks[each]) >= goal for each, goal in goals.items()), "acks", seconds)

    async def _run(self):
        async def ignore(_):
            pass

        patience = {"max_reconnect_attempts": -1, "reconnect_time_wait": 0.2, "connect_timeout": 1, "error_cb": ignore}
        alive = {"ping_interval": 1, "max_outstanding_pings": 2, "pending_size": 1 << 20 if self.buffer else 0}
        connection = await nats.connect(self.cluster.client_urls, **APP_LOGIN, **patience, **alive)
        js = connection.jetstream(timeout=1)
        workers = [self._drain(js)] if "QUEUE" in self.streams else []
        await asyncio.gather(*workers, *(self._write(js, stream) for stream in self.streams))
        with suppress(Error, OSError, TimeoutError):
            await asyncio.wait_for(connection.close(), 2)

    async def _write(self, js, stream):
        async def send():
            number = next(self._numbers)
            with suppress(Error, TimeoutError, OSError):
                ack = await js.publish(f"{stream.lower()}.{chance.randrange(KEYS)}", b"<ack %09d>" % number)
                self.acks[stream].append((ack.seq, number))
                self.ledger.append({"stream": stream, "seq": ack.seq, "time": time.time(), "msg_id": f"m{number}"})
                return True
            return False

        started, chance = time.monotonic(), random.Random(stream)
        while not self._done.is_set():
            await asyncio.sleep(1 / PER_SECOND)
            if await send() and self.buffer:
                owed = int((time.monotonic() - started) * PER_SECOND) - len(self.acks[stream])
                await asyncio.gather(*(send() for _ in range(owed)))

    async def _drain(self, js):
        worker = await js.pull_subscribe_bind("worker", "QUEUE")
        while not self._done.is_set():
            with suppress(Error, TimeoutError, OSError):
                for message in await worker.fetch(100, timeout=0.5):
                    await message.ack()
            await asyncio.sleep(0.1)


def create_streams(cluster, streams=STREAMS):
    for name, config in streams.items():
        cluster.create_stream(name, **config)
    if "QUEUE" in streams:
        wait_for(lambda: cluster.create_consumer("QUEUE", "worker"), "the worker's consumer")


def truth_of(cluster, publishers, acked_before):
    """By stream, the sequences of the acks from before the fault: those `lost`, and those that each replica `kept`.

    An ack is lost if its sequence was acknowledged again, or no replica has come that far. A replica has kept it if its
    payload is anywhere in the replica's block files, even as a removed message. It stops the servers to read those.
    """
    heads = {
        stream: max(
            (each["state"]["last_seq"] for node in cluster.running for each in cluster.stream_details(node, stream)),
            default=0,
        )
        for stream in publishers.streams
    }
    time.sleep(0.5)
    for node in cluster.running:
        cluster.kill(node)
    truth = {}
    for stream in publishers.streams:
        acks, times_acked = publishers.acks[stream], Counter(seq for seq, _ in publishers.acks[stream])
        earlier, kept = acks[: acked_before[stream]], {}
        for node in cluster.nodes:
            blocks = b"".join(file.read_bytes() for file in cluster.stream_folder(node, stream).glob("msgs/*.blk"))
            numbers = set(map(int, re.findall(rb"<ack (\d{9})>", blocks)))
            kept[node] = [seq for seq, number in earlier if number in numbers]
        truth[stream] = {
            "lost": [seq for seq, _ in earlier if times_acked[seq] > 1 or seq > heads[stream]],
            "kept": kept,
        }
    return truth


def wrongly_named(finding, truth):
    """The named replicas that kept a message of the stated range, and the trusted ones that lack its last."""
    first, last, kept = finding["from_seq"] or finding["to_seq"], finding["to_seq"], truth["kept"]
    blamed = [node for node in finding["servers"] if any(first <= seq <= last for seq in kept[node])]
    return blamed + [node for node in finding["trusted"] if last not in kept[node]]
