"""Which channels have been told of a failure, and when. It is kept on this machine too, since the lake may be away."""

import hashlib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from acklake.errors import AcklakeError
from acklake.lake.state import delete_state, get_state, put_state
from acklake.lake.storage.base import FolderStorage, Storage
from acklake.lake.storage.location import open_storage
from acklake.settings import Settings


class Failure:
    def __init__(self, settings: Settings, what: str) -> None:
        self._settings, self.key = settings, f"failed-{_digest(what)}"

    def told(self) -> dict[str, datetime]:
        told: dict[str, str] = {}
        for storage in self._places():
            with suppress(AcklakeError):
                told |= get_state(storage, "pipeline", self.key) or {}
        return {channel: datetime.fromisoformat(at) for channel, at in told.items()}

    def remember(self, told: Mapping[str, datetime]) -> None:
        for storage in self._places():
            with suppress(AcklakeError):
                put_state(storage, "pipeline", self.key, told)

    def forget(self) -> None:
        for storage in self._places():
            with suppress(AcklakeError):
                delete_state(storage, "pipeline", self.key)

    def _places(self) -> Iterator[Storage]:
        lake = self._settings.lake
        with suppress(AcklakeError):
            yield open_storage(self._settings, is_patient=False)
        yield FolderStorage(
            self._settings.cache / "failures" / _digest(lake if "://" in lake else Path(lake).resolve())
        )


def _digest(value: object) -> str:
    return hashlib.sha256(str(value).encode()).hexdigest()[:12]
