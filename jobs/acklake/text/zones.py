"""Time zones as people name them."""

import re
from datetime import UTC, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo

from acklake.errors import AcklakeError

_OFFSET = re.compile(r"(?:UTC|GMT)?([+-])(0?\d|1[0-4])(?::?(00|15|30|45))?")


def parse_zone(text: str | None) -> tzinfo | None:
    if text is None:
        return None
    if text.upper() in ("UTC", "Z", "GMT"):
        return UTC
    if offset := _OFFSET.fullmatch(text.upper()):
        return timezone(int(f"{offset[1]}1") * timedelta(hours=int(offset[2]), minutes=int(offset[3] or 0)))
    try:
        return ZoneInfo(text)
    except (KeyError, ValueError, OSError):
        raise AcklakeError(f"{text} is no time zone. Write it like UTC, Europe/Berlin or +05:30.") from None
