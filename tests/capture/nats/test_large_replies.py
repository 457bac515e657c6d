"""Listings that are above a server's limits or ours, on real servers whose limits are set low."""

import gzip
import json
import secrets
import threading

import pytest

from acklake.capture import jetstream
from acklake.capture.live import capture_cluster, survey_servers
from acklake.capture.nats import monitoring, system_account
from acklake.settings import Cluster
from tests.capture.evidence import errors_of, records_of, streams_of
from tests.capture.nats.test_monitoring import capture, relay, web_server
from tests.support.nats_cluster import SYS_LOGIN, NatsCluster
from tests.support.processes import free_port, wait_for

MAX_PAYLOAD, MAX_PENDING = 8192, 131_072
NAMES = {f"S{number}" for number in range(8)}
WHOLE = dict.fromkeys(("n1", "n2", "n3"), NAMES)


def add_streams(cluster, names, **config):
    """Each adds 2,000 bytes to a listing that gzip cannot shrink, and as many that it can."""
    for name in names:
        cluster.create_stream(name, description=secrets.token_hex(2000), **config)


def listed(found):
    return {name: record.jsz and set(streams_of(record)) for name, record in records_of(found).items()}


def by_system_account(cluster):
    return capture_cluster(None, Cluster(urls=cluster.client_urls[:1], **SYS_LOGIN))


@pytest.fixture(scope="module")
def tight(tmp_path_factory):
    cluster = NatsCluster(tmp_path_factory.mktemp("tight"))
    for node in cluster.nodes:
        cluster.config[node] = f"max_payload: {MAX_PAYLOAD}\nmax_pending: {MAX_PENDING}\nserver_tags: [{node}]"
    with cluster:
        add_streams(cluster, NAMES)
        wait_for(lambda: all(cluster.monitor(node, "jsz")["streams"] == len(NAMES) for node in WHOLE), "all replicas")
        yield cluster


@pytest.fixture
def crowded(tight):
    """The listing of n2, alone, is above max_pending."""
    more = [f"MORE{number}" for number in range(70)]
    add_streams(tight, more, num_replicas=1, placement={"tags": ["n2"]})
    yield tight
    for name in more:
        tight.api(f"STREAM.DELETE.{name}")


def hang_ups(cluster):
    return cluster.monitor("n1", "varz")["slow_consumers"]


