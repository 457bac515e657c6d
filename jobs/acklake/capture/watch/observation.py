"""A survey of the servers together with what the watcher saw before it, and how the two become captures."""

import gzip
from collections.abc import Sequence
from dataclasses import dataclass, replace

from pydantic import BaseModel, ConfigDict, field_serializer

from acklake.capture.clusters.parts import Part, domain_of
from acklake.capture.listing import unpacked
from acklake.capture.live import Survey
from acklake.capture.snapshot import SnapshotCapture, packed_lines
from acklake.facts.flatten import EVENTS_FILE, TIPS_FILE, WATCHED_FILE
from acklake.model.watching import Event, Tip, WatchedSpan


@dataclass
class ServerSeen:
    domain: str | None
    name: str
    server_id: str
    tips: bytes  # packed lines, since a large fleet has tens of thousands
    starts: list[Event]
    spans: list[WatchedSpan]


class Observation(BaseModel):
    """It has no cluster name yet, since only the lake can give one. So it can wait in the spool."""

    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    survey: Survey
    servers: list[ServerSeen]
    events: list[Event]
    listened: list[WatchedSpan]
    is_urgent: bool

    @field_serializer("survey")
    def _with_its_streams(self, survey: Survey) -> Survey:
        return replace(survey, parts=[list(map(unpacked, part)) for part in survey.parts])

    def added_to(self, captures: Sequence[SnapshotCapture]) -> list[SnapshotCapture]:
        """The first is of the cluster that was asked for."""
        parts = [capture.servers for capture in captures]
        files: list[dict[str, list[BaseModel]]] = [{EVENTS_FILE: [], WATCHED_FILE: []} for _ in parts]
        tips = [b""] * len(parts)
        homes: dict[str | None, int] = {}
        for seen in self.servers:
            if home := _home(seen, parts):
                place, name = home
                homes[seen.name] = min(place, homes.get(seen.name, place))
                tips[place] += _renamed(seen.tips, name) if seen.tips and name != seen.name else seen.tips
                for file, rows in ((EVENTS_FILE, seen.starts), (WATCHED_FILE, seen.spans)):
                    files[place][file] += [row.model_copy(update={"server": name}) for row in rows]
        for event in self.events:
            files[homes.get(event.server, 0)][EVENTS_FILE].append(event)
        files[0][WATCHED_FILE] += self.listened
        added = []
        for capture, own, own_tips in zip(captures, files, tips, strict=True):
            packed = {name: packed_lines(rows) for name, rows in own.items() if rows}
            added.append(
                replace(capture, files={**capture.files, **packed, **({TIPS_FILE: own_tips} if own_tips else {})})
            )
        return added


def _renamed(tips: bytes, server: str) -> bytes:
    lines = gzip.decompress(tips).splitlines()
    return packed_lines(Tip.model_validate_json(line).model_copy(update={"server": server}) for line in lines)


def _home(seen: ServerSeen, parts: Sequence[Part]) -> tuple[int, str] | None:
    """The place of the server's capture, and its name there. None for a leaf of which nothing answered."""
    for place, part in enumerate(parts):
        for record in part:
            if record.jsz and record.jsz.server_id == seen.server_id:
                return place, record.server
    fitting = [
        place for place, part in enumerate(parts) if domain_of(part) == seen.domain or not any(r.jsz for r in part)
    ]
    naming = [place for place in fitting if any(record.server == seen.name for record in parts[place])]
    return ((naming or fitting)[0], seen.name) if fitting else None
