"""The whole table of incidents, from the stored ones and those that a run has found."""

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from acklake.facts.backfill import is_backfill_sql, track_sql
from acklake.lake.raw import LEDGER_PREFIX
from acklake.lake.spark.frames import materialize
from acklake.lake.spark.transaction import of_captures
from acklake.model.logs import LOG_PREFIX
from acklake.pipeline.judging.plan import Plan

SUBJECT = ("account", "stream", "consumer", "rule")
TRACK = track_sql("opened_by")


def merged_incidents(
    stored: DataFrame, of_snapshots: DataFrame | None, of_files: list[DataFrame], plan: Plan
) -> DataFrame:
    """The rules give every incident that was open at the checkpoint or opened since. The rest stay as they are."""
    incidents = _without_outdated(_taken_back(stored) if plan.first_live else stored, plan)
    if of_snapshots is not None:
        if plan.cold:
            incidents = _without_continued(incidents.join(of_snapshots, "incident_id", "left_anti"), of_snapshots, plan)
        incidents = of_snapshots.unionByName(incidents, allowMissingColumns=True)
    for found in of_files:
        incidents = found.unionByName(incidents, allowMissingColumns=True)
    return materialize(_handed_over(incidents, plan).repartition(1))


def _handed_over(incidents: DataFrame, plan: Plan) -> DataFrame:
    """What a backfill left open ends where live captures begin, which find it again if it lasts. A loss stays open."""
    is_left_open = F.expr(f"{is_backfill_sql('opened_by')} AND ended_by IS NULL AND NOT is_loss")
    for cluster, first in plan.first_live.items():
        if first:
            ends = is_left_open & (F.col("cluster") == cluster) & (F.col("last_seen_at") <= first.captured_at)
            ending = {"ended_by": first.capture_id, "resolved_at": first.captured_at}
            incidents = incidents.withColumns(
                {name: F.when(ends, value).otherwise(F.col(name)) for name, value in ending.items()}
            )
    return incidents


def _taken_back(stored: DataFrame) -> DataFrame:
    """As they were before `_handed_over`, since the backfill may go on."""
    was_handed_over = F.expr(f"{is_backfill_sql('opened_by')} AND NOT {is_backfill_sql('ended_by')}")
    return _reopened(stored, was_handed_over)


def _reopened(incidents: DataFrame, which: Column) -> DataFrame:
    return incidents.withColumns(
        {name: F.when(which, None).otherwise(F.col(name)) for name in ("ended_by", "resolved_at")}
    )


def _without_outdated(stored: DataFrame, plan: Plan) -> DataFrame:
    again = {row["capture_id"] for row in plan.batch.rounds} | plan.leaving
    unfinished = F.col("ended_by").isNull() | F.expr(of_captures(again, "ended_by"))
    superseded = F.expr(TRACK).isin(list(plan.batch.kept.keys() - plan.cold)) & F.col("opened_at").isNotNull()
    is_of_a_file = F.col("opened_by").startswith(LEDGER_PREFIX) | F.col("opened_by").startswith(LOG_PREFIX)
    kept = stored.where(~(superseded & unfinished) | is_of_a_file)
    made_again = {
        *plan.ledgers.judged,
        *plan.logs.judged,
        *(plan.rejudged if plan.cold else ()),
        *(plan.leaving - plan.expired),
    }
    kept = kept.where(f"NOT ({of_captures(made_again, 'opened_by')})")
    if not plan.leaving:
        return kept
    # What an expired capture opened cannot be found again, so it stands if another capture showed it too.
    kept = kept.where(f"NOT ({of_captures(plan.expired, 'opened_by')} AND {of_captures(plan.leaving, 'shown_by')})")
    return _reopened(kept, F.expr(of_captures(plan.leaving - plan.expired, "ended_by")))


def _without_continued(kept: DataFrame, found: DataFrame, plan: Plan) -> DataFrame:
    """Rules that start cold open a lasting condition anew, and would never end the old incident."""
    heirs = found.where(F.expr(TRACK).isin(list(plan.cold))).select(
        F.expr(TRACK).alias("its_track"), *(F.col(name).alias(f"its_{name}") for name in SUBJECT)
    )
    same = " AND ".join([f"{TRACK} = its_track", *(f"{name} <=> its_{name}" for name in SUBJECT)])
    return kept.join(
        heirs, F.expr(f"{same} AND ended_by IS NULL AND opened_at IS NOT NULL AND NOT is_loss"), "left_anti"
    )
