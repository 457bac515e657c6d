"""However a drill ends, it leaves no server, mount, loop device or file."""

import os
import signal
import sys
from pathlib import Path

import psutil
import pytest

from acklake.drill.lab.disks import Disk
from acklake.drill.lab.leftovers import clear_leftovers
from acklake.drill.nemesis import Nemesis
from acklake.errors import AcklakeError
from tests.support.command import run_command
from tests.support.processes import kill_tree, spawn, wait_for

pytestmark = [pytest.mark.system, pytest.mark.usefixtures("_root")]


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    (folder := tmp_path / "scratch").mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    monkeypatch.setattr("tempfile.tempdir", str(folder))
    return folder


def servers_in(folder):
    return [each for each in psutil.process_iter(["cmdline"]) if str(folder) in " ".join(each.info["cmdline"] or [])]


def leftovers(folder):
    mounts = [line for line in Path("/proc/mounts").read_text().splitlines() if str(folder) in line]
    loops = [file for file in Path("/sys/block").glob("loop*/loop/backing_file") if str(folder) in file.read_text()]
    return [*servers_in(folder), *mounts, *loops, *folder.iterdir()]


@pytest.mark.parametrize(("number", "exit_code"), [(signal.SIGINT, 130), (signal.SIGTERM, -signal.SIGTERM)])
def test_after_repeated_signals_while_a_server_is_paused(server, scratch, number, exit_code):
    command = [sys.executable, "-m", "acklake", "drill", "power-cut-one", "--server", server, "--duration", "1s"]
    # A shell starts its background jobs deaf to Ctrl-C, and their children inherit that.
    process = spawn(command, "drill.log", preexec_fn=lambda: signal.signal(number, signal.SIG_DFL))
    try:
        wait_for(lambda: psutil.STATUS_STOPPED in [each.status() for each in servers_in(scratch)], "a paused server")
        assert len(leftovers(scratch)) > 3 * 3
        for _ in range(3):
            os.killpg(process.pid, number)  # as a terminal does
        assert process.wait(60) == exit_code
    finally:
        kill_tree(process)
    assert leftovers(scratch) == []
    assert len(Path("drill.log").read_text().splitlines()) == 1
    assert not Path("lake/raw").exists()


@pytest.mark.parametrize("error", [AcklakeError("No luck."), ZeroDivisionError("No luck.")])
def test_after_an_error(server, scratch, monkeypatch, error):
    def fail(*_):
        raise error

    monkeypatch.setattr(Nemesis, "start", fail)
    assert "No luck." in run_command("drill", "power-cut-one", "--server", server, "--duration", "1s", code=3).err
    assert leftovers(scratch) == []


def test_after_its_time_limit(server, scratch, monkeypatch):
    monkeypatch.setattr("acklake.pipeline.drill.MOST_EXTRA_S", -597)
    assert "stopped after 3 s" in run_command("drill", "power-cut", "--server", server, "--duration", "600", code=3).err
    assert leftovers(scratch) == []


def test_after_sigkill_the_next_drill_does_it_and_leaves_root_nothing(server, scratch, monkeypatch):
    command = [sys.executable, "-m", "acklake", "drill", "power-cut", "--server", server, "--duration", "600"]
    monkeypatch.setenv("SUDO_UID", "1234")
    monkeypatch.setenv("SUDO_GID", "1235")
    monkeypatch.setattr("sys.dont_write_bytecode", sys.dont_write_bytecode)
    places = ["--lake", "home/lake", "--keep", "home/kept/drills"]
    process = spawn([*command, *places], "drill.log")
    try:
        wait_for(lambda: len(servers_in(scratch)) == len(list(scratch.glob("*/n?.log"))) == 3, "three servers")
        process.kill()
        process.wait()
        assert len(leftovers(scratch)) > 3 * 3
        outcome = run_command("drill", "none", "--server", server, "--duration", "1s", *places)
        assert "Removed what a killed drill left" in outcome.err
        assert leftovers(scratch) == []
    finally:
        kill_tree(process)
        clear_leftovers()
    written = [Path("home"), *Path("home").rglob("*")]
    assert {"manifest.json", "history.edn", "n1.log"} < {path.name for path in written}
    assert {(path.stat().st_uid, path.stat().st_gid) for path in written} == {(1234, 1235)}


def test_a_cut_drops_what_was_not_synced_and_keeps_what_was(scratch):
    with Disk(scratch / "disk") as disk:
        with (disk.folder / "log").open("wb", buffering=0) as file:
            file.write(b"synced")
            os.fsync(file.fileno())
            file.write(b", and not" * 1000)
        disk.cut_power()
        assert (disk.folder / "log").read_bytes() == b"synced"
    assert sorted(leftovers(scratch)) == [scratch / "disk", scratch / "disk.img"]
