"""Legitimate use of a real cluster, which leaves stores with every kind of removal in them."""

import asyncio
import random
from contextlib import suppress

from nats.errors import TimeoutError as NatsTimeoutError

from tests.support.processes import wait_for

SECRET_SUBJECT = "patient-4711"
SECRET_PAYLOAD = b"diagnosis-xylophonia"
SMALL_BLOCKS = {"max_bytes": 127_000}  # for which a server chooses blocks of 32 kB
SINGLE_HOST_TAG = "single"  # without it the only copy lands anywhere, also on a server that the test stops
STREAMS = {
    "PLAIN": SMALL_BLOCKS,
    "COUNTED": {"max_msgs": 150} | SMALL_BLOCKS,
    "SIZED": {"max_bytes": 50_000},
    "EXPIRING": {"max_age": 1_000_000_000} | SMALL_BLOCKS,
    "BUCKET": {"max_msgs_per_subject": 2, "allow_rollup_hdrs": True} | SMALL_BLOCKS,
    "QUEUE": {"retention": "workqueue"} | SMALL_BLOCKS,
    "INTEREST": {"retention": "interest"} | SMALL_BLOCKS,
    "PURGED": SMALL_BLOCKS,
    "EMPTIED": SMALL_BLOCKS,
    "DELETED": SMALL_BLOCKS,
    "PACKED": {"compression": "s2"} | SMALL_BLOCKS,
    "SINGLE": {"num_replicas": 1, "placement": {"tags": [SINGLE_HOST_TAG]}} | SMALL_BLOCKS,
}
CONSUMED = ("QUEUE", "INTEREST", "PLAIN")


def create_streams(cluster):
    for name, config in STREAMS.items():
        cluster.create_stream(name, **config)
    cluster.create_stream("UNUSED")
    cluster.create_stream("LARGE")
    cluster.create_stream("MIRROR", mirror={"name": "BUCKET"}, **SMALL_BLOCKS)
    for stream in CONSUMED:
        cluster.create_consumer(stream, "worker")
    cluster.create_consumer("PLAIN", "future", deliver_policy="by_start_sequence", opt_start_seq=100_000)


def work(cluster, seed, count=600):
    """One round of writes, acks, deletes and purges."""
    chance = random.Random(seed)

    async def write(connection):
        streams = connection.jetstream(timeout=20)
        for name in STREAMS:
            for number in range(count):
                key = chance.randrange(40) if name == "BUCKET" else number * 4 // count
                headers = {"Colour": "red"} if number % 7 == 0 else None
                payload = SECRET_PAYLOAD + b"%d" % chance.randrange(10 ** chance.randrange(1, 40))
                subject = f"{name.lower()}.{key}.{SECRET_SUBJECT}"
                await (streams.publish if number in (0, count - 1) else connection.publish)(
                    subject, payload, headers=headers
                )
        await streams.publish("large.one", chance.randbytes(200_000))
        for name in CONSUMED:
            worker = await streams.pull_subscribe_bind("worker", name)
            with suppress(NatsTimeoutError):
                for place, message in enumerate(await worker.fetch(count * 3 // 4, timeout=2)):
                    await (message.ack() if place % 100 else asyncio.sleep(0))
        await connection.flush()

    for name in STREAMS:
        wait_for(lambda name=name: cluster.api(f"STREAM.INFO.{name}")["cluster"]["leader"] in cluster.running, name)
    cluster.run(write)
    last = cluster.api("STREAM.INFO.DELETED")["state"]["last_seq"]
    for seq in (last, last - count + 1, *chance.sample(range(last - count + 2, last), 4)):
        cluster.api("STREAM.MSG.DELETE.DELETED", {"seq": seq, "no_erase": seq % 2 == 0})
    cluster.api("STREAM.PURGE.DELETED", {"filter": f"deleted.{seed % 2 + 1}.>", "keep": 0})
    cluster.api("STREAM.PURGE.PURGED", {"keep": count // 5})
    cluster.api("STREAM.PURGE.EMPTIED")
