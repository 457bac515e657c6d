"""Which ledgers a run must judge, and what it must read for that. Planned on the driver, from ranges and times."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from operator import attrgetter

from acklake.facts.backfill import is_backfill, is_backfill_sql
from acklake.lake.raw import Manifest
from acklake.lake.reader import Reader, Row
from acklake.pipeline.judging.batch import Stamp
from acklake.pipeline.judging.replay import too_late

# On each side of a ledger's acks: an hour, at five minutes. Those before tell when its streams were created.
SNAPSHOTS_AROUND = 12
BYTES_PER_ACK = 200

# Metrics do not tell which stream of a name a sequence belongs to.
SNAPSHOTS = f"""SELECT cluster, captured_at, capture_id FROM captures
WHERE kind = 'snapshot' AND captured_at IS NOT NULL AND list_contains($clusters::VARCHAR[], cluster)
AND NOT {is_backfill_sql()}"""
LOOKUPS = """SELECT DISTINCT ledger_id, observed_at AS captured_at, capture_id FROM stream_readings
WHERE source = 'ledger' AND ledger_id IN (SELECT unnest($ids::VARCHAR[]))"""
EXPIRED = """SELECT cluster, max(captured_at) AS until FROM captures
WHERE kind = 'ledger' AND cluster IS NOT NULL AND capture_id NOT IN (SELECT capture_id FROM ledgers) GROUP BY cluster"""
LOSSES = "SELECT opened_by, cluster, last_good_at FROM stored_incidents WHERE rule = 'acked_loss'"


@dataclass(frozen=True, eq=False)
class Ledger:
    capture_id: str
    cluster: str | None
    streams: list[Row]  # its rows of `ledgers`

    @cached_property
    def stamp(self) -> Stamp:
        return Stamp(max(row["last_acked_at"] for row in self.streams), self.capture_id)

    def overlaps(self, other: "Ledger") -> bool:
        return (self.cluster is not None and self.cluster == other.cluster) and any(
            mine["stream"] == its["stream"] and mine["from_seq"] <= its["to_seq"] and its["from_seq"] <= mine["to_seq"]
            for mine in self.streams
            for its in other.streams
        )

    def window(self, snapshots: Sequence[Stamp]) -> Sequence[Stamp]:
        """Of its cluster's snapshots, in order, those that bear on it."""
        time = attrgetter("captured_at")
        first = bisect_left(snapshots, min(row["first_acked_at"] for row in self.streams), key=time)
        last = bisect_right(snapshots, self.stamp.captured_at, key=time)
        return snapshots[max(0, first - SNAPSHOTS_AROUND) : last + SNAPSHOTS_AROUND]


@dataclass(frozen=True)
class LedgerPlan:
    judged: list[str] = field(default_factory=list)  # the ledgers whose findings are made, or made again
    judged_before: set[str] = field(default_factory=set)
    consulted: list[Ledger] = field(default_factory=list)  # those and the ledgers that overlap them, oldest first
    snapshots: dict[str, set[Stamp]] = field(default_factory=dict)  # that bear on each consulted ledger
    lookups: set[str] = field(default_factory=set)  # those of them in which a ledger's acks were looked for
    expired_until: Mapping[str, datetime] = field(default_factory=dict)  # by cluster: older acks are not judged

    @property
    def input_bytes(self) -> int:
        return BYTES_PER_ACK * sum(int(row["acks"]) for ledger in self.consulted for row in ledger.streams)


def ledger_rows(manifest: Manifest) -> list[Row]:
    return [
        row
        | {"capture_id": manifest.capture_id, "cluster": manifest.cluster}
        | {name: datetime.fromisoformat(row[name]) for name in ("first_acked_at", "last_acked_at")}
        for row in manifest.details["streams"]
    ]


def expiry_of_acks(reader: Reader, facts_until: Mapping[str, datetime]) -> dict[str, datetime]:
    """By cluster, the time up to which retention may have removed a ledger or a snapshot."""
    until = dict(facts_until)
    for row in reader.rows(EXPIRED):
        until[row["cluster"]] = max(row["until"], until.get(row["cluster"]) or row["until"])
    return until


def admit_ledger(manifest: Manifest, expired_until: Mapping[str, datetime]) -> Manifest:
    """The capture as it is, or as a reject if it is a ledger none of whose acks can be judged."""
    until = expired_until.get(manifest.cluster or "")
    is_late = manifest.kind == "ledger" and until and manifest.captured_at and manifest.captured_at <= until
    return too_late(manifest) if is_late else manifest


