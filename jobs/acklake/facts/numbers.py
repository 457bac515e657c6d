"""Counts and times that the evidence may not give.

A paste has no first sequence, and an old server no creation time. Such a number is UNKNOWN, which behaves as NULL does
in SQL: sums with it are UNKNOWN, and every comparison with it is false, `!=` too. So a rule that states what must be
true to raise an alarm stays silent where it cannot know.
"""

import math
from datetime import UTC, datetime, timedelta
from typing import Any, Self, TypeVar

Instant = int  # microseconds since 1970, in UTC
SECOND = 1_000_000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR

Number = TypeVar("Number", bound=float)
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)


class _Unknown(float):
    def __ne__(self, other: object) -> bool:
        return False

    def __bool__(self) -> bool:
        return False

    def __format__(self, spec: str) -> str:
        return "unknown"

    def __reduce__(self) -> str:
        return "UNKNOWN"

    def _stay(self, *_: object) -> Self:
        return self

    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __neg__ = _stay
    __truediv__ = __rtruediv__ = __floordiv__ = _stay


UNKNOWN: Any = _Unknown("nan")


def known(number: float) -> bool:
    return number is not UNKNOWN


def first_known(number: Number, otherwise: Number) -> Number:
    return otherwise if number is UNKNOWN else number


def least(*numbers: Number) -> Number:
    """Of those that are known. `min` would answer by the order of its arguments."""
    return min([number for number in numbers if number is not UNKNOWN], default=UNKNOWN)


def greatest(*numbers: Number) -> Number:
    return max([number for number in numbers if number is not UNKNOWN], default=UNKNOWN)


def in_order(*values: Any) -> list[Any]:
    """A sort key in which UNKNOWN comes before every number."""
    return [-math.inf if value is UNKNOWN else value for value in values]


def instant(time: datetime | None) -> Instant:
    return (time - _EPOCH) // _MICROSECOND if time else UNKNOWN


def as_datetime(time: Instant) -> datetime:
    return _EPOCH + time * _MICROSECOND
