"""The records that the read side is typed with."""

from pathlib import Path

from tests.support.command import run_command, sql
from tests.support.made_up import MadeUpLake


def test_json_gives_an_incident_as_the_view_does_with_its_level():
    lake = MadeUpLake()
    lake.capture()
    lake.incident()
    lake.validate(levels={"replica_divergence": "warning"}).write(Path("lake"))
    (row,) = sql("lake", "FROM incidents")

    (listed,) = run_command("status", "--format", "json").json["incidents"]

    assert list(listed.items()) == [*row.items(), ("level", "warning"), ("why_no_level", "fails no suite")]
    assert run_command("explain", row["incident_id"], "--format", "json").json["incident"] == listed
    closed = run_command("resolve", row["incident_id"], "--note", "restored", "--format", "json").json
    assert list(closed) == [*row, "note"]
