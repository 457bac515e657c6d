"""The manual's example on a real server that loses its last writes, and what retention takes."""

import re
import shutil
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pyarrow as pa
import pytest

from acklake.lake.reader import Reader
from acklake.pipeline.retention import expired_rows
from tests.support.ledgers import write
from tests.support.nats_cluster import NatsCluster
from tests.support.processes import ROOT

PROBED = """
[clusters.prod]
urls = ["{monitoring}"]
[[clusters.prod.probes]]
account = "APP"
urls = ["{client}"]
user = "app"
password = "app-secret"
anchors = false
"""


def publish_as_the_manual_does(cluster, count):
    example = {}
    exec(re.search(r"```python\n(.*?)```", (ROOT / "docs" / "ledgers.md").read_text(), re.DOTALL)[1], example)

    async def publish(connection):
        with Path("acks.jsonl").open("a", buffering=1) as ledger:
            for _ in range(count):
                await example["publish"](connection.jetstream(timeout=10), ledger, "orders.new", b"the same payload")

    cluster.run(publish)


@pytest.mark.servers
def test_a_loss_that_new_writes_have_covered_is_counted(acklake, tmp_path):
    with NatsCluster(tmp_path / "servers", 1) as cluster:
        cluster.create_stream("ORDERS")
        publish_as_the_manual_does(cluster, 20)
        cluster.stop("n1")
        shutil.copytree(cluster.store("n1"), "on-disk")
        cluster.start("n1")
        publish_as_the_manual_does(cluster, 10)
        cluster.kill("n1")
        shutil.rmtree(cluster.store("n1"))
        shutil.copytree("on-disk", cluster.store("n1"))
        cluster.start("n1")
        # The ledger itself shows four of the ten. The others go to a publisher that keeps none.
        publish_as_the_manual_does(cluster, 4)
        cluster.publish("orders.new", 30)
        write(PROBED.format(monitoring=cluster.monitoring_url("n1"), client=cluster.client_url("n1")), "acklake.toml")

        result = acklake("check", "prod", "acks.jsonl", "--rounds", 1, "--format", "json", code=2).json
        by_url = acklake("check", cluster.monitoring_url("n1"), "acks.jsonl", "--rounds", 1, code=2)

    (loss,) = [row for row in result["findings"] if row["severity"] == "critical"]
    figures = [loss[name] for name in ("rule", "certainty", "cluster", "account", "from_seq", "to_seq", "messages")]
    assert figures == ["acked_loss", "proven", "prod", "APP", 21, 30, 10]
    assert "held against the counters alone" in by_url.err


def test_retention_takes_old_days_old_runs_and_old_canary_acks():
    now = datetime.now(UTC)
    old = now - timedelta(days=20)
    kinds = {"run": ("history", old), "old": ("snapshot", old), "new": ("snapshot", now)}
    tables = {
        "captures": [
            {"capture_id": name, "kind": kind, "captured_at": time, "cluster": "prod", "live": True}
            for name, (kind, time) in kinds.items()
        ],
        "replica_contents": [
            {"capture_id": name, "day": None if kind == "history" else time.date()}
            for name, (kind, time) in kinds.items()
        ],
        "publish_acks": [
            {"capture_id": name, "source": "canary", "acked_at": kinds[name][1]} for name in ("old", "new")
        ],
    }
    reader = Reader(lambda table: pa.Table.from_pylist(tables[table]) if table in tables else None)

    expired = {
        table: {row["capture_id"] for row in reader.rows(f"SELECT capture_id FROM {table} WHERE {condition}")}
        for table, condition in expired_rows(reader, 7).conditions.items()
    }

    assert expired == {"replica_contents": {"run", "old"}, "publish_acks": {"old"}}
