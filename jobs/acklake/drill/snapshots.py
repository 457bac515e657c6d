"""The snapshots of a drill: those that a user's watcher would land, and closer ones for the exposure figure."""

import asyncio
import threading
from collections.abc import AsyncIterator, Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from typing import NamedTuple

from acklake.drill.lab.servers import Servers
from acklake.model.drill import Snapshot

Urls = Mapping[str, str]  # the monitoring URL of each node
EVERY_S = 2


class Observer(NamedTuple):
    look: Callable[[Urls], Snapshot]
    watch: Callable[[Urls, Callable[[Snapshot], None], threading.Event], None]  # until the event is set


class Snapshots:
    def __init__(self, servers: Servers, observer: Observer, *, cuts_power: bool) -> None:
        self._servers, self._observer, self._awaits_cut = servers, observer, cuts_power
        self._urls = {node: servers.monitoring_url(node) for node in servers.nodes}
        self._turn = asyncio.Lock()
        self.taken: list[Snapshot] = []

    @asynccontextmanager
    async def watched(self) -> AsyncIterator[None]:
        """The watcher has a thread of its own, since a power cut holds up the drill's loop."""
        stop, threads = threading.Event(), ThreadPoolExecutor(1)
        watcher = asyncio.wrap_future(threads.submit(self._observer.watch, self._urls, self.taken.append, stop))
        try:
            while not (self.taken or watcher.done()):
                await asyncio.sleep(0.05)
            yield
        finally:
            stop.set()
            threads.shutdown(wait=False)
        await watcher

    async def follow_up(self) -> None:
        """It stands for one a minute later: it has the tips again, and no spans, by which the rules would wait."""
        tips = self.taken[-1].tips
        snapshot = await asyncio.to_thread(self._observer.look, self._urls)
        self.taken.append(snapshot.model_copy(update={"tips": tips}))

    async def keep_an_eye(self) -> None:
        while True:
            async with self._turn:
                await self._take_for_exposure()
            self._servers.check_logs()
            await asyncio.sleep(EVERY_S)

    @asynccontextmanager
    async def just_before_a_kill(self) -> AsyncIterator[None]:
        async with self._turn:
            await self._take_for_exposure()
            self._awaits_cut = False
            yield

    async def _take_for_exposure(self) -> None:
        if self._awaits_cut:
            snapshot = await asyncio.to_thread(self._observer.look, self._urls)
            self.taken.append(snapshot.model_copy(update={"is_for_exposure": True}))
