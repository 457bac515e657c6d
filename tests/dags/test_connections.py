"""Each field of an Airflow connection that says where or as whom to connect is used or refused."""

import json
from pathlib import Path
from types import SimpleNamespace

import pytest

from acklake.errors import AcklakeError
from acklake.lake.storage.location import open_storage
from acklake.pipeline.connections import with_connections
from acklake.settings import Settings
from tests.support.s3_relay import S3Relay


def connection(login=None, password=None, *, conn_type="generic", host=None, port=None, schema=None, **extra):
    place = {"conn_type": conn_type, "host": host, "port": port, "schema": schema}
    return SimpleNamespace(login=login, password=password, extra=json.dumps(extra), extra_dejson=extra, **place)


def s3_with(given, **s3):
    return with_connections(Settings(s3=s3, connections={"s3": "aws"}), lambda _: given).s3


def cluster_with(given, **cluster):
    settings = Settings(clusters={"prod": cluster}, connections={"clusters": {"prod": "nats"}})
    return with_connections(settings, lambda _: given, "prod").clusters["prod"]


def test_connections_give_credentials_and_only_the_clusters_own_is_looked_up():
    settings = Settings(
        s3={"region": "eu-west-1"},
        clusters={"prod": {"urls": ["nats://n1"]}, "edge": {}},
        connections={"s3": "aws", "clusters": {"prod": "nats", "edge": "missing"}},
    )
    known = {
        "aws": connection("key", "s3-secret", endpoint_url="http://127.0.0.1:1"),
        "nats": connection("sys", "nats-secret", ca="ca.pem"),
    }

    merged = with_connections(settings, known.__getitem__, "prod")

    s3, prod = merged.s3, merged.clusters["prod"]
    assert (s3.access_key_id, s3.endpoint, s3.region) == ("key", "http://127.0.0.1:1", "eu-west-1")
    assert (prod.urls, prod.user, prod.ca) == (["nats://n1"], "sys", "ca.pem")
    assert (s3.secret_access_key.get_secret_value(), prod.password.get_secret_value()) == ("s3-secret", "nats-secret")
    assert "-secret" not in repr(merged)


@pytest.mark.parametrize(
    ("fields", "endpoint"),
    [
        ({"host": "s3.example"}, "https://s3.example"),
        ({"host": "s3.example", "port": 9000, "schema": "http"}, "http://s3.example:9000"),
        ({"host": "http://s3.example/", "port": 9000}, "http://s3.example:9000"),
        ({"host": "s3.example", "endpoint_url": "https://s3.example"}, "https://s3.example"),
        (
            {"service_config": {"s3": {"endpoint_url": "https://b"}, "ec2": {}}, "endpoint_url": "https://a"},
            "https://b",
        ),
        ({"verify": True, "role_arn": "", "config_kwargs": {"retries": {"max_attempts": 9}}}, "https://settings"),
    ],
)
def test_where_s3_is(fields, endpoint):
    assert s3_with(connection(**fields), endpoint="https://settings").endpoint == endpoint


def test_a_connections_keys_do_not_meet_the_settings_token():
    assert s3_with(connection("key", "s3-secret"), session_token="stale").session_token is None


@pytest.mark.parametrize(
    ("fields", "urls"),
    [
        ({"host": "n1", "port": 4333}, ["nats://n1:4333"]),
        ({"host": "n1, n2", "port": 8222, "schema": "http"}, ["http://n1:8222", "http://n2:8222"]),
        ({"host": "[::1]", "conn_type": "tls"}, ["tls://[::1]"]),
    ],
)
def test_where_the_cluster_is(fields, urls):
    assert cluster_with(connection(**fields), urls=["nats://settings"]).urls == urls


def test_a_connections_login_wins_over_the_settings_and_is_never_passed_over(monkeypatch):
    for given in (connection(creds="sys.creds"), connection(password="token-secret")):
        assert cluster_with(given, user="other").user is None
        with pytest.raises(AcklakeError, match="a login in a URL would be used in its place"):
            cluster_with(given, urls=["nats://other:password@n1"])
        with monkeypatch.context() as patch:
            patch.setenv("NATS_USER", "other")
            with pytest.raises(AcklakeError, match="a user would be used in its place"):
                cluster_with(given)


@pytest.mark.parametrize(
    ("overlay", "fields", "named"),
    [
        (s3_with, {"verify": False}, "verify"),
        (s3_with, {"verify": "False"}, "verify"),
        (s3_with, {"role_arn": "arn:aws:iam::1:role/r"}, "role_arn"),
        (s3_with, {"assume_role_method": "assume_role_with_web_identity"}, "assume_role_method"),
        (s3_with, {"session_kwargs": {"profile_name": "other"}}, "session_kwargs"),
        (s3_with, {"config_kwargs": {"proxies": {"https": "u:the-secret@proxy"}}}, "config_kwargs.proxies"),
        (s3_with, {"service_config": {"s3": {"bucket_name": "other"}}}, "service_config.s3.bucket_name"),
        (s3_with, {"host": "a", "endpoint_url": "https://b"}, "host"),
        (s3_with, {"host": "a,b"}, "host"),
        (s3_with, {"host": "a:1", "port": 2}, "host"),
        (s3_with, {"port": 9000}, "port"),
        (s3_with, {"host": "a", "schema": "my-bucket"}, "schema"),
        (s3_with, {"password": "the-secret"}, "login"),
        (s3_with, {"aws_session_token": "the-secret"}, "login"),
        (cluster_with, {"pasword": "the-secret"}, "pasword"),
        (cluster_with, {"host": "u:the-secret@n1"}, "host"),
        (cluster_with, {"host": "n1", "urls": ["nats://n2"]}, "host"),
        (cluster_with, {"port": 4222}, "port"),
        (cluster_with, {"login": "sys", "password": "the-secret", "creds": "sys.creds"}, "creds"),
    ],
)
def test_what_cannot_be_used_is_refused_by_name_and_without_its_value(overlay, fields, named):
    with pytest.raises(AcklakeError, match=rf"^The connection \w+, {named}: ") as refusal:
        overlay(connection(**fields))
    assert "the-secret" not in str(refusal.value)


def test_extras_that_airflow_cannot_parse_are_refused():
    broken = connection()
    broken.extra = "{'endpoint_url': 'https://s3.example'}"
    with pytest.raises(AcklakeError, match="extra: it is not a JSON object"):
        s3_with(broken)


def test_the_profile_the_ca_the_host_and_the_port_reach_the_server(s3, tmp_path, monkeypatch):
    s3.apply_policy()
    Path("credentials").write_text("[lake]\naws_access_key_id = limited\naws_secret_access_key = limited-secret\n")
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", "credentials")
    with S3Relay(s3, tmp_path) as relay:
        port = int(relay.endpoint.rpartition(":")[2])
        given = connection(host="127.0.0.1", port=port, profile_name="lake", verify=str(relay.ca_bundle))
        overlaid = s3_with(given, access_key_id="other", secret_access_key="other-secret")
        storage = open_storage(Settings(lake="s3://limited/lake", s3=overlaid))

        assert storage.read("nothing") is None

    assert ["Credential=limited/" in request.head for request in relay.requests] == [True]
    assert storage.delta_options()["certificate_path"] == str(relay.ca_bundle)
