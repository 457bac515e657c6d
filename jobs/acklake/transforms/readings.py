"""A snapshot's readings, one per line, to `stream_readings`, `replica_contents` and the canary's `publish_acks`."""

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from acklake.lake.spark.frames import conform
from acklake.model.readings import Reading
from acklake.transforms.record_schema import spark_type

IDENTITY = ("capture_id", "cluster", "day", "observed_at", "account", "stream", "source", "ledger_id")


def reading_records(lines: DataFrame, captures: DataFrame) -> DataFrame:
    parsed = lines.select("capture_id", F.from_json("value", spark_type(Reading)).alias("record"))
    return parsed.join(F.broadcast(captures), "capture_id", "inner").selectExpr(
        "capture_id", "cluster", "to_date(captured_at) AS day", "captured_at AS observed_at", "record.*"
    )


def reading_tables(records: DataFrame) -> dict[str, DataFrame]:
    copies = records.selectExpr(*IDENTITY, "inline(spans)").selectExpr("*", "inline(copies)")
    acks = records.selectExpr(*IDENTITY, "explode(acks) AS ack").selectExpr(
        *IDENTITY, "ack.seq AS stream_seq", "ack.time AS acked_at", "ack.digest", "'acked' AS outcome", "1 AS attempts"
    )
    return {
        "stream_readings": conform(records, "stream_readings"),
        "replica_contents": conform(copies, "replica_contents", optional=True),
        "publish_acks": conform(acks, "publish_acks", optional=True),
    }
