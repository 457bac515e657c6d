"""What can be checked of the container files with no engine."""

import re
import subprocess
from pathlib import Path

import pytest
import yaml

from acklake.errors import AcklakeError
from acklake.lake import raw
from acklake.settings import load_settings
from tests.support.command import run_command
from tests.support.lakes import import_round, storage_of
from tests.support.processes import ROOT, find_tool
from tests.support.s3_server import LIMITED_KEYS, LIMITED_LAKE

COMPOSE = yaml.safe_load((ROOT / "infra" / "compose.yaml").read_text())


def test_the_compose_files_settings_name_its_services_and_its_ports_stay_on_loopback():
    Path("acklake.toml").write_text(COMPOSE["configs"]["acklake"]["content"])
    settings = load_settings()
    urls = [settings.s3.endpoint, *settings.clusters["local"].urls]
    assert {settings.mail.host, *(re.search(r"//(\w+)", url)[1] for url in urls)} <= COMPOSE["services"].keys()
    published = [port for service in COMPOSE["services"].values() for port in service.get("ports", [])]
    assert {port.split(":")[0] for port in published} == {"127.0.0.1"}


@pytest.mark.servers
def test_nats_accepts_the_compose_files_configuration():
    Path("nats.conf").write_text(COMPOSE["configs"]["nats"]["content"])
    subprocess.run(
        [find_tool("nats-server", "make servers"), "-t", "--config", "nats.conf", "--name", "n1"], check=True
    )


@pytest.mark.parametrize("file", ["Dockerfile", "serve.Dockerfile"])
def test_the_image_is_built_from_files_that_exist_and_are_let_in(file):
    copies = re.findall(r"^COPY (?:--chown\S+ )?(\w.+) \S+$", (ROOT / "infra" / file).read_text(), re.MULTILINE)
    copied = {name for line in copies for name in line.split()}
    assert copied == set(re.findall(r"^!(.+)", (ROOT / "infra" / f"{file}.dockerignore").read_text(), re.MULTILINE))
    assert all((ROOT / name).exists() for name in copied)


def test_the_s3_policy_lets_captures_in_and_never_out(s3, on_s3, corpus, monkeypatch):
    s3.apply_policy()
    for name, value in LIMITED_KEYS.items():
        monkeypatch.setenv(name, value)
    capture_id = import_round(corpus, LIMITED_LAKE, 1, days_ago=1)
    run_command("doctor", "--lake", LIMITED_LAKE)
    storage = storage_of(LIMITED_LAKE)
    for folder in ("inbox", "memory", "tables"):
        storage.write(f"{folder}/object", b"")
        storage.delete_all(folder)

    with pytest.raises(AcklakeError, match="AccessDenied"):
        raw.delete_capture(storage, capture_id)
    with pytest.raises(AcklakeError, match="AccessDenied"):
        storage_of(on_s3).write("elsewhere", b"")