@pytest.mark.servers
class TestRealServers:
    def test_replies_above_max_payload_arrive_directly_and_across_routes(self, tight, monkeypatch):
        async def measuring(way, message, on_reply=system_account._WayIn._on_reply):
            sizes.append(len(message.data))
            await on_reply(way, message)

        sizes, before = [], hang_ups(tight)
        monkeypatch.setattr(system_account._WayIn, "_on_reply", measuring)
        found = by_system_account(tight)
        assert (listed(found), errors_of(found), hang_ups(tight)) == (WHOLE, [], before)
        assert sum(size > 2 * MAX_PAYLOAD for size in sizes) == 3

    def test_after_a_hang_up_each_server_is_asked_on_its_own_connection(self, tight, monkeypatch):
        async def flooded(way, *, with_listings, ask=system_account._WayIn._ask):
            """As on a slow link, more waits for the client than max_pending: it reads nothing while messages come."""
            if with_listings:
                await way.client.subscribe("flood")
                await way.client.flush()
                flooding = threading.Thread(target=tight.run, args=(flood,), kwargs=SYS_LOGIN)
                flooding.start()
                flooding.join()
            await ask(way, with_listings=with_listings)

        async def flood(connection):
            for _ in range(5000):
                if hang_ups(tight) > before:
                    return  # a client that goes on not reading is counted again, at the write deadline
                await connection.publish("flood", bytes(MAX_PAYLOAD))
                await connection.flush()

        before = hang_ups(tight)
        monkeypatch.setattr(system_account._WayIn, "_ask", flooded)
        found = by_system_account(tight)
        assert (listed(found), errors_of(found), hang_ups(tight)) == (WHOLE, [], before + 1)
        assert records_of(found)["n1"].address == tight.client_url("n1")
        assert all(record.started_at for record in records_of(found).values())

    def test_a_reply_above_max_pending_silences_only_its_server_and_says_why(self, crowded):
        found = by_system_account(crowded)
        assert listed(found) == WHOLE | {"n2": None}
        assert "max_pending" in records_of(found)["n2"].error
        assert len(listed(capture(*crowded.monitoring_urls))["n2"]) == len(NAMES) + 70

    def test_a_leaf_whose_reply_is_above_the_hubs_max_payload_is_silent_and_says_why(self, tmp_path):
        port = free_port()
        listens = f"max_payload: {MAX_PAYLOAD}\nleafnodes {{ listen: 127.0.0.1:{port} }}"
        remote = f'{{ url: "nats://sys:sys-secret@127.0.0.1:{port}", account: SYS }}'
        dials = f"server_name: e1\nleafnodes {{ remotes: [{remote}] }}"
        with (
            NatsCluster(tmp_path / "hub", 1, jetstream="domain: hub", config=listens) as hub,
            NatsCluster(tmp_path / "leaf", 1, jetstream="domain: edge", config=dials) as leaf,
        ):
            add_streams(leaf, NAMES)
            wait_for(lambda: hub.monitor("n1", "varz")["leafnodes"], "the leaf to connect")
            survey = survey_servers(Cluster(urls=hub.client_urls, timeout_s=2, **SYS_LOGIN), named=False)
        assert [[record.server for record in part] for part in survey.parts] == [["n1"]]
        assert [(record.server, "hub's max_payload" in record.error) for record in survey.silent] == [("e1", True)]

    def test_a_listing_that_is_cut_between_two_streams_is_no_answer(self, tight):
        def cutting(path, _):
            status, body = relay(tight, "n1", path)
            return status, body[: body.rindex(b', {"name": "S')] if "streams=" in path else body

        with web_server(cutting) as url:
            found = capture(url)
        assert (listed(found), "cut off" in found.rejects[0].reason) == ({url: None}, True)

    def test_after_a_short_listing_all_are_asked_again_and_a_whole_one_is_kept(self, tight):
        asked = dict.fromkeys(WHOLE, 0)

        def proxy(path, _):
            _, node, endpoint = path.split("/")
            asked[node] += "streams=" in endpoint
            is_short = "streams=" in endpoint and (node, asked[node]) in (("n1", 1), ("n2", 2))
            return 200, json.dumps(tight.monitor(node, endpoint) | ({"streams": 500} if is_short else {})).encode()

        with web_server(proxy) as url:
            found = capture(*(f"{url}/{node}" for node in WHOLE))
        assert (listed(found), errors_of(found), set(asked.values())) == (WHOLE, [], {2})


def totals(replicas):
    return json.dumps({"server_id": "N", "streams": replicas // 2, "consumers": replicas - replicas // 2}).encode()


def test_a_listing_gets_more_time_for_what_the_server_holds():
    is_over = threading.Event()

    def hangs(path, _):
        return 200, b"" if "streams=" in path and is_over.wait() else totals(jetstream.LISTED_PER_S)

    with web_server(hangs) as url:
        try:
            (error,) = errors_of(capture(url, timeout_s=1))
        finally:
            is_over.set()
    assert "no answer within 2 s" in error


def test_a_server_with_too_many_replicas_is_not_asked_to_list_them():
    asked = []
    with web_server(lambda path, _: asked.append(path) or (200, totals(jetstream.MAX_REPLICAS + 1))) as url:
        (error,) = errors_of(capture(url))
    assert ("more than the limit of 1,500,000" in error, asked) == (True, ["/jsz"])


@pytest.mark.parametrize(
    ("limit", "listing", "cause"),
    [
        ("MAX_INFLATED_BYTES", (b"{}", {"Content-Length": 2**40}), "limit of 4 GiB"),
        ("MAX_INFLATED_BYTES", (gzip.compress(b" " * 2**21), {"Content-Encoding": "gzip"}), "limit of 4 GiB"),
        ("MAX_DOCUMENT_BYTES", (secrets.token_bytes(2**21),), "even when compressed"),
    ],
    ids=["announced", "inflated", "compressed"],
)
def test_a_listing_past_a_limit_is_refused(limit, listing, cause, monkeypatch):
    monkeypatch.setattr(monitoring, limit, 2**20)
    with web_server(lambda path, _: (200, *listing) if "streams=" in path else (200, totals(2))) as url:
        found = capture(url)
    assert (listed(found), cause in found.rejects[0].reason) == ({url: None}, True)
