"""Watches one cluster: looks at its tips every second, and decides when a capture is worth taking."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

from acklake.capture.live import Survey, survey_servers
from acklake.capture.probes.progress import Lead
from acklake.capture.watch.canary import Canary
from acklake.capture.watch.events import Listener
from acklake.capture.watch.memory import Memory
from acklake.capture.watch.observation import Observation
from acklake.capture.watch.polling import Polling
from acklake.capture.watch.timing import Timing
from acklake.capture.watch.trail import Trail
from acklake.errors import AcklakeError
from acklake.lake.raw import Capture
from acklake.model.readings import Ack
from acklake.settings import Cluster
from acklake.settings.operations import Watch

log = logging.getLogger(__name__)

Result = TypeVar("Result")
TICK_S = 0.25
SAVE_AFAR_EVERY_S = 5
FIRST_LOOKS_S = 0.5
ANNOUNCED_WITHIN_S = 1
MOST_LEADS = 10_000


@dataclass(frozen=True)
class Visit:
    """A capture that is due."""

    observe: Callable[[], Observation]  # asks the servers; call it once
    leads: list[Lead]
    canary_acks: dict[str, list[Ack]]  # by the probe's account
    is_last: bool


class Keeper:
    """Where a watcher's work goes. Each method is called on a thread of its own, and may take its time."""

    def capture(self, visit: Visit) -> bool:
        """Says whether probes have taken over the leads and the acks."""
        raise NotImplementedError

    def saved(self) -> list[bytes]:
        return []

    def save_nearby(self, memory: bytes | None) -> None:
        """Called every second. `memory` is None if it has not changed."""

    def save_afar(self, memory: bytes | None) -> None:
        """Called every few seconds."""


