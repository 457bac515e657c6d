"""Lands the fault-test runs that have turned up in a folder or under an S3 prefix. No Spark, and no lease."""

import hashlib
import logging
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path, PurePosixPath

from acklake.capture.files import read_evidence
from acklake.capture.histories.jepsen import HISTORY_NAMES, LINK_NAMES
from acklake.errors import AcklakeError
from acklake.lake.raw import Capture, Reject
from acklake.lake.state import get_state, put_state
from acklake.lake.storage.base import Entry, FolderStorage, Storage
from acklake.lake.storage.location import open_for_landing, open_source
from acklake.model.drill import SOURCE
from acklake.pipeline.capture import Landed, land_all
from acklake.settings import Settings
from acklake.text.words import readable

log = logging.getLogger(__name__)

ARCHIVE_SUFFIXES = (".zip", ".tar", ".tgz", ".tar.gz", ".tar.xz", ".tar.bz2")
HISTORY_SUFFIXES = (".edn", ".edn.gz", ".json", ".json.gz")
NOT_UTF_8 = "its key is not UTF-8, so it cannot be fetched; upload it under another name"
OF_A_CLUSTER = ("snapshot", "ledger")  # a test's files can hold these, and they are not to pass for production's


def sweep(settings: Settings, location: str) -> list[Landed]:
    """A run is read once, and again only if its files change."""
    if location.startswith("s3") and "://" in location and readable(location) != location:
        raise AcklakeError(f"{readable(location)} is not UTF-8, as a prefix on S3 must be. Correct sweep.sources.")
    source = open_source(settings, location)
    lake = open_for_landing(settings)
    record = _digest(source.location)
    seen = set((get_state(lake, "swept", record) or {}).get("runs", []))
    settled = datetime.now(UTC) - timedelta(seconds=settings.sweep.quiet_s)
    landed: list[Landed] = []
    for run, files in _runs(source.entries()).items():
        fingerprint = _digest([(file.key, file.size, file.modified_at.timestamp()) for file in files])
        if fingerprint in seen:
            continue
        if any(file.modified_at > settled for file in files):
            log.info("%s has just changed, and is left for the next sweep", readable(source.uri(str(run))))
            continue
        with _on_disk(source, run, files) as (path, lost), tempfile.TemporaryDirectory(prefix="acklake-") as workdir:
            captures = list(read_evidence([path], Path(workdir))) if path.exists() else []
            captures += [Capture("unreadable", "file", rejects=lost)] if lost else []
            landed += land_all(lake, (c for c in captures if c.kind not in OF_A_CLUSTER or c.source == SOURCE))
        if captures or run.name.endswith(ARCHIVE_SUFFIXES):  # a run that Jepsen is still writing gives none
            seen.add(fingerprint)
            put_state(lake, "swept", record, {"source": readable(source.location), "runs": sorted(seen)})
    return landed


def _runs(entries: list[Entry]) -> dict[PurePosixPath, list[Entry]]:
    """The files of each folder that holds a history, and each archive or history that lies alone."""
    paths = {entry: PurePosixPath(entry.key) for entry in entries}
    folders = {path.parent for path in paths.values() if path.name in HISTORY_NAMES}
    runs: dict[PurePosixPath, list[Entry]] = {}
    for entry, path in paths.items():
        if path.is_absolute() or any(part.startswith(".") for part in path.parts):
            continue  # hidden, or a key that would lead out of the folder into which it is fetched
        if folder := next((parent for parent in reversed(path.parents) if parent in folders), None):
            runs.setdefault(folder, []).append(entry)
        elif path.name.endswith(ARCHIVE_SUFFIXES) or ("history" in path.name and path.name.endswith(HISTORY_SUFFIXES)):
            runs[path] = [entry]
    # Copies of Jepsen's links last, so that a run is met under its own name first.
    return dict(sorted(runs.items(), key=lambda run: run[0].name in LINK_NAMES))


@contextmanager
def _on_disk(source: Storage, run: PurePosixPath, files: list[Entry]) -> Iterator[tuple[Path, tuple[Reject, ...]]]:
    """The run, and those of its files that cannot be fetched."""
    if isinstance(source, FolderStorage):
        yield source.root / run, ()
        return
    with tempfile.TemporaryDirectory(prefix="acklake-") as scratch:
        # The folders above a run name its test and its start.
        root = Path(scratch, *(part for part in source.location.split("/")[2:] if part != ".."))
        lost = [file for file in files if not _fetch(source, file, root / file.key)]
        yield root / run, tuple(Reject(source=source.uri(file.key), reason=NOT_UTF_8) for file in lost)


def _fetch(source: Storage, file: Entry, target: Path) -> bool:
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with target.open("wb") as copy:
            copy.writelines(source.chunks(file.key))
        os.utime(target, (file.modified_at.timestamp(),) * 2)
    except KeyError:
        target.unlink()
        if "\ufffd" in file.key:  # boto3 lists such a byte as this mark, so the key cannot be asked for
            return False
        raise AcklakeError(f"{source.uri(file.key)} was removed during the sweep. Sweep again.") from None
    except OSError as error:
        raise AcklakeError(f"Cannot copy {source.uri(file.key)}: {error.strerror}. Make room in TMPDIR.") from None
    return True


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:20]
