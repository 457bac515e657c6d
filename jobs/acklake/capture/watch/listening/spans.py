"""Turns moments with no break between them into spans."""

from collections import deque
from datetime import UTC, datetime

MOST_SPANS = 1000


class Spans:
    """The last moment is held back, because a message sent just before it may still be on its way."""

    def __init__(self) -> None:
        self._ended: deque[tuple[datetime, datetime]] = deque(maxlen=MOST_SPANS)
        self._open: list[datetime] = []  # its start, and the last two moments
        self._cut_at = datetime.now(UTC)

    def extend(self, at: datetime) -> None:
        if self._open:
            self._open = [self._open[0], self._open[2], at]
        elif at > self._cut_at:  # a moment is confirmed later, and a cut may have come between
            self._open = [at, at, at]
        else:
            self.cut()  # or a clock that was set back would hold it up

    def cut(self) -> None:
        self._set_aside()
        self._open, self._cut_at = [], datetime.now(UTC)

    def take(self) -> list[tuple[datetime, datetime]]:
        self._set_aside()
        spans = list(self._ended)
        self._ended.clear()
        return spans

    def _set_aside(self) -> None:
        if self._open and self._open[0] < self._open[1]:
            self._ended.append((self._open[0], self._open[1]))
            self._open[0] = self._open[1]
