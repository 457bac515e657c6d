"""New captures into every table: one JVM, one transaction."""

import logging
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from pyspark.sql import DataFrame, SparkSession

from acklake.lake.head import Checkpoint, Head
from acklake.lake.lease import Lease
from acklake.lake.raw import Manifest, inbox
from acklake.lake.reader import Reader, Row
from acklake.lake.schemas import schemas
from acklake.lake.spark.checkpoints import STATE_FORMAT, delete_unused, save_states, thinned
from acklake.lake.spark.frames import materialize, table_frame
from acklake.lake.spark.session import spark_errors, start_spark
from acklake.lake.spark.staged import stage_rows
from acklake.lake.spark.transaction import EVERYTHING, Change, Transaction, of_captures
from acklake.lake.storage.base import Storage
from acklake.pipeline.judging.batch import Batch
from acklake.pipeline.judging.bookkeeping import bookkeeping_rows
from acklake.pipeline.judging.in_process import as_tables
from acklake.pipeline.judging.incidents import merged_incidents
from acklake.pipeline.judging.latest import breaches_left, void_validations
from acklake.pipeline.judging.ledgers import judge_ledgers, ledger_facts
from acklake.pipeline.judging.logs import plan_logs
from acklake.pipeline.judging.plan import Plan, plan_ingest, tables_holding
from acklake.pipeline.judging.replay import Horizon
from acklake.pipeline.judging.rows import bookkeeping_tables, input_bytes, union_tables
from acklake.pipeline.judging.snapshots import Judgement, judge_snapshots
from acklake.pipeline.withdrawal.work import Work
from acklake.quality.evidence import BROKEN_CONTRACTS, Evidence, preload_validator, run_suites
from acklake.quality.rows import is_known_empty
from acklake.quality.suites import Expectation, digest
from acklake.settings import Settings
from acklake.transforms.histories.tables import Histories, judge_histories

log = logging.getLogger(__name__)

QUOTING = ("clusters", "streams", "error", "result")  # the columns of `validations` that may quote a capture


def ingest(
    settings: Settings,
    storage: Storage,
    lease: Lease,
    head: Head,
    work: Work,
    expectations: list[Expectation],
    *,
    from_scratch: bool = False,
) -> list[Manifest]:
    """Add and take out captures. With `from_scratch` those added are all that any table but `validations` holds.

    Returns the added ones as they were taken, with those that came too late as rejects.
    """
    past = Head() if from_scratch else head
    reader = Reader.of_lake(storage, past)
    horizon = Horizon({}, {}) if from_scratch else Horizon.of_lake(storage, head)
    logs = plan_logs(storage, reader, work.entering, work.leaving)
    arrived = set(inbox(storage)) if from_scratch else None
    plan = plan_ingest(reader, horizon, head, work.entering, work.leaving, arrived, logs)

    log.info("Starting Spark")
    preload_validator()
    spark = start_spark(settings, storage, input_bytes=max(input_bytes(plan.manifests), plan.ledgers.input_bytes))
    # Much of a small job is one thread loading classes or planning, so what does not depend on it goes beside it.
    with spark_errors(), ThreadPoolExecutor(1) as beside:
        lake = Transaction(spark, storage, lease, head, rebuilding=from_scratch)

        def stored(table: str) -> DataFrame:
            rows = table_frame(spark, table) if from_scratch else lake.read(table)
            return (
                rows.where(f"NOT {of_captures(plan.leaving)}")
                if plan.leaving and "capture_id" in rows.columns
                else rows
            )

        has_changes = plan.batch.rounds or plan.ledgers.judged or plan.logs.judged or plan.leaving
        earlier = beside.submit(lambda: materialize(stored("incidents"))) if has_changes else None
        new, of_snapshots, of_files, of_batch = _judge(lake, plan, settings, stored)
        histories = Histories()
        if runs := plan.of_kind("history"):
            log.info("Judging fault-test runs: %s", len(runs))
            histories = judge_histories(spark, storage, runs)
        incidents = merged_incidents(earlier.result(), of_snapshots, of_files, plan) if earlier else None
        checkpoints = {cluster: points for cluster, points in (past.checkpoints | of_batch).items() if points}

        log.info("Writing the tables")
        held = dict.fromkeys(tables_holding(reader, plan.leaving), of_captures(plan.leaving))
        # First, so that it never lists a capture whose rows are gone.
        lake.delete({"captures": held.pop("captures")} if held else {})
        lake.delete(held)
        changes = _changes(spark, new, plan, from_scratch=from_scratch)
        if incidents is not None:
            changes["incidents"] = Change(incidents, EVERYTHING)
        captures = changes.pop("captures", None)
        staged = {
            table: replace(changes.get(table, Change(None)), files=each) for table, each in histories.files.items()
        }
        writing = beside.submit(lake.write, changes | staged)

        log.info("Running the suites")
        evidence = Evidence(
            new=union_tables([new, histories.tables]),
            stored=lambda table: _after(_after(stored(table), changes.get(table)), Change(histories.tables.get(table))),
            newest=plan.newest,
            runs=plan.gate.runs if past.suites != digest(expectations) else plan.gate.changed,
            broken=breaches_left(reader.rows(BROKEN_CONTRACTS), work.leaving),
            spark=lambda: spark,
        )
        results = run_suites(expectations, evidence, lake.id)
        writing.result()
        void = void_validations(results, plan.gate, None if from_scratch else reader, has_shrunk=bool(plan.leaving))
        lake.write({"validations": _validations(lake, results, void, is_erasing=work.is_erasing)})
        lake.create_missing_tables(but=["captures"] if captures else [])
        if captures:  # last, so that whoever reads the Delta tables directly can take it as the list of whole captures
            listed = bookkeeping_rows(plan.manifests).get("captures", [])
            lake.write({"captures": Change(None, captures.replacing, stage_rows(storage, "captures", listed))})
        lake.compact_now_and_then()
        gate = {"latest_runs": plan.gate.runs, "run_arrivals": plan.gate.arrivals}
        lake.commit(checkpoints=checkpoints, suites=digest(expectations), **gate)
    delete_unused(storage, head.checkpoints, checkpoints)
    return plan.manifests


