"""What operators do on purpose, on real servers. Each act is captured before, at once after, and when settled."""

import subprocess
import time

import pytest

from acklake.capture.live import capture_cluster
from acklake.settings import Cluster
from tests.support.damage import holders, wait_for_copies
from tests.support.judging import judge_captures
from tests.support.nats_cluster import APP_LOGIN, SYS_LOGIN, NatsCluster
from tests.support.processes import find_tool, wait_for

pytestmark = pytest.mark.system

ACTS = ("restore", "move", "ephemeral consumers", "durable made again", "purge with pending acks", "retire")


class Watch:
    def __init__(self, cluster):
        self.cluster, self.captures, self.name = cluster, [], None

    def capture(self, times=1):
        for _ in range(times):
            urls = [self.cluster.monitoring_url(node) for node in self.cluster.running]
            self.captures.append(capture_cluster(self.name, Cluster(urls=urls)))

    def settled(self, stream, copies):
        wait_for_copies(self.cluster, stream, copies)
        time.sleep(1.1)  # a heartbeat, after which followers have applied all that was committed
        self.capture(3)


def nats(cluster, *arguments, login=APP_LOGIN):
    cli = find_tool("nats", "run `make test`, which installs it")
    command = [cli, "--no-context", "-s", cluster.client_url(cluster.running[0]), "--timeout", "15s"]
    command += ["--user", login["user"], "--password", login["password"], *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)
    assert done.returncode == 0, done.stderr


def consume(cluster, stream, consumer, count, *, ack=True):
    async def fetch(connection):
        subscription = await connection.jetstream().pull_subscribe_bind(consumer, stream)
        for message in await subscription.fetch(count, timeout=10):
            if ack:
                await message.ack_sync(timeout=10)

    wait_for(lambda: cluster.run(fetch) or True, f"{consumer} to deliver")


def begin(watch, name, stream, copies=3, **config):
    watch.name, cluster = name, watch.cluster
    cluster.create_stream(stream, num_replicas=copies, **config)
    cluster.publish(f"{stream.lower()}.a", 50)
    cluster.create_consumer(stream, "worker", ack_wait=3600 * 10**9)
    consume(cluster, stream, "worker", 20)
    watch.settled(stream, copies)


def restore_an_older_backup(watch, name, folder, copies):
    cluster = watch.cluster
    begin(watch, name, "SAVED", copies)
    nats(cluster, "stream", "backup", "SAVED", folder, "--no-progress")
    cluster.publish("saved.a", 30)
    consume(cluster, "SAVED", "worker", 20)
    watch.settled("SAVED", copies)
    for seen_gone in (False, True):
        cluster.api("STREAM.DELETE.SAVED")
        watch.capture(seen_gone)
        nats(cluster, "stream", "restore", folder, "--no-progress")
        watch.capture()
        wait_for_copies(cluster, "SAVED", copies)
        cluster.publish("saved.a", 5)
        watch.settled("SAVED", copies)
    cluster.api("STREAM.DELETE.SAVED")


def move(watch):
    cluster = watch.cluster
    begin(watch, "move", "MOVED", placement={"tags": ["old"]})
    config = cluster.api("STREAM.INFO.MOVED")["config"]
    cluster.api("STREAM.UPDATE.MOVED", config | {"placement": {"tags": ["new"]}})
    watch.capture()
    wait_for(lambda: holders(cluster, "MOVED") == ["n3", "n4", "n5"], "the move")
    watch.settled("MOVED", 3)
    cluster.api("STREAM.DELETE.MOVED")


def churn_consumers(watch):
    cluster = watch.cluster
    begin(watch, "ephemeral consumers", "CHURN")
    for count in (40, 10, 25):
        config = {"name": "passing", "ack_policy": "explicit", "inactive_threshold": 3600 * 10**9}
        cluster.api("CONSUMER.CREATE.CHURN.passing", {"stream_name": "CHURN", "config": config})
        consume(cluster, "CHURN", "passing", count)
        watch.capture()
        cluster.api("CONSUMER.DELETE.CHURN.passing")
    watch.settled("CHURN", 3)

    watch.name = "durable made again"
    watch.capture(2)
    cluster.api("CONSUMER.DELETE.CHURN.worker")
    cluster.create_consumer("CHURN", "worker", ack_wait=3600 * 10**9)
    watch.capture()
    consume(cluster, "CHURN", "worker", 5)
    watch.settled("CHURN", 3)

    watch.name = "purge with pending acks"
    consume(cluster, "CHURN", "worker", 10, ack=False)
    watch.settled("CHURN", 3)
    cluster.api("STREAM.PURGE.CHURN", {"keep": 20})
    watch.settled("CHURN", 3)
    cluster.api("CONSUMER.LEADER.STEPDOWN.CHURN.worker")
    watch.settled("CHURN", 3)
    cluster.api("STREAM.DELETE.CHURN")


def retire(watch):
    cluster = watch.cluster
    begin(watch, "retire", "KEPT")
    leaving = holders(cluster, "KEPT")[-1]
    cluster.stop(leaving)
    cluster.wait_until_ready()
    watch.capture()
    nats(cluster, "server", "cluster", "peer-remove", leaving, "--force", login=SYS_LOGIN)
    watch.capture()
    watch.settled("KEPT", 3)


@pytest.fixture(scope="module")
def judged(tmp_path_factory):
    folder = tmp_path_factory.mktemp("operations")
    cluster = NatsCluster(folder / "cluster", nodes=5)
    for node, tags in zip(cluster.nodes, ("old", "old", "old, new", "new", "new"), strict=True):
        cluster.config[node] = f"server_tags: [{tags}]"
    with cluster, NatsCluster(folder / "single", nodes=1) as single:
        watch, watch_single = Watch(cluster), Watch(single)
        restore_an_older_backup(watch, "restore", folder / "backup", 3)
        restore_an_older_backup(watch_single, "restore on one server", folder / "single-backup", 1)
        move(watch)
        churn_consumers(watch)
        retire(watch)
    return judge_captures(watch.captures + watch_single.captures)


@pytest.mark.parametrize("act", [*ACTS, "restore on one server"])
def test_no_alarm(judged, act):
    assert [(row["round"], row["summary"]) for row in judged[act].alarms] == []
    assert judged[act].health[-1]["compared"]


def test_a_restore_goes_back_and_is_noted_as_a_new_stream(judged):
    for act in ("restore", "restore on one server"):
        sequences = [row["last_seq"] for row in judged[act].health]
        assert sequences[-1] == 55 < max(sequences)
        assert judged[act].of("stream_vanished", alarms_only=False)


def test_a_retired_server_is_no_longer_waited_for(judged):
    (incident,) = (row for row in judged["retire"].incidents if row["rule"] == "unobserved")
    assert incident["resolved_at"]
