"""Busy streams that remove messages in every legitimate way, read while they do."""

import asyncio
import random
import threading
import time
from contextlib import suppress

import pytest
from nats.errors import Error
from nats.js.errors import NotFoundError

from tests.capture.probes.support import Watch, probed_cluster, wait_for_direct_gets
from tests.support.damage import wait_for_copies
from tests.support.judging import judge_captures

pytestmark = pytest.mark.system

STREAMS = {
    "PLAIN": {},
    "EXPIRING": {"max_age": 10**9, "duplicate_window": 10**8},
    "CAPPED": {"max_msgs": 40},
    "PURGED": {},
    "ORIGIN": {},
    "KV": {"max_msgs_per_subject": 1, "allow_rollup_hdrs": True},
    "QUEUE": {"retention": "workqueue"},
    "INTEREST": {"retention": "interest"},
    "REMADE": {"num_replicas": 1},
}
ROUNDS = 8


async def work(connection, done):
    chance = random.Random(8)
    js = connection.jetstream(timeout=5)
    readers = [await js.pull_subscribe_bind("worker", stream) for stream in ("QUEUE", "INTEREST")]

    async def publish(stream):
        # A stored header of this name looks like a server's status to nats-py.
        headers = {"Status": "404"} if stream == "PLAIN" else None
        await js.publish(f"{stream.lower()}.k{chance.randrange(30)}", b"x" * 40, headers=headers)

    async def consume(reader):
        for message in await reader.fetch(50, timeout=0.05):
            await (message.ack() if chance.random() < 0.95 else message.nak(delay=0.3))

    async def purge():
        await js.purge_stream("PURGED", subject=chance.choice([None, "purged.k1"]))

    async def delete():
        await js.delete_msg("PLAIN", (await js.stream_info("PLAIN")).state.last_seq)

    async def remake():
        with suppress(NotFoundError):
            await js.delete_stream("REMADE")
        await js.add_stream(name="REMADE", subjects=["remade.>"], allow_direct=True)

    async def repeat(pause, action, *arguments):
        while not done.is_set():
            with suppress(Error, TimeoutError):
                await action(*arguments)
            await asyncio.sleep(pause)

    await asyncio.gather(
        *(repeat(0.02, publish, stream) for stream in STREAMS),
        *(repeat(0.02, consume, reader) for reader in readers),
        repeat(0.9, purge),
        repeat(0.4, delete),
        repeat(1.3, remake),
    )


def test_healthy_busy_streams_raise_nothing(tmp_path):
    with probed_cluster(tmp_path) as cluster:
        for name, config in STREAMS.items():
            cluster.create_stream(name, allow_direct=True, **config)
        cluster.create_stream("COPY", mirror={"name": "ORIGIN", "filter_subject": "origin.k1"}, allow_direct=True)
        for name in ("QUEUE", "INTEREST"):
            cluster.create_consumer(name, "worker", filter_subject=f"{name.lower()}.*")
        # No worker takes the queue's message, so its replicas have a range in common at whatever moments they are read.
        for subject in ("queue.left.alone", "interest.k0", "kv.k0"):
            cluster.publish(subject, 1)
        wait_for_direct_gets(cluster, ["QUEUE", "INTEREST", "KV"])
        watch, done, readings = Watch(cluster, "busy", scrub=True, canary=True), threading.Event(), []
        worker = threading.Thread(target=cluster.run, args=[lambda connection: work(connection, done)])
        worker.start()
        try:
            for _ in range(ROUNDS):
                time.sleep(0.7)
                readings.append(watch.capture())
        finally:
            done.set()
            worker.join()
        watch.capture(2)  # a stream that is made anew right beside a restart is rightly suspected
        cluster.stop("n2")
        cluster.start("n2")
        for name in ("PLAIN", "KV", "CAPPED", "PURGED"):
            wait_for_copies(cluster, name, 3)
        watch.capture(2)
        consumers = {name: cluster.api(f"CONSUMER.NAMES.{name}")["consumers"] for name in ("PLAIN", "QUEUE")}

    judged = judge_captures(watch.captures)["busy"]

    assert [row["summary"] for row in judged.alarms] == []
    assert [row["summary"] for row in judged.of("unobserved")] == []
    assert consumers == {"PLAIN": [], "QUEUE": ["worker"]}
    for name in ("PLAIN", "EXPIRING", "CAPPED", "PURGED", "KV", "COPY"):
        assert any(reading[name, "scrub"].spans for reading in readings), name
    assert all(reading["QUEUE", "scrub"].outcome == "read" for reading in readings)
    assert any(reading["PLAIN", "anchor"].outcome == "read" for reading in readings)
    assert any("has removed" in (reading["QUEUE", "anchor"].reason or "") for reading in readings)
    assert sum(span.messages for span in readings[-1]["ACKLAKE_CANARY", "canary"].spans) == 5 * (ROUNDS - 1)
