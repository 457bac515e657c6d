"""Finds the evidence in files, folders and archives, and hands each kind to its reader."""

import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from acklake.capture.exported import folders as exported
from acklake.capture.histories import jepsen
from acklake.capture.ledgers import ledger_file
from acklake.capture.logs.lines import share_of_log
from acklake.capture.saved import audit, replies
from acklake.capture.saved.saved_file import read_saved_file
from acklake.capture.saved.unread import say_passed_over
from acklake.capture.stores import folders, layout
from acklake.errors import AcklakeError, FormatError
from acklake.lake.raw import Capture, Reject
from acklake.text import archives
from acklake.text.words import readable

MAX_ARCHIVE_DEPTH = 3
MAX_NAME_BYTES = 255
NO_FILE = "it is a pipe, a device or a broken link; save its content to a file, and give that"


def read_evidence(
    paths: Sequence[Path],
    workdir: Path,
    cluster: str | None = None,
    run_options: jepsen.RunOptions | None = None,
    logs: list[Path] | None = None,
) -> Iterator[Capture]:
    """Every capture in `paths`. Their files may lie in `workdir`, which must outlive them.

    Servers' logs are added to `logs`, to be read once the captures that place them have landed.
    """
    for path in paths:
        if not path.exists():
            raise AcklakeError(f"{path} does not exist. Check the path; a URL starts with http:// or nats://.")
    search = _Search(workdir, cluster, run_options or jepsen.RunOptions())
    for path in paths:
        yield from search.visit(path)
    if logs is not None:
        logs += search.logs
    yield from folders.read_stores(search.stream_folders, cluster, given=paths, unpacked=search.unpacked)
    beside_stores = bool(search.stream_folders)
    files = _under_readable_names(search.other_files, workdir)
    named = {files[path] for path in paths if path in files}
    yield from replies.read_snapshots(list(files.values()), cluster, named=named, beside_stores=beside_stores)


def _under_readable_names(files: list[Path], workdir: Path) -> dict[Path, Path]:
    """Saved replies name servers and rejects by their paths. If one is no UTF-8, all are read through links."""
    if all(readable(str(file.absolute())) == str(file.absolute()) for file in files):
        return {file: file for file in files}
    root = Path(tempfile.mkdtemp(dir=workdir))
    links: dict[Path, Path] = {}
    for file in files:
        parts = (readable(part).encode()[-MAX_NAME_BYTES:] for part in layout.absolute(file).parts[1:])
        link = root.joinpath(*(part.decode(errors="ignore") for part in parts))
        if link.is_symlink():  # two names are spelled alike
            link = link.parent / str(len(links)) / link.name
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(file.absolute())
        links[file] = link
    return links


class _Search:
    def __init__(self, workdir: Path, cluster: str | None, run_options: jepsen.RunOptions) -> None:
        self.workdir = workdir
        self.cluster = cluster
        self.run_options = run_options
        self.other_files: list[Path] = []
        self.stream_folders: list[Path] = []
        self.logs: list[Path] = []
        self.unpacked: dict[Path, Path] = {}  # the archive that each temporary folder came from
        self._seen: set[Path] = set()

    def visit(self, path: Path, depth: int = 0) -> Iterator[Capture]:
        if path.resolve() in self._seen:
            return
        self._seen.add(path.resolve())
        try:
            if layout.is_stream_folder(path):
                self.stream_folders.append(path)
            elif exported.is_export(path):
                yield from self.visit(path / exported.CAPTURES_FOLDER, depth)
            elif exported.is_capture(path):
                yield exported.read_capture(path, self.cluster)
            elif path.is_file() and exported.is_part_of_a_capture(path):
                raise FormatError(exported.A_PART)
            elif jepsen.is_run(path):
                yield from jepsen.read_run(path, self.run_options, self.workdir)
            elif path.is_dir():
                # Links last, so that a run is met under its own name before `latest` leads to it.
                for child in sorted(path.iterdir(), key=lambda child: (child.is_symlink(), child.name)):
                    if not child.name.startswith((".", "__MACOSX")) and child.name != layout.RAFT_FOLDER:
                        yield from self.visit(child, depth)
            elif path.is_file() and archives.is_archive(path) and not audit.is_audit_archive(path):
                yield from self.visit(self._unpack(path, depth), depth + 1)
            elif path.is_file() and ledger_file.is_ledger_file(path):
                yield ledger_file.ledger_capture(path, self.cluster)
            elif path.is_file():
                share = share_of_log(path)  # a paste can hold some lines of a log beside other evidence
                self.logs += [path] if share else []
                if not share or (share < 1 and not read_saved_file(path).why_unread):
                    self.other_files.append(path)
            else:
                say_passed_over([Reject(source=readable(path.name), reason=NO_FILE)])
        except (FormatError, OSError) as error:
            reason = error.strerror if isinstance(error, OSError) and error.strerror else str(error)
            yield Capture("unreadable", "file", rejects=(Reject(source=readable(path.name), reason=reason),))

    def _unpack(self, archive: Path, depth: int) -> Path:
        if depth >= MAX_ARCHIVE_DEPTH:
            raise FormatError(f"it lies inside {depth} archives, which is the limit; unpack them first")
        folder = Path(tempfile.mkdtemp(dir=self.workdir)) / archive.name
        archives.extract(archive, folder)
        self.unpacked[folder] = archive
        return folder
