"""Writes the Delta tables as one transaction. Only Spark commits rows, and only under the lease."""

import uuid
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import UTC, datetime

from delta import DeltaTable
from pyspark.sql import DataFrame, SparkSession

from acklake.errors import AcklakeError
from acklake.lake.head import Head, replace_head
from acklake.lake.lease import Lease, LeaseLost
from acklake.lake.schemas import schemas, table_key
from acklake.lake.spark.frames import table_frame
from acklake.lake.spark.staged import File, commit_staged
from acklake.lake.storage import delta_log
from acklake.lake.storage.base import Storage

# A commit is mostly planning and waiting for storage, so a few at once overlap well.
PARALLEL_COMMITS = 4
COMPACT_EVERY = 24  # commits
# A run leaves larger files to maintenance, so that its cost does not grow through the day.
TINY_FILE_BYTES = 1 << 20
MERGE_BELOW = "spark.databricks.delta.optimize.minFileSize"
# Delta would trim the log as it commits, and could take the version that the head still names. `maintain` trims it.
NEW_TABLE_PROPERTIES = {"delta.enableExpiredLogCleanup": "false"}


@dataclass(frozen=True)
class Change:
    """Rows to add to a table, in place of those that `replacing` (SQL) selects."""

    rows: DataFrame | None
    replacing: str | None = None
    files: Sequence[File] = ()  # with more rows


EVERYTHING = "true"


def of_captures(capture_ids: Iterable[str], column: str = "capture_id") -> str:
    """SQL that selects the rows of these captures, whose ids are ours and hold no quote."""
    listed = ", ".join(f"'{capture_id}'" for capture_id in capture_ids)
    return f"{column} IN ({listed})" if listed else "false"


