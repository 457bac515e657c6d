"""From captured histories to their tables. The number of Spark jobs is the same for one run and for hundreds.

Executors reduce the lines in Arrow and match the messages writer by writer. Only a small tally comes to the driver.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import partial

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.pandas.types import from_arrow_schema

from acklake.lake.raw import Manifest
from acklake.lake.reader import Row
from acklake.lake.spark.frames import conform, mapped_tables, read_lines, shuffle_partitions, table_frame
from acklake.lake.storage.base import Storage
from acklake.model.fault_run import PARSED_FILE, PLAIN_FILES
from acklake.transforms.histories import history_runs
from acklake.transforms.histories.findings import run_findings
from acklake.transforms.histories.history_ops import history_ops
from acklake.transforms.histories.shapes import PIECES, Run
from acklake.transforms.histories.splitting import split_lines
from acklake.transforms.histories.tally import Tally
from acklake.transforms.histories.tallying import OUTPUT, tally_pieces
from acklake.transforms.histories.verdicts import node_verdicts, run_verdict
from acklake.transforms.histories.windows import loss_windows

JUDGED_FILES = {PLAIN_FILES["publish"]: "publish", PLAIN_FILES["fetch"]: "fetch", PARSED_FILE: "parsed"}
OF_A_HISTORY = ("*", "run_id AS capture_id", "'history' AS source")


def history_tables(spark: SparkSession, storage: Storage, manifests: list[Manifest]) -> dict[str, DataFrame]:
    """The tables that these runs have rows for. Ops that could not be read were set aside at import."""

    def lines(runs: list[Manifest], *names: str) -> DataFrame:
        return read_lines(
            spark, [storage.spark_path(run.key(name)) for run in runs for name in run.sha256 if name in names]
        )

    described = {manifest.capture_id: history_runs.run_rows(manifest) for manifest in manifests}
    judged = {name: history_runs.shape_of(run, faults) for name, (run, faults) in described.items() if run["judged"]}
    ops = history_ops(lines(manifests, *PLAIN_FILES.values()), lines(manifests, PARSED_FILE))
    tables, tallies = {"history_ops": conform(ops, "history_ops")}, {name: Tally(run) for name, run in judged.items()}
    if judged:
        matched = _matched(lines([each for each in manifests if each.capture_id in judged], *JUDGED_FILES), judged)
        for run_id, text in matched["tallies"].collect():
            tallies[run_id].add(text)
        ranges = matched["replica_contents"].selectExpr(
            *OF_A_HISTORY, "'held' AS state", "to_counter - from_counter + 1 AS messages"
        )
        tables["replica_contents"] = conform(ranges, "replica_contents", optional=True)
        tables["publish_acks"] = conform(
            matched["publish_acks"].selectExpr(*OF_A_HISTORY), "publish_acks", optional=True
        )

    small = defaultdict(list)
    for run_id, (run, faults) in described.items():
        for table, row in _rows_of(run, faults, tallies.get(run_id)):
            small[table].append(row | {"capture_id": run_id, "run_id": run_id})
    for row in history_runs.drill_rows(manifests):
        small["drills"].append(row)
    return tables | {table: table_frame(spark, table, rows).coalesce(1) for table, rows in small.items()}


def _matched(lines: DataFrame, runs: Mapping[str, Run]) -> dict[str, DataFrame]:
    kinds = " ".join(f"WHEN '{file}' THEN '{kind}'" for file, kind in JUDGED_FILES.items())
    # Each partition costs a Python worker's start, and Spark makes one for every few files, however small they are.
    tasks = shuffle_partitions(lines)
    named = lines.selectExpr("value", "capture_id", f"CASE file {kinds} END AS f").coalesce(tasks)
    pieces = named.mapInArrow(partial(split_lines, runs), from_arrow_schema(PIECES))
    by_bucket = pieces.repartition(tasks, "run_id", "bucket").sortWithinPartitions("run_id", "bucket")
    return mapped_tables(by_bucket, partial(tally_pieces, runs), OUTPUT)


def _rows_of(run: Row, faults: list[Row], tally: Tally | None) -> Iterator[tuple[str, Row]]:
    yield "fault_runs", run
    for place, fault in enumerate(faults):
        if tally and run["cuts_known"] and fault["kind"] == "power_cut":
            fault |= {"exposed_count": tally.exposed[place], "exposed_lost_count": tally.exposed_lost[place]}
        yield "faults", fault
    if not tally:
        return
    nodes = node_verdicts(run, tally)
    verdict = run_verdict(run, tally, nodes)
    yield "run_verdicts", verdict
    yield from (("node_verdicts", node) for node in nodes)
    yield from (("loss_windows", window) for window in loss_windows(run, tally, nodes, faults))
    yield from (("findings", each) for each in run_findings(run, verdict, nodes, is_unreadable=tally.is_unreadable))
