"""Exposure: what is acknowledged and perhaps not yet on disk."""

from collections.abc import Sequence
from fnmatch import translate

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from acklake.rules.finding import Sight, report, say, say_first
from acklake.rules.servers import ROUND
from acklake.settings import Budget
from acklake.text.quantities import release

# The bound looks this many captures back for one that is a window old.
TRAIL_LENGTH = 64
WORST_STREAMS = 3
# Before 2.10 a server syncs every minute and reports no setting. Until 2.10.23 Raft logs ignored the settings.
REPLICA_WINDOW = f"""CAST(CASE
    WHEN storage = 'memory' OR product != 'jetstream' THEN NULL
    WHEN release < {release("2.10.0")} OR (sync_interval_s IS NULL AND NOT sync_always AND release IS NULL) THEN 60
    WHEN release < {release("2.10.23")} AND num_replicas > 1 THEN greatest(300, IF(sync_always, 0, sync_interval_s))
    WHEN sync_always AND persist_mode IS DISTINCT FROM 'async' THEN 0
    ELSE sync_interval_s
END AS double)"""


def stream_health(streams: DataFrame, budgets: Sequence[Budget]) -> DataFrame:
    """The measures of each stream in each capture."""
    old_enough = "step.at <= captured_at - make_dt_interval(0, 0, 0, fsync_window_s)"
    measured = streams.where("listed").selectExpr(
        "*",
        "captured_at AS observed_at",
        "to_date(captured_at) AS day",
        "size(hosts) AS replicas_expected",
        "size(holders) AS replicas_seen",
        f"sight >= {Sight.COMPARED} AS compared",
        "tip.last_seq",
        "IF(tip.messages > tip.last_seq, NULL, tip.messages) AS messages",
        "filter(trail, step -> step.last_seq IS NOT NULL) AS steps",
        "try_element_at(steps, -2) AS step_before",
        f"array_max(filter(steps, step -> {old_enough})) AS synced",
    )
    rate = "try_divide(last_seq - step_before.last_seq, double(captured_at) - double(step_before.at))"
    went_back = "exists(steps, step -> step.at >= synced.at AND step.last_seq NOT BETWEEN synced.last_seq AND last_seq)"
    measured = measured.selectExpr(
        "*",
        f"IF(last_seq >= step_before.last_seq, {rate}, NULL) AS write_rate",
        """CASE
            WHEN storage = 'memory' THEN messages
            WHEN fsync_window_s = 0 THEN 0
            ELSE try_cast(round(write_rate * fsync_window_s) AS bigint)
        END AS messages_at_risk_estimate""",
        f"""CASE
            WHEN fsync_window_s = 0 THEN 0
            WHEN fsync_window_s IS NULL AND storage IS DISTINCT FROM 'memory' THEN NULL
            WHEN synced IS NULL OR {went_back} THEN messages
            ELSE last_seq - synced.last_seq
        END AS messages_at_risk_bound""",
    )
    return measured.select("*", _first_budget(budgets).alias("budget")).selectExpr(
        "*", "budget.max_messages AS budget_messages", "budget.max_window_s AS budget_window_s"
    )


def _first_budget(budgets: Sequence[Budget]) -> Column:
    chosen = F.lit(None).cast("struct<max_messages: bigint, max_window_s: double>")
    for budget in reversed(budgets):
        matches = _like("cluster", budget.cluster) & _like("account", budget.account) & _like("stream", budget.stream)
        limits = F.struct(
            F.lit(budget.max_messages).cast("bigint").alias("max_messages"),
            F.lit(budget.max_window_s).cast("double").alias("max_window_s"),
        )
        chosen = F.when(matches, limits).otherwise(chosen)
    return chosen


def _like(column: str, pattern: str) -> Column:
    return F.col(column).rlike("^" + translate(pattern))


def over_budget(health: DataFrame) -> DataFrame:
    """A stream has more at risk than its budget allows.

    With no capture a window old, the bound is the whole stream. That would break any budget on the first day, so
    the estimate stands in until there is one.
    """
    rows = health.selectExpr(
        "*",
        "least(messages_at_risk_bound, IF(synced IS NULL, coalesce(messages_at_risk_estimate, 0), NULL)) AS at_risk",
        "at_risk > budget_messages AS too_many",
    )
    too_long = "fsync_window_s > budget_window_s OR (storage = 'memory' AND budget_window_s IS NOT NULL)"
    return report(
        rows.where(f"too_many OR {too_long}"),
        "fsync_exposure",
        severity="'critical'",
        messages="at_risk",
        summary=say_first(
            {
                "too_many": (
                    "A power cut could cost {stream} {at_risk:n} acknowledged messages, and its budget is "
                    "{budget_messages:n}."
                ),
                "storage = 'memory'": "{stream} is in memory and never synced, and its budget is {budget_window_s:s}.",
                "true": (
                    "{stream} can hold acknowledged messages off the disk for {fsync_window_s:s}, and its budget is "
                    "{budget_window_s:s}."
                ),
            }
        ),
    )


def fsync_exposure(health: DataFrame) -> DataFrame:
    """Once per cluster, because the default applies to nearly every stream: those with a window and no budget."""
    worst = f"struct(-messages_at_risk_bound AS rank, {say('{account}/{stream} {messages_at_risk_bound:n}')} AS text)"
    rows = (
        health.where("budget IS NULL AND (fsync_window_s > 0 OR storage = 'memory')")
        .groupBy(*ROUND)
        .agg(
            F.expr("count(*) AS streams"),
            F.expr("max(fsync_window_s) AS window_s"),
            F.expr("try_sum(messages_at_risk_bound) AS at_risk"),
            F.expr(f"array_join(slice(array_sort(collect_list({worst})).text, 1, {WORST_STREAMS}), ', ') AS worst"),
        )
        .selectExpr("*", "IF(streams = 1, '1 stream', concat(format_number(streams, 0), ' streams')) AS extent")
    )
    cost = "A power cut could cost up to {at_risk:n} acknowledged messages in {extent}"
    return report(
        rows,
        "fsync_exposure",
        account="NULL",
        stream="NULL",
        severity="IF(window_s IS NULL, 'info', 'warning')",
        messages="at_risk",
        summary=say_first(
            {
                "at_risk = 0 AND window_s IS NOT NULL": "No message is at risk now, but in {extent} writes stay off "
                "the disk for up to {window_s:s}.",
                "window_s IS NULL": cost + " kept in memory (most: {worst}).",
                "true": cost + ", since writes stay off the disk for up to {window_s:s} (most: {worst}).",
            }
        ),
    )
