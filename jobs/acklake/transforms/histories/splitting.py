"""The first stage, on executors: a history's lines to numbers, reduced, and dealt out by writer."""

import hashlib
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from acklake.transforms.histories import shapes
from acklake.transforms.histories.shapes import ACKED, ANYWHERE, FAILED, INVOKED, PIECES, UNSURE, Run, grouped, mapped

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


def split_lines(runs: Mapping[str, Run], batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """`f` is what a line's file holds: `publish`, `fetch` or `parsed`."""
    readers = {"publish": _plain_publishes, "fetch": _plain_fetches, "parsed": _parsed_ops}
    for batch in batches:
        files = pa.table(batch).group_by(["capture_id", "f"], use_threads=False).aggregate([]).to_pylist()
        for file in files:
            run_id, run = file["capture_id"], runs[file["capture_id"]]
            is_its = pc.and_(pc.equal(batch["capture_id"], run_id), pc.equal(batch["f"], file["f"]))
            lines = batch["value"].filter(is_its) if len(files) > 1 else batch["value"]
            pieces = [
                {"run_id": run_id, "bucket": bucket, "kind": kind, "content": shapes.packed(part)}
                for kind, rows in readers[file["f"]](lines)
                for bucket, part in _dealt(_reduced(kind, rows, run), run)
                if len(part)
            ]
            yield pa.RecordBatch.from_pylist(pieces, PIECES)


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


def _fields(lines: pa.Array) -> dict[str, Any]:
    """A plain line is ASCII, has its keys in one order, and has no comma inside a field."""
    parts = pc.split_pattern(pc.ascii_rtrim(lines, "}"), ",")
    keys = {"index": "{:index ", "time_ns": " :time ", "type": " :type :", "process": " :process "}
    keys |= {"f": " :f :", "value": " :value "}
    texts = {
        name: pc.binary_slice(pc.list_element(parts, place).cast(pa.binary()), len(key), 1 << 30).view(pa.string())
        for place, (name, key) in enumerate(keys.items())
        if name != "f"
    }
    return texts | {name: texts[name].cast(pa.int64()) for name in ("index", "time_ns", "process")}


def _numbers(messages: pa.Array) -> dict[str, Any]:
    """Of `4-17`, or of a plain integer, which has the writer -1."""
    parts = pc.split_pattern(messages, "-")
    numbers, ends = parts.values.cast(pa.int64()), parts.offsets
    writers = pc.if_else(pc.equal(parts.value_lengths(), 2), numbers.take(ends[:-1]), -1)
    return {"writer": writers, "counter": numbers.take(pc.subtract(ends[1:], 1))}


def _plain_publishes(lines: pa.Array) -> Parts:
    ops = _fields(lines)
    ops |= _numbers(pc.ascii_trim(ops["value"], '"'))
    ops["stage"] = mapped(ops["type"], lambda kind: STAGES.get(kind, FAILED), pa.int8())
    yield "publishes", pa.table([ops.get(each.name, pa.nulls(len(lines), each.type)) for each in PUBLISHES], PUBLISHES)


def _plain_fetches(lines: pa.Array) -> Parts:
    lines = lines.filter(pc.invert(pc.match_substring(pc.binary_slice(lines.cast(pa.binary()), 0, 80), ":invoke")))
    ops = _fields(lines)
    is_ok = pc.equal(ops["type"], "ok")
    has_some = pc.and_(is_ok, pc.invert(pc.is_in(ops["value"], pa.array(["nil", "[]"]))))
    batches = pc.split_pattern(pc.if_else(has_some, pc.ascii_trim(ops["value"], "[]"), None), " ")
    # The older test spelled an empty answer as `:error :caught-up`.
    answered = pc.or_(is_ok, pc.match_substring(pc.if_else(is_ok, "", lines), "caught-up"))
    counts = batches.value_lengths().fill_null(0).cast(pa.int64())
    yield "fetches", pa.table([ops["index"], ops["process"], answered, counts], FETCHES)
    numbers = _numbers(pc.ascii_trim(batches.flatten(), '"'))
    yield "reads", pa.table([*numbers.values(), ops["process"].take(pc.list_parent_indices(batches))], READS)


def _parsed_ops(lines: pa.Array) -> Parts:
    publishes, fetches, reads = [], [], []
    for op in map(json.loads, lines.to_pylist()):
        kind, messages = op.get("type"), op.get("messages") or []
        op["process"] = int(op["process"]) if re.fullmatch(r"-?\d{1,18}", str(op.get("process"))) else None
        if op.get("f") == "publish" and len(messages) == 1:
            seq = ACKED_SEQ.search(op.get("extra") or "") if kind == "ok" else None
            more = {"stage": STAGES.get(kind, FAILED), "message": messages[0], "stream_seq": seq and int(seq[1])}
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
