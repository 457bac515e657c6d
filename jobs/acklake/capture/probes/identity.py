"""Tells whether two sightings are of one stream.

`created` alone cannot. On many versions it moves, on some replicas or on all, when a stream is declared again and a
server restarts, and when it is restored.
"""

from collections.abc import Collection
from datetime import datetime

from pydantic import BaseModel

from acklake.model.snapshot import Stream


class Contents(BaseModel):
    first_seq: int
    first_ts: datetime
    last_ts: datetime

    def overlaps(self, other: "Contents") -> bool:
        """Whether both can be parts of one history. A stream made anew has later messages under lower numbers."""
        if self.first_seq == other.first_seq:
            return self.first_ts == other.first_ts
        lower, higher = sorted((self, other), key=lambda contents: contents.first_seq)
        return lower.first_ts <= higher.first_ts <= lower.last_ts


class Identity(BaseModel):
    created: list[datetime] = []
    raft_groups: list[str] = []  # a stream that is made anew gets a random new one
    contents: Contents | None = None

    @classmethod
    def of(cls, replicas: Collection[Stream]) -> "Identity":
        groups = (each.stream_raft_group or (each.cluster.raft_group if each.cluster else None) for each in replicas)
        contents = (
            Contents(first_seq=state.first_seq, first_ts=state.first_ts, last_ts=state.last_ts)
            for state in (replica.state for replica in replicas)
            if state.messages and state.first_seq and state.first_ts and state.last_ts
        )
        return cls(
            created=sorted({replica.created for replica in replicas if replica.created}),
            raft_groups=sorted(set(filter(None, groups))),
            contents=max(contents, key=lambda each: each.last_ts, default=None),
        )

    def shares_a_mark(self, other: "Identity") -> bool:
        """The stricter test. Another account's stream of the same name could pass that of the contents."""
        return bool({*self.created, *self.raft_groups} & {*other.created, *other.raft_groups})

    def is_same(self, other: "Identity") -> bool:
        return self.shares_a_mark(other) or bool(
            self.contents and other.contents and self.contents.overlaps(other.contents)
        )
