"""The listener on one real cluster of mixed versions, with a leaf, and with the permissions in infra/nats."""

import asyncio
import json
import signal
import threading
from contextlib import contextmanager, suppress
from datetime import UTC, datetime

import pytest

from acklake.capture.live import capture_cluster
from acklake.capture.probes.account import try_probe
from acklake.capture.watch.events import Listener
from acklake.capture.watch.listening import line, post
from acklake.capture.watch.listening.requests import Client, user_name
from acklake.lake.raw import server_records
from acklake.settings import Cluster, Probe
from tests.support.nats_cluster import NatsCluster
from tests.support.processes import ROOT, free_port, wait_for

pytestmark = pytest.mark.servers

ACCOUNTS = f"""
accounts {{
  SYS {{ users: [
    {{user: sys, password: secret}}
    {{user: acklake, password: secret
      {(ROOT / "infra" / "nats" / "acklake-user.conf").read_text()}
    }}
    {{user: earlier-acklake, password: secret, permissions: {{
      publish: ["$SYS.REQ.SERVER.PING.JSZ", "$SYS.REQ.SERVER.PING.VARZ"], subscribe: ["_INBOX.>"]
    }}}}
  ] }}
  OTHER {{ jetstream: enabled, users: [{{user: other, password: secret}}] }}
  APP {{ jetstream: enabled, users: [
    {{user: app, password: app-secret}}
    {{user: probe, password: secret
      {(ROOT / "infra" / "nats" / "acklake-probe.conf").read_text()}
    }}
    {{user: earlier-probe, password: secret, permissions: {{
      publish: ["$JS.API.STREAM.INFO.*", "$JS.API.DIRECT.GET.*", "$JS.API.STREAM.MSG.GET.*", "_ACKLAKE.>"]
      subscribe: ["_ACKLAKE.>"]
    }}}}
  ] }}
}}
system_account: SYS
"""
LAME_DUCK = 'lame_duck_grace_period: "100ms"\n'


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    cluster = NatsCluster(tmp_path_factory.mktemp("hub"), accounts=ACCOUNTS, jetstream="domain: hub", config=LAME_DUCK)
    cluster.binary["n3"] = "nats-server-2.12.1"
    cluster.leaf_port = free_port()
    cluster.config["n1"] += f"leafnodes {{ listen: 127.0.0.1:{cluster.leaf_port} }}"
    with cluster:
        yield cluster


@pytest.fixture(autouse=True)
def hurry(monkeypatch):
    monkeypatch.setattr(post, "CALL_EVERY_S", 0.2)
    monkeypatch.setattr(post, "RETRY_S", 0.2)


def settings(urls, user="acklake", probe="probe"):
    probes = [Probe(account="APP", user=probe, password="secret", inbox_prefix="_ACKLAKE")]
    return Cluster(urls=urls, user=user, password="secret", no_context=True, probes=probes)


def now():
    return datetime.now(UTC)


class Heard:
    """All that a listener in another thread has given so far."""

    def __init__(self, listener, loop):
        self.listener, self.loop, self.events, self.spans = listener, loop, [], []

    def drain(self):
        async def drain():
            return self.listener.drain()

        events, spans = asyncio.run_coroutine_threadsafe(drain(), self.loop).result(10)
        self.events += events
        self.spans += spans
        return self

    def covers(self, what, at):
        return any(span.what == what and span.from_at <= at <= span.to_at for span in self.spans)

    def catch_up(self, *whats):
        since = now()
        for what in whats:
            wait_for(lambda w=what: any(s.what == w and s.to_at > since for s in self.drain().spans), f"{what} spans")

    def told(self):
        return [(event.kind, event.server or event.stream) for event in self.events]


@contextmanager
def listening(cluster, *whats):
    listener, loop = Listener(cluster), asyncio.new_event_loop()
    task = loop.create_task(listener.run())

    def run():
        with suppress(asyncio.CancelledError), asyncio.Runner(loop_factory=lambda: loop) as runner:
            runner.get_loop().run_until_complete(task)

    thread = threading.Thread(target=run)
    thread.start()
    try:
        heard = Heard(listener, loop)
        heard.catch_up(*whats)
        yield heard
    finally:
        loop.call_soon_threadsafe(task.cancel)
        thread.join()
    assert task.cancelled()


