"""The second stage, on executors: some writers' publishes against the reads, as rows and as a small tally."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import reduce
from itertools import groupby
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from acklake.transforms.histories import shapes
from acklake.transforms.histories.parquet import Files
from acklake.transforms.histories.shapes import ACKED, ANYWHERE, FAILED, INVOKED, MESSAGE, Piece, Run, grouped, mapped
from acklake.transforms.histories.splitting import PUBLISHES

TEXT, LONG = pa.string(), pa.int64()


def tally_pieces(runs: Mapping[str, Run], batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """The pieces of one bucket come together. Those of no run are finished files, and pass through."""
    files = {table: Files(table) for table in ("publish_acks", "replica_contents")}
    pieces = (Piece(**row) for batch in batches for row in batch.to_pylist())
    for (run_id, bucket), of_bucket in groupby(pieces, lambda piece: piece[:2]):
        if run_id not in runs:
            yield from map(Piece.as_batch, of_bucket)
            continue
        parts = defaultdict(list)
        for piece in of_bucket:
            parts[piece.kind].append(shapes.unpacked(piece.content))
        for kind, found in _judged(runs[run_id], parts):
            made = (
                files[kind].add(run_id, found)
                if kind in files
                else [Piece(run_id, bucket, kind, json.dumps(found).encode())]
            )
            yield from map(Piece.as_batch, made)
    yield from (piece.as_batch() for each in files.values() for piece in each.rest())


def _judged(run: Run, parts: Mapping[str, list[pa.Table]]) -> Iterator[tuple[str, dict[str, Any]]]:
    of_reads = pa.schema(dict.fromkeys(MESSAGE, LONG) | dict.fromkeys(run.holders, pa.bool_()))
    sent = _publishes(shapes.joined(PUBLISHES, parts["publishes"]))
    read = shapes.merged_reads(shapes.joined(of_reads, parts["reads"]), run)
    read = read.sort_by([(name, "ascending") for name in MESSAGE])
    yield "publish_acks", _ack_rows(sent, run)
    for holder, server in zip(run.holders, run.nodes, strict=False):
        yield "replica_contents", _ranges(read.select(MESSAGE).filter(read[holder]), server)

    joined = sent.drop_columns(["message", "stream_seq", "process"]).join(
        read, MESSAGE, join_type="full outer", use_threads=False
    )
    messages = {name: joined[name] for name in joined.column_names}
    messages |= {holder: joined[holder].fill_null(False) for holder in run.holders}
    messages["attempted"] = pc.greater(joined["attempts"], 0).fill_null(False)
    messages["acked"] = pc.equal(joined["stage"], ACKED).fill_null(False)
    tally = {
        "counts": [_counts(messages, holder) for holder in run.holders],
        "readers": [row for part in parts["fetches"] for row in part.to_pylist()],
        **_acks_in_time(pa.table(messages).filter(messages["acked"]), run),
    }
    yield "tally", tally


def _publishes(ops: pa.Table) -> pa.Table:
    """By message, not by process: that needs no sort, and Jepsen's checker also takes a repeat for the same message."""
    is_call = pc.equal(ops["stage"], INVOKED)
    ops = ops.append_column("is_call", is_call).append_column("ended_ns", pc.if_else(is_call, None, ops["time_ns"]))
    return grouped(
        ops,
        MESSAGE,
        attempts=("is_call", "sum"),
        invoked_ns=("time_ns", "min"),
        completed_ns=("ended_ns", "max"),
        **{name: (name, "min") for name in ("index", "process")},
        **{name: (name, "max") for name in ("stage", "stream_seq", "message")},
    )


