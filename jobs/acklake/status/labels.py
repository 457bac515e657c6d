"""Wording and colours that the report, the alerts and the dashboard share."""

import re
from collections import Counter
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any, NamedTuple, Protocol
from urllib.parse import urlencode

from acklake.lake.reader import Row
from acklake.model.catalogue import rules
from acklake.text.words import UNKNOWN, counted, moment, number, plain, subject

STANDING_RISK = "standing risk"
# Each level's ink, and the wash behind it.
TONES = {
    "ok": ("#16794c", "#e6f5ec"),
    "warning": ("#9a5b00", "#fdf2dc"),
    "critical": ("#bf2a2a", "#fdeaea"),
    "unknown": ("#5f4b9e", "#efebfa"),
    "info": ("#566174", "#eef1f5"),
}


class Tile(NamedTuple):
    value: str
    label: str
    level: str


def title(rule: str) -> str:
    """A failed check that names no incident has its suite's name in place of a rule's."""
    return rules()[rule].title if rule in rules() else rule.replace("_", " ").capitalize()


def place(row: Row) -> str:
    return subject(row) if row.get("cluster") else "the whole lake"


def account_names(streams: Sequence[Row]) -> dict[str, str]:
    """By `account_key`. A name that two accounts share is followed by the id."""
    names = {row["account_key"]: row["account"] for row in streams}
    uses = Counter(names.values())
    return {key: name if uses[name] == 1 else f"{name} ({key})" for key, name in names.items()}


def bounded(count: float | None, is_lower_bound: bool | None) -> str:
    return f"at least {number(count)}" if count and is_lower_bound else number(count)


class Measured(Protocol):
    """An incident, a finding or a problem."""

    @property
    def summary(self) -> str: ...
    @property
    def messages(self) -> int | None: ...
    @property
    def is_lower_bound(self) -> bool | None: ...
    @property
    def window_from(self) -> datetime | None: ...
    @property
    def window_to(self) -> datetime | None: ...
    @property
    def resolved_at(self) -> datetime | None: ...


def extent(row: Measured) -> str | None:
    """What its summary leaves unsaid of a bound: the least that is affected, and the time that may also be gone."""
    if not row.is_lower_bound or row.resolved_at:
        return None
    parts = []
    if row.messages and not re.search(rf"at least {row.messages:,} (\w+ )?message", row.summary, re.IGNORECASE):
        parts.append(f"It affects at least {counted(row.messages, 'message')}.")
    if row.window_from and row.window_to:
        until = row.window_to + timedelta(microseconds=999_999)  # whole seconds must not narrow it
        parts.append(f"What was published from {moment(row.window_from)} to {moment(until)} may also be gone.")
    return " ".join(parts) or None


def cell_text(value: Any) -> str:
    """A value of a query's result, with what is inside a list or a struct written as it is by itself."""
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(cell_text, value))}]"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{cell_text(key)}: {cell_text(each)}" for key, each in value.items()) + "}"
    return "null" if value is None else str(value)


def signed(note: str, author: str | None) -> str:
    return f"{note} ({author})" if author else note


def one_line(text: Any, longest: int = 400) -> str:
    """Other people's text can be of any length, and can hold line breaks."""
    line = " ".join(plain(text).split())
    return line if len(line) <= longest else line[: longest - 1] + "…"


def duration(seconds: float | None) -> str:
    if seconds is None:
        return UNKNOWN
    for unit, size, least in (("days", 86400, 2), ("h", 3600, 1), ("min", 60, 2)):
        if seconds >= size * least:
            return f"{number(round(seconds / size, 1 if seconds < 10 * size else 0))} {unit}"
    return f"{number(round(seconds, 1 if seconds < 10 else 0))} s"


def percent(share: float | None) -> str:
    """Never rounded up to 100%."""
    if share and 0 < share < 0.001:
        return "<0.1%"
    return UNKNOWN if share is None else f"{number(int(share * 1000 + 1e-6) / 10)}%"


def page_link(base: str | None, page: str, **query: str | Sequence[str]) -> str | None:
    """An address in the dashboard. The dashboard's own links have an empty base."""
    return (
        None if base is None else f"{base.rstrip('/') or '.'}/{page}?{urlencode(query, doseq=True)}".removesuffix("?")
    )
