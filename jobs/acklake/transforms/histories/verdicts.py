"""Jepsen's counts for each run and node, and what its checker does not tell: who finished reading, and who differs."""

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from acklake.transforms.histories.sets import ANYWHERE, every_node

LOST_MASKS = {
    "lost_count": "lost",
    "lost_prefix_count": "prefix",
    "lost_middle_count": "lost & ~prefix & ~postfix",
    "lost_postfix_count": "postfix",
}
MASKS = LOST_MASKS | {
    "attempt_count": "attempted",
    "acknowledged_count": "acked",
    "read_count": "held",
    "ok_count": "attempted & held",
    "unexpected_count": "held & ~attempted",
    "recovered_count": "attempted & held & ~acked",
}
SYNC_COUNTS = ("lost_in_sync_window_count", "lost_outside_sync_window_count")


def node_counts(blocks: DataFrame, readers: DataFrame, runs: DataFrame) -> DataFrame:
    """Each node's counts and `read_status`. The row for ANYWHERE has the run's counts.

    A node's reading is complete when it reached every writer's last ack, or when the stream had no more to give:
    to all its readers, or to one that got as much as they all did together.
    """
    counts = blocks.groupBy("run_id", "node").agg(
        *(F.expr(f"sum(bit_count({mask})) AS {name}") for name, mask in MASKS.items())
    )
    threads = readers.groupBy("run_id", "node", "reader").agg(
        F.expr("sum(fetched) AS fetched"),
        F.expr("max(last_answer) <=> max(IF(writer IS NULL, last_answer, NULL)) AS ran_dry"),
        F.expr("max(last_answer) IS NOT NULL AS answered"),
    )
    reading = threads.groupBy("run_id", "node").agg(
        F.expr("true AS asked"),
        F.expr("bool_or(answered) AS answered"),
        F.expr("bool_and(ran_dry) AS all_ran_dry"),
        F.expr("max(IF(ran_dry AND answered, fetched, NULL)) AS most_before_dry"),
    )
    nodes = every_node(runs).join(counts, ["run_id", "node"], "left").join(reading, ["run_id", "node"], "left")
    return nodes.selectExpr(
        "run_id",
        "node",
        "name",
        *(f"coalesce({name}, 0) AS {name}" for name in MASKS),
        "asked IS NOT NULL AS asked",
        f"""CASE WHEN node = {ANYWHERE} THEN NULL
                 WHEN answered IS NOT TRUE THEN 'never_read'
                 WHEN lost_postfix_count = 0 OR all_ran_dry OR most_before_dry >= read_count THEN 'complete'
                 ELSE 'unfinished' END AS read_status""",
    )


def node_verdicts(nodes: DataFrame, blocks: DataFrame, slices: DataFrame, runs: DataFrame) -> DataFrame:
    """`node_counts` with divergence, the fsync question and the comparison with `results.edn`."""
    # A node that did not finish proves nothing by what it lacks, but what it returned does exist.
    complete = nodes.where(f"read_status = 'complete' OR node = {ANYWHERE}").select("run_id", "node")
    compared = blocks.where("acked != 0").join(F.broadcast(complete), ["run_id", "node"], "inner")
    by_block = compared.groupBy("run_id", "writer", "block").agg(
        F.expr("bit_count(bit_or(lost)) AS on_some"), F.expr("bit_count(bit_and(lost)) AS on_all")
    )
    missing = by_block.groupBy("run_id").agg(F.expr("sum(on_some) AS on_some"), F.expr("sum(on_all) AS on_all"))
    exposed = slices.groupBy("run_id", "node").agg(F.expr("sum(lost_in_window) AS lost_in_window"))
    joined = (
        nodes.join(missing, "run_id", "left")
        .join(exposed, ["run_id", "node"], "left")
        .join(F.broadcast(runs.select("run_id", "results", "cuts_known")), "run_id", "inner")
    )
    differences = ", ".join(
        f"IF({name} != {theirs}, concat_ws(' ', name, '{name} is', {name}, 'but', {theirs}, 'in results.edn'), NULL)"
        for name in MASKS
        for theirs in [f"results[coalesce(name, '')]['{name}']"]
    )
    return joined.selectExpr(
        *nodes.columns,
        f"""CASE WHEN node = {ANYWHERE} THEN coalesce(on_some - on_all, 0)
                 WHEN read_status = 'complete' THEN lost_count - coalesce(on_all, 0) END AS diverged_count""",
        "cuts_known",
        f"""IF(cuts_known AND (node = {ANYWHERE} OR read_status = 'complete'), coalesce(lost_in_window, 0), NULL)
            AS lost_in_sync_window_count""",
        "lost_count - lost_in_sync_window_count AS lost_outside_sync_window_count",
        f"array_compact(array({differences})) AS disagreements",
    )


def run_verdicts(nodes: DataFrame, runs: DataFrame) -> DataFrame:
    """One row per judged run, from its `node_verdicts`. Valid as Jepsen defines it, provided that every op was read."""

    def names(condition: str) -> str:
        return f"sort_array(collect_list(IF({condition}, name, NULL)))"

    overall = (*MASKS, *SYNC_COUNTS, "diverged_count")
    gathered = nodes.groupBy("run_id").agg(
        *(F.expr(f"max(IF(node = {ANYWHERE}, {name}, NULL)) AS {name}") for name in overall),
        F.expr("max(lost_count) = 0 AS none_missing"),
        F.expr("bool_or(asked) AS asked"),
        F.expr(names("read_status = 'complete'") + " AS complete_nodes"),
        F.expr(names("read_status = 'unfinished'") + " AS unfinished_nodes"),
        F.expr(names("read_status = 'never_read'") + " AS never_read_nodes"),
        F.expr(names("diverged_count > 0") + " AS diverged_nodes"),
        F.expr("sort_array(flatten(collect_list(disagreements))) AS count_disagreements"),
    )
    said = "IF(results_valid IN ('true', 'false'), results_valid, NULL)"
    return gathered.join(F.broadcast(runs), "run_id", "inner").selectExpr(
        "*",
        "none_missing AND unexpected_count = 0 AND reject_count = 0 AS valid",
        f"""CASE WHEN results_valid IS NULL OR results_valid = 'unreadable' THEN NULL
                 WHEN {said} != string(valid)
                 THEN array_prepend(count_disagreements, concat('valid is ', valid, ' but ', {said}, ' in results.edn'))
                 ELSE count_disagreements END AS disagreements""",
    )
