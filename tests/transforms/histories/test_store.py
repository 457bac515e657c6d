"""Eight synthetic runs against the counts of Jepsen's own checker, and against what their generator planted."""

import json

import duckdb
import pyarrow as pa
import pytest

from acklake.lake.schemas import schemas, views
from acklake.text import archives
from tests.support.histories import judge, pick
from tests.support.processes import ROOT

CAUSES = {"tail-loss": "power_cut", "split-brain": "power_cut", "middle-loss": "bitflip", "stream-deleted": "bitflip"}


@pytest.fixture(scope="module")
def runs(spark, tmp_path_factory):
    """Each run's rows, with its `expected` and `planted` figures, by its pattern."""
    folder = tmp_path_factory.mktemp("histories")
    archives.extract(ROOT / "tests/data/histories.tar.xz", folder / "store")
    judged = judge(spark, folder / "store", folder)
    runs = {}
    for run in (folder / "store").glob("*/*"):
        truth = {name: json.loads((run / f"{name}.json").read_text()) for name in ("expected", "planted")}
        runs[truth["planted"]["patterns"][0]] = judged[run.parent.name] | truth
    assert len(runs) == len(judged) == 8
    return runs


def test_counts_are_those_of_jepsens_checker(runs):
    for run in runs.values():
        expected, (verdict,) = run["expected"], run["run_verdicts"]
        figures = [name for name in expected if name.endswith("_count")] + ["valid"]
        assert pick([verdict], *figures) == pick([expected], *figures)
        on_nodes = [{"node": node} | counts for node, counts in expected["lost_on_node"].items()]
        assert pick(run["node_verdicts"], *on_nodes[0]) == pick(on_nodes, *on_nodes[0])
        assert verdict["disagreements"] == []
        assert sorted(op["index"] for op in run["history_ops"]) == list(range(expected["ops"]))
        assert len(run["publish_acks"]) == expected["attempt_count"]


def test_loss_windows_are_the_planted_ones(runs):
    for run in runs.values():
        planted = {node: window for window in run["planted"]["missing_windows"] for node in window["missing_on"]}
        assert pick(run["loss_windows"], "node") == sorted((node,) for node in planted)
        for window in run["loss_windows"]:
            truth = planted[window["node"]]
            assert (window["lost_count"], window["fault_kind"]) == (truth["acks"], CAUSES[truth["pattern"]])
            assert truth["invoked_after_ns"] < window["from_ns"] < window["to_ns"] == truth["invoked_until_ns"]


def test_a_silent_node_is_not_one_that_lost_data(runs):
    run = runs["silent-node"]
    silent = run["planted"]["silent_node"]
    assert {row["node"]: row["read_status"] for row in run["node_verdicts"] if row["lost_count"]} == {
        silent: "never_read"
    }
    assert pick(run["run_verdicts"], "diverged_count") == [(0,)]
    assert pick(run["findings"], "rule", "servers") == [("unobserved", [silent])]


def test_findings(runs):
    found = {
        pattern: pick(run["findings"], "rule", "severity", "certainty", "messages") for pattern, run in runs.items()
    }
    unobserved = ("unobserved", "warning", "proven", None)
    assert found == {
        "clean": [],
        "recovered": [],
        "unexpected": [],
        "silent-node": [unobserved],
        "tail-loss": [("acked_loss", "critical", "proven", 330)],
        "middle-loss": [("acked_loss", "critical", "proven", 465)],
        "split-brain": [("replica_divergence", "critical", "proven", 170 + 119)],
        "stream-deleted": [("acked_loss", "critical", "suspected", 2000), unobserved],
    }
    assert all(row["run_id"] and row["cluster"] is None for run in runs.values() for row in run["findings"])


def test_every_table_keeps_its_key(runs):
    for table in runs["tail-loss"].keys() & schemas().keys():
        keys = [key for run in runs.values() for key in pick(run[table], *schemas()[table].key)]
        assert len(keys) == len(set(keys)), table


def test_the_matrix_tells_the_documented_risk_from_a_bug(runs):
    database = duckdb.connect()
    for table in ("fault_runs", "run_verdicts"):
        database.register(table, pa.Table.from_pylist([row for run in runs.values() for row in run[table]]))
    database.sql("CREATE TABLE drills (run_id VARCHAR, scenario VARCHAR)")
    columns = "faults, sync_interval, runs, lost_in_sync_window_count, lost_outside_sync_window_count, diverged_count"
    query = f"SELECT {columns} FROM ({views()['fault_matrix']}) WHERE lost_count + diverged_count > 0 ORDER BY 1"
    assert database.sql(query).fetchall() == [
        ("bitflip,kill", "always", 2, 0, 2465, 0),
        ("pause,power_cut", "10s", 1, 0, 0, 289),
        ("power_cut", "2m", 1, 330, 0, 0),
    ]
