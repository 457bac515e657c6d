"""Live captures through the system account, on real servers with TLS and the permissions in infra/nats."""

import base64
import json
import os
import shutil
from pathlib import Path

import nkeys
import pytest

from acklake.capture.live import capture_cluster
from acklake.capture.nats.login import with_nats_defaults
from acklake.capture.snapshot import peer_id
from acklake.errors import AcklakeError
from acklake.settings import Cluster
from tests.capture.evidence import errors_of, everything_stored, last_sequences, records_of, streams_of
from tests.support.nats_cluster import APP_LOGIN, SYS_LOGIN, NatsCluster
from tests.support.processes import ROOT, free_port

LEVEL = {"n1": 7, "n2": 7, "n3": 7}
READER = {"user": "acklake", "password": "hunter2"}
CLOSED_PORT = f"nats://127.0.0.1:{free_port()}"


def capture(*urls, **settings):
    return capture_cluster(None, Cluster(urls=list(urls), **settings))


def new_key(role):
    return nkeys.from_seed(nkeys.encode_seed(os.urandom(32), role))


def signed(issuer, subject, **claims):
    """A NATS JWT about the subject's key."""

    def encode(data):
        return base64.urlsafe_b64encode(data).rstrip(b"=").decode()

    body = {"iss": issuer.public_key.decode(), "sub": subject.public_key.decode(), "nats": {"version": 2, **claims}}
    text = ".".join(encode(json.dumps(part).encode()) for part in ({"typ": "JWT", "alg": "ed25519-nkey"}, body))
    return f"{text}.{encode(issuer.sign(text.encode()))}"


USER_KEY = new_key(nkeys.PREFIX_BYTE_USER)


@pytest.fixture(scope="module")
def secure(tmp_path_factory, pki):
    folder = tmp_path_factory.mktemp("secure")
    shutil.copy(ROOT / "infra" / "nats" / "acklake-user.conf", folder)
    accounts = f"""
        accounts {{
          SYS {{ users: [
            {{ user: acklake, password: hunter2, include ./acklake-user.conf }}
            {{ nkey: {USER_KEY.public_key.decode()}, include ./acklake-user.conf }}
            {{ user: mute, password: hunter2, permissions: {{ publish: {{ deny: ">" }} }} }}
            {{ user: private, password: hunter2, permissions: {{ subscribe: "_ACKLAKE.>" }} }}
          ] }}
          APP {{ jetstream: enabled, users: [{{user: app, password: app-secret}}] }}
        }}
        system_account: SYS
    """
    tls, login = f"tls {{ {pki.nats_settings}, verify: true }}", APP_LOGIN | {"tls": pki.client_context()}
    with NatsCluster(folder, accounts=accounts, config=tls, login=login) as cluster:
        cluster.create_stream("ORDERS")
        cluster.create_consumer("ORDERS", "billing")
        cluster.publish("orders.new", 7)
        cluster.wait_until_level("ORDERS")
        yield cluster


@pytest.fixture
def contexts(tmp_path, monkeypatch):
    """Saves a NATS CLI context, and selects it."""
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    (tmp_path / "nats" / "context").mkdir(parents=True)

    def save(name, **settings):
        (tmp_path / "nats" / "context" / f"{name}.json").write_text(json.dumps({"description": "", **settings}))
        (tmp_path / "nats" / "context.txt").write_text(name)

    return save


