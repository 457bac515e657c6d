"""The events of a cluster's logs, each once, however the logs overlap and in whichever order they came."""

from collections.abc import Iterable

from acklake.facts.numbers import DAY, SECOND, greatest, in_order, known
from acklake.facts.rows import EventRow
from acklake.model.logs import QUARTER_S, SINGLE


def merged(rows: Iterable[EventRow]) -> list[EventRow]:
    """Oldest first. Merging its result with more rows gives what merging them all at once does."""
    events: dict[tuple[object, ...], EventRow] = {}
    for row in sorted(_without_aliases(list(rows)), key=_order):
        is_single = row.kind in SINGLE
        when = row.at if is_single else row.at // (QUARTER_S * SECOND)
        key = (row.server, *_subject(row), None if is_single else row.detail, when)
        first = events.get(key, row)
        events[key] = first._replace(last_at=greatest(first.last_at, row.last_at), day=first.at // DAY)
    return list(events.values())


def _without_aliases(rows: list[EventRow]) -> list[EventRow]:
    """A piece of a log without a start goes by its file's name, and is known again by its microseconds."""
    named = {row.server for row in rows if row.kind == "start"}
    moments = {moment for row in rows if row.server in named for moment in _moments(row)}
    return [row for row in rows if row.server in named or moments.isdisjoint(_moments(row))]


def _moments(row: EventRow) -> list[tuple[object, ...]]:
    return [(*_subject(row), time) for time in (row.at, row.last_at) if known(time) and time % SECOND]


def _subject(row: EventRow) -> tuple[str | None, ...]:
    return row.kind, row.account, row.stream, row.consumer, row.raft_group


def _order(row: EventRow) -> list[object]:
    names = (name or "" for name in (row.server, *_subject(row), row.detail))
    return in_order(row.at, row.detail is None, *names, row.messages, row.seq, row.last_seq, row.capture_id)
