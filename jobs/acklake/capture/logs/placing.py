"""Logs as captures, one for each server: whose they are, of which cluster, and in which time zone."""

import hashlib
import json
import logging
import re
from bisect import bisect
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, tzinfo
from pathlib import Path
from typing import Any, NamedTuple

from acklake.capture.logs.known import KnownServer
from acklake.capture.logs.processes import Log, Process, offset_between, read_log
from acklake.capture.snapshot import packed
from acklake.errors import FormatError
from acklake.facts.flatten import EVENTS_FILE
from acklake.lake.raw import Capture, Reject
from acklake.model.logs import SOURCE
from acklake.text.words import readable

log = logging.getLogger(__name__)

NO_ZONE = (
    "its times have no zone, and no capture shows one of its starts; "
    "give the server's with --timezone, such as UTC (usual in containers) or Europe/Berlin"
)
_ENDING = re.compile(r"(?:[.-](?:log|txt|out|gz|previous)\b.*|\.\d+)$")
Offsets = Mapping[datetime, timedelta]
Clock = Callable[[datetime], datetime]


@dataclass(frozen=True)
class LogOptions:
    cluster: str | None = None
    zone: tzinfo | None = None
    likely: Collection[str] = ()  # the configured clusters
    needs_zone: bool = True  # if not, a log whose zone is unknown is judged apart from the captures
    given_with: Collection[str] = ()  # the clusters of the evidence that came with the logs


class Placed(NamedTuple):
    log: Log
    process: Process
    server: str


def log_captures(paths: Sequence[Path], known: Sequence[KnownServer], options: LogOptions) -> Iterator[Capture]:
    logs = []
    for path in paths:
        try:
            logs.append(read_log(path))
        except (FormatError, OSError) as error:
            yield _unreadable(path, error.strerror if isinstance(error, OSError) and error.strerror else str(error))
    servers = defaultdict(list)
    for each in _named(logs, known):
        servers[each.server, _own_cluster(each)].append(each)
    clusters: dict[str, list[Placed]] = defaultdict(list)
    for (server, own_name), parts in servers.items():
        own_name = own_name or _only(name for other, name in servers if other == server)
        beside = _only(name for _, name in servers)
        clusters[options.cluster or _cluster(parts, own_name, beside, known, options)] += parts
    for cluster, parts in clusters.items():
        yield from _of_cluster(cluster, parts, [each for each in known if each.cluster == cluster], options)


def _named(logs: Sequence[Log], known: Sequence[KnownServer]) -> Iterator[Placed]:
    """Only a start names its server. Other lines go by the rotated files beside them, their prefix or their file."""
    by_id, names = {each.server_id: each.server for each in known if each.server_id}, {each.server for each in known}
    families = defaultdict(list)
    for each in logs:
        for process in each.processes:
            families[each.path.absolute().parent, _stem(each.path), process.source].append((each, process))
    for (folder, stem, source), members in families.items():
        stated = [process.name or by_id.get(process.banner.get("ID", "")) for _, process in members]
        has_namesake = any(other == stem and place != folder for place, other, _ in families)
        guesses = [guess for guess in (source, stem, readable(folder.name)) if guess in names]
        of_file = stem if any(".log" in each.path.name for each, _ in members) else f"the server of {stem}"
        guess = _only(stated) or next(iter(guesses), source or (readable(folder.name) if has_namesake else of_file))
        yield from (Placed(*member, name or guess) for member, name in zip(members, stated, strict=True))


def _stem(path: Path) -> str:
    return readable(_ENDING.sub("", path.name) or path.name)


def _own_cluster(part: Placed) -> str | None:
    return part.process.banner.get("Cluster")


def _cluster(
    parts: list[Placed], own_name: str | None, beside: str | None, known: Sequence[KnownServer], options: LogOptions
) -> str:
    """The lake may know a cluster by another name than its servers do."""
    server, ids = parts[0].server, {each.process.banner.get("ID") for each in parts} - {None}
    with_name = {each.cluster for each in known if each.server == server}
    in_lake, likely = {each.cluster for each in known}, options.likely
    is_named = any(each.process.name for each in parts)
    return (
        _only(each.cluster for each in known if each.server_id in ids)
        or (own_name if own_name in {*in_lake, *likely} else None)
        # A cluster that goes by its servers' own name is not one whose servers give another.
        or _only(with_name & set(likely) if own_name else with_name)
        or _only(options.given_with)
        or (None if in_lake & set(likely) and is_named else _only(likely))
        or own_name
        or (server if is_named else beside or _only(in_lake) or "logs")
    )


