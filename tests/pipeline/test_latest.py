"""Which fault tests the gate speaks of."""

import pyarrow as pa

from acklake.lake.head import Head
from acklake.lake.raw import Manifest
from acklake.lake.reader import Reader
from acklake.pipeline.judging.latest import KEEP_ARRIVALS, breaches_left, plan_gate


def run(name):
    return Manifest(capture_id=name, kind="history", source="drill" if "drill" in name else "jepsen")


def gate(head, stored, entering=(), leaving=(), arrived=None):
    rows = [run(name).model_dump(include={"capture_id", "kind", "source"}) for name in stored]
    reader = Reader(lambda _: pa.Table.from_pylist(rows) if rows else None)
    return plan_gate(reader, head, list(map(run, entering)), leaving, arrived)


def test_drills_and_fault_tests_displace_only_their_own_kind():
    head, stored = Head(latest_runs=["old", "drill"]), ["old", "drill"]
    for added, runs in ((["next drill"], ["old", "next drill"]), (["new"], ["new", "drill"]), ([], ["old", "drill"])):
        found = gate(head, stored, added)
        assert (found.runs, found.changed) == (runs, added)


def test_a_rebuild_gates_on_the_same_runs_unless_it_cannot_tell_which():
    assert gate(Head(latest_runs=["new"]), [], ["old", "new"], arrived=()).runs == ["new"]
    assert gate(Head(), [], ["old", "new"], arrived=()).runs == ["new", "old"]


def test_the_gate_goes_back_when_its_runs_are_forgotten_and_an_undo_restores_it():
    head = Head(latest_runs=["c", "d"], run_arrivals=[["a"], ["b"], ["c", "d"]])
    assert gate(head, "abcd", leaving=["c"]).changed == ["d"]
    assert gate(head, "abcd", leaving=["c", "d"]).changed == ["b"]
    assert gate(head, "abcd", leaving=list("abcd")).runs == []
    assert gate(head.model_copy(update={"latest_runs": ["d"]}), "abd", ["c"]).changed == ["c", "d"]
    assert gate(head, "bcd", ["a"]).runs == ["c", "d"]


def test_many_drills_do_not_push_the_fault_tests_out_of_memory():
    drills = [f"drill {number}" for number in range(2 * KEEP_ARRIVALS)]
    head = Head(run_arrivals=[["old"], ["new"], *([name] for name in drills)])
    arrivals = gate(head, ["old", "new", *drills]).arrivals
    assert (arrivals[0], len(arrivals)) == (["new"], KEEP_ARRIVALS + 1)


def test_a_broken_contract_stands_only_against_the_clusters_that_lose_no_capture():
    broken = [{"clusters": ["a", "b"], "streams": [{"cluster": "a"}, {"cluster": "b"}], "result": "rows of both"}]
    leaving = [Manifest(capture_id="1", kind="snapshot", source="file", cluster="a")]
    assert breaches_left(broken, []) == broken
    assert breaches_left(broken, leaving) == [{"clusters": ["b"], "streams": [{"cluster": "b"}], "result": None}]
