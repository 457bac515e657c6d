"""Objects under a lake's root: a folder here, S3 in `s3.py`."""

import hashlib
import os
import re
import shutil
import uuid
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock

from acklake.errors import AcklakeError

CHUNK_BYTES = 1 << 20
# A swap holds the lock for a moment, unless its process is paused just then.
SWAP_WAIT_S = 120


class Entry(NamedTuple):
    key: str
    size: int
    modified_at: datetime


class Storage(ABC):
    """Keys are relative, with `/` between their parts. A reader sees an object whole or not at all."""

    location: str

    @abstractmethod
    def chunks(self, key: str) -> Iterator[bytes]:
        """The object's bytes. Raises KeyError if there is none."""

    @abstractmethod
    def write(self, key: str, content: bytes | Path) -> None: ...

    @abstractmethod
    def swap(self, key: str, expected: bytes | None, content: bytes) -> bool:
        """Write only if the object still holds `expected` (None: does not exist). Says whether it did."""

    @abstractmethod
    def entries(self, prefix: str = "") -> list[Entry]:
        """Every object under a folder-like prefix, sorted by key."""

    @abstractmethod
    def delete(self, key: str) -> None: ...

    @abstractmethod
    def spark_path(self, key: str) -> str: ...

    def delta_options(self) -> dict[str, str]:
        """What `deltalake` needs to reach this storage."""
        return {}

    def hadoop_options(self) -> dict[str, str]:
        """What Spark needs to reach this storage. None of it is secret."""
        return {}

    def spark_secrets(self) -> dict[str, str]:
        """What the classes named in `hadoop_options` ask the driver for. It can change during a run."""
        return {}

    def uri(self, key: str) -> str:
        return f"{self.location}/{key}"

    def keys(self, prefix: str) -> list[str]:
        return [entry.key for entry in self.entries(prefix)]

    def read(self, key: str) -> bytes | None:
        try:
            return b"".join(self.chunks(key))
        except KeyError:
            return None

    def sha256(self, key: str) -> str | None:
        digest = hashlib.sha256()
        try:
            for chunk in self.chunks(key):
                digest.update(chunk)
        except KeyError:
            return None
        return digest.hexdigest()

    def delete_all(self, prefix: str) -> None:
        for key in self.keys(prefix):
            self.delete(key)


class FolderStorage(Storage):
    def __init__(self, root: Path) -> None:
        self.root = root.expanduser().resolve()
        self.location = str(self.root)
        if re.search(r"%[0-9a-fA-F]{2}", self.location):
            raise AcklakeError(f"Delta readers take the % in {self.root} for an escape. Choose another --lake.")

    def chunks(self, key: str) -> Iterator[bytes]:
        with self._explained():
            try:
                file = (self.root / key).open("rb")
            except FileNotFoundError:
                raise KeyError(key) from None
            with file:
                while chunk := file.read(CHUNK_BYTES):
                    yield chunk

    def write(self, key: str, content: bytes | Path) -> None:
        target = self.root / key
        draft = target.with_name(f".{uuid.uuid4().hex}.part")
        with self._explained():
            target.parent.mkdir(parents=True, exist_ok=True)
            try:
                if isinstance(content, Path):
                    shutil.copyfile(content, draft)
                else:
                    draft.write_bytes(content)
                _fsync(draft)
                draft.replace(target)
                _fsync(target.parent)
            finally:
                draft.unlink(missing_ok=True)

    def swap(self, key: str, expected: bytes | None, content: bytes) -> bool:
        with self._explained(), FileLock(self.root / ".swap.lock", timeout=SWAP_WAIT_S):
            if self.read(key) != expected:
                return False
            self.write(key, content)
            return True

    def entries(self, prefix: str = "") -> list[Entry]:
        found = []
        with self._explained():
            for folder, _, names in os.walk(self.root / prefix, onerror=_unless_missing):
                for path in (Path(folder, name) for name in names if not name.endswith(".part")):
                    with suppress(FileNotFoundError):  # deleted since it was listed
                        status = path.stat()
                        modified_at = datetime.fromtimestamp(status.st_mtime, UTC)
                        found.append(Entry(path.relative_to(self.root).as_posix(), status.st_size, modified_at))
        return sorted(found)

    def delete(self, key: str) -> None:
        with self._explained():
            (self.root / key).unlink(missing_ok=True)

    def delete_all(self, prefix: str) -> None:
        with self._explained(), suppress(FileNotFoundError):
            shutil.rmtree(self.root / prefix)

    def spark_path(self, key: str) -> str:
        return f"file:{self.root / key}"

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise AcklakeError(
                f"Cannot use the lake at {self.root}: {error.strerror or error}. Fix that, or choose another --lake."
            ) from None


def _unless_missing(error: OSError) -> None:
    """A folder that cannot be listed must not pass for an empty one."""
    if not isinstance(error, FileNotFoundError):
        raise error


def _fsync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
