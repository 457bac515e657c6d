"""A drill's temporary folders. It holds a lock in each, which the kernel frees when it dies."""

import fcntl
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

PREFIX = "acklake-drill-"
LOCK = "drill.lock"


@contextmanager
def scratch_folder() -> Iterator[Path]:
    folder = Path(tempfile.mkdtemp(prefix=PREFIX)).resolve()
    with (folder / "new.lock").open("wb") as lock:
        try:
            # It gets its name once it is held, or another drill could find it free.
            fcntl.flock(lock, fcntl.LOCK_EX)
            Path(lock.name).rename(folder / LOCK)
            yield folder
        finally:
            shutil.rmtree(folder)
