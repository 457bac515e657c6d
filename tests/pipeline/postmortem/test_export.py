"""An incident leaves one lake and is found again, with its names or without them."""

import gzip
import json
import shutil
import zipfile
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import pytest

from acklake.capture.exported.masking import Mask
from acklake.capture.logs.placing import LogOptions, log_captures
from acklake.capture.saved.replies import read_snapshots
from acklake.capture.snapshot import snapshot_capture, with_readings
from acklake.lake.raw import MANIFEST_FILE, describe, sealed, server_records
from acklake.model.readings import Reading
from acklake.model.snapshot import ServerRecord
from tests.support.command import run_command, sql
from tests.support.explaining import write_lake
from tests.support.exports import names_in, text_of
from tests.support.flight import Flight
from tests.support.judging import judge_landed
from tests.support.ledgers import acks, write
from tests.support.made_up import HOSTILE
from tests.support.stories import SILENT, held, story

FIGURES = ("rule", "severity", "certainty", "from_seq", "to_seq", "messages", "opened_at")
ROLLBACK = (held(1, 500), held(1, 800), held(1, 600, restarted=True))


def rolled_back(cluster="prod"):
    return story(cluster, *ROLLBACK, held(1, 700))


def incident_in(lake, rule="sequence_regression"):
    return sql(lake, f"FROM incidents WHERE rule = '{rule}' ORDER BY opened_at, incident_id")[0]


def export(incident, *flags):
    outcome = run_command("export", incident["incident_id"][:6], *flags, "--format", "json")
    assert not outcome.err
    return outcome.json["file"]


def found_in(archive, lake="elsewhere"):
    run_command("import", archive, "--lake", lake)
    return [row for cluster in judge_landed(lake).values() for row in cluster.incidents]


def figures(incident):
    return [str(incident[name]).replace("T", " ").removesuffix("Z").removesuffix("+00:00") for name in FIGURES]


@pytest.mark.parametrize(
    ("case", "rule"),
    [
        ("fault-live-delete1-2.15.3", "replica_divergence"),
        ("fault-consumer-skipped-2.15.3", "consumer_skipped"),
        ("fault-power-all-inside-2.12.1", "unverified_restart"),
        ("fault-live-snapshot1-2.12.1", "known_bug"),
    ],
)
def test_a_recorded_incident_is_found_again(live, case, rule):
    snapshots = list(read_snapshots(sorted((live / case).glob("0*/*.json")), "lab", named=set()))
    logs = log_captures(sorted((live / case).glob("logs/*")), (), LogOptions("lab", UTC))
    incident = incident_in(write_lake([*snapshots, *logs]), rule)
    names = {
        name
        for row in sql("lake", "FROM replica_sequences")
        for name in (row["server"], row["stream"], row["raft_group"])
    }
    names = {"lab", "APP", *filter(None, names), *(row["consumer"] for row in sql("lake", "FROM consumer_acks"))}

    plain, masked = export(incident), export(incident, "--mask")

    (again,) = (row for row in found_in(plain) if row["incident_id"] == incident["incident_id"])
    assert (figures(again), again["summary"]) == (figures(incident), incident["summary"])
    assert figures(incident) in list(map(figures, found_in(masked, "public")))
    assert (names_in(plain, names), names_in(masked, names)) == (names, set())


def test_it_has_a_timeline_and_a_chart_and_check_reads_it():
    flight = Flight("prod", "write 5; sync; write 5.5; cut; wait 3; start; wait 2; elect n1; wait 2; write 9")
    incident = incident_in(write_lake(flight.captures))
    archive = export(incident)
    with zipfile.ZipFile(archive) as files:
        timeline, chart = files.read("timeline.md").decode(), files.read("chart.png")
    assert all(words in timeline for words in ("101 to 200", "n2 restarted", "the incident opened", "back with 100"))
    assert chart.startswith(b"\x89PNG")
    checked = run_command("check", archive, "--format", "json", code=2)
    assert (checked.json["findings"][0]["incident_id"], checked.err) == (incident["incident_id"], "")
    assert "File exists" in run_command("export", incident["incident_id"], code=3).err


def test_an_old_incident_takes_only_the_captures_around_it():
    write_lake(story("prod", *[held(1, 100)] * 30, *ROLLBACK, *[held(1, 900)] * 30))
    assert run_command("export", incident_in("lake")["incident_id"], "--format", "json").json["captures"] < 15


def test_what_people_wrote_is_in_a_plain_timeline_as_text_and_in_no_masked_one():
    incident = incident_in(write_lake(rolled_back(HOSTILE)))
    run_command("resolve", incident["incident_id"], "--note", "ask @alice", "--by", "bob")
    timeline = zipfile.Path(export(incident), "timeline.md").read_text()
    assert r"\<img src=x" in timeline
    assert r"\*\*b\*\* \[l\](http\://x.invalid)" in timeline
    assert r"ask \@alice (bob)" in timeline
    assert not names_in(export(incident, "--mask"), {"alice", "bob", "hacked"})


