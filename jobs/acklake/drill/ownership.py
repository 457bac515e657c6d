"""A power cut needs root, and what it writes for the user must still be the user's."""

import os
import stat
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

Owner = tuple[int, int]  # a user's id and a group's


@contextmanager
def handed_back(folder: Path, names: Collection[str] | None = None) -> Iterator[None]:
    """Afterwards, what root has made in `folder`, or just under its `names`, belongs to the folder's owner.

    A new folder, with any new one above it, goes to the user who ran sudo, or else to the owner of its parent.
    """
    if os.geteuid() != 0:
        yield
        return
    folder = folder.resolve()
    new = [path for path in (folder, *folder.parents) if not os.path.lexists(path)]
    nearest = (new[-1].parent if new else folder).stat()
    owner = (new and _sudo_user()) or (nearest.st_uid, nearest.st_gid)
    try:
        yield
    finally:
        if owner[0] != 0:
            with suppress(FileNotFoundError, NotADirectoryError), _opened(folder) as inside:
                for name in [entry.name for entry in os.scandir(inside)] if names is None else names:
                    _give(name, inside, owner, look_inside=True)
            for path in new:
                _give(path, None, owner, look_inside=False)


def _sudo_user() -> Owner | None:
    user, group = os.environ.get("SUDO_UID", ""), os.environ.get("SUDO_GID", "")
    return (int(user), int(group) if group.isdecimal() else -1) if user.isdecimal() else None


def _give(name: str | Path, parent: int | None, owner: Owner, *, look_inside: bool) -> None:
    """Never through a link, soft or hard: it could lead to a file that is root's for good reason."""
    # A run may take a file away meanwhile, and some file systems have no owners to change.
    with suppress(FileNotFoundError, PermissionError):
        status = os.stat(name, dir_fd=parent, follow_symlinks=False)
        is_folder = stat.S_ISDIR(status.st_mode)
        if is_folder and look_inside:
            with _opened(name, parent) as inside, os.scandir(inside) as entries:
                for entry in entries:
                    with suppress(FileNotFoundError):
                        if entry.stat(follow_symlinks=False).st_uid == 0:
                            _give(entry.name, inside, owner, look_inside=True)
        # After its content, so that the next drill finds whatever a killed one did not get to.
        if status.st_uid == 0 and (is_folder or (stat.S_ISREG(status.st_mode) and status.st_nlink == 1)):
            os.chown(name, *owner, dir_fd=parent, follow_symlinks=False)


@contextmanager
def _opened(folder: str | Path, parent: int | None = None) -> Iterator[int]:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=parent)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
