"""Stores that real servers leave, from the files to the lake."""

import gzip
import shutil
from pathlib import Path

import pyarrow.parquet
import pytest

from acklake.lake.raw import server_records
from tests.capture.stores import workloads
from tests.capture.stores.support import captures, flip
from tests.support.command import run_command, sql
from tests.support.nats_cluster import NatsCluster
from tests.support.processes import wait_for

pytestmark = pytest.mark.servers
COUNTERS = ("messages", "bytes", "first_seq", "last_seq")


@pytest.fixture(scope="module")
def left(tmp_path_factory):
    """Stores of which n3 was stopped a round of work before the others were killed, and each one's last counters."""
    cluster = NatsCluster(tmp_path_factory.mktemp("servers"))
    cluster.config["n1"] = f"server_tags: [{workloads.SINGLE_HOST_TAG}]"
    with cluster:

        def counters(node):
            (account,) = (
                each for each in cluster.monitor(node, "jsz?streams=true")["account_details"] if each["name"] == "APP"
            )
            return {each["name"]: [each["state"][name] for name in COUNTERS] for each in account["stream_detail"]}

        def settle():
            wait_for(lambda: all(counters(node)["EXPIRING"][0] == 0 for node in cluster.running), "messages to expire")
            for stream in (*workloads.STREAMS, "MIRROR", "LARGE"):
                cluster.wait_until_level(stream)
            return {node: counters(node) for node in cluster.running}

        workloads.create_streams(cluster)
        workloads.work(cluster, seed=0)
        last = settle()
        cluster.stop("n3")
        workloads.work(cluster, seed=1, count=400)
        last |= settle()
    return cluster.folder, last


def test_the_counters_are_the_servers_own(left):
    folder, last = left
    (capture,) = captures(*(folder / node for node in last))
    for server in server_records(capture):
        streams = server.jsz.account_details[0].stream_detail
        read = {stream.name: [getattr(stream.state, name) for name in COUNTERS] for stream in streams}
        expected = dict(last[server.server])
        if server.server != "n3":
            # Expiry leaves no trace in a killed server's files until a whole block goes.
            assert read.pop("EXPIRING")[-1] == expected.pop("EXPIRING")[-1]
        assert read == expected


def test_only_the_flipped_bit_is_found_and_no_message_reaches_the_lake(left, acklake):
    folder, last = left
    archives = [shutil.make_archive(node, "gztar", folder / node) for node in last]
    acklake("import", *archives, "--cluster", "sound")
    for node in last:
        shutil.copytree(folder / node, Path("flipped", node))
    block = Path("flipped/n2/jetstream/APP/streams/PLAIN/msgs/1.blk")
    assert workloads.SECRET_PAYLOAD in block.read_bytes()
    flip(block, block.read_bytes().index(workloads.SECRET_PAYLOAD))
    acklake("import", "flipped")
    acklake("run")

    (incident,) = sql("lake", "SELECT * FROM incidents")
    found = [incident[name] for name in ("cluster", "rule", "stream", "servers", "from_seq", "to_seq", "trusted")]
    assert found == ["flipped", "corrupt_record", "PLAIN", ["n2"], 1, 1, ["n1"]]
    assert "step-down PLAIN --preferred n1" in run_command("explain", incident["incident_id"]).out
    held = (
        "SELECT sum(messages) AS n FROM replica_contents WHERE cluster = 'sound' AND server = 'n3' AND state = 'held'"
    )
    assert sql("lake", held) == [{"n": sum(counters[0] for counters in last["n3"].values())}]

    files = [path for path in Path("lake").rglob("*") if path.is_file()]
    assert {".gz", ".parquet", ".json"} <= {path.suffix for path in files}
    for path in files:
        content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        if path.suffix == ".parquet":
            content = repr(pyarrow.parquet.ParquetFile(path).read().to_pydict()).encode()
        assert workloads.SECRET_PAYLOAD not in content
        assert workloads.SECRET_SUBJECT.encode() not in content


def test_a_store_that_a_server_encrypted_is_refused(tmp_path):
    with NatsCluster(tmp_path / "servers", 1, jetstream='key: "for this test alone"') as cluster:
        cluster.create_stream("ORDERS")
        cluster.publish("orders.new", 3)
    assert "ORDERS on n1: the store is encrypted" in run_command("check", cluster.store("n1"), code=3).err
