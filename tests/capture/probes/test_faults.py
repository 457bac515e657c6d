"""The faults that leave no trace in /jsz, on one real cluster. Each has a stream, and a watch that reads only it."""

import hashlib
import json
import time
import uuid
from collections import namedtuple
from datetime import UTC, datetime

import pytest

from acklake.model.readings import BY_TIME_ALONE, CLOCK_SLACK
from acklake.pipeline.capture import import_files
from acklake.settings import Settings
from tests.capture.probes.support import (
    PER_BLOCK,
    SIZE,
    SMALL_BLOCKS,
    Watch,
    block,
    flip_bit,
    probed_cluster,
    restore_disks,
    save_disks,
    stopped,
    wait_for_direct_gets,
)
from tests.support.damage import holders, repair
from tests.support.judging import judge_captures
from tests.support.processes import wait_for

pytestmark = pytest.mark.system

# A: rolled back everywhere. B: the same, without direct get. C: n3 keeps the old messages. D: a flipped bit on n2,
# where a mirror has the message. E: a flipped bit in its only copy.
COPIES = {"A": 3, "B": 3, "C": 3, "D": 3, "E": 1}
ON_DISK = COPIES | {"ACKLAKE_CANARY": 3, "L": 3}
SYNCED, SEEN, AT_THE_END = PER_BLOCK, 2 * PER_BLOCK, 1000
FLIPPED = 477
Recorded = namedtuple("Recorded", "watches only_host lookups")


def publish(cluster, count):
    wait_for(lambda: cluster.publish("memory.new", count), "the memory stream")
    for stream in COPIES:
        cluster.publish(f"{stream.lower()}.new", count, SIZE)
        cluster.wait_until_level(stream)


def publish_with_ledger(cluster, count):
    async def publish_all(connection):
        lines = []
        for _ in range(count):
            name = uuid.uuid4().hex
            ack = await connection.jetstream(timeout=30).publish("l.new", name.encode(), headers={"Nats-Msg-Id": name})
            marks = {"msg_id": name, "sha256": hashlib.sha256(name.encode()).hexdigest()}
            lines.append({"stream": "L", "seq": ack.seq, "time": datetime.now(UTC).isoformat()} | marks)
        return lines

    return cluster.run(publish_all)


def look_up(cluster, name, lines):
    """The spans of a ledger's lookup, with the states that the replicas gave."""
    watch, file = Watch(cluster, name, streams=["L"], anchors=False), cluster.folder / f"{name}.jsonl"
    file.write_text("\n".join(map(json.dumps, lines)))
    import_files(Settings(lake=watch.storage.location), [file], name)
    spans = watch.capture()["L", "ledger"].spans
    assert watch.storage.keys("state/unchecked_ledgers") == []
    return [(span.from_seq, span.to_seq, *{(copy.state, copy.detail) for copy in span.copies}) for span in spans]


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    with probed_cluster(tmp_path_factory.mktemp("faults")) as cluster:
        for stream, copies in COPIES.items():
            cluster.create_stream(stream, **SMALL_BLOCKS | {"num_replicas": copies, "allow_direct": stream != "B"})
        cluster.create_stream("MIRROR_OF_D", mirror={"name": "D"})
        watches = {name: Watch(cluster, name, streams=[name], anchors=name < "D", scrub=True) for name in COPIES}
        watches["no past"] = Watch(cluster, "no past", streams=["C"], anchors=False, scrub=True)
        watches["counters"] = Watch(cluster, "counters", streams=["A"], anchors=False, scrub=True)
        cluster.create_stream("MEMORY", storage="memory", num_replicas=1, allow_direct=True)
        cluster.create_stream("L", allow_direct=True)
        watches["MEMORY"] = Watch(cluster, "MEMORY", streams=["MEMORY"], scrub=True)
        watches["tight"] = Watch(cluster, "tight", streams=["A"], max_requests=50)
        watches["canary"] = Watch(cluster, "canary", streams=[], canary=True)

        def capture(times=1):
            for watch in watches.values():
                watch.capture(times)

        publish(cluster, 300)
        wait_for_direct_gets(cluster, COPIES)
        capture()
        wait_for_direct_gets(cluster, ["ACKLAKE_CANARY"])
        capture()
        publish(cluster, SYNCED - 300)
        ledger = publish_with_ledger(cluster, 10)
        with stopped(cluster, ON_DISK):
            save_disks(cluster)
        publish(cluster, SEEN - SYNCED)
        ledger += publish_with_ledger(cluster, 10)
        time.sleep(CLOCK_SLACK.total_seconds())
        capture(2)
        with stopped(cluster, ON_DISK):
            old_messages = block(cluster, "n3", "C", 2).read_bytes()
            restore_disks(cluster)
        publish(cluster, AT_THE_END - SYNCED)
        (only_host,) = holders(cluster, "E")
        with stopped(cluster, ON_DISK):
            block(cluster, "n3", "C", 2).write_bytes(old_messages)
            flip_bit(cluster, "n2", "D", FLIPPED)
            flip_bit(cluster, only_host, "E", FLIPPED)
        assert cluster.publish("memory.new", AT_THE_END) == AT_THE_END
        capture(3)
        publish_with_ledger(cluster, 6)
        wait_for_direct_gets(cluster, ["L"])
        cluster.wait_until_level("L")
        bare = [{name: line[name] for name in ("stream", "seq", "time")} for line in ledger]
        foreign = [line | {"msg_id": f"order {line['seq']}", "sha256": "0" * 64} for line in bare[:10]]
        lookups = {"marks": ledger, "bare": bare, "foreign": foreign}
        lookups = {name: look_up(cluster, name, lines) for name, lines in lookups.items()}
        repair(cluster, "D", "n1")
        wait_for_direct_gets(cluster, ["D"])
        capture()
        yield Recorded(watches, only_host, lookups)


