"""Evidence from the future is said, and its cluster is never green."""

from pathlib import Path

from acklake.lake.withdrawn import FROM_THE_FUTURE
from tests.support.command import run_command
from tests.support.made_up import MadeUpLake, ago


def test_only_the_clusters_with_such_evidence_are_unknown():
    lake = MadeUpLake()
    for cluster in ("sound", "aside", "poisoned"):
        lake.capture(cluster, live=False)
    lake.capture("poisoned", ago(days=-365), live=False)
    lake.rows["captures"].append(
        {"capture_id": "x", "kind": "unreadable", "cluster": "aside", "captured_at": ago(days=1)}
    )
    lake.rows["rejects"].append({"capture_id": "x", "reason": FROM_THE_FUTURE})
    lake.validate().write(Path("lake"))

    clusters = run_command("status", "--format", "json").json["clusters"]
    assert {row["cluster"]: row["verdict"] for row in clusters} == {
        "sound": "ok",
        "aside": "unknown",
        "poisoned": "unknown",
    }
    said = run_command("status", "--fail-on", "critical", code=3).out
    assert "Set aside: 1 capture of aside dated in the future" in said
    assert "The tables hold 1 capture of poisoned dated in the future" in said

    misdated = [line for line in run_command("metrics").out.splitlines() if 'cause="misdated"' in line]
    assert [line.split()[-1] for line in misdated] == ["1.0", "1.0", "0.0"]  # aside, poisoned, sound
    run_command("report")
    assert "Set aside: 1 capture of aside" in Path("report.html").read_text()
