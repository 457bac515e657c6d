"""From captured histories to their tables. One run or hundreds go through the same two stages.

Executors reduce the lines in Arrow and match the messages writer by writer. The driver gets a small tally,
and the large tables' finished files.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial, reduce

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.pandas.types import from_arrow_schema

from acklake.lake.raw import Manifest
from acklake.lake.reader import Row
from acklake.lake.spark.frames import by_partition, materialize, read_text, shuffle_partitions, table_frame
from acklake.lake.spark.staged import File, read_staged, stage, stage_rows
from acklake.lake.storage.base import Storage
from acklake.model.fault_run import PARSED_FILE, PLAIN_FILES
from acklake.transforms.histories import history_runs
from acklake.transforms.histories.findings import run_findings
from acklake.transforms.histories.shapes import PIECES, Run
from acklake.transforms.histories.splitting import split_lines
from acklake.transforms.histories.tally import Tally
from acklake.transforms.histories.tallying import tally_pieces
from acklake.transforms.histories.verdicts import node_verdicts, run_verdict
from acklake.transforms.histories.windows import loss_windows

HOLDS = {name: f or "other" for f, name in PLAIN_FILES.items()} | {PARSED_FILE: "parsed"}
# A row for each line costs the JVM more than all the rest. Only a file that format 1 left uncut can be larger.
WHOLE_BYTES = 32 << 20


@dataclass(frozen=True)
class Histories:
    files: dict[str, list[File]] = field(default_factory=dict)  # by table, for the commit
    tables: dict[str, DataFrame] = field(default_factory=dict)  # the same rows, for the suites


def judge_histories(spark: SparkSession, storage: Storage, manifests: list[Manifest]) -> Histories:
    """The tables that these runs have rows for. Ops that could not be read were set aside at import."""
    described = {manifest.capture_id: history_runs.run_rows(manifest) for manifest in manifests}
    judged = {name: history_runs.shape_of(run, faults) for name, (run, faults) in described.items() if run["judged"]}
    tallies, files = {name: Tally(run) for name, run in judged.items()}, defaultdict(list)
    for run_id, _, kind, content in by_partition(_pieces(_texts(spark, storage, manifests), judged)):
        if kind == "tally":
            tallies[run_id].add(content)
        else:
            files[kind].append(stage(storage, kind, bytes(content)))

    small = defaultdict(list)
    for run_id, (run, faults) in described.items():
        for table, row in _rows_of(run, faults, tallies.get(run_id)):
            small[table].append(row | {"capture_id": run_id, "run_id": run_id})
    for row in history_runs.drill_rows(manifests):
        small["drills"].append(row)
    tables = {table: read_staged(spark, storage, table, staged) for table, staged in files.items()}
    for table, rows in small.items():
        tables[table] = table_frame(spark, table, rows)
        files[table] += stage_rows(storage, table, rows)
    return Histories(dict(files), tables)


def _texts(spark: SparkSession, storage: Storage, manifests: list[Manifest]) -> DataFrame:
    """Each `value` is one or more lines of the file at `path`."""
    paths = defaultdict(list)
    for run in manifests:
        for name, size in run.sizes.items():
            if name.rpartition("-")[2] in HOLDS:
                paths[size <= WHOLE_BYTES].append(storage.spark_path(run.key(name)))
    texts = (read_text(spark, alike, whole=is_small) for is_small, alike in paths.items())
    return reduce(DataFrame.union, (each.selectExpr("value", "_metadata.file_path AS path") for each in texts))


def _pieces(texts: DataFrame, judged: Mapping[str, Run]) -> DataFrame:
    schema = from_arrow_schema(PIECES)
    # Each partition costs a Python worker's start, and Spark makes one for every few files, however small they are.
    tasks = shuffle_partitions(texts)
    split = texts.coalesce(tasks).mapInArrow(partial(split_lines, HOLDS, judged), schema)
    by_bucket = split.repartition(tasks, "run_id", "bucket").sortWithinPartitions("run_id", "bucket")
    return materialize(by_bucket.mapInArrow(partial(tally_pieces, judged), schema))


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
