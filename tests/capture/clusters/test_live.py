"""Which cluster live servers belong to, and whether all of it was seen."""

import json
from pathlib import Path

import pytest

from acklake.capture.live import capture_cluster
from acklake.doctor import examination
from acklake.errors import AcklakeError
from acklake.lake import raw
from acklake.settings import Cluster, load_settings
from tests.capture.evidence import records_of
from tests.capture.nats.test_monitoring import web_server
from tests.support.command import run_command
from tests.support.lakes import storage_of
from tests.support.nats_cluster import SYS_LOGIN, NatsCluster
from tests.support.processes import free_port, wait_for

pytestmark = pytest.mark.servers

HUB, LEAF = ["n1", "n2", "n3"], ["e1"]
AS_SYS = ("--user", SYS_LOGIN["user"], "--password", SYS_LOGIN["password"])


@pytest.fixture(scope="module")
def sites(tmp_path_factory):
    """A hub of three and a leaf that shares its system account. Each has its own domain and its own ORDERS."""
    folder, port = tmp_path_factory.mktemp("sites"), free_port()
    hub = NatsCluster(folder / "hub", jetstream="domain: hub")
    hub.config["n1"] = f"leafnodes {{ listen: 127.0.0.1:{port} }}"
    remote = f'{{ url: "nats://sys:sys-secret@127.0.0.1:{port}", account: SYS }}'
    config = f"server_name: e1\nleafnodes {{ remotes: [{remote}] }}"
    with hub, NatsCluster(folder / "leaf", 1, jetstream="domain: edge", config=config) as leaf:
        wait_for(lambda: hub.monitor("n1", "varz")["leafnodes"], "the leaf to connect")
        for site in (hub, leaf):
            site.create_stream("ORDERS")
        yield hub, leaf


def collected(*arguments, code=0):
    """The servers that answered, by cluster."""
    storage, found = storage_of("lake"), {}
    for landed in run_command("collect", *arguments, "--format", "json", code=code).json:
        records = raw.unpack_records(storage.read(f"raw/{landed['capture_id']}/{raw.SNAPSHOT_FILE}"))
        found[landed["cluster"]] = [record.server for record in records if record.jsz]
    return found


def configure(**clusters):
    login = 'user = "sys", password = "sys-secret"'
    lines = (f"clusters.{name} = {{ urls = {json.dumps(urls)}, {login} }}" for name, urls in clusters.items())
    Path("acklake.toml").write_text("\n".join(lines))


def test_a_leaf_is_apart_by_monitoring_ports_and_by_the_system_account(sites):
    hub, leaf = sites
    urls = (*leaf.monitoring_urls, *hub.monitoring_urls)
    assert collected(*urls) == {"lab": HUB, "e1": LEAF}
    assert collected(*urls, "--cluster", "prod") == {"prod": HUB, "prod.edge": LEAF}
    assert collected(hub.client_url("n2"), *AS_SYS) == {"lab": HUB, "e1": LEAF}
    assert collected(hub.client_url("n2"), *AS_SYS, "--cluster", "prod") == {"prod": HUB, "prod.edge": LEAF}


def test_a_leaf_that_is_configured_too_is_recorded_once(sites):
    hub, leaf = sites
    configure(prod=hub.client_urls, shop=leaf.client_urls)
    assert collected() == {"prod": HUB, "shop": LEAF}


@pytest.mark.parametrize(("name", "hubs", "leafs"), [((), "lab", "e1"), (("--cluster", "prod"), "prod", "prod.edge")])
def test_an_outage_belongs_to_the_domain_that_has_it(sites, name, hubs, leafs):
    servers, down = [(sites[0], node) for node in HUB] + [(sites[1], "n1")], set()

    def gateway(path, _):
        _, place, endpoint = path.split("/", 2)
        site, node = servers[int(place)]
        return (503, b"") if site in down else (200, json.dumps(site.monitor(node, endpoint)).encode())

    with web_server(gateway) as url:
        arguments = (*(f"{url}/{place}" for place in range(4)), *name)
        collected(*arguments)
        down = {sites[0]}
        assert collected(*arguments, code=3) == {hubs: [], leafs: LEAF}
        down = {sites[1]}
        assert collected(*arguments, code=3) == {hubs: HUB, leafs: []}


def test_a_leafs_reply_does_not_end_the_wait_for_the_hub(sites, monkeypatch):
    from acklake.capture.nats import envelopes, system_account

    async def without_n3(way, message, on_reply=system_account._WayIn._on_reply):
        if envelopes.sender_of(message.data).server_name != "n3":
            await on_reply(way, message)
            complete.append(way._all_answered())

    complete = []
    monkeypatch.setattr(system_account._WayIn, "_on_reply", without_n3)
    outcome = run_command("collect", sites[0].client_url("n1"), *AS_SYS, "--timeout", "5s")
    assert complete == [False] * 9  # three replies each, from two of the hub's servers and the leaf
    assert "lab: 2 of 3 servers answered" in outcome.out
    assert "(n3) from which no reply came" in outcome.err


def test_client_ports_make_no_cluster(sites):
    outcome = run_command("collect", *(url.replace("nats:", "http:") for url in sites[0].client_urls), code=3)
    assert "nothing is recorded" in outcome.err
    assert "speaks NATS" in outcome.err
    assert raw.all_captures(storage_of("lake")) == []


def test_one_url_of_three_passes_neither_collect_nor_doctor(sites):
    configure(prod=sites[0].monitoring_urls[:1])
    outcome = run_command("collect", code=3)
    assert "prod: 1 of 3 servers answered" in outcome.out
    assert "2 servers (n2, n3) with no URL" in outcome.err
    with pytest.raises(AcklakeError, match=r"2 of 3 servers did not answer.*\(n2, n3\) with no URL"):
        examination._cluster(load_settings(), "prod")


def test_two_clusters_from_one_template_stay_apart_across_a_restart(tmp_path):
    with NatsCluster(tmp_path / "prod", 1) as prod:
        assert list(collected(*prod.monitoring_urls)) == ["n1"]
        with NatsCluster(tmp_path / "staging", 1) as staging:
            assert list(collected(*staging.monitoring_urls)) == ["n1~2"]
            for site in (prod, staging):
                site.kill("n1")
            assert collected(*staging.monitoring_urls, code=3) == {"n1~2": []}
            for site, name in ((staging, "n1~2"), (prod, "n1")):
                site.start("n1")
                assert list(collected(*site.monitoring_urls)) == [name]


@pytest.mark.parametrize(("short_replies", "partial"), [(1, False), (2, True)])
def test_a_short_listing_is_asked_for_again_and_then_said(sites, short_replies, partial):
    counts = [500] * short_replies

    def proxy(path, _):
        reply = sites[1].monitor("n1", path.lstrip("/"))
        return 200, json.dumps(reply | ({"streams": counts.pop()} if counts and "streams=" in path else {})).encode()

    with web_server(proxy) as url:
        record = records_of(capture_cluster(None, Cluster(urls=[url])))["e1"]
    assert (bool(record.jsz), record.partial, "1 of its 500 streams" in str(record.error)) == (True, partial, partial)


def test_check_judges_the_leaf_too(sites):
    result = run_command(
        "check", sites[0].client_url("n1"), *AS_SYS, "--rounds", "1", "--format", "json", code=None
    ).json
    servers = [(row["cluster"], row["server"]) for row in result["servers"]]
    assert servers == [("e1", "e1"), ("lab", "n1"), ("lab", "n2"), ("lab", "n3")]
