"""The JVM's archive of loaded classes, which takes about a quarter off every start after the first."""

import hashlib
import time
from contextlib import suppress
from pathlib import Path

import pyspark

ARCHIVES_KEPT = 4  # about 200 MB each: one per Java, installation and set of jars
RETRY_AFTER_S = 3600
WRITES_ARCHIVE = "-XX:ArchiveClassesAtExit"


def class_cache_flag(cache: Path, java: str, jars: list[str]) -> str:
    """The JVM flag that uses the archive, or that writes it at exit. The JVM ignores one that is cut off or stale."""
    files = [Path(file).resolve() for file in (java, pyspark.__file__, *jars)]
    key = hashlib.sha256(repr([(file, file.stat().st_mtime) for file in files]).encode()).hexdigest()[:16]
    archive = cache.expanduser().resolve() / "classes" / f"{key}.jsa"
    if archive.exists():
        return f'"-XX:SharedArchiveFile={archive}"'
    claim = archive.with_suffix(".claim")
    with suppress(OSError):  # another process is writing it, or the cache is read-only
        archive.parent.mkdir(parents=True, exist_ok=True)
        _tidy(archive.parent)
        claim.touch(exist_ok=False)
        return f'"{WRITES_ARCHIVE}={archive}"'
    return ""


def _tidy(folder: Path) -> None:
    for claim in folder.glob("*.claim"):
        if claim.stat().st_mtime < time.time() - RETRY_AFTER_S:
            claim.unlink(missing_ok=True)
    archives = sorted(folder.glob("*.jsa"), key=lambda archive: archive.stat().st_atime, reverse=True)
    for archive in archives[ARCHIVES_KEPT - 1 :]:
        archive.unlink(missing_ok=True)
