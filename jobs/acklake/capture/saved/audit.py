"""The archive that `nats audit gather` writes. Entries are chosen by their tags, and only those needed are read."""

import zipfile
import zlib
from datetime import datetime
from pathlib import Path

from pydantic import BaseModel, RootModel

from acklake.capture import jetstream, names
from acklake.capture.clusters.parts import with_silent
from acklake.capture.snapshot import snapshot_capture
from acklake.errors import FormatError
from acklake.lake.raw import Capture, Reject
from acklake.model.snapshot import ServerRecord, Time
from acklake.text.documents import MAX_DOCUMENT_BYTES, TOO_LARGE, Document, parse_document

MANIFEST = "capture/misc/manifest.json"
MAX_INFLATED_BYTES = 4 * 2**30  # of the entries that are read
_GATHER_AGAIN = "run nats audit gather again as a system-account user, without --no-streams"


class _Tag(BaseModel):
    Name: str
    Value: str


class _Manifest(RootModel[dict[str, list[_Tag]]]):
    pass


class _Metadata(BaseModel):
    capture_timestamp: Time = None


def is_audit_archive(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return MANIFEST in archive.namelist()
    except (zipfile.BadZipFile, OSError, ValueError, NotImplementedError):
        return False


def read_audit_archive(path: Path, cluster: str | None) -> list[Capture]:
    """One capture for each JetStream domain. A server with a damaged entry is silent, and the others still count."""
    try:
        with zipfile.ZipFile(path) as zipped:
            archive = _Archive(zipped)
            records, rejects, captured_at = archive.read(path.name)
    except (FormatError, OSError, zipfile.BadZipFile) as error:
        records, rejects = [], [Reject(source=path.name, reason=f"{error}; {_GATHER_AGAIN}")]
    if not any(record.jsz for record in records):
        empty = Reject(source=path.name, reason=f"it holds the state of no stream; {_GATHER_AGAIN}")
        return [Capture("unreadable", "audit", cluster, rejects=tuple(rejects or [empty]))]
    return [
        snapshot_capture(
            part, source="audit", cluster=cluster, captured_at=captured_at, rejects=[] if place else rejects
        )
        for place, part in enumerate(with_silent(records, named=cluster is not None))
    ]


class _Archive:
    def __init__(self, zipped: zipfile.ZipFile) -> None:
        self.zipped = zipped
        # By artifact type and server: each entry's path and tags, in the order of their pages.
        self.entries: dict[str, dict[str, list[tuple[str, dict[str, str]]]]] = {}
        for entry, listed in sorted(jetstream.validate(_Manifest, self._document(MANIFEST)).root.items()):
            tags = {tag.Name: tag.Value for tag in listed}
            kind = tags.get("artifact_type") or tags.get("special", "")
            if kind in ("jetstream_info", "stream_info", "variables", "audit_gather_metadata"):
                self.entries.setdefault(kind, {}).setdefault(tags.get("server", ""), []).append((entry, tags))
        sizes = {info.filename: info.file_size for info in zipped.infolist()}
        needed = (entry for kind in self.entries.values() for listed in kind.values() for entry, _ in listed)
        if sum(sizes.get(entry, 0) for entry in needed) > MAX_INFLATED_BYTES:
            raise FormatError(f"it inflates to more than the limit of {MAX_INFLATED_BYTES // 2**30} GiB")

    def read(self, file: str) -> tuple[list[ServerRecord], list[Reject], datetime | None]:
        """The servers' own replies if they list streams, else the per-stream entries. Never both: time lies between."""
        records, rejects = self._records(file, per_stream=False)
        listed = [account.stream_detail for r in records if r.jsz for account in r.jsz.account_details]
        if any(listed) or "stream_info" not in self.entries:
            return records, rejects, None
        metadata = self._bodies("audit_gather_metadata", "")
        ended = jetstream.validate(_Metadata, metadata[0]).capture_timestamp if metadata else None
        return *self._records(file, per_stream=True), ended

    def _records(self, file: str, *, per_stream: bool) -> tuple[list[ServerRecord], list[Reject]]:
        servers = {*self.entries.get("jetstream_info", ()), *(self.entries["stream_info"] if per_stream else ())}
        records, rejects = [], []
        for server in sorted(servers):
            try:
                record = self._from_streams(server) if per_stream else self._from_replies(server)
                for varz in self._bodies("variables", server):
                    identity = jetstream.validate(jetstream.Identity, varz)
                    if not record.jsz or record.jsz.server_id in (None, identity.server_id):
                        jetstream.identify(record, identity)
            except FormatError as error:
                record = ServerRecord(server=server, error=f"{error}; {_GATHER_AGAIN}")
                rejects.append(Reject(source=f"{file}, server {server}", reason=str(record.error)))
            if record.error == jetstream.NO_STREAMS:
                record.error = f"the archive lists none of its streams; {_GATHER_AGAIN}"
            elif record.jsz and record.error:
                record.error = record.error.replace(jetstream.LIST_ALL, f"{_GATHER_AGAIN} or a filter")
            record.server = server
            names.rename_unnamed(record, names.UNNAMED if len(servers) == 1 else server)
            records.append(record)
        return records, rejects

    def _from_replies(self, server: str) -> ServerRecord:
        return jetstream.reduce_jsz(self._bodies("jetstream_info", server))

    def _from_streams(self, server: str) -> ServerRecord:
        accounts: dict[str, list[Document]] = {}
        for entry, tags in self.entries["stream_info"].get(server, []):
            accounts.setdefault(tags.get("account", ""), []).append(self._document(entry))
        details = [{"name": name, "id": name, "stream_detail": streams} for name, streams in accounts.items()]
        totals = self._bodies("jetstream_info", server)[:1]
        # The reply's clock is not that of the per-stream entries.
        record = jetstream.reduce_jsz([{"server_id": None, **dict(*totals), "now": None, "account_details": details}])
        record.partial |= not totals
        return record

    def _bodies(self, kind: str, server: str) -> list[Document]:
        entries = self.entries.get(kind, {}).get(server, [])
        return [jetstream.open_envelope(self._document(entry))[1] for entry, _ in entries]

    def _document(self, entry: str) -> Document:
        try:
            if self.zipped.getinfo(entry).file_size > MAX_DOCUMENT_BYTES:
                raise FormatError(TOO_LARGE)
            with self.zipped.open(entry) as file:
                return parse_document(file.read(MAX_DOCUMENT_BYTES))
        except KeyError:
            raise FormatError(f"the entry {entry} is missing") from None
        except FormatError as error:
            raise FormatError(f"the entry {entry} cannot be read: {error}") from None
        except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError):
            raise FormatError(f"the entry {entry} is damaged or encrypted") from None
