"""From captured histories to their tables. The number of Spark jobs is the same for one run and for hundreds."""

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from acklake.lake.raw import Manifest
from acklake.lake.spark.frames import conform, local_frame, materialize, read_lines, table_frame
from acklake.lake.storage.base import Storage
from acklake.model.fault_run import PARSED_FILE, PLAIN_FILES
from acklake.transforms.histories import findings, history_ops, history_runs, sets, verdicts, windows

# Columns for the evidence of live clusters. A history names no stream, and has no wall clock.


def history_tables(spark: SparkSession, storage: Storage, manifests: list[Manifest]) -> dict[str, DataFrame]:
    """All rows of these runs, by table. Ops that could not be read were set aside at import, in the manifests."""
    rows = [history_runs.run_rows(manifest) for manifest in manifests]
    runs = local_frame(spark, (run for run, _ in rows), history_runs.run_ddl())
    faults = table_frame(spark, "faults", (fault for _, faults in rows for fault in faults))

    def lines(*names: str) -> DataFrame:
        paths = [storage.spark_path(run.key(name)) for run in manifests for name in run.sha256 if name in names]
        return read_lines(spark, paths) if paths else local_frame(spark, [], "value string, capture_id string")

    parsed = history_ops.parsed_ops(lines(PARSED_FILE))

    publishes = materialize(history_ops.publishes(lines(PLAIN_FILES["publish"]), parsed, runs))
    readers = materialize(sets.reader_blocks(history_ops.reads(lines(PLAIN_FILES["fetch"]), parsed, runs)))
    blocks = materialize(sets.node_blocks(publishes, readers, runs))
    slices = materialize(windows.loss_slices(publishes, blocks, faults, runs))
    counts = materialize(verdicts.node_counts(blocks, readers, runs))
    nodes = materialize(verdicts.node_verdicts(counts, blocks, slices, runs))
    judged = materialize(verdicts.run_verdicts(nodes, runs))

    by_name = nodes.where(f"node != {sets.ANYWHERE}").withColumn("node", F.col("name"))
    acks = _from_history(sets.on_servers(publishes, runs))
    contents = _from_history(sets.held_ranges(blocks, runs))
    tables = {
        "history_ops": conform(history_ops.history_ops(lines(*PLAIN_FILES.values()), parsed), "history_ops"),
        "publish_acks": conform(acks, "publish_acks", optional=True),
        "replica_contents": conform(contents.withColumn("state", F.lit("held")), "replica_contents", optional=True),
        "fault_runs": conform(runs, "fault_runs"),
        "faults": conform(windows.with_exposure(faults, publishes, blocks, runs), "faults"),
        "loss_windows": conform(windows.loss_windows(slices, nodes, faults), "loss_windows"),
        "node_verdicts": conform(_from_history(by_name), "node_verdicts"),
        "run_verdicts": conform(judged, "run_verdicts"),
        "findings": conform(findings.run_findings(judged), "findings", optional=True),
    }
    if drills := history_runs.drill_rows(manifests):
        tables["drills"] = table_frame(spark, "drills", drills).coalesce(1)
    return tables


def _from_history(rows: DataFrame) -> DataFrame:
    return rows.selectExpr("*", "run_id AS capture_id", "'history' AS source")
