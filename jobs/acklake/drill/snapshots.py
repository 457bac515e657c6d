"""The snapshots of a drill, taken as `collect` takes them."""

import asyncio
from collections.abc import Callable, Mapping

from acklake.drill.lab.servers import Servers
from acklake.model.drill import Snapshot

# One look at the servers, from the monitoring URL of each node.
Look = Callable[[Mapping[str, str]], Snapshot]
EVERY_S = 2


class Snapshots:
    def __init__(self, servers: Servers, look: Look) -> None:
        self._servers, self._look = servers, look
        self.lines: list[str] = []
        # Held by whoever needs no snapshot to be under way.
        self.turn = asyncio.Lock()

    async def take(self) -> None:
        async with self.turn:
            await self.take_in_turn()

    async def take_in_turn(self) -> None:
        urls = {node: self._servers.monitoring_url(node) for node in self._servers.nodes}
        snapshot = await asyncio.to_thread(self._look, urls)
        self.lines.append(snapshot.model_dump_json(exclude_none=True))

    async def keep_taking(self) -> None:
        while True:
            await self.take()
            self._servers.check_logs()
            await asyncio.sleep(EVERY_S)
