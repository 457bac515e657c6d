"""A capture as a lake stores it, read back. Every line passes its model again, so only listed fields come in."""

import gzip
import hashlib
import re
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AwareDatetime, BaseModel, Field, ValidationError

from acklake.capture.snapshot import packed_lines
from acklake.errors import FormatError
from acklake.facts.flatten import EVENTS_FILE, READINGS_FILE, SNAPSHOT_FILE, TIPS_FILE, WATCHED_FILE
from acklake.lake.raw import ACKS_FILE, MANIFEST_FILE, Capture, Manifest, unpack_records, unsealed
from acklake.model.logs import LoggedKind
from acklake.model.readings import Ack, Reading
from acklake.model.snapshot import Count, ServerRecord, Time
from acklake.model.watching import Event, Tip, WatchedSpan
from acklake.text.archives import expansion_limit
from acklake.text.decoding import read_start

CAPTURES_FOLDER, TIMELINE_FILE, CHART_FILE = "captures", "timeline.md", "chart.png"
LARGEST_MANIFEST = 64 << 20
# Ids become folders and parts of SQL, and their start tells their kind.
STAMPS = {"snapshot": r"\d{8}T\d{6}Z|backfill-\d{8}T\d{9}Z|snapshot", "ledger": "ledger", "log": "log"}
DIGEST = "-[0-9a-f]{20}"
A_PART = "it is one file of a capture; give the folder that holds it with its manifest.json, or use `acklake export`"


class LoggedEvent(BaseModel):
    kind: LoggedKind
    at: Time = None
    last_at: Time = None
    source: Literal["log"]
    server: str
    account: str | None = None
    stream: str | None = None
    consumer: str | None = None
    raft_group: str | None = None
    detail: str | None = None
    messages: Count | None = None
    seq: Count | None = None
    last_seq: Count | None = None


class _SnapshotDetails(BaseModel):
    ledgers: list[Annotated[str, Field(pattern=f"^ledger{DIGEST}$")]] = []


class _LogDetails(BaseModel):
    server: str
    events: Count
    zone_is_unknown: bool = False


class _Claim(BaseModel):
    account: str | None
    stream: str
    acks: Count
    from_seq: Count
    to_seq: Count
    first_acked_at: AwareDatetime
    last_acked_at: AwareDatetime
    has_zone: bool


class _LedgerDetails(BaseModel):
    streams: list[_Claim]


DETAILS: dict[str, type[BaseModel]] = {"snapshot": _SnapshotDetails, "ledger": _LedgerDetails, "log": _LogDetails}
# Every capture of a kind has the first of its files.
FILES: dict[str, dict[str, type[BaseModel]]] = {
    "snapshot": {
        SNAPSHOT_FILE: ServerRecord,
        READINGS_FILE: Reading,
        TIPS_FILE: Tip,
        EVENTS_FILE: Event,
        WATCHED_FILE: WatchedSpan,
    },
    "ledger": {ACKS_FILE: Ack},
    "log": {EVENTS_FILE: LoggedEvent},
}


def is_export(folder: Path) -> bool:
    return (folder / TIMELINE_FILE).is_file() and (folder / CAPTURES_FOLDER).is_dir()


def is_capture(folder: Path) -> bool:
    has_a_file = any((folder / name).is_file() for files in FILES.values() for name in files)
    return has_a_file and (folder / MANIFEST_FILE).is_file() and b'"capture_id"' in _manifest_bytes(folder)


def is_part_of_a_capture(file: Path) -> bool:
    """Some have a stream and a sequence on each line, and would pass for a publisher's ledger."""
    for model in (files[file.name] for kind, files in FILES.items() if kind != "ledger" and file.name in files):
        try:
            model.model_validate_json(read_start(file, LARGEST_MANIFEST)[0].partition(b"\n")[0])
        except ValidationError:
            continue
        return True
    return False


def read_capture(folder: Path, cluster: str | None) -> Capture:
    if not (manifest := unsealed(_manifest_bytes(folder))):
        raise FormatError("its manifest.json is damaged; export or copy the capture again")
    return capture_of(manifest, _checked_files(folder, manifest), cluster)


def capture_of(manifest: Manifest, files: Iterable[tuple[str, bytes]], cluster: str | None = None) -> Capture:
    """It keeps its id, on which those of its incidents rest. It is no longer live, so it pages nobody."""
    kind, contents = manifest.kind, dict(files)
    has_its_files = kind in FILES and next(iter(FILES[kind])) in contents and contents.keys() <= FILES[kind].keys()
    if not (has_its_files and re.fullmatch(f"({STAMPS[kind]}){DIGEST}", manifest.capture_id)):
        raise FormatError("it is a capture that this release does not know; upgrade acklake")
    at = manifest.captured_at
    if manifest.cluster == "" or (at and not (at.tzinfo and 1970 < at.year < 9999)):
        raise FormatError("its manifest.json has an empty name or an impossible time; export the capture again")
    try:
        details = DETAILS[kind].model_validate(manifest.details).model_dump(mode="json", exclude_defaults=True)
        reduced = {name: packed_lines(_records(FILES[kind][name], content)) for name, content in contents.items()}
    except (ValidationError, OSError, EOFError, zlib.error):
        raise FormatError("it holds a record that this release cannot read; upgrade acklake") from None
    return Capture(
        kind,
        manifest.source,
        cluster or manifest.cluster,
        manifest.captured_at,
        files=reduced,
        details=details,
        rejects=tuple(manifest.rejects),
        kept_id=manifest.capture_id,
    )


def _records(model: type[BaseModel], content: bytes) -> Iterable[BaseModel]:
    if model is ServerRecord:
        return unpack_records(content)
    return map(model.model_validate_json, gzip.decompress(content).splitlines())


def _manifest_bytes(folder: Path) -> bytes:
    return read_start(folder / MANIFEST_FILE, LARGEST_MANIFEST)[0]


def _checked_files(folder: Path, manifest: Manifest) -> Iterator[tuple[str, bytes]]:
    there = {file.name: file for file in folder.iterdir() if file.is_file()}
    for name, checksum in manifest.sha256.items():
        if name not in there or hashlib.sha256(content := there[name].read_bytes()).hexdigest() != checksum:
            raise FormatError("one of its files is missing or was changed; export or copy the capture again")
        most = expansion_limit(there[name])
        if len(read_start(there[name], most + 1)[0]) > most:
            raise FormatError(f"one of its files expands to more than {most >> 20:,} MB, which is the limit")
        yield name, content
