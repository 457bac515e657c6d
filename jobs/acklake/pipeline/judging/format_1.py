"""Migrates a checkpoint of lake format 1, which has one wide row for each subject, a struct column for each kind.

Where retention has removed a cluster's older facts, its checkpoint is all that is left of its past.
"""

import io
from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime
from typing import Any

from pyarrow.parquet import ParquetFile

from acklake.facts.columns import to_json
from acklake.facts.numbers import UNKNOWN, instant
from acklake.lake.storage.base import Storage
from acklake.rules.incidents import IncidentRow, Incidents, OpenIncident
from acklake.rules.judge import StateRow
from acklake.rules.state.health import Step
from acklake.rules.state.links import LinkPast
from acklake.rules.state.positions import Floor, PositionPast, Progress
from acklake.rules.state.replicas import Counters, Fall, Peak, ReplicaPast
from acklake.rules.state.servers import ClusterPast, ServerPast
from acklake.rules.state.streams import Listing, StreamPast
from acklake.rules.step import ClusterState, StreamState

Fields = dict[str, Any]
Kinds = defaultdict[str, list[Any]]


def migrated_states(storage: Storage, folder: str, series: list[str]) -> tuple[dict[str, str], list[StateRow]]:
    subjects: defaultdict[tuple[str, Any, Any], Kinds] = defaultdict(lambda: defaultdict(list))
    for kind, row in _rows(storage, folder):
        if row["series"] in series:
            subjects[row["series"], row.get("account"), row.get("stream")][kind].append(CONVERTERS[kind](row))
    clusters = {name: to_json(_cluster(subjects.pop((name, None, None)))) for name in series}
    return clusters, [
        StateRow(name, stream, to_json(_stream(account, kinds))) for (name, account, stream), kinds in subjects.items()
    ]


def _rows(storage: Storage, folder: str) -> Iterator[tuple[str, Fields]]:
    for key in (key for key in storage.keys(f"memory/{folder}") if key.endswith(".parquet")):
        for batch in ParquetFile(io.BytesIO(storage.read(key) or b"")).iter_batches(1000):
            for kind in CONVERTERS:
                yield from ((kind, _stated(row)) for row in batch[kind].drop_null().to_pylist())


def _stated(value: Any) -> Any:
    """Without its nulls, so that the state's defaults stand for them."""
    if isinstance(value, dict):
        return {name: _stated(field) for name, field in value.items() if field is not None}
    if isinstance(value, list):
        return tuple(map(_stated, value))
    return instant(value) if isinstance(value, datetime) else value


def _made(kind: Any, row: Fields, **others: Any) -> Any:
    """Fields that have kept their names are taken as they are."""
    fields = {name: row[name] for name in kind._fields if name in row}
    return kind(**fields | others)


def _server(row: Fields) -> ServerPast:
    identity = (row.get("known_id"), row.get("known_start", UNKNOWN))
    return ServerPast(row["server"], row["round"], *identity, row.get("restart_round", 0), row["starting_for"])


def _replica(row: Fields) -> Any:
    counters, peak, fall = _made(Counters, row), _made(Peak, row.get("peak", {})), _made(Fall, row.get("fall", {}))
    created = row.get("known_created", UNKNOWN)
    return _made(ReplicaPast, row, first_round=row["tenure"], created=created, counters=counters, peak=peak, fall=fall)


def _position(row: Fields) -> Any:
    progress, peak = _made(Progress, row), _made(Floor, row["peak"])
    return _made(PositionPast, row, replica_first_round=row["stream_tenure"], progress=progress, peak=peak)


def _link(row: Fields) -> Any:
    key = tuple(row.get(name) for name in ("origin", "external_api", "filter", "server"))
    return row["round"], _made(LinkPast, row, key=key, stream_first_round=row["life"])


def _stream_past(row: Fields) -> Any:
    listing = _made(Listing, row["last_listed"])
    trail = tuple(Step(step.get("at", UNKNOWN), step.get("last_seq", UNKNOWN)) for step in row["trail"])
    incarnation = {"first_round": row["life"], "newest_created": row.get("known_created", UNKNOWN)}
    was_gone = row.get("gone_round", 0) > listing.round
    return row["round"], _made(StreamPast, row, listing=listing, was_gone=was_gone, trail=trail, **incarnation)


def _incident(row: Fields) -> Any:
    unknown = dict.fromkeys(
        ("created", "from_seq", "to_seq", "messages", "last_good_at", "window_from", "window_to"), UNKNOWN
    )
    fields = dict.fromkeys(IncidentRow._fields) | unknown | row | row["worst"] | row["opening"]
    incident = _made(IncidentRow, fields, last_seen_at=row["captured_at"], resolved_at=UNKNOWN)
    return row["opening"]["round"], OpenIncident(incident, row["mended_by"])


CONVERTERS = {
    "servers": _server,
    "clusters": lambda row: row["no_meta_leader_for"],
    "replicas": _replica,
    "consumers": _position,
    "sources": _link,
    "streams": _stream_past,
    "soundness": lambda row: (row["round"], row.get("created", 0), _made(Incidents, row)),
    "incidents": _incident,
}


def _cluster(kinds: Kinds) -> ClusterState:
    return ClusterState(ClusterPast(tuple(kinds["servers"]), *kinds["clusters"]), _incidents(kinds))


def _stream(account: str, kinds: Kinds) -> StreamState:
    last_round, past = next(iter(kinds["streams"]), (0, StreamPast()))
    links = tuple(link for round_, link in kinds["sources"] if round_ == last_round)
    past = past._replace(replicas=tuple(kinds["replicas"]), positions=tuple(kinds["consumers"]), links=links)
    return StreamState(account, None, past, _incidents(kinds))


def _incidents(kinds: Kinds) -> Incidents:
    newest: Incidents = max(kinds["soundness"], default=[Incidents()])[-1]
    return newest._replace(open=tuple(incident for _, incident in sorted(kinds["incidents"], key=lambda each: each[0])))
