"""The first stage, on executors: each line is split once, for `history_ops` and for numbers that go by writer."""

import hashlib
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import pairwise
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from acklake.transforms.histories import shapes
from acklake.transforms.histories.parquet import Files
from acklake.transforms.histories.shapes import (
    ACKED,
    ANYWHERE,
    FAILED,
    INVOKED,
    UNSURE,
    Piece,
    Run,
    grouped,
    mapped,
)

KEYS = {"index": "{:index ", "time_ns": " :time ", "type": " :type :", "process": " :process ", "f": " :f :"}
KEYS |= {"value": " :value ", "error": " :error "}
STAGES = {"invoke": INVOKED, "ok": ACKED, "info": UNSURE}
NUMBER = "([1-9][0-9]{0,17}|0)"
NUMBERED = re.compile(f'"{NUMBER}-{NUMBER}"|{NUMBER}')
# A drill adds `:seq` to each ack. That makes the line not plain, so Jepsen's own lines are never searched for it.
ACKED_SEQ = re.compile(f"[{{ ]:seq {NUMBER}[,}}]")
LONGS = ("writer", "counter", "index", "time_ns", "process", "stream_seq")
# `message` is null where the writer and the counter spell it.
PUBLISHES = pa.schema({**dict.fromkeys(LONGS, pa.int64()), "stage": pa.int8(), "message": pa.string()})
FETCHES = pa.schema({"index": pa.int64(), "process": pa.int64(), "answered": pa.bool_(), "count": pa.int64()})
READS = pa.schema(dict.fromkeys(("writer", "counter", "process"), pa.int64()))

Parts = Iterator[tuple[str, pa.Table]]


