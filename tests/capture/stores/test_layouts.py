"""Stores as people hand them over."""

import shutil
import tarfile
from pathlib import Path

import pytest

from acklake.capture.stores.layout import locate, store_sets
from acklake.capture.stores.meta import StreamMeta
from acklake.lake.raw import server_records
from tests.capture.stores.support import ORDERS, captures, file, readings
from tests.support.command import run_command

SERVERS = ("n1", "n2", "n3")


def described(*paths):
    return {
        capture.cluster: [
            (server.server, account.name, stream.name, stream.state.messages)
            for server in server_records(capture)
            for account in server.jsz.account_details
            for stream in account.stream_detail
        ]
        for capture in captures(*paths)
    }


def compared(account="APP", servers=SERVERS):
    return [(server, account, "ORDERS", 520) for server in servers]


@pytest.mark.parametrize(
    ("taken", "saved_as", "account"),
    [
        ("", "{}", "APP"),
        ("", "{}/var/lib/nats", "APP"),
        ("", "{}/home/ops/js", "APP"),
        ("jetstream", "{}", "APP"),
        ("jetstream", "{}/data/jetstream/jetstream", "APP"),
        ("jetstream/APP", "{}/APP", "APP"),
        ("jetstream/APP", "{}", "unknown"),
        (ORDERS, "{}/ORDERS", "unknown"),
        (ORDERS, "{}", "unknown"),
    ],
)
def test_a_folder_of_copies(clean, taken, saved_as, account):
    for server in SERVERS:
        shutil.copytree(clean / server / taken, Path("copies", saved_as.format(server)))
    assert described("copies") == {"copies": compared(account)}
    assert described(*(f"copies/{server}" for server in SERVERS)) == {"stores": compared(account)}


@pytest.mark.parametrize(
    ("taken", "packed_as", "account"),
    [
        ("", ".", "APP"),
        ("", "{}", "APP"),
        ("jetstream", "/var/lib/nats/jetstream", "APP"),
        ("jetstream", ".", "APP"),
        ("jetstream/APP", ".", "unknown"),
        (ORDERS, "ORDERS", "unknown"),
        (ORDERS, ".", "unknown"),
    ],
)
def test_an_archive_for_each_server(clean, taken, packed_as, account):
    names = ["n1.tgz", "n2.tar.gz", "n3.tar"]
    for server, name in zip(SERVERS, names, strict=True):
        with tarfile.open(name, "w" if name.endswith("tar") else "w:gz") as archive:
            archive.add(clean / server / taken, packed_as.format(server))
    assert described(*names) == {"stores": compared(account)}


@pytest.mark.parametrize("kind", ["zip", "gztar"])
def test_one_archive_of_all_is_the_same_evidence(clean, kind):
    Path("sent").mkdir()
    archive = shutil.make_archive("sent/lab", kind, clean)
    assert captures(archive) == captures(clean)


def test_archives_and_folders_mixed(clean):
    shutil.make_archive("n1", "zip", clean / "n1")
    shutil.copytree(clean / "n2" / ORDERS, "n2/ORDERS")
    assert described("n1.zip", "n2", clean / "n3") == {"stores": compared()}


@pytest.mark.parametrize("part", ["", "jetstream", "jetstream/APP", "jetstream/APP/streams", ORDERS])
def test_any_folder_of_a_single_store(clean, part, monkeypatch):
    assert described(clean / "n2" / part) == {"n2": compared(servers=["n2"])}
    monkeypatch.chdir(clean / "n2" / part)
    assert described(".") == {"n2": compared(servers=["n2"])}


@pytest.mark.parametrize(("store", "name"), [("/var/lib/nats", "nats"), ("/data", "data"), ("/mnt/n4/data", "n4")])
def test_a_store_that_is_read_where_it_lies(store, name):
    (found,) = store_sets([locate(Path(store, ORDERS), StreamMeta("ORDERS"), {})], [Path(store)])
    assert (found.name, list(found.servers)) == (name, [name])


def test_accounts_are_kept_apart_and_raft_logs_passed_over(clean):
    shutil.copytree(clean / "n2/jetstream/APP", clean / "n2/jetstream/$G")
    for server in SERVERS:
        shutil.copytree(clean / server / ORDERS, clean / server / "jetstream/SYS/_js_/S-R3F-abcdefgh")
        shutil.copytree(clean / server / ORDERS, clean / server / "jetstream/APP/streams/.DELETED")
    expected = compared()
    expected.insert(1, ("n2", "$G", "ORDERS", 520))
    assert described(clean) == {"lab": expected}


def test_servers_with_the_same_names_are_other_clusters(clean):
    shutil.copytree(clean, "all/east")
    shutil.copytree(clean, "all/west")
    assert described("all") == {"east": compared(), "west": compared()}


def test_a_replica_that_joined_late_is_the_same_stream(clean):
    (capture,) = captures(clean, cluster="named")
    made = {server.jsz.account_details[0].stream_detail[0].created for server in server_records(capture)}
    assert (capture.cluster, len(made)) == ("named", 1)
    assert [copy.server for copy in readings(capture)[0].spans[0].copies] == list(SERVERS)


def test_an_encrypted_store_is_refused_in_one_line(clean):
    for server in SERVERS:
        file(clean, server, "meta.key").write_bytes(bytes(72))
    (clean / "truth.json").unlink()
    outcome = run_command("check", clean, code=3)
    assert "ORDERS on n1: the store is encrypted" in outcome.err
    assert len(outcome.err.strip().splitlines()) == 1


def test_nothing_is_written_to_the_folder(clean):
    def listing():
        return {path: (path.stat().st_mtime_ns, path.stat().st_size) for path in (clean, *clean.rglob("*"))}

    before = listing()
    run_command("import", clean)
    assert listing() == before
