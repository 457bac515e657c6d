"""The drill's one stream: making it, consuming it, and telling when its replicas have come to rest."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from acklake.drill.lab.servers import STREAM, Servers
from acklake.drill.scenarios import Scenario
from acklake.drill.workload.client import TROUBLE, api, connected
from acklake.drill.workload.reads import pull
from acklake.drill.workload.waiting import within
from acklake.drill.workload.writers import SUBJECT
from acklake.errors import AcklakeError

CONSUMER = "worker"
DURABLE = {"stream_name": STREAM, "config": {"durable_name": CONSUMER, "ack_policy": "explicit"}}
SETUP_S = 20
# Under this limit a server chooses its smallest blocks, 32 kB, and keeps to them when the limit is lifted.
SMALL_BLOCKS_LIMIT = 127_000


class NotFormed(AcklakeError):
    """The new cluster never came to work."""


async def create_stream(servers: Servers, scenario: Scenario) -> list[str]:
    """Wait for the new cluster, make the stream, and return the nodes that hold it."""
    copies = 1 if scenario.single_replica else len(servers.nodes)
    config = {"name": STREAM, "subjects": [SUBJECT], "num_replicas": copies}
    hosts: list[str] = []

    async def call(name: str, body: dict[str, Any]) -> object:
        async with connected(servers, servers.nodes[0]) as client:
            return await api(client, name, body)

    async def is_ready() -> bool:
        for node in set(servers.nodes) - set(servers.running):
            raise AcklakeError(f"The server {node} did not start: {servers.last_words(node)}")
        return all([await servers.is_healthy(node) for node in servers.nodes])

    async def is_placed() -> bool:
        hosts[:] = [node for node in servers.nodes if await servers.replica(node)]
        return len(hosts) == copies and await is_ready()

    limit = {"max_bytes": SMALL_BLOCKS_LIMIT} if scenario.small_blocks else {}
    await _step("the servers to be healthy", is_ready)
    await _step("the stream to be made", lambda: call(f"STREAM.CREATE.{STREAM}", config | limit))
    await _step("the stream's replicas to be healthy", is_placed)
    if scenario.small_blocks:
        await _step("the stream's limit to be lifted", lambda: call(f"STREAM.UPDATE.{STREAM}", config))
    if scenario.single_replica:
        await _step("the consumer to be made", lambda: call(f"CONSUMER.DURABLE.CREATE.{STREAM}.{CONSUMER}", DURABLE))
    return hosts


async def _step(what: str, attempt: Callable[[], Awaitable[object]]) -> None:
    if await within(SETUP_S, attempt):
        return
    try:
        if await attempt():
            return
        cause = ""
    except TROUBLE as error:
        cause = f" ({error})"
    raise NotFormed(f"Before any fault, it waited {SETUP_S} s for {what}{cause}. --keep saves the servers' logs.")


async def keep_consuming(servers: Servers, node: str) -> None:
    while True:
        with suppress(*TROUBLE):
            async with connected(servers, node) as client:
                while True:
                    await pull(client, CONSUMER, acknowledge=True)
                    await asyncio.sleep(0.2)
        await asyncio.sleep(0.5)


async def catching_up(servers: Servers, hosts: list[str]) -> list[str]:
    """The running hosts that end below another, and say that they are not healthy. More may yet come to them."""
    ends = await _last_sequences(servers, hosts)
    return [node for node, end in ends.items() if end < max(ends.values()) and not await servers.is_healthy(node)]


async def is_at_rest(servers: Servers, hosts: list[str]) -> bool:
    ends = await _last_sequences(servers, hosts)
    return len(set(ends.values())) <= 1 and all([await servers.is_healthy(node) for node in ends])


async def _last_sequences(servers: Servers, hosts: list[str]) -> dict[str, int]:
    running = filter(servers.is_running, hosts)
    return {node: (await servers.replica(node)).get("state", {}).get("last_seq", 0) for node in running}
