from dataclasses import dataclass
from pathlib import Path

from tests.capture.evidence import read
from tests.support.judging import NO_ALARM, judge_captures


@dataclass
class Told:
    faults: list  # rule, severity and the servers at fault
    text: str  # every summary and every reject's reason
    is_ok: bool


def told(*paths):
    captures = read(*paths)
    snapshots = [found for found in captures if found.kind == "snapshot"]
    rows = [row for cluster in judge_captures(snapshots).values() for row in cluster.findings] if snapshots else []
    rows = [row for row in rows if row["severity"] != "info" and row["rule"] not in ("fsync_exposure", "known_bug")]
    faults = sorted((row["rule"], row["severity"], *row["servers"]) for row in rows if row["rule"] not in NO_ALARM)
    said = [row["summary"] for row in rows] + [reject.reason for found in captures for reject in found.rejects]
    return Told(faults, "\n".join(said), not said)


def told_of(text):
    Path("paste.txt").write_text(text)
    return told("paste.txt")
