"""Everything that the lake knows about one incident."""

from dataclasses import dataclass
from datetime import datetime
from itertools import groupby, pairwise

from acklake.lake.reader import Reader, Row
from acklake.status.advice import Advice, advise

# Events are looked for from this many captures before the last good one, up to the one that opened the incident.
CAPTURES_BEFORE = 2
MOST_CAPTURES = 50

NEARBY = f"""
WITH earlier AS (
    SELECT capture_id, captured_at, row_number() OVER (ORDER BY captured_at DESC, capture_id DESC) AS back
    FROM captures
    WHERE capture_id = $opened_by
        OR (kind = 'snapshot' AND cluster = $cluster AND captured_at < $opened_at::TIMESTAMPTZ)
)
SELECT capture_id, captured_at FROM earlier
WHERE back <= least({MOST_CAPTURES}, {CAPTURES_BEFORE} + coalesce(
    (SELECT max(back) FROM earlier WHERE captured_at >= $last_good_at::TIMESTAMPTZ), 2
))
ORDER BY back DESC
"""
IN_CAPTURES = "capture_id IN (SELECT unnest($ids::VARCHAR[]))"
OF_STREAM = f"{IN_CAPTURES} AND account = $account AND stream = $stream ORDER BY server"
UNSOUND_RANGES = f"""
SELECT source, from_seq, to_seq, server, state, digest FROM replica_contents
WHERE {IN_CAPTURES} AND account = $account AND stream = $stream
WINDOW span AS (PARTITION BY source, from_seq, to_seq)
QUALIFY bool_or(state NOT IN ('held', 'removed')) OVER span OR min(digest) OVER span <> max(digest) OVER span
ORDER BY source, from_seq, to_seq, server
"""


@dataclass(frozen=True)
class Event:
    at: datetime | None
    what: str


@dataclass(frozen=True)
class Explanation:
    incident: Row
    before: list[Row]  # the replicas at the last good capture, or else at the one before the incident
    after: list[Row]  # and at the capture that its summary speaks of
    servers: list[Row]
    readings: list[Row]  # where that capture read messages: the ranges on which the replicas are not all sound
    consumers: list[Row]  # each with `before`, `after` and, where the incident touches it, `effect`
    events: list[Event]
    advice: Advice


def read_explanation(reader: Reader, incident: Row) -> Explanation:
    nearby = reader.rows(
        NEARBY, {name: incident[name] for name in ("opened_by", "cluster", "opened_at", "last_good_at")}
    )
    in_order = list(dict.fromkeys([*(row["capture_id"] for row in nearby), incident["shown_by"]]))
    earlier = [row for row in nearby if row["capture_id"] != incident["opened_by"]]
    good = [row for row in earlier if row["captured_at"] == incident["last_good_at"]] or earlier
    before_id, after_id = good[-1]["capture_id"] if good else None, incident["shown_by"]

    stream = {"ids": in_order, "account": incident["account"], "stream": incident["stream"]}
    servers = reader.rows(f"SELECT * FROM server_states WHERE {IN_CAPTURES} ORDER BY server", {"ids": in_order})
    replicas = reader.rows(f"SELECT * FROM replica_sequences WHERE {OF_STREAM}", stream)
    positions = reader.rows(f"SELECT * FROM consumer_acks WHERE {OF_STREAM}", stream)

    def at(rows: list[Row], capture_id: str | None) -> list[Row]:
        return [row for row in rows if row["capture_id"] == capture_id]

    before, after = at(replicas, before_id), at(replicas, after_id)
    events = [
        *_server_events([row for capture_id in in_order for row in at(servers, capture_id)]),
        *_leader_changes([at(replicas, capture_id) for capture_id in in_order]),
    ]
    return Explanation(
        incident=incident,
        before=before,
        after=after,
        servers=at(servers, after_id),
        readings=reader.rows(UNSOUND_RANGES, stream | {"ids": [after_id]}),
        consumers=_consumers(incident, at(positions, before_id), at(positions, after_id)),
        events=sorted(events, key=lambda event: event.at.timestamp() if event.at else 0),
        advice=advise(incident, after or before, at(servers, after_id)),
    )


def leader_of(replicas: list[Row]) -> str | None:
    """The server that most of the replicas name."""
    named = [row["leader"] for row in replicas if row["leader"]]
    return max(sorted(named), key=named.count, default=None)


def _server_events(states: list[Row]) -> list[Event]:
    events = []
    for server, group in groupby(sorted(states, key=lambda row: row["server"]), lambda row: row["server"]):
        rows = list(group)
        for old, new in pairwise([{"answered": True}, *rows]):
            if old["answered"] and not new["answered"]:
                events.append(Event(new["observed_at"], f"{server} did not answer"))
        for old, new in pairwise(row for row in rows if row["answered"]):
            when = new["started_at"] or new["observed_at"]
            if _changed(old, new, "version"):
                events.append(Event(when, f"{server} restarted, from version {old['version']} to {new['version']}"))
            elif _changed(old, new, "server_id") or _changed(old, new, "started_at"):
                events.append(Event(when, f"{server} restarted"))
    return events


def _changed(old: Row, new: Row, column: str) -> bool:
    return None not in (old[column], new[column]) and old[column] != new[column]


def _leader_changes(captures: list[list[Row]]) -> list[Event]:
    leaders = [(replicas[0]["observed_at"], leader_of(replicas)) for replicas in captures if replicas]
    return [
        Event(when, f"the leader was {new or 'nobody'}, after {old or 'nobody'}")
        for (_, old), (when, new) in pairwise(leaders)
        if old != new
    ]


def _consumers(incident: Row, before: list[Row], after: list[Row]) -> list[Row]:
    """Each consumer by its leader's position. The incident's own consumer is shown on every server."""

    def shown(rows: list[Row]) -> dict[tuple[str, str], Row]:
        if incident["consumer"]:
            return {(row["consumer"], row["server"]): row for row in rows if row["consumer"] == incident["consumer"]}
        by_weight = sorted(rows, key=lambda row: (row["leader"] == row["server"], row["delivered_seq"] or 0))
        return {(row["consumer"], ""): row for row in by_weight}

    old, new = shown(before), shown(after)
    consumers: list[Row] = [
        {"consumer": name, "server": server, "before": old.get((name, server)), "after": new.get((name, server))}
        for name, server in sorted(old.keys() | new.keys())
    ]
    for consumer in consumers:
        consumer["effect"] = _effect(incident, consumer["before"] or consumer["after"])
    return sorted(consumers, key=lambda consumer: consumer["effect"] is None)


def _effect(incident: Row, position: Row) -> str | None:
    low, high, delivered = incident["from_seq"], incident["to_seq"], position["delivered_seq"]
    if (
        incident["consumer"]
        or delivered is None
        or not (incident["is_loss"] or incident["rule"] == "replica_divergence")
    ):
        return None
    if high is None:
        return "may be affected: the range is not known"
    if delivered >= high:
        return "had been given all of the range"
    return f"had not been given {max(low or 0, delivered + 1):,} to {high:,}"
