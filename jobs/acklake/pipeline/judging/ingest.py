"""New captures into every table: one JVM, one transaction."""

import logging
from collections.abc import Mapping, Sequence
from functools import partial

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from acklake.lake.head import Checkpoint, Head
from acklake.lake.lease import Lease
from acklake.lake.raw import LEDGER_PREFIX, Manifest, inbox
from acklake.lake.reader import Reader
from acklake.lake.schemas import schemas
from acklake.lake.spark.checkpoints import STATE_FORMAT, delete_unused, save_states, thinned
from acklake.lake.spark.frames import settle, table_frame
from acklake.lake.spark.session import spark_errors, start_spark
from acklake.lake.spark.transaction import EVERYTHING, Change, Transaction, of_captures
from acklake.lake.storage.base import Storage
from acklake.pipeline.judging import latest
from acklake.pipeline.judging.batch import Batch, plan_batch
from acklake.pipeline.judging.ledger_plan import admit_ledger, expiry_of_acks, plan_ledgers
from acklake.pipeline.judging.ledgers import judge_ledgers, ledger_facts
from acklake.pipeline.judging.replay import Horizon
from acklake.pipeline.judging.rows import bookkeeping_tables, input_bytes, union_tables
from acklake.pipeline.judging.snapshots import Judgement, judge_snapshots
from acklake.quality.evidence import BROKEN_CONTRACTS, Evidence, preload_validator, run_suites
from acklake.quality.suites import Check, digest
from acklake.settings import Settings
from acklake.transforms.histories.tables import history_tables

log = logging.getLogger(__name__)


def ingest(
    settings: Settings,
    storage: Storage,
    lease: Lease,
    head: Head,
    manifests: Sequence[Manifest],
    checks: list[Check],
    *,
    from_scratch: bool = False,
) -> list[Manifest]:
    """Add the captures, or with `from_scratch` make them the whole content of every table but `validations`.

    Returns them as they were taken, with those that came too late as rejects.
    """
    past = Head() if from_scratch else head
    reader = Reader.of_lake(storage, past)
    horizon = Horizon({}, {}) if from_scratch else Horizon.of_lake(storage, head)
    acks_until = expiry_of_acks(reader, horizon.facts_until)
    manifests = [admit_ledger(horizon.admit(manifest), acks_until) for manifest in manifests]
    snapshots = [manifest for manifest in manifests if manifest.kind == "snapshot"]
    histories = [manifest for manifest in manifests if manifest.kind == "history"]
    batch = plan_batch(snapshots, horizon.checkpoints, partial(horizon.judged_since, reader))
    replayed = set(batch.replayed)
    warm_up = {row["capture_id"] for row in batch.rounds if row["cluster"] in horizon.forgotten} & replayed
    ledgers = plan_ledgers(manifests, reader, acks_until)

    log.info("Starting Spark")
    preload_validator()
    spark = start_spark(settings, storage, input_bytes=max(input_bytes(manifests), ledgers.input_bytes))
    with spark_errors():
        lake = Transaction(spark, storage, lease, head, rebuilding=from_scratch)

        def stored(table: str) -> DataFrame:
            return table_frame(spark, table) if from_scratch else lake.read(table)

        parts = [bookkeeping_tables(spark, manifests)]
        checkpoints = dict(past.checkpoints)
        incidents = None
        if snapshots:
            log.info("Judging snapshots: %s (%s of them again)", len(batch.rounds), len(batch.replayed))
            result = judge_snapshots(spark, storage, snapshots, batch, settings, stored)
            derived = dict(result.tables)
            incidents = _all_incidents(stored("incidents"), derived.pop("incidents"), batch, horizon.forgotten)
            if warm_up:
                derived = {table: rows.where(f"NOT {of_captures(warm_up)}") for table, rows in derived.items()}
            parts += [result.facts, derived]
            checkpoints |= _checkpoint(lake, batch, result)
        if histories:
            log.info("Judging fault-test runs: %s", len(histories))
            parts.append(history_tables(spark, storage, histories))
        parts.append(ledger_facts(spark, storage, manifests))
        if ledgers.judged:
            log.info("Judging ledgers: %s (%s of them again)", len(ledgers.judged), len(ledgers.judged_before))
            found = judge_ledgers(spark, ledgers, manifests, union_tables(parts), stored)
            others = stored("incidents") if incidents is None else incidents
            incidents = _with_ledgers(others, found.pop("incidents"), ledgers.judged)
            parts.append(found)
        new = union_tables(parts)

        log.info("Writing the tables")
        changes = _changes(spark, new, replayed - warm_up, ledgers.judged_before, from_scratch=from_scratch)
        if incidents is not None:
            changes["incidents"] = Change(incidents, EVERYTHING)
        captures = changes.pop("captures", None)
        lake.write(changes)

        log.info("Running the suites")
        added = latest.among_rebuilt(histories, {*head.latest_runs, *inbox(storage)}) if from_scratch else histories
        latest_runs = latest.latest_runs(reader, past.latest_runs, added)
        evidence = Evidence(
            new=new,
            stored=lambda table: _after(stored(table), changes.get(table)),
            newest=latest.newest_captures(reader, batch, ledgers.judged),
            runs=latest_runs if past.suites != digest(checks) else [manifest.capture_id for manifest in added],
            broken=reader.rows(BROKEN_CONTRACTS),
        )
        validations = table_frame(spark, "validations", run_suites(checks, evidence, lake.id))
        lake.write({"validations": Change(validations)})
        lake.create_missing_tables(but=["captures"] if captures else [])
        # Last, so that whoever reads the Delta tables directly can take it as the list of whole captures.
        lake.write({"captures": captures} if captures else {})
        lake.compact_now_and_then()
        lake.commit(checkpoints=checkpoints, suites=digest(checks), latest_runs=latest_runs)
    delete_unused(storage, head.checkpoints, checkpoints)
    return manifests


