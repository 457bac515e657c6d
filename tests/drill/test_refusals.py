"""What a drill will not do, in one line and before it starts or lands anything."""

import shutil
from pathlib import Path

import pytest

from acklake.cli.drill import SCENARIOS_HELP
from acklake.drill.lab import disks
from acklake.drill.scenarios import SCENARIOS
from acklake.pipeline.drill import plan_drills
from acklake.settings.operations import Drills
from tests.support.command import run_command, sql


def program(name, script):
    path = Path(name).resolve()
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
    return str(path)


def broken_server(version):
    """It tells its version, and then will not start."""
    return program(f"nats-{version}", f'[ "$1" = --version ] && echo "nats-server: v{version}" || echo "no room"')


def refusal(*arguments):
    outcome = run_command("drill", *arguments, code=3)
    assert (outcome.out, outcome.err.count("\n")) == ("", 1)
    assert not Path("lake").exists()
    return outcome.err


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["earthquake"], "There is no scenario earthquake. The scenarios are none, kill,"),
        (["nats://127.0.0.1:1"], "A drill takes no address"),
        (["kill", "--server", "nats://127.0.0.1:1"], "takes no address"),
        (["kill", "--server", "./absent"], "There is no program ./absent"),
        (["kill", "--server", shutil.which("true")], "does not answer --version as nats-server does"),
        (["kill", "--nodes", "4"], "--nodes cannot be 4: a drill has 3 or 5 nodes."),
        (["kill", "--seed", "-1"], "--seed cannot be -1"),
        (["kill", "--duration", "1h"], "--duration cannot be 3600.0: it should be less than or equal to 600."),
        (["kill", "--duration", "soon"], "--duration soon is not a duration"),
        (["kill", "--at-once", "0"], "--at-once cannot be 0"),
        (["kill", "--sync-interval", "10"], "--sync-interval 10 cannot be used"),
        (["kill", "--sync-interval", "0s"], "--sync-interval 0s cannot be used"),
        (["kill", "--sync-interval", '1s" port: 1'], "cannot be used"),
        ([], "Missing argument"),
    ],
)
def test_bad_arguments(arguments, cause):
    assert cause in refusal("--server", broken_server("2.12.1"), *arguments)


def test_a_version_without_the_sync_setting():
    assert "2.9.10 has no sync setting" in refusal("kill", "--server", broken_server("2.9.10"), "--sync-interval", "5s")


def test_a_power_cut_without_root(monkeypatch):
    monkeypatch.setattr("os.geteuid", lambda: 1000)
    assert "needs Linux, root, loop devices" in refusal("kill", "power-cut", "--server", broken_server("2.12.1"))


def test_a_power_cut_without_loop_devices(monkeypatch, tmp_path):
    program("mkfs.ext4", "true")
    program("mount", "echo 'mount: failed to setup loop device.' >&2; exit 32")
    monkeypatch.setattr("os.geteuid", lambda: 0)
    monkeypatch.setattr(disks, "SYSTEM_FOLDERS", ())
    monkeypatch.setenv("PATH", str(tmp_path))
    said = refusal("power-cut-one", "--server", broken_server("2.12.1"))
    assert "failed to setup loop device" in said
    assert "choose another scenario" in said


def test_a_server_that_will_not_start_lands_nothing():
    said = run_command("drill", "none", "--server", broken_server("2.12.1"), code=3).err
    assert said.endswith("did not start: no room\n")
    assert not Path("lake/raw").exists()
    assert sql("lake", "FROM drills") == []


def test_binaries_and_sync_settings_make_a_matrix_with_one_seed():
    servers = [broken_server("2.10.29"), broken_server("2.12.1")]
    plans = plan_drills(Drills(scenarios=["kill", "all"], servers=servers, sync_intervals=["default", "always"]))
    assert len(set(map(str, plans))) == len(plans) == len(SCENARIOS) * 2 * 2
    assert str(plans[1]) == "kill on 2.10.29 with sync always"
    assert len({plan.seed for plan in plans}) == 1


def test_the_help_names_every_scenario():
    assert [name for name in SCENARIOS if name not in SCENARIOS_HELP] == []


@pytest.mark.parametrize("command", [("import", "."), ("collect", "http://127.0.0.1:1")])
def test_other_evidence_cannot_take_a_drills_name(command):
    assert "are for drills" in run_command(*command, "--cluster", "drill:mine", code=3).err