def _judge(
    lake: Transaction, plan: Plan, settings: Settings, stored: Callable[[str], DataFrame]
) -> tuple[dict[str, DataFrame], DataFrame | None, list[DataFrame], dict[str, list[Checkpoint]]]:
    """The new rows, the incidents of snapshots and those of files, and the checkpoints of the batch's clusters."""
    spark, storage, batch, ledgers = lake.spark, lake.storage, plan.batch, plan.ledgers
    parts = [bookkeeping_tables(spark, plan.manifests)]
    checkpoints = batch.kept
    of_snapshots = None
    of_files = []
    if batch.rounds:
        log.info("Judging snapshots: %s (%s of them again)", len(batch.rounds), len(batch.replayed))
        result = judge_snapshots(spark, storage, plan.of_kind("snapshot"), batch, settings, stored)
        derived = dict(result.tables)
        of_snapshots = derived.pop("incidents")
        if plan.warm_up:
            derived = {table: rows.where(f"NOT {of_captures(plan.warm_up)}") for table, rows in derived.items()}
        parts += [result.facts if plan.of_kind("snapshot") else {}, derived]
        checkpoints = _checkpoint(lake, batch, result)
    parts.append(ledger_facts(spark, storage, plan.manifests))
    if ledgers.judged:
        log.info("Judging ledgers: %s (%s of them again)", len(ledgers.judged), len(ledgers.judged_before))
        found = judge_ledgers(spark, ledgers, plan.manifests, union_tables(parts), stored)
        of_files.append(found.pop("incidents"))
        parts.append(found)
    if plan.logs.judged:
        log.info("Judging logs: %s (%s of them again)", len(plan.logs.judged), len(plan.logs.judged_before))
        rows = as_tables(plan.logs.rows())
        found = {
            table: spark.createDataFrame(rows[table], schemas()[table].ddl).coalesce(1)
            if table in rows
            else table_frame(spark, table)
            for table in ("server_events", "findings", "incidents")
        }
        of_files.append(found.pop("incidents"))
        parts.append(found)
    return union_tables(parts), of_snapshots, of_files, checkpoints


def _checkpoint(lake: Transaction, batch: Batch, judgement: Judgement) -> dict[str, list[Checkpoint]]:
    checkpoints = batch.checkpoints(lake.id, STATE_FORMAT)
    if checkpoints != batch.kept:
        save_states(lake.storage, lake.id, judgement.cluster_states, judgement.stream_states)
    return {cluster: thinned(points) for cluster, points in checkpoints.items()}


def _changes(spark: SparkSession, new: Mapping[str, DataFrame], plan: Plan, *, from_scratch: bool) -> dict[str, Change]:
    if from_scratch:
        tables = schemas().keys() - {"validations"}
        return {
            table: Change(new[table] if table in new else table_frame(spark, table), EVERYTHING) for table in tables
        }
    logs = plan.logs.judged_before
    findings = plan.rejudged | plan.ledgers.judged_before | logs
    outdated = {"findings": findings, "stream_health": plan.rejudged, "server_events": logs}
    replacing = {table: of_captures(sorted(capture_ids)) for table, capture_ids in outdated.items() if capture_ids}
    return {
        table: Change(rows, replacing.get(table))
        for table, rows in new.items()
        if table in replacing or not is_known_empty(rows)
    }


def _validations(lake: Transaction, results: list[Row], void: str | None, *, is_erasing: bool) -> Change:
    if not is_erasing:
        return Change(None, void, stage_rows(lake.storage, "validations", results))
    fresh = Change(table_frame(lake.spark, "validations", results), void)
    return Change(_after(lake.read("validations").drop(*QUOTING), fresh), EVERYTHING)


def _after(before: DataFrame, change: Change | None) -> DataFrame:
    if change is None or change.rows is None:
        return before
    if change.replacing == EVERYTHING:
        return change.rows
    return change.rows.unionByName(before.where(f"NOT ({change.replacing or 'false'})"), allowMissingColumns=True)
