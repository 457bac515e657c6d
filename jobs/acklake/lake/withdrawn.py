"""The record of captures that are not taken as they landed: those that are forgotten, and those from the future.

It is one object, so that a run reads it at the same cost however many there are.
"""

from collections.abc import Callable
from datetime import datetime, timedelta

from pydantic import BaseModel, ValidationError

from acklake.errors import AcklakeError
from acklake.lake.raw import Manifest, Reject
from acklake.lake.storage.base import Storage
from acklake.text.words import moment

KEY = "state/withdrawn/captures.json"
CLOCKS_MAY_DIFFER = timedelta(minutes=5)
FROM_THE_FUTURE = "it is dated in the future"  # how the reject of such a capture begins


class Forgotten(BaseModel):
    kind: str | None = None
    cluster: str | None = None
    captured_at: datetime | None = None
    forgotten_at: datetime
    replaced_by: str | None = None  # the corrected import of a fault-test run
    is_erased: bool = False
    is_purged: bool = False  # a run has since removed the old files that held its rows


class Misdated(BaseModel):
    dated: datetime
    noticed_at: datetime
    kept_at: datetime | None = None  # the time that it is judged under. Without one it is set aside


class Withdrawn(BaseModel):
    """Each by capture id."""

    forgotten: dict[str, Forgotten] = {}
    misdated: dict[str, Misdated] = {}

    @property
    def unpurged(self) -> set[str]:
        return {capture_id for capture_id, entry in self.forgotten.items() if entry.is_erased and not entry.is_purged}

    def as_taken(self, manifest: Manifest) -> Manifest:
        """The capture as it is, under a sound time, or as a reject."""
        if not (entry := self.misdated.get(manifest.capture_id)):
            return manifest
        if entry.kept_at:
            return manifest.model_copy(update={"captured_at": entry.kept_at})
        reason = f"{FROM_THE_FUTURE} ({moment(entry.dated)}), so a clock was wrong and it is set aside"
        reject = Reject(source=manifest.key("manifest.json"), reason=reason)
        return manifest.model_copy(update={"kind": "unreadable", "rejects": [reject]})


def is_set_aside(manifest: Manifest) -> bool:
    return any(reject.reason.startswith(FROM_THE_FUTURE) for reject in manifest.rejects)


def read_withdrawn(storage: Storage) -> Withdrawn:
    return _parse(storage, storage.read(KEY))


def update_withdrawn(storage: Storage, change: Callable[[Withdrawn], object]) -> Withdrawn:
    """`change` alters the record in place. It is tried again if an import, which holds no lease, wrote meanwhile."""
    while True:
        content = storage.read(KEY)
        change(record := _parse(storage, content))
        if storage.swap(KEY, content, record.model_dump_json(exclude_defaults=True).encode()):
            return record


def _parse(storage: Storage, content: bytes | None) -> Withdrawn:
    try:
        return Withdrawn() if content is None else Withdrawn.model_validate_json(content)
    except ValidationError:
        raise AcklakeError(
            f"{storage.uri(KEY)} is damaged. It lists the captures that are forgotten or set aside. "
            "Restore it, or delete it and run `acklake rebuild`, which takes them all again."
        ) from None
