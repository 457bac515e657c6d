"""Short ways to write ledgers."""

import gzip
import hashlib
import json
from pathlib import Path

from acklake.capture.files import read_evidence
from acklake.lake.raw import ACKS_FILE
from tests.support.stories import at


def sha256(text):
    return hashlib.sha256(text.encode()).hexdigest()


def acks(first, last, second, name=None, **fields):
    """Acks of the stream S, a millisecond apart. With a `name`, they have message ids that begin with it."""
    return [
        {"stream": "S", "seq": seq, "time": at(second + seq / 1000).isoformat()}
        | ({"msg_id": f"{name}-{seq}"} if name else {})
        | fields
        for seq in range(first, last + 1)
    ]


def json_lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def write(content, name="acks"):
    """`content` is rows, text or bytes."""
    content = json_lines(content) if isinstance(content, list) else content
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return Path(name)


def capture_of(content, cluster="prod"):
    (capture,) = read_evidence([write(content)], Path(), cluster)
    return capture


def stored(capture):
    return [json.loads(line) for line in gzip.decompress(capture.files[ACKS_FILE]).splitlines()]
