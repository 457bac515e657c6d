"""From a setting to a storage."""

import re
from pathlib import Path

from acklake.errors import AcklakeError
from acklake.lake.head import record_format
from acklake.lake.storage.base import FolderStorage, Storage
from acklake.settings import Settings
from acklake.text.logins import safe_to_show

# As a folder, it would quietly hold what was meant for a bucket. A folder of such a name is written ./NAME.
_MISTYPED_URL = re.compile(
    r"\s*([a-z][a-z0-9+.-]+:[/\\]|(s3[an]?|gc?s|abfss?|hdfs|file|https?|arn)([:;]|//)|[^/:@]+:.*@)", re.IGNORECASE
)


def open_storage(settings: Settings, *, is_patient: bool = True) -> Storage:
    """A patient one waits minutes for an S3 that hangs, and another twenty seconds."""
    return _open(settings, settings.lake, "--lake", is_patient=is_patient)


def open_for_landing(settings: Settings) -> Storage:
    storage = open_storage(settings)
    record_format(storage)
    return storage


def open_source(settings: Settings, location: str) -> Storage:
    """A place that is only read. Unlike a lake, it has to exist."""
    source = _open(settings, location, "sweep.sources")
    if isinstance(source, FolderStorage) and not source.root.is_dir():
        raise AcklakeError(f"There is no folder {source.root}. Create it, or correct sweep.sources.")
    return source


def _open(settings: Settings, location: str, setting: str, *, is_patient: bool = True) -> Storage:
    scheme, separator, rest = location.partition("://")
    fix = "Correct --lake, ACKLAKE_LAKE or the lake in the settings" if setting == "--lake" else f"Correct {setting}"
    if not location.strip():
        raise AcklakeError(f"An empty location is neither a folder nor s3://bucket/prefix. {fix}.")
    if not separator and not _MISTYPED_URL.match(location):
        return FolderStorage(Path(location))
    if scheme == "file" and rest.strip():
        return FolderStorage(Path(rest))
    if scheme in ("s3", "s3a") and re.fullmatch(r"[\w.-]+(/.*)?", rest):
        from acklake.lake.storage.s3 import S3Storage  # boto3 is slow to import

        return S3Storage(location, settings.s3, setting, is_patient=is_patient)
    raise AcklakeError(f"{safe_to_show(location)} is neither a folder nor s3://bucket/prefix. {fix}.")