def _of_cluster(cluster: str, parts: list[Placed], known: list[KnownServer], options: LogOptions) -> Iterator[Capture]:
    starts: dict[str, dict[datetime, timedelta]] = defaultdict(dict)
    for each in parts:
        starts[each.server] |= _offset_at_start(each, known)
    shared = {time: offset for offsets in starts.values() for time, offset in offsets.items()}
    pieces = defaultdict(list)
    for each in parts:
        pieces[each.server, each.log.path].append(each)
    events: dict[tuple[str, bool], list[dict[str, Any]]] = defaultdict(list)
    for (server, path), piece in pieces.items():
        seen = [event for each in piece for event in each.process.events.values()]
        # A server with no start of its own to go by is taken to be in the zone of its peers.
        offsets = starts[server] or (shared if len(set(shared.values())) == 1 else {})
        try:
            clock = _clock(piece[0].log.offsets, options.zone, offsets, starts[server])
            is_placed = bool(clock) or not any(event.at for event in seen)
            if not is_placed and options.needs_zone:
                raise FormatError(NO_ZONE)
        except FormatError as error:
            yield _unreadable(path, str(error))
            continue
        if not is_placed:
            log.warning("The times in %s have no zone, and are shown as UTC. Give --timezone.", readable(path.name))
        events[server, is_placed] += [_event(server, *event, clock or _in_zone(UTC)) for event in seen]
    for (server, is_placed), found in events.items():
        yield _capture(cluster, server, found, is_placed)


def _offset_at_start(part: Placed, known: list[KnownServer]) -> Offsets:
    at, server_id = part.process.started_at, part.process.banner.get("ID")
    for each in known if at else ():
        is_same = each.server_id == server_id if each.server_id and server_id else each.server == part.server
        if at and is_same and each.started_at:
            offset = offset_between(at, each.started_at.astimezone(UTC).replace(tzinfo=None))
            if offset is not None:
                return {at: offset}
    return {}


def _clock(prefixes: Offsets | None, zone: tzinfo | None, starts: Offsets, own_starts: Offsets) -> Clock | None:
    if prefixes or not zone:
        return _by_nearest(offsets) if (offsets := prefixes or starts) else None
    for time, offset in own_starts.items():
        if offset not in (time.replace(tzinfo=zone, fold=fold).utcoffset() for fold in (0, 1)):
            hours = offset / timedelta(hours=1)
            raise FormatError(f"a capture shows that its times are {hours:+g} h from UTC; correct --timezone {zone}")
    return _in_zone(zone)


def _in_zone(zone: tzinfo) -> Clock:
    return lambda time: time.replace(tzinfo=zone).astimezone(UTC)


def _by_nearest(offsets: Offsets) -> Clock:
    times = sorted(offsets)

    def clock(time: datetime) -> datetime:
        place = bisect(times, time)
        nearest = min(times[max(place - 1, 0) : place + 1], key=lambda other: abs(other - time))
        return (time - offsets[nearest]).replace(tzinfo=UTC)

    return clock


def _event(server: str, message: Any, at: datetime | None, last_at: datetime | None, clock: Clock) -> dict[str, Any]:
    fields = message._asdict() | message.subject._asdict() | {"subject": None, "server": server, "source": SOURCE}
    times = {name: time and clock(time).isoformat() for name, time in (("at", at), ("last_at", last_at))}
    return {name: value for name, value in (times | fields).items() if value is not None}


def _capture(cluster: str, server: str, events: list[dict[str, Any]], is_placed: bool) -> Capture:
    content = packed(sorted({json.dumps(event) for event in events}))
    times = [datetime.fromisoformat(event["last_at"]) for event in events if "last_at" in event]
    return Capture(
        kind="log",
        source=SOURCE,
        cluster=cluster,
        captured_at=max(times, default=None),
        files={EVENTS_FILE: content},
        details={"server": server, "events": len(events)} | ({} if is_placed else {"zone_is_unknown": True}),
        identity=json.dumps([cluster, server, hashlib.sha256(content).hexdigest()]),
    )


def _unreadable(path: Path, reason: str) -> Capture:
    return Capture("unreadable", "file", rejects=(Reject(source=readable(path.name), reason=reason),))


def _only(names: Iterable[str | None]) -> str | None:
    distinct = set(filter(None, names))
    return distinct.pop() if len(distinct) == 1 else None
