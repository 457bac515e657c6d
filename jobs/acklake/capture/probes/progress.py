"""What one capture's probes leave for the next. Losing it costs a comparison, and never makes a finding."""

from datetime import datetime
from typing import NamedTuple

from pydantic import BaseModel

from acklake.capture.probes.identity import Identity
from acklake.model.readings import Ack


class Anchor(BaseModel):
    """A stream's newest message, as a snapshot showed it."""

    seq: int
    time: datetime


class Lead(NamedTuple):
    """What a watcher knows that a stream held, for the probes to look for."""

    accounts: tuple[str | None, ...]  # the name and the id
    stream: str
    identity: Identity
    anchor: Anchor


class Dispute(BaseModel):
    from_seq: int
    to_seq: int
    states: dict[str, str]  # by server
    repeated: bool = False


class StreamProgress(BaseModel):
    created: datetime | None = None  # the earliest time at which the stream is known to have existed
    identity: Identity | None = None  # as the last capture saw it
    anchors: list[Anchor] = []  # not looked for yet, oldest first
    confirmed: list[Anchor] = []
    anchored_at: datetime | None = None
    verified: list[tuple[int, int]] = []  # the ranges of the scrub's present pass, in order
    disputes: list[Dispute] = []
    is_pass_finished: bool = False
    scrubbed_at: datetime | None = None  # its last turn, whatever came of it
    wholly_verified_at: datetime | None = None
    canary_acks: list[Ack] = []


class Progress(BaseModel):
    """Of one account of one cluster."""

    streams: dict[str, StreamProgress] = {}
    ledgers: dict[str, dict[str, int]] = {}  # by ledger and stream: the lowest sequence that has been looked for

    def follow(self, name: str, identity: Identity, *, is_mirror: bool = False) -> StreamProgress:
        """The stream's progress, which starts afresh if the name now stands for another stream."""
        known = self.streams.get(name) or StreamProgress()
        if not identity.is_same(known.identity or Identity(created=[known.created] if known.created else [])):
            known = StreamProgress()
        # A mirror's messages keep their origin's times.
        oldest = identity.contents.first_ts if identity.contents and not is_mirror else None
        known.created = min(filter(None, [known.created, oldest, *identity.created]), default=None)
        known.identity = identity
        self.streams[name] = known
        return known

    def has_finished(self, ledger_id: str) -> bool:
        return ledger_id in self.ledgers and not any(self.ledgers[ledger_id].values())
