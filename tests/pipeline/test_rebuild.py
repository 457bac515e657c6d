"""The tables follow from the raw captures alone, however late those come and whatever became of the tables."""

import shutil
from pathlib import Path

import pytest

from acklake.lake import raw
from tests.support.command import sql
from tests.support.lakes import assert_undisturbed, copy_lake, import_round, storage_of, tables_of


def test_rebuild_makes_lost_tables_again_and_keeps_what_people_said(acklake, undisturbed):
    storage = storage_of(copy_lake(undisturbed, "lake"))
    acklake("silence", "--cluster", "prod", "--for", "1d", "--reason", "known")
    storage.write("state/deliveries/one.json", b'{"channel": "mail:sre@example.com"}')
    state = {key: storage.read(key) for key in storage.keys("state")}
    log = sql("lake", "FROM validations")
    shutil.rmtree("lake/tables/findings")
    shutil.rmtree("lake/memory")
    for file in Path("lake/tables/captures").glob("*.parquet"):
        file.write_bytes(b"not parquet")

    acklake("rebuild")

    assert_undisturbed("lake", undisturbed)
    assert {key: storage.read(key) for key in storage.keys("state")} == state
    assert all(row["silenced_until"] for row in sql("lake", "FROM open_incidents"))
    grown = sql("lake", "FROM validations")
    assert all(row in grown for row in log)


@pytest.mark.parametrize("content", [None, b'{"form'], ids=["gone", "damaged"])
def test_a_lost_head_stops_runs_but_not_captures_and_is_salvaged(acklake, corpus, undisturbed, content):
    storage = storage_of(copy_lake(undisturbed, "lake"))
    storage.delete("head.json") if content is None else storage.write("head.json", content)
    import_round(corpus, "lake", 4, days_ago=2)
    assert "Run `acklake rebuild`" in acklake("run", code=3).err

    # With a capture gone too the rebuild is refused, and the lake still opens again.
    raw.delete_capture(storage, raw.all_captures(storage)[0])
    assert "Something has removed raw captures" in acklake("rebuild", code=3).err
    assert tables_of("lake") == tables_of(undisturbed)


@pytest.mark.system
def test_a_capture_days_late_gives_the_same_tables_and_a_damaged_one_stops_nothing(
    acklake, corpus, first_half, undisturbed
):
    storage = storage_of(copy_lake(first_half, "lake"))
    import_round(corpus, "lake", 4, days_ago=4)
    acklake("run")
    import_round(corpus, "lake", 3, days_ago=6)
    damaged = import_round(corpus, "lake", 1, days_ago=3, cluster="other")
    key = f"raw/{damaged}/{raw.SNAPSHOT_FILE}"
    storage.write(key, storage.read(key)[:-20] + bytes(20))

    acklake("run")

    found = tables_of("lake")
    assert [(row["source"], "SHA-256" in row["reason"]) for row in found["rejects"]] == [(key, True)]
    sound = {table: [row for row in rows if row.get("capture_id") != damaged] for table, rows in found.items()}
    assert sound == tables_of(undisturbed)
