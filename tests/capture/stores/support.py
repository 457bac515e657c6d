"""Reading stores without Spark, and changing their files."""

import gzip
import json
import os
import struct
import tempfile
from pathlib import Path

from acklake.capture.files import read_evidence
from acklake.capture.stores.blocks.highwayhash import highway_hash, highway_hashes
from acklake.capture.stores.meta import checksum_key
from acklake.facts.flatten import READINGS_FILE
from acklake.model.readings import Reading

RECORD = 79  # bytes, in the recorded stores without headers
ORDERS = "jetstream/APP/streams/ORDERS"
TOMBSTONE = 1 << 62


def captures(*paths, cluster=None):
    with tempfile.TemporaryDirectory() as workdir:
        return list(read_evidence([Path(path) for path in paths], Path(workdir), cluster))


def readings(capture):
    return [Reading.model_validate_json(line) for line in gzip.decompress(capture.files[READINGS_FILE]).splitlines()]


def joined(ranges):
    """Inclusive ranges, with those that touch made one."""
    result = []
    for first, last in sorted(ranges):
        if result and result[-1][1] + 1 == first:
            result[-1][1] = last
        else:
            result.append([first, last])
    return result


def states(path, server):
    """The ranges of the one stream under `path` on a server, by state."""
    (capture,) = captures(path)
    (reading,) = readings(capture)
    found = {}
    for span in reading.spans:
        for copy in span.copies:
            if copy.server == server:
                found.setdefault(copy.state, []).append((span.from_seq, span.to_seq))
    return {state: joined(ranges) for state, ranges in found.items()}


def file(stores, server, name):
    return stores / server / ORDERS / (name if name.startswith(("meta", "obs")) else f"msgs/{name}")


def configure(stores, **settings):
    """Change the stream's settings on every server."""
    for path in stores.glob(f"*/{ORDERS}/meta.inf"):
        path.write_text(json.dumps(json.loads(path.read_text()) | settings))
        path.with_suffix(".sum").write_text(highway_hash(checksum_key("ORDERS"), path.read_bytes()).hex())


def flip(path, offset, bit=0):
    content = bytearray(path.read_bytes())
    content[offset] ^= 1 << bit
    path.write_bytes(content)


def overwrite(path, offset, new):
    with path.open("r+b") as opened:
        opened.seek(offset)
        opened.write(new)


def append(path, new):
    overwrite(path, path.stat().st_size, new)


def cut(path, size):
    os.truncate(path, size)


def record(block, seq, subject=b"orders.new", payload=b"", time_ns=1_800_000_000 * 10**9):
    """A record of the stream ORDERS, as a server would write it into that block."""
    head = struct.pack("<IQqH", 30 + len(subject) + len(payload), seq, time_ns, len(subject))
    return head + subject + payload + highway_hash(checksum_key(f"ORDERS-{block}"), head[4:20] + subject + payload)


def tombstone(block, seq):
    return record(block, seq | TOMBSTONE, b"")


def consumer_state(position):
    """An `o.dat` with everything up to a sequence from 128 to 16,383 delivered and acknowledged."""
    return b"\x16\x02" + bytes([position & 0x7F | 0x80, position >> 7]) * 4 + bytes(2)


def write_stream(folder, messages, size, block_bytes):
    """A folder of the stream ORDERS with no limits and no index."""
    (folder / "msgs").mkdir(parents=True)
    settings = b'{"name": "ORDERS", "retention": "limits", "num_replicas": 1}'
    (folder / "meta.inf").write_bytes(settings)
    (folder / "meta.sum").write_text(highway_hash(checksum_key("ORDERS"), settings).hex())
    body, per_block = b"orders.new" + bytes(size), block_bytes // (size + 40)
    for block, first in enumerate(range(1, messages + 1, per_block), 1):
        heads = [struct.pack("<IQqH", size + 40, seq, 1 << 60, 10) for seq in range(first, first + per_block)]
        sums = highway_hashes(checksum_key(f"ORDERS-{block}"), [head[4:20] + body for head in heads])
        records = (head + body + checksum.tobytes() for head, checksum in zip(heads, sums, strict=True))
        (folder / "msgs" / f"{block}.blk").write_bytes(b"".join(records))
