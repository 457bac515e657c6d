"""The recent looks at one stream's replicas, and which of them are worth keeping. It judges nothing."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Any

from acklake.capture.probes.identity import Identity
from acklake.capture.probes.progress import Anchor, Lead
from acklake.capture.watch.replies import End
from acklake.model.watching import Tip

KEPT_S = 180
DENSE_LOOKS = 12  # the newest of a replica are all kept, and ever fewer of those before
CONTEXT_S = 30  # how long after a disturbance a look a second is kept, for the drawings
PINS_AFTER_A_TURN = 8
MOST_LOOKS = 200  # of a replica whose server keeps crashing
ANCHORS_AMONG_HOLES = 4  # any one of them may be removed before it is read
MOST_ANCHORS = 8
_NEVER = datetime.min.replace(tzinfo=UTC)


@dataclass(slots=True)
class Look:
    """A replica stood like this at every look from `since` to `at`, which are seconds since 1970."""

    server_id: str
    end: End
    since: float
    at: float
    pins: int = 0  # above 0 the rules need it, and so many looks from here on
    saw_it_stop: bool = False


@dataclass(slots=True)
class Mark:
    """How far a stream had come when it was disturbed. While it has one, captures carry its looks."""

    end: End
    newest: datetime  # of all its replicas' stamps
    first_at: float
    last_at: float  # of the latest disturbance
    is_followed_up: bool


@dataclass(slots=True)
class Trail:
    domain: str | None
    account: str
    account_id: str | None
    stream: str
    looks: dict[str, list[Look]] = field(default_factory=dict)  # by server, oldest first
    gone: set[str] = field(default_factory=set)  # servers that no longer list it
    mark: Mark | None = None
    anchors: list[End] = field(default_factory=list)  # that no probe has been given yet, oldest first
    unled_at: float = 0  # when a replica last named no leader

    def add(self, server: str, server_id: str, end: End, at: float) -> bool:
        """Says whether the replica went back or was replaced."""
        looks = self.looks.setdefault(server, [])
        last = looks[-1] if looks else None
        self.gone.discard(server)
        if last and (last.server_id, last.end) == (server_id, end) and not (self.mark and last.at < self.mark.first_at):
            last.at = at
            return False
        look = Look(server_id, end, at, at)
        went_back = last is not None and _went_back(last.end, end)
        if went_back:
            self.disturb(at)
        if last and self.mark:
            _pin(last, look, self.mark, went_back)
        elif len(looks) >= 2 * DENSE_LOOKS or (looks and looks[0].at < at - KEPT_S):
            older = [each for each in looks[:-DENSE_LOOKS:2] if each.at > at - KEPT_S]
            looks[:] = older + [each for each in looks[-DENSE_LOOKS:] if each.at > at - KEPT_S]
        if self.mark and len(looks) > 1 and _is_spare(looks[-1], looks[-2], self.mark):
            looks.pop()
        looks.append(look)
        del looks[MOST_LOOKS // 2 : len(looks) - MOST_LOOKS // 2]
        return went_back

    def disturb(self, at: float, *, is_followed_up: bool = True) -> None:
        """Call it before adding the look that shows the disturbance."""
        latest = [looks[-1] for looks in self.looks.values()]
        for look in latest:
            look.pins = look.pins or 1
        furthest = max(self.looks.values(), key=lambda looks: looks[-1].end.last_seq)
        end = furthest[-1].end
        if not self.mark or end.last_seq > self.mark.end.last_seq:
            if {look.end.last_ts for look in latest if look.end.last_seq == end.last_seq} == {end.last_ts}:
                self._drop_anchors(furthest)
            newest = max(look.end.last_ts or _NEVER for look in latest)
            first_at, was_followed_up = (self.mark.first_at, self.mark.is_followed_up) if self.mark else (at, False)
            self.mark = Mark(end, newest, first_at, at, was_followed_up)
        self.mark.last_at = at
        self.mark.is_followed_up |= is_followed_up

    def _drop_anchors(self, looks: list[Look]) -> None:
        last, marked = looks[-1].end, self.mark.end.last_seq if self.mark else 0
        has_holes = last.messages <= last.last_seq - last.first_seq
        ends = (look.end for look in looks[-(ANCHORS_AMONG_HOLES if has_holes else 1) :])
        self.anchors += [end for end in ends if end.messages and end.last_seq > marked]
        del self.anchors[MOST_ANCHORS:]

    def is_short_on(self, server: str) -> bool:
        looks = self.looks.get(server) if server not in self.gone else None
        return bool(looks and self.mark and looks[-1].end.last_seq < self.mark.end.last_seq)

    def take_leads(self) -> list[Lead]:
        """The last messages before each disturbance, once the stream has come that far again. Until then, tips tell."""
        now = [looks[-1] for looks in self.looks.values() if self.mark and looks[-1].at >= self.mark.last_at]
        reached = max((look.end.last_seq for look in now if look.end.leader), default=0)
        due = [end for end in self.anchors if end.last_seq <= reached]
        self.anchors = [end for end in self.anchors if end.last_seq > reached]
        return [self._lead(end, end.last_ts) for end in due if end.last_ts]

    def _lead(self, end: End, time: datetime) -> Lead:
        identity = Identity(created=list(filter(None, [end.created])), raft_groups=list(filter(None, [end.raft_group])))
        return Lead((self.account, self.account_id), self.stream, identity, Anchor(seq=end.last_seq, time=time))

    def settle(self, silent: Collection[str]) -> None:
        """Forget what has been landed. A silent server's looks are still to be compared with what it brings back."""
        self.mark, self.anchors = None, []
        # One that is shutting down lists no streams.
        for server in self.gone.difference(silent):
            del self.looks[server]
        self.gone.intersection_update(silent)
        for server, looks in self.looks.items():
            if server not in silent:
                looks[:] = [replace(looks[-1], pins=0)]

    def essentials(self) -> "Trail":
        return replace(self, looks={server: _thinned(looks, 0) for server, looks in self.looks.items()})

    def tips(self, server: str, extras: int) -> Iterator[Tip]:
        """Those that the rules need, and at most `extras` more."""
        assert self.mark
        stream = {"account": self.account, "account_id": self.account_id, "stream": self.stream}
        for look in _thinned(self.looks[server], extras):
            fields: dict[str, Any] = {"server": server, "server_id": look.server_id, **stream, **look.end._asdict()}
            if self.mark.first_at <= look.since < look.at:
                yield Tip(**fields, at=moment(look.since))
            yield Tip(**fields, at=moment(look.at), saw_it_stop=look.saw_it_stop or None)


def moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)


def _went_back(before: End, now: End) -> bool:
    is_restamped = now.last_seq == before.last_seq > 0 and (now.last_ts or _NEVER) > (before.last_ts or _NEVER)
    return now.last_seq < before.last_seq or is_restamped or now.created != before.created


def _pin(last: Look, look: Look, mark: Mark, went_back: bool) -> None:
    """Both sides of each turn, and the next few looks while the replica is short of the mark."""

    def phase(each: Look) -> tuple[object, ...]:
        end, seq = each.end, mark.end.last_seq
        group = (end.leader, end.peers > 0) if end.last_seq < seq else end.last_seq == seq
        return each.server_id, group, (end.last_ts or _NEVER) > mark.newest

    if went_back or phase(last) != phase(look):
        last.pins, look.pins = last.pins or 1, PINS_AFTER_A_TURN
    elif look.end.last_seq < mark.end.last_seq:
        look.pins = max(0, last.pins - 1)


def _is_spare(look: Look, before: Look, mark: Mark) -> bool:
    return not look.pins and (look.at < before.at + 0.9 or look.at > mark.last_at + CONTEXT_S)


def _thinned(looks: list[Look], extras: int) -> list[Look]:
    spare = [look for look in looks[:-1] if not look.pins]
    chosen = {id(look) for look in spare[:: -(len(spare) // extras + 1)]} if extras else set()
    return [look for look in looks if look.pins or look is looks[-1] or id(look) in chosen]