@pytest.mark.servers
class TestRealServers:
    def test_one_url_gives_what_all_monitoring_ports_give(self, secure, pki):
        found = capture(secure.client_url("n2").replace("nats:", "tls:"), **READER, **pki.flags)
        assert (found.cluster, found.source, last_sequences(found, "ORDERS")) == ("lab", "nats", LEVEL)
        for name, by_http in records_of(capture(*secure.monitoring_urls)).items():
            record = records_of(found)[name]
            assert (record.version, record.started_at) == (by_http.version, by_http.started_at)
            ours, theirs = streams_of(record)["ORDERS"], streams_of(by_http)["ORDERS"]
            assert (ours.state, ours.config) == (theirs.state, theirs.config)
            assert [consumer.name for consumer in ours.consumer_detail] == ["billing"]

    def test_an_nkey_and_a_dead_first_url(self, secure, pki):
        Path("user.nk").write_bytes(USER_KEY.seed + b"\r\n")
        found = capture(CLOSED_PORT, *secure.client_urls, nkey="user.nk", **pki.flags)
        assert last_sequences(found, "ORDERS") == LEVEL

    def test_a_password_in_the_url(self, secure, pki):
        found = capture(secure.client_url("n1").replace("//", "//acklake:hunter2@"), **pki.flags)
        assert last_sequences(found, "ORDERS") == LEVEL
        assert "hunter2" not in everything_stored(found)

    def test_the_selected_context_alone(self, secure, pki, contexts, monkeypatch):
        monkeypatch.setenv("PKI", str(Path(pki.flags["ca"]).parent))
        monkeypatch.setenv("READER_PASSWORD", "hunter2")
        login = {"user": "private", "password": "env://READER_PASSWORD", "inbox_prefix": "_ACKLAKE"}
        url = ",".join(secure.client_urls).replace("nats://", "")
        contexts("prod", url=url, **login, **pki.flags | {"ca": "$PKI/ca.pem"})
        assert last_sequences(capture(), "ORDERS") == LEVEL

    @pytest.mark.parametrize(
        ("settings", "cause"),
        [
            ({"user": "acklake", "password": "not-hunter2"}, "the login"),
            ({}, "the login"),
            (APP_LOGIN, "not in the system account"),
            ({"user": "mute", "password": "hunter2"}, "lacks a permission"),
            ({"user": "private", "password": "hunter2"}, "lacks a permission"),
            (READER | {"ca": None}, "--tlsca"),
            (READER | {"cert": None, "key": None}, "cert"),
        ],
    )
    def test_a_login_that_fails_is_silence_with_its_cause(self, secure, pki, settings, cause, caplog):
        found = capture(secure.client_url("n1"), **pki.flags | settings)
        assert list(records_of(found)) == [secure.client_url("n1")]
        assert cause in errors_of(found)[0]
        assert "hunter2" not in everything_stored(found)
        assert caplog.text == ""

    def test_the_monitoring_port_is_told_from_the_client_port(self, secure):
        (error,) = errors_of(capture(secure.monitoring_url("n1").replace("http:", "nats:"), timeout_s=2))
        assert "check the port" in error

    def test_without_a_quorum_the_survivor_answers_and_names_the_others(self, tmp_path):
        with NatsCluster(tmp_path) as cluster:
            cluster.create_stream("ORDERS")
            cluster.publish("orders.new", 7)
            cluster.wait_until_level("ORDERS")
            ids = {peer["name"]: peer["peer"] for peer in cluster.monitor("n1", "jsz")["meta_cluster"]["replicas"]}
            cluster.kill("n2")
            cluster.kill("n3")
            found = capture(*cluster.client_urls, timeout_s=2, **SYS_LOGIN)
        assert last_sequences(found, "ORDERS") == {"n1": 7}
        assert [peer.name for peer in records_of(found)["n1"].jsz.meta_cluster.replicas] == ["n2", "n3"]
        assert ids == {"n2": peer_id("n2"), "n3": peer_id("n3")}

    def test_each_side_of_a_split_is_asked(self, tmp_path):
        with NatsCluster(tmp_path / "a", 1) as one, NatsCluster(tmp_path / "b", 1, config="server_name: n2") as other:
            found = capture(*one.client_urls, *other.client_urls, **SYS_LOGIN)
        assert (list(records_of(found)), errors_of(found)) == (["n1", "n2"], [])

    def test_a_token_and_tls_first(self, tmp_path, pki):
        # A token has no account of its own: it logs in to the global one.
        tls = f"tls {{ {pki.nats_settings}, handshake_first: true }}"
        with NatsCluster(tmp_path, 1, accounts="authorization { token: hunter2 }", config=tls) as server:
            settings = {"ca": pki.flags["ca"], "tls_first": True}
            for login in ({"token": "hunter2"}, {"user": "hunter2"}):
                assert "not in the system account" in errors_of(capture(*server.client_urls, **login, **settings))[0]
            assert "the login" in errors_of(capture(*server.client_urls, token="wrong", **settings))[0]
            assert "--tlsfirst" in errors_of(capture(*server.client_urls, token="hunter2", timeout_s=2))[0]

    def test_credentials_from_an_operator(self, tmp_path, pki):
        operator, account = new_key(nkeys.PREFIX_BYTE_OPERATOR), new_key(nkeys.PREFIX_BYTE_ACCOUNT)
        unlimited = dict.fromkeys(("subs", "data", "payload"), -1)
        limits = unlimited | dict.fromkeys(("conn", "imports", "exports", "leaf"), -1) | {"wildcards": True}
        least = {
            "pub": {"allow": [f"$SYS.REQ.SERVER.PING.{z}" for z in ("JSZ", "VARZ")]},
            "sub": {"allow": ["_INBOX.>"]},
        }
        jwt = signed(account, USER_KEY, type="user", **unlimited, **least)
        bearer = signed(account, USER_KEY, type="user", bearer_token=True, **unlimited, **least)
        seed = USER_KEY.seed.decode()
        creds = f"-----BEGIN NATS USER JWT-----\n{jwt}\n------END NATS USER JWT------\n\n"
        creds += f"-----BEGIN USER NKEY SEED-----\n{seed}\n------END USER NKEY SEED------\n"
        Path("sys.creds").write_text(creds, newline="\r\n")
        account_jwt = signed(operator, account, type="account", limits=limits)
        accounts = f"""
            operator: {signed(operator, operator, type="operator")}
            system_account: {account.public_key.decode()}
            resolver: MEMORY
            resolver_preload {{ {account.public_key.decode()}: {account_jwt} }}
        """
        logins = [
            {"creds": "sys.creds"},
            {"creds": "data:;base64," + base64.b64encode(creds.encode()).decode()},
            {"user_jwt": jwt, "user_seed": seed},
            {"user_jwt": bearer},
        ]
        with NatsCluster(tmp_path, 1, accounts=accounts, config=f"tls {{ {pki.nats_settings} }}") as server:
            for login in logins:
                found = capture(*server.client_urls, ca=pki.flags["ca"], **login)
                assert (list(records_of(found)), errors_of(found)) == (["n1"], [])
                assert seed not in everything_stored(found)


