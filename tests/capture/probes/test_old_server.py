"""nats-server 2.12.1, which a batch of direct gets can deadlock, and on which a stream's `created` moves."""

import asyncio
import json
import threading
import time
from datetime import UTC, datetime
from pathlib import Path

import pytest

from acklake.doctor.probes import examine_probes
from acklake.model.readings import CLOCK_SLACK
from acklake.pipeline.capture import import_files
from acklake.settings import Settings
from tests.capture.probes.support import (
    HELD_BY_ALL,
    Watch,
    probed_cluster,
    recorded_requests,
    states,
    stopped,
    wait_for_direct_gets,
)
from tests.support.damage import wait_for_copies

pytestmark = pytest.mark.system


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with probed_cluster(tmp_path_factory.mktemp("old"), binary="nats-server-2.12.1") as cluster:
        yield cluster


def fill(cluster, stream, count):
    cluster.create_stream(stream, allow_direct=True)
    cluster.publish(f"{stream.lower()}.a", count)
    wait_for_copies(cluster, stream, 3)
    wait_for_direct_gets(cluster, [stream])


def import_ledger(watch, stream, acks):
    file = Path("acks.jsonl")
    lines = [{"stream": stream, "seq": seq, "time": datetime.now(UTC).isoformat()} for seq in acks]
    file.write_text("\n".join(map(json.dumps, lines)))
    import_files(Settings(lake=watch.storage.location), [file], watch.target.name)


def test_a_stream_that_was_declared_again_is_still_read_and_one_made_anew_is_not_accused(cluster):
    def created():
        return {cluster.stream_details(node, "AGAIN")[0]["created"] for node in cluster.nodes}

    def probed():
        cluster.publish("again.a", 2)
        cluster.wait_until_level("AGAIN")
        return {source: (reading.outcome, states(reading)) for (_, source), reading in watch.capture().items()}

    fill(cluster, "AGAIN", 3)
    watch, at_first, sound = Watch(cluster, "again", streams=["AGAIN"], scrub=True), created(), ("read", HELD_BY_ALL)
    watch.capture()
    import_ledger(watch, "AGAIN", [1, 2, 3])
    time.sleep(CLOCK_SLACK.total_seconds())
    cluster.create_stream("AGAIN", allow_direct=True)
    with stopped(cluster, {"AGAIN": 3}, "n2"):
        pass
    assert len(created()) == 2
    assert probed() == {"anchor": sound, "scrub": sound, "ledger": sound}

    with stopped(cluster, {"AGAIN": 3}):
        pass
    assert not created() & at_first
    assert probed() == {"anchor": sound, "scrub": sound}

    cluster.api("STREAM.DELETE.AGAIN")
    fill(cluster, "AGAIN", 10)
    assert probed() == {"anchor": ("could_not_verify", set()), "scrub": sound}
    assert probed() == {"anchor": sound, "scrub": sound}


def test_thirty_probed_captures_of_a_busy_cluster_leave_every_server_answering(cluster):
    fill(cluster, "BUSY", 20)
    # A small budget keeps the test short. It is still thousands of direct gets among the writes.
    watch = Watch(cluster, "busy", streams=["BUSY"], scrub=True, canary=True, max_requests=150, timeout_s=10)
    import_ledger(watch, "BUSY", range(1, 6))
    done, acked, rounds = threading.Event(), [], []

    async def write(connection):
        js = connection.jetstream(timeout=20)
        while not done.is_set():
            acked.extend(await asyncio.gather(*(js.publish("busy.a", b"x" * 100) for _ in range(20))))
            await asyncio.sleep(0.01)

    writer = threading.Thread(target=cluster.run, args=[write])
    writer.start()
    try:
        with recorded_requests() as requests:
            for _ in range(30):
                before = len(acked)
                rounds.append(watch.capture())
                assert all(cluster.stream_details(node, "BUSY") for node in cluster.nodes)
                assert len(acked) > before
    finally:
        done.set()
        writer.join()

    assert cluster.publish("busy.a") == 20 + len(acked) + 1
    cluster.wait_until_level("BUSY")
    assert [request for request in requests if "batch" in request.body] == []
    readings = [reading for readings in rounds for reading in readings.values()]
    assert [reading.reason for reading in readings if reading.outcome == "failed"] == []
    assert {reading.source for reading in readings if states(reading) == HELD_BY_ALL} == {
        *("anchor", "scrub", "canary", "ledger")
    }
    fix = "upgrade it to 2.12.2 or later"
    assert (rounds[-1]["BUSY", "scrub"].outcome, fix in rounds[-1]["BUSY", "scrub"].reason) == ("partly_read", True)
    assert fix in examine_probes("busy", watch.target.cluster)
