"""What tells a cluster from another of the same name, even one whose servers have the same names too."""

from collections.abc import Sequence
from datetime import datetime
from enum import IntEnum

from pydantic import BaseModel

from acklake.capture.clusters.parts import domain_of, members, meta_size
from acklake.capture.listing import each_entry
from acklake.model.snapshot import ServerRecord

REMEMBERED = 200  # of each kind of trait, the newest


class Likeness(IntEnum):
    OTHER = 0
    POSSIBLE = 1  # nothing speaks against it. A cluster that restarted and lost every stream looks like this
    LIKELY = 2
    CERTAIN = 3


class Run(BaseModel):
    """By the server's own clock."""

    started_at: datetime
    seen_at: datetime


class Traits(BaseModel):
    domain: str | None = None
    size: int = 0  # of the meta group
    servers: list[str] = []
    server_ids: list[str] = []
    addresses: list[str] = []
    raft_groups: list[str] = []  # their names are random, and outlast restarts
    streams: list[str] = []  # those without a Raft group, by name and time of creation
    runs: dict[str, Run] = {}  # by server

    @classmethod
    def of(cls, records: Sequence[ServerRecord]) -> "Traits":
        names = sorted(members(records))
        traits = cls(domain=domain_of(records), size=meta_size(records), servers=names)
        for record in records:
            if not record.jsz:
                continue
            traits.server_ids += filter(None, [record.jsz.server_id])
            traits.addresses += filter(None, [record.address])
            if record.started_at and record.jsz.now:
                traits.runs[record.server] = Run(started_at=record.started_at, seen_at=record.jsz.now)
            for _, stream in each_entry(record):
                if stream.raft_group:
                    traits.raft_groups.append(stream.raft_group)
                elif stream.created:
                    traits.streams.append(f"{stream.name} {stream.created.isoformat()}")
        return traits

    def updated(self, seen: "Traits") -> "Traits":
        lists = ("servers", "server_ids", "addresses", "raft_groups", "streams")
        newest = {name: list(dict.fromkeys(getattr(seen, name) + getattr(self, name)))[:REMEMBERED] for name in lists}
        runs = {server: run for server, run in (self.runs | seen.runs).items() if server in newest["servers"]}
        return seen.model_copy(update=newest | {"runs": runs})

    def likeness(self, seen: "Traits") -> Likeness:
        if not _share(self.servers, seen.servers):
            return self._likeness_of_strangers(seen)
        if _share(self.server_ids, seen.server_ids) or _share(self.raft_groups, seen.raft_groups):
            return Likeness.CERTAIN
        if self.domain and seen.domain and self.domain != seen.domain:
            return Likeness.OTHER
        if _share(self.streams, seen.streams):
            return Likeness.LIKELY
        namesakes = [_overlap(run, seen.runs[server]) for server, run in self.runs.items() if server in seen.runs]
        if namesakes and all(namesakes):
            return Likeness.OTHER
        if _share(self.addresses, seen.addresses):
            return Likeness.LIKELY
        is_elsewhere = _share(*([url.partition(":")[0] for url in each.addresses] for each in (self, seen)))
        return Likeness.OTHER if is_elsewhere else Likeness.POSSIBLE

    def _likeness_of_strangers(self, seen: "Traits") -> Likeness:
        if self.domain != seen.domain:
            return Likeness.OTHER
        size = max(self.size, seen.size)
        # A server without a name of its own goes by its address, and may have two.
        if size <= 1 and _share(self.server_ids, seen.server_ids):
            return Likeness.CERTAIN
        overlaps = [_overlap(ours, theirs) for ours in self.runs.values() for theirs in seen.runs.values()]
        if overlaps and not any(overlaps) and _share(self.raft_groups, seen.raft_groups):
            return Likeness.LIKELY  # every server was replaced between two captures
        # Each may have been seen in part.
        has_room = len({*self.servers, *seen.servers}) <= (size or 2)
        return Likeness.POSSIBLE if has_room else Likeness.OTHER


def _share(one: Sequence[str], other: Sequence[str]) -> bool:
    return not set(one).isdisjoint(other)


def _overlap(one: Run, other: Run) -> bool:
    return max(one.started_at, other.started_at) < min(one.seen_at, other.seen_at)
