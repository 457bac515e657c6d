"""Step 1, without a break: watchers, whose captures land as those of `collect` do. No Spark, and no lease."""

import asyncio
import hashlib
import logging
import math
import re
import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from acklake.capture.clusters.assignment import assign
from acklake.capture.clusters.register import Register
from acklake.capture.probes.probing import Probing
from acklake.capture.watch.observation import Observation
from acklake.capture.watch.spool import Spool
from acklake.capture.watch.watcher import Keeper, Visit, Watcher
from acklake.errors import AcklakeError
from acklake.lake.head import record_format
from acklake.lake.raw import land
from acklake.lake.storage.base import FolderStorage
from acklake.lake.storage.location import open_storage
from acklake.pipeline.capture import Landed, Target
from acklake.settings import Settings

log = logging.getLogger(__name__)

RETRY_LAKE_S = 4  # so that a watcher that is told to stop does not wait twice for a lake that hangs
OnLanded = Callable[[Landed, bool], object]


def watch(
    settings: Settings,
    targets: Sequence[Target],
    *,
    for_s: float | None = None,
    on_landed: OnLanded = lambda landed, urgent: None,
    stop: threading.Event | None = None,
    on_tick: Callable[[], object] = lambda: None,
) -> None:
    """Until `for_s` is over or `stop` is set, which SIGTERM and SIGINT do if this is the main thread.

    `on_landed(landed, urgent)` is called for each capture, on other threads but never twice at once.
    `on_tick` is called several times a second while a watcher is between two captures.
    """
    stopping, one_at_a_time = stop or threading.Event(), threading.Lock()
    end = time.monotonic() + (math.inf if for_s is None else for_s)

    def tell(landed: Landed, urgent: bool) -> None:
        with one_at_a_time:
            try:
                on_landed(landed, urgent)
            except Exception as error:
                log.debug("Passing on a capture failed", exc_info=True)
                log.warning("A capture has landed, but passing that on failed (%s).", type(error).__name__)

    def should_stop() -> bool:
        on_tick()
        return stopping.is_set() or time.monotonic() >= end

    async def watch_all() -> None:
        keepers = [_LakeKeeper(settings, target, tell) for target in targets]
        watchers = [Watcher(each.target.name, each.target.cluster, settings.watch, each) for each in keepers]
        runs = [asyncio.create_task(watcher.run(should_stop)) for watcher in watchers]
        await asyncio.wait(runs, return_when=asyncio.FIRST_EXCEPTION)
        if not all(run.done() for run in runs):
            stopping.set()
            await asyncio.wait(runs)
        await asyncio.gather(*runs)

    with set_by_signals(stopping):
        asyncio.run(watch_all())


@contextmanager
def set_by_signals(stop: threading.Event) -> Iterator[None]:
    numbers = (signal.SIGTERM, signal.SIGINT) if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, lambda *_: stop.set()) for number in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


class _LakeKeeper(Keeper):
    """The tips are saved twice: on this machine, for when the lake is away, and in the lake, for another machine."""

    def __init__(self, settings: Settings, target: Target, tell: OnLanded) -> None:
        self.target, self._tell = target, tell
        self._lake = open_storage(settings, is_patient=False)
        self._elsewhere = settings.clusters.keys() - {target.name} if target.name else set()
        urls = sorted(re.sub(r"//[^/]*@", "//", url) for url in target.cluster.urls)
        cluster = _digest(target.name or (urls, target.cluster.context))
        self._key = f"state/tips/{cluster}.json.gz"
        self._disk = FolderStorage(settings.cache / "watch" / _digest((self._lake.location, cluster)))
        self._spool = Spool(self._disk, settings.watch.spool_mb * 1e6)
        self._unsaved: bytes | None = None
        self._is_away = self._disk_fails = False
        self._failed_at = -math.inf

    def saved(self) -> list[bytes]:
        """A lake that this machine has never reached is more likely a slip in the settings than an outage."""
        copies: list[bytes | None] = []
        with self._using_the_disk():
            copies.append(self._disk.read(self._key))
        with self._using_the_lake(must_work=not any(copies)):
            record_format(self._lake)
            copies.append(self._lake.read(self._key))
        return list(filter(None, copies))

    def save_nearby(self, memory: bytes | None) -> None:
        if memory:
            with self._using_the_disk():
                self._disk.write(self._key, memory)

    def save_afar(self, memory: bytes | None) -> None:
        self._unsaved = memory or self._unsaved
        if time.monotonic() < self._failed_at + RETRY_LAKE_S:
            return
        with self._using_the_lake():
            if self._is_away:
                record_format(self._lake)
            if self._unsaved:
                self._lake.write(self._key, self._unsaved)
                self._unsaved = None
            for observation in () if self._disk_fails else self._spool.take():
                self._land(observation, None)
            if self._is_away:
                self._is_away = False
                log.info("The lake is back.")

    def capture(self, visit: Visit) -> bool:
        probing = None
        # Probes may take most of a minute, for which a process that is told to stop is not waited for.
        if not self._is_away and (visit.leads or not visit.is_last):
            with self._using_the_lake():
                probing = Probing(self._lake, self.target.name, self.target.cluster)
                probing.look_for(visit.leads, visit.canary_acks)
        observation, has_landed = visit.observe(), False
        if not self._is_away:
            with self._using_the_lake():
                has_landed = self._land(observation, probing)
                if probing and has_landed:
                    probing.save()
                return bool(probing and has_landed)
        if not has_landed:
            with self._using_the_disk():
                self._spool.put(observation)
        return False

    def _land(self, observation: Observation, probing: Probing | None) -> bool:
        survey = observation.survey
        if not (captures := assign(self._lake, self.target.name, self.target.cluster, survey)):
            first = survey.silent[0]
            log.warning("No server has answered yet, so nothing is recorded. %s: %s", first.server, first.error)
            return False
        own, *leaves = observation.added_to(captures)
        for leaf in leaves:
            # One that is configured by itself has its own captures.
            if leaf.cluster not in self._elsewhere and not Register(self._lake).is_one_of(
                self._elsewhere, leaf.servers
            ):
                self._tell(Landed(*land(self._lake, leaf), leaf.servers), observation.is_urgent)
        own = probing.read(own) if probing else own
        self._tell(
            Landed(*land(self._lake, own), own.servers, probing.readings if probing else ()), observation.is_urgent
        )
        return True

    @contextmanager
    def _using_the_lake(self, *, must_work: bool = False) -> Iterator[None]:
        try:
            yield
        except AcklakeError as error:
            if must_work:
                raise
            if not self._is_away:
                log.warning("Captures wait in %s until the lake is back. %s", self._disk.location, error)
            self._is_away, self._failed_at = True, time.monotonic()

    @contextmanager
    def _using_the_disk(self) -> Iterator[None]:
        try:
            yield
            self._disk_fails = False
        except AcklakeError:
            if not self._disk_fails:
                log.warning(
                    "Cannot use %s, so captures are lost whenever the lake is away. Make room there, or set cache.",
                    self._disk.location,
                )
            self._disk_fails = True


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:16]