def plan_ledgers(
    manifests: Sequence[Manifest],
    reader: Reader,
    expired_until: Mapping[str, datetime],
    leaving: Sequence[Manifest] = (),
) -> LedgerPlan:
    """`manifests` are the run's new captures, and `reader` sees the lake as it was before them.

    Every ledger of a cluster that has a capture `leaving` is judged again.
    """
    gone, shaken = {each.capture_id for each in leaving}, _clusters_of(leaving)

    def staying(query: str, values: Mapping[str, object]) -> list[Row]:
        return [row for row in reader.rows(query, values) if row["capture_id"] not in gone]

    new_rows = [row for manifest in manifests if manifest.kind == "ledger" for row in ledger_rows(manifest)]
    clusters = sorted(_clusters_of(manifests) | shaken)
    stored = staying("FROM ledgers WHERE list_contains($clusters::VARCHAR[], cluster)", {"clusters": clusters})
    ledgers = _ledgers(stored + new_rows)
    if not ledgers:
        return LedgerPlan()

    timelines = _timelines(manifests, staying(SNAPSHOTS, {"clusters": clusters}))
    snapshots = {each.capture_id: set(each.window(timelines.get(each.cluster or "", ()))) for each in ledgers}
    new = {manifest.capture_id for manifest in manifests}
    lookups = [
        {"ledger_id": ledger_id, "captured_at": manifest.captured_at, "capture_id": manifest.capture_id}
        for manifest in manifests
        if manifest.kind == "snapshot"
        for ledger_id in manifest.details.get("ledgers", ())
    ]
    _add_lookups(snapshots, lookups)
    touched = [
        each
        for each in ledgers
        if each.capture_id in new
        or each.cluster in shaken
        or any(stamp.capture_id in new for stamp in snapshots[each.capture_id])
    ]
    if not touched:
        return LedgerPlan()

    affected = _with_neighbours(touched, ledgers)
    consulted = _with_neighbours(affected, ledgers)
    bearing = {each.capture_id: snapshots[each.capture_id] for each in consulted}
    lookups += staying(LOOKUPS, {"ids": list(bearing)})
    _add_lookups(bearing, lookups)
    closed = _past_judging(reader, expired_until)
    judged = [each.capture_id for each in affected if each.capture_id not in closed]
    if not judged:
        return LedgerPlan()
    return LedgerPlan(
        judged, set(judged) - new, consulted, bearing, {row["capture_id"] for row in lookups}, expired_until
    )


def _clusters_of(manifests: Iterable[Manifest]) -> set[str]:
    return {each.cluster for each in manifests if each.cluster and each.kind in ("ledger", "snapshot")}


def _add_lookups(snapshots: Mapping[str, set[Stamp]], lookups: Iterable[Row]) -> None:
    for row in lookups:
        if row["ledger_id"] in snapshots:
            snapshots[row["ledger_id"]].add(Stamp(row["captured_at"], row["capture_id"]))


def _ledgers(rows: Iterable[Row]) -> list[Ledger]:
    ledgers: dict[str, Ledger] = {}
    for row in rows:
        ledgers.setdefault(row["capture_id"], Ledger(row["capture_id"], row["cluster"], [])).streams.append(row)
    return sorted(ledgers.values(), key=attrgetter("stamp"))


def _timelines(manifests: Sequence[Manifest], stored: Iterable[Row]) -> dict[str, list[Stamp]]:
    timelines = defaultdict(list)
    for row in stored:
        timelines[row["cluster"]].append(Stamp(row["captured_at"], row["capture_id"]))
    for manifest in (each for each in manifests if not is_backfill(each.capture_id)):
        if manifest.kind == "snapshot" and manifest.cluster and manifest.captured_at:
            timelines[manifest.cluster].append(Stamp(manifest.captured_at, manifest.capture_id))
    return {cluster: sorted(stamps) for cluster, stamps in timelines.items()}


def _with_neighbours(some: Sequence[Ledger], ledgers: Sequence[Ledger]) -> list[Ledger]:
    chosen = set(some)
    return [ledger for ledger in ledgers if ledger in chosen or any(map(ledger.overlaps, some))]


def _past_judging(reader: Reader, expired_until: Mapping[str, datetime]) -> set[str]:
    """The ledgers with a loss whose evidence retention may have removed. What was said of them stands."""
    return {
        row["opened_by"]
        for row in (reader.rows(LOSSES) if expired_until else ())
        if row["cluster"] in expired_until and row["last_good_at"]
        if row["last_good_at"] <= expired_until[row["cluster"]]
    }
