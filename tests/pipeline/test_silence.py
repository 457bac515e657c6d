"""A silence that would mute nothing is refused."""

from pathlib import Path

import pytest

from tests.support.command import run_command
from tests.support.made_up import MadeUpLake, ago


def silence(flags, code=0):
    return run_command("silence", "--for", "1h", "--reason", "known", *flags.split(), code=code)


@pytest.fixture(autouse=True)
def _lake():
    lake = MadeUpLake()
    lake.capture("edge", streams={"SENSORS": 1})
    lake.capture(at=ago(days=3), streams={"RETIRED": 1})
    lake.capture()
    lake.incident("acked_loss", account="OPS", stream="IN_A_LEDGER")
    lake.validate().write(Path("lake"))
    Path("acklake.toml").write_text("[clusters.planned]")


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (
            "--cluster prdo",
            "No cluster in the lake lake matches 'prdo', so this would mute nothing. Did you mean prod?",
        ),
        ("--cluster staging-*", "No cluster"),
        ("--account app", "Did you mean APP?"),
        ("--stream ORDER", "Did you mean ORDERS"),
        ("--cluster prod --stream SENSORS", "No stream in the cluster prod"),
        ("--rule no_leeder --force", "There is no rule no_leeder"),
    ],
)
def test_what_matches_nothing_is_refused(flags, words):
    assert words in silence(flags, code=3).err
    assert not list(Path().glob("*/state/silences/*"))


def test_the_wrong_lake_is_refused():
    Path("acklake.toml").unlink()
    assert "Check the name and --lake" in silence("--lake another", code=3).err


def test_what_is_known_or_forced_is_taken():
    taken = ["", "--cluster planned", "--cluster e* --account APP --stream SENS*", "--stream RETIRED"]
    taken += ["--account OPS --stream IN_A_LEDGER", "--cluster prod --stream NEXT_WEEK --force"]
    for flags in taken:
        silence(flags)
    assert len(run_command("silence", "--list", "--format", "json").json) == len(taken)
