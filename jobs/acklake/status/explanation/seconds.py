"""The seconds around a restart or a rollback, as `acklake watch` saw them."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import groupby, pairwise
from operator import itemgetter

from acklake.lake.reader import Row
from acklake.status.records import Incident

# The servers return within this of the incident's own time, and so much is drawn on either side of that.
NEAR, MARGIN = timedelta(minutes=3), timedelta(seconds=30)


@dataclass(frozen=True)
class Look:
    server: str
    at: datetime
    last_seq: int


@dataclass(frozen=True)
class Outage:
    """Between the last look at a replica and the first after its server's restart."""

    before: Look
    after: Look
    was_watched: bool  # otherwise the server may have run for much of that time


@dataclass(frozen=True)
class Seconds:
    looks: list[Look]  # oldest first
    outages: list[Outage]
    lost: tuple[int, int] | None  # the first and last sequence that are known to be lost
    reused_to: int | None  # how far into that range new messages were seen

    @property
    def lost_in_words(self) -> str:
        if not self.lost:
            return ""
        first, last = self.lost
        fate = "lost" if self.reused_to is None else "given out twice"
        part = f" as far as {self.reused_to:,}" if self.reused_to and self.reused_to < last else ""
        return f"{first:,} to {last:,}, {fate}{part}"


def seconds_around(incident: Incident, tips: list[Row]) -> Seconds | None:
    """None unless a replica was seen to restart or to go back. Several captures can carry the same tip."""
    time = incident.window_to or incident.opened_at
    once = {(tip["server"], tip["at"]): tip for tip in sorted(tips, key=lambda tip: bool(tip["saw_it_stop"]))}
    tips = [once[key] for key in sorted(once)]
    breaks = [
        (old, new)
        for _, own in groupby(tips, itemgetter("server"))
        for old, new in pairwise(own)
        if old["server_id"] != new["server_id"] or new["last_seq"] < old["last_seq"]
        if time and abs(new["at"] - time) < NEAR
    ]
    if not breaks:
        return None
    left_at, back_at = min(old["at"] for old, _ in breaks), max(new["at"] for _, new in breaks)
    start = min(left_at - MARGIN, max(left_at - NEAR, incident.window_from or left_at) - MARGIN / 6)
    shown = sorted((tip for tip in tips if start <= tip["at"] <= back_at + MARGIN), key=itemgetter("at"))
    outages = [
        Outage(_look(old), _look(new), bool(old["saw_it_stop"]))
        for old, new in breaks
        if old["server_id"] != new["server_id"]
    ]
    first, last = incident.from_seq, incident.to_seq
    if incident.rule not in ("sequence_regression", "acked_loss") or first is None or last is None:
        return Seconds(list(map(_look, shown)), outages, None, None)
    # Where a replica came back with less, newer stamps are those of other messages. Catching up brings the old ones.
    newest = max((old["last_ts"] for old, _ in breaks if old["last_ts"]), default=None)
    rewritten = [tip["last_seq"] for tip in shown if newest and tip["last_ts"] and tip["last_ts"] > newest]
    reused_to = max((seq for seq in rewritten if seq >= first and incident.is_loss), default=None)
    return Seconds(list(map(_look, shown)), outages, (first, last), reused_to)


def _look(tip: Row) -> Look:
    return Look(tip["server"], tip["at"], tip["last_seq"])
