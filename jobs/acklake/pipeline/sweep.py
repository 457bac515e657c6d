"""Lands the fault-test runs and servers' logs that have turned up in a folder or under an S3 prefix. No Spark."""

import hashlib
import logging
import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path, PurePosixPath

from acklake.capture.files import read_evidence
from acklake.capture.histories.jepsen import HISTORY_NAMES, LINK_NAMES
from acklake.capture.logs.lines import share_of_log
from acklake.capture.logs.placing import NO_ZONE, LogOptions
from acklake.capture.saved.unread import say_passed_over
from acklake.errors import AcklakeError
from acklake.lake.raw import Capture, Reject
from acklake.lake.state import get_state, put_state
from acklake.lake.storage.base import Entry, FolderStorage, Storage
from acklake.lake.storage.location import open_for_landing, open_source
from acklake.model.drill import SOURCE
from acklake.pipeline.capture import Landed, land_all, land_logs
from acklake.settings import Settings
from acklake.text.words import plain, readable
from acklake.text.zones import parse_zone

log = logging.getLogger(__name__)

ARCHIVE_SUFFIXES = (".zip", ".tar", ".tgz", ".tar.gz", ".tar.xz", ".tar.bz2")
HISTORY_SUFFIXES = (".edn", ".edn.gz", ".json", ".json.gz")
LOG_NAME = re.compile(r"\.log\b")
OF_A_TEST = (*HISTORY_NAMES, "jepsen.log", "test.jepsen")  # the last two are there while it runs
NO_SERVER_LOG = "it has no line of a NATS server's log"
NOT_UTF_8 = "its key is not UTF-8, so it cannot be fetched; upload it under another name"
OF_A_CLUSTER = ("snapshot", "ledger")  # a test's files can hold these, and they are not to pass for production's
NOT_SWEPT = "a sweep takes only finished fault-test runs and unpacked logs; give other evidence to acklake import"


def sweep(settings: Settings, location: str, timezone: str | None = None) -> list[Landed]:
    """A run is read once, and again only if its files change."""
    if location.startswith("s3") and "://" in location and readable(location) != location:
        raise AcklakeError(f"{readable(location)} is not UTF-8, as a prefix on S3 must be. Correct sweep.sources.")
    source = open_source(settings, location)
    lake = open_for_landing(settings)
    record = _digest(source.location)
    seen = set((get_state(lake, "swept", record) or {}).get("runs", []))
    settled = datetime.now(UTC) - timedelta(seconds=settings.sweep.quiet_s)
    entries = source.entries()
    options = LogOptions(zone=parse_zone(timezone or settings.sweep.timezone), likely=settings.clusters)
    landed = _sweep_logs(source, entries, lake, options)
    for run, files in _runs(entries).items():
        fingerprint = _digest([(file.key, file.size, file.modified_at.timestamp()) for file in files])
        if fingerprint in seen:
            continue
        if any(file.modified_at > settled for file in files):
            log.info("%s has just changed, and is left for the next sweep", readable(source.uri(str(run))))
            continue
        with _on_disk(source, run, files) as (path, lost), tempfile.TemporaryDirectory(prefix="acklake-") as workdir:
            logs: list[Path] = []
            captures = list(read_evidence([path], Path(workdir), logs=logs)) if path.exists() else []
            captures += [Capture("unreadable", "file", rejects=lost)] if lost else []
            of_tests = [each for each in captures if each.kind not in OF_A_CLUSTER or each.source == SOURCE]
            landed += land_all(lake, of_tests)
        if logs or len(of_tests) < len(captures):
            log.warning("Passed over the snapshots, ledgers or logs in %s: %s", plain(source.uri(str(run))), NOT_SWEPT)
        if captures or run.name.endswith(ARCHIVE_SUFFIXES):  # a run that Jepsen is still writing gives none
            seen.add(fingerprint)
            put_state(lake, "swept", record, {"source": readable(source.location), "runs": sorted(seen)})
    _say_what_is_not_swept(source, entries, lake)
    return landed


def _sweep_logs(source: Storage, entries: list[Entry], lake: Storage, options: LogOptions) -> list[Landed]:
    """A folder's logs are read together, also while they grow: an older file may be the one that names the server."""
    folders, record = _logs(entries), _digest((source.location, "logs"))
    marks = {
        _digest([options.zone, *((file.key, file.size, file.modified_at.timestamp()) for file in files)]): files
        for files in folders.values()
    }
    seen = (get_state(lake, "swept", record) or {}).get("logs", []) if marks else []
    if not (changed := [file for mark, files in marks.items() if mark not in seen for file in files]):
        return []
    with _on_disk(source, PurePosixPath(), changed) as (root, lost):
        paths = [path for file in changed if (path := root / file.key).exists() and share_of_log(path)]
        landed = land_logs(lake, paths, options)
    others = {root / file.key for file in changed} - set(paths)
    say_passed_over([Reject(source=readable(path.name), reason=NO_SERVER_LOG) for path in sorted(others)])
    landed += land_all(lake, [Capture("unreadable", "file", rejects=lost)] if lost else [])
    rejects = [reject for item in landed for reject in item.manifest.rejects]
    for reject in rejects:
        log.warning("%s: %s", reject.source, reject.reason)
    if all(reject.reason != NO_ZONE for reject in rejects):  # the next capture may settle it
        put_state(lake, "swept", record, {"source": readable(source.location), "logs": sorted(marks)})
    return landed


def _logs(entries: list[Entry]) -> dict[PurePosixPath, list[Entry]]:
    """By folder. Those of a fault test are not to pass for production's."""
    paths = _visible(entries)
    tests = {path.parent for path in paths.values() if path.name in OF_A_TEST}
    folders: dict[PurePosixPath, list[Entry]] = {}
    for entry, path in paths.items():
        if LOG_NAME.search(path.name) and not path.name.endswith(ARCHIVE_SUFFIXES) and tests.isdisjoint(path.parents):
            folders.setdefault(path.parent, []).append(entry)
    return folders


def _visible(entries: list[Entry]) -> dict[Entry, PurePosixPath]:
    """Without hidden files, and keys that would lead out of the folder into which they are fetched."""
    paths = {entry: PurePosixPath(entry.key) for entry in entries}
    return {
        entry: path
        for entry, path in paths.items()
        if not (path.is_absolute() or any(part.startswith(".") for part in path.parts))
    }


def _runs(entries: list[Entry]) -> dict[PurePosixPath, list[Entry]]:
    """The files of each folder that holds a history, and each archive or history that lies alone."""
    paths = _visible(entries)
    folders = {path.parent for path in paths.values() if path.name in HISTORY_NAMES}
    runs: dict[PurePosixPath, list[Entry]] = {}
    for entry, path in paths.items():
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


def _say_what_is_not_swept(source: Storage, entries: list[Entry], lake: Storage) -> None:
    """Once for each file, and not at every sweep."""
    swept = {file for files in (*_runs(entries).values(), *_logs(entries).values()) for file in files}
    keys = [entry.key for entry in _visible(entries) if entry not in swept]
    record = _digest((source.location, "others"))
    said = set((get_state(lake, "swept", record) or {}).get("others", [])) if keys else set()
    if new := [key for key in keys if _digest(key) not in said]:
        say_passed_over([Reject(source=readable(key), reason=NOT_SWEPT) for key in new])
        put_state(lake, "swept", record, {"source": readable(source.location), "others": sorted(map(_digest, keys))})


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:20]
