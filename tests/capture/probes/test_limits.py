"""The budget, what the probes say when they cannot read, and what they keep out of the lake."""

import asyncio
import gzip
import hashlib
import io
import json
import re
from datetime import UTC, datetime
from itertools import pairwise
from pathlib import Path

import nats
import pyarrow.parquet as pq
import pytest

from acklake.capture.live import capture_cluster
from acklake.capture.probes.account import probe_account
from acklake.capture.probes.progress import Progress
from acklake.capture.probes.session import LEAST_REST_S
from acklake.doctor.examination import examine
from acklake.doctor.probes import examine_probes
from acklake.errors import AcklakeError
from acklake.lake.raw import server_records
from acklake.model.snapshot import ServerRecord
from acklake.settings import Cluster, Probe, load_settings
from tests.capture.probes.support import (
    HELD_BY_ALL,
    LOGIN,
    Watch,
    probed_cluster,
    recorded_requests,
    states,
    wait_for_direct_gets,
)
from tests.support.command import run_command, sql
from tests.support.damage import wait_for_copies
from tests.support.nats_cluster import APP_LOGIN
from tests.support.processes import wait_for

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
    wait_for_copies(cluster, "NO_DIRECT", 3)
    reading = Watch(cluster, "why", streams=["NO_DIRECT"], scrub=True).capture()["NO_DIRECT", "scrub"]
    assert (reading.outcome, "--allow-direct" in reading.reason) == ("could_not_verify", True)


def test_batches_are_small_and_paced_and_neighbours_make_one_span(cluster):
    cluster.create_stream("MANY", allow_direct=True)
    cluster.publish("many.a", 350, 10)
    wait_for_copies(cluster, "MANY", 3)
    wait_for_direct_gets(cluster, ["MANY"])
    with recorded_requests() as requests:
        reading = Watch(cluster, "paced", streams=["MANY"], scrub=True).capture()["MANY", "scrub"]

    assert "batch" not in requests[0].body  # until a server of the snapshot has answered
    assert max(request.body.get("batch", 0) for request in requests) == 100
    assert max(request.body.get("max_bytes", 0) for request in requests) == 128 << 10
    assert min(later.at - earlier.at for earlier, later in pairwise(requests)) >= LEAST_REST_S
    assert [(span.from_seq, span.to_seq, span.messages) for span in reading.spans] == [(1, 250, 250), (251, 350, 100)]


def probe_once(cluster, servers, progress=None, **probe):
    fields = {"urls": cluster.client_urls[:1], "streams": ["SMALL"], "scrub": True} | LOGIN | probe
    readings = probe_account(Cluster(), Probe(**fields), servers, progress or Progress(), {})
    return {(reading.stream, reading.source): reading for reading in readings}


def snapshot(cluster):
    return server_records(capture_cluster("lab", Cluster(urls=cluster.monitoring_urls)))


@pytest.mark.parametrize("doubt", ["no version", "a silent server", "other servers answer"])
def test_no_batch_is_sent_while_a_server_is_in_doubt(cluster, doubt):
    servers = snapshot(cluster)
    if doubt == "no version":
        servers[1].version = None
    elif doubt == "a silent server":
        servers.append(ServerRecord(server="n4", error="no answer"))
    else:
        for server in servers:
            server.jsz.server_id = "of another cluster"
    with recorded_requests() as requests:
        reading = probe_once(cluster, servers)["SMALL", "scrub"]

    assert [request for request in requests if "batch" in request.body] == []
    assert (reading.outcome, states(reading), sum(span.messages for span in reading.spans)) == ("read", HELD_BY_ALL, 20)


def test_a_stream_is_left_alone_after_its_first_time_out(cluster):
    cluster.create_stream("STUCK", allow_direct=True)
    cluster.publish("stuck.a")
    wait_for_copies(cluster, "STUCK", 3)
    wait_for_direct_gets(cluster, ["STUCK"])
    progress = Progress()
    probe_once(cluster, snapshot(cluster), progress, streams=["STUCK"])
    cluster.publish("stuck.a")
    servers = snapshot(cluster)

    with cluster.paused("n3"):
        readings = probe_once(cluster, servers, progress, streams=["STUCK"], timeout_s=1)

    anchor, scrub = readings["STUCK", "anchor"], readings["STUCK", "scrub"]
    assert (anchor.outcome, scrub.outcome, scrub.requests) == ("failed", "could_not_verify", 0)
    assert "raise the probe's timeout_s" in scrub.reason
    assert states(probe_once(cluster, snapshot(cluster), progress, streams=["STUCK"])["STUCK", "anchor"]) == HELD_BY_ALL


