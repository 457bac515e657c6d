"""Numbers, times and names as people read them."""

import re
from datetime import UTC, datetime
from typing import Any

UNKNOWN = "-"
UNDECODED_BYTE = re.compile("[\udc80-\udcff]")
CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def readable(name: str) -> str:
    """A file's name that can be stored and printed: a byte that is no UTF-8 is spelled like `\\xe9`."""
    spelled = UNDECODED_BYTE.sub(lambda byte: f"\\x{ord(byte[0]) & 0xFF:02x}", name)
    return spelled.encode(errors="backslashreplace").decode()


def plain(text: Any) -> str:
    """Other people's text, without the control characters that a terminal would obey."""
    return CONTROL.sub("\ufffd", readable(str(text)))


def number(value: float | None) -> str:
    return UNKNOWN if value is None else f"{value:,.0f}" if value == int(value) else f"{value:,.1f}"


def moment(value: datetime | None) -> str:
    return UNKNOWN if value is None else f"{value.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def subject(row: dict[str, Any]) -> str:
    """Where a finding or incident is: cluster / account / stream / consumer."""
    parts = [row.get(name) for name in ("cluster", "account", "stream", "consumer")]
    return " / ".join(part for part in parts if part) or "fault test"
