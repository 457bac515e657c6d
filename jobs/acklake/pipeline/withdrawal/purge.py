"""Finishes an erasure. Rows that have left the tables are still in old data files, Delta's log and checkpoints."""

import io
import json
import logging
from collections import defaultdict
from collections.abc import Collection

from acklake.lake import raw
from acklake.lake.head import read_head
from acklake.lake.lease import Lease
from acklake.lake.storage.base import Storage
from acklake.lake.withdrawn import Withdrawn, read_withdrawn, update_withdrawn
from acklake.text.words import counted

log = logging.getLogger(__name__)


def purge(storage: Storage, lease: Lease) -> None:
    """It is recorded as done last, so that the next run takes it up after a crash."""
    if not (erased := read_withdrawn(storage).unpurged):
        return
    from acklake.lake.storage import vacuum  # deltalake is slow to import

    def mark(record: Withdrawn) -> None:
        for capture_id in erased:
            record.forgotten[capture_id].is_purged = True

    for capture_id in erased & {key.split("/")[1] for key in storage.keys("raw")}:
        raw.delete_capture(storage, capture_id)
    head = read_head(storage)
    for table, version in head.versions.items():
        lease.confirm()
        vacuum.vacuum(storage, table, version, 0)
        vacuum.drop_history(storage, table, version)
    lease.confirm()
    vacuum.delete_stray_memory(storage, head)
    users = defaultdict(set)
    for cluster, points in head.checkpoints.items():
        for point in points:
            users[point.folder].add(f"cluster {cluster}")
    for folder, series in users.items():
        _keep_only(storage, f"memory/{folder}", series)
    update_withdrawn(storage, mark)
    log.info("Deleted the tables' old files and history, which finishes erasing %s", counted(len(erased), "capture"))


def _keep_only(storage: Storage, folder: str, series: Collection[str]) -> None:
    """The clusters of one run share a folder, which outlives the checkpoint of any one of them."""
    from pyarrow import parquet

    for key in storage.keys(folder):
        name = key.rpartition("/")[2]
        if name.endswith(".json"):
            states = json.loads(storage.read(key) or b"{}")
            if states.keys() - series:
                storage.write(key, json.dumps({each: states[each] for each in states if each in series}).encode())
        elif name.endswith(".parquet"):
            rows = parquet.ParquetFile(io.BytesIO(storage.read(key) or b"")).read()
            # In format 1, each kind of state is a struct column with a `series` of its own.
            flat = rows.flatten()
            owners = [flat[column].to_pylist() for column in flat.column_names if column.split(".")[-1] == "series"]
            wanted = [any(each in series for each in row) for row in zip(*owners, strict=True)]
            if not all(wanted):
                parquet.write_table(rows.filter(wanted), content := io.BytesIO())
                storage.delete(f"{folder}/.{name}.crc")
                storage.write(key, content.getvalue())