class Transaction:
    """Nothing that it writes is visible to readers until `commit` replaces the head."""

    def __init__(
        self, spark: SparkSession, storage: Storage, lease: Lease, head: Head, *, rebuilding: bool = False
    ) -> None:
        """`rebuilding` promises to write every table anew, so that one which is gone is no obstacle."""
        self.spark = spark
        self.storage = storage
        self.id = f"{datetime.now(UTC):%Y%m%dT%H%M%SZ}-{uuid.uuid4().hex[:8]}"
        self._lease = lease
        self._head = head
        self._versions = dict(head.versions)
        gone = [table for table, version in head.versions.items() if not delta_log.has_version(storage, table, version)]
        if gone and not rebuilding:
            raise AcklakeError(f"The table {storage.uri(table_key(gone[0]))} is gone. Run `acklake rebuild`.")
        # From here on, no earlier writer can replace the head.
        self._save(head.upgraded().model_copy(update={"writing": self.id}))
        for table in gone:
            del self._versions[table]
            storage.delete_all(table_key(table))
        # `captures` first, so that it never lists a capture whose rows have been taken back.
        self._each(self._take_back, self._versions.keys() & {"captures"})
        self._each(self._take_back, self._versions.keys() - {"captures"})
        if head.writing:
            storage.delete_all(f"memory/{head.writing}")
        self._before = dict(self._versions)

    def read(self, table: str) -> DataFrame:
        """The table as it stood when the transaction began."""
        if table not in self._before:
            return table_frame(self.spark, table)
        return self.spark.read.format("delta").option("versionAsOf", self._before[table]).load(self._path(table))

    def write(self, changes: Mapping[str, Change]) -> None:
        self._each(lambda table: self._write(table, changes[table]), changes)

    def delete(self, conditions: Mapping[str, str]) -> None:
        """Remove the rows that each table's SQL selects."""
        self._each(lambda table: self._alter(table, lambda delta: delta.delete(conditions[table])), conditions)

    def compact(self, partitions: Mapping[str, Iterable[str]]) -> None:
        """Merge each table's files. Sorting rewrites merged ones too, so it keeps to the partitions given as SQL."""

        def merge(table: str) -> None:
            if column := schemas()[table].sort_by:
                chosen = " OR ".join(partitions[table])
                self._alter(table, lambda delta: delta.optimize().where(chosen).executeZOrderBy(column))
            else:
                self._merge_files(table)

        self._each(merge, partitions)

    def compact_now_and_then(self) -> None:
        """Each run adds a file to a table, which every reader of that day would pay for until the next maintenance."""
        due = [
            table
            for table, version in self._before.items()
            if version // COMPACT_EVERY < self._versions[table] // COMPACT_EVERY
        ]
        usual = self.spark.conf.get(MERGE_BELOW)
        self.spark.conf.set(MERGE_BELOW, TINY_FILE_BYTES)
        try:
            self._each(self._merge_files, due)
        finally:
            self.spark.conf.set(MERGE_BELOW, str(usual))

    def create_missing_tables(self, *, but: Iterable[str] = ()) -> None:
        """So that other readers of Delta find every table, even an empty one."""
        missing = schemas().keys() - self._versions.keys() - set(but)
        self.write({table: Change(None) for table in sorted(missing)})

    def commit(self, **fields: object) -> None:
        done = {"versions": dict(self._versions), "writing": None, "committed_at": datetime.now(UTC)}
        self._save(self._head.model_copy(update=fields | done))

    def _write(self, table: str, change: Change) -> None:
        if (
            change.rows is None
            and table not in self._versions
            and delta_log.latest_version(self.storage, table) is None
        ):
            columns = table_frame(self.spark, table).schema.json()
            self._commit_to(table, lambda: delta_log.begin(self.storage, table, columns, NEW_TABLE_PROPERTIES, self.id))
        elif change.rows is not None or change.replacing or self._is_outdated(table):
            self._write_rows(table, table_frame(self.spark, table) if change.rows is None else change.rows, change)
        if change.files:
            self._commit_to(table, lambda: commit_staged(self.spark, self._path(table), change.files))

    def _is_outdated(self, table: str) -> bool:
        """A crashed run created it, or an earlier release did, with fewer columns."""
        return table not in self._versions or not set(schemas()[table].names) <= set(self.read(table).columns)

    def _write_rows(self, table: str, rows: DataFrame, change: Change) -> None:
        schema = schemas()[table]
        if schema.sort_by:  # maintenance never touches a day that was written as one file
            rows = rows.sortWithinPartitions(*schema.partition_by, schema.sort_by)
        writer = rows.write.format("delta").partitionBy(*schema.partition_by)
        if table not in self._versions or change.replacing == EVERYTHING:
            writer = writer.mode("overwrite").options(overwriteSchema=True, **NEW_TABLE_PROPERTIES)
            writer = writer.options(**dict(schema.properties))
        elif change.replacing:
            writer = writer.mode("overwrite").option("replaceWhere", change.replacing).option("mergeSchema", True)
        else:
            writer = writer.mode("append").option("mergeSchema", True)
        self._commit_to(table, lambda: writer.save(self._path(table)))

    def _merge_files(self, table: str) -> None:
        self._alter(table, lambda delta: delta.optimize().executeCompaction())

    def _take_back(self, table: str) -> None:
        """Undo what a run wrote and did not finish. A table that it created is overwritten by its first write."""
        version = self._versions[table]
        strays = delta_log.commits_after(self.storage, table, version)
        self._versions[table] += len(strays)
        if delta_log.change_rows(strays):
            self._alter(table, lambda delta: delta.restoreToVersion(version))

    def _alter(self, table: str, action: Callable[[DeltaTable], object]) -> None:
        self._commit_to(table, lambda: action(DeltaTable.forPath(self.spark, self._path(table))))

    def _commit_to(self, table: str, action: Callable[[], object]) -> None:
        self._lease.confirm()
        self.spark.conf.set("spark.databricks.delta.commitInfo.userMetadata", self.id)
        try:
            action()
        except Exception:
            self._lease.confirm()  # a lost lease is the cause to tell, if there is one
            raise
        known = self._versions.get(table)
        if known is None:
            known = (delta_log.latest_version(self.storage, table) or 0) - 1
        commits = delta_log.commits_after(self.storage, table, known)
        if any(delta_log.change_rows([commit]) for commit in commits if commit.transaction != self.id):
            self._lease.confirm()
            raise AcklakeError(
                f"Another writer changed {self.storage.uri(table_key(table))} during this run, so it stopped. "
                "The next run takes that change back and finishes the work."
            )
        self._versions[table] = known + len(commits)

    def _save(self, head: Head) -> None:
        self._lease.confirm()
        if not replace_head(self.storage, self._head, head):
            raise LeaseLost(self.storage)
        self._head = head

    def _path(self, table: str) -> str:
        return self.storage.spark_path(table_key(table))

    @staticmethod
    def _each(action: Callable[[str], None], tables: Iterable[str]) -> None:
        with ThreadPoolExecutor(PARALLEL_COMMITS) as pool:
            list(pool.map(action, tables))