class Watcher:
    def __init__(self, name: str | None, cluster: Cluster, pace: Watch, keeper: Keeper) -> None:
        self._name, self._cluster, self._keeper = name, cluster, keeper
        self._memory = Memory(pace.look_every_s)
        self._timing = Timing(self._memory, pace.capture_every_s)
        self._polling = Polling(cluster, self._memory)
        self._listener = Listener(cluster)
        self._canaries = [Canary(cluster, probe) for probe in cluster.probes if probe.canary]
        self._leads: list[Lead] = []
        self._threads = {job: ThreadPoolExecutor(1, f"watch-{job}") for job in ("capture", "nearby", "afar")}
        self._packed = (0, b"")
        self._has_captured = False

    async def run(self, should_stop: Callable[[], bool]) -> None:
        """Captures at the start and at the end too. Only settings that cannot work raise an error."""
        self._memory.restore(await self._on("afar", self._keeper.saved))
        savers = (self._save("nearby", self._keeper.save_nearby), self._save("afar", self._keeper.save_afar))
        loops: list[Coroutine[Any, Any, None]] = [*self._polling.loops(), self._listener.run(), self._tick(), *savers]
        tasks = [asyncio.create_task(loop) for loop in (*loops, *(canary.run() for canary in self._canaries))]
        try:
            await asyncio.sleep(FIRST_LOOKS_S)
            if not self._memory.marked:  # servers that are seen for the first time are no news yet
                self._memory.news_at = None
            while not should_stop():
                for task in filter(asyncio.Task.done, tasks):
                    task.result()  # a watcher that has stopped looking must not seem to run
                if self._timing.is_due():
                    await self._capture(is_last=False)
                await asyncio.sleep(TICK_S)
            await self._capture(is_last=True)
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
            if self._memory.servers:
                await self._on("nearby", self._keeper.save_nearby, self._pack())
                await self._on("afar", self._keeper.save_afar, self._pack())
            for threads in self._threads.values():
                threads.shutdown(wait=False)

    async def _capture(self, *, is_last: bool) -> None:
        loop, told, began = asyncio.get_running_loop(), list[Trail](), self._memory.now()

        def observe() -> Observation:
            survey = survey_servers(self._cluster, named=self._name is not None)
            return asyncio.run_coroutine_threadsafe(self._observe(survey, told), loop).result()

        new_leads = (lead for trail in self._memory.marked if self._cluster.probes for lead in trail.take_leads())
        self._leads = [*self._leads, *new_leads][-MOST_LEADS:]
        acks = {canary.probe.account: list(canary.acks) for canary in self._canaries}
        try:
            was_probed = await self._on("capture", self._keeper.capture, Visit(observe, self._leads, acks, is_last))
        except Exception as error:  # such as a creds file that is being replaced
            if not self._has_captured:
                raise
            log.debug("A capture failed", exc_info=True)
            cause = error if isinstance(error, AcklakeError) else f"{type(error).__name__}; --verbose shows more."
            log.warning("A capture failed, and watching goes on: %s", cause)
            self._timing.begin()
            return
        self._has_captured = True
        self._memory.settle([trail for trail in told if trail.mark and trail.mark.last_at < began])
        if was_probed:
            self._leads = []
            for canary in self._canaries:
                canary.forget(acks[canary.probe.account])

    async def _observe(self, survey: Survey, told: list[Trail]) -> Observation:
        """A capture that shows a restart must carry its tips, so it waits a moment for the first look after one."""
        answered = (record for part in survey.parts for record in part if record.product == "jetstream")
        ids, deadline = [record.jsz.server_id for record in answered if record.jsz], time.monotonic() + 2
        while not all(map(self._memory.has_seen, ids)) and time.monotonic() < deadline:
            await asyncio.sleep(0.05)
        if not (self._has_captured or self._memory.marked):
            self._memory.news_at = None
        is_urgent = self._timing.is_urgent
        told += self._timing.begin()
        servers = self._memory.drain()
        # A delete is announced a moment after the stream has gone.
        await asyncio.sleep(ANNOUNCED_WITHIN_S if self._cluster.probes else 0)
        events, listened = self._listener.drain()
        return Observation(survey=survey, servers=servers, events=events, listened=listened, is_urgent=is_urgent)

    async def _tick(self) -> None:
        while True:
            self._memory.tick()
            await asyncio.sleep(TICK_S)

    async def _save(self, job: str, save: Callable[[bytes | None], None]) -> None:
        saved = 0
        while True:
            await asyncio.sleep(max(self._memory.slowest_s, SAVE_AFAR_EVERY_S if job == "afar" else 0))
            changes = self._memory.changes
            await self._on(job, save, self._pack() if changes != saved else None)
            saved = changes

    def _pack(self) -> bytes:
        if self._packed[0] != self._memory.changes or not self._packed[1]:
            self._packed = (self._memory.changes, self._memory.packed())
        return self._packed[1]

    async def _on(self, thread: str, action: Callable[..., Result], *arguments: object) -> Result:
        return await asyncio.get_running_loop().run_in_executor(self._threads[thread], action, *arguments)


@asynccontextmanager
async def watching(
    name: str, cluster: Cluster, receive: Callable[[Capture], object], pace: Watch | None = None
) -> AsyncIterator[None]:
    """A watcher with no lake and no probes, in the running loop. `receive` gets each capture, on another thread.

    The block begins once the first capture has been taken, and the last is taken as it ends.
    """
    loop, has_begun, has_ended = asyncio.get_running_loop(), asyncio.Event(), asyncio.Event()

    class Handing(Keeper):
        def capture(self, visit: Visit) -> bool:
            observation = visit.observe()
            capture = observation.survey.first_capture(name)
            receive(observation.added_to([capture])[0])
            loop.call_soon_threadsafe(has_begun.set)
            return False

    task = asyncio.create_task(Watcher(name, cluster, pace or Watch(), Handing()).run(has_ended.is_set))
    task.add_done_callback(lambda _: has_begun.set())
    try:
        await has_begun.wait()
        if task.done():
            task.result()
        yield
    finally:
        has_ended.set()
        await task
