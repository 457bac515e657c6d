"""Compaction, vacuum and retention, on a lake whose four captures are ten, eight, six and four days old."""

import os
import shutil
import time
from datetime import UTC, datetime
from pathlib import Path

import pytest
from deltalake import DeltaTable

from acklake.lake import raw
from acklake.lake.head import read_head
from acklake.lake.storage import delta_log, vacuum
from tests.support.command import sql
from tests.support.lakes import copy_lake, import_round, storage_of, tables_of, verdict_of, write_run

OUTLIVING = ("findings", "stored_incidents", "captures")


def data_files(table):
    return list(Path("lake/tables", table).glob("*.parquet"))


def retain(monkeypatch, **settings):
    for name, value in settings.items():
        monkeypatch.setenv(f"ACKLAKE_RETENTION_{name.upper()}", str(value))


def test_without_a_retention_no_evidence_goes_and_open_readers_keep_their_files(acklake, undisturbed, monkeypatch):
    storage = storage_of(copy_lake(undisturbed, "lake"))
    opened_before = read_head(storage)
    last_year = time.time() - 365 * 86400
    for file in data_files("captures"):
        os.utime(file, (last_year, last_year))
    storage.write("memory/of-a-dead-run/part-0.parquet", b"")

    done = acklake("maintain", "--format", "json").json

    assert done["compacted_tables"] > 0
    assert (done["expired_captures"], done["expired_rows"], done["vacuumed_files"]) == (0, 0, 0)
    assert tables_of("lake") == tables_of("lake", opened_before) == tables_of(undisturbed)
    assert storage.keys("raw") == storage_of(undisturbed).keys("raw")
    assert storage.keys("memory") == storage_of(undisturbed).keys("memory")

    retain(monkeypatch, vacuum_hours=0)
    assert "compacted 0 tables" in acklake("maintain").out
    assert len(data_files("captures")) == 1
    assert len(list(Path("lake/tables/captures").glob(".*.crc"))) == 1
    assert tables_of("lake") == tables_of(undisturbed)


@pytest.fixture(scope="module")
def expired(acklake, undisturbed, tmp_path_factory):
    """The lake after a retention of seven days, which takes the capture that showed the loss."""
    lake = copy_lake(undisturbed, tmp_path_factory.mktemp("expired"))
    with pytest.MonkeyPatch.context() as patch:
        retain(patch, raw_days=7, table_days=7, vacuum_hours=0)
        foreseen = acklake("maintain", "--dry-run", "--lake", lake, "--format", "json").json
        assert tables_of(lake) == tables_of(undisturbed)
        done = acklake("maintain", "--lake", lake, "--format", "json").json
    assert foreseen == done | {"vacuumed_files": 0}
    return lake


def test_findings_and_incidents_outlive_retention(expired, undisturbed):
    kept, whole = tables_of(expired), tables_of(undisturbed)
    later = sorted(row["capture_id"] for row in whole["captures"])[2:]
    assert raw.all_captures(storage_of(expired)) == later
    assert kept["replica_sequences"] == [row for row in whole["replica_sequences"] if row["capture_id"] in later]
    assert len(list(expired.glob("tables/replica_sequences/*/*.parquet"))) == 2
    assert [kept[table] for table in OUTLIVING] == [whole[table] for table in OUTLIVING]
    assert verdict_of(expired) == verdict_of(undisturbed)


@pytest.mark.parametrize("tables_are_there", [True, False])
def test_rebuild_refuses_once_retention_has_taken_raw_captures(acklake, expired, tables_are_there):
    head = read_head(storage_of(copy_lake(expired, "lake")))
    if not tables_are_there:
        shutil.rmtree("lake/tables")
    refusal = acklake("rebuild", code=3).err
    assert "Retention has removed raw captures that the tables still reflect" in refusal
    assert read_head(storage_of("lake")) == head


def test_a_late_capture_is_replayed_as_far_as_the_rows_reach_and_no_further(acklake, corpus, expired):
    before = tables_of(copy_lake(expired, "lake"))
    too_late = import_round(corpus, "lake", 1, days_ago=9)
    late = import_round(corpus, "lake", 3, days_ago=5)

    acklake("run")

    after = tables_of("lake")
    assert [(row["capture_id"], "retention" in row["reason"]) for row in after["rejects"]] == [(too_late, True)]
    assert late in {row["capture_id"] for row in after["stream_health"]}
    assert losses(after) == losses(before)


def test_incidents_stand_when_both_the_rows_and_the_rules_memory_are_gone(acklake, corpus, expired):
    before = tables_of(copy_lake(expired, "lake"))
    shutil.rmtree("lake/memory")
    new = import_round(corpus, "lake", 4, days_ago=2)

    acklake("run")

    after = tables_of("lake")
    assert [row for row in after["findings"] if row["capture_id"] != new] == before["findings"]
    assert len(after["stream_health"]) > len(before["stream_health"])
    assert losses(after) == losses(before)
    assert read_head(storage_of("lake")).checkpoints["prod"][-1].capture_id == new


def losses(tables):
    found = [row for row in tables["stored_incidents"] if row["rule"] == "sequence_regression"]
    assert found
    return [(row["incident_id"], row["opened_at"], row["resolved_at"]) for row in found]


def test_retention_keeps_the_newest_capture_waiting_captures_and_a_runs_verdict(acklake, demo_lake, monkeypatch):
    before = tables_of(copy_lake(demo_lake, "lake"))
    (waiting,) = acklake("import", write_run("store"), "--format", "json").json
    newest = {row["capture_id"] for row in sql("lake", "FROM latest_captures")}
    monkeypatch.setattr("acklake.pipeline.retention._ago", lambda _: datetime(2200, 1, 1, tzinfo=UTC))
    retain(monkeypatch, raw_days=1, table_days=1)

    acklake("maintain")

    after = tables_of("lake")
    assert raw.all_captures(storage_of("lake")) == [waiting["capture_id"]]
    assert {row["capture_id"] for row in after["server_states"]} == newest
    assert before["history_ops"]
    assert after["history_ops"] == after["publish_acks"] == after["replica_contents"] == []
    for table in (*OUTLIVING, "run_verdicts", "node_verdicts", "fault_runs"):
        assert after[table] == before[table]
    assert verdict_of("lake") == verdict_of(demo_lake)


def test_the_log_is_trimmed_up_to_a_checkpoint(undisturbed):
    storage = storage_of(copy_lake(undisturbed, "lake"))
    version = read_head(storage).versions["captures"]
    DeltaTable("lake/tables/captures").create_checkpoint()
    last_year = time.time() - 365 * 86400
    for file in Path("lake/tables/captures/_delta_log").iterdir():
        os.utime(file, (last_year, last_year))

    vacuum.trim_log(storage, "captures", version - 1)  # as if a crashed run had made the last commit
    assert delta_log.has_version(storage, "captures", version - 1)

    vacuum.trim_log(storage, "captures", version)
    assert not [key for key in storage.keys("tables/captures/_delta_log") if f"{version - 1:020}" in key]
    assert tables_of("lake") == tables_of(undisturbed)
