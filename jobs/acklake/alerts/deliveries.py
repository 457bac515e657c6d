"""The record of what each channel was told: `state/deliveries/INCIDENT/CHANNEL/NUMBER-CHANGE.json`.

The names say which incidents are closed, so a run reads only the objects of those that are not.
"""

import hashlib
import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

from acklake.alerts.changes import Change, worst_told
from acklake.lake.reader import Row
from acklake.lake.state import get_state, put_state
from acklake.lake.storage.base import Storage

KIND = "deliveries"
OWED = "owed"
KEY = re.compile(rf"state/{KIND}/([^/]+)/([^/]+)/(\d+)-(\w+)\.json")


class Deliveries:
    """As they stood when it was made. Each channel is told at most once per run, so that is enough."""

    def __init__(self, storage: Storage) -> None:
        self._store = storage
        found = [match.groups() for key in storage.keys(f"state/{KIND}") if (match := KEY.fullmatch(key))]
        in_order = sorted(found, key=lambda parts: (int(parts[2]), parts[3] != OWED))
        self._last = {(thread, folder): (int(number), change) for thread, folder, number, change in in_order}
        unclosed = {place: _name(*place, *last) for place, last in self._last.items() if last[1] != "resolved"}
        with ThreadPoolExecutor(8) as pool:
            records = pool.map(lambda name: get_state(storage, KIND, name), unclosed.values())
            self._unclosed = {place: record for place, record in zip(unclosed, records, strict=True) if record}

    def threads(self, channel: str) -> dict[str, Row]:
        wanted = _folder(channel)
        return {thread: record for (thread, folder), record in self._unclosed.items() if folder == wanted}

    def delivery_id(self, channel: str, change: Change) -> str:
        return f"{change.thread}-{self._number(channel, change)}"

    def record(self, channel: str, changes: Sequence[Change], error: str | None) -> None:
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(lambda change: self._record(channel, change, error), changes))

    def _number(self, channel: str, change: Change) -> int:
        number, last = self._last.get((change.thread, _folder(channel)), (0, None))
        return number if last == OWED else number + 1

    def _record(self, channel: str, change: Change, error: str | None) -> None:
        now, place, number = datetime.now(UTC), (change.thread, _folder(channel)), self._number(channel, change)
        fields = {
            "delivery_id": self.delivery_id(channel, change),
            "change": change.kind,
            "channel": channel,
            "attempted_at": now,
            "delivered_at": None if error else now,
            "error": error,
            "note": change.note,
            "incident_id": change.problem.incident_id,
            "summary": change.problem.summary,
            **change.problem.about,
            **worst_told(change, self._unclosed.get(place)),
        }
        put_state(self._store, KIND, _name(*place, number, OWED if error else change.kind), fields)
        if not error and self._last.get(place) == (number, OWED):
            self._store.delete(f"state/{KIND}/{_name(*place, number, OWED)}.json")


def _folder(channel: str) -> str:
    """An address can hold characters that a key should not."""
    return hashlib.sha256(channel.encode()).hexdigest()[:12]


def _name(thread: str, folder: str, number: int, change: str) -> str:
    return f"{thread}/{folder}/{number}-{change}"
