"""Files that the real NATS CLI writes: audit archives, broadcasts and stream reports."""

import json
import subprocess
import zipfile
from pathlib import Path

import pytest

from acklake.capture.live import capture_cluster
from acklake.capture.saved import audit
from acklake.settings import Cluster
from tests.capture.evidence import everything_stored, last_sequences, read, records_of, streams_of
from tests.support.processes import find_tool, wait_for

pytestmark = pytest.mark.servers
LEVEL = {"n1": 1234, "n2": 1234, "n3": 1234}


@pytest.fixture(scope="module")
def cli(idle_cluster, tmp_path_factory):
    program = find_tool("nats", "GOBIN=$PWD/.tools/bin go install github.com/nats-io/natscli/nats@v0.5.0")
    home = tmp_path_factory.mktemp("home")

    def run(user, arguments, zone="UTC"):
        login = ["-s", idle_cluster.client_url("n1"), "--user", user, "--password", f"{user}-secret"]
        command = [program, "--no-context", "--timeout=3s", *login, *arguments.split()]
        done = subprocess.run(command, env={"HOME": home, "TZ": zone}, capture_output=True, text=True, timeout=120)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


@pytest.fixture(scope="module")
def archive(cli, tmp_path_factory):
    path = tmp_path_factory.mktemp("audit") / "audit.zip"
    cli("sys", f"audit gather --no-server-profiles --output {path}")
    return path


def rewritten(archive, change):
    """A copy in which `change(name, content)` replaces each entry, or drops it."""
    with zipfile.ZipFile(archive) as old, zipfile.ZipFile("changed.zip", "w", zipfile.ZIP_DEFLATED) as new:
        for name in old.namelist():
            if (content := change(name, old.read(name))) is not None:
                new.writestr(name, content)
    return "changed.zip"


def test_an_audit_archive(archive):
    (found,) = read(archive)
    assert (found.cluster, found.source, found.rejects, last_sequences(found, "ORDERS")) == ("lab", "audit", (), LEVEL)
    n1 = records_of(found)["n1"]
    assert all((n1.version, n1.started_at, n1.jsz.config.sync_interval, streams_of(n1)["ORDERS"].consumer_detail))
    assert "127.0.0.1" not in everything_stored(found)


def test_an_unpacked_archive_is_the_same_evidence(archive):
    with zipfile.ZipFile(archive) as zipped:
        zipped.extractall("unpacked")
    assert [(found.captured_at, found.files) for found in read("unpacked")] == [
        (found.captured_at, found.files) for found in read(archive)
    ]


@pytest.mark.parametrize(("option", "partial"), [("--no-details", False), ("--no-server-endpoints", True)])
def test_an_archive_whose_server_replies_list_no_streams(cli, option, partial):
    cli("sys", f"audit gather --no-server-profiles {option} --output lean.zip")
    (found,) = read("lean.zip")
    assert (found.cluster, last_sequences(found, "ORDERS"), found.rejects) == ("lab", LEVEL, ())
    assert found.captured_at
    assert {(record.jsz.now, record.partial) for record in records_of(found).values()} == {(None, partial)}


def test_an_archive_from_before_envelopes(archive):
    def bare(name, content):
        return json.dumps(json.loads(content)["data"]) if name.startswith("capture/clusters/") else content

    assert read(rewritten(archive, bare))[0].files == read(archive)[0].files


@pytest.mark.parametrize(("damage", "cause"), [(lambda content: content[:900], "cut off"), (lambda _: None, "missing")])
def test_a_damaged_entry_silences_only_its_server(archive, damage, cause):
    (found,) = read(
        rewritten(archive, lambda name, content: damage(content) if "n2/jetstream_info" in name else content)
    )
    assert last_sequences(found, "ORDERS") == LEVEL | {"n2": None}
    assert cause in found.rejects[0].reason


