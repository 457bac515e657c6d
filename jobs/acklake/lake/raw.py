"""Immutable captures under `raw/`, and the inbox of those that no run has taken yet."""

import gzip
import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from acklake.facts.backfill import BACKFILL_PREFIX
from acklake.facts.backfill import SOURCE as BACKFILL
from acklake.facts.flatten import SNAPSHOT_FILE
from acklake.lake.storage.base import Storage
from acklake.model import drill
from acklake.model.snapshot import ServerRecord

Kind = Literal["snapshot", "history", "ledger", "log", "unreadable"]
MANIFEST_FILE = "manifest.json"
ACKS_FILE = "acks.jsonl.gz"  # of a ledger: a model.readings.Ack per line
LEDGER_PREFIX = "ledger-"  # of a ledger's id, which tells its rows from a snapshot's in any table


class Reject(BaseModel):
    """Input that could not be read."""

    source: str  # a file's name or a URL, without credentials
    reason: str
    line: int | None = None


@dataclass(frozen=True)
class Capture:
    """Evidence on its way into the lake, already reduced to what may be stored."""

    kind: Kind
    source: str  # how it was obtained, such as "http" or "jepsen"
    cluster: str | None = None
    captured_at: datetime | None = None
    live: bool = False
    files: Mapping[str, bytes | Path] = field(default_factory=dict)  # by names that need no escaping
    details: Mapping[str, Any] = field(default_factory=dict)  # JSON that the kind's normalizer reads
    rejects: tuple[Reject, ...] = ()
    # What makes it the same evidence when it is imported again. By default: cluster, time and files.
    identity: str | None = None
    # What stands for a file in that default: the part of it that every release reads alike.
    identifying: Mapping[str, bytes] = field(default_factory=dict)
    kept_id: str | None = None  # the one that it had in the lake that it comes from


class Manifest(BaseModel):
    capture_id: str
    kind: Kind
    source: str
    cluster: str | None = None
    captured_at: datetime | None = None
    live: bool = False
    sha256: dict[str, str] = {}
    sizes: dict[str, int] = {}
    details: dict[str, Any] = {}
    rejects: list[Reject] = []

    @property
    def is_drill(self) -> bool:
        return self.source == drill.SOURCE or (self.cluster or "").startswith(drill.CLUSTER_PREFIX)

    def key(self, name: str) -> str:
        return f"raw/{self.capture_id}/{name}"


def server_records(capture: Capture) -> list[ServerRecord]:
    content = capture.files[SNAPSHOT_FILE]
    assert isinstance(content, bytes)
    return unpack_records(content)


def unpack_records(content: bytes) -> list[ServerRecord]:
    """The records in a SNAPSHOT_FILE."""
    records = [ServerRecord.model_validate_json(line) for line in gzip.decompress(content).splitlines()]
    for account in (account for record in records if record.jsz for account in record.jsz.account_details):
        for stream in account.stream_detail:
            # A server leaves it out when it is 0, but a stored record when it is not known.
            if "num_deleted" not in stream.state.model_fields_set:
                stream.state.num_deleted = None
    return records


def land(storage: Storage, capture: Capture) -> tuple[Manifest, bool]:
    """Store a capture, and say whether it was new. The manifest comes last, and makes the capture exist."""
    manifest = describe(capture)
    if storage.read(manifest.key(MANIFEST_FILE)) is not None:
        return manifest, False
    for name, content in capture.files.items():
        storage.write(manifest.key(name), content)
    # Before the manifest, so that a crash in between cannot leave a capture that no run finds.
    put_in_inbox(storage, manifest.capture_id)
    storage.write(manifest.key(MANIFEST_FILE), sealed(manifest))
    return manifest, True


def holds(storage: Storage, capture: Capture) -> bool:
    return storage.read(describe(capture).key(MANIFEST_FILE)) is not None


def inbox(storage: Storage) -> list[str]:
    """The ids of captures that wait for a run. Listing it costs the same however long the history is."""
    return [key.removeprefix("inbox/") for key in storage.keys("inbox")]


def put_in_inbox(storage: Storage, capture_id: str) -> None:
    storage.write(f"inbox/{capture_id}", b"")