def test_requests_that_succeeded_are_told_once_with_their_user_and_nothing_else(hub):
    config = hub.create_stream("ORDERS", subjects=["private.>"])["config"]
    hub.publish("private.a", 3)
    with listening(settings(hub.client_urls), "requests") as heard:
        hub.api("STREAM.INFO.ORDERS")
        hub.api("STREAM.MSG.DELETE.ORDERS", {"seq": 2})
        hub.api("STREAM.PURGE.ORDERS", {"filter": "private.a"})
        hub.api("STREAM.UPDATE.ORDERS", {key: config[key] for key in ("name", "subjects", "num_replicas")})
        with pytest.raises(RuntimeError):
            hub.api("STREAM.DELETE.ABSENT")
        hub.run(lambda client: client.publish("$JS.EVENT.ADVISORY.API", b'{"subject":"$JS.API.STREAM.DELETE.X"'))
        hub.api("STREAM.DELETE.ORDERS")
        hub.api("STREAM.RESTORE.SAVED", {"config": {"name": "SAVED", "storage": "file"}, "state": {}})
        heard.catch_up("requests")
    kinds = [f"{verb}_requested" for verb in ("message_delete", "purge", "update", "delete")]
    assert sorted(heard.told()) == sorted([*((kind, "ORDERS") for kind in kinds), ("restore_requested", "SAVED")])
    assert {(event.account, event.user, event.source) for event in heard.events} == {("APP", "app", "advisory")}
    assert {span.account for span in heard.spans if span.what == "requests"} == {"APP"}
    assert "private" not in repr(heard.events)


def test_a_flood_is_bounded_and_what_is_dropped_whole_leaves_no_span(hub, monkeypatch):
    monkeypatch.setattr(post, "MOST_SUBJECTS", 1)
    hub.create_stream("BUSY")

    async def purge(client):
        for _ in range(30):
            await client.request("$JS.API.STREAM.PURGE.BUSY", timeout=10)

    with listening(settings(hub.client_urls), "requests") as heard:
        hub.run(purge)
        deleted_at = now()
        hub.api("STREAM.DELETE.BUSY")
        threading.Event().wait(0.5)  # a drain before the advisory would make room for it
        heard.catch_up("requests")
    assert heard.told() == [("purge_requested", "BUSY")] * post.MOST_OF_ONE_SUBJECT
    assert not heard.covers("requests", deleted_at)


def test_an_advisory_that_the_client_drops_leaves_no_span(hub, monkeypatch):
    monkeypatch.setattr(line, "MOST_PENDING_BYTES", 20_000)
    with listening(settings(hub.client_urls), "requests") as heard:
        dropped_at = hub.run(lambda client: publish_and_time(client, b" " * 30_000))
        heard.catch_up("requests")
    assert not heard.covers("requests", dropped_at)


async def publish_and_time(client, payload):
    await client.publish("$JS.EVENT.ADVISORY.API", payload)
    await client.flush()
    return now()


def test_a_leaf_in_another_domain_is_another_cluster(hub, tmp_path):
    remotes = [
        {"url": f"nats://{login}@127.0.0.1:{hub.leaf_port}", "account": account}
        for login, account in (("app:app-secret", "APP"), ("sys:secret", "SYS"))
    ]
    config = f"leafnodes {{ remotes: {json.dumps(remotes)} }}"
    # Its server is named n1 too.
    with NatsCluster(tmp_path, 1, accounts=ACCOUNTS, jetstream="domain: edge", config=config) as leaf:
        wait_for(lambda: hub.monitor("n1", "leafz")["leafnodes"] == 2, "the leaf")
        with listening(settings(hub.client_urls), "requests", "stops") as heard:
            for cluster, stream in ((leaf, "FAR"), (hub, "NEAR")):
                cluster.create_stream(stream)
                cluster.api(f"STREAM.DELETE.{stream}")
            leaf.stop("n1")
            heard.catch_up("requests", "stops")
    assert heard.told() == [("delete_requested", "NEAR")]


