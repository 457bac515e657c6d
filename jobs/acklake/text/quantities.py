"""Counts, sizes, versions and durations as the NATS CLI prints them. None where the text is something else."""

import re
from decimal import Decimal
from functools import lru_cache

_SECONDS = {"y": 365 * 86400, "w": 7 * 86400, "d": 86400, "h": 3600, "m": 60, "s": 1}
_NANOSECONDS = {"ms": 10**6, "µs": 10**3, "us": 10**3, "ns": 1} | {unit: n * 10**9 for unit, n in _SECONDS.items()}
_DURATION_PART = re.compile(rf"(\d{{1,20}}(?:\.\d{{1,20}})?)({'|'.join(_NANOSECONDS)})")
_COUNT = re.compile(r"\d{1,3}(?:[,.'_ \xa0\u202f]\d{3}){1,6}|\d{1,20}")
_SIZE = re.compile(r"(\d{1,20}(?:\.\d{1,20})?) ?([KMGTPE]?)(i?)B", re.IGNORECASE)


def parse_count(text: str) -> int | None:
    """1,234,567. A count has no fraction, so any mark before groups of three digits separates thousands."""
    return int(re.sub(r"\D", "", text)) if _COUNT.fullmatch(text) else None


def parse_size(text: str) -> int | None:
    """Bytes in `1.5 GiB` or `12 kB`."""
    if not (match := _SIZE.fullmatch(text)):
        return None
    number, prefix, binary = match.groups()
    return int(Decimal(number) * (1024 if binary else 1000) ** " KMGTPE".index(prefix.upper() or " "))


@lru_cache
def release(version: str) -> int:
    """A version as one number that sorts, as in the `release` columns. 0 for text that is none."""
    match = re.match(r"v?(\d{1,3})\.(\d{1,3})\.(\d{1,3})", version)
    return int(match[1]) * 1_000_000 + int(match[2]) * 1_000 + int(match[3]) if match else 0


def parse_duration(text: str) -> int | None:
    """Nanoseconds in `1d2h3m4.5s`."""
    if not text or _DURATION_PART.sub("", text):
        return None
    return int(sum(Decimal(number) * _NANOSECONDS[unit] for number, unit in _DURATION_PART.findall(text)))


def parse_typed_duration(text: str) -> int | None:
    """As people type one. Spaces do not count, and a bare number is seconds."""
    return parse_duration(re.sub(r"(?<=\d)$", "s", "".join(text.split())))
