"""The view that puts the exposure figure to the test can also fail it."""

from datetime import UTC, datetime, timedelta

import pytest

from tests.support.made_up import MadeUpLake

START = datetime(2025, 3, 2, tzinfo=UTC)
RUN = {"run_id": "run", "capture_id": "run"}
SECOND = 10**9


def proof(bound, complete_nodes):
    """Ten acks, a snapshot at 8, a cut that leaves 5 on n1 and 3 on n2, then two lost acks that reuse 6 and 7."""
    lake = MadeUpLake()
    lake.rows["drills"].append(RUN | {"cluster": "drill:x", "scenario": "power-cut"})
    lake.rows["fault_runs"].append(RUN | {"started_at": START})
    lake.rows["run_verdicts"].append(RUN | {"complete_nodes": complete_nodes})
    lake.rows["faults"].append(RUN | {"kind": "power_cut", "started_ns": 11 * SECOND, "effective_ns": 11 * SECOND})
    for second, last_seq, at_risk in ((4, 4, 100), (8, 8, bound), (12, 6, 100)):
        figures = {"last_seq": last_seq, "messages_at_risk_bound": at_risk}
        lake.rows["stream_health"].append({"cluster": "drill:x", "observed_at": START + timedelta(0, second)} | figures)
    for second, seq in [*((seq, seq) for seq in range(1, 11)), (12, 6), (13, 7)]:
        ack = {"writer": 0, "counter": second, "stream_seq": seq, "invoked_ns": second * SECOND, "outcome": "acked"}
        lake.rows["publish_acks"].append(RUN | ack)
    for server, last in (("n1", 5), ("n2", 3)):
        lake.rows["replica_contents"].append(
            RUN | {"server": server, "writer": 0, "from_counter": 1, "to_counter": last}
        )
    return lake.reader().result(
        "SELECT snapshot_age_s, last_seq, lost_count, missing_count, bound_holds FROM exposure_proof"
    )[1]


@pytest.mark.parametrize(
    ("bound", "complete_nodes", "missing", "holds"),
    [
        pytest.param(3, ["n1"], 3, True, id="just enough"),
        pytest.param(2, ["n1"], 3, False, id="one too few"),
        pytest.param(4, ["n1", "n2"], 5, False, id="one replica lost more"),
        pytest.param(3, [], 3, None, id="nothing was fully read"),
    ],
)
def test_only_acks_that_the_last_snapshot_spoke_of_count(bound, complete_nodes, missing, holds):
    assert proof(bound, complete_nodes) == [(3, 8, 3, missing, holds)]
