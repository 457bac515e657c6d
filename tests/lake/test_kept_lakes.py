"""Every release opens the lakes of all earlier formats. tests/support/keep_lake.py makes them."""

import tarfile
from dataclasses import replace

import pytest

from acklake.lake.head import FORMAT
from acklake.lake.schemas import Column, schemas
from tests.support.command import run_command, sql
from tests.support.lakes import CASE
from tests.support.processes import ROOT

LOSS = "SELECT incident_id, stream, from_seq, to_seq FROM open_incidents WHERE rule = 'sequence_regression'"


@pytest.fixture(autouse=True, params=range(1, FORMAT + 1), ids="format {}".format)
def _kept_lake(request, tmp_path):
    with tarfile.open(ROOT / "tests" / "data" / f"lake-format-{request.param}.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")


def test_it_can_be_read():
    assert run_command("status", "--format", "json").json["verdict"] == "critical"
    assert [(row["stream"], row["from_seq"], row["to_seq"]) for row in sql("lake", LOSS)] == [("PAYMENTS", 501, 800)]
    assert sql("lake", "SELECT lost_count FROM run_verdicts") == [{"lost_count": 1}]
    assert sql("lake", "SELECT reason FROM silences") == [{"reason": "kept"}]
    for table in sql("lake", "SHOW TABLES"):
        sql("lake", f"FROM {table['name']}")


@pytest.mark.parametrize("table", ["replica_sequences", "captures", "incidents"])
def test_a_column_that_was_added_since_reads_as_null(table, monkeypatch):
    old, name = schemas()[table], "stored_incidents" if table == "incidents" else table
    before = sql("lake", f"FROM {name} ORDER BY ALL")
    kinds = ("string", "bigint", "boolean", "timestamp", "array<string>", "array<struct<a:int,b:string>>")
    added = [Column(f"new_{place}", kind, "") for place, kind in enumerate(kinds)]
    monkeypatch.setitem(schemas(), table, replace(old, columns=(old.columns[0], *added, *old.columns[1:])))

    after = sql("lake", f"FROM {name} WHERE new_0 IS NULL ORDER BY ALL")

    assert after == [row | {column.name: None for column in added} for row in before] != []
    assert list(after[0]) == schemas()[table].names
    assert sql("lake", f"FROM {name} WHERE new_1 > 0 OR new_3 < now() OR len(new_4) > 0") == []
    assert sql("lake", f"FROM {name} WHERE new_0 = 'x' AND new_3 > TIMESTAMPTZ '2020-01-01'") == []


def test_new_captures_are_judged_on_top_of_it(acklake, corpus):
    before = sql("lake", LOSS)
    acklake("import", corpus / CASE / "04", "--cluster", "prod")

    assert acklake("run", "--format", "json").json["ingested"] == 2

    assert sql("lake", LOSS) == before
    assert sql("lake", "SELECT count(DISTINCT capture_id) AS judged FROM stream_health") == [{"judged": 4}]
    assert sql("lake", "FROM rejects") == []
