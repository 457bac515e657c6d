"""Live captures through monitoring ports: real servers, and stand-ins for what is put in front of them."""

import base64
import gzip
import json
import socket
import ssl
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from acklake.capture.live import capture_cluster, is_url
from acklake.capture.nats import monitoring
from acklake.capture.nats.addresses import parse_addresses
from acklake.errors import AcklakeError
from acklake.settings import Cluster
from tests.capture.evidence import errors_of, everything_stored, last_sequences, records_of, streams_of
from tests.support.nats_cluster import ACCOUNTS, SYS_LOGIN, NatsCluster
from tests.support.processes import free_port

LEVEL = {"n1": 1234, "n2": 1234, "n3": 1234}


def capture(*urls, name=None, **settings):
    return capture_cluster(name, Cluster(urls=list(urls), **settings))


@contextmanager
def web_server(answer, tls=None):
    """The URL of a server that replies with `answer(path, headers)`: a status, a body and perhaps more headers."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, body, *more = answer(self.path, self.headers)
            self.send_response(status)
            for header in {"Content-Length": len(body), **dict(*more)}.items():
                self.send_header(*header)
            with suppress(ConnectionError):  # the client may have given up
                self.end_headers()
                self.wfile.write(body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http{'s' if tls else ''}://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def relay(cluster, node, path):
    return 200, json.dumps(cluster.monitor(node, path.lstrip("/"))).encode()


@pytest.mark.servers
class TestRealServers:
    def test_every_server_reports_its_own_state(self, idle_cluster):
        found = capture(*idle_cluster.monitoring_urls)
        assert (found.cluster, found.live, found.rejects) == ("lab", True, ())
        assert last_sequences(found, "ORDERS") == LEVEL
        n2 = records_of(found)["n2"]
        assert (n2.address, n2.partial) == (idle_cluster.monitoring_url("n2"), False)
        assert n2.version == idle_cluster.monitor("n2", "varz")["version"]
        orders = streams_of(n2)["ORDERS"]
        assert (orders.config.max_msgs, orders.state.num_deleted) == (5000, 1)
        assert [consumer.name for consumer in orders.consumer_detail] == ["billing"]

    def test_urls_as_people_write_them_and_one_server_twice(self, idle_cluster):
        n1, n2, n3 = idle_cluster.monitoring_urls
        found = capture(f"{n1}/, {n2}/jsz?streams=false", f"{n3}/varz", n3.replace("127.0.0.1", "localhost"), name="eu")
        assert (found.cluster, last_sequences(found, "ORDERS"), found.rejects) == ("eu", LEVEL, ())

    def test_a_dead_and_a_hung_server_are_silent_beside_the_others(self, idle_cluster):
        dead = f"http://127.0.0.1:{free_port()}"
        with socket.create_server(("127.0.0.1", 0)) as never_accepts:
            hung = f"http://127.0.0.1:{never_accepts.getsockname()[1]}"
            found = capture(hung, dead, *idle_cluster.monitoring_urls, timeout_s=2)
        assert last_sequences(found, "ORDERS") == LEVEL | {dead: None, hung: None}
        assert "connection refused" in records_of(found)[dead].error
        assert "no answer within 2 s" in records_of(found)[hung].error
        assert found.rejects == ()

    def test_the_client_port_is_told_from_the_monitoring_port(self, idle_cluster):
        (error,) = errors_of(capture(idle_cluster.client_url("n1").replace("nats:", "http:")))
        assert "nats://" in error

    def test_https_with_a_password_and_a_client_certificate_under_a_path(self, idle_cluster, pki):
        def guarded(path, headers):
            if headers["Authorization"] != "Basic " + base64.b64encode("ops:pä/ss,1".encode()).decode():
                return 401, b""
            return relay(idle_cluster, "n1", path.removeprefix("/nats/n1"))

        tls = pki.server_context()
        tls.verify_mode = ssl.CERT_REQUIRED
        with web_server(guarded, tls) as proxy:
            url = f"{proxy}/nats/n1/jsz"
            by_flags = capture(url, user="ops", password="pä/ss,1", **pki.flags)
            in_url = capture(url.replace("//", "//ops:pä%2Fss,1@"), **pki.flags)
            wrong = capture(url.replace("//", "//ops:hunter2@"), **pki.flags)
            untrusted = capture(url, user="ops", password="pä/ss,1")
            anonymous = capture(url, user="ops", password="pä/ss,1", ca=pki.flags["ca"])
        assert last_sequences(by_flags, "ORDERS") == last_sequences(in_url, "ORDERS") == {"n1": 1234}
        assert records_of(in_url)["n1"].address == f"{proxy}/nats/n1"
        assert "HTTP 401" in errors_of(wrong)[0]
        assert "hunter2" not in everything_stored(wrong)
        assert "--tlsca" in errors_of(untrusted)[0]
        assert "cert" in errors_of(anonymous)[0]

    def test_a_varz_from_another_server_is_not_joined(self, idle_cluster):
        def balancer(path, _):
            return relay(idle_cluster, "n2" if "varz" in path else "n1", path)

        with web_server(balancer) as url:
            records = records_of(capture(url, *idle_cluster.monitoring_urls[1:]))
        assert list(records) == ["n1", "n2", "n3"]
        assert (records["n1"].address, records["n1"].started_at) == (url, None)

    def test_more_accounts_than_fit_a_page(self, tmp_path):
        tenants = [f"T{n:04} {{ jetstream: enabled, users: [{{user: t{n}, password: p}}] }}" for n in range(1100)]
        accounts = ACCOUNTS.replace("APP", "\n".join([*tenants, "APP"]))
        with NatsCluster(tmp_path, 1, accounts=accounts, login={"user": "t1099", "password": "p"}) as server:
            server.create_stream("LAST")
            for found in (capture(*server.monitoring_urls), capture(*server.client_urls, **SYS_LOGIN)):
                record = records_of(found)["n1"]
                assert (len(record.jsz.account_details), record.partial) == (1101, False)
                assert (found.cluster, list(streams_of(record))) == ("n1", ["LAST"])

    def test_a_server_without_a_name_stays_the_same_across_a_restart(self, tmp_path):
        with NatsCluster(tmp_path, 1, config='server_name: ""') as server:
            server.create_stream("ORDERS")
            (url,) = server.monitoring_urls
            before = capture(url)
            server.stop("n1")
            down = capture(url)
            server.start("n1")
            after = capture(url)
        assert before.cluster == down.cluster == after.cluster
        assert list(records_of(before)) == list(records_of(down)) == list(records_of(after))
        assert streams_of(records_of(after)[url])["ORDERS"].cluster.leader == url

    def test_a_server_without_jetstream_is_no_answer(self, tmp_path):
        with NatsCluster(tmp_path, 1, accounts="", config="jetstream: false") as server:
            record = records_of(capture(*server.monitoring_urls))["n1"]
        assert record.jsz is None
        assert "JetStream is disabled" in record.error


def test_when_all_are_silent_the_first_address_names_the_cluster():
    first, second = (f"127.0.0.1:{free_port()}" for _ in range(2))
    found = capture(f"http://ops:hunter2@{first}", f"http://{second}")
    assert (found.kind, found.cluster, len(errors_of(found))) == ("snapshot", first, 2)
    assert "hunter2" not in everything_stored(found)


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        ((200, b"<html>Welcome, hunter2</html>"), "not JSON"),
        ((200, b""), "empty"),
        ((200, b'{"status": "hunter2"}'), "not the reply of a NATS server"),
        ((200, b'{"server_id": "N", "streams": 1, "acc'), "cut off"),
        ((200, b"{}", {"Content-Length": 500}), "cut off"),
        ((200, b'{"server_id": "N", "streams": "hunter2"}'), "field streams"),
        ((200, b'{"a":' * 100_000), "nested too deeply"),
        ((200, b"{}", {"Content-Length": 2**40}), "larger than the limit"),
        ((200, gzip.compress(b" " * 2**21), {"Content-Encoding": "gzip"}), "larger than the limit"),
        ((302, b"", {"Location": "/login"}), "HTTP 302"),
        ((404, b"not found"), "HTTP 404"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_foreign_reply_is_silence_and_a_reject(reply, cause, monkeypatch):
    monkeypatch.setattr(monitoring, "MAX_DOCUMENT_BYTES", 2**20)
    with web_server(lambda *_: reply) as url:
        found = capture(url)
    (reject,) = found.rejects
    assert (reject.source, [reject.reason]) == (url, errors_of(found))
    assert cause in reject.reason
    assert "monitoring port" in reject.reason
    assert "hunter2" not in everything_stored(found)


def test_logins_for_the_nats_cli_are_not_sent_over_http(monkeypatch):
    monkeypatch.setenv("NATS_USER", "sys")
    monkeypatch.setenv("NATS_PASSWORD", "hunter2")
    sent = []
    with web_server(lambda _, headers: sent.append(headers["Authorization"]) or (503, b"")) as url:
        assert "HTTP 503" in errors_of(capture(url))[0]
    assert sent == [None]


@pytest.mark.parametrize(
    "url",
    [
        "",
        "n1:8222",
        "http://",
        "ftp://n1",
        "http://n1:port",
        "http://n1:99999",
        "http://[::1",
        "http://n 1:8222",
        "http://n1..example",
        "nats://sys:hunter2@:4222",
        "nats://sys:12/hunter2@n1",
        "sys:hunter2@n1:4222",
    ],
)
def test_a_malformed_url_is_explained_without_its_password(url):
    with pytest.raises(AcklakeError, match="is not a URL of a NATS server") as raised:
        parse_addresses(url)
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize(
    ("text", "urls"),
    [
        ("HTTP://N1:8222/", ["http://n1:8222"]),
        ("http://[::1]:8222/streaming/channelsz?subs=1", ["http://[::1]:8222"]),
        ("n1,n2:4333", ["nats://n1:4222", "nats://n2:4333"]),
        ("tls://a:b,c@n1, tls://a:b@n2", ["tls://n1:4222", "tls://n2:4222"]),
    ],
)
def test_addresses_are_normalized(text, urls):
    assert [address.url for address in parse_addresses(text, "nats")] == urls


def test_urls_are_told_from_paths():
    assert [is_url(text) for text in ("nats://n1", "HTTPS://n1", "rounds/01", "C:\\jsz.json")] == [1, 1, 0, 0]
