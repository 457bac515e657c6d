"""What a drill that was killed has left. A folder whose lock is free is a dead drill's; one with no lock is left."""

import fcntl
import logging
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

from acklake.drill.lab.disks import Disk
from acklake.drill.lab.scratch import LOCK, PREFIX
from acklake.errors import AcklakeError

log = logging.getLogger(__name__)

EXIT_WAIT_S = 10


def clear_leftovers() -> None:
    """Remove the servers, mounts and folders of this user's dead drills. A loop device goes with its mount."""
    for folder in Path(tempfile.gettempdir()).resolve().glob(f"{PREFIX}*"):
        try:
            if folder.is_symlink() or folder.stat().st_uid != os.geteuid():
                continue
            with (folder / LOCK).open("r+b") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                _clear(folder)
        except (BlockingIOError, FileNotFoundError, NotADirectoryError):
            continue  # its drill is alive or has just ended, or it is no drill's
        except (AcklakeError, OSError, psutil.Error) as error:
            log.warning("A drill that was killed left %s, which could not be removed: %s", folder, error)
        else:
            log.info("Removed what a killed drill left in %s", folder)


def _clear(folder: Path) -> None:
    servers = list(_servers_in(folder))
    for server in servers:
        with suppress(psutil.NoSuchProcess):
            server.kill()
    for server in servers:
        _wait_until_dead(server)
    for image in folder.glob("*.img"):
        Disk(image.with_suffix("")).unmount()
    if mounted := next(filter(Path.is_mount, folder.iterdir()), None):
        raise AcklakeError(f"something else is mounted on {mounted}.")
    shutil.rmtree(folder)


def _servers_in(folder: Path) -> Iterator[psutil.Process]:
    """Processes that were started just as `Servers` does it. Someone's `tail` of a file in the folder is not."""
    endings = [["-c", str(config)] for config in folder.glob("*.conf")]
    for process in psutil.process_iter():
        with suppress(psutil.Error, ProcessLookupError):
            is_ours = process.cmdline()[-2:] in endings and process.uids().effective == os.geteuid()
            if is_ours and os.getsid(process.pid) == process.pid:
                yield process


def _wait_until_dead(server: psutil.Process) -> None:
    """It is no child of ours, and in a container nobody may reap it."""
    for _ in range(EXIT_WAIT_S * 10):
        with suppress(psutil.TimeoutExpired):
            server.wait(0.1)
        try:
            if server.status() == psutil.STATUS_ZOMBIE:
                return
        except psutil.NoSuchProcess:
            return
    raise AcklakeError(f"its server with the process id {server.pid} does not exit.")
