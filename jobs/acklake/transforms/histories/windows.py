"""When the lost acks were published, which fault most likely took them, and what each power cut put at risk."""

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from acklake.transforms.histories.sets import ANYWHERE, BIT, BLOCK

# A history is cut into this many slices. Losses are one window until a slice has acks and none of them is missing.
SLICES = 1000
_BLOCK_KEY = ["run_id", "writer", "block"]
_EXPOSED = "invoked_ns <= effective_ns AND completed_ns >= exposed_from_ns"

# The likeliest explanation first. `since_ns` and `until_ns` reach to the surviving acks on either side.
_OVERLAPS = "coalesce(started_ns <= until_ns, true) AND coalesce(ended_ns >= since_ns, true)"
_DURING = "started_ns <= to_ns AND coalesce(ended_ns >= from_ns, true)"
_DAMAGE = "kind IN ('bitflip', 'truncate', 'wipe', 'file_restore')"
_CAUSES = {
    # What was not synced is always the newest, so no ack between the window and the cut may have survived.
    "the window ends at this power cut": f"kind = 'power_cut' AND effective_ns >= to_ns AND {_OVERLAPS}",
    "files were damaged after the acks": f"{_DAMAGE} AND effective_ns >= to_ns",
    "files were damaged during the window": f"{_DAMAGE} AND effective_ns >= from_ns",
    "the power was cut during the window": "kind = 'power_cut' AND started_ns <= to_ns AND effective_ns >= from_ns",
    "the power was cut within a sync interval": "to_ns BETWEEN exposed_from_ns AND effective_ns",
    "the window follows this power cut": f"kind = 'power_cut' AND {_OVERLAPS}",
    "this node was wiped during or after the window": "kind = 'leave' AND is_on_node AND effective_ns >= from_ns",
    "it was in force on this node during the window": f"is_on_node AND {_DURING}",
    "it hit this node just before or after the window": f"is_on_node AND {_OVERLAPS}",
    "it was in force during the window": _DURING,
    "it came just before or after the window": _OVERLAPS,
    "it is the first fault after the window": "started_ns >= to_ns",
}


def loss_slices(publishes: DataFrame, blocks: DataFrame, faults: DataFrame, runs: DataFrame) -> DataFrame:
    """Per node and slice, the acks that are missing. ANYWHERE has a row for every slice with an ack."""
    cuts = _power_cuts(faults).selectExpr(
        "run_id AS cut_run",
        "exposed_from_ns",
        "effective_ns",
        "lag(effective_ns) OVER (PARTITION BY run_id ORDER BY effective_ns) AS previous_ns",
    )
    # An ack that any cut exposed was exposed to the next one, so each ack matches at most once.
    next_cut = F.expr(f"run_id = cut_run AND {_EXPOSED} AND coalesce(invoked_ns > previous_ns, true)")
    sizes = runs.selectExpr("run_id", f"op_count DIV {SLICES} + 1 AS slice_ops")
    acks = _acks(publishes).join(F.broadcast(sizes), "run_id", "inner").join(F.broadcast(cuts), next_cut, "left")
    masks = blocks.where(f"node = {ANYWHERE} OR lost != 0").select(*_BLOCK_KEY, "node", "lost")
    on_nodes = acks.join(F.broadcast(masks), _BLOCK_KEY, "inner").withColumn("is_lost", F.expr("(lost & bit) != 0"))
    return (
        on_nodes.where(f"is_lost OR node = {ANYWHERE}")
        .groupBy("run_id", "node", F.expr("index DIV slice_ops AS slice"))
        .agg(
            F.expr("count_if(is_lost) AS lost"),
            F.expr("count_if(is_lost AND cut_run IS NOT NULL) AS lost_in_window"),
            F.expr("min(invoked_ns) AS from_ns"),
            F.expr("max(invoked_ns) AS to_ns"),
        )
    )


