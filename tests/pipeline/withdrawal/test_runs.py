"""Runs after captures were taken back, through Spark. Each test has many cases, a cluster each."""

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
from tests.support.judging import judge_captures
from tests.support.lakes import assert_undisturbed, storage_of, tables_of, write_run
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
    *future, last = story("future", *GROWING[:2], APART, APART, GROWING[0])
    next_year = with_clocks(last, **dict.fromkeys(NODES, now() + YEAR))
    pair = story("pair", *[(each, each) for each in GROWING[:3]])
    pair[1] = with_clocks(pair[1], n2=now() + YEAR * 20)
    booked = story("booked", *GROWING[:2], GROWING[0])
    ledger, wrong_ledger = (ledgers.capture_of(ledgers.acks(*span, 1400), "booked") for span in ((11, 20), (90, 99)))
    undated = replace(story("undated", APART)[0], captured_at=None)
    waiting = story("waiting", APART)[0]
    gone = [slip[2], newest[3], *one_left[1:], *ghost, booked[2], wrong_ledger, undated, waiting]
    clusters = (slip, newest, one_left, ghost, future, pair, booked)
    run = write_run("store")

    with monkeypatch.context() as patch:  # as a release that takes any date, on a machine that is a year ahead
        suites = ingest.run_suites
        patch.setattr(work, "_notice_future", lambda _storage, _reader, record, _new: record)
        patch.setattr(
            ingest, "run_suites", lambda *given: [row | {"validated_at": now() + YEAR} for row in suites(*given)]
        )
        land(*(capture for captures in clusters for capture in captures[:2]))
        acklake("run")
        land(*(capture for captures in clusters for capture in captures[2:]), next_year, ledger, wrong_ledger, undated)
        imported(run)
        acklake("run")
    poisoned = {(row["cluster"], row["rule"]) for row in sql("lake", "FROM open_incidents")}
    assert {("slip", "sequence_regression"), ("future", "sequence_regression"), ("booked", "acked_loss")} <= poisoned

    for capture_id in ids_of(*slip[:2], slip[3]):  # as retention does
        raw.delete_capture(storage_of("lake"), capture_id)
    land(waiting)
    imported(run, "--nodes", "a,b")
    acklake("forget", *ids_of(*gone[:4], *gone[6:]), "--cluster", "ghost", "--yes")
    said = acklake("run")

    sound = [capture for captures in clusters for capture in captures if capture not in gone]
    land(*sound, next_year, ledger, lake="reference")
    imported(run, "--lake", "reference")
    imported(run, "--nodes", "a,b", "--lake", "reference")
    acklake("run", "--lake", "reference")
    assert_undisturbed("lake", "reference")
    assert "dated in the future" in said.err
    assert len(sql("lake", "FROM fault_runs")) == 1
    assert {row["cluster"] for row in sql("lake", "FROM open_incidents WHERE severity = 'critical'")} == {
        "newest",
        "future",
    }
    ours, theirs = (read_head(storage_of(lake)) for lake in ("lake", "reference"))
    assert ours.latest_runs == theirs.latest_runs
    assert _newest_checkpoints(ours) == _newest_checkpoints(theirs)
    assert work.is_settled(storage_of("lake"), Reader.of_lake(storage_of("lake")))


def _newest_checkpoints(head):
    return {cluster: (points[-1].round, points[-1].capture_id) for cluster, points in head.checkpoints.items()}


def test_erasing_leaves_no_trace_retention_is_told_of_and_a_rebuild_keeps_the_decisions(acklake, monkeypatch):
    leaky = story(SECRET, *GROWING[:2])
    records = raw.server_records(story("kept", (held(1, 5), held(1, 5), SILENT))[0])
    records[2].error = f"cannot log in as {SECRET}"
    kept = story("kept", *GROWING[:3])
    logged = snapshot_capture(records, source="story", cluster="kept", captured_at=kept[2].captured_at + YEAR / 1000)
    rejected = Capture("unreadable", "file", rejects=(Reject(source=SECRET, reason="it is empty"),))
    aged = story("aged", *GROWING[:2], held(1, 25), held(1, 900), *GROWING[3:])
    next_year = with_clocks(kept[0], **dict.fromkeys(NODES, now() + YEAR))
    land(*leaky, *kept, logged, rejected, *aged, next_year)
    run_id = imported(write_run("store"))[0]["capture_id"]
    acklake("run")
    assert {path.parts[1] for path in _holding(SECRET)} >= {"raw", "tables", "memory"}
    write_expiry(storage_of("lake"), Expiry(facts_until={"aged": aged[1].captured_at}))

    acklake("forget", "--erase", *ids_of(logged, rejected), "--cluster", SECRET, "--yes")
    acklake("forget", *ids_of(aged[3]), run_id, "--yes")
    outcome = acklake("run", "--format", "json")

    assert _holding(SECRET) == []
    assert "Retention has removed the history of aged" in outcome.err
    assert outcome.json["fault_runs"] is None
    rules = [row["rule"] for row in sql("lake", "FROM open_incidents WHERE cluster = 'aged'")]
    assert sorted(rules) == sorted({row["rule"] for row in judge_captures(aged[:3] + aged[4:])["aged"].incidents})

    monkeypatch.setattr(clocks, "is_future", lambda *_: False)  # its date has passed
    acklake("forget", "--undo", *ids_of(aged[3]))
    acklake("rebuild")
    tables, expected = tables_of("lake"), judge_captures([*kept, *aged])
    assert {row["capture_id"] for row in tables["server_states"]} == set(ids_of(*kept, *aged))
    assert {row["incident_id"] for row in tables["stored_incidents"]} == {
        row["incident_id"] for cluster in expected.values() for row in cluster.incidents
    }
    assert (tables["fault_runs"], [row["capture_id"] for row in tables["rejects"]]) == ([], ids_of(next_year))


def _holding(text):
    def content(path):
        if path.suffix == ".parquet":
            return repr(parquet.ParquetFile(path).read().to_pylist()).encode()
        return gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()

    return [path for path in Path("lake").rglob("*") if path.is_file() and text.encode() in content(path)]
