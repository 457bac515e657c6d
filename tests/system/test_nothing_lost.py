"""Runs and imports that fail, die or freeze. The next run ends with the tables of an undisturbed one."""

import os
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest
from deltalake import DeltaTable
from filelock import FileLock

from acklake.lake.head import read_head
from acklake.lake.lease import Lease
from acklake.lake.spark.transaction import Transaction
from acklake.lake.storage import delta_log
from acklake.pipeline.judging import ingest
from tests.support.lakes import (
    assert_undisturbed,
    copy_lake,
    import_later_rounds,
    storage_of,
    tables_of,
    verdict_of,
    write_round,
)
from tests.support.processes import kill, spawn, wait_for

pytestmark = pytest.mark.system

# Runs a command, and sends itself SIGKILL once it has stored so many objects.
DIES_AFTER_WRITES = """
import os, signal, sys
from acklake.cli.main import execute
from acklake.lake.storage.s3 import S3Storage

write, written = S3Storage.write, []

def write_and_die(storage, key, content):
    write(storage, key, content)
    written.append(key)
    if len(written) == int(sys.argv[1]):
        os.kill(os.getpid(), signal.SIGKILL)

S3Storage.write = write_and_die
execute(sys.argv[2:])
"""


@pytest.fixture(autouse=True)
def _short_lease(monkeypatch):
    monkeypatch.setenv("ACKLAKE_LEASE_TERM_S", "10")


def uncommitted(lake):
    """The tables that have commits which the head does not name."""
    storage = storage_of(lake)
    return {
        table
        for table, version in read_head(storage).versions.items()
        if delta_log.commits_after(storage, table, version)
    }


@contextmanager
def run_in_mid_write(lake):
    """A process of `acklake run` that has committed to some tables, and not to all."""
    command = [sys.executable, "-m", "acklake", "run", "--lake", lake]
    process = spawn(command, "run.log")
    try:
        wait_for(lambda: process.poll() is not None or uncommitted(lake), "the run's first commit", 900)
        assert process.poll() is None, Path("run.log").read_text()
        yield process
    finally:
        kill(process)


def test_a_failure_after_each_tables_commit(acklake, corpus, first_half, undisturbed, monkeypatch):
    before = tables_of(copy_lake(first_half, "lake"))
    waiting = set(import_later_rounds(corpus, "lake"))
    old, new = (read_head(storage_of(lake)).versions for lake in (first_half, undisturbed))
    written = sorted(table for table in new if new[table] != old[table])
    assert {"captures", "validations", "incidents", "findings", "replica_sequences"} <= set(written)

    with monkeypatch.context() as patch:
        # The rules are the same work at every try, so the failing ones share it.
        patch.setattr(ingest, "judge_snapshots", computed_once(ingest.judge_snapshots))
        write = Transaction.write
        for table in sorted(written, key=lambda table: table == "captures"):
            patch.setattr(Transaction, "write", failing_after(table, write))
            assert f"failure after {table}" in acklake("run", code=3).err
            assert table in uncommitted("lake")
            assert tables_of("lake") == before
            assert verdict_of("lake") == verdict_of(first_half)
            listed = set(DeltaTable("lake/tables/captures").to_pyarrow_table()["capture_id"].to_pylist())
            assert listed & waiting == (waiting if table == "captures" else set())

    acklake("run")
    assert_undisturbed("lake", undisturbed)
    assert len(storage_of("lake").keys("memory")) == len(storage_of(undisturbed).keys("memory"))


def computed_once(step):
    results = []

    def remembering(*arguments):
        results.extend([] if results else [step(*arguments)])
        return results[0]

    return remembering


def failing_after(table, write):
    """Tables commit in any order, so `table` goes first. Only `captures` waits for all the others."""

    def write_and_fail(transaction, changes):
        write(transaction, {name: rows for name, rows in changes.items() if table in (name, "captures")})
        if table in changes:
            raise RuntimeError(f"failure after {table}")

    return write_and_fail


def test_kill_9_of_import_and_then_of_run(acklake, corpus, first_half, undisturbed, on_s3):
    storage = storage_of(copy_lake(first_half, on_s3))
    for writes in (1, 2):  # after the capture's file, and after its entry in the inbox
        arguments = ["import", write_round(corpus, 3, days_ago=6), "--cluster", "prod", "--lake", on_s3]
        died = subprocess.run([sys.executable, "-c", DIES_AFTER_WRITES, str(writes), *arguments], check=False)
        assert died.returncode == -signal.SIGKILL
        assert len({key.split("/")[1] for key in storage.keys("raw")}) == 3
        assert acklake("run", "--lake", on_s3, "--format", "json").json["ingested"] == 0
    import_later_rounds(corpus, on_s3)

    with run_in_mid_write(on_s3) as process:
        os.killpg(process.pid, signal.SIGKILL)

    assert tables_of(on_s3) == tables_of(first_half)
    acklake("run", "--lake", on_s3)  # waits for the dead holder's lease to expire
    assert_undisturbed(on_s3, undisturbed)


def test_a_run_that_was_paused_past_its_lease_stops(acklake, corpus, first_half, undisturbed):
    import_later_rounds(corpus, copy_lake(first_half, "lake"))

    with run_in_mid_write("lake") as paused:
        with FileLock("lake/.swap.lock"):  # not in the middle of a renewal, which others would have to wait out
            os.killpg(paused.pid, signal.SIGSTOP)
            wait_for(lambda: psutil.Process(paused.pid).status() == psutil.STATUS_STOPPED, "the pause")
        acklake("run")
        head = read_head(storage_of("lake"))
        os.killpg(paused.pid, signal.SIGCONT)
        assert paused.wait(600) == 3

    assert Path("run.log").read_text().splitlines()[-1].startswith("acklake: This run lost its lease")
    assert read_head(storage_of("lake")) == head
    assert_undisturbed("lake", undisturbed)
    acklake("maintain")  # the next writer takes back the commits that were under way at the pause
    assert_undisturbed("lake", undisturbed)
    assert not uncommitted("lake")


def test_s3_goes_away_in_mid_run_and_comes_back(acklake, corpus, first_half, undisturbed, on_s3, s3, monkeypatch):
    import_later_rounds(corpus, copy_lake(first_half, on_s3))
    write, confirm = Transaction.write, Lease.confirm

    def write_with_an_outage(transaction, changes):
        write(transaction, {"findings": changes["findings"]})
        # With no check of the lease before it, it is Spark that meets the outage.
        monkeypatch.setattr(Lease, "confirm", lambda _: None)
        s3.stop()
        write(transaction, {"stream_health": changes["stream_health"]})

    monkeypatch.setattr(Transaction, "write", write_with_an_outage)
    try:
        failure = acklake("run", "--lake", on_s3, code=3).err.splitlines()[-1]
    finally:
        s3.stop()
        s3.start()
    monkeypatch.setattr(Transaction, "write", write)
    monkeypatch.setattr(Lease, "confirm", confirm)

    assert failure.startswith("acklake: Spark failed: ")
    assert wait_for(lambda: tables_of(on_s3), "S3 to serve its objects again") == tables_of(first_half)
    acklake("run", "--lake", on_s3)
    assert_undisturbed(on_s3, undisturbed)
