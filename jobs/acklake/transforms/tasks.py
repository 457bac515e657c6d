"""What Spark's executors run on each partition. They need pyarrow, and no other package.

A task reads and writes rows of several tables at once. So each table is a struct column, and one is set in each row.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby, islice
from operator import itemgetter
from typing import Any

import pyarrow as pa

from acklake.facts.columns import from_arrow, to_arrow
from acklake.facts.flatten import Snapshot, flatten
from acklake.facts.rows import FACTS, STREAM_FACTS
from acklake.rules.judge import Dealt, Judge, StateRow, TotalsRow
from acklake.rules.step import JUDGED

ROWS_PER_BATCH = 10_000
FOLD_INPUT: dict[str, Any] = {**STREAM_FACTS, "states": StateRow}
FOLD_OUTPUT: dict[str, Any] = {**JUDGED, "states": StateRow, "totals": TotalsRow}


def flatten_lines(
    snapshots: Mapping[str, Snapshot], output: pa.Schema, batches: Iterable[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    """Spark never splits a gzip file, so the lines of each come together."""
    lines = (line for batch in batches for line in batch.to_pylist())
    rows = (
        row
        for (capture_id, file), of_file in groupby(lines, itemgetter("capture_id", "file"))
        for row in flatten(snapshots[capture_id], file, (line["value"] for line in of_file))
    )
    return _batches(rows, FACTS, output)


def fold_streams(judge: Judge, output: pa.Schema, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    return _batches(judge.streams(row for batch in batches for row in _dealt(batch)), FOLD_OUTPUT, output)


def _dealt(batch: pa.RecordBatch) -> Iterator[Dealt]:
    rows = {table: from_arrow(kind, batch[table].drop_null()) for table, kind in FOLD_INPUT.items()}
    keys = (batch[name].to_pylist() for name in ("series", "stream", "round"))
    return map(Dealt, *keys, (next(rows[table]) for table in batch["table"].to_pylist()))


def _batches(rows: Iterator[Any], kinds: Mapping[str, Any], output: pa.Schema) -> Iterator[pa.RecordBatch]:
    while chunk := list(islice(rows, ROWS_PER_BATCH)):
        by_kind = defaultdict(list)
        for row in chunk:
            by_kind[type(row)].append(row)
        for table, kind in kinds.items():
            if alike := by_kind[kind]:
                columns = [
                    to_arrow(alike, field.type) if field.name == table else pa.nulls(len(alike), field.type)
                    for field in output
                ]
                yield pa.RecordBatch.from_arrays(columns, schema=output)
