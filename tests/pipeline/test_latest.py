"""Which fault tests the gate speaks of."""

import pyarrow as pa

from acklake.lake.raw import Manifest
from acklake.lake.reader import Reader
from acklake.pipeline.judging.latest import among_rebuilt, latest_runs

OLD, NEW, DRILL, NEXT_DRILL = (
    Manifest(capture_id=name, kind="history", source=source)
    for name, source in (("old", "jepsen"), ("new", "jepsen"), ("drill", "drill"), ("next drill", "drill"))
)


def test_drills_and_fault_tests_displace_only_their_own_kind():
    captures = pa.Table.from_pylist([run.model_dump(include={"capture_id", "source"}) for run in (OLD, DRILL)])
    reader = Reader(lambda _: captures)
    assert latest_runs(reader, ["old", "drill"], [NEXT_DRILL]) == ["old", "next drill"]
    assert latest_runs(reader, ["old", "drill"], [NEW]) == ["drill", "new"]
    assert latest_runs(reader, ["old", "drill"], []) == ["old", "drill"]


def test_a_rebuild_gates_on_the_same_runs_unless_it_cannot_tell_which():
    assert among_rebuilt([OLD, NEW], {"new"}) == [NEW]
    assert among_rebuilt([OLD, NEW], set()) == [OLD, NEW]
