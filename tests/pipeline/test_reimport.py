"""Importing a run again: with corrected settings, and after retention. No Spark."""

from pathlib import Path

import pytest

from acklake.lake import raw
from acklake.lake.expiry import Expiry, write_expiry
from acklake.transforms.histories.history_runs import run_rows
from tests.support.command import run_command
from tests.support.lakes import HISTORY, storage_of
from tests.support.made_up import MadeUpLake


@pytest.fixture(autouse=True)
def _a_lone_history():
    Path("history.edn").write_text(HISTORY)


def import_run(*flags):
    outcome = run_command("import", "history.edn", "--lake", "lake", "--format", "json", *flags)
    (landed,) = outcome.json
    return raw.open_capture(storage_of("lake"), landed["capture_id"]), landed["is_new"], outcome.err


def judge_and_expire(manifest):
    lake, storage = MadeUpLake(), storage_of("lake")
    lake.rows["captures"].append({"capture_id": manifest.capture_id, "kind": "history"})
    lake.rows["fault_runs"].append(run_rows(manifest)[0])
    lake.write(Path("lake"))
    write_expiry(storage, Expiry(raw_removed=True))
    for capture_id in raw.all_captures(storage):
        raw.delete_capture(storage, capture_id)


def test_a_flag_replaces_the_guess_and_a_plain_import_does_not_bring_it_back():
    guess, _, _ = import_run()
    corrected, is_new, said = import_run("--nodes", "b,a")
    assert (is_new, corrected.details["nodes"], corrected.details["replaces"]) == (True, ["b", "a"], [guess.capture_id])
    assert "nodes n1,n2,n3,n4,n5 becomes b,a" in said
    assert raw.open_capture(storage_of("lake"), guess.capture_id) == guess
    assert import_run()[:2] == import_run("--nodes", "b,a")[:2] == (corrected, False)


def test_a_correction_can_be_corrected_back():
    first, second, third = (import_run("--nodes", nodes)[0] for nodes in ("a,b", "b,a", "a,b"))
    assert (third.details["nodes"], third.details["replaces"]) == (["a", "b"], [first.capture_id, second.capture_id])


def test_a_flag_that_agrees_changes_nothing():
    guess, _, _ = import_run()
    assert import_run("--nodes", "n1,n2,n3,n4,n5")[:2] == (guess, False)


def test_a_run_that_retention_removed_is_restored_as_it_was_judged():
    import_run()
    corrected, _, _ = import_run("--nodes", "b,a")
    judge_and_expire(corrected)
    restored, is_new, said = import_run()
    assert (restored.capture_id, is_new) == (corrected.capture_id, False)
    assert run_rows(restored) == run_rows(corrected)
    assert "retention had removed" in said


def test_a_run_that_retention_removed_can_still_be_corrected():
    guess, _, _ = import_run()
    judge_and_expire(guess)
    corrected, is_new, _ = import_run("--nodes", "b,a")
    assert (is_new, corrected.details["replaces"]) == (True, [guess.capture_id])
