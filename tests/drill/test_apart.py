"""Drills change no production figure, and page nobody."""

import tarfile
from importlib import resources
from pathlib import Path

import pytest

from acklake.lake.views import all_views
from acklake.pipeline import notify
from acklake.report.digest import read_digest
from acklake.settings import Settings
from tests.support.command import run_command, sql
from tests.support.made_up import MadeUpLake, ago

DRILL = "drill:power-cut-0a1b2c3d"
SHOWS_DRILLS = {"captures", "incidents", "drill_results"}
BUNDLE = resources.files("acklake.pipeline") / "demo.tar.xz"


def lake_with(*clusters):
    """In each cluster a stream has just lost messages, and its replicas differ."""
    lake, start = MadeUpLake(), ago(minutes=3).replace(second=0, microsecond=0)
    for cluster in clusters:
        lake.capture(cluster, start, live=False, version="2.10.4")
        lake.capture(cluster, start.replace(second=30), live=False, version="2.10.4")
        lake.incident("sequence_regression", cluster)
        lake.incident("replica_divergence", cluster)
    return lake


@pytest.mark.parametrize("view", sorted(all_views().keys() - SHOWS_DRILLS))
def test_a_view_is_the_same_with_a_drill_as_without(view):
    lake = lake_with("prod").validate()
    without = lake.reader().rows(f"FROM {view} ORDER BY ALL")
    for table, rows in lake_with("prod", DRILL).rows.items():
        lake.rows[table] += [row for row in rows if row["cluster"] == DRILL]
    lake.rows["validations"].append({"scope": "drills", "verdict": "critical", "validated_at": ago(seconds=0)})
    assert lake.reader().rows(f"FROM {view} ORDER BY ALL") == without


def test_the_report_has_the_same_figures():
    alone, beside = (read_digest(lake_with(*names).reader(), Settings()) for names in (["prod"], ["prod", DRILL]))
    assert alone.figures.lost_proven == 5
    assert (beside.figures, beside.new, beside.series) == (alone.figures, alone.new, alone.series)


def test_a_fresh_drill_sends_no_alert_and_no_metric_even_if_a_suite_fails_it(tmp_path, hook):
    lake = lake_with("prod", DRILL).validate().write(tmp_path / "lake")
    notify.after_run(Settings(lake=lake, webhook={"url": hook.url}, metrics={"file": "metrics.prom"}))
    assert {change["cluster"] for body in hook.bodies for change in body["changes"]} == {"prod"}
    assert "prod" in Path("metrics.prom").read_text()
    assert "drill" not in Path("metrics.prom").read_text()


@pytest.fixture
def recordings():
    with BUNDLE.open("rb") as file, tarfile.open(fileobj=file) as archive:
        archive.extractall("bundle", filter="data")
    return Path("bundle")


@pytest.mark.system
def test_a_drill_is_the_verdict_only_while_no_cluster_is_watched(acklake, recordings):
    acklake("import", max(recordings.glob("drills/*-power-cut-2*-2m")))
    first, *_ = acklake("run", "--fail-on", "critical", code=2).out.splitlines()
    assert first == "CRITICAL: no cluster is watched, so this is the result of tests"
    assert 'acklake_verdict{level="critical"} 0' in acklake("metrics").out
    (caught,) = sql("lake", "SELECT incident_id FROM incidents WHERE is_drill AND rule = 'sequence_regression'")
    assert "drill:power-cut" in acklake("explain", caught["incident_id"]).out

    acklake("import", recordings / "clusters" / "power-cut-sync-always", "--cluster", "prod")
    result = acklake("run", "--fail-on", "warning", "--format", "json").json
    assert (result["verdict"], result["drills"], result["incidents"]) == ("ok", "critical", [])
    assert [cluster["cluster"] for cluster in result["clusters"]] == ["prod"]


def test_a_damaged_recording_lands_no_snapshot(recordings):
    folder = min(recordings.glob("drills/*"))
    (folder / "snapshots.jsonl").write_bytes((folder / "snapshots.jsonl").read_bytes()[:-9])
    assert "is not as a drill writes it" in run_command("import", folder, code=3).err


def test_the_demo_has_real_drills_on_three_versions(demo_lake):
    assert len(BUNDLE.read_bytes()) < 10**6
    assert sql(demo_lake, "SELECT DISTINCT source FROM captures WHERE kind = 'history'") == [{"source": "drill"}]
    by_sync = (
        "SELECT sync_interval, runs_with_loss FROM fault_matrix WHERE faults = 'power-cut' AND sync_interval <> '2s'"
    )
    assert sorted(tuple(row.values()) for row in sql(demo_lake, by_sync)) == [("2m", 1)] * 3 + [("always", 0)] * 3
    assert [row["bound_holds"] for row in sql(demo_lake, "FROM exposure_proof")] == [True] * 15