@pytest.mark.parametrize("limit", ["MAX_INFLATED_BYTES", "MAX_DOCUMENT_BYTES"])
def test_an_archive_past_a_limit_is_refused(archive, monkeypatch, limit):
    monkeypatch.setattr(audit, limit, 1000)
    (found,) = read(archive)
    assert found.kind == "unreadable"
    assert "the limit of" in found.rejects[0].reason


def test_broadcasts_in_one_file_or_several(cli):
    replies = [cli("sys", "server request jsz --all") for _ in range(2)]
    Path("both.txt").write_text("".join(replies))
    Path("first.txt").write_text(replies[0])
    Path("second.txt").write_text(json.dumps(list(map(json.loads, replies[1].splitlines())), indent=2))
    together, apart = read("both.txt"), read("first.txt", "second.txt")
    assert [last_sequences(found, "ORDERS") for found in together] == [LEVEL, LEVEL]
    assert [found.files for found in together] == [found.files for found in apart]
    assert records_of(together[0])["n1"].version


def test_a_broadcast_cut_off_or_without_streams(cli):
    Path("cut.txt").write_text(cli("sys", "server request jsz --all")[:-200])
    (cut,) = read("cut.txt")
    assert list(last_sequences(cut, "ORDERS")) == list(LEVEL)
    assert (list(last_sequences(cut, "ORDERS").values()).count(None), len(cut.rejects)) == (1, 1)
    Path("totals.txt").write_text(cli("sys", "server request jsz"))
    (totals,) = read("totals.txt")
    assert totals.kind == "unreadable"
    assert "--all" in totals.rejects[0].reason


def test_stream_info_once_per_leader_in_text_and_json_from_several_time_zones(idle_cluster, cli):
    def leader():
        # Not through the API, which does not answer during an election.
        (agreed,) = {streams_of(record)["ORDERS"].cluster.leader for record in records_of(capture()).values()}
        return agreed

    def capture():
        return capture_cluster(None, Cluster(urls=idle_cluster.monitoring_urls))

    def lead(node):
        if leader() not in (node, None):
            idle_cluster.api("STREAM.LEADER.STEPDOWN.ORDERS", {"placement": {"preferred": node}})
        return leader() == node

    pastes = []
    for node, arguments, zone in [("n1", "", "Asia/Kolkata"), ("n2", "--json", "UTC"), ("n3", "", "America/Lima")]:
        wait_for(lambda node=node: lead(node), f"{node} to lead")
        pastes.append(f"With {node} leading:\n```\n{cli('app', f'stream info ORDERS {arguments}', zone)}```\n")
    Path("report.md").write_text("\n".join([*pastes, "And the consumer:", cli("app", "consumer info ORDERS billing")]))
    (found,) = read("report.md")
    assert (found.cluster, found.captured_at, found.rejects, last_sequences(found, "ORDERS")) == (
        "lab",
        None,
        (),
        LEVEL,
    )
    text, as_json, other_text = (streams_of(record)["ORDERS"] for record in records_of(found).values())
    assert text.created == as_json.created == other_text.created
    assert text.state == other_text.state == as_json.state.model_copy(update={"bytes": None})
    unread = dict.fromkeys(("sealed", "allow_direct", "mirror_direct"))
    assert text.config == as_json.config.model_copy(update=unread | {"allow_msg_ttl": False})
    assert [peer.name for peer in text.cluster.replicas] == ["n2", "n3"]
    assert all(record.partial and record.version for record in records_of(found).values())


def test_stream_info_of_a_mirror(idle_cluster, cli):
    idle_cluster.create_stream("COPY", mirror={"name": "ORDERS", "filter_subject": "orders.new"}, num_replicas=1)
    wait_for(lambda: idle_cluster.api("STREAM.INFO.COPY")["state"]["messages"], "the mirror to start")
    Path("copy.txt").write_text(cli("app", "stream info COPY"))
    idle_cluster.api("STREAM.DELETE.COPY")
    (record,) = records_of(read("copy.txt")[0]).values()
    copy = streams_of(record)["COPY"]
    assert (copy.config.mirror.name, copy.mirror.filter_subject, copy.sources) == ("ORDERS", "orders.new", [])