def _ack_rows(sent: pa.Table, run: Run) -> dict[str, Any]:
    writer, counter = (sent[name].cast(TEXT) for name in MESSAGE)
    spelled = pc.if_else(
        pc.less(sent["writer"], 0), counter, pc.binary_join_element_wise('"', writer, "-", counter, '"', "")
    )
    return {name: sent[name] for name in sent.column_names} | {
        "server": mapped(sent["process"], lambda process: run.nodes[run.node_of(process)], TEXT),
        "message": pc.coalesce(sent["message"], spelled),
        "outcome": mapped(sent["stage"], lambda stage: {ACKED: "acked", FAILED: "failed"}.get(stage, "unknown"), TEXT),
    }


def _ranges(held: pa.Table, server: str) -> dict[str, Any]:
    """Each unbroken range of a writer's counters, of messages that are in order."""
    writer, counter = (held[name].combine_chunks() for name in MESSAGE)
    breaks = pc.or_(pc.not_equal(writer[1:], writer[:-1]), pc.not_equal(pc.subtract(counter[1:], counter[:-1]), 1))
    edge = pa.repeat(True, min(1, len(held)))
    is_first, is_last = pa.concat_arrays([edge, breaks]), pa.concat_arrays([breaks, edge])
    ranges = {
        "writer": writer.filter(is_first),
        "from_counter": counter.filter(is_first),
        "to_counter": counter.filter(is_last),
    }
    count, messages = len(ranges["writer"]), pc.add(pc.subtract(ranges["to_counter"], ranges["from_counter"]), 1)
    return ranges | {"messages": messages, "server": pa.repeat(server, count), "state": pa.repeat("held", count)}


def _counts(messages: Mapping[str, Any], holder: str) -> dict[str, int]:
    """As in Jepsen's checker, the prefix lies below the lowest counter read from a writer, and the postfix above the
    highest. Where nothing of a writer was read, all is postfix."""
    attempted, acked, held = messages["attempted"], messages["acked"], messages[holder]
    keys, is_lost = pa.table({name: messages[name] for name in MESSAGE}), pc.and_not(acked, held)
    lost, bounds = (
        keys.filter(is_lost),
        grouped(keys.filter(held), ["writer"], low=("counter", "min"), high=("counter", "max")),
    )
    own = bounds.take(pc.index_in(lost["writer"], bounds["writer"].combine_chunks()))
    masks = {
        "lost_count": is_lost,
        "lost_prefix_count": pc.less(lost["counter"], own["low"]),
        "lost_middle_count": pc.and_(pc.greater(lost["counter"], own["low"]), pc.less(lost["counter"], own["high"])),
        "lost_postfix_count": pc.greater(lost["counter"], own["high"]).fill_null(True),
        "attempt_count": attempted,
        "acknowledged_count": acked,
        "read_count": held,
        "ok_count": pc.and_(attempted, held),
        "unexpected_count": pc.and_not(held, attempted),
        "recovered_count": pc.and_not(pc.and_(attempted, held), acked),
    }
    return {name: _count(mask) for name, mask in masks.items()}


def _acks_in_time(acks: pa.Table, run: Run) -> dict[str, Any]:
    """The acks, counted by their slice of the history, by who has them, and by whether a power cut put them at risk."""
    exposed = {
        cut.place: pc.and_(
            pc.less_equal(acks["invoked_ns"], cut.effective_ns),
            pc.greater_equal(acks["completed_ns"], cut.exposed_from_ns),
        ).fill_null(False)
        for cut in run.cuts
    }
    acks = acks.append_column("is_exposed", reduce(pc.or_, exposed.values(), pa.repeat(False, len(acks))))
    acks = acks.append_column("slice", pc.divide(acks["index"], run.ops_per_slice))
    figures = {"acks": ("acked", "count"), "from_ns": ("invoked_ns", "min"), "to_ns": ("invoked_ns", "max")}
    groups = grouped(acks, ["slice", "is_exposed", *run.holders], **figures)
    return {
        "groups": groups.to_pydict(),
        "cuts": [[place, _count(mask), _count(pc.and_not(mask, acks[ANYWHERE]))] for place, mask in exposed.items()],
    }


def _count(mask: Any) -> int:
    return int(pc.sum(mask, min_count=0).as_py())
