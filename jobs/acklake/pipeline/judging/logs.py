"""Servers' logs in a run. Their events are few, so all of a cluster's are merged and judged again when one comes."""

import gzip
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from acklake.capture.logs.merging import merged
from acklake.facts.flatten import EVENTS_FILE, Snapshot, flatten
from acklake.facts.numbers import HOUR, UNKNOWN, as_datetime, instant
from acklake.facts.rows import EventRow
from acklake.lake.raw import Manifest, open_capture
from acklake.lake.reader import Reader, Row
from acklake.lake.storage.base import Storage
from acklake.model.logs import SOURCE
from acklake.pipeline.judging.batch import Batch
from acklake.rules.evidence.logs import judge_logs
from acklake.rules.incidents import FindingRow, IncidentRow
from acklake.rules.state.logged import EXPLAINING, RESTORES_COUNT_FOR, explains

# A live capture is placed by the collector's clock, and an event by its server's.
CLOCKS_AGREE_WITHIN = HOUR
OF_CLUSTERS = "list_contains($clusters::VARCHAR[], cluster)"
NUMBERS = ("messages", "seq", "last_seq")


@dataclass(frozen=True)
class LogPlan:
    events: dict[str, list[EventRow]] = field(default_factory=dict)  # of each cluster whose logs change, all
    judged: list[str] = field(default_factory=list)  # those clusters' logs
    judged_before: set[str] = field(default_factory=set)  # those of them whose stored rows are replaced
    changed_at: dict[str, datetime] = field(default_factory=dict)  # by cluster: its captures read differently from then

    def rows(self) -> list[EventRow | FindingRow | IncidentRow]:
        return [row for events in self.events.values() for row in (*events, *judge_logs(events))]

    def explaining(self, reader: Reader, batch: Batch) -> dict[str, list[EventRow]]:
        """What the rules on the batch's captures read."""
        dated = [row for row in batch.rounds if row["cluster"] and row["captured_at"]]
        clusters = {row["cluster"] for row in dated}
        if not (others := sorted({row["cluster"] for row in _logs(reader, clusters)} - self.events.keys())):
            return self.events
        since = min(instant(row["captured_at"]) for row in dated) - RESTORES_COUNT_FOR - CLOCKS_AGREE_WITHIN
        telling = f"""kind IN {(*EXPLAINING, "corruption")} AND (kind <> 'restored' OR epoch_us("at") > {since})"""
        return _stored(reader, others, telling) | self.events


def plan_logs(
    storage: Storage, reader: Reader | None, entering: Sequence[Manifest], leaving: Sequence[Manifest] = ()
) -> LogPlan:
    new = [each for each in entering if each.kind == "log"]
    gone = {each.capture_id: each.cluster for each in leaving if each.kind == "log"}
    clusters = sorted(filter(None, {*gone.values(), *(each.cluster for each in new)}))
    listed = _logs(reader, clusters)
    stored = _stored(reader, sorted({row["cluster"] for row in listed}), "true")
    # An event is stored under one of the logs that show it, so the others must be read again when that one goes.
    staying = [row["capture_id"] for row in listed if row["cluster"] in gone.values() and row["capture_id"] not in gone]
    new += [each for each in (open_capture(storage, name) for name in staying) if each and each.kind == "log"]
    earlier = {row["capture_id"] for row in listed}
    plan = LogPlan(judged=sorted(earlier | {each.capture_id for each in new}), judged_before=earlier)
    for cluster in clusters:
        before = stored.get(cluster, [])
        added = (row for each in new if each.cluster == cluster for row in events_of(storage, each))
        after = plan.events[cluster] = merged([*(row for row in before if row.capture_id not in gone), *added])
        if changed := _explaining(before) ^ _explaining(after):
            plan.changed_at[cluster] = as_datetime(min(row.at for row in changed) - CLOCKS_AGREE_WITHIN)
    return plan


def events_of(storage: Storage, manifest: Manifest) -> Iterator[EventRow]:
    lines = gzip.decompress(storage.read(manifest.key(EVENTS_FILE)) or b"").splitlines()
    rows = flatten(Snapshot(manifest.capture_id, manifest.cluster, UNKNOWN), EVENTS_FILE, lines)
    return (row for row in rows if isinstance(row, EventRow))


def _explaining(events: Iterable[EventRow]) -> set[EventRow]:
    return {row._replace(capture_id="", last_at=UNKNOWN, detail=None) for row in events if explains(row)}


def _logs(reader: Reader | None, clusters: Collection[str]) -> list[Row]:
    query = f"SELECT capture_id, cluster FROM captures WHERE kind = 'log' AND {OF_CLUSTERS}"
    return reader.rows(query, {"clusters": list(clusters)}) if reader and clusters else []


def _stored(reader: Reader | None, clusters: list[str], condition: str) -> dict[str, list[EventRow]]:
    query = f"FROM server_events WHERE source = '{SOURCE}' AND {OF_CLUSTERS} AND {condition}"
    events = defaultdict(list)
    for row in reader.rows(query, {"clusters": clusters}) if reader and clusters else ():
        numbers = {name: UNKNOWN if row[name] is None else row[name] for name in NUMBERS}
        times = {name: instant(row[name]) for name in ("at", "last_at")}
        fields: Row = row | numbers | times | {"day": UNKNOWN}
        events[row["cluster"]].append(EventRow(**fields))
    return {cluster: merged(rows) for cluster, rows in events.items()}
