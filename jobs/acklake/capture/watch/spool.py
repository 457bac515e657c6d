"""Observations that wait on the local disk while the lake is away."""

import gzip
import logging
import zlib
from collections.abc import Iterator

from acklake.capture.watch.observation import Observation
from acklake.lake.storage.base import Storage

log = logging.getLogger(__name__)

_URGENT = ".urgent"


class Spool:
    def __init__(self, disk: Storage, most_bytes: float) -> None:
        self._disk, self._most_bytes = disk, most_bytes

    def put(self, observation: Observation) -> None:
        """Past the limit the oldest go, but the urgent ones last."""
        name = f"{observation.survey.started:%Y%m%dT%H%M%S.%f}{_URGENT if observation.is_urgent else ''}"
        self._disk.write(f"spool/{name}", gzip.compress(observation.model_dump_json().encode(), compresslevel=6))
        entries = self._disk.entries("spool")
        excess = sum(entry.size for entry in entries) - self._most_bytes
        for entry in sorted(entries, key=lambda entry: entry.key.endswith(_URGENT)):
            if excess > 0:
                log.warning("The spool is full, so %s is dropped. Raise watch.spool_mb.", self._disk.uri(entry.key))
                self._disk.delete(entry.key)
                excess -= entry.size

    def take(self) -> Iterator[Observation]:
        """Oldest first. Each stays in the spool until the next is asked for."""
        for key in self._disk.keys("spool"):
            try:
                packed = self._disk.read(key)  # None if another watcher has landed it
                observation = Observation.model_validate_json(gzip.decompress(packed)) if packed else None
            except (OSError, EOFError, ValueError, zlib.error):
                log.warning("%s is damaged, and is dropped.", self._disk.uri(key))
                observation = None
            if observation:
                yield observation
            self._disk.delete(key)
