"""The files of each history as ops, publishes and reads. `plain` is lines with their `capture_id`.

The expressions here run ten million times for a large history, and are the cheapest of those that were measured.
"""

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from acklake.model.fault_run import PARSED_FIELDS

_NUMBER = "([1-9][0-9]{0,17}|0)"
# A drill adds `:seq` to each ack. That makes the line not plain, so Jepsen's own lines are never searched for it.
_ACKED_SEQ = f"IF(type = 'ok', try_cast(regexp_extract(extra, '[{{ ]:seq {_NUMBER}[,}}]') AS bigint), NULL)"


def parsed_ops(lines: DataFrame) -> DataFrame:
    """The ops that were parsed at import."""
    return lines.selectExpr("capture_id AS run_id", f"inline(array(from_json(value, '{PARSED_FIELDS}')))")


def history_ops(plain: DataFrame, parsed: DataFrame) -> DataFrame:
    """One row per op."""
    return _split(plain).unionByName(parsed, allowMissingColumns=True).withColumn("capture_id", F.col("run_id"))


def publishes(plain: DataFrame, parsed: DataFrame, runs: DataFrame) -> DataFrame:
    """One row per message of a judged run that was published, with its invocation and its completion."""
    stage = "CASE type WHEN 'invoke' THEN 0 WHEN 'ok' THEN 3 WHEN 'info' THEN 2 ELSE 1 END AS stage"
    columns = ("run_id", "index", "time_ns", stage, "try_cast(process AS bigint) AS process")
    ops = _split(plain).selectExpr(*columns, "value AS message", "true AS is_plain", "bigint(NULL) AS stream_seq")
    odd = parsed.where("f = 'publish' AND size(messages) = 1").selectExpr(*columns, "messages[0]", "false", _ACKED_SEQ)
    # By message, not by process: that needs no sort, and Jepsen's checker also takes a repeat for the same message.
    messages = (
        ops.union(odd)
        .groupBy("run_id", "message")
        .agg(
            F.expr("count_if(stage = 0) AS attempts"),
            F.expr("max(stage) AS stage"),
            F.expr("min(index) AS index"),
            F.expr("min(time_ns) AS invoked_ns"),
            F.expr("max(IF(stage = 0, NULL, time_ns)) AS completed_ns"),
            F.expr("min(process) AS process"),
            F.expr("max(is_plain) AS is_plain"),
            F.expr("max(stream_seq) AS stream_seq"),
        )
    )
    key = F.expr(f"""IF(is_plain, replace(message, '"', ''), {_key_of("message")})""")
    return (
        _with_node(messages, runs)
        .withColumn("key", key)
        .selectExpr(
            "run_id",
            "node",
            "message",
            *_writer_and_counter(),
            "attempts",
            "CASE stage WHEN 3 THEN 'acked' WHEN 1 THEN 'failed' ELSE 'unknown' END AS outcome",
            "stream_seq",
            "index",
            "invoked_ns",
            "completed_ns",
        )
    )


def reads(plain: DataFrame, parsed: DataFrame, runs: DataFrame) -> DataFrame:
    """One row per message that a fetch returned, and one without a `writer` for a fetch that returned none.

    `answered` is false for a fetch that failed. The older test spelled an empty answer as `:error :caught-up`.
    """
    answered = "type = 'ok' OR coalesce(contains(error, 'caught-up'), false) AS answered"
    columns = ("run_id", "index", answered, "try_cast(process AS bigint) AS process")
    batch = """split(replace(btrim(value, '[]'), '"', ''), ' ')"""
    fetches = _split(plain.where("NOT contains(left(value, 80), ':invoke')")).selectExpr(
        *columns, f"IF(type = 'ok' AND value NOT IN ('nil', '[]'), {batch}, NULL) AS keys"
    )
    odd = parsed.where("f IN ('fetch', 'next-message') AND type != 'invoke'").selectExpr(
        *columns, f"transform(messages, message -> {_key_of('message')})"
    )
    kept = ("run_id", "node", "reader", "index", "answered")
    exploded = _with_node(fetches.union(odd), runs).selectExpr(*kept, "explode_outer(keys) AS key")
    return exploded.selectExpr(*kept, *_writer_and_counter())


def _split(plain: DataFrame) -> DataFrame:
    """A plain line is ASCII, has no comma inside a field, and ends in a brace."""
    # Cutting bytes takes constant time, where cutting characters walks the string.
    fields = plain.selectExpr(
        "capture_id", "split(string(substr(binary(value), 1, octet_length(value) - 1)), ',') AS f"
    )

    def field(place: int, key: str, colon: str = "") -> str:
        return f"string(substr(binary(get(f, {place})), {len(f' :{key} {colon}') + 1}))"

    return fields.selectExpr(
        "capture_id AS run_id",
        f"bigint({field(0, 'index')}) AS index",
        f"bigint({field(1, 'time')}) AS time_ns",
        f"{field(2, 'type', ':')} AS type",
        f"{field(3, 'process')} AS process",
        f"{field(4, 'f', ':')} AS f",
        f"{field(5, 'value')} AS value",
        f"{field(6, 'error')} AS error",
    )


def _with_node(ops: DataFrame, runs: DataFrame) -> DataFrame:
    """Keep the judged runs, and add the client thread as `reader` and its place in the run's `nodes` as `node`.

    A thread keeps its node for life, but after each indefinite op its process number grows by the concurrency.
    """
    clients = runs.where("judged").selectExpr("run_id", "concurrency", "size(nodes) AS node_count")
    return ops.join(F.broadcast(clients), "run_id", "inner").selectExpr(
        "*", "int(pmod(process, concurrency)) AS reader", "int(pmod(process, concurrency) % node_count) AS node"
    )


def _key_of(message: str) -> str:
    """Any message as `4-17` or `17`. One that is not spelled so gets 120 bits of its SHA-256 sum, as two numbers.

    The first is above every process number, which makes the message a writer of its own.
    """
    digest = f"bigint(conv(substr(sha2({message}, 256), {{}}, 15), 16, 10))"
    return f"""IF({message} RLIKE '^("{_NUMBER}-{_NUMBER}"|{_NUMBER})$', replace({message}, '"', ''),
                  concat({10**18} + {digest.format(1)}, '-', {digest.format(16)}))"""


def _writer_and_counter() -> tuple[str, str]:
    """A `key` as two numbers, so that sets of messages can be bit masks. Plain integers all have writer -1."""
    head = "substring_index(key, '-', 1)"
    return (
        f"IF(octet_length({head}) = octet_length(key), -1, bigint({head})) AS writer",
        "bigint(substring_index(key, '-', -1)) AS counter",
    )
