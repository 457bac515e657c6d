"""Reads each replica's own store.

The server that a client is connected to says nothing of whose store answers it. But a consumer with one replica
lives on one server, which the API names, and serves that server's copy. Where it lands cannot be chosen, so
consumers are made until each node has had one.
"""

import asyncio
import json
import time
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from nats.aio.client import Client

from acklake.drill.lab.servers import STREAM, Servers
from acklake.drill.workload.client import TIMEOUT_S, TROUBLE, api, connected

BATCH = 256
MOST_TRIES = 200
# A consumer that gives nothing so often in a row, and has not reached the end, is stuck.
MOST_EMPTY_BATCHES = 5
READER = {"ack_policy": "none", "num_replicas": 1, "mem_storage": True, "inactive_threshold": 30 * 10**9}


@dataclass
class FinalRead:
    values: list[str] = field(default_factory=list)
    reached_end: bool = False


async def read_replicas(servers: Servers, nodes: list[str], seconds: float) -> dict[str, FinalRead]:
    """A node that could not be read in that time is left out."""
    readings: dict[str, FinalRead] = {}
    deadline = time.monotonic() + seconds
    for attempt in range(MOST_TRIES):
        wanted = [node for node in nodes if node not in readings and await servers.replica(node)]
        if not wanted or time.monotonic() > deadline:
            break
        try:
            async with connected(servers, wanted[attempt % len(wanted)]) as client:
                readings |= await _try_a_consumer(servers, client, f"reader-{attempt}", wanted, deadline)
        except TROUBLE:
            await asyncio.sleep(0.3)
    return readings


async def _try_a_consumer(
    servers: Servers, client: Client, name: str, wanted: list[str], deadline: float
) -> dict[str, FinalRead]:
    request = {"stream_name": STREAM, "config": READER | {"name": name}}
    host = _host(await api(client, f"CONSUMER.CREATE.{STREAM}.{name}", request))
    try:
        if host not in wanted:
            return {}
        reading = await _read(servers, client, name, host, deadline)
        return {host: reading} if reading else {}
    finally:
        with suppress(*TROUBLE):
            await api(client, f"CONSUMER.DELETE.{STREAM}.{name}")


async def _read(servers: Servers, client: Client, name: str, host: str, deadline: float) -> FinalRead | None:
    """None if the consumer cannot be shown to have stayed on `host`, and to have delivered just what arrived."""
    reading, empty_batches = FinalRead(), 0
    while not reading.reached_end and empty_batches < MOST_EMPTY_BATCHES and time.monotonic() < deadline:
        values = await pull(client, name)
        reading.values += values
        info = await api(client, f"CONSUMER.INFO.{STREAM}.{name}")
        if _host(info) != host or info["delivered"]["consumer_seq"] != len(reading.values):
            return None
        empty_batches = 0 if values else empty_batches + 1
        if empty_batches:
            last_seq = (await servers.replica(host)).get("state", {}).get("last_seq")
            is_past_last = last_seq is not None and info["delivered"]["stream_seq"] >= last_seq
            reading.reached_end = is_past_last or (info["num_pending"] == 0 and empty_batches > 1)
            await asyncio.sleep(0 if reading.reached_end else 0.3)
    return reading


async def pull(client: Client, consumer: str, *, acknowledge: bool = False) -> list[str]:
    """The values that the consumer has ready, up to a batch."""
    inbox = await client.subscribe(client.new_inbox())
    request = json.dumps({"batch": BATCH, "no_wait": True}).encode()
    await client.publish(f"$JS.API.CONSUMER.MSG.NEXT.{STREAM}.{consumer}", request, reply=inbox.subject)
    values: list[str] = []
    # The server ends a short batch with a status, which has no reply subject.
    while len(values) < BATCH and (message := await inbox.next_msg(TIMEOUT_S)).reply:
        values.append(message.data.decode(errors="replace").rstrip())
        if acknowledge:
            await client.publish(message.reply)
    await inbox.unsubscribe()
    return values


def _host(info: dict[str, Any]) -> str:
    return str((info.get("cluster") or {}).get("leader"))