def _all_incidents(stored: DataFrame, updated: DataFrame, batch: Batch, forgotten: set[str]) -> DataFrame:
    """The rules give every incident that was open at the checkpoint or opened since. The rest stay as they are."""
    judged = [row["capture_id"] for row in batch.rounds]
    unfinished = F.col("ended_by").isNull() | F.col("ended_by").isin(judged)
    superseded = F.col("cluster").isin(list(batch.kept.keys() - forgotten)) & F.col("opened_at").isNotNull()
    kept = stored.where(~(superseded & unfinished) | F.col("opened_by").startswith(LEDGER_PREFIX))
    if forgotten:
        kept = kept.join(updated, "incident_id", "left_anti")
    return settle(updated.unionByName(kept, allowMissingColumns=True).repartition(1))


def _with_ledgers(others: DataFrame, found: DataFrame, judged: list[str]) -> DataFrame:
    kept = others.where(f"NOT {of_captures(judged, 'opened_by')}")
    return settle(found.unionByName(kept, allowMissingColumns=True).repartition(1))


def _checkpoint(lake: Transaction, batch: Batch, judgement: Judgement) -> dict[str, list[Checkpoint]]:
    checkpoints = batch.checkpoints(lake.id, STATE_FORMAT)
    if checkpoints != batch.kept:
        save_states(lake.storage, lake.id, judgement.cluster_states, judgement.stream_states)
    return {cluster: thinned(points) for cluster, points in checkpoints.items()}


def _changes(
    spark: SparkSession, new: Mapping[str, DataFrame], replayed: set[str], rejudged: set[str], *, from_scratch: bool
) -> dict[str, Change]:
    if from_scratch:
        tables = schemas().keys() - {"validations"}
        return {
            table: Change(new[table] if table in new else table_frame(spark, table), EVERYTHING) for table in tables
        }
    outdated = {"findings": replayed | rejudged, "stream_health": replayed}
    replacing = {table: of_captures(sorted(capture_ids)) for table, capture_ids in outdated.items() if capture_ids}
    return {table: Change(rows, replacing.get(table)) for table, rows in new.items()}


def _after(before: DataFrame, change: Change | None) -> DataFrame:
    if change is None:
        return before
    if change.replacing == EVERYTHING:
        return change.rows
    return change.rows.unionByName(before.where(f"NOT ({change.replacing or 'false'})"), allowMissingColumns=True)
