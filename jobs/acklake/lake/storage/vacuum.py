"""Removes what no table and no checkpoint uses any more. It commits nothing, so it needs no Spark."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import PurePosixPath
from urllib.parse import unquote

import pyarrow as pa
from deltalake import DeltaTable
from deltalake.exceptions import DeltaError
from sqlglot import exp

from acklake.errors import AcklakeError
from acklake.lake.head import Head
from acklake.lake.schemas import schemas, table_key
from acklake.lake.storage import delta_log
from acklake.lake.storage.base import Storage

SMALL_FILE_BYTES = 64 << 20


def fragmented_partitions(storage: Storage, table: str, version: int) -> dict[str, int]:
    """The bytes in each partition that has small files to merge, by the SQL that selects it."""
    columns = {name: f"partition.{name}" for name in schemas()[table].partition_by}
    with _opened(storage, table, version) as delta:
        files = pa.table(delta.get_add_actions(flatten=True)).select(["size_bytes", *columns.values()]).to_pylist()
    partitions = defaultdict(list)
    for file in files:
        tests = [f"{name} <=> {exp.convert(file[column]).sql('spark')}" for name, column in columns.items()]
        partitions[" AND ".join(tests) or "true"].append(file["size_bytes"])
    return {sql: sum(sizes) for sql, sizes in partitions.items() if sum(size < SMALL_FILE_BYTES for size in sizes) > 1}


def vacuum(storage: Storage, table: str, version: int, hours: int) -> int:
    """Delete the data files that have been out of use for `hours` as of this version. Returns how many."""
    with _opened(storage, table, version) as delta:
        listed = delta.vacuum(hours, dry_run=True, enforce_retention_duration=False, full=True)
    keys = set(storage.keys(table_key(table))) if listed else set()
    # In a folder Hadoop keeps a hidden checksum beside each file, which goes when its file does.
    unused = [path for name in listed if not (path := PurePosixPath(table_key(table), unquote(name))).match(".*")]
    for key in keys & {str(file) for path in unused for file in (path, path.with_name(f".{path.name}.crc"))}:
        storage.delete(key)
    return len(unused)


def trim_log(storage: Storage, table: str, version: int) -> None:
    """Delete the log's entries older than Delta's 30 days, unless commits beyond the head's version are unsettled."""
    if delta_log.commits_after(storage, table, version):
        return
    with _opened(storage, table, version) as delta:
        delta.cleanup_metadata()
    keys = storage.keys(f"{table_key(table)}/_delta_log")
    numbered = {key: int(found[1]) for key in keys if (found := re.search(r"/\.?(\d{20})\.[^/]+$", key))}
    oldest = min(number for key, number in numbered.items() if not key.endswith(".crc"))
    for key, number in numbered.items():
        if number < oldest:  # checksums, which deltalake leaves behind
            storage.delete(key)


def drop_history(storage: Storage, table: str, version: int) -> None:
    """Leave the log with this version alone. Its statistics quote the least and greatest values of removed files."""
    folder = f"{table_key(table)}/_delta_log"
    keys = storage.keys(folder)
    numbered = {key: int(found[1]) for key in keys if (found := re.search(r"/\.?(\d{20})\.[^/]+$", key))}
    summed_up = max(
        (number for key, number in numbered.items() if key.endswith(".parquet") and number <= version), default=0
    )
    for key in keys:
        if PurePosixPath(key).match(".*.crc"):  # Hadoop's checksums, of files that are about to change
            storage.delete(key)
    for key, number in numbered.items():
        if key.endswith(".json") and number >= summed_up:
            actions = [json.loads(line) for line in (storage.read(key) or b"").splitlines()]
            if [action["remove"].pop("stats") for action in actions if "stats" in action.get("remove", ())]:
                storage.write(key, "".join(f"{json.dumps(action)}\n" for action in actions).encode())
    if summed_up < version:
        with _opened(storage, table, version) as delta:
            delta.create_checkpoint()
    for key, number in numbered.items():
        if number < version:
            storage.delete(key)


def delete_stray_memory(storage: Storage, head: Head) -> None:
    """What a run saved and did not live to commit or to delete."""
    used = {point.folder for points in head.checkpoints.values() for point in points}
    for folder in {key.split("/")[1] for key in storage.keys("memory")} - used:
        storage.delete_all(f"memory/{folder}")


@contextmanager
def _opened(storage: Storage, table: str, version: int) -> Iterator[DeltaTable]:
    uri = storage.uri(table_key(table))
    try:
        yield DeltaTable(uri, version=version, storage_options=storage.delta_options())
    except (DeltaError, OSError) as error:
        cause = str(error).splitlines()[0]
        raise AcklakeError(f"Cannot maintain {uri}: {cause}. `acklake doctor` checks the lake.") from None
