"""Watching in shifts. A shift leaves a cluster only once the next has captured it, so no moment goes unwatched."""

import hashlib
import logging
import threading
import time
import uuid
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from acklake.errors import AcklakeError
from acklake.lake.state import get_state, put_state
from acklake.lake.storage.base import Storage
from acklake.lake.storage.location import open_storage
from acklake.pipeline.capture import Landed, Target
from acklake.pipeline.watch import set_by_signals, watch
from acklake.settings import Settings

log = logging.getLogger(__name__)

ASK_EVERY_S = 3
RETRY_S = 60
MAY_BE_LATE_S = 90  # probes can take most of a minute


def work_a_shift(settings: Settings, settings_for: Callable[[str], Settings], longest_s: float) -> None:
    """Watch every cluster, each on its own thread. `settings_for` adds a cluster's login, and may fail."""
    lake, end, signalled = open_storage(settings, is_patient=False), time.monotonic() + longest_s, threading.Event()
    posts = [_Post(lake, cluster) for cluster in settings.clusters]
    with set_by_signals(signalled), ThreadPoolExecutor(len(posts) or 1) as threads:
        try:
            for post in posts:
                threads.submit(post.hold, settings_for)
            while time.monotonic() < end and not all(post.is_over.is_set() for post in posts):
                if signalled.wait(ASK_EVERY_S):
                    raise AcklakeError("A signal stopped the watcher before another had taken over.")
                with suppress(AcklakeError):  # the watchers outlast a lake that is away
                    for post in posts:
                        post.leave_if_relieved()
        finally:
            for post in posts:
                post.is_over.set()


def is_watched(settings: Settings, cluster: str) -> bool:
    """Whether a shift has captured the cluster, and its next capture is not overdue."""
    promise = get_state(open_storage(settings), "shifts", f"{_key(cluster)}-next")
    return promise is not None and promise["at"] - MAY_BE_LATE_S < time.time() < promise["by"] + MAY_BE_LATE_S


class _Post:
    """One cluster in one shift."""

    def __init__(self, lake: Storage, cluster: str) -> None:
        self.is_over = threading.Event()
        self._lake, self._cluster, self._key = lake, cluster, _key(cluster)
        self._holder: dict[str, str] | None = None

    def hold(self, settings_for: Callable[[str], Settings]) -> None:
        """A failure is only logged here. The scheduled capture then stands in, fails alike, and tells someone."""
        while not self.is_over.is_set():
            try:
                self._watch(settings_for(self._cluster))
            except Exception as error:
                cause = error if isinstance(error, AcklakeError) else type(error).__name__
                log.warning("%s is not watched, and is tried again in %s s: %s", self._cluster, RETRY_S, cause)
                self.is_over.wait(RETRY_S)

    def leave_if_relieved(self) -> None:
        is_held = self._holder and not self.is_over.is_set()
        if is_held and get_state(self._lake, "shifts", self._key) not in (None, self._holder):
            log.info("The next shift has taken over %s.", self._cluster)
            self.is_over.set()

    def _watch(self, settings: Settings) -> None:
        def on_landed(landed: Landed, urgent: bool) -> None:
            log.info("%s: added %s capture.", landed.manifest.cluster, "an urgent" if urgent else "a")
            if self.is_over.is_set():
                return
            promise = {"at": time.time(), "by": time.time() + settings.watch.capture_every_s}
            put_state(self._lake, "shifts", f"{self._key}-next", promise)
            # Only once, so that the shift which began last stays, whatever the workers' clocks say.
            if not self._holder:
                put_state(self._lake, "shifts", self._key, holder := {"shift": uuid.uuid4().hex})
                self._holder = holder

        target = Target(self._cluster, settings.clusters[self._cluster])
        watch(settings, [target], on_landed=on_landed, stop=self.is_over)


def _key(cluster: str) -> str:
    return hashlib.sha256(cluster.encode()).hexdigest()[:16]
