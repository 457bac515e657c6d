"""The budget, what the probes say when they cannot read, and what they keep out of the lake."""

import gzip
import hashlib
import io
import json
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from acklake.doctor.examination import examine
from acklake.settings import load_settings
from tests.capture.probes.support import LOGIN, Watch, probed_cluster, wait_for_direct_gets
from tests.support.command import run_command, sql
from tests.support.damage import wait_for_copies

pytestmark = pytest.mark.servers

PAYLOAD, SUBJECT, MESSAGE_ID = b"card 4111-1111-1111-1111", "secrets.jane-doe", "order-77-of-jane"
IN_EMPTY_ACCOUNT = {"account": "EMPTY", "user": "empty", "password": "empty-secret"}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with probed_cluster(tmp_path_factory.mktemp("limits")) as cluster:
        for name, count, size in (("BIG", 600, 2000), ("SMALL", 20, 10)):
            cluster.create_stream(name, allow_direct=True)
            cluster.publish(f"{name.lower()}.a", count, size)
            wait_for_copies(cluster, name, 3)
        wait_for_direct_gets(cluster, ["BIG", "SMALL"])
        yield cluster


def test_a_scrub_keeps_to_its_budget_reads_the_newest_first_and_resumes(cluster):
    budget = 1_500_000
    watch = Watch(cluster, "budget", streams=["BIG", "SMALL"], anchors=False, scrub=True, max_bytes=budget)
    rounds = [watch.capture()]
    while not rounds[-1]["BIG", "scrub"].wholly_verified_at:
        assert len(rounds) < 30
        rounds.append(watch.capture())

    first, last = rounds[0]["BIG", "scrub"], rounds[-1]["BIG", "scrub"]
    assert len(rounds) > 2
    assert (first.verified_to_seq, first.verified_from_seq > 300, "budget" in first.reason) == (600, True, True)
    assert (last.verified_from_seq, last.verified_to_seq) == (1, 600)
    assert sum(span.messages for readings in rounds for span in readings["BIG", "scrub"].spans) == 600
    assert all(sum(reading.bytes for reading in readings.values()) <= budget for readings in rounds)
    assert all(readings["SMALL", "scrub"].verified_from_seq == 1 for readings in rounds)


def test_it_stops_at_its_budget_of_requests(cluster):
    watch = Watch(cluster, "requests", streams=["BIG"], anchors=False, scrub=True, max_requests=50, max_bytes=400_000)
    reading = watch.capture()["BIG", "scrub"]
    assert 0 < reading.requests <= 50
    assert reading.spans


def test_it_says_why_a_stream_cannot_be_scrubbed(cluster):
    cluster.create_stream("NO_DIRECT")
    cluster.create_stream("ORIGIN", allow_direct=True)
    cluster.create_stream("MIRROR", mirror={"name": "ORIGIN"}, mirror_direct=True)
    readings = Watch(cluster, "why", scrub=True).capture()
    assert "--allow-direct" in readings["NO_DIRECT", "scrub"].reason
    assert "a mirror answers" in readings["ORIGIN", "scrub"].reason
    assert {readings[name, "scrub"].outcome for name in ("NO_DIRECT", "ORIGIN")} == {"could_not_verify"}


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"password": "wrong"}, "the login was refused"),
        ({"user": "mute", "password": "mute-secret"}, "the login lacks a permission"),
        ({"inbox_prefix": None}, "the login lacks a permission"),
        ({"user": "other", "password": "other-secret"}, "the login reaches no such stream"),
        ({"account": "TYPO"}, "no stream of the account TYPO"),
        ({"urls": []}, "no client port"),
        ({"user": None, "creds": "missing.creds"}, "Cannot read the creds file"),
    ],
)
def test_a_login_that_cannot_read_says_why_and_verifies_nothing(cluster, change, said):
    readings = Watch(cluster, said, **{"streams": ["SMALL"], "anchors": False, "scrub": True} | change).capture()
    assert [(reading.outcome, said in reading.reason) for reading in readings.values()] == [("failed", True)]


@pytest.mark.parametrize(
    ("change", "warned"), [({"account": "TYPO"}, True), ({"streams": ["TYPO"]}, True), ({}, False)]
)
def test_a_canary_hides_no_mistyped_name(cluster, change, warned):
    readings = Watch(cluster, f"canary {change}", **{"streams": [], "canary": True} | change).capture(2)
    assert ((None, "login") in readings) == warned


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({}, None),
        ({"password": "wrong"}, "login was refused"),
        ({"account": "TYPO"}, "no stream"),
        ({"account": "TYPO", "canary": True}, "no stream"),
        (IN_EMPTY_ACCOUNT, "no stream"),
        (IN_EMPTY_ACCOUNT | {"canary": True}, None),
        (IN_EMPTY_ACCOUNT | {"canary": True, "password": "wrong"}, "login was refused"),
        (IN_EMPTY_ACCOUNT | {"canary": True, "streams": ["ORDERS"]}, "no stream"),
    ],
)
def test_doctor_tries_the_probes(cluster, change, said):
    write_settings(cluster, **change)
    (found,) = (each for each in examine(load_settings()) if each.subject == "cluster prod")
    assert (found.ok, (said or "3 servers answered") in found.detail) == (not said, True)


