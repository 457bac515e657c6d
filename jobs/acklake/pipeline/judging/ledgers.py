"""Steps 2 and 3 for publishers' ledgers. `run` and `check` both come through here."""

from collections.abc import Callable, Mapping, Sequence

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from acklake.lake.raw import ACKS_FILE, Manifest
from acklake.lake.spark.frames import conform, local_frame, materialize, read_lines, table_frame
from acklake.lake.spark.transaction import of_captures
from acklake.lake.storage.base import Storage
from acklake.pipeline.judging.ledger_plan import LedgerPlan, ledger_rows
from acklake.transforms.ledgers import losses as rules
from acklake.transforms.ledgers.acks import ledger_acks

CLAIMS_DDL = """ledger_id string, cluster string, stated_account string, stream string, has_zone boolean,
    captured_at timestamp, place int, scope string, expired_until timestamp"""
BEARINGS_DDL = "ledger_id string, capture_id string, seen_at timestamp"


def ledger_facts(spark: SparkSession, storage: Storage, manifests: Sequence[Manifest]) -> dict[str, DataFrame]:
    ledgers = [manifest for manifest in manifests if manifest.kind == "ledger"]
    if not ledgers:
        return {}
    captures = local_frame(spark, (each.model_dump() for each in ledgers), "capture_id string, cluster string")
    lines = read_lines(spark, [storage.spark_path(ledger.key(ACKS_FILE)) for ledger in ledgers])
    rows = (row for ledger in ledgers for row in ledger_rows(ledger))
    return {"publish_acks": materialize(ledger_acks(lines, captures)), "ledgers": table_frame(spark, "ledgers", rows)}


def judge_ledgers(
    spark: SparkSession,
    plan: LedgerPlan,
    manifests: Sequence[Manifest],
    new: Mapping[str, DataFrame],
    stored: Callable[[str], DataFrame] | None = None,
) -> dict[str, DataFrame]:
    """The findings and incidents of the plan's ledgers. `new` has the facts of `manifests`, and `stored` the rest."""
    new_ids = {manifest.capture_id for manifest in manifests}

    def facts(table: str, capture_ids: set[str]) -> DataFrame:
        rows = new[table].where(of_captures(capture_ids & new_ids)) if table in new else table_frame(spark, table)
        if stored and (old := capture_ids - new_ids):
            return rows.unionByName(stored(table).where(of_captures(old)), allowMissingColumns=True)
        return rows

    snapshots = {stamp.capture_id for stamps in plan.snapshots.values() for stamp in stamps}
    claimed = F.col("stream").isin(sorted({row["stream"] for ledger in plan.consulted for row in ledger.streams}))
    replicas = facts("replica_sequences", snapshots).where(claimed)
    sightings = materialize(rules.stream_sightings(replicas, facts("server_states", snapshots), _bearings(spark, plan)))
    claims = materialize(rules.placed_claims(_claims(spark, plan), sightings))
    messages = materialize(rules.as_messages(facts("publish_acks", set(plan.snapshots)), claims))

    evidence = rules.acknowledged_twice(messages)
    if snapshots:
        evidence = evidence.union(rules.ended_below(messages, sightings))
    if plan.lookups:
        lookups = facts("replica_contents", plan.lookups).where("source = 'ledger'")
        evidence = evidence.union(rules.not_found(messages, lookups, sightings))
    found = materialize(rules.reported(rules.losses(evidence, claims)).where(of_captures(plan.judged)))
    return {table: conform(found, table, optional=True) for table in ("findings", "incidents")}


def _claims(spark: SparkSession, plan: LedgerPlan) -> DataFrame:
    rows = (
        row
        | {"ledger_id": ledger.capture_id, "stated_account": row["account"], "captured_at": ledger.stamp.captured_at}
        | {"place": place, "scope": ledger.cluster or ledger.capture_id}
        | {"expired_until": plan.expired_until.get(ledger.cluster or "")}
        for place, ledger in enumerate(plan.consulted)
        for row in ledger.streams
    )
    return local_frame(spark, rows, CLAIMS_DDL)


def _bearings(spark: SparkSession, plan: LedgerPlan) -> DataFrame:
    rows = (
        {"ledger_id": ledger_id, "capture_id": stamp.capture_id, "seen_at": stamp.captured_at}
        for ledger_id, stamps in plan.snapshots.items()
        for stamp in stamps
    )
    return local_frame(spark, rows, BEARINGS_DDL)
