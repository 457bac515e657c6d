"""A task's rows of the large tables, as whole Parquet files. Spark would write them row by row."""

from collections.abc import Iterator, Mapping
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from acklake.lake.arrow import arrow_schema
from acklake.lake.schemas import schemas
from acklake.transforms.histories.shapes import Piece

FILE_BYTES = 64 << 20  # in memory
FEW_VALUES = [
    "capture_id",
    "run_id",
    "source",
    "server",
    "type",
    "process",
    "f",
    "outcome",
    "state",
    "writer",
    "attempts",
]
RISING = ["index", "time_ns", "invoked_ns", "completed_ns", "counter"]
COMPACT = {
    "use_dictionary": FEW_VALUES,
    "column_encoding": dict.fromkeys(RISING, "DELTA_BINARY_PACKED"),
    "compression": "zstd",
}


class Files:
    def __init__(self, table: str) -> None:
        self._table, self._parts, self._bytes = table, list[pa.Table](), 0
        self._schema = pa.schema(each for each in arrow_schema(table) if each.name not in schemas()[table].partition_by)

    def add(self, run_id: str, columns: Mapping[str, Any]) -> Iterator[Piece]:
        """The table's other columns are null."""
        count = len(next(iter(columns.values())))
        ids = pa.repeat(run_id, count)
        given = {**columns, "capture_id": ids, "run_id": ids, "source": pa.repeat("history", count)}
        arrays = [
            given[each.name].cast(each.type) if each.name in given else pa.nulls(count, each.type)
            for each in self._schema
        ]
        self._parts.append(pa.table(arrays, self._schema))
        self._bytes += self._parts[-1].nbytes
        if self._bytes >= FILE_BYTES:
            yield from self.rest()

    def rest(self) -> Iterator[Piece]:
        rows, sink = pa.concat_tables([self._schema.empty_table(), *self._parts]), pa.BufferOutputStream()
        self._parts, self._bytes = [], 0
        if len(rows):
            pq.write_table(rows, sink, write_statistics=["capture_id", "run_id"], store_schema=False, **COMPACT)
            # Any bucket will do, so long as they do not all get the same.
            yield Piece("", sink.tell() % 1000, self._table, sink.getvalue().to_pybytes())
