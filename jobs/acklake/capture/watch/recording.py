"""A watcher's captures as plain records that name no address, for a drill's recording, and back."""

import asyncio
import gzip
import json
import threading
from collections.abc import Callable, Mapping
from dataclasses import replace

from acklake.capture.snapshot import packed_lines, snapshot_capture
from acklake.facts.flatten import EVENTS_FILE, TIPS_FILE, WATCHED_FILE
from acklake.lake.raw import Capture, server_records
from acklake.model.drill import Snapshot
from acklake.settings import Cluster

FILES = {"tips": TIPS_FILE, "events": EVENTS_FILE, "spans": WATCHED_FILE}


def record_watching(urls: Mapping[str, str], receive: Callable[[Snapshot], None], stop: threading.Event) -> None:
    """At the shipped settings, through each node's monitoring URL."""
    from acklake.capture.watch.watcher import watching  # reading a recording needs no client

    async def until_stopped() -> None:
        async with watching("recorded", Cluster(urls=list(urls.values())), lambda each: receive(as_record(each, urls))):
            while not stop.is_set():
                await asyncio.sleep(0.1)

    asyncio.run(until_stopped())


def as_record(capture: Capture, urls: Mapping[str, str]) -> Snapshot:
    # A silent server gives no name, and whoever started it knows it.
    nodes = {url: node for node, url in urls.items()}
    servers = [
        record.model_copy(update={"server": nodes[str(record.address)], "address": None})
        for record in server_records(capture)
    ]
    watched = {
        field: list(map(json.loads, gzip.decompress(packed).splitlines()))
        for field, file in FILES.items()
        if isinstance(packed := capture.files.get(file), bytes)
    }
    return Snapshot.model_validate({"captured_at": capture.captured_at, "servers": servers, **watched})


def as_capture(record: Snapshot, *, source: str, cluster: str) -> Capture:
    capture = snapshot_capture(record.servers, source=source, cluster=cluster, captured_at=record.captured_at)
    watched = {file: packed_lines(rows) for field, file in FILES.items() if (rows := getattr(record, field))}
    return replace(capture, files={**capture.files, **watched})
