"""The commands over a lake, on the one that `acklake demo` makes."""

import json
import shutil
import subprocess
import sys
from contextlib import chdir
from datetime import UTC, datetime
from pathlib import Path

import pytest

from acklake.lake.head import read_head
from acklake.lake.schemas import schemas, views
from acklake.lake.storage.base import FolderStorage
from tests.support.command import run_command, sql


@pytest.fixture
def lake(demo_lake):
    return shutil.copytree(demo_lake, Path("lake").resolve())


def verdicts():
    return {row["cluster"]: row["verdict"] for row in run_command("status", "--format", "json").json["clusters"]}


def incident(lake, cluster, rule):
    (row,) = sql(lake, f"SELECT * FROM incidents WHERE cluster = '{cluster}' AND rule = '{rule}'")
    return row


def test_the_demo_finds_its_faults_and_no_others(lake):
    assert verdicts() == {
        "covered-power-cut": "critical",
        "healthy-busy": "warning",
        "lost-blocks": "critical",
        "power-cut": "critical",
        "power-cut-sync-always": "ok",
        "truncated-block": "critical",
    }
    assert sql(lake, "SELECT DISTINCT source FROM captures WHERE kind = 'history'") == [{"source": "drill"}]


def test_the_demo_proves_a_power_cut_under_counters_that_never_fell(lake):
    loss = incident(lake, "covered-power-cut", "sequence_regression")
    assert (loss["certainty"], loss["servers"]) == ("proven", ["n1", "n2", "n3"])
    counters = "FROM replica_sequences WHERE cluster = 'covered-power-cut' AND server = 'n1' ORDER BY observed_at"
    tips = [row["last_seq"] for row in sql(lake, counters)]
    assert tips == sorted(tips) != []


def test_a_second_demo_is_harmless(acklake, demo_lake):
    before = read_head(FolderStorage(demo_lake)).versions
    with chdir(demo_lake.parents[1]):
        result = acklake("demo", "--format", "json").json
    assert read_head(FolderStorage(demo_lake)).versions == before
    assert "power-cut" in Path(result["report"]).read_text()


def test_importing_the_same_files_again_adds_nothing(lake, corpus):
    landed = run_command("import", corpus / "fault-g-power-loss-2.12.1", "--cluster", "power-cut", "--format", "json")
    assert [row["is_new"] for row in landed.json] == [False] * 4
    assert run_command("run", "--format", "json").json["ingested"] == 0


@pytest.mark.parametrize("table", schemas())
def test_a_table_has_the_columns_of_its_schema_and_its_key_is_unique(demo_lake, table):
    schema, name = schemas()[table], f"stored_{table}" if table in views() else table
    assert [row["column_name"] for row in sql(demo_lake, f"DESCRIBE {name}")] == schema.names
    key = ", ".join(f'"{column}"' for column in schema.key)
    assert sql(demo_lake, f"SELECT {key} FROM {name} GROUP BY ALL HAVING count(*) > 1") == []


@pytest.mark.parametrize(
    "query", ["DELETE FROM findings", "COPY captures TO 'out.csv'", "FROM read_text('lake/head.json')"]
)
def test_sql_reads_the_tables_and_nothing_else(lake, query):
    run_command("sql", query, code=3)
    assert not Path("out.csv").exists()


def test_explain_is_one_screen_and_starts_no_jvm(lake):
    loss = incident(lake, "power-cut", "sequence_regression")
    script = (
        "import sys; from acklake.cli.main import execute; execute(sys.argv[1:]); assert 'pyspark' not in sys.modules"
    )
    command = [sys.executable, "-c", script, "explain", loss["incident_id"][:6]]
    screen = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    lines = [" ".join(line.split()) for line in screen.splitlines()]
    for figures in ("1..800 800 0", "1..500 500 0", "1..600 600 0 at fault"):
        assert [line for line in lines if "n1" in line and line.endswith(figures)]
    assert "Range: at least 300 messages; 501 to 800" in lines
    assert "may have been given" in screen
    assert "n3 restarted" in screen
    assert f"$ acklake resolve {loss['incident_id']} --note 'what was done'" in lines
    assert len(lines) <= 30


