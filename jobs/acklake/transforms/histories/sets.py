"""Sets of messages as bit masks, so that ten million reads become a hundred thousand rows before any join.

A *block* is 60 consecutive counters of one writer: few enough that no arithmetic on a mask overflows.
`node` is a place in the run's `nodes`, or ANYWHERE for what all nodes hold between them.
"""

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

WIDTH = 60
ANYWHERE = -1
BLOCK = f"counter DIV {WIDTH} AS block"
BIT = f"shiftleft(1L, CAST(counter % {WIDTH} AS int))"


def reader_blocks(reads: DataFrame) -> DataFrame:
    """What each reader `held` of each block. Its fetches without a message are the row with no writer."""
    return reads.groupBy("run_id", "node", "reader", "writer", F.expr(BLOCK)).agg(
        F.expr(f"bit_or({BIT}) AS held"),
        F.expr("count(writer) AS fetched"),
        F.expr("max(IF(answered, index, NULL)) AS last_answer"),
    )


def node_blocks(publishes: DataFrame, readers: DataFrame, runs: DataFrame) -> DataFrame:
    """Per node and block, the masks `attempted`, `acked`, `held` and `lost`, and of the lost, `prefix` and `postfix`.

    As in Jepsen's checker, the prefix lies below the lowest counter read from that writer, and the postfix above the
    highest. Where nothing of a writer was read, all is postfix.
    """
    sent = publishes.groupBy("run_id", "writer", F.expr(BLOCK)).agg(
        F.expr(f"bit_or(IF(attempts > 0, {BIT}, 0L)) AS attempted"),
        F.expr(f"bit_or(IF(outcome = 'acked', {BIT}, 0L)) AS acked"),
    )
    key = ("run_id", "writer", "block")
    owed = sent.join(F.broadcast(every_node(runs)), "run_id", "inner").selectExpr(
        *key, "node", "attempted", "acked", "0L AS held"
    )
    seen = readers.where("writer IS NOT NULL").selectExpr(
        *key, f"explode(array(node, {ANYWHERE})) AS node", "0L AS attempted", "0L AS acked", "held"
    )
    # One shuffle serves both the grouping and the window.
    masks = owed.unionByName(seen).repartition("run_id", "writer").groupBy(*key, "node")
    blocks = masks.agg(*(F.bit_or(mask).alias(mask) for mask in ("attempted", "acked", "held")))
    start, writer = f"block * {WIDTH}", "OVER (PARTITION BY run_id, writer, node)"
    bounded = blocks.selectExpr(
        "*",
        "acked & ~held AS lost",
        f"min(IF(held = 0, NULL, {start} + bit_count(held ^ (held - 1)) - 1)) {writer} - {start} AS lowest",
        f"max(IF(held = 0, NULL, {start} + length(bin(held)) - 1)) {writer} - {start} AS highest",
    )
    return bounded.selectExpr(
        *blocks.columns, "lost", f"lost & {_below('lowest')} AS prefix", f"lost & ~{_below('highest')} AS postfix"
    )


def every_node(runs: DataFrame) -> DataFrame:
    """Each `node` of each judged run with its `name`, and ANYWHERE, which has none."""
    nodes = runs.where("judged").selectExpr("run_id", "posexplode(array_prepend(nodes, NULL)) AS (place, name)")
    return nodes.selectExpr("run_id", "place - 1 AS node", "name")


def held_ranges(blocks: DataFrame, runs: DataFrame) -> DataFrame:
    """The rows of `replica_contents`: each unbroken range of a writer's counters that a node's readers got."""
    in_order = "OVER (PARTITION BY run_id, writer, node ORDER BY block)"
    carried_in = f"IF(lag(block) {in_order} = block - 1, shiftright(lag(held) {in_order}, {WIDTH - 1}), 0L)"
    carried_out = f"IF(lead(block) {in_order} = block + 1, shiftleft(lead(held) {in_order} & 1, {WIDTH - 1}), 0L)"
    key = ("run_id", "writer", "node")
    edges = blocks.where(f"node != {ANYWHERE} AND held != 0").selectExpr(
        *key,
        "block",
        f"held & ~(shiftleft(held, 1) | {carried_in}) AS firsts",
        f"held & ~(shiftright(held, 1) | {carried_out}) AS lasts",
    )
    bits = edges.where("(firsts | lasts) != 0").selectExpr("*", f"explode(sequence(0, {WIDTH - 1})) AS bit")
    counter = f"block * {WIDTH} + bit"
    next_edge = f"lead({counter}) OVER (PARTITION BY run_id, writer, node ORDER BY block, bit)"
    ends = bits.where("getbit(firsts | lasts, bit) = 1").selectExpr(
        *key,
        "getbit(firsts, bit) = 1 AS is_first",
        f"{counter} AS from_counter",
        f"IF(getbit(lasts, bit) = 1, {counter}, {next_edge}) AS to_counter",
    )
    return on_servers(ends.where("is_first"), runs).withColumn("messages", F.expr("to_counter - from_counter + 1"))


def on_servers(rows: DataFrame, runs: DataFrame) -> DataFrame:
    """Add the name of each row's `node` as `server`."""
    named = rows.join(F.broadcast(runs.select("run_id", "nodes")), "run_id", "inner")
    return named.withColumn("server", F.expr("get(nodes, node)"))


def _below(position: str) -> str:
    """The mask of a block's bits below a position, which may lie outside the block. None are below null."""
    return f"(shiftleft(1L, CAST(least(greatest(coalesce({position}, 0), 0), {WIDTH}) AS int)) - 1)"
