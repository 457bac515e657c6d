"""A disk whose power can be cut: an ext4 image on a loop device.

The image file holds what the file system has sent to its disk, and nothing that is still in its page cache. So a
copy of the image, taken while it is mounted, is the disk as a power cut would leave it.
"""

import errno
import os
import shutil
import subprocess
import sys
from pathlib import Path

from acklake.drill.lab.scratch import scratch_folder
from acklake.errors import AcklakeError

IMAGE_BYTES = 128 << 20
MOST_COPIES = 10
# They are often not on an ordinary PATH.
SYSTEM_FOLDERS = ("/usr/sbin", "/sbin")
NEEDS = "A power cut needs Linux, root, loop devices, mount and mkfs.ext4"


class Disk:
    """Mounted on `folder` while it is entered. Its loop device goes with its mount."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._image = folder.with_suffix(".img")

    def __enter__(self) -> "Disk":
        self.folder.mkdir()
        self._write_image({})
        # Left to itself, ext4 goes on formatting in the background.
        _call("mkfs.ext4", "-q", "-b", "4096", "-E", "lazy_itable_init=0,lazy_journal_init=0", self._image)
        self._mount()
        return self

    def __exit__(self, *_: object) -> None:
        self.unmount()

    def sync(self) -> None:
        _call("sync", "--file-system", self.folder)

    def cut_power(self) -> None:
        """Drop what has not reached the disk. Whatever wrote to it must be dead."""
        # The kernel may write back during a copy, which would give a disk that never existed.
        for _ in range(MOST_COPIES):
            if (copy := _written_parts(self._image)) == _written_parts(self._image):
                break
        else:
            raise AcklakeError(f"{self._image} kept changing after its server was killed. Run the drill again.")
        self.unmount()
        self._write_image(copy)
        self._mount()

    def _write_image(self, parts: dict[int, bytes]) -> None:
        self._image.unlink(missing_ok=True)
        with self._image.open("wb") as image:
            image.truncate(IMAGE_BYTES)
            for offset, content in parts.items():
                image.seek(offset)
                image.write(content)

    def _mount(self) -> None:
        _call("mount", "-t", "ext4", "-o", "loop,nodev,nosuid,noexec", self._image, self.folder)

    def unmount(self) -> None:
        if self.folder.is_mount():
            try:
                _call("umount", self.folder)
            except AcklakeError:  # someone is looking at it; it goes when they leave
                _call("umount", "--lazy", self.folder)


def require_disks() -> None:
    """Refuse now, and not after other drills have run. Only a trial tells, since a container's root may not mount."""
    advice = "Run it with sudo on a Linux machine or VM, or choose another scenario."
    if sys.platform != "linux" or os.geteuid() != 0:
        raise AcklakeError(f"{NEEDS}, and this is not {'root' if sys.platform == 'linux' else 'Linux'}. {advice}")
    try:
        with scratch_folder() as folder, Disk(folder / "trial"):
            pass
    except AcklakeError as error:
        raise AcklakeError(f"{NEEDS}. {error} {advice}") from None


def _call(program: str, *arguments: str | Path) -> None:
    found = shutil.which(program, path=os.pathsep.join([*os.get_exec_path(), *SYSTEM_FOLDERS]))
    if not found:
        raise AcklakeError(f"{program} is not installed.")
    try:
        # In a session of its own, so that Ctrl-C does not stop it halfway.
        done = subprocess.run(
            [found, *arguments], stdin=subprocess.DEVNULL, capture_output=True, timeout=120, start_new_session=True
        )
    except subprocess.TimeoutExpired:
        raise AcklakeError(f"{program} {arguments[-1]} did not end in two minutes.") from None
    if done.returncode:
        cause = done.stderr.decode(errors="replace").strip().partition("\n")[0].rstrip(".")
        raise AcklakeError(f"{program} failed ({cause}).")


def _written_parts(image: Path) -> dict[int, bytes]:
    """By offset. The rest of the file is holes."""
    parts: dict[int, bytes] = {}
    end = 0
    with image.open("rb") as file:
        while True:
            try:
                start = os.lseek(file.fileno(), end, os.SEEK_DATA)
            except OSError as error:
                if error.errno == errno.ENXIO:
                    return parts
                raise
            end = os.lseek(file.fileno(), start, os.SEEK_HOLE)
            parts[start] = os.pread(file.fileno(), end - start, start)