@pytest.mark.parametrize("hung", ["n1", "n2"], ids=["the connected server", "another"])
def test_no_requests_span_covers_a_hung_server(hub, hung):
    with listening(settings(hub.client_urls[:1]), "requests") as heard:
        with hub.paused(hung):
            hung_at = now()
            threading.Event().wait(1)
            still_hung_at = now()
        heard.catch_up("requests")
    assert not heard.covers("requests", hung_at)
    assert not heard.covers("requests", still_hung_at)
    hub.wait_until_ready()


@pytest.mark.parametrize(
    ("user", "probe", "causes"),
    [
        ("earlier-acklake", "earlier-probe", ["infra/nats/acklake-user.conf", "infra/nats/acklake-probe.conf"]),
        ("other", "other", ["not in the system account", "that the login is in that account"]),
    ],
)
def test_an_unfit_login_says_so_once_and_has_no_span(hub, caplog, user, probe, causes):
    with listening(settings(hub.client_urls, user, probe)) as heard:
        wait_for(lambda: len(caplog.messages) >= 2, "both warnings")
        threading.Event().wait(1.2)
        assert (heard.drain().events, heard.spans) == ([], [])
    assert len(caplog.messages) == 2
    assert all(cause in caplog.text for cause in causes)


def test_logins_without_the_permissions_to_listen_still_capture_and_probe(hub):
    hub.create_stream("KEPT")
    cluster = settings(hub.client_urls, "earlier-acklake", "earlier-probe")
    servers = server_records(capture_cluster("lab", cluster))
    assert [bool(server.jsz) for server in servers] == [True] * 3
    assert try_probe(cluster, cluster.probes[0], servers) is None


def test_monitoring_ports_alone_give_nothing(hub, caplog):
    with listening(Cluster(urls=hub.monitoring_urls)) as heard:
        assert (heard.drain().events, heard.spans, caplog.messages) == ([], [], [])


def test_each_orderly_stop_is_told_once_even_of_the_only_server_given(hub):
    with listening(settings(hub.client_urls[:1]), "stops") as heard:
        heard.catch_up("stops")
        hub.stop("n1")
        hub.start("n1")
        heard.catch_up("stops", "requests")
        hub._processes["n3"].send_signal(signal.SIGUSR2)
        hub._processes["n3"].wait(40)
        hub.kill("n3")
        hub.start("n3")
        heard.catch_up("stops")
    assert heard.told()[:2] == [("clean_stop", "n1"), ("lame_duck", "n3")]
    assert heard.told()[2:] in ([], [("clean_stop", "n3")])  # 2.12.1 can exit from lame duck without a word


def test_a_kill_is_silent_and_listening_goes_on_after_a_whole_outage(hub):
    with listening(settings(hub.client_urls), "stops", "requests") as heard:
        hub.kill("n2")
        one_down_at = now()
        heard.catch_up("stops")
        hub.kill("n1")
        hub.kill("n3")
        all_down_at = now()
        hub.start(*hub.nodes)
        heard.catch_up("stops", "requests")
    assert heard.events == []
    assert any(span.what == "stops" and one_down_at < span.to_at < all_down_at for span in heard.spans)
    assert not heard.covers("requests", one_down_at)
    assert not heard.covers("stops", all_down_at)
    assert not heard.covers("requests", all_down_at)


def test_a_token_is_never_the_user(tmp_path):
    options = {"accounts": "authorization { token: hush }", "login": {"token": "hush"}}
    with NatsCluster(tmp_path, 1, **options) as server:
        server.create_stream("ORDERS")
        probe = Probe(account="$G", urls=server.client_urls, token="hush")
        with listening(Cluster(urls=server.monitoring_urls, probes=[probe]), "requests") as heard:
            server.api("STREAM.DELETE.ORDERS")
            heard.catch_up("requests")
    assert [(event.kind, event.account, event.user) for event in heard.events] == [("delete_requested", "$G", None)]


@pytest.mark.parametrize(
    ("client", "version", "name"),
    [
        (Client(user="maybe-a-token"), "2.9.24", None),
        (Client(user="maybe-a-token"), "", None),
        (Client(user="ana"), "2.10.29", "ana"),
        (Client(user="UABC", name_tag="ana"), "2.9.24", "ana"),
        (Client(user="eyJhbGc.eyJzdWI.c2ln"), "2.15.3", None),
    ],
)
def test_a_user_is_kept_only_where_it_cannot_be_a_secret(client, version, name):
    assert user_name(client, version) == name
