"""Zip and tar archives, unpacked within limits."""

import lzma
import shutil
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import IO

from acklake.errors import FormatError

MAX_MEMBERS = 200_000
# Histories shrink about tenfold and logs up to a hundredfold. Deflate's own ceiling is near 1,000.
MAX_EXPANSION = 300
ALWAYS_ALLOWED_BYTES = 256 << 20

DAMAGE = (tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, UnicodeError)

Member = tuple[str, int, IO[bytes] | None]  # its name, its size, and its content if it is a plain file


def is_archive(path: Path) -> bool:
    """Whether the file is a zip or a tar, compressed or not. A gzip of one file is neither."""
    if _is_zip(path):
        return True
    try:
        with tarfile.open(path) as archive:
            return archive.next() is not None
    except (*DAMAGE, OSError):
        return False


def extract(archive: Path, folder: Path) -> None:
    """Unpack the plain files into `folder`. Links and devices are left out."""
    folder.mkdir(parents=True, exist_ok=True)
    allowed = min(expansion_limit(archive), shutil.disk_usage(folder).free)
    total = 0
    try:
        for count, (name, size, content) in enumerate((_zip_members if _is_zip(archive) else _tar_members)(archive)):
            total += size
            if count >= MAX_MEMBERS:
                raise FormatError(f"it holds more than {MAX_MEMBERS:,} files, which is the limit; unpack it first")
            if total > allowed:
                raise FormatError(f"it expands to more than {allowed >> 20:,} MB, which is the limit; unpack it first")
            target = _place(folder, name)
            if content is not None:
                target.parent.mkdir(parents=True, exist_ok=True)
                # Both libraries stop at the declared size, whatever the compressed data holds.
                with content, target.open("wb") as file:
                    shutil.copyfileobj(content, file)
    except (*DAMAGE, OSError) as error:
        if isinstance(error, OSError) and error.errno:
            raise
        raise FormatError("the archive is damaged or cut off; fetch or pack it again") from None


def expansion_limit(compressed: Path) -> int:
    """The most bytes that a compressed file may expand to."""
    return max(ALWAYS_ALLOWED_BYTES, MAX_EXPANSION * compressed.stat().st_size)


def _is_zip(path: Path) -> bool:
    # By its first bytes, so that a zip that lost its end is reported as cut off.
    with path.open("rb") as file:
        return file.read(4) in (b"PK\x03\x04", b"PK\x05\x06")


def _zip_members(path: Path) -> Iterator[Member]:
    try:
        with zipfile.ZipFile(path) as archive:
            for entry in archive.infolist():
                is_file = not entry.is_dir() and stat.S_IFMT(entry.external_attr >> 16) in (0, stat.S_IFREG)
                name = entry.filename.replace("\\", "/")
                yield name, entry.file_size, archive.open(entry) if is_file and not name.endswith("/") else None
    except RuntimeError:
        raise FormatError("the archive is encrypted or uses an unknown compression; unpack it first") from None


def _tar_members(path: Path) -> Iterator[Member]:
    with tarfile.open(path) as archive:
        for entry in archive:
            yield entry.name, entry.size, archive.extractfile(entry) if entry.isfile() else None
        # tarfile takes a cut between two members for the end. A whole archive ends in a block of zeros.
        # Reading past its padding also makes the decompressor verify its checksum.
        archive.fileobj.seek(archive.offset)
        if not archive.fileobj.read(1 << 20).startswith(bytes(tarfile.BLOCKSIZE)):
            raise EOFError


def _place(folder: Path, name: str) -> Path:
    """Where a member goes. An absolute name is taken as relative, as tar and unzip do."""
    parts = PurePosixPath(name.lstrip("/")).parts
    if ".." in parts or "\0" in name:
        raise FormatError("one of its files would land outside its folder; pack it again with relative paths")
    return folder.joinpath(*parts)
