"""The captures that bear on an incident, with what each shows of its stream."""

from dataclasses import dataclass
from datetime import datetime

from acklake.lake.reader import Reader, Row
from acklake.status.records import Incident
from acklake.status.scope import OF_STREAM

CAPTURES_BEFORE, CAPTURES_AFTER, MOST_CAPTURES = 2, 3, 50
NEARBY = f"""
WITH snapshots AS (SELECT capture_id, captured_at FROM captures WHERE kind = 'snapshot' AND cluster = $cluster)
(FROM snapshots WHERE captured_at < $since::TIMESTAMPTZ ORDER BY captured_at DESC LIMIT {CAPTURES_BEFORE})
UNION (FROM snapshots WHERE captured_at BETWEEN $since AND $until ORDER BY captured_at DESC LIMIT {MOST_CAPTURES})
UNION (FROM snapshots WHERE captured_at > $until::TIMESTAMPTZ ORDER BY captured_at LIMIT {CAPTURES_AFTER})
UNION SELECT capture_id, captured_at FROM captures WHERE kind = 'snapshot' AND capture_id IN ($opened_by, $shown_by)
ORDER BY captured_at, capture_id
"""
IN_CAPTURES = "capture_id IN (SELECT unnest($ids::VARCHAR[]))"


@dataclass(frozen=True)
class Capture:
    capture_id: str
    at: datetime | None
    servers: list[Row]
    replicas: list[Row]
    positions: list[Row]  # of consumers

    @property
    def leader(self) -> str | None:
        """The server that most of the replicas name."""
        named = [row["leader"] for row in self.replicas if row["leader"]]
        return max(sorted(named), key=named.count, default=None)


@dataclass(frozen=True)
class Captures:
    """Each is None where there is no such snapshot, as for a loss that only a ledger shows."""

    nearby: list[Capture]  # oldest first
    good: Capture | None  # the last before the trouble began
    previous: Capture | None  # the last before the incident opened
    opening: Capture | None
    shown: Capture | None  # the one that the summary speaks of

    @property
    def through_the_event(self) -> list[Capture]:
        """Up to the opening one. After a ledger's or a log's incident, until every server has been seen again."""
        place = self.nearby.index(self.opening) if self.opening else len(self.nearby)
        kept = self.nearby[: place + 1]
        for capture in self.nearby[place + 1 :]:
            if capture == self.shown or not all(row["answered"] for row in kept[-1].servers):
                kept.append(capture)
        return kept


def span_of(incident: Incident) -> tuple[datetime | None, datetime | None]:
    """The time in which it came about."""
    times = [at for at in (incident.last_good_at, incident.window_from, incident.window_to, incident.opened_at) if at]
    return min(times, default=None), max(times, default=None)


def stream_rows(reader: Reader, table: str, incident: Incident, capture_ids: list[str]) -> list[Row]:
    names = {name: getattr(incident, name) for name in ("cluster", "account", "account_id", "stream")}
    return reader.rows(
        f"FROM {table} WHERE {IN_CAPTURES} AND {OF_STREAM} ORDER BY server", names | {"ids": capture_ids}
    )


def read_captures(reader: Reader, incident: Incident) -> Captures:
    since, until = span_of(incident)
    marks = {"cluster": incident.cluster, "opened_by": incident.opened_by, "shown_by": incident.shown_by}
    times = dict(reader.result(NEARBY, marks | {"since": since, "until": until})[1])
    tables = (
        reader.rows(f"FROM server_states WHERE {IN_CAPTURES} ORDER BY server", {"ids": list(times)}),
        stream_rows(reader, "replica_sequences", incident, list(times)),
        stream_rows(reader, "consumer_acks", incident, list(times)),
    )
    by_id = {
        name: Capture(name, at, *([row for row in rows if row["capture_id"] == name] for rows in tables))
        for name, at in times.items()
    }
    opened_at, last_good_at = incident.opened_at, incident.last_good_at
    earlier = [each for each in by_id.values() if each.at and opened_at and each.at < opened_at]
    later = [each for each in by_id.values() if each.at and opened_at and each.at >= opened_at]
    good = [each for each in earlier if each.at and last_good_at and each.at <= last_good_at]
    opening = by_id.get(incident.opened_by, later[0] if later else None)
    return Captures(
        nearby=list(by_id.values()),
        good=good[-1] if good else None,
        previous=earlier[-1] if earlier else None,
        opening=opening,
        shown=by_id.get(incident.shown_by, opening),
    )
