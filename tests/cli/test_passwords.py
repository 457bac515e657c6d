"""A password in an address reaches neither the terminal nor the lake, however the address is misused."""

import json
from pathlib import Path

import pytest

from acklake.capture.nats.addresses import parse_addresses
from acklake.errors import AcklakeError
from acklake.pipeline.capture import import_files, live_targets
from acklake.settings import Settings
from tests.support.command import run_command
from tests.support.processes import free_port

PASSWORDS = [f"hunter{mark}swordfish" for mark in ("", ",", "/", "//", "@", "#", "?", "%", ",a/", " ", "\\", "[", ":")]
HOST = f"127.0.0.1:{free_port()}"
COMMANDS = [
    "import http://{}/jsz",
    "import {}",
    "collect {}",
    "collect http://{}",
    "collect http:/{}",
    "collect ws://{}",
    "collect http://{0},http://{0} --cluster prod",
    "collect --server {}",
    "collect --server=nats://{}",
    "collect --context nats://{}",
    "collect --cluster nats://{}",
    "collect --config http://{}",
    "status --lake s3://{}",
    "status --lake={}",
    "status nats://{}",
    "status --format http://{}",
    "sweep s3://{}",
    "sweep sftp://{}",
    "nats://{}",
]
SETTINGS = [
    "lake = {}",
    "s3.endpoint = {}",
    "spark.master = {}",
    "mail = {{ to = 'sre@example.com', host = {} }}",
    "report.dashboard_url = {}",
    "drills.servers = [{}]",
    "clusters.prod.urls = [{}]",
    "clusters.prod.context = {}",
]


def assert_secret(*texts):
    stored = [file.read_bytes() for file in Path("lake").rglob("*") if file.is_file()]
    everything = repr([texts, stored])
    assert "unexpectedly" not in everything
    assert "hunter" not in everything
    assert "swordfish" not in everything


@pytest.mark.parametrize("command", COMMANDS)
def test_on_the_command_line(command):
    for password in PASSWORDS:
        outcome = run_command(*(word.format(f"ops:{password}@{HOST}") for word in command.split()), code=3)
        assert_secret(outcome.out, outcome.err)


@pytest.mark.parametrize("setting", SETTINGS)
def test_in_the_settings(setting):
    for password in PASSWORDS:
        Path("acklake.toml").write_text(setting.format(json.dumps(f"http://ops:{password}@{HOST}")))
        outcome = run_command("collect", code=3)
        assert_secret(outcome.out, outcome.err)


@pytest.mark.parametrize("password", PASSWORDS)
def test_in_the_errors_that_a_dag_would_mail(password):
    login = f"ops:{password}@{HOST}"
    for mistake in (
        lambda: live_targets(Settings(), [login]),
        lambda: import_files(Settings(), [Path(f"http://{login}/jsz")]),
        lambda: parse_addresses(f"ftp://{login}"),
    ):
        with pytest.raises(AcklakeError, match=HOST) as raised:
            mistake()
        assert_secret(str(raised.value))


def test_a_password_that_starts_like_a_port_is_not_taken_for_one():
    with pytest.raises(AcklakeError, match="%2F"):
        parse_addresses("nats://ops:4222,a/b@n1", "nats")


def test_a_missing_path_with_an_at_sign_is_named_in_full():
    assert "rounds/a@b.json does not exist" in run_command("import", "rounds/a@b.json", code=3).err
