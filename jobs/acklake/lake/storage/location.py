"""From a setting to a store."""

from pathlib import Path

from acklake.errors import AcklakeError
from acklake.lake.head import record_format
from acklake.lake.storage.base import FolderStore, Store
from acklake.settings import Settings


def open_store(settings: Settings) -> Store:
    return _open(settings, settings.lake, "--lake")


def open_for_landing(settings: Settings) -> Store:
    store = open_store(settings)
    record_format(store)
    return store


def open_source(settings: Settings, location: str) -> Store:
    """A place that is only read. Unlike a lake, it has to exist."""
    source = _open(settings, location, "sweep.sources")
    if isinstance(source, FolderStore) and not source.root.is_dir():
        raise AcklakeError(f"There is no folder {source.root}. Create it, or correct sweep.sources.")
    return source


def _open(settings: Settings, location: str, setting: str) -> Store:
    scheme, separator, rest = location.partition("://")
    if not separator:
        return FolderStore(Path(location))
    if scheme == "file":
        return FolderStore(Path(rest))
    if scheme in ("s3", "s3a") and rest.strip("/"):
        from acklake.lake.storage.s3 import S3Store  # boto3 is slow to import

        return S3Store(location, settings.s3, setting)
    raise AcklakeError(f"{location} is neither a folder nor s3://bucket/prefix. Correct {setting}.")
