"""Runs after captures were taken back, through Spark. Runs are slow, so one test has many cases, a cluster each."""

import gzip
from dataclasses import replace
from pathlib import Path

from pyarrow import parquet

from acklake.capture.snapshot import snapshot_capture
from acklake.lake import raw
from acklake.lake.expiry import Expiry, write_expiry
from acklake.lake.head import read_head
from acklake.lake.raw import Capture, Reject
from acklake.lake.reader import Reader
from acklake.pipeline.judging import ingest
from acklake.pipeline.withdrawal import clocks, work
from tests.pipeline.withdrawal.support import YEAR, imported, land, now, with_clocks
from tests.support import ledgers
from tests.support.command import sql
from tests.support.lakes import assert_undisturbed, storage_of, tables_of, verdict_of, write_run
from tests.support.stories import NODES, SILENT, held, story

GROWING = [held(1, 10 * number) for number in range(1, 6)]
APART = (held(1, 30), held(1, 30, missing=4), held(1, 30))
SECRET = "0-hunter2"  # it sorts first, so that a file's statistics quote it


def ids_of(*captures):
    return [raw.describe(capture).capture_id for capture in captures]


def test_the_tables_are_those_of_a_lake_that_never_had_the_captures(acklake, monkeypatch):
    slip = story("slip", *GROWING[:2], held(1, 900), *GROWING[3:])
    newest = story("newest", GROWING[0], APART, APART, GROWING[3])
    one_left = story("one left", *GROWING[:3])
    ghost = story("ghost", *[(SILENT,) * 3] * 2)
    aged = story("aged", *GROWING[:2], held(1, 25), held(1, 26), held(1, 900), *GROWING[3:])
    *future, last = story("future", *GROWING[:2], APART, APART, GROWING[0])
    next_year = with_clocks(last, **dict.fromkeys(NODES, now() + YEAR))
    pair = story("pair", *[(each, each) for each in GROWING[:3]])
    pair[1] = with_clocks(pair[1], n2=now() + YEAR * 20)
    booked = story("booked", *GROWING[:2], held(1, 10, restarted=True))
    ledger, wrong_ledger = (ledgers.capture_of(ledgers.acks(*span, 1400), "booked") for span in ((11, 20), (90, 99)))
    undated = replace(story("undated", APART)[0], captured_at=None)
    waiting = story("waiting", APART)[0]
    leaky = story(SECRET, *GROWING[:2])
    logged = _with_the_secret(story("slip", *GROWING[:5], (GROWING[4], GROWING[4], SILENT))[-1])
    rejected = Capture("unreadable", "file", rejects=(Reject(source=SECRET, reason="it is empty"),))
    forgotten = [slip[2], newest[3], *one_left[1:], aged[4], booked[2], wrong_ledger, undated, waiting]
    clusters = (slip, newest, one_left, ghost, aged, future, pair, booked, leaky)
    run, storage = write_run("store"), storage_of("lake")

    with monkeypatch.context() as patch:  # as a release that takes any date
        patch.setattr(work, "_notice_future", lambda _storage, _reader, record, _new: record)
        land(*(capture for captures in clusters for capture in captures[:2]))
        acklake("run")
        suites = ingest.run_suites
        patch.setattr(  # and now on a machine that is a year ahead
            ingest, "run_suites", lambda *given: [row | {"validated_at": now() + YEAR} for row in suites(*given)]
        )
        land(*(capture for captures in clusters for capture in captures[2:]))
        land(next_year, ledger, wrong_ledger, undated, logged, rejected)
        imported(run)
        acklake("run")
    assert _with_criticals() >= {"slip", "future", "aged", "booked"}
    assert sql("lake", "FROM open_incidents WHERE rule = 'acked_loss'")
    assert {path.parts[1] for path in _holding(SECRET)} >= {"raw", "tables", "memory"}

    for capture_id in ids_of(*slip[:2], slip[3]):  # as retention does
        raw.delete_capture(storage, capture_id)
    write_expiry(storage, Expiry(facts_until={"aged": aged[2].captured_at}))
    land(waiting)
    imported(run, "--nodes", "a,b")
    acklake("forget", *ids_of(*forgotten), "--cluster", "ghost", "--yes")
    acklake("forget", "--erase", *ids_of(logged, rejected), "--cluster", SECRET, "--yes")
    said = acklake("run").err

    sound = [capture for captures in clusters for capture in captures if capture not in (*forgotten, *ghost, *leaky)]
    land(*sound, next_year, ledger, lake="reference")
    imported(run, "--lake", "reference")
    imported(run, "--nodes", "a,b", "--lake", "reference")
    acklake("run", "--lake", "reference")

    assert _holding(SECRET) == []
    assert "dated in the future" in said
    assert "Retention has removed the history of aged" in said
    assert _without_aged("lake") == _without_aged("reference")
    assert verdict_of("lake") == verdict_of("reference")
    assert _with_criticals() == {"newest", "future"}
    assert len(sql("lake", "FROM fault_runs")) == 1
    assert read_head(storage).latest_runs == read_head(storage_of("reference")).latest_runs
    assert work.is_settled(storage, Reader.of_lake(storage))

    monkeypatch.setattr(clocks, "is_future", lambda *_: False)  # the date has passed
    land(*slip[:2], slip[3])
    acklake("rebuild")
    assert_undisturbed("lake", "reference")


def _with_the_secret(capture):
    records = raw.server_records(capture)
    records[2].error = f"cannot log in as {SECRET}"
    return snapshot_capture(records, source="story", cluster=capture.cluster, captured_at=capture.captured_at)


def _with_criticals():
    return {row["cluster"] for row in sql("lake", "FROM open_incidents WHERE severity = 'critical'")}


def _without_aged(lake):
    """Where the rules start afresh, a lasting condition has a new id."""
    return {table: [row for row in rows if row.get("cluster") != "aged"] for table, rows in tables_of(lake).items()}


def _holding(text):
    def content(path):
        if path.suffix == ".parquet":
            return repr(parquet.ParquetFile(path).read().to_pylist()).encode()
        return gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()

    return [path for path in Path("lake").rglob("*") if path.is_file() and text.encode() in content(path)]
