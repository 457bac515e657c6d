"""The little that we do with a Delta table's log ourselves: see which commits there are, and begin an empty one."""

import json
import re
import time
import uuid
from collections.abc import Mapping
from dataclasses import dataclass

from acklake.errors import AcklakeError
from acklake.lake.schemas import schemas, table_key
from acklake.lake.storage.base import Storage


@dataclass(frozen=True)
class Commit:
    version: int
    transaction: str | None  # the id of ours that made it
    # The files that it changed rows with. A compaction has none.
    added: list[str]
    removed: list[str]


def change_rows(commits: list[Commit]) -> bool:
    """Whether these commits together leave other rows than they found. One that was taken back does not."""
    added = sorted(path for commit in commits for path in commit.added)
    return added != sorted(path for commit in commits for path in commit.removed)


def has_version(storage: Storage, table: str, version: int) -> bool:
    return storage.read(_key(table, version)) is not None


def latest_version(storage: Storage, table: str) -> int | None:
    keys = storage.keys(f"{table_key(table)}/_delta_log")
    return max((int(found[1]) for key in keys if (found := re.search(r"/(\d{20})\.json$", key))), default=None)


def commits_after(storage: Storage, table: str, version: int) -> list[Commit]:
    """Steps on from a known version, since listing the log would cost more the longer it is."""
    commits = []
    while (content := storage.read(_key(table, version := version + 1))) is not None:
        try:
            actions = [json.loads(line) for line in content.splitlines()]
        except ValueError:
            raise AcklakeError(
                f"{storage.uri(_key(table, version))} is damaged. Delete {table_key(table)} and run `acklake rebuild`."
            ) from None
        info: dict[str, str] = next((action["commitInfo"] for action in actions if "commitInfo" in action), {})
        added, removed = (
            [action[verb]["path"] for action in actions if action.get(verb, {}).get("dataChange")]
            for verb in ("add", "remove")
        )
        commits.append(Commit(version, info.get("userMetadata"), added, removed))
    return commits


def begin(storage: Storage, table: str, columns: str, properties: Mapping[str, str], transaction: str) -> None:
    """Version 0 of a table with no rows, unless there is one. Spark takes a second to write these three lines."""
    schema, now = schemas()[table], round(time.time() * 1000)
    description = {
        "id": str(uuid.uuid4()),
        "format": {"provider": "parquet", "options": {}},
        "schemaString": columns,
        "partitionColumns": list(schema.partition_by),
        "configuration": {**properties, **dict(schema.properties)},
        "createdTime": now,
    }
    info = {"timestamp": now, "operation": "CREATE TABLE", "operationParameters": {}, "userMetadata": transaction}
    protocol = {"minReaderVersion": 1, "minWriterVersion": 2}
    actions = ({"commitInfo": info}, {"protocol": protocol}, {"metaData": description})
    if storage.swap(_key(table, 0), None, "".join(f"{json.dumps(action)}\n" for action in actions).encode()):
        # Without this summary, Spark's next commit takes a dozen jobs to work it out.
        counts = {"tableSizeBytes": 0, "numFiles": 0, "numMetadata": 1, "numProtocol": 1}
        lists: dict[str, list[str]] = {"setTransactions": [], "domainMetadata": [], "allFiles": []}
        summary = counts | lists | {"metadata": description, "protocol": protocol}
        storage.write(_key(table, 0).replace(".json", ".crc"), f"{json.dumps(summary)}\n".encode())


def _key(table: str, version: int) -> str:
    return f"{table_key(table)}/_delta_log/{version:020}.json"