def test_another_accounts_stream_of_the_same_name_is_not_taken_for_a_rollback(cluster):
    other = {"user": "other", "password": "other-secret"}
    config = {"name": "TWIN", "subjects": ["twin.>"], "num_replicas": 3, "allow_direct": True}
    cluster.create_stream("TWIN", allow_direct=True)
    cluster.publish("twin.a", 3)
    cluster.login, mine = other, cluster.login
    cluster.api("STREAM.CREATE.TWIN", config)
    cluster.publish("twin.a", 10)
    cluster.login = mine
    watch = Watch(cluster, "twin", streams=["TWIN"], **other)
    watch.capture()
    cluster.publish("twin.a", 3)

    reading = watch.capture()["TWIN", "anchor"]

    assert (reading.outcome, reading.spans) == ("failed", [])
    assert "another stream of this name" in reading.reason


def write_settings(cluster, **probe):
    fields = "\n".join(f"{name} = {json.dumps(value)}" for name, value in (LOGIN | probe).items())
    Path("acklake.toml").write_text(
        f"[clusters.prod]\nurls = {json.dumps(cluster.monitoring_urls)}\n"
        f"[[clusters.prod.probes]]\nurls = {json.dumps(cluster.client_urls)}\n{fields}\n"
    )


def readable(file):
    content = file.read_bytes()
    if file.suffix == ".parquet":
        return repr(pq.read_table(io.BytesIO(content)).to_pylist()).encode()
    return gzip.decompress(content) if file.suffix == ".gz" else content


def test_the_lake_gets_the_readings_and_no_payload_subject_id_or_password(acklake, cluster):
    cluster.create_stream("SECRETS", allow_direct=True)

    async def publish(connection):
        return await connection.jetstream().publish(SUBJECT, PAYLOAD, headers={"Nats-Msg-Id": MESSAGE_ID})

    cluster.publish("secrets.first")
    ack = cluster.run(publish)
    wait_for_copies(cluster, "SECRETS", 3)
    wait_for_direct_gets(cluster, ["SECRETS"])
    write_settings(cluster, streams=["SECRETS"], scrub=True, canary=True)
    line = {"stream": "SECRETS", "seq": ack.seq, "time": "2099-01-01T00:00:00Z", "msg_id": MESSAGE_ID}
    Path("acks.jsonl").write_text(json.dumps(line | {"digest": hashlib.sha256(PAYLOAD).hexdigest()}))
    acklake("import", "acks.jsonl")
    acklake("collect")
    wait_for_direct_gets(cluster, ["ACKLAKE_CANARY"])
    assert "prod: probes read" in acklake("collect").out

    acklake("run", "--fail-on", "critical")

    held = sql("lake", "SELECT source, max(messages) AS messages FROM replica_contents WHERE state = 'held' GROUP BY 1")
    assert {row["source"]: row["messages"] for row in held} == {"anchor": 1, "scrub": 2, "canary": 5, "ledger": 1}
    assert sql("lake", "SELECT count(*) AS acks FROM publish_acks WHERE source = 'canary'") == [{"acks": 10}]
    assert sql("lake", "SELECT stream, verified_from_seq, verified_to_seq FROM verified_streams") == [
        {"stream": "SECRETS", "verified_from_seq": 1, "verified_to_seq": 2}
    ]
    assert list(Path("lake/state/unchecked_ledgers").glob("*")) == []
    everything = b"".join(readable(file) for file in Path("lake").rglob("*") if file.is_file())
    assert b"SECRETS" in everything
    for secret in (PAYLOAD, PAYLOAD.hex().encode(), SUBJECT.encode(), MESSAGE_ID.encode(), b"probe-secret"):
        assert secret not in everything


def test_a_probe_that_cannot_log_in_is_a_warning_and_the_snapshot_stands(acklake, cluster):
    write_settings(cluster, password="wrong")
    assert "the login was refused" in run_command("collect").err

    result = acklake("check", "prod", "--rounds", "1", "--format", "json", code=1).json

    (finding,) = [row for row in result["findings"] if row["rule"] == "unobserved" and row["severity"] == "warning"]
    assert finding["summary"].startswith("The probes of the account APP could not read it")
    assert [row["answered"] for row in result["servers"]] == [True] * 3