def clear_inbox(storage: Storage, capture_ids: list[str]) -> None:
    for capture_id in capture_ids:
        storage.delete(f"inbox/{capture_id}")


def all_captures(storage: Storage) -> list[str]:
    return [key.split("/")[1] for key in storage.keys("raw") if key.endswith("/manifest.json")]


def read_manifest(storage: Storage, capture_id: str) -> Manifest | None:
    """None if it is missing or damaged. The capture's files are not checked."""
    return unsealed(storage.read(f"raw/{capture_id}/manifest.json") or b"")


def open_capture(storage: Storage, capture_id: str) -> Manifest | None:
    """The capture's manifest, or None while it is being written. A damaged capture comes back as `unreadable`."""
    key = f"raw/{capture_id}/manifest.json"
    content = storage.read(key)
    if content is None:
        return None
    manifest = unsealed(content)
    if manifest is None or manifest.capture_id != capture_id:
        reject = Reject(source=key, reason="the manifest is damaged; restore it from a backup and rebuild")
        return Manifest(capture_id=capture_id, kind="unreadable", source="unknown", rejects=[reject])
    reason = "the object is missing or fails its SHA-256 checksum; restore it from a backup and rebuild"
    damaged = [
        Reject(source=manifest.key(name), reason=reason)
        for name, expected in manifest.sha256.items()
        if storage.sha256(manifest.key(name)) != expected
    ]
    return manifest.model_copy(update={"kind": "unreadable", "rejects": damaged}) if damaged else manifest


def delete_capture(storage: Storage, capture_id: str) -> None:
    """The manifest goes first, so that a crash in between leaves no capture that looks damaged."""
    storage.delete(f"raw/{capture_id}/manifest.json")
    storage.delete_all(f"raw/{capture_id}")


def sealed(manifest: Manifest) -> bytes:
    """The manifest with a checksum of its own, since a changed name or time would still be valid JSON."""
    fields = json.loads(manifest.model_dump_json(exclude_defaults=True))
    return json.dumps(fields | {"checksum": _checksum(fields)}).encode()


def unsealed(content: bytes) -> Manifest | None:
    try:
        manifest, fields = Manifest.model_validate_json(content), json.loads(content)
    except ValueError:
        return None
    return manifest if fields.pop("checksum", None) in (None, _checksum(fields)) else None


def _checksum(fields: Mapping[str, Any]) -> str:
    return _sha256(json.dumps(fields, sort_keys=True).encode())


def describe(capture: Capture) -> Manifest:
    sums = {name: _sha256(content) for name, content in sorted(capture.files.items())}
    moment = capture.captured_at and capture.captured_at.astimezone(UTC)
    lasting = sums | {name: _sha256(content) for name, content in capture.identifying.items()}
    evidence = lasting or [reject.model_dump() for reject in capture.rejects]
    identity = capture.identity or json.dumps([capture.cluster, moment and moment.isoformat(), evidence])
    digest = hashlib.sha256(f"{capture.kind}\n{identity}".encode()).hexdigest()[:20]
    is_stamped = moment and not capture.identity and capture.kind != "ledger"
    stamp = f"{moment:%Y%m%dT%H%M%SZ}" if is_stamped else capture.kind
    if capture.source == BACKFILL and moment:  # its identity is its cluster, so that a moment lands only once
        stamp = f"{BACKFILL_PREFIX}{moment:%Y%m%dT%H%M%S}{moment.microsecond // 1000:03}Z"
    return Manifest(
        capture_id=capture.kept_id or f"{stamp}-{digest}",
        kind=capture.kind,
        source=capture.source,
        cluster=capture.cluster,
        captured_at=moment,
        live=capture.live,
        sha256=sums,
        sizes={
            name: file.stat().st_size if isinstance(file, Path) else len(file) for name, file in capture.files.items()
        },
        details=dict(capture.details),
        rejects=list(capture.rejects),
    )


def _sha256(content: bytes | Path) -> str:
    if isinstance(content, bytes):
        return hashlib.sha256(content).hexdigest()
    with content.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
