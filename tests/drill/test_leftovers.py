"""Only what is provably a dead drill's is removed."""

import os
import sys
from pathlib import Path

import pytest

from acklake.drill.lab.leftovers import clear_leftovers
from acklake.drill.lab.scratch import LOCK, PREFIX, scratch_folder
from tests.support.processes import kill, spawn


@pytest.fixture(autouse=True)
def _own_tmpdir(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))


@pytest.fixture
def start():
    """A process whose command line ends in these words."""
    Path("wait.py").write_text("import signal; signal.pause()")
    started = []
    yield lambda *words: started.append(spawn([sys.executable, "-S", "wait.py", *words], "log")) or started[-1]
    for process in started:
        kill(process)


def folder_with(name, *files):
    (folder := Path(name).resolve()).mkdir()
    for file in files:
        (folder / file).touch()
    return folder


def test_a_dead_drills_server_and_folder_go_and_an_onlooker_stays(start):
    dead = folder_with(f"{PREFIX}dead", LOCK, "n1.conf")
    server, onlooker = start("-c", dead / "n1.conf"), start("-f", dead / "n1.conf")
    clear_leftovers()
    assert (dead.exists(), server.poll() is None, onlooker.poll() is None) == (False, False, True)


def test_a_running_drill_is_left_alone(start):
    with scratch_folder() as folder:
        (folder / "n1.conf").touch()
        server = start("-c", folder / "n1.conf")
        clear_leftovers()
        assert ((folder / "n1.conf").exists(), server.poll()) == (True, None)
    assert not folder.exists()


def test_a_name_alone_proves_nothing():
    notes, elsewhere = folder_with(f"{PREFIX}notes", "n1.conf"), folder_with("elsewhere", LOCK)
    Path(f"{PREFIX}link").symlink_to(elsewhere)
    Path(f"{PREFIX}file").touch()
    clear_leftovers()
    assert all(path.exists() for path in (notes / "n1.conf", elsewhere / LOCK, Path(f"{PREFIX}file")))


@pytest.mark.usefixtures("_root")
def test_another_users_drill_is_left_alone():
    theirs = folder_with(f"{PREFIX}theirs", LOCK)
    os.chown(theirs, 1234, 1234)
    clear_leftovers()
    assert theirs.exists()
