"""Real servers are broken, and the ordinary pipeline judges what they recorded."""

import json
import re
from pathlib import Path

import pytest

from tests.support.command import run_command, sql

pytestmark = pytest.mark.system

CONTROLS = ("none", "kill", "pause", "partition", "rolling-restart")


@pytest.fixture(scope="module")
def folder(acklake, server, _root, tmp_path_factory):
    """Holds the lake, and the recordings in `kept`."""
    folder = tmp_path_factory.mktemp("drills")
    common = ["--server", server, "--seed", 1, "--at-once", 4, "--lake", folder / "lake", "--keep", folder / "kept"]
    others = ("corrupt-snapshot", "power-cut-one", *CONTROLS, "bit-flip", "wipe-replica", "consumer-ahead")
    run_command("drill", *others, "--duration", "5s", *common)
    run_command("drill", "power-cut", *(f"--sync-interval={mode}" for mode in ("default", "always", "2s")), *common)
    run_command("drill", "truncate", "--nodes", 5, *common)
    acklake("run", "--lake", folder / "lake")
    return folder


@pytest.fixture(scope="module")
def lake(folder):
    return folder / "lake"


def row(lake, scenario, sync="2m", view="drill_results"):
    (found,) = sql(lake, f"FROM {view} WHERE scenario = '{scenario}' AND sync_interval = '{sync}'")
    return found


def lost_by_node(lake, drill):
    nodes = sql(lake, f"FROM node_verdicts WHERE run_id = '{drill['run_id']}' AND read_status = 'complete'")
    return {node["node"]: node["lost_count"] for node in nodes}


def victims(lake, drill, kind):
    faults = sql(lake, f"FROM faults WHERE run_id = '{drill['run_id']}' AND kind = '{kind}'")
    return {node for fault in faults for node in fault["nodes"]}


def test_a_power_cut_loses_acks_by_default_and_all_inside_the_window(lake):
    drill = row(lake, "power-cut")
    assert drill["outcome"] == "lost"
    assert (drill["lost_in_sync_window_count"], drill["lost_outside_sync_window_count"]) == (drill["lost_count"], 0)
    assert re.search(rf"power-cut .* lost .* {drill['lost_count']:,} ", run_command("status", "--lake", lake).out)


def test_only_the_watcher_catches_a_power_cut(lake):
    drill = row(lake, "power-cut")
    assert drill["caught_by"] == "sequence_regression"
    counters = f"FROM replica_sequences WHERE cluster = '{drill['cluster']}' AND server = 'n1' ORDER BY observed_at"
    tips = [each["last_seq"] for each in sql(lake, counters)]
    assert tips == sorted(tips) != []


def test_a_power_cut_loses_nothing_with_sync_always(lake):
    drill = row(lake, "power-cut", "always")
    assert (drill["outcome"], drill["lost_count"], drill["replicas_read"]) == ("intact", 0, 3)
    proof = row(lake, "power-cut", "always", "exposure_proof")
    assert proof["acknowledged_count"] > 0
    assert (proof["messages_at_risk_bound"], proof["lost_count"]) == (0, 0)


def test_a_power_cut_keeps_what_the_server_synced(lake):
    proof = row(lake, "power-cut", "2s", "exposure_proof")
    assert proof["lost_count"] <= proof["messages_at_risk_bound"] < proof["acknowledged_count"]


def test_the_bound_is_never_below_the_loss(lake):
    proofs = sql(lake, "FROM exposure_proof")
    assert [proof["bound_holds"] for proof in proofs] == [True] * 4
    assert 0 < row(lake, "power-cut", view="exposure_proof")["lost_count"] <= row(lake, "power-cut")["lost_count"]


def test_one_power_cut_is_enough_to_lose_acks(lake):
    drill = row(lake, "power-cut-one")
    assert len(victims(lake, drill, "power_cut")) == 1
    assert max(lost_by_node(lake, drill).values()) > 0


