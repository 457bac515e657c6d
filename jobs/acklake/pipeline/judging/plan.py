"""All that a run decides before it starts Spark, from ids and times."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import partial

from acklake.facts.backfill import is_backfill, is_backfill_sql, track_of, track_sql
from acklake.lake.head import Head
from acklake.lake.raw import Manifest
from acklake.lake.reader import Reader, Row
from acklake.lake.schemas import schemas
from acklake.pipeline.judging.batch import Batch, Stamp, plan_batch
from acklake.pipeline.judging.latest import Gate, newest_captures, plan_gate
from acklake.pipeline.judging.ledger_plan import LedgerPlan, admit_ledger, expiry_of_acks, plan_ledgers
from acklake.pipeline.judging.logs import LogPlan
from acklake.pipeline.judging.replay import Horizon

log = logging.getLogger(__name__)

NAMED_BY_INCIDENTS = f"""SELECT DISTINCT unnest([opened_by, shown_by]) AS capture_id FROM stored_incidents
WHERE list_contains($clusters::VARCHAR[], {track_sql("opened_by")})"""
FIRST_LIVE = """SELECT cluster, min(captured_at) FILTER (live), arg_min(capture_id, captured_at) FILTER (live)
FROM captures WHERE kind = 'snapshot' AND capture_id NOT IN (SELECT unnest($gone::VARCHAR[])) GROUP BY cluster"""
BACKFILLED = f"SELECT DISTINCT cluster FROM captures WHERE {is_backfill_sql()}"
INEXACT = (
    "Retention has removed the history of %s from before what is taken out. What was found in that history stands, "
    "and may rest on it. `acklake rebuild` gives the exact result if the raw captures are still there."
)


@dataclass(frozen=True)
class Plan:
    manifests: list[Manifest]  # as they are taken, with those that came too late as rejects
    leaving: set[str]  # the captures whose stored rows go
    expired: set[str]  # those of them whose neighbours' facts retention has removed
    batch: Batch
    cold: set[str]  # the clusters that have neither a checkpoint nor their whole history
    warm_up: set[str]  # their captures that only remind the rules. What was said of those stands
    ledgers: LedgerPlan
    logs: LogPlan
    newest: list[str]
    gate: Gate
    first_live: dict[str, Stamp | None]  # of each cluster that has a backfill

    def of_kind(self, kind: str) -> list[Manifest]:
        return [manifest for manifest in self.manifests if manifest.kind == kind]

    @property
    def rejudged(self) -> set[str]:
        return set(self.batch.replayed) - self.warm_up


def plan_ingest(
    reader: Reader,
    horizon: Horizon,
    head: Head,
    entering: Sequence[Manifest],
    leaving: Sequence[Manifest] = (),
    arrived: Collection[str] | None = None,
    logs: LogPlan | None = None,
) -> Plan:
    """`reader` sees the tables that are added to. `arrived` narrows which of `entering` are new to the lake."""
    gone = {each.capture_id for each in leaving}
    stamps, expired = _withdrawn_stamps(reader, horizon, leaving)
    logs = logs or LogPlan()
    horizon, explained = horizon.before(stamps).rewound(reader, logs.changed_at)
    acks_until = expiry_of_acks(reader, horizon.facts_until)
    manifests = [admit_ledger(horizon.admit(manifest), acks_until) for manifest in entering]
    snapshots = [manifest for manifest in manifests if manifest.kind == "snapshot"]
    batch = plan_batch(
        snapshots, horizon.checkpoints, partial(horizon.judged_since, reader), {*stamps, *explained}, gone
    )
    batch.logged = logs.explaining(reader, batch)

    cold = {cluster for cluster, kept in batch.kept.items() if not kept and cluster in horizon.facts_until}
    warm_up = _warm_up(batch, cold, stamps)
    judged = {_track(row) for row in batch.rounds}
    inexact = {_track(vars(each)) for each in leaving if each.capture_id in expired} - (batch.kept.keys() - judged)
    for cluster in sorted(filter(None, inexact | (cold & judged & stamps.keys()))):
        log.warning(INEXACT, cluster)

    ledgers = plan_ledgers(manifests, reader, acks_until, leaving)
    newest = newest_captures(reader, batch, ledgers.judged + [name for name in logs.judged if name not in gone], gone)
    gate = plan_gate(reader, head, [each for each in manifests if each.kind == "history"], gone, arrived)
    first_live = _first_live(reader, snapshots, gone)
    return Plan(manifests, gone, expired, batch, cold, warm_up, ledgers, logs, newest, gate, first_live)


def tables_holding(reader: Reader, capture_ids: Collection[str]) -> list[str]:
    """Asking here is far cheaper than a Spark job that finds nothing to delete."""
    query = "SELECT 1 FROM {} WHERE capture_id IN (SELECT unnest($ids::VARCHAR[])) LIMIT 1"
    tables = [table for table, schema in schemas().items() if "capture_id" in schema.names]
    return [table for table in tables if capture_ids and reader.rows(query.format(table), {"ids": list(capture_ids)})]


def _track(capture: Row) -> str:
    return track_of(capture["cluster"] or "", capture["capture_id"])


def _first_live(reader: Reader, snapshots: Sequence[Manifest], gone: set[str]) -> dict[str, Stamp | None]:
    backfilled = {row["cluster"] for row in reader.rows(BACKFILLED)}
    if not (backfilled := backfilled | {each.cluster for each in snapshots if is_backfill(each.capture_id)}):
        return {}
    live = [(each.cluster, each.captured_at, each.capture_id) for each in snapshots if each.live]
    live += reader.result(FIRST_LIVE, {"gone": list(gone)})[1]
    return {
        cluster: min((Stamp(at, capture_id) for name, at, capture_id in live if name == cluster and at), default=None)
        for cluster in backfilled
    }


def _withdrawn_stamps(
    reader: Reader, horizon: Horizon, leaving: Sequence[Manifest]
) -> tuple[dict[str, list[Stamp]], set[str]]:
    """By cluster, the leaving snapshots that call for a replay. Then those whose facts have expired.

    An expired one is not worth a cluster's checkpoints, unless an incident speaks of it.
    """
    stamps: dict[str, list[Stamp]] = {}
    for each in leaving:
        if each.kind == "snapshot" and each.cluster and each.captured_at:
            stamps.setdefault(_track(vars(each)), []).append(Stamp(each.captured_at, each.capture_id))
    expired = {
        stamp.capture_id
        for cluster, until in horizon.facts_until.items()
        for stamp in stamps.get(cluster, ())
        if stamp.captured_at <= until
    }
    named = (
        {row["capture_id"] for row in reader.rows(NAMED_BY_INCIDENTS, {"clusters": list(stamps)})} if expired else set()
    )
    idle = expired - named
    of_weight = {cluster: [each for each in found if each.capture_id not in idle] for cluster, found in stamps.items()}
    return {cluster: found for cluster, found in of_weight.items() if found}, expired


def _warm_up(batch: Batch, cold: set[str], withdrawn: dict[str, list[Stamp]]) -> set[str]:
    """Those that followed a withdrawn capture are judged again, if one is left to compare them with."""
    first = {cluster: min(stamps) for cluster, stamps in withdrawn.items()}
    return set(batch.replayed) & {
        row["capture_id"]
        for row in batch.rounds
        if _track(row) in cold and row["captured_at"]
        if row["round"] == 1 or _track(row) not in first or row["captured_at"] < first[_track(row)].captured_at
    }
