"""A host name that leads to several servers, as a headless service does."""

import asyncio
import socket
import ssl
import threading
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

import pytest
import trustme

from acklake.capture.live import capture_cluster
from acklake.capture.watch.memory import Memory
from acklake.capture.watch.polling import Polling
from acklake.lake.raw import server_records
from acklake.settings import Cluster
from tests.support.command import run_command
from tests.support.nats_cluster import NatsCluster
from tests.support.processes import free_port, wait_for
from tests.support.watching import judge_lake

pytestmark = pytest.mark.servers

NAME = "nats-headless.test"
NOBODY = "127.0.0.99"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with NatsCluster(tmp_path_factory.mktemp("pods")) as cluster:
        cluster.create_stream("ORDERS")
        yield cluster


class Pods:
    """Relays a port of its own on each of some loopback addresses to a server. `ips` is what the name leads to."""

    def __init__(self, cluster, loop):
        self.cluster, self.loop, self.port, self.ips = cluster, loop, free_port(), []
        self.url = f"http://{NAME}:{self.port}"

    def add(self, node, ip, tls=None):
        async def copy(reader, writer):
            with suppress(OSError):
                while data := await reader.read(1 << 16):
                    writer.write(data)
            writer.close()

        async def relay(reader, writer):
            back, onward = await asyncio.open_connection("127.0.0.1", urlsplit(self.cluster.monitoring_url(node)).port)
            await asyncio.gather(copy(reader, onward), copy(back, writer))

        self.run(asyncio.start_server(relay, ip, self.port, ssl=tls)).result()
        self.ips.append(ip)

    def add_all(self, tls=None):
        for number, node in enumerate(self.cluster.nodes, 2):
            self.add(node, f"127.0.0.{number}", tls)

    def run(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self.loop)


@pytest.fixture
def pods(cluster, monkeypatch):
    def look_up(host, *arguments, real=socket.getaddrinfo, **options):
        if host == NAME and isinstance(pods.ips, int):
            raise socket.gaierror(pods.ips, "no answer")
        return [found for ip in (pods.ips if host == NAME else [host]) for found in real(ip, *arguments, **options)]

    monkeypatch.setattr(socket, "getaddrinfo", look_up)
    with asyncio.Runner() as runner:
        pods = Pods(cluster, runner.get_loop())
        (thread := threading.Thread(target=pods.loop.run_forever)).start()
        yield pods
        pods.loop.call_soon_threadsafe(pods.loop.stop)
        thread.join()


def answers(url, **login):
    records = server_records(capture_cluster("lab", Cluster(urls=[url], **login)))
    return sorted(record.server if record.jsz else record.error for record in records)


def test_one_name_is_enough_and_a_stale_address_is_no_server(pods):
    pods.add_all()
    pods.ips.append(NOBODY)
    assert answers(pods.url) == ["n1", "n2", "n3"]
    assert "lab: 3 of 3 servers answered" in run_command("collect", pods.url).out


def test_a_server_that_has_left_the_name_or_is_silent_is_missed(pods):
    pods.add_all()
    pods.ips.pop()
    assert "2 of 3 servers answered" in run_command("collect", pods.url, code=3).out
    pods.ips.append(NOBODY)
    assert "2 of 3 servers answered" in run_command("collect", pods.url, code=None).out


@pytest.mark.parametrize(("certified", "is_trusted"), [([NAME], True), (["127.0.0.2", "other.test"], False)])
def test_tls_checks_the_name(pods, certified, is_trusted):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert(*certified).configure_cert(tls)
    authority.cert_pem.write_to_path("ca.pem")
    pods.add_all(tls)
    found = answers(pods.url.replace("http", "https"), ca="ca.pem")
    assert found == ["n1", "n2", "n3"] if is_trusted else ["not trusted" in each for each in found] == [True] * 3


@pytest.mark.parametrize("left", [[NOBODY, "127.0.0.98", "127.0.0.97"], socket.EAI_NONAME])
def test_a_cluster_that_goes_dark_behind_its_name_is_no_mere_restart(pods, left):
    pods.add_all()
    run_command("collect", pods.url)
    pods.ips = left
    run_command("collect", pods.url, code=3)
    assert [row["waits_for_report"] for row in judge_lake(Path("lake")).of("unobserved") if not row["stream"]] == [
        False
    ]


def test_a_lone_server_is_not_joined_by_an_address_that_has_none(pods, tmp_path):
    with NatsCluster(tmp_path / "alone", 1) as pods.cluster:
        pods.add_all()
        pods.ips.append(NOBODY)
        assert answers(pods.url) == ["n1"]


def test_the_watcher_follows_servers_as_they_come_and_go(pods):
    memory = Memory(0.1)

    def wait_to_see(*names):
        def seen():
            return {name for (_, name), server in memory.servers.items() if not server.is_silent}

        wait_for(lambda: seen() == set(names), f"looks at {names}", 20)

    pods.add("n1", "127.0.0.2")
    polling = pods.run(*Polling(Cluster(urls=[pods.url]), memory).loops())
    wait_to_see("n1")
    pods.add("n2", "127.0.0.3")
    wait_to_see("n1", "n2")
    pods.ips.remove("127.0.0.2")
    pods.add("n3", "127.0.0.4")
    wait_to_see("n2", "n3")

    pods.ips, since = socket.EAI_AGAIN, memory.now()
    wait_for(lambda: memory.servers[None, "n3"].run.seen_at > since + 3, "looks while DNS is down", 20)
    pods.ips = socket.EAI_NONAME
    wait_to_see()
    assert not polling.done()
