"""NATS Streaming tells no channel's creation time, so one that is made again has only gone back."""

import pytest

from acklake.capture.snapshot import snapshot_capture
from acklake.capture.streaming import link_nodes, reduce_streaming
from tests.support.judging import judge_captures
from tests.support.stories import at


def node(name, number, last_seq, has_restarted):
    ids = {"cluster_id": "legacy", "server_id": f"{name} {has_restarted}", "now": at(300 * number).isoformat()}
    serverz = ids | {"state": "CLUSTERED", "node_id": name, "role": "Leader" if name == "a" else "Follower"}
    serverz["start_time"] = at(550 if has_restarted else 0).isoformat()
    channel = {"name": "orders", "msgs": last_seq, "bytes": 9 * last_seq, "first_seq": 1, "last_seq": last_seq}
    storez = ids | {"type": "FILE", "limits": {}}
    return reduce_streaming(serverz, [ids | {"total": 1, "channels": [channel]}], storez, unnamed=name)


def alarms(restarted, *rounds):
    captures = []
    for number, sequences in enumerate(rounds, 1):
        held = zip("abc", sequences, strict=True)
        records = [node(name, number, seq, number > 1 and name in restarted) for name, seq in held]
        link_nodes(records)
        captures.append(snapshot_capture(records, source="story", cluster="legacy", captured_at=at(300 * number)))
    return {(row["severity"], row["rule"], *row["servers"]) for row in judge_captures(captures)["legacy"].alarms}


@pytest.mark.parametrize("restarted", ["", "a", "b", "abc"])
def test_a_channel_that_is_made_again_is_not_critical(restarted):
    found = alarms(restarted, (900, 900, 900), (5, 6, 5), (40, 41, 41), (41, 41, 41), (41, 41, 41))
    assert found == ({("warning", "sequence_regression", *restarted)} if restarted else set())


def test_one_node_that_goes_back_alone_is_critical():
    found = alarms("b", (900, 900, 900), *[(905, 5, 905)] * 3)
    assert {("critical", "sequence_regression", "b"), ("critical", "replica_divergence", "b")} <= found
