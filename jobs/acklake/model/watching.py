"""The raw record of what a watcher saw between two captures."""

from typing import Literal

from pydantic import AwareDatetime, BaseModel

from acklake.model.snapshot import Count, Time

# schemas/server_events.toml and schemas/watched_spans.toml say what each means.
EventKind = Literal[
    "start",
    "lame_duck",
    "clean_stop",
    "unclean_stop",
    "delete_requested",
    "purge_requested",
    "message_delete_requested",
    "update_requested",
    "restore_requested",
]
Watched = Literal["tips", "stops", "requests"]


class Tip(BaseModel):
    """Where one replica ended at one moment."""

    server: str
    server_id: str | None = None
    account: str
    account_id: str | None = None
    stream: str
    at: AwareDatetime  # by the watcher's clock
    created: Time = None
    first_seq: Count | None = None
    first_ts: Time = None
    last_seq: Count
    last_ts: Time = None
    messages: Count | None = None
    leader: str | None = None
    peers: Count | None = None
    raft_group: str | None = None
    saw_it_stop: bool | None = None


class Event(BaseModel):
    kind: EventKind
    at: AwareDatetime  # by the watcher's clock
    source: str
    server: str | None = None
    account: str | None = None
    stream: str | None = None
    user: str | None = None


class WatchedSpan(BaseModel):
    """A time through which the watcher looked or listened without a break."""

    what: Watched
    server: str | None = None
    account: str | None = None
    from_at: AwareDatetime
    to_at: AwareDatetime
    interval_s: float | None = None
