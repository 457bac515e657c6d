"""The history in a Prometheus as captures, a page at a time. No Spark, and no lease."""

import hashlib
import logging
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from itertools import filterfalse

from acklake.capture.prometheus.api import Access, Prometheus, Samples
from acklake.capture.prometheus.captures import EPOCH, LiveSettings, as_time, captures_of
from acklake.capture.prometheus.catalog import START_MS, START_NS, parse_selector, selectors
from acklake.capture.prometheus.moments import CONTEXT_MS, EVERY_MS, Moment, is_cut_short, moments_of
from acklake.capture.prometheus.series import NO_STREAM_SERIES, label
from acklake.capture.prometheus.timelines import Target, Timeline, clusters_in
from acklake.errors import AcklakeError
from acklake.facts.backfill import is_backfill
from acklake.facts.flatten import SNAPSHOT_FILE
from acklake.lake import raw
from acklake.lake.reader import Reader
from acklake.lake.state import get_state, put_state
from acklake.lake.storage.base import Storage
from acklake.lake.storage.location import open_for_landing
from acklake.lake.withdrawn import read_withdrawn
from acklake.pipeline.capture import require_a_name
from acklake.settings import Settings
from acklake.text.words import moment

log = logging.getLogger(__name__)

PAGE_SAMPLES = 3_000_000  # of 16 bytes
LONGEST_PAGE_MS = 6 * 3_600_000  # a cluster that appears in an empty stretch must fit too
ARRIVES_WITHIN_MS = 600_000  # the newest samples may still be on their way, so they are read again next time
UNSEEN_FROM_MS = 900_000  # a longer time without a capture is told, since no rule can speak of it
LIVE = """SELECT cluster, min(captured_at) AS first, min(capture_id) AS oldest, max(capture_id) AS newest
FROM captures WHERE kind = 'snapshot' AND live GROUP BY cluster"""

Span = tuple[int, int]


@dataclass(frozen=True)
class Request:
    url: str = field(repr=False)
    since: datetime
    until: datetime
    cluster: str | None = None
    selector: str = ""
    access: Access = field(default_factory=Access)


@dataclass
class Backfilled:
    """Of one cluster."""

    added: int = 0
    already_there: int = 0
    first: datetime | None = None
    last: datetime | None = None
    live_from: datetime | None = None  # set where that cut it short
    unseen: list[tuple[datetime, datetime]] = field(default_factory=list)
    shows_restarts: bool = False
    shows_raft_groups: bool = False


def backfill(
    settings: Settings, request: Request, now: datetime, on_progress: Callable[[datetime, int], None]
) -> dict[str, Backfilled]:
    """By cluster. It is empty if all of that time was read before."""
    require_a_name(request.cluster)
    matchers, server = parse_selector(request.selector), Prometheus(request.url, request.access)
    since, until = _milliseconds(request.since), _milliseconds(request.until)
    queries = selectors(server.metric_names(since, until), matchers)
    storage = open_for_landing(settings)
    asked = repr((server.url, request.access.tenant, sorted(matchers), request.cluster))
    key = hashlib.sha256(asked.encode()).hexdigest()[:16]
    done: list[Span] = [(start, end) for start, end in (get_state(storage, "backfills", key) or {}).get("done", ())]
    was_begun, landing = bool(done), Landing(storage, request.cluster, until)
    asked_for = list(_missing(since, until, done))
    if request.cluster and asked_for:
        landing.prefer_its_namesake(_read(server, queries, until - CONTEXT_MS, until))
    for start, end in asked_for:
        length = EVERY_MS
        # Where nothing was read before or after, the first and last samples make captures of their own.
        lowest = start - CONTEXT_MS if any(start == each[1] for each in done) else start
        while start < end:
            stop = min(end, start + length)
            context = max(lowest, start - CONTEXT_MS), min(until, stop + CONTEXT_MS)
            found = _read(server, queries, *context)
            landing.land(found, start, stop)
            if landing.clusters and (final := min(stop, _milliseconds(now) - ARRIVES_WITHIN_MS)) > since:
                done = _joined([*done, (since, final)])
                put_state(storage, "backfills", key, {"done": done})
            on_progress(as_time(stop), sum(each.added for each in landing.clusters.values()))
            per_ms = max(sum(len(samples.times) for samples in found), 1) / (context[1] - context[0])
            start, length = stop, max(EVERY_MS, min(int(PAGE_SAMPLES / per_ms), 4 * length, LONGEST_PAGE_MS))
            del found
    if asked_for and not landing.clusters:
        chosen = "that --selector matches " if matchers else ""
        spans = " or ".join(f"from {moment(as_time(start))} to {moment(as_time(end))}" for start, end in asked_for)
        nothing = f"{server.url} has no series of single streams {chosen}{spans}."
        if not was_begun:
            raise AcklakeError(f"{nothing} If it never had any, {NO_STREAM_SERIES}.")
        log.warning("%s", nothing)
    for name, tally in landing.clusters.items():
        tally.unseen = landing.unseen(name, asked_for)
    return landing.clusters


def _read(server: Prometheus, queries: Sequence[str], after: int, until: int) -> list[Samples]:
    return [samples for query in queries for samples in server.samples(query, after, until)]


