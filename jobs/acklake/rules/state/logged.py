"""What the servers' logs tell the rules on captures. A capture reads only what was logged before it."""

from bisect import bisect
from collections.abc import Iterable
from operator import attrgetter

from acklake.facts.numbers import DAY, SECOND, Instant, known
from acklake.facts.rows import EventRow
from acklake.model.logs import META_GROUP

# Between a process's first line and the start that it reports.
STARTS_WITHIN = 5 * SECOND
EXPLAINING = ("start", "clean_stop", "unclean_stop", "restored", "index_rebuilt", "orphan_cleanup")
# Each start restores every stream, so those events are too many for every run to read all of them.
RESTORES_COUNT_FOR = DAY


def explains(event: EventRow) -> bool:
    return known(event.at) and (event.kind in EXPLAINING or is_meta_corruption(event))


def is_meta_corruption(event: EventRow) -> bool:
    """The list of streams is damaged, so the server may take any stream for an orphan."""
    return event.kind == "corruption" and event.raft_group == META_GROUP


class Logged:
    def __init__(self, events: Iterable[EventRow] = ()) -> None:
        self._of_server: dict[str | None, list[EventRow]] = {}
        for event in sorted(filter(explains, events), key=attrgetter("at")):
            self._of_server.setdefault(event.server, []).append(event)

    def between(self, server: str, after: Instant, until: Instant) -> list[EventRow]:
        """By the server's own clock."""
        events = self._of_server.get(server, []) if known(after) and known(until) else []
        return events[bisect(events, after, key=attrgetter("at")) : bisect(events, until, key=attrgetter("at"))]

    def was_clean(self, server: str, seen_at: Instant, started_at: Instant, seen_again_at: Instant) -> bool | None:
        """Whether every stop between two sights of a server was orderly. None if its logs do not tell."""
        events = self.between(server, seen_at, seen_again_at)
        kinds = {event.kind for event in events}
        if "unclean_stop" in kinds or ("index_rebuilt" in kinds and "clean_stop" not in kinds):
            return False
        # The log of a process in between may be missing, or end before that process does.
        earlier_starts = sum(event.kind == "start" and event.at < started_at - STARTS_WITHIN for event in events)
        return sum(event.kind == "clean_stop" for event in events) > earlier_starts or None
