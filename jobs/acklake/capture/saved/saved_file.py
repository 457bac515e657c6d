"""What one saved file holds, recognised by its content."""

import re
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from acklake.capture import jetstream, names, streaming
from acklake.capture.saved.pastes.exporter_text import exporter_pastes
from acklake.capture.saved.pastes.headings import place_pastes
from acklake.capture.saved.pastes.info_text import find_reports, text_paste
from acklake.capture.saved.pastes.json_parts import json_pastes
from acklake.capture.saved.pastes.paste import Paste, Totals
from acklake.capture.saved.pastes.reports import read_reports
from acklake.capture.saved.unread import why_unread
from acklake.errors import FormatError
from acklake.lake.raw import Reject
from acklake.model.snapshot import ServerRecord, Time
from acklake.text.decoding import decode_text, read_start
from acklake.text.documents import MAX_DOCUMENT_BYTES, TOO_LARGE, Broken, Document, find_documents
from acklake.text.lines import unwrap_text

# Logs and store files can be large and many. Only those that show one of these signs early are read in full.
SNIFF_BYTES = 2**20
_JSON_SIGNS = re.compile(r'"(server_id|ha_assets|last_seq|num_replicas|ver|ack_floor)"\s*:')
_REPORT_SIGNS = re.compile(
    r"(Information|State) for (Stream|Consumer)|Last Sequence:|LastSeq:|Last Delivered Message:|Replica: "
)
_TABLE_SIGNS = re.compile(
    r"stream replica.{1,200}node|node.{1,200}stream replica|ack floor.{1,40}(s,c|cluster)"
    r"|(storage|streams)\b.{1,99}consumers.{1,40}messages|current.{1,20}online",
    re.IGNORECASE,
)
_METRIC_SIGNS = re.compile(r"_(stream|consumer)_\w{1,40} ?\{")
_SIGNS = (_JSON_SIGNS, _REPORT_SIGNS, _TABLE_SIGNS, _METRIC_SIGNS)
_JSZ_SIGNS = re.compile(r'"(account_details|meta_cluster|ha_assets|max_storage|disabled|channels)"\s*:')
_VARZ_SIGNS = re.compile(r'"server_name"\s*:')
_JSZ_FILE_NAME = re.compile(r"(?<![a-z])(jsz|channelsz)(?![a-z])(?!.*\.(sh|ps1|py|md|log|err)$)", re.IGNORECASE)
_SIDE_BY_SIDE = "it has two reports side by side, of which neither was read; put one below the other"
_SAVE_AGAIN = "save it again, whole and unedited"


@dataclass(eq=False)
class Sighting:
    """One server at one moment, or a failed attempt at that."""

    path: Path
    record: ServerRecord
    server_id: str | None = None
    now: datetime | None = None
    reject: Reject | None = None
    broadcast: bool = False  # one of the replies to a request to all servers
    stream_count: int = 0  # by the server's own count, of which this may be one page


@dataclass
class SavedFile:
    path: Path
    sightings: list[Sighting] = field(default_factory=list)
    identities: list[jetstream.Identity] = field(default_factory=list)
    streaming: list[Document] = field(default_factory=list)
    pasted: list[Paste] = field(default_factory=list)
    totals: list[Totals] = field(default_factory=list)
    rejects: list[Reject] = field(default_factory=list)  # other than those of sightings
    passed_over: list[Reject] = field(default_factory=list, compare=False)  # its parts that are no evidence
    why_unread: str = field(default="", compare=False)  # if none of it is

    def reject(self, problem: object, line: int | None = None) -> Reject:
        return Reject(source=self.path.name, reason=f"{problem}; {_SAVE_AGAIN}", line=line)

    def pass_over(self, reason: str, line: int | None) -> None:
        self.passed_over.append(Reject(source=self.path.name, reason=reason, line=line))


def read_saved_file(path: Path) -> SavedFile:
    """Never raises for what is in the file. If it is no evidence, the result is empty."""
    file, data, start = SavedFile(path), b"", ""
    try:
        data = read_start(path, SNIFF_BYTES)[0]
        start = "\n".join(line.text for line in unwrap_text(decode_text(data)))
        if any(signs.search(start) for signs in _SIGNS) or _JSZ_FILE_NAME.search(path.name):
            _read_text(file, _whole_text(path))
        if file == SavedFile(path) and _JSZ_FILE_NAME.search(path.name):
            raise FormatError("it is not the reply of a NATS server" if start.strip() else "it is empty")
    except FormatError as error:
        _add_broken(file, start, str(error))
    except OSError as error:
        file.rejects.append(Reject(source=path.name, reason=f"{error.strerror}; check the file's permissions"))
    file.why_unread = why_unread(data, start) if file == SavedFile(path) else ""
    return file


def _whole_text(path: Path) -> str:
    if path.stat().st_size > MAX_DOCUMENT_BYTES:
        raise FormatError(TOO_LARGE)
    data, intact = read_start(path, MAX_DOCUMENT_BYTES + 1)
    if len(data) > MAX_DOCUMENT_BYTES:
        raise FormatError(TOO_LARGE)
    if not intact:
        raise FormatError("its gzip data is cut off or damaged")
    return decode_text(data)