class Landing:
    def __init__(self, storage: Storage, name: str | None, until: int) -> None:
        self.storage, self.name, self.until = storage, name, until
        self.clusters: dict[str, Backfilled] = {}
        self._named: str | None = None  # what the cluster that was given the name calls itself
        self._live = _live_captures(storage)
        self._settings: dict[str, LiveSettings] = {}
        self._seen: dict[str, list[Span]] = {}

    def prefer_its_namesake(self, newest: Sequence[Samples]) -> None:
        """Or else the name would go to another cluster that is alone in the oldest samples."""
        if self.name in clusters_in(newest):
            self._named = self.name

    def unseen(self, name: str, asked_for: Sequence[Span]) -> list[tuple[datetime, datetime]]:
        seen, live_from = self._seen.get(name, []), self._live_from(name)
        gaps = (gap for start, end in asked_for for gap in _missing(start, min(end, live_from), seen))
        return [(as_time(start), as_time(end)) for start, end in gaps if end - start > UNSEEN_FROM_MS]

    def land(self, found: Sequence[Samples], after: int, until: int) -> None:
        for name, servers in self._chosen(clusters_in(found)).items():
            tally = self.clusters.setdefault(name, Backfilled())
            targets = [target for each in servers for target in each]
            tally.shows_restarts |= any(figure in (START_MS, START_NS) for each in targets for figure, _ in each.own)
            labels = (samples.labels for each in targets for samples in each.listings)
            tally.shows_raft_groups |= any(label(each, "stream_raft_group", "raft_group") for each in labels)
            if (end := self._live_from(name)) <= until:
                tally.live_from = self._live[name][0]
            timelines, moments = _moments(servers, after, until, end)
            if moments and is_cut_short(moments[-1], timelines, min(end, self.until)):
                timelines, moments = _moments(servers, after, until, moments[-1].since)
            if not moments:
                continue
            for capture in captures_of(name, timelines, moments, self._live_settings(name)):
                is_new = raw.land(self.storage, capture)[1]
                tally.added += is_new
                tally.already_there += not is_new
                tally.first, tally.last = tally.first or capture.captured_at, capture.captured_at
                self._note(name, _milliseconds(capture.captured_at or EPOCH))

    def _note(self, name: str, at: int) -> None:
        seen = self._seen.setdefault(name, [])
        start = seen.pop()[0] if seen and at - seen[-1][1] <= UNSEEN_FROM_MS else at
        seen.append((start, at))

    def _live_from(self, name: str) -> int:
        return _milliseconds(self._live[name][0]) if name in self._live else 2**62

    def _chosen(self, clusters: dict[str, list[list[Target]]]) -> dict[str, list[list[Target]]]:
        """A given name picks the cluster of that name, or else goes to the only one."""
        if not (self.name and clusters):
            for name in clusters:
                require_a_name(name)
            return clusters
        self._named = self._named or (self.name if self.name in clusters else min(clusters))
        if self._named != self.name and len(names := {self._named, *clusters}) > 1:
            raise AcklakeError(
                f"The metrics are of several clusters ({', '.join(sorted(names))}), and --cluster names one. "
                "Leave it out, or choose one with --selector."
            )
        return {self.name: clusters[self._named]} if self._named in clusters else {}

    def _live_settings(self, name: str) -> LiveSettings:
        """The oldest live capture is nearest in time, and so counts most."""
        if name not in self._settings:
            records = []
            for capture_id in sorted(self._live[name][1], reverse=True) if name in self._live else ():
                with suppress(OSError, EOFError, ValueError, zlib.error):  # `run` reports a damaged capture
                    records += raw.unpack_records(self.storage.read(f"raw/{capture_id}/{SNAPSHOT_FILE}") or b"")
            self._settings[name] = LiveSettings(records)
        return self._settings[name]


def _moments(servers: list[list[Target]], after: int, until: int, end: int) -> tuple[list[Timeline], list[Moment]]:
    """Samples from `end` on are left out."""
    timelines = [each for each in (Timeline(targets, end) for targets in servers) if len(each.times)]
    return timelines, moments_of(timelines, after, min(until, end - 1)) if timelines else []


def _live_captures(storage: Storage) -> dict[str, tuple[datetime, set[str]]]:
    """By cluster: when its live history begins, and the ids of its oldest and newest capture."""
    rows = Reader.of_lake(storage).rows(LIVE)
    live = {row["cluster"]: (row["first"], {row["oldest"], row["newest"]}) for row in rows}
    for capture_id in set(filterfalse(is_backfill, raw.inbox(storage))) - read_withdrawn(storage).forgotten.keys():
        if (each := raw.read_manifest(storage, capture_id)) and each.live and each.cluster and each.captured_at:
            first, ids = live.get(each.cluster, (each.captured_at, set()))
            ids = ids | {capture_id}
            live[each.cluster] = min(first, each.captured_at), {min(ids), max(ids)}
    return live


def _missing(since: int, until: int, done: Sequence[Span]) -> Iterator[Span]:
    for start, end in [*sorted(done), (until, until)]:
        if since < min(start, until):
            yield since, min(start, until)
        since = max(since, end)


def _joined(spans: Sequence[Span]) -> list[Span]:
    joined: list[Span] = []
    for start, end in sorted(spans):
        if joined and start <= joined[-1][1]:
            start, earlier_end = joined.pop()
            end = max(end, earlier_end)
        joined.append((start, end))
    return joined


def _milliseconds(time: datetime) -> int:
    return (time - EPOCH) // timedelta(milliseconds=1)
