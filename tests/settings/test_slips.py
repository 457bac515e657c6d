"""Misspelt variables and mistyped lakes."""

import json
from pathlib import Path

import pytest

from acklake.errors import AcklakeError
from acklake.lake.storage.location import open_storage
from acklake.settings import load_settings
from tests.support.command import run_command


@pytest.mark.parametrize(
    ("variable", "nearest"),
    [
        ("ACKLAKE_WEBHOOKS_URL", "ACKLAKE_WEBHOOK_URL"),
        ("ACKLAKE_MAIL_HOTS", "ACKLAKE_MAIL_HOST"),
        ("ACKLAKE_MAILS_PORT", "ACKLAKE_MAIL_PORT"),
        ("ACKLAKE_STALE_AFTER", "ACKLAKE_STALE_AFTER_S"),
        ("ACKLAKE_S3__ENDPOINT", "ACKLAKE_S3_ENDPOINT"),
        ("acklake_confg", "ACKLAKE_CONFIG"),
    ],
)
def test_an_unknown_variable_names_the_nearest_and_not_its_value(monkeypatch, variable, nearest):
    monkeypatch.setenv(variable, "hunter2")
    with pytest.raises(AcklakeError, match=rf"{variable} is no setting; the nearest is {nearest}\.") as raised:
        load_settings()
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize("service", ["", "_DASHBOARD", "_MAIL", "_METRICS", "_S3", "_SPARK_MASTER", "_CLUSTERS"])
def test_the_variables_of_a_kubernetes_service_change_nothing(monkeypatch, service):
    before, link = load_settings(), "tcp://127.0.0.1:8501"
    variables = {"SERVICE_HOST": "127.0.0.1", "SERVICE_PORT": "8501", "SERVICE_PORT_HTTP": "8501", "PORT": link}
    variables |= {"PORT_8501_TCP": link, "PORT_8501_TCP_PROTO": "tcp", "PORT_8501_TCP_PORT": "8501"}
    for name, value in variables.items():
        monkeypatch.setenv(f"ACKLAKE{service}_{name}", value)
    assert load_settings() == before


def test_real_variables_and_the_users_own_secrets_pass(monkeypatch):
    Path("acklake.toml").write_text('clusters.prod.password = "env://ACKLAKE_PROD_SECRET"')
    variables = {"PROD_SECRET": "x", "JVM_LOG": "warn", "LEASE_WAIT_S": "7", "MAIL_PORT": "26", "UNUSED": ""}
    for name, value in (variables | {"CLUSTERS_EDGE": '{"urls": ["http://e1:8222"]}'}).items():
        monkeypatch.setenv(f"ACKLAKE_{name}", value)
    settings = load_settings()
    assert (settings.lease_wait_s, settings.mail.port, set(settings.clusters)) == (7, 26, {"prod", "edge"})


@pytest.mark.parametrize("given_by", ["flag", "variable", "file"])
def test_a_mistyped_lake_is_refused_and_no_folder_is_made(monkeypatch, corpus, given_by):
    lakes = ["", " ", "s3:/bucket", "s3:bucket", "s3//bucket", "S3:\\\\bucket", "s3:///x", "s3://", "gs:/b", "file://"]
    for lake in lakes:
        Path("acklake.toml").write_text(f"lake = {json.dumps(lake)}" if given_by == "file" else "")
        if given_by == "variable":
            monkeypatch.setenv("ACKLAKE_LAKE", lake)
        flags = ["--lake", lake] if given_by == "flag" else []
        outcome = run_command("import", corpus / "healthy-kv-2.15.1" / "01", *flags, code=3)
        assert "neither a folder nor s3://bucket/prefix" in outcome.err
        assert list(Path().iterdir()) == [Path("acklake.toml")]


@pytest.mark.parametrize("lake", [".", "s3", "s3/lake", "./s3:/bucket", "lake-10:30", "me@example/lake"])
def test_an_odd_folder_is_still_a_folder(lake):
    assert open_storage(load_settings(lake=lake)).location == str(Path(lake).resolve())