@pytest.mark.parametrize("scenario", CONTROLS)
def test_a_control_loses_nothing_and_raises_no_lasting_alarm(lake, scenario):
    drill = row(lake, scenario)
    assert drill["acknowledged_count"] > 100
    assert (drill["outcome"], drill["caught_by"]) == ("intact", None)
    assert lost_by_node(lake, drill) == {"n1": 0, "n2": 0, "n3": 0}


@pytest.mark.parametrize("scenario", ["pause", "partition"])
def test_a_control_that_cuts_off_the_leader_forces_an_election(lake, scenario):
    drill = row(lake, scenario)
    leaders = sql(lake, f"SELECT DISTINCT leader FROM replica_sequences WHERE cluster = '{drill['cluster']}'")
    assert {each["leader"] for each in leaders} - {None} > victims(lake, drill, scenario) != set()


@pytest.mark.parametrize(("scenario", "kind", "nodes"), [("bit-flip", "bitflip", 3), ("truncate", "truncate", 5)])
def test_reads_come_from_the_replica_that_they_are_credited_to(lake, scenario, kind, nodes):
    drill = row(lake, scenario)
    lost = lost_by_node(lake, drill)
    assert (len(lost), drill["outcome"]) == (nodes, "diverged")
    assert {node for node, count in lost.items() if count} == victims(lake, drill, kind)
    assert len(victims(lake, drill, kind)) == nodes // 2


def test_a_truncated_replica_lacks_as_many_as_its_own_server_says(lake):
    drill = row(lake, "truncate")
    last = f"FROM replica_sequences WHERE cluster = '{drill['cluster']}' ORDER BY observed_at DESC LIMIT 5"
    assert {each["server"]: each["last_seq"] - each["messages"] for each in sql(lake, last)} == lost_by_node(
        lake, drill
    )
    assert "replica_divergence" in drill["caught_by"]


def test_a_server_that_refuses_a_corrupt_snapshot_is_not_called_complete(lake):
    drill = row(lake, "corrupt-snapshot")
    (victim,) = victims(lake, drill, "bitflip")
    assert (drill["outcome"], drill["lost_count"]) == ("partly read", 0)
    assert victim not in lost_by_node(lake, drill)
    assert re.fullmatch(f"{victim} exited: .*snapshot corrupt", *drill["notes"])


def test_a_wiped_replica_heals(lake):
    drill = row(lake, "wipe-replica")
    assert (drill["outcome"], len(victims(lake, drill, "wipe"))) == ("intact", 1)


def test_a_single_replica_that_loses_its_blocks_is_caught(lake):
    drill = row(lake, "consumer-ahead")
    assert (drill["outcome"], drill["replicas"], drill["lost_in_sync_window_count"]) == ("lost", 1, 0)
    assert "sequence_regression" in drill["caught_by"]
    (consumed,) = sql(lake, f"SELECT max(ack_floor_seq) AS seq FROM consumer_acks WHERE cluster = '{drill['cluster']}'")
    assert consumed["seq"] > 100


def test_each_ack_has_its_sequence(lake):
    acks = sql(lake, f"FROM publish_acks WHERE run_id = '{row(lake, 'none')['run_id']}' AND outcome = 'acked'")
    assert sorted(ack["stream_seq"] for ack in acks) == list(range(1, len(acks) + 1))


def test_a_kept_recording_is_the_same_evidence_and_holds_no_password(folder, lake):
    landed = run_command("import", folder / "kept", "--lake", lake, "--format", "json").json
    assert {capture["is_new"] for capture in landed} == {False}
    assert len(landed) == len(sql(lake, "FROM captures WHERE source = 'drill'"))
    for details in Path(folder, "kept").glob("*/drill.json"):
        assert json.loads(details.read_text())["seed"] == 1
    files = [file for file in Path(folder, "kept").glob("*/*") if file.is_file()]
    assert {file.suffix for file in files} == {".json", ".jsonl", ".edn", ".log"}
    assert not [file for file in files if re.search(r"drill:[0-9a-f]{32}", file.read_text())]
