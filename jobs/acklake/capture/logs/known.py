"""The servers that a lake has seen, which place a log in its cluster and its time zone."""

import zlib
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

from acklake.facts.flatten import SNAPSHOT_FILE
from acklake.lake import raw
from acklake.lake.head import read_head
from acklake.lake.storage.base import Storage
from acklake.model.drill import CLUSTER_PREFIX

_JUDGED = "SELECT DISTINCT cluster, server, server_id, started_at FROM server_states WHERE cluster IS NOT NULL"


class KnownServer(NamedTuple):
    cluster: str
    server: str
    server_id: str | None
    started_at: datetime | None


def known_servers(storage: Storage) -> list[KnownServer]:
    """Of the snapshots that were judged, and of those that wait."""
    known = set()
    for capture_id in raw.inbox(storage):
        manifest = raw.read_manifest(storage, capture_id)
        if manifest and manifest.kind == "snapshot" and manifest.cluster:
            with suppress(OSError, EOFError, ValueError, zlib.error):  # `run` reports a damaged capture
                for record in raw.unpack_records(storage.read(manifest.key(SNAPSHOT_FILE)) or b""):
                    server_id = record.jsz.server_id if record.jsz else None
                    known.add(KnownServer(manifest.cluster, record.server, server_id, record.started_at))
    if read_head(storage).versions:
        from acklake.lake.reader import Reader  # DuckDB is slow to import

        known |= {KnownServer(**row) for row in Reader.of_lake(storage).rows(_JUDGED)}
    return sorted((each for each in known if not each.cluster.startswith(CLUSTER_PREFIX)), key=repr)
