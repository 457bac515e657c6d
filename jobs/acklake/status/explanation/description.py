"""An explanation in words. The terminal and the dashboard only lay them out."""

from collections import defaultdict
from datetime import UTC, datetime, timedelta
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

from acklake.lake.reader import Row
from acklake.model.logs import LOG_PREFIX
from acklake.status.explanation.consumers import Consumer
from acklake.status.explanation.evidence import Explanation
from acklake.status.explanation.seconds import Seconds
from acklake.status.explanation.timeline import Event
from acklake.status.shell import in_prose
from acklake.text.words import UNKNOWN, counted, moment, number

MOST_MOMENTS = 12
MOST_RANGES = 3


class ReplicaLine(NamedTuple):
    """Replicas that one capture shows alike."""

    capture: str  # on its first line only
    replicas: str
    sequences: str
    messages: str
    removed: str
    verdict: str  # `at fault` or `trust`, at the last capture only


class Description:
    def __init__(self, story: Explanation) -> None:
        self.story, self.incident = story, story.incident

    @property
    def times(self) -> str:
        incident = self.incident
        labelled = {"last good": incident.last_good_at, "opened": incident.opened_at, "resolved": incident.resolved_at}
        times = [f"{label} {moment(at)}" for label, at in labelled.items() if at]
        state = ", ".join([*(times or ["undated"]), *([] if incident.resolved_at else ["still open"])])
        return ". ".join([state, *incident.decisions])

    @property
    def replicas(self) -> list[ReplicaLine]:
        incident, sightings, lines = self.incident, self.story.sightings if self.incident.stream else [], []
        hosts = {row["server"] for each in sightings for row in each.replicas} | set(incident.servers)
        for sighting in sightings:
            rows, alike = {row["server"]: row for row in sighting.replicas}, defaultdict(list)
            for host in sorted(hosts):
                verdict = "at fault" if host in incident.servers else "trust" if host in incident.trusted else ""
                absent = "silent" if host in sighting.silent else "not listed"
                figures = _figures(rows[host]) if host in rows else (absent, "", "")
                name = f"{host} (leader)" if host == sighting.leader else host
                alike[*figures, verdict if sighting is sightings[-1] else ""].append(name)
            for place, (cells, names) in enumerate(alike.items()):
                capture = "" if place else f"{self.clock(sighting.at)} {sighting.label}"
                lines.append(ReplicaLine(capture, ", ".join(names), *cells))
        return lines

    @property
    def replicas_note(self) -> str | None:
        if self.incident.rule != "replica_divergence" or len({row["last_seq"] for row in self.story.after}) < 2:
            return None
        return (
            "Replicas are read moments apart, so compare what they have removed: the last sequence less the messages."
        )

    @property
    def facts(self) -> list[tuple[str, str]]:
        """Each with its label."""
        story, is_of_a_stream = self.story, bool(self.incident.stream)
        facts = {
            "Range": self._range if is_of_a_stream else None,
            "Window": self._window,
            "Origin": self._origin,
            "Read": _readings(story.readings),
            "Servers": None if is_of_a_stream else _servers(story.servers),
        }
        return [(label, text) for label, text in facts.items() if text]

    @property
    def consumers(self) -> list[str]:
        return [self._consumer(each) for each in self.story.consumers]

    @property
    def timeline(self) -> list[str]:
        """A line for each second, of those nearest to the incident, and then what could not be seen."""
        opened_at = self.incident.opened_at
        seconds = [list(same) for _, same in groupby(self.story.events, lambda event: self.clock(event.at))]
        by_distance = sorted(
            seconds, key=lambda same: abs(same[0].at - opened_at) if same[0].at and opened_at else timedelta()
        )
        shown = [same for same in seconds if same in by_distance[:MOST_MOMENTS]]
        lines = [f"{self.clock(same[0].at)} {'; '.join(event.what for event in same)}" for same in shown]
        if left_out := sum(map(len, by_distance[MOST_MOMENTS:])):
            lines.append(f"And {left_out:,} more, which `acklake explain --format json` lists.")
        return lines + self._unseen

    @property
    def whole_timeline(self) -> list[str]:
        """Every event, with the incident's own moments among them."""
        incident = self.incident
        own = {
            "the last capture that showed it sound": incident.last_good_at,
            "the earliest publish that may be lost": incident.window_from,
            "the latest publish that may be lost": incident.window_to,
            "the incident opened": incident.opened_at,
            "the incident was resolved": incident.resolved_at,
        }
        events = [*self.story.events, *(Event(at, what) for what, at in own.items() if at)]
        events.sort(key=lambda event: event.at.timestamp() if event.at else 0)
        return [
            f"{moment(each.at).removesuffix(' UTC') if each.at else 'undated'} {each.what}" for each in events
        ] + self._unseen

    @property
    def _unseen(self) -> list[str]:
        opened_at, searched, lines = self.incident.opened_at, self.story.searched_at, []
        if not searched:
            lines.append("No capture tells when the servers started, so it would not show a restart.")
        elif opened_at and searched[-1] < opened_at:
            lines.append(f"The last capture is of {self.clock(searched[-1])}, so it would not show a later restart.")
        elif not self.story.events and len(searched) == 1:
            lines.append("The only capture shows no recent start, and cannot show a change of leader.")
        elif not self.story.events:
            span = f"from {self.clock(searched[0])} to {self.clock(searched[-1])}"
            lines.append(f"The captures {span} show no restart, upgrade or change of leader.")
        return lines

    def outages(self, seconds: Seconds) -> dict[str, str]:
        """By server."""
        texts = defaultdict(list)
        for outage in seconds.outages:
            left, back = (f"{look.last_seq:,} at {self.clock(look.at)}" for look in (outage.before, outage.after))
            seen = f"{left}, back with {back}"
            texts[outage.before.server].append(seen if outage.was_watched else f"{seen} (not watched in between)")
        return {server: "; ".join(own) for server, own in texts.items()}

    @property
    def repair_heading(self) -> str:
        # A stream that has caught up with its consumer has not delivered what lay between.
        is_over = self.incident.resolved_at and self.incident.rule != "consumer_ahead_of_stream"
        heading = "Repair, should it come back" if is_over else "Repair"
        return heading + (f" (in account {in_prose(self.incident.account)})" if self.incident.account else "")

    def clock(self, at: datetime | None) -> str:
        """In UTC. The date is left out on the day on which the incident opened."""
        if at is None:
            return "undated"
        day, time, _ = moment(at).split()
        opened_at = self.incident.opened_at
        return time if opened_at and opened_at.astimezone(UTC).date() == at.astimezone(UTC).date() else f"{day} {time}"

    @property
    def _range(self) -> str:
        low, high, count = self.incident.from_seq, self.incident.to_seq, self.incident.messages
        at_least = "at least " if self.incident.is_lower_bound else ""
        if high is None:
            evidence = "a log" if self.incident.opened_by.startswith(LOG_PREFIX) else "counters"
            span = f"{evidence} cannot tell which sequences"
        elif low is None:
            span = f"up to {at_least}{high:,}"
        else:
            prefix = at_least if count is None else "among " if count <= high - low else ""
            span = f"{prefix}{low:,} to {high:,}"
        return span if count is None else f"{at_least}{counted(count, 'message')}; {span}"

    @property
    def _window(self) -> str | None:
        incident = self.incident
        came_back = incident.is_not_a_loss or (incident.resolved_at and not incident.resolution_note)
        if came_back or not incident.window_to:
            return None
        since = f"from {moment(incident.window_from)} to" if incident.window_from else "up to"
        until = moment(incident.window_to + timedelta(microseconds=999_999))  # whole seconds must not narrow it
        return f"what was published {since} {until} may {'also ' if incident.is_lower_bound else ''}be gone"

    @property
    def _origin(self) -> str | None:
        if not (origin := self.story.origin):
            return None
        text = f"it is a mirror of {origin.name or 'a stream that no capture names'}"
        text += ", in another account or domain" if origin.is_elsewhere else ""
        return text + (f", which has an open loss too: {', '.join(origin.losses)}" if origin.losses else "")

    def _consumer(self, consumer: Consumer) -> str:
        positions = [
            f"{number(row['delivered_seq'])}/{number(row['ack_floor_seq'])} at {self.clock(at)}"
            for row, at in ((consumer.before, self.story.before_at), (consumer.after, self.story.after_at))
            if row
        ]
        name = f"{consumer.consumer} on {consumer.server}" if consumer.server else consumer.consumer
        return f"{name}: {', '.join(positions)}." + (f" It {consumer.effect}." if consumer.effect else "")


def _figures(replica: Row) -> tuple[str, str, str]:
    last, messages = replica["last_seq"], replica["messages"]
    removed = UNKNOWN if last is None or messages is None else number(last - messages)
    return f"{number(replica['first_seq'])}..{number(last)}", number(messages), removed


def _readings(readings: list[Row]) -> str:
    def copy(row: Row) -> str:
        return f"{row['server'] or 'the leader'} {row['state'].replace('_', ' ')} {(row['digest'] or '')[:6]}".strip()

    texts = [
        f"{low:,} to {high:,} by {source}: {', '.join(map(copy, rows))}"
        for (source, low, high), rows in groupby(readings, itemgetter("source", "from_seq", "to_seq"))
    ]
    return "; ".join(texts[:MOST_RANGES] + ([f"{len(texts) - MOST_RANGES:,} more"] if len(texts) > MOST_RANGES else []))


def _servers(servers: list[Row]) -> str:
    alike = defaultdict(list)
    for row in servers:
        state = f"on {row['version'] or 'an unknown version'}" if row["answered"] else f"silent ({row['error']})"
        alike[state].append(row["server"])
    return "; ".join(f"{', '.join(names)} {state}" for state, names in alike.items())
