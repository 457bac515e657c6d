import pytest

from acklake.model.fault_run import NemesisOp, RunDetails
from acklake.transforms.histories.history_faults import run_faults

ISOLATED = '[:isolated {"n1" #{"n2" "n3"}, "n2" #{"n1"}, "n3" #{"n1"}}]'
STARTED = ("start", ":all", '{"n1" :started, "n2" :already-running}')


def faults_of(*exchanges, judged=True, lazyfs=False):
    """Op number n happens at time n."""
    lines = [(f, value) for f, *values in exchanges for value in values]
    ops = [NemesisOp(index=at, time_ns=at, f=f, value=value) for at, (f, value) in enumerate(lines)]
    run = RunDetails(test_name="t", judged=judged, op_count=0, nemesis=ops, nodes=["n1", "n2", "n3"], lazyfs=lazyfs)
    return [(fault.kind, fault.nodes, fault.started_ns, fault.ended_ns) for fault in run_faults(run)]


@pytest.mark.parametrize(
    ("exchanges", "faults"),
    [
        pytest.param([("kill", ":one", '{"n1" :killed}'), STARTED], [("kill", ["n1"], 0, 3)], id="kill"),
        pytest.param([STARTED, ("stop-partition", "nil", ":network-healed")], [], id="healing alone is no fault"),
        pytest.param([("kill", ":all")], [("kill", ["n1", "n2", "n3"], 0, None)], id="no result, never healed"),
        pytest.param(
            [
                ("pause", '#{"n1"}', '{"n1" :paused}'),
                ("pause", '["n2" "n3"]', '{"n2" :paused, "n3" :paused}'),
                ("resume", '["n1" "n2"]', '{"n1" :resumed, "n2" :resumed}'),
                ("resume", '["n1"]', '{"n1" :resumed}'),
                ("resume", '["n3"]', '{"n3" :resumed}'),
            ],
            [("pause", ["n1"], 0, 5), ("pause", ["n2", "n3"], 2, 9)],
            id="pauses and resumes that do not pair up",
        ),
        pytest.param(
            [("start-partition", ":one", ISOLATED), ("stop-partition", "nil", ":network-healed")],
            [("partition", ["n1"], 0, 3)],
            id="a partition hits the minority",
        ),
        pytest.param(
            [("leave", '"n2"', '["n2" "no leader"]'), ("join", '"n2"', '["n2" :started]')],
            [("leave", ["n2"], 0, 3)],
            id="membership",
        ),
        pytest.param(
            [("check-clock-offsets", "nil", "nil"), ("bump-clock", '{"n3" 9}', '{"n3" 9}'), ("reset-clock", '["n3"]')],
            [("clock", ["n3"], 2, 4)],
            id="clocks",
        ),
        pytest.param(
            [("bitflip-file-chunks", "()", "{}"), ("truncate-file", '[{:node "n2", :size -9}]', "nil")],
            [("truncate", ["n2"], 2, 3)],
            id="file damage, when there was a file",
        ),
    ],
)
def test_nemesis_ops_become_faults(exchanges, faults):
    assert faults_of(*exchanges) == faults


def test_a_kill_under_lazyfs_is_a_power_cut():
    assert faults_of(("kill", ":one", '{"n1" :killed}'), STARTED, lazyfs=True) == [("power_cut", ["n1"], 0, 3)]


def test_in_other_tests_a_bare_start_begins_a_fault():
    exchanges = [("start", None, ISOLATED), ("stop", None, '"fully connected"'), ("start-flaky", None, None)]
    assert faults_of(*exchanges, judged=False) == [("partition", ["n1"], 0, 3), ("flaky", [], 4, None)]
