"""Logs through the commands: into a lake in any order, into `check`, and from a sweep."""

import io
import sys

import pytest

from acklake.lake import raw
from acklake.pipeline.judging.logs import events_of
from tests.support.command import run_command, sql
from tests.support.lakes import copy_lake, storage_of, tables_of, verdict_of, write_run
from tests.support.logs import BAD_META, IO_ERROR, NOISE, ORPHAN, lines, start, write_log

CUT, ROLLING = "fault-power-quorum-outside-2.15.3", "healthy-live-rolling-2.15.3"
RESTARTS = "SELECT cluster, summary FROM incidents WHERE rule = 'unverified_restart' ORDER BY cluster"


def add(cluster, *paths):
    return run_command("import", *paths, "--cluster", cluster, "--timezone", "UTC", "--format", "json").json


@pytest.mark.system
def test_logs_before_between_and_after_captures_give_the_tables_of_a_rebuild(acklake, live):
    cut, rolling = sorted(live.glob(f"{CUT}/0*")), sorted(live.glob(f"{ROLLING}/0*"))
    whole = (live / CUT / "logs" / "n1.log").read_text().splitlines()
    last = whole[-1].split(" [")[0]
    add("cut", *cut[:2], write_log("n1.log", [*whole[30:], f"{last} {IO_ERROR}"]))
    add("rolling", rolling[0], rolling[-1])
    acklake("run")
    assert [row["cluster"] for row in sql("lake", RESTARTS)] == ["rolling"]
    (failure,) = sql("lake", "SELECT incident_id FROM open_incidents WHERE rule = 'failed_writes'")

    add("cut", *cut[2:])
    add("rolling", live / ROLLING / "logs")
    acklake("run")
    ((cluster, summary),) = (row.values() for row in sql("lake", RESTARTS))
    assert (cluster, "after an unclean stop" in summary) == ("cut", True)

    add("cut", live / CUT / "logs")
    acklake("run")
    assert sql("lake", "SELECT incident_id FROM open_incidents WHERE rule = 'failed_writes'") == [failure]
    unclean = sql("lake", "SELECT server FROM server_events WHERE kind = 'unclean_stop' ORDER BY server")
    assert unclean == [{"server": "n1"}, {"server": "n2"}]
    assert not any(capture["is_new"] for capture in add("cut", live / CUT / "logs"))
    assert "JOBS took no writes on n1" in acklake("explain", failure["incident_id"]).out

    piecemeal = tables_of("lake"), verdict_of("lake")
    acklake("rebuild")
    assert (tables_of("lake"), verdict_of("lake")) == piecemeal


@pytest.mark.system
def test_a_lake_of_logs_is_unknown_and_forgetting_one_keeps_what_another_shows(acklake):
    whole = lines(*start(), IO_ERROR, NOISE, ORPHAN)
    captures = [*add("prod", write_log("n1.log", whole[:-1])), *add("prod", write_log("n1.log", whole))]
    acklake("run")
    assert run_command("status", "--fail-on", "warning", code=3)
    (owner,) = sql("lake", "SELECT capture_id FROM server_events WHERE kind = 'write_failed'")
    acklake("forget", owner["capture_id"], "--yes")
    acklake("run")
    is_whole_left = owner["capture_id"] == captures[0]["capture_id"]
    rules = [row["rule"] for row in sql("lake", "SELECT rule FROM open_incidents ORDER BY rule")]
    assert rules == ["failed_writes", *["logged_loss"] * is_whole_left]


@pytest.mark.parametrize(("messages", "code"), [((NOISE,), 3), ((IO_ERROR,), 3), ((BAD_META, ORPHAN), 2)])
def test_check_calls_no_log_healthy(messages, code, monkeypatch):
    content = "\n".join(lines(*start(), *messages)).encode()
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
    outcome = run_command("check", "-", "--format", "json", code=code)
    assert len(outcome.json["findings"]) == len(set(messages) - {NOISE})


def test_import_needs_a_zone_that_exists():
    path = write_log("n1.log", lines(*start()))
    assert "--timezone" in run_command("import", path, code=3).err
    assert "no time zone" in run_command("import", path, "--timezone", "Mars/Olympus", code=3).err
    (capture,) = run_command("import", path, "--timezone", "-05:00", "--format", "json").json
    assert capture["captured_at"].startswith("2026-01-05T15:00")


def test_the_sweep_follows_a_growing_log_and_leaves_those_of_tests(anywhere, monkeypatch):
    monkeypatch.setenv("ACKLAKE_SWEEP_TIMEZONE", "UTC")
    whole = lines(*start(), NOISE, ORPHAN)
    write_log("store/a/nats.log.1.gz", whole[:-2])
    write_log("store/a/nats.log", whole[-2:-1])
    write_log(write_run("store") / "n9" / "nats.log", lines(*start("n9")))
    write_log("store/running/jepsen.log", ["It has no history yet."])
    write_log("store/running/n8/nats.log", lines(*start("n8")))

    def sweep(source):
        landed = run_command("sweep", source, "--lake", "swept", "--format", "json").json
        manifests = [raw.read_manifest(storage_of("swept"), each["capture_id"]) for each in landed]
        events = [row for each in manifests if each.kind == "log" for row in events_of(storage_of("swept"), each)]
        return [(row.server, row.kind) for row in events]

    assert sweep(copy_lake("store", anywhere)) == [("n1", "start")]
    assert sweep(anywhere) == []
    write_log("later/a/nats.log", whole[-2:])
    assert sweep(copy_lake("later", anywhere)) == [("n1", "start"), ("n1", "orphan_cleanup")]
