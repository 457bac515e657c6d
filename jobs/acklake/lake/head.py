"""`head.json`: the one object whose replacement commits a run.

Delta commits one table at a time. The head names the version of every table as of the last whole run, so readers
never see half of one, and the next run can take back what a crashed one left.
"""

from contextlib import suppress
from datetime import datetime

from pydantic import BaseModel, ValidationError

from acklake.errors import AcklakeError
from acklake.lake.storage.base import Storage

FORMAT = 2
KEY = "head.json"


class Checkpoint(BaseModel):
    """Where the rules' memory of a cluster is kept, as of one of its captures."""

    round: int
    capture_id: str
    captured_at: datetime
    folder: str
    memory_format: int


class Head(BaseModel):
    format: int = FORMAT
    versions: dict[str, int] = {}
    checkpoints: dict[str, list[Checkpoint]] = {}  # by cluster, oldest first
    writing: str | None = None  # the run that has begun to write and not finished
    suites: str | None = None  # a digest of the suites that gave the standing verdict
    latest_runs: list[str] = []  # the fault-test runs that were ingested last, which the gate speaks of
    run_arrivals: list[list[str]] = []  # those of the last few ingests, oldest first, for when one is forgotten
    committed_at: datetime | None = None

    def upgraded(self) -> "Head":
        """For whoever is about to write what an earlier release would misread."""
        return self.model_copy(update={"format": FORMAT})


class HeadLost(AcklakeError):
    """The head is damaged or gone, and the tables are not."""


class _Format(BaseModel):
    format: int


def read_head(storage: Storage) -> Head:
    content = storage.read(KEY)
    # Taking this for a new lake would overwrite its tables.
    if content is None and storage.keys("tables"):
        raise HeadLost(f"{storage.uri(KEY)} is gone. Run `acklake rebuild`.")
    return _parse(storage, content)


def write_head(storage: Storage, head: Head) -> None:
    storage.write(KEY, head.model_dump_json().encode())


def replace_head(storage: Storage, old: Head, new: Head) -> bool:
    """Replace the head unless another writer has since. Says whether it did."""
    content = storage.read(KEY)
    return _parse(storage, content) == old and storage.swap(KEY, content, new.model_dump_json().encode())


def record_format(storage: Storage) -> None:
    """Make the lake exist, with its format. Refuses one that is missing its bucket or is of a newer format."""
    with suppress(HeadLost):  # no reason to stop capturing
        if read_head(storage) == Head():
            storage.swap(KEY, None, Head().model_dump_json().encode())


def _parse(storage: Storage, content: bytes | None) -> Head:
    if content is None:
        return Head()
    try:
        if (found := _Format.model_validate_json(content).format) > FORMAT:
            raise AcklakeError(
                f"The lake {storage.location} has format {found}, and this acklake reads up to {FORMAT}. "
                "Upgrade acklake."
            )
        return Head.model_validate_json(content)
    except ValidationError:
        raise HeadLost(f"{storage.uri(KEY)} is damaged. Run `acklake rebuild`.") from None