def test_a_flag_beats_a_variable_which_beats_the_context(contexts, monkeypatch):
    contexts("staging", url="nats://staging")
    contexts("prod", url="nats://prod", user="context", password="context", token="context", nkey="")
    monkeypatch.setenv("NATS_USER", "variable")
    monkeypatch.setenv("NATS_PASSWORD", "variable")
    monkeypatch.setenv("NATS_TOKEN", "")
    monkeypatch.setenv("NATS_TIMEOUT", "1m30s")
    login = with_nats_defaults(Cluster(user="flag"))
    assert (login.urls, login.user, login.nkey, login.timeout_s) == (["nats://prod"], "flag", None, 90)
    assert (login.password.get_secret_value(), login.token.get_secret_value()) == ("variable", "context")
    assert with_nats_defaults(Cluster(no_context=True)).urls == []
    monkeypatch.setenv("NATS_CONTEXT", "staging")
    assert with_nats_defaults(Cluster()).urls == ["nats://staging"]
    assert with_nats_defaults(Cluster(context="nats/context/prod.json")).urls == ["nats://prod"]
    monkeypatch.setenv("NATS_URL", "nats://variable")
    assert with_nats_defaults(Cluster()).urls == ["nats://variable"]


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"urls": []}, "No server to ask"),
        ({"context": "absent"}, "Cannot read the NATS context absent"),
        ({"creds": "hunter2"}, "Cannot read the creds file"),
        ({"creds": "notes.txt"}, "holds no user JWT"),
        ({"nkey": "notes.txt"}, "holds no user's nkey seed"),
        ({"creds": "op://vault/hunter2"}, "op:// reference"),
        ({"creds": "data:,hunter2"}, "not a valid data: reference"),
        ({"user": "sys", "password": "env://NOT_SET"}, "NOT_SET, which is not set"),
        ({"ca": "absent.pem"}, "Cannot use the CA file"),
        ({"ca": "notes.txt"}, "Cannot use the CA file"),
        ({"cert": "notes.txt"}, "Cannot use the client certificate"),
        ({"key": "notes.txt"}, "without its certificate"),
    ],
)
def test_unusable_login_settings_are_an_error(settings, cause):
    Path("notes.txt").write_text("hunter2\n")
    with pytest.raises(AcklakeError, match=cause) as raised:
        capture_cluster(None, Cluster(**{"urls": [CLOSED_PORT]} | settings))
    assert "hunter2" not in str(raised.value)
