"""A ledger's acks, one per line, to `publish_acks`."""

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from acklake.lake.spark.frames import conform
from acklake.model.readings import Ack
from acklake.transforms.record_schema import spark_type


def ledger_acks(lines: DataFrame, captures: DataFrame) -> DataFrame:
    parsed = lines.select("capture_id", F.from_json("value", spark_type(Ack)).alias("ack"))
    acks = parsed.join(F.broadcast(captures), "capture_id", "inner").selectExpr(
        "capture_id",
        "cluster",
        "'ledger' AS source",
        *(f"ack.{name}" for name in ("account", "stream", "message_id", "digest")),
        "ack.seq AS stream_seq",
        "ack.time AS acked_at",
        "'acked' AS outcome",
        "1 AS attempts",
    )
    return conform(acks, "publish_acks", optional=True)
