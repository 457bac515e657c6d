"""What root writes for a user is the user's."""

import os
from pathlib import Path

import pytest

from acklake.drill.ownership import handed_back

pytestmark = pytest.mark.usefixtures("_root")


@pytest.fixture(autouse=True)
def _sudo(monkeypatch):
    monkeypatch.setenv("SUDO_UID", "1234")
    monkeypatch.setenv("SUDO_GID", "1234")


def write(name):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).touch()


def owners(*names):
    return [Path(name).stat().st_uid for name in names]


def test_a_new_lake_goes_to_who_ran_sudo_even_after_an_error():
    def fail():
        with handed_back(Path("new/lake"), ["raw"]):
            write("new/lake/raw/a/file")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fail()
    assert owners(".", "new", "new/lake", "new/lake/raw/a", "new/lake/raw/a/file") == [0, 1234, 1234, 1234, 1234]


@pytest.mark.parametrize("owner", [0, 777])
def test_a_lake_that_exists_keeps_its_owner(owner):
    write("lake/raw/left-by-a-killed-drill/file")
    os.chown("lake", owner, owner)
    with handed_back(Path("lake"), ["raw"]):
        write("lake/raw/new/file")
    assert owners("lake", "lake/raw/new/file", "lake/raw/left-by-a-killed-drill/file") == [owner] * 3


def test_what_is_not_the_lakes_stays_roots():
    for name in ("roots/file", "roots/linked", "lake/notes", "lake/raw/file"):
        write(name)
    os.chown("lake", 777, 777)
    Path("lake/raw/link").symlink_to(Path("roots").resolve())
    Path("lake/raw/hard").hardlink_to("roots/linked")
    with handed_back(Path("lake"), ["raw"]):
        pass
    assert owners("roots", "roots/file", "roots/linked", "lake/notes", "lake/raw/file") == [0, 0, 0, 0, 777]