def test_every_incident_can_be_explained(lake):
    for row in sql(lake, "SELECT incident_id, summary FROM incidents"):
        assert row["summary"] in run_command("explain", row["incident_id"]).out


def test_resolving_a_loss_changes_the_verdict_at_once_until_the_loss_grows(lake):
    loss = incident(lake, "power-cut", "sequence_regression")
    run_command("resolve", loss["incident_id"], "--note", "published again")
    assert verdicts()["power-cut"] == "warning"
    assert incident(lake, "power-cut", "sequence_regression")["resolution_note"] == "published again"
    assert "was resolved" in run_command("resolve", loss["incident_id"], "--note", "twice", code=3).err

    stored = lake / "state" / "resolutions" / f"{loss['incident_id']}.json"
    stored.write_text(json.dumps(json.loads(stored.read_text()) | {"from_seq": 601}))
    assert verdicts()["power-cut"] == "critical"


def test_a_silence_mutes_what_it_matches_until_it_ends_and_keeps_the_findings(lake):
    findings = sql(lake, "SELECT count(*) FROM findings")
    flags = ("--expires", "2h", "--reason", "being repaired", "--format", "json")
    run_command("silence", "--cluster", "power.cut", "--force", *flags)
    run_command("silence", "--cluster", "lost-blocks", "--rule", "sequence_regression", *flags)
    (silence,) = run_command("silence", "--cluster", "trunc*", "--stream", "ORDERS", *flags).json
    assert datetime.fromisoformat(silence["expires_at"]) > datetime.now(UTC)
    assert [verdicts()[name] for name in ("power-cut", "lost-blocks", "truncated-block")] == [
        "critical",
        "critical",
        "warning",
    ]
    assert sql(lake, "SELECT count(*) FROM findings") == findings

    run_command("silence", "--end", silence["silence_id"])
    assert verdicts()["truncated-block"] == "critical"
    assert len(run_command("silence", "--list", "--format", "json").json) == 2


def test_a_configured_cluster_that_is_stale_or_was_never_seen_is_unknown(lake):
    Path("acklake.toml").write_text("stale_after_s = 0.001\n[clusters.power-cut-sync-always]\n[clusters.new]\n")
    assert {name: verdicts()[name] for name in ("power-cut-sync-always", "new", "healthy-busy")} == {
        "power-cut-sync-always": "unknown",
        "new": "unknown",
        "healthy-busy": "warning",
    }


def test_a_users_suites_replace_and_add_and_one_that_crashes_is_unknown(acklake, lake):
    def suite(name, table, kind, severity="critical", **kwargs):
        expectation = {"type": f"expect_column_values_to_{kind}", "kwargs": kwargs, "severity": severity}
        text = json.dumps({"name": name, "meta": {"table": table}, "expectations": [expectation]})
        Path("suites", f"{name}.json").write_text(text, encoding="utf-16")

    Path("suites").mkdir()
    suite("loss", "incidents", "not_be_in_set", "warning", column="rule", value_set=["sequence_regression"])
    suite("small", "stream_health", "be_between", column="last_seq", max_value=2100)
    acklake("run", "--suites", "suites")
    assert verdicts() == {
        "covered-power-cut": "warning",
        "healthy-busy": "critical",
        "lost-blocks": "critical",
        "power-cut": "warning",
        "power-cut-sync-always": "ok",
        "truncated-block": "critical",
    }

    suite("typo", "stream_health", "not_be_null", "info", column="no_such_column")
    state = acklake("run", "--suites", "suites", "--format", "json").json
    assert verdicts()["power-cut-sync-always"] == "unknown"
    assert "no_such_column" in state["doubts"][0]


def test_one_bad_capture_goes_to_rejects_and_stops_nothing(acklake, corpus):
    case = shutil.copytree(corpus / "fault-d-bit-flip-length-2.15.1", Path("case"))
    for file in (case / "04").glob("*.jsz.json"):
        file.write_bytes(file.read_bytes()[:400])
    assert "n1.jsz.json" in acklake("import", case).err
    acklake("run")
    assert len(sql("lake", "SELECT * FROM rejects")) == 3
    assert incident("lake", "lab", "replica_divergence")["servers"] == ["n1"]
