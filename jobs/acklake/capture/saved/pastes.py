"""Pasted `nats stream info`. Only the leader answers it, so each paste is the state of the server that led then."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from pydantic import BaseModel

from acklake.capture import names
from acklake.capture.jetstream import validate
from acklake.capture.saved.stream_report import Report, as_stream_info
from acklake.capture.snapshot import snapshot_capture
from acklake.lake.raw import Capture, Reject
from acklake.model.snapshot import Account, Jsz, ServerRecord, Stream, StreamConfig, Time
from acklake.text.documents import Document

UNKNOWN = "unknown"  # the account, which no paste tells; or the stream, if the title was trimmed
_NO_LEADER = "this stream report names no leader, so its server is not known; paste it with its Cluster Information"
_ZONE_STEP, _FARTHEST_ZONES = timedelta(minutes=15), timedelta(hours=26)


@dataclass
class Paste:
    file: str
    line: int | None  # where it starts, for the text form
    stream: Stream
    now: datetime | None
    version: str | None
    has_local_times: bool = False


class _Config(BaseModel):
    name: str | None = None
    metadata: dict[str, str | None] = {}


class _Extras(BaseModel):
    config: _Config
    ts: Time = None


def is_stream_info(document: Document) -> bool:
    """An element of a /jsz is much the same, but has a name of its own and need not be the leader's."""
    state = document.get("state")
    return "config" in document and "name" not in document and isinstance(state, dict) and "last_seq" in state


def read_text_paste(report: Report, file: str) -> Paste:
    paste = read_json_paste(as_stream_info(report), file)
    return replace(paste, line=report.line, has_local_times=report.has_local_times)


def read_json_paste(info: Document, file: str) -> Paste:
    extras = validate(_Extras, info)
    stream = validate(Stream, {**info, "name": extras.config.name or ""})
    if stream.config == StreamConfig():
        stream.config = None
    return Paste(file, None, stream, extras.ts, extras.config.metadata.get("_nats.ver"))


def pastes_capture(pastes: Sequence[Paste], cluster: str | None) -> Capture:
    """All the pastes as one capture. Where a server led twice, its later paste counts."""
    _name_trimmed(pastes)
    if all(paste.now for paste in pastes):
        pastes = sorted(pastes, key=lambda paste: paste.now.timestamp() if paste.now else 0)
    if any(paste.line for paste in pastes):
        _align_times(pastes)
    by_server: dict[str, dict[str, Paste]] = {}
    rejects = []
    for paste in pastes:
        if server := _server(paste, pastes):
            by_server.setdefault(server, {})[paste.stream.name] = paste
        else:
            rejects.append(Reject(source=paste.file, line=paste.line, reason=_NO_LEADER))
    if not by_server:
        return Capture("unreadable", "paste", cluster, rejects=tuple(rejects))
    records = [_record(server, list(streams.values())) for server, streams in by_server.items()]
    return snapshot_capture(records, source="paste", cluster=cluster, rejects=rejects)


def _record(server: str, pastes: list[Paste]) -> ServerRecord:
    account = Account(name=UNKNOWN, stream_detail=[paste.stream for paste in pastes])
    jsz = Jsz(now=max((paste.now for paste in pastes if paste.now), default=None), account_details=[account])
    record = ServerRecord(server=server, version=pastes[-1].version, partial=True, jsz=jsz)
    names.rename_unnamed(record, names.UNNAMED)
    return record


def _server(paste: Paste, pastes: Sequence[Paste]) -> str | None:
    stream = paste.stream
    if stream.cluster and stream.cluster.leader:
        return stream.cluster.leader
    alone = sum(other.stream.name == stream.name for other in pastes) == 1
    return names.UNNAMED if alone or (stream.config and stream.config.num_replicas == 1) else None


def _name_trimmed(pastes: Sequence[Paste]) -> None:
    """A paste without its title is of the stream that the others name, unless its Raft group says otherwise."""
    titled = [paste.stream for paste in pastes if paste.stream.name]
    for stream in (paste.stream for paste in pastes if not paste.stream.created):
        group = _raft_group(stream)
        fitting = [other for other in titled if stream.name in ("", other.name)]
        same_group = [other for other in fitting if group and _raft_group(other) == group]
        fitting = same_group or [other for other in fitting if not (group and _raft_group(other))]
        if len({other.name for other in fitting}) == 1:
            stream.name = fitting[0].name
            stream.created = next((other.created for other in fitting if other.created), None)
        stream.name = stream.name or (f"{UNKNOWN}-{group}" if group else UNKNOWN)


def _raft_group(stream: Stream) -> str | None:
    return stream.cluster.raft_group if stream.cluster else None


def _align_times(pastes: Sequence[Paste]) -> None:
    """The text is undated, and has whole seconds in the zone of whoever ran the command. Make all pastes alike.

    Otherwise one stream would seem to have two incarnations, and one message two timestamps.
    """
    created: dict[str, datetime] = {}
    as_json = {paste.stream.name for paste in pastes if paste.line is None}
    in_utc = {paste.stream.name for paste in pastes if paste.stream.state.last_ts and not paste.has_local_times}
    # JSON first: its zone is known.
    for paste in sorted(pastes, key=lambda paste: paste.line is not None):
        stream, state, shift = paste.stream, paste.stream.state, timedelta()
        paste.now = None
        if stream.created:
            own = stream.created.replace(microsecond=0)
            apart = created.setdefault(stream.name, own) - own
            shift = apart if abs(apart) <= _FARTHEST_ZONES and not apart % _ZONE_STEP else shift
            stream.created = own + shift
        if not paste.has_local_times:
            shift = timedelta()
        elif stream.name in in_utc - as_json:  # nothing tells how far its zone is from UTC
            state.first_ts = state.last_ts = None
        state.first_ts, state.last_ts = (
            time and time.replace(microsecond=0) + shift for time in (state.first_ts, state.last_ts)
        )