def loss_windows(slices: DataFrame, nodes: DataFrame, faults: DataFrame) -> DataFrame:
    """Each stretch of acks that a node lacks, with its likeliest cause.

    What a node did not get round to reading is no window, unless no node at all could read the stream.
    """
    in_order = "OVER (PARTITION BY run_id ORDER BY slice)"
    timeline = slices.where(f"node = {ANYWHERE}").selectExpr(
        "run_id",
        "slice",
        f"row_number() {in_order} AS place",
        f"lag(from_ns) {in_order} AS since_ns",
        f"lead(to_ns) {in_order} AS until_ns",
    )
    lossy = slices.where(f"node != {ANYWHERE}").join(timeline, ["run_id", "slice"], "inner")
    stretch = F.expr("place - row_number() OVER (PARTITION BY run_id, node ORDER BY slice)")
    windows = (
        lossy.withColumn("stretch", stretch)
        .groupBy("run_id", "node", "stretch")
        .agg(
            F.expr("sum(lost) AS lost_count"),
            F.expr("sum(lost_in_window) AS lost_in_window"),
            F.expr("min(from_ns) AS from_ns"),
            F.expr("max(to_ns) AS to_ns"),
            F.expr("min_by(since_ns, slice) AS since_ns"),
            F.expr("max_by(until_ns, slice) AS until_ns"),
        )
    )
    whole_run = "OVER (PARTITION BY run_id)"
    status = nodes.selectExpr(
        "run_id",
        "node",
        "name",
        "read_status",
        "cuts_known",
        f"bool_or(asked) {whole_run} AND bool_and(read_status = 'never_read') {whole_run} AS is_unreadable",
    )
    shown = windows.join(F.broadcast(status), ["run_id", "node"], "inner").where(
        "read_status = 'complete' OR is_unreadable OR (read_status = 'unfinished' AND until_ns IS NOT NULL)"
    )
    return _with_cause(shown, faults).selectExpr(
        "run_id AS capture_id",
        "run_id",
        "name AS node",
        "row_number() OVER (PARTITION BY run_id, node ORDER BY stretch) AS number",
        "from_ns",
        "to_ns",
        "lost_count",
        "IF(cuts_known, lost_in_window, NULL) AS lost_in_sync_window_count",
        "IF(read_status = 'complete', 'proven', 'suspected') AS certainty",
        "IF(reason IS NULL, NULL, index) AS fault_index",
        "IF(reason IS NULL, NULL, kind) AS fault_kind",
        "reason",
    )


def with_exposure(faults: DataFrame, publishes: DataFrame, blocks: DataFrame, runs: DataFrame) -> DataFrame:
    """Add to each power cut the acks of the sync interval before it, and how many of those no node has."""
    cuts = _power_cuts(faults).selectExpr("run_id", "index AS cut", "exposed_from_ns", "effective_ns")
    masks = blocks.where(f"node = {ANYWHERE}").select(*_BLOCK_KEY, "lost")
    exposed = _acks(publishes).join(F.broadcast(cuts), "run_id", "inner").where(_EXPOSED)
    counts = (
        exposed.join(F.broadcast(masks), _BLOCK_KEY, "inner")
        .groupBy("run_id", F.col("cut").alias("index"))
        .agg(F.expr("count(*) AS exposed"), F.expr("count_if((lost & bit) != 0) AS lost"))
    )
    known = runs.selectExpr("run_id", "judged AND cuts_known AS is_known")
    joined = faults.join(counts, ["run_id", "index"], "left").join(F.broadcast(known), "run_id", "inner")
    return joined.withColumns(
        {
            "exposed_count": F.expr("IF(kind = 'power_cut' AND is_known, coalesce(exposed, 0), NULL)"),
            "exposed_lost_count": F.expr("IF(kind = 'power_cut' AND is_known, coalesce(lost, 0), NULL)"),
        }
    )


def _acks(publishes: DataFrame) -> DataFrame:
    acked = publishes.where("outcome = 'acked'")
    return acked.selectExpr("run_id", "writer", BLOCK, f"{BIT} AS bit", "index", "invoked_ns", "completed_ns")


def _power_cuts(faults: DataFrame) -> DataFrame:
    return faults.where("exposed_from_ns IS NOT NULL")


def _with_cause(windows: DataFrame, faults: DataFrame) -> DataFrame:
    """Each window with the fault that ranks first, and the `reason`. Among equals, the nearest to the window's end."""
    harmful = faults.where("kind != 'file_snapshot' AND started_ns IS NOT NULL").select(
        "run_id", "index", "kind", "nodes", "started_ns", "effective_ns", "ended_ns", "exposed_from_ns"
    )
    rank = " ".join(f"WHEN {condition} THEN {place}" for place, condition in enumerate(_CAUSES.values()))
    pairs = windows.join(F.broadcast(harmful), "run_id", "left").selectExpr(
        "*", "array_contains(nodes, name) AS is_on_node", f"CASE WHEN kind IS NULL THEN NULL {rank} END AS rank"
    )
    order = "ORDER BY rank NULLS LAST, abs(effective_ns - to_ns), index"
    reasons = ", ".join(f"'{reason}'" for reason in _CAUSES)
    return pairs.selectExpr(
        "*",
        f"get(array({reasons}), rank) AS reason",
        f"row_number() OVER (PARTITION BY run_id, node, stretch {order}) AS choice",
    ).where("choice = 1")
