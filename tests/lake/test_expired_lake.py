"""A lake of format 1 whose raw captures and facts have expired, so that only its checkpoints know the past.

Its clusters each have five daily captures of the stream S. Two lost sequences 81 to 100, two have a replica with a
hole, and one is sound. Everything that was not silenced has been sent to a webhook.
"""

import tarfile

import pytest

from acklake.lake.raw import land
from acklake.lake.storage.base import FolderStorage
from tests.support.command import sql
from tests.support.processes import ROOT
from tests.support.stories import held, story

FULL, SHORT = held(1, 100), held(1, 80)
BACK = {"restarted": True}
LOSS = (FULL, FULL, FULL, SHORT | BACK, SHORT, SHORT)
HOLED = (FULL, held(1, 100, 5), FULL)
HOLE = (FULL, FULL, (FULL, HOLED[1] | BACK, FULL), HOLED, HOLED, HOLED)
SIX_DAYS = {"lost": LOSS, "resolved": LOSS, "silenced": HOLE, "diverged": HOLE, "sound": (*[FULL] * 5, held(1, 90))}
INCIDENTS = """
    SELECT cluster, incident_id, opened_at, resolution_note, silence_reason FROM incidents
    WHERE cluster <> 'sound' ORDER BY ALL
"""


@pytest.mark.main_job
def test_it_takes_new_captures_keeps_its_decisions_and_alerts_nothing_again(acklake, hook, tmp_path, monkeypatch):
    with tarfile.open(ROOT / "tests" / "data" / "lake-format-1-expired.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.setenv("ACKLAKE_WEBHOOK_URL", hook.url)
    monkeypatch.setenv("ACKLAKE_STALE_AFTER_S", str(10**10))
    before, sent = sql("lake", INCIDENTS), sql("lake", "FROM deliveries ORDER BY ALL")
    assert {(row["cluster"], row["resolution_note"] or row["silence_reason"]) for row in before} >= {
        ("resolved", "kept"),
        ("silenced", "kept"),
    }
    for cluster, rounds in SIX_DAYS.items():
        land(FolderStorage(tmp_path / "lake"), story(cluster, *rounds, step_s=86_400)[-1])

    assert acklake("run", "--format", "json").json["ingested"] == 5

    assert sql("lake", INCIDENTS) == before
    assert sql("lake", "FROM deliveries WHERE cluster <> 'sound' ORDER BY ALL") == sent
    told = [(each["cluster"], each["from_seq"], each["to_seq"]) for body in hook.bodies for each in body["changes"]]
    assert told == [("sound", 91, 100)]
    assert sql("lake", "FROM rejects") == []
