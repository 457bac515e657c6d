"""The sweep, over a folder and over a prefix on a real S3 server."""

import shutil
from pathlib import Path

import pytest

from acklake.lake import raw
from tests.support.command import run_command
from tests.support.lakes import HISTORY, copy_lake, storage_of, write_run


@pytest.fixture(autouse=True)
def _no_wait(monkeypatch):
    monkeypatch.setenv("ACKLAKE_SWEEP_QUIET_S", "0")
    monkeypatch.setenv("ACKLAKE_LAKE", "swept")


def sweep(*sources):
    return run_command("sweep", *sources, "--format", "json").json


def manifests(lake):
    return [raw.open_capture(storage_of(lake), capture_id) for capture_id in raw.all_captures(storage_of(lake))]


def test_it_lands_what_import_would_and_reads_each_run_once(anywhere):
    shutil.copytree(write_run("store"), "store/latest")
    shutil.make_archive("store/nightly", "zip", write_run("other", history=HISTORY.replace("0-1", "0-2")).parents[1])
    Path("store/README.md").write_text("Not evidence.")
    run_command("import", "store", "--lake", "imported")

    assert sum(capture["is_new"] for capture in sweep(copy_lake("store", anywhere))) == 2
    assert manifests("swept") == manifests("imported")
    assert sweep(anywhere) == []

    write_run("later", started="20251111T073029.473Z", history=HISTORY.replace("0-1", "0-3"))
    assert [capture["captured_at"][:10] for capture in sweep(copy_lake("later", anywhere))] == ["2025-11-11"]


def test_a_run_that_may_still_be_arriving_waits(anywhere, monkeypatch):
    write_run("store")
    with monkeypatch.context() as patch:
        patch.setenv("ACKLAKE_SWEEP_QUIET_S", "3600")
        assert sweep(copy_lake("store", anywhere)) == []
    assert len(sweep(anywhere)) == 1


def test_a_missing_source_is_named_and_stops_no_other():
    write_run("store")
    Path("acklake.toml").write_text('sweep.sources = ["nowhere", "store"]')
    outcome = run_command("sweep", code=3)
    assert "nowhere. Create it, or correct sweep.sources" in outcome.err
    assert len(manifests("swept")) == 1


def test_a_broken_archive_becomes_a_reject():
    archive = Path(shutil.make_archive("store/nightly", "gztar", write_run("other").parents[1]))
    archive.write_bytes(archive.read_bytes()[:-60])
    assert [capture["kind"] for capture in sweep("store")] == ["unreadable"]


def test_what_it_does_not_take_is_said_once(corpus):
    Path("store").mkdir()
    shutil.make_archive("store/replies", "zip", corpus / "healthy-kv-2.15.1" / "01")
    Path("store/paste.txt").write_text("Messages: 3")
    first, second = (" ".join(run_command("sweep", "store").err.split()) for _ in range(2))
    assert "Passed over paste.txt: a sweep takes only" in first
    assert "Passed over the snapshots, ledgers or logs in" in first
    assert ("Passed over" in second, manifests("swept")) == (False, [])
