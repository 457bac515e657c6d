"""What passes between the stages that judge a history. Executors import this, so it needs only pyarrow."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

PIECES = pa.schema({"run_id": pa.string(), "bucket": pa.int32(), "kind": pa.string(), "content": pa.binary()})
MESSAGE = ["writer", "counter"]
ANYWHERE = "anywhere"  # as a column of reads: some node returned it
INVOKED, FAILED, UNSURE, ACKED = range(4)  # a publish's outcome is the highest of its ops'


class Piece(NamedTuple):
    """A whole table or file as one value, which Spark moves without seeing its rows."""

    run_id: str
    bucket: int
    kind: str
    content: bytes

    def as_batch(self) -> pa.RecordBatch:
        return pa.RecordBatch.from_pylist([self._asdict()], PIECES)


class Cut(NamedTuple):
    """Acks from `exposed_from_ns` up to the cut may not have been on disk."""

    place: int  # among the run's faults
    exposed_from_ns: int
    effective_ns: int


class Run(NamedTuple):
    nodes: list[str]
    concurrency: int
    buckets: int  # all of a writer's messages are in one
    ops_per_slice: int
    cuts: list[Cut]

    @property
    def holders(self) -> list[str]:
        """The columns that say who returned a message: one for each node, and then ANYWHERE."""
        return [*map(str, range(len(self.nodes))), ANYWHERE]

    def reader_of(self, process: int) -> int:
        """A thread keeps its node for life, but after each indefinite op its process grows by the concurrency."""
        return process % self.concurrency

    def node_of(self, process: int) -> int:
        return self.reader_of(process) % len(self.nodes)


def packed(rows: pa.Table) -> bytes:
    """The JVM copies it many times over, so numbers are narrowed where they fit."""
    rows, sink = pa.table(list(map(_narrowed, rows.columns)), rows.column_names), pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, rows.schema) as writer:
        writer.write_table(rows)
    return bytes(sink.getvalue())


def _narrowed(column: pa.ChunkedArray) -> pa.ChunkedArray:
    for kind in (pa.int16(), pa.int32()) if column.type == pa.int64() else ():
        with suppress(pa.ArrowInvalid):
            return column.cast(kind)
    return column


def unpacked(content: bytes) -> pa.Table:
    return pa.ipc.open_stream(content).read_all()


def joined(schema: pa.Schema, parts: list[pa.Table]) -> pa.Table:
    """With the schema's columns and their full width again."""
    return pa.concat_tables([schema.empty_table(), *parts], promote_options="permissive")


def mapped(values: Any, function: Callable[[Any], Any], kind: pa.DataType) -> Any:
    """Calls the function once for each distinct value."""
    distinct = pc.unique(values).drop_null()
    return pa.array(list(map(function, distinct.to_pylist())), kind).take(pc.index_in(values, distinct))


def grouped(rows: pa.Table, keys: list[str], **results: tuple[str, str]) -> pa.Table:
    """Each result is a column and a function of it."""
    groups = rows.group_by(keys, use_threads=False).aggregate(list(results.values()))
    return pa.table({key: groups[key] for key in keys} | {name: groups["_".join(of)] for name, of in results.items()})


def merged_reads(reads: pa.Table, run: Run) -> pa.Table:
    return grouped(reads, MESSAGE, **{holder: (holder, "any") for holder in run.holders})