def _read_text(file: SavedFile, whole: str) -> None:
    if _is_one_large_reply(whole):
        _read_documents(file, whole)
        file.pasted = [replace(paste, path=file.path) for paste in file.pasted]
        return
    unwrapped = unwrap_text(whole)
    lines = [line.text for line in unwrapped]
    text = "\n".join(lines)
    _read_documents(file, text)
    for report in find_reports(lines) if _REPORT_SIGNS.search(text) else ():
        try:
            if report.is_beside_another:
                file.rejects.append(Reject(source=file.path.name, line=report.line, reason=_SIDE_BY_SIDE))
            else:
                file.pasted.append(text_paste(report))
        except FormatError as error:
            file.rejects.append(file.reject(error, report.line))
    if _TABLE_SIGNS.search(text) or "│" in text:
        _read_tables(file, lines)
    if _METRIC_SIGNS.search(text):
        file.pasted += list(exporter_pastes(text))
    file.pasted.sort(key=lambda paste: paste.line)
    place_pastes(file.pasted, file.path, unwrapped)


def _is_one_large_reply(text: str) -> bool:
    """As a server indents it. Taking it apart line by line would cost more than parsing it."""
    is_bare = text.startswith('{\n  "') and "\x1b" not in text and "\xa0" not in text
    return len(text) > SNIFF_BYTES and is_bare and not text[text.find("\n}") + 2 :].strip()


def _read_documents(file: SavedFile, text: str) -> None:
    for line, document in find_documents(text):
        if isinstance(document, Broken):
            _add_broken(file, document.text[:SNIFF_BYTES], document.problem, line)
            continue
        try:
            _add_document(file, document, line)
        except FormatError as error:
            file.rejects.append(file.reject(error))
    if all(sighting.broadcast for sighting in file.sightings):
        kept = {record.server for record in names.without_core_servers([each.record for each in file.sightings])}
        file.sightings = [sighting for sighting in file.sightings if sighting.record.server in kept]


def _read_tables(file: SavedFile, lines: list[str]) -> None:
    reports = read_reports(lines)
    file.pasted += reports.pastes
    file.totals += [reports.totals] if reports.totals != Totals() else []
    file.rejects += [Reject(source=file.path.name, line=line, reason=reason) for line, reason in reports.problems]
    for table in reports.others:
        file.pass_over("this table has no figures of a replica", table.line)


def _add_document(file: SavedFile, document: Document, line: int) -> None:
    sender, body = jetstream.open_envelope(document)
    if streaming.endpoint_of(body):
        file.streaming.append(body)
    elif jetstream.is_varz(body):
        file.identities.append(jetstream.validate(jetstream.Identity, body))
    elif jetstream.is_jsz(body):
        file.sightings.append(_sighting(file, body, sender))
    elif pastes := list(json_pastes(body)):
        file.pasted += [replace(paste, line=line, server=sender.server_name if sender else "") for paste in pastes]
    else:
        file.pass_over("this JSON has no figures of a stream or a consumer", line)


def _sighting(file: SavedFile, jsz: Document, sender: jetstream.Identity | None) -> Sighting:
    sighting = Sighting(file.path, ServerRecord(server=""), str(jsz["server_id"]), as_time(jsz.get("now")))
    try:
        sighting.record = jetstream.reduce_jsz([jsz])
        sighting.stream_count = int(jsz.get("streams", 0))
    except FormatError as error:
        sighting.reject = file.reject(error)
        sighting.record.error = sighting.reject.reason
    if sighting.record.error == jetstream.NO_STREAMS:
        sighting.reject = Reject(source=file.path.name, reason=jetstream.NO_STREAMS)
    if sender:
        jetstream.identify(sighting.record, sender)
        sighting.broadcast = True
    return sighting


def _add_broken(file: SavedFile, start: str, problem: str, line: int | None = None) -> None:
    """A broken /jsz makes its server silent. Its first lines often still tell which server, and when."""
    reject = file.reject(problem, line)
    if not _VARZ_SIGNS.search(start) and (_JSZ_SIGNS.search(start) or _JSZ_FILE_NAME.search(file.path.name)):
        sender = _first_value(start, "name") if re.match(r'\{\s*"server"\s*:', start) else None
        record = ServerRecord(server=sender or "", error=reject.reason)
        now = as_time(_first_value(start, "now") or _first_value(start, "time"))
        file.sightings.append(Sighting(file.path, record, _first_value(start, "server_id"), now, reject))
    elif any(signs.search(start) for signs in _SIGNS):
        file.rejects.append(reject)
    else:
        file.pass_over(problem, line)


def _first_value(text: str, key: str) -> str | None:
    match = re.search(rf'"{key}"\s*:\s*"([^"\n]{{1,256}})"', text)
    return match[1] if match else None


_TIME: TypeAdapter[datetime | None] = TypeAdapter(Time)


def as_time(value: object) -> datetime | None:
    try:
        return _TIME.validate_python(value)
    except ValidationError:
        return None
