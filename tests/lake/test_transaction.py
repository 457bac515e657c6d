"""Commits to one table, with a paused writer or a compaction between them."""

import io
import json
import random
from datetime import date
from pathlib import Path

import pytest
from deltalake import DeltaTable
from pyarrow.parquet import ParquetFile, write_table

from acklake.errors import AcklakeError
from acklake.lake.head import read_head
from acklake.lake.lease import leased
from acklake.lake.spark import transaction
from acklake.lake.spark.frames import table_frame
from acklake.lake.spark.session import start_spark
from acklake.lake.spark.staged import stage
from acklake.lake.spark.transaction import Change, Transaction
from acklake.lake.storage import vacuum
from acklake.settings import load_settings
from tests.support.command import run_command, sql
from tests.support.lakes import storage_of


def test_a_stale_writers_commit_never_reaches_a_reader(spark):
    storage = storage_of("lake")

    def reject(source):
        return table_frame(spark, "rejects", [{"capture_id": "c", "source": source}])

    def commit_as_the_stale_writer():
        reject("stale").write.format("delta").mode("append").option("userMetadata", "stale").save(
            storage.spark_path("tables/rejects")
        )

    def add(source, meanwhile=lambda: None):
        with leased(storage, 0) as lease:
            lake = Transaction(spark, storage, lease, read_head(storage))
            meanwhile()
            lake.write({"rejects": Change(reject(source))})
            lake.commit()

    add("first")
    with pytest.raises(AcklakeError, match="Another writer changed"):
        add("stopped", meanwhile=commit_as_the_stale_writer)
    add("second")
    commit_as_the_stale_writer()
    add("third")

    assert sorted(row["source"] for row in sql("lake", "FROM rejects")) == ["first", "second", "third"]


def test_deltas_summary_is_right_for_a_table_that_began_without_spark(spark):
    storage, content = storage_of("lake"), io.BytesIO()
    write_table(table_frame(spark, "history_ops", [{"run_id": "r"}]).toArrow(), content)
    for _ in range(2):
        with leased(storage, 0) as lease:
            lake = Transaction(spark, storage, lease, read_head(storage))
            lake.write({"history_ops": Change(None, files=[stage(storage, "history_ops", content.getvalue())])})
            lake.commit()
    summary = json.loads(storage.read(f"tables/history_ops/_delta_log/{2:020}.crc"))
    assert (summary["numFiles"], summary["tableSizeBytes"]) == (2, 2 * len(content.getvalue()))
    assert spark.read.format("delta").load(storage.spark_path("tables/history_ops")).count() == 2


def test_a_tables_tiny_files_are_merged_now_and_then(spark, monkeypatch):
    monkeypatch.setattr(transaction, "COMPACT_EVERY", 3)
    storage, files, large = storage_of("lake"), [], random.Random(0).randbytes(1 << 20).hex()
    for number, reason in enumerate([large, "tiny", "tiny", "tiny", "tiny"]):
        with leased(storage, 0) as lease:
            lake = Transaction(spark, storage, lease, read_head(storage))
            rows = table_frame(spark, "rejects", [{"line": number, "reason": reason}])
            lake.write({"rejects": Change(rows.coalesce(1))})
            lake.compact_now_and_then()
            lake.commit()
        files.append(set(DeltaTable("lake/tables/rejects").file_uris()))

    assert list(map(len, files)) == [1, 2, 3, 2, 3]
    assert files[0] < files[-1]
    assert sorted(row["line"] for row in sql("lake", "FROM rejects")) == [0, 1, 2, 3, 4]


def test_after_maintenance_every_day_is_sorted_by_stream_and_merged_days_are_left_alone(spark, monkeypatch):
    # These rows are nearly all null, and so pass for small input, which Spark would interpret for many minutes.
    compiled = {"spark.sql.codegen.factoryMode": "FALLBACK"}
    monkeypatch.setenv("ACKLAKE_SPARK_CONF", json.dumps(compiled))
    start_spark(load_settings(), None)
    storage, merged, scattered = storage_of("lake"), date(2026, 1, 1), date(2026, 1, 2)

    def capture(day):
        row = table_frame(spark, "replica_sequences", [{"day": day}])
        rows = spark.range(150_000 * (2 if day == merged else 1)).crossJoin(row.drop("stream", "last_seq"))
        rows = rows.selectExpr("*", "printf('S%03d', id * 37 % 200) AS stream", "id AS last_seq")
        return {"replica_sequences": Change(rows.select(row.columns).coalesce(1))}

    def files(day):
        folder = f"day={day or '__HIVE_DEFAULT_PARTITION__'}"
        return [file for file in DeltaTable("lake/tables/replica_sequences").file_uris() if folder in file]

    def fragmented():
        return vacuum.fragmented_partitions(
            storage, "replica_sequences", read_head(storage).versions["replica_sequences"]
        )

    with leased(storage, 0) as lease:
        lake = Transaction(spark, storage, lease, read_head(storage))
        for day in (merged, scattered, scattered, None, None):
            lake.write(capture(day))
        lake.commit()
    everything = "SELECT day, stream, count(*), sum(last_seq) FROM replica_sequences GROUP BY ALL ORDER BY ALL"
    rows, untouched = sql("lake", everything), files(merged)
    assert sum(fragmented().values()) == sum(Path(file).stat().st_size for file in files(scattered) + files(None))

    run_command("maintain")

    assert (sql("lake", everything), files(merged), fragmented()) == (rows, untouched, {})
    for day in (merged, scattered, None):
        (file,) = map(ParquetFile, files(day))
        groups = [file.read_row_group(number)["stream"].to_pylist() for number in range(file.num_row_groups)]
        assert [(min(group), max(group)) for group in groups] == [("S000", "S099"), ("S100", "S199")]