def split_lines(
    holds: Mapping[str, str], judged: Mapping[str, Run], batches: Iterable[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    """`holds` says what is in a file of each name: `publish`, `fetch`, `parsed` or anything else."""
    stored = Files("history_ops")
    for path, lines in _by_file(batches):
        *_, run_id, name = path.split("/")
        held = holds[name.rpartition("-")[2]]
        ops, parts = (_parsed if held == "parsed" else _plain)(lines, held)
        yield from map(Piece.as_batch, stored.add(run_id, ops))
        for kind, rows in parts if run_id in judged else ():
            for bucket, part in _dealt(_reduced(kind, rows, judged[run_id]), judged[run_id]) if len(rows) else ():
                yield Piece(run_id, bucket, kind, shapes.packed(part)).as_batch()
    yield from map(Piece.as_batch, stored.rest())


def _by_file(batches: Iterable[pa.RecordBatch]) -> Iterator[tuple[str, pa.Array]]:
    for batch in batches:
        files = pc.run_end_encode(batch["path"])
        for path, (start, end) in zip(
            files.values.to_pylist(), pairwise([0, *files.run_ends.to_pylist()]), strict=True
        ):
            yield path, pc.split_pattern(pc.ascii_rtrim(batch["value"][start:end], "\n"), "\n").flatten()


def _reduced(kind: str, rows: pa.Table, run: Run) -> pa.Table:
    """Every reader gets every message, so most of the reads are repeats."""
    if kind == "reads":
        node = mapped(rows["process"], run.node_of, pa.int32()).fill_null(-1)
        on_nodes = {holder: pc.equal(node, place) for place, holder in enumerate(run.holders[:-1])}
        flags = on_nodes | {ANYWHERE: pa.repeat(True, len(rows))}
        return shapes.merged_reads(pa.table({name: rows[name] for name in shapes.MESSAGE} | flags), run)
    if kind == "fetches":
        answer = pc.if_else(rows["answered"], rows["index"], None)
        columns = {"answer": answer, "empty": pc.if_else(pc.equal(rows["count"], 0), answer, None)}
        columns |= {"reader": mapped(rows["process"], run.reader_of, pa.int64()), "count": rows["count"]}
        lasts = {"last_answer": ("answer", "max"), "last_empty": ("empty", "max")}
        return grouped(pa.table(columns), ["reader"], fetched=("count", "sum"), **lasts)
    return rows


def _dealt(rows: pa.Table, run: Run) -> Iterator[tuple[int, pa.Table]]:
    if run.buckets == 1 or "writer" not in rows.column_names:
        yield 0, rows
        return
    buckets = mapped(rows["writer"], lambda writer: writer % run.buckets, pa.int32())
    for bucket in pc.unique(buckets).to_pylist():
        yield bucket, rows.filter(pc.equal(buckets, bucket))


def _plain(lines: pa.Array, holds: str) -> tuple[dict[str, Any], Parts]:
    """A plain line is ASCII, has its keys in one order, and has no comma inside a field."""
    fields = pc.split_pattern(pc.ascii_rtrim(lines.view(pa.string()), "}"), ",")
    starts, lengths = fields.offsets[:-1], fields.value_lengths()
    ops = {}
    for place, (name, key) in enumerate(KEYS.items()):
        texts = fields.values.take(pc.if_else(pc.greater(lengths, place), pc.add(starts, place), None))
        ops[name] = pc.binary_slice(texts.view(pa.binary()), len(key), 1 << 30).view(pa.string())
    ops |= {name: ops[name].cast(pa.int64()) for name in ("index", "time_ns")}
    numbered = ops | {"process": ops["process"].cast(pa.int64())}
    readers = {"publish": _plain_publishes, "fetch": _plain_fetches}
    return ops, readers[holds](numbered) if holds in readers else iter(())


def _numbers(messages: pa.Array) -> dict[str, Any]:
    """Of `4-17`, or of a plain integer, which has the writer -1."""
    parts = pc.split_pattern(messages, "-")
    numbers, ends = parts.values.cast(pa.int64()), parts.offsets
    writers = pc.if_else(pc.equal(parts.value_lengths(), 2), numbers.take(ends[:-1]), -1)
    return {"writer": writers, "counter": numbers.take(pc.subtract(ends[1:], 1))}


def _plain_publishes(ops: dict[str, Any]) -> Parts:
    ops |= _numbers(pc.ascii_trim(ops["value"], '"'))
    ops["stage"] = mapped(ops["type"], lambda kind: STAGES.get(kind, FAILED), pa.int8())
    yield "publishes", pa.table({name: ops[name] for name in PUBLISHES.names if name in ops})


def _plain_fetches(ops: dict[str, Any]) -> Parts:
    is_answer = pc.not_equal(ops["type"], "invoke")
    ops = {name: column.filter(is_answer) for name, column in ops.items()}
    is_ok = pc.equal(ops["type"], "ok")
    has_some = pc.and_(is_ok, pc.invert(pc.is_in(ops["value"], pa.array(["nil", "[]"]))))
    batches = pc.split_pattern(pc.if_else(has_some, pc.ascii_trim(ops["value"], "[]"), None), " ")
    # The older test spelled an empty answer as `:error :caught-up`.
    answered = pc.or_(is_ok, pc.match_substring(ops["error"], "caught-up").fill_null(False))
    counts = batches.value_lengths().fill_null(0).cast(pa.int64())
    yield "fetches", pa.table([ops["index"], ops["process"], answered, counts], FETCHES)
    numbers = _numbers(pc.ascii_trim(batches.flatten(), '"'))
    yield "reads", pa.table([*numbers.values(), ops["process"].take(pc.list_parent_indices(batches))], READS)


def _parsed(lines: pa.Array, _: str) -> tuple[dict[str, Any], Parts]:
    ops = list(map(json.loads, lines.to_pylist()))
    columns = {name: pa.array([op.get(name) for op in ops], pa.int64()) for name in ("index", "time_ns")}
    for name in ("type", "process", "f", "value", "error", "extra"):
        texts = [None if op.get(name) is None else str(op[name]).encode(errors="replace") for op in ops]
        columns[name] = pa.array(texts, pa.string())
    return columns, _parsed_parts(ops)


def _parsed_parts(ops: list[dict[str, Any]]) -> Parts:
    publishes, fetches, reads = [], [], []
    for op in ops:
        kind, messages = op.get("type", ""), op.get("messages") or []
        op["process"] = int(op["process"]) if re.fullmatch(r"-?\d{1,18}", str(op.get("process"))) else None
        if op.get("f") == "publish" and len(messages) == 1:
            seq = ACKED_SEQ.search(op.get("extra") or "") if kind == "ok" else None
            more = {
                "stage": STAGES.get(kind, FAILED),
                "message": messages[0].encode(errors="replace"),
                "stream_seq": seq and int(seq[1]),
            }
            publishes.append(op | _key_of(messages[0]) | more)
        elif op.get("f") in ("fetch", "next-message") and kind != "invoke":
            fetches.append(
                op | {"answered": kind == "ok" or "caught-up" in (op.get("error") or ""), "count": len(messages)}
            )
            reads += [_key_of(message) | {"process": op["process"]} for message in messages]
    for name, rows, schema in (
        ("publishes", publishes, PUBLISHES),
        ("fetches", fetches, FETCHES),
        ("reads", reads, READS),
    ):
        yield name, pa.Table.from_pylist(rows, schema)


def _key_of(message: str) -> dict[str, int]:
    """A message that is spelled neither `"4-17"` nor `17` gets 120 bits of its SHA-256 sum, as two numbers.

    The first is above every process number, which makes the message a writer of its own.
    """
    if found := NUMBERED.fullmatch(message):
        return {"writer": int(found[1] or -1), "counter": int(found[2] or found[3])}
    digest = hashlib.sha256(message.encode(errors="replace")).hexdigest()
    return {"writer": 10**18 + int(digest[:15], 16), "counter": int(digest[15:30], 16)}
