"""Made-up logs of nats-server, and what is read from them."""

import gzip
import json
from datetime import UTC, datetime, timedelta
from pathlib import Path

from acklake.capture.logs.placing import LogOptions, log_captures
from acklake.facts.flatten import EVENTS_FILE

BEGINNING = datetime(2026, 1, 5, 10, 0, 0, 100, tzinfo=UTC)
NOISE = "[INF] 10.0.0.7:43844 - rid:46 - Route connection created"
STOP = ("[INF] Initiating Shutdown...", "[INF] JetStream Shutdown", "[INF] Server Exiting..")
ORPHAN = "[WRN] Detected orphaned stream 'APP > JOBS', will cleanup"
NO_QUORUM = "[WRN] JetStream cluster stream 'APP > JOBS' has NO quorum, stalled"
OUTDATED = "[WRN] Filestore [JOBS] Stream state outdated, last block has additional entries, will rebuild"
BAD_META = "[WRN] RAFT [44jzkV9D - _meta_] Snapshot corrupt, checksums did not match"
IO_ERROR = "[ERR] Filestore [JOBS] Critical write error: write /data/7.blk: input/output error"


def start(name="n1", cluster="lab"):
    banner = ("Version:  2.12.1", f"Cluster:  {cluster}", f"Name:     {name}")
    return ("[INF] Starting nats-server", *(f"[INF]   {line}" for line in banner), "[INF] Server is ready")


def lines(*messages, at=BEGINNING, step_s=1, pid=7):
    return [
        f"[{pid}] {at + timedelta(seconds=place * step_s):%Y/%m/%d %H:%M:%S.%f} {message}"
        for place, message in enumerate(messages)
    ]


def write_log(name, content):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    data = content if isinstance(content, bytes) else "".join(f"{line}\n" for line in content).encode()
    path.write_bytes(gzip.compress(data) if path.suffix == ".gz" else data)
    return path


def read_logs(*paths, known=(), zone=UTC, **options):
    return list(log_captures(paths, known, LogOptions(zone=zone, **options)))


def events_in(captures):
    packed = (capture.files[EVENTS_FILE] for capture in captures)
    return [json.loads(line) for content in packed for line in gzip.decompress(content).splitlines()]
