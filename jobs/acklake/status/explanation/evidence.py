"""Everything that the lake knows about one incident. `acklake explain --format json` prints it as it is."""

from dataclasses import dataclass
from datetime import datetime

from acklake.lake.reader import Reader, Row
from acklake.status.advice import Advice, Origin, advise
from acklake.status.explanation.captures import IN_CAPTURES, Capture, Captures, read_captures, stream_rows
from acklake.status.explanation.consumers import Consumer, consumers_of
from acklake.status.explanation.seconds import Seconds, seconds_around
from acklake.status.explanation.timeline import Event, read_events
from acklake.status.records import Incident

UNSOUND_RANGES = f"""
SELECT source, from_seq, to_seq, server, state, digest FROM replica_contents
WHERE {IN_CAPTURES} AND account IN ($account, $account_id) AND stream = $stream
WINDOW span AS (PARTITION BY source, from_seq, to_seq)
QUALIFY bool_or(state NOT IN ('held', 'removed')) OVER span OR min(digest) OVER span <> max(digest) OVER span
ORDER BY source, from_seq, to_seq, server
"""
LOSSES_OF_ORIGIN = """
SELECT incident_id FROM open_incidents
WHERE is_loss AND cluster = $cluster AND account = $account AND stream = $origin ORDER BY opened_at DESC LIMIT 3
"""


@dataclass(frozen=True)
class Sighting:
    """The stream at one capture."""

    label: str
    at: datetime | None
    replicas: list[Row]
    leader: str | None
    silent: list[str]


@dataclass(frozen=True)
class Explanation:
    incident: Incident
    before: list[Row]  # the replicas at the last good capture, or else at the one before the incident
    after: list[Row]  # and at the capture that its summary speaks of
    servers: list[Row]
    readings: list[Row]  # where that capture read messages: the ranges on which the replicas are not all sound
    consumers: list[Consumer]
    events: list[Event]
    advice: Advice
    before_at: datetime | None
    after_at: datetime | None
    sightings: list[Sighting]  # those two, and the others from which the summary can have its figures
    searched_at: list[datetime]  # the captures in which a restart would show
    origin: Origin | None  # of a mirror
    seconds: Seconds | None


def read_explanation(reader: Reader, incident: Incident, lake_flags: str = "") -> Explanation:
    captures = read_captures(reader, incident)
    before, after, searched = captures.good or captures.previous, captures.shown, captures.through_the_event
    latest = next((each for each in (after, before) if each and each.replicas), Capture("", None, [], [], []))
    servers, origin = after.servers if after else [], _origin(reader, incident, captures)
    ids = [capture.capture_id for capture in captures.nearby]
    stream = {name: getattr(incident, name) for name in ("account", "account_id", "stream")}
    return Explanation(
        incident=incident,
        before=before.replicas if before else [],
        after=after.replicas if after else [],
        servers=servers,
        readings=reader.rows(UNSOUND_RANGES, stream | {"ids": [incident.shown_by]}),
        consumers=consumers_of(incident, before, captures.opening, after),
        events=read_events(reader, incident, searched),
        advice=advise(incident, latest.replicas, servers, latest.positions, origin, lake_flags),
        before_at=before.at if before else None,
        after_at=after.at if after else None,
        sightings=_sightings(incident, captures),
        searched_at=[
            each.at
            for each in searched
            if each.at and any(row["server_id"] or row["started_at"] for row in each.servers)
        ],
        origin=origin,
        seconds=seconds_around(incident, stream_rows(reader, "replica_tips", incident, ids)),
    )


def _sightings(incident: Incident, captures: Captures) -> list[Sighting]:
    good, opening, shown = captures.good, captures.opening, captures.shown
    labelled = (
        (good, "last good" if good and good.at == incident.last_good_at else "before"),
        (captures.previous, "before"),
        (opening, "opened" if opening and opening.capture_id == incident.opened_by else "after"),
        (shown, "summary"),
    )
    sightings: dict[str, Sighting] = {}
    for capture, label in labelled:
        if capture:
            silent = [row["server"] for row in capture.servers if not row["answered"]]
            sighting = Sighting(label, capture.at, capture.replicas, capture.leader, silent)
            sightings.setdefault(capture.capture_id, sighting)
    return list(sightings.values())


def _origin(reader: Reader, incident: Incident, captures: Captures) -> Origin | None:
    """Only its leader names a mirror's origin, so any nearby capture will do."""
    if not any(row["is_mirror"] for capture in captures.nearby for row in capture.replicas):
        return None
    links = stream_rows(reader, "stream_sources", incident, [capture.capture_id for capture in captures.nearby])
    if not links or links[0]["external_api"]:
        return Origin(links[0]["origin"] if links else None, is_elsewhere=bool(links))
    place = {"cluster": incident.cluster, "account": incident.account, "origin": links[0]["origin"]}
    return Origin(links[0]["origin"], losses=tuple(row["incident_id"] for row in reader.rows(LOSSES_OF_ORIGIN, place)))