def test_a_mask_leaves_no_text_of_any_field():
    source = {"name": "secret", "external": {"api": "secret"}, "filter_subject": "secret"}
    source |= {"subject_transforms": [{"src": "secret"}], "error": {"description": "secret"}}
    group = {"name": "secret", "leader": "secret", "raft_group": "secret", "replicas": [{"name": "secret"}]}
    stream = {"name": "KV_secret", "state": {}, "cluster": group, "mirror": source, "config": {"sources": [source]}}
    stream |= {"consumer_detail": [{"name": "secret", "cluster": group}], "stream_raft_group": "secret"}
    jsz = {"server_id": "secret", "config": {"domain": "secret"}, "meta_cluster": group}
    jsz |= {"account_details": [{"name": "secret", "id": "secret", "stream_detail": [stream]}]}
    record = ServerRecord(server="secret", address="secret", version="2.12.1-secret", error="secret", jsz=jsz)
    reading = {"account": "secret", "stream": "KV_secret", "source": "canary", "outcome": "read", "reason": "secret"}
    reading |= {"acks": [{"stream": "KV_secret", "seq": 1, "digest": "secret", "message_id": "secret"}]}
    capture = with_readings(snapshot_capture([record], source="http", cluster="secret"), [Reading(**reading)])

    masked = Mask([capture]).over(capture)

    assert "secret" not in f"{masked.cluster} {[gzip.decompress(file) for file in masked.files.values()]}"
    (account,) = server_records(masked)[0].jsz.account_details
    assert (account.name, account.id, account.stream_detail[0].name) == ("account-1", "account-1", "KV_stream-1")
    assert masked.cluster != Mask([capture]).over(capture).cluster


def test_an_imported_export_pages_nobody_and_keeps_apart_from_a_namesake(live):
    ours = read_snapshots(sorted((live / "healthy-live-rolling-2.15.3").glob("01/*.json")), "prod", named=set())
    write_lake(list(ours), "vendor")
    archive = export(incident_in(write_lake([replace(each, live=True) for each in story("prod", SILENT, *ROLLBACK)])))
    landed = run_command("import", archive, "--lake", "vendor", "--format", "json").json
    assert {each["cluster"] for each in landed} == {"prod~2"}
    assert '"live"' not in Path("vendor/raw", landed[0]["capture_id"], MANIFEST_FILE).read_text()
    assert not any(each["is_new"] for each in run_command("import", archive, "--format", "json").json)


def test_a_lakes_raw_folder_is_read_and_one_file_of_it_is_no_ledger():
    flight = Flight("prod", "write 5; sync; write 5.5; cut; wait 3; start; wait 2; elect n1; write 9")
    incident = incident_in(write_lake(flight.captures))
    assert incident["incident_id"] in [row["incident_id"] for row in found_in("lake/raw")]
    for name in ("tips", "servers"):
        file = next(Path("lake/raw").glob(f"*/{name}.jsonl.gz"))
        assert "one file of a capture" in run_command("import", file, "--lake", "other", code=3).err


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"capture_id": "x' OR '1"}, "does not know"),
        ({"capture_id": f"ledger-{'0' * 20}"}, "does not know"),
        ({"sha256": {"../../head.json": "0"}}, "missing or was changed"),
        ({"captured_at": datetime.min.replace(tzinfo=UTC)}, "impossible time"),
        ({"cluster": "nats://me:secret@host"}, "holds a login"),
        ({"details": {"ledgers": ["') --"]}}, "cannot read"),
    ],
)
def test_a_capture_that_was_tampered_with_is_refused(change, said):
    write_lake(captures := rolled_back()[:1])
    folder = shutil.copytree(next(Path("lake/raw").iterdir()), Path("given"))
    (folder / MANIFEST_FILE).write_bytes(sealed(describe(captures[0]).model_copy(update=change)))
    assert said in run_command("import", folder, "--lake", "other", code=3).err


def test_only_listed_fields_come_in():
    (capture,) = rolled_back()[:1]
    lines = gzip.decompress(capture.files["servers.jsonl.gz"]).splitlines()
    padded = "\n".join(json.dumps(json.loads(line) | {"payload": "s3cret"}) for line in lines)
    write_lake([replace(capture, files={"servers.jsonl.gz": gzip.compress(padded.encode())})])
    run_command("import", "lake/raw", "--lake", "other")
    assert b"s3cret" not in gzip.decompress(next(Path("other/raw").glob("*/*.gz")).read_bytes())


def test_an_incident_whose_captures_are_gone_is_refused():
    incident = incident_in(write_lake(rolled_back()))
    shutil.rmtree(Path("lake/raw", incident["opened_by"]))
    assert "retention.raw_days" in run_command("export", incident["incident_id"], code=3).err


def test_a_loss_that_only_a_ledger_shows_travels_with_it(acklake):
    acklake("import", write(acks(1, 30, 1000, "old") + acks(21, 40, 1100, "new")), "--cluster", "prod")
    acklake("run")
    incident = incident_in("lake", "acked_loss")
    masked = export(incident, "--mask")
    (finding,) = acklake("check", masked, "--format", "json", code=2).json["findings"]
    assert (figures(finding), finding["stream"]) == (figures(incident), "stream-1")
    assert "prod" not in text_of(masked)
    lost = run_command("resend", incident["incident_id"], "acks", "--format", "json").json
    assert [(line["fate"], line["seq"]) for line in lost] == [("lost", seq) for seq in range(21, 31)]
