"""The command, up to what it leaves for the next run. No Spark."""

import io
from pathlib import Path

import pytest

from acklake.capture.clusters.register import Register
from acklake.lake import head, raw
from acklake.lake.state import all_state, put_state
from acklake.lake.withdrawn import KEY
from acklake.model.snapshot import ServerRecord
from tests.pipeline.withdrawal.support import imported, land, next_work, saved
from tests.support import ledgers
from tests.support.command import run_command
from tests.support.lakes import HISTORY, storage_of
from tests.support.s3_server import LIMITED_KEYS
from tests.support.stories import held, story


class Terminal(io.StringIO):
    def isatty(self):
        return True


def entering():
    return [each.capture_id for each in next_work().entering]


def listed():
    return {row["capture_id"]: row["state"] for row in run_command("forget", "--list", "--format", "json").json}


def test_it_shows_what_will_go_and_changes_nothing_without_a_yes(monkeypatch):
    ids = land(*story("prod", held(1, 10), held(1, 20)))
    monkeypatch.setattr("sys.stdin", io.StringIO("y\n"))
    refused = run_command("forget", "--cluster", "prod", code=3)
    assert "--yes" in refused.err
    assert all(each in refused.out for each in ids)
    monkeypatch.setattr("sys.stdin", Terminal("n\n"))
    run_command("forget", ids[0], code=3)
    assert entering() == ids
    monkeypatch.setattr("sys.stdin", Terminal("y\n"))
    run_command("forget", ids[0])
    assert entering() == ids[1:]


def test_an_unknown_id_or_name_is_an_error_that_names_the_nearest():
    first, _ = land(*story("production", held(1, 10), held(1, 20)))
    assert f"Did you mean {first}?" in run_command("forget", first[:-1] + "x", "--yes", code=3).err
    assert "Did you mean production?" in run_command("forget", first, "--cluster", "Prodction", "--yes", code=3).err
    assert "Say which" in run_command("forget", "--yes", code=3).err
    assert listed() == {}


def test_a_waiting_capture_is_forgotten_with_no_run_and_comes_back_by_undo(corpus, monkeypatch):
    capture_id = imported(saved(corpus, "round"))[0]["capture_id"]
    monkeypatch.setattr(head, "FORMAT", head.FORMAT + 1)
    run_command("forget", capture_id, "--yes")
    assert head.read_head(storage_of("lake")).format == head.FORMAT
    assert "Nothing is new" in run_command("run").err

    again, said = imported("round")
    assert (again["capture_id"], again["is_new"], "forgotten" in said) == (capture_id, False, True)
    assert (listed(), entering()) == ({capture_id: "forgotten"}, [])
    run_command("forget", "--undo", "--cluster", again["cluster"])
    assert (listed(), entering()) == ({}, [capture_id])


def test_a_forgotten_ledger_is_not_looked_up():
    capture_id = imported(ledgers.write(ledgers.acks(1, 2, 0)), "--cluster", "prod")[0]["capture_id"]
    run_command("forget", capture_id, "--yes")
    assert all_state(storage_of("lake"), "unchecked_ledgers") == []
    run_command("forget", capture_id, "--undo")
    assert all_state(storage_of("lake"), "unchecked_ledgers") == [{"capture_id": capture_id, "cluster": "prod"}]


def test_erasing_a_corrected_run_takes_its_earlier_imports_and_an_import_does_not_bring_it_back():
    Path("history.edn").write_text(HISTORY)
    guess, corrected = (imported("history.edn", *flags)[0]["capture_id"] for flags in ([], ["--nodes", "a,b"]))
    assert (entering(), listed()) == ([corrected], {guess: "replaced"})
    assert f"replaced by {corrected}" in run_command("forget", "--undo", guess, code=3).err

    run_command("forget", "--erase", corrected, "--yes")
    imported("history.edn")
    assert (storage_of("lake").keys("raw"), listed()) == ([], {guess: "erased", corrected: "erased"})
    assert "still being erased" in run_command("forget", "--undo", corrected, code=3).err
    run_command("run")
    assert "import that evidence again" in run_command("forget", "--undo", corrected).out
    assert imported("history.edn")[0]["is_new"]


def test_erasing_on_s3_is_refused_whole_under_the_sample_policy_and_works_with_the_permission(s3, monkeypatch):
    s3.apply_policy("erasing")
    monkeypatch.setenv("AWS_ENDPOINT_URL", s3.endpoint)
    monkeypatch.setenv("ACKLAKE_LAKE", "s3://erasing/lake")
    Path("history.edn").write_text(HISTORY)
    capture = imported("history.edn")[0]["capture_id"]

    with monkeypatch.context() as limited:
        for name, value in LIMITED_KEYS.items():
            limited.setenv(name, value)
        assert "Nothing was erased" in run_command("forget", "--erase", capture, "--yes", code=3).err
    assert listed() == {}

    run_command("forget", "--erase", capture, "--yes")
    assert (storage_of("s3://erasing/lake").keys("raw"), listed()) == ([], {capture: "erased"})


def test_a_forgotten_clusters_name_is_free_again_and_its_namesake_keeps_its_own():
    storage = storage_of("lake")

    def name_of(*nodes):
        return Register(storage).name_for(
            "prod", [ServerRecord(server=node, jsz={"server_id": node}) for node in nodes]
        )

    assert (name_of("n1", "n2", "n3"), name_of("a", "b", "c")) == ("prod", "prod~2")
    land(*story("prod", held(1, 10)))
    put_state(storage, "names", "of-its-urls", {"cluster": "prod", "homes": {}})
    run_command("forget", "--cluster", "prod", "--yes")
    assert (name_of("a", "b", "c"), name_of("x", "y", "z")) == ("prod~2", "prod")
    assert all_state(storage, "names") == []


@pytest.mark.parametrize("command", ["run", "rebuild"])
def test_a_damaged_record_brings_nothing_back_unasked(command):
    land(*story("prod", held(1, 10)))
    storage_of("lake").write(KEY, b'{"forgotten": ')
    assert "is damaged" in run_command(command, code=3).err
    assert raw.inbox(storage_of("lake"))
