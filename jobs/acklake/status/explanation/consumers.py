"""Where a stream's consumers stood. A capture gives a position at its own time, and nothing between two."""

from dataclasses import dataclass
from datetime import timedelta

from acklake.lake.reader import Row
from acklake.status.explanation.captures import Capture
from acklake.status.records import Incident
from acklake.text.words import moment


@dataclass(frozen=True)
class Consumer:
    consumer: str
    server: str  # empty where it is shown by its leader alone
    before: Row | None
    after: Row | None
    effect: str | None  # how the incident touches it


def consumers_of(
    incident: Incident, before: Capture | None, opening: Capture | None, after: Capture | None
) -> list[Consumer]:
    """Those that the incident touches come first. Its own consumer is shown on every server."""

    def shown(capture: Capture | None) -> dict[tuple[str, str], Row]:
        rows = capture.positions if capture else []
        if incident.consumer:
            return {(row["consumer"], row["server"]): row for row in rows if row["consumer"] == incident.consumer}
        by_weight = sorted(rows, key=lambda row: (row["leader"] == row["server"], row["delivered_seq"] or 0))
        return {(row["consumer"], ""): row for row in by_weight}

    old, first, new = shown(before), shown(opening), shown(after)
    consumers = []
    for key in sorted(old.keys() | new.keys()):
        effect = _of_damage(incident, new.get(key))
        if incident.is_loss:
            effect = _of_a_loss(incident, before, old.get(key)) + _beyond_the_end(incident, opening, first.get(key))
        consumers.append(Consumer(*key, old.get(key), new.get(key), None if incident.consumer else effect))
    return sorted(consumers, key=lambda consumer: consumer.effect is None)


def _of_a_loss(incident: Incident, capture: Capture | None, position: Row | None) -> str:
    """A later position tells nothing: it may have gone back with the stream, or count other messages."""
    low, high, at = incident.from_seq, incident.to_seq, capture.at if capture else None
    delivered = position["delivered_seq"] if position else None
    if delivered is None or high is None or at is None or at > (incident.window_to or at):
        return "may have been given the lost messages"
    if delivered >= high:
        return f"had passed the whole range by {moment(at)}"
    if low is not None and delivered < low:
        return f"had not reached the range at {moment(at)}, and may have been given it since"
    return f"was at {delivered:,} at {moment(at)}, and may have been given the rest of the range since"


def _beyond_the_end(incident: Incident, capture: Capture | None, position: Row | None) -> str:
    """One that still delivers can seem ahead, only because it is read after its stream."""
    if not (capture and position and capture.replicas and position["observed_at"]):
        return ""
    delivered, end = position["delivered_seq"] or 0, max(row["last_seq"] or 0 for row in capture.replicas)
    quiet_from = position["observed_at"] - timedelta(seconds=1)
    is_delivering = position["last_delivered_at"] and position["last_delivered_at"] > quiet_from
    if delivered <= end or is_delivering or incident.rule not in ("sequence_regression", "acked_loss"):
        return ""
    return (
        f". At {moment(capture.at)} it stood at {delivered:,} and the stream ended at {end:,}, so unless it was moved "
        f"back, it is never given the new messages up to {delivered:,}"
    )


def _of_damage(incident: Incident, position: Row | None) -> str | None:
    is_misled = incident.rule == "replica_divergence" and position and position["leader"] in incident.servers
    return f"was then led by {position['leader']}, and so reads from a damaged copy" if position and is_misled else None