def test_an_origin_is_scrubbed_though_its_mirrors_answer_too(cluster):
    cluster.create_stream("ORIGIN", allow_direct=True)
    cluster.publish("origin.early", 5)
    cluster.publish("origin.late", 25)
    # The second says "not found" for the late messages, from the very servers that hold them.
    cluster.create_stream("MIRROR", mirror={"name": "ORIGIN"}, num_replicas=1)
    cluster.create_stream("EARLY", mirror={"name": "ORIGIN", "filter_subject": "origin.early"})

    async def answerers(connection):
        replies = [await connection.request("$JS.API.DIRECT.GET.ORIGIN", b'{"seq": 1}') for _ in range(30)]
        return {reply.headers["Nats-Stream"] for reply in replies}

    wait_for(lambda: cluster.run(answerers) == {"ORIGIN", "MIRROR", "EARLY"}, "the mirrors to answer")
    wait_for_copies(cluster, "ORIGIN", 3)
    wait_for_direct_gets(cluster, ["ORIGIN"])
    watch = Watch(cluster, "mirrored", streams=["ORIGIN"], scrub=True)
    watch.capture()
    cluster.publish("origin.late")
    cluster.wait_until_level("ORIGIN")
    readings = watch.capture()
    servers = snapshot(cluster)
    servers[0].version = None  # one message at a time, so that "not found" comes often

    for reading in (*readings.values(), probe_once(cluster, servers, streams=["ORIGIN"])["ORIGIN", "scrub"]):
        assert (reading.outcome, states(reading)) == ("read", HELD_BY_ALL)
    assert readings["ORIGIN", "scrub"].verified_to_seq == 31


def test_no_answer_is_credited_to_the_server_of_a_client_that_listens_in(cluster):
    servers = snapshot(cluster)

    async def overheard():
        listener = await nats.connect(cluster.client_url("n2"), **APP_LOGIN)
        try:
            heard = await listener.subscribe("$JS.API.DIRECT.GET.SMALL")
            await listener.flush()
            while not heard.pending_msgs:  # its interest takes a moment to reach n1
                await asyncio.to_thread(probe_once, cluster, servers)
            return [
                await asyncio.to_thread(probe_once, cluster, servers, urls=[url]) for url in cluster.client_urls[:2]
            ]
        finally:
            await listener.close()

    from_afar, from_beside = (readings["SMALL", "scrub"] for readings in asyncio.run(overheard()))
    assert (from_afar.outcome, "end that subscription" in from_afar.reason) == ("could_not_verify", True)
    assert (from_beside.outcome, states(from_beside)) == ("read", HELD_BY_ALL)


def test_doctor_names_the_streams_that_cannot_be_verified_and_the_fix(cluster):
    cluster.create_stream("INDIRECT")
    wait_for_copies(cluster, "INDIRECT", 3)

    def examined(**probe):
        return examine_probes("lab", Watch(cluster, "doctor", streams=["INDIRECT", "SMALL"], **probe).target.cluster)

    assert re.match(r"Read every replica of 1 stream\. Not every replica of APP/INDIRECT .*--allow-direct", examined())
    with pytest.raises(AcklakeError, match=r"^Cannot verify APP/INDIRECT: .*--allow-direct"):
        examined(scrub=True)
    with pytest.raises(AcklakeError, match=r"^Cannot verify APP/INDIRECT, APP/SMALL: the login reaches no such stream"):
        examined(user="other", password="other-secret")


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


def test_doctor_fails_a_scrub_that_cannot_run(cluster):
    cluster.create_stream("UNSCRUBBED")
    wait_for_copies(cluster, "UNSCRUBBED", 3)
    write_settings(cluster, streams=["UNSCRUBBED"], scrub=True)
    result = run_command("doctor", code=3)
    assert re.search(r"FAIL  probes prod: Cannot verify APP/UNSCRUBBED: .*--allow-direct", result.out)
    assert re.search(r"Needs fixing: .*probes prod", result.err)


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
    line = {"stream": "SECRETS", "seq": ack.seq, "time": datetime.now(UTC).isoformat(), "msg_id": MESSAGE_ID}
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


def test_a_probe_that_cannot_log_in_is_a_warning_and_the_snapshot_stands(cluster):
    write_settings(cluster, password="wrong")
    assert "the login was refused" in run_command("collect").err

    result = run_command("check", "prod", "--rounds", "1", "--format", "json", code=1).json

    (finding,) = [row for row in result["findings"] if row["rule"] == "unobserved" and row["severity"] == "warning"]
    assert finding["summary"].startswith("The probes of the account APP could not read it")
    assert [row["answered"] for row in result["servers"]] == [True] * 3