@pytest.fixture(scope="module")
def judged(recorded):
    captures = [capture for watch in recorded.watches.values() for capture in watch.captures]
    return judge_captures(captures)


def incidents(judged, name):
    fields = ("rule", "certainty", "servers", "trusted", "from_seq", "to_seq", "messages")
    found = [row for row in judged[name].incidents if row["stream"] == name]
    return sorted(tuple(row[field] for field in fields) for row in found)


def test_counters_and_scrubbing_alone_see_no_covered_rollback(judged):
    assert [row for row in judged["counters"].alarms if row["stream"] == "A"] == []


def test_an_anchor_proves_a_covered_rollback_and_narrows_it_to_the_sequence(judged):
    everyone = ["n1", "n2", "n3"]
    assert incidents(judged, "A") == [("sequence_regression", "proven", everyone, [], SYNCED + 1, SEEN, PER_BLOCK)]
    (incident,) = [row for row in judged["A"].incidents if row["stream"] == "A"]
    assert (incident["round"], incident["is_loss"], incident["resolved_at"]) == (5, True, None)


def test_a_budget_too_small_to_narrow_it_still_proves_it(judged):
    (finding,) = [row for row in judged["tight"].of("sequence_regression") if row["stream"] == "A"]
    assert finding["from_seq"] <= SYNCED + 1
    assert finding["to_seq"] == SEEN


def test_a_memory_stream_that_a_restart_emptied_is_no_rollback(judged):
    assert incidents(judged, "MEMORY") == []


def test_the_leader_alone_proves_it_too_and_then_nobody_is_named(judged):
    assert incidents(judged, "B") == [("sequence_regression", "proven", [], [], SYNCED + 1, SEEN, PER_BLOCK)]


def test_unequal_messages_under_equal_counters_are_blamed_on_the_majority_that_changed(judged):
    assert incidents(judged, "C") == [
        (rule, "proven", ["n1", "n2"], ["n3"], SYNCED + 1, SEEN, PER_BLOCK)
        for rule in ("content_divergence", "sequence_regression")
    ]


def test_without_anchors_nobody_is_blamed_for_them(judged):
    (*_, finding) = judged["no past"].of("content_divergence")
    assert (finding["servers"], finding["trusted"], finding["messages"]) == ([], [], PER_BLOCK)
    assert "on n1 and n2 against n3, and no earlier capture tells" in finding["summary"]


def test_a_flipped_bit_names_its_replica_at_the_second_capture_and_resolves_once_it_is_read_again(judged):
    assert incidents(judged, "D") == [("replica_divergence", "proven", ["n2"], ["n1", "n3"], FLIPPED, FLIPPED, 1)]
    findings = judged["D"].of("replica_divergence", alarms_only=False)
    assert [(row["round"], row["severity"]) for row in findings] == [(5, "info"), (6, "critical"), (7, "critical")]
    (incident,) = [row for row in judged["D"].incidents if row["stream"] == "D"]
    assert incident["resolved_at"] > incident["last_seen_at"]


def test_a_flipped_bit_in_the_only_copy_is_a_corrupt_record(judged, recorded):
    assert incidents(judged, "E") == [("corrupt_record", "proven", [recorded.only_host], [], FLIPPED, FLIPPED, 1)]


def test_a_ledgers_acks_are_looked_up_by_their_marks_or_else_by_their_times(recorded):
    held, beyond = (1, 10, ("held", None)), (17, 20, ("unreached", None))
    assert recorded.lookups["marks"] == [held, (11, 16, ("replaced", None)), beyond]
    assert recorded.lookups["bare"] == [held, (11, 16, ("replaced", BY_TIME_ALONE)), beyond]


def test_ids_and_digests_of_another_kind_are_no_loss(recorded):
    assert recorded.lookups["foreign"] == [(1, 10, ("held", None))]


def test_the_canary_counts_its_lost_acks_once(judged):
    (finding,) = judged["canary"].of("acked_loss")
    assert [finding[name] for name in ("certainty", "from_seq", "to_seq", "messages")] == ["proven", 11, 20, 10]
    (incident,) = [row for row in judged["canary"].incidents if row["rule"] == "acked_loss"]
    assert incident["resolved_at"] is None
