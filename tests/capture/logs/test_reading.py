"""Files as people have them, to events: how a server stopped, whose log it is, and in which zone."""

import gzip
import json
import re
from datetime import timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest

from acklake.capture.logs import lines as reading
from acklake.capture.logs import processes
from acklake.capture.logs.known import KnownServer
from acklake.capture.logs.lines import share_of_log
from tests.support.command import run_command
from tests.support.logs import BEGINNING, NO_QUORUM, NOISE, ORPHAN, STOP, events_in, lines, read_logs, start, write_log
from tests.support.nats_cluster import NatsCluster

STORY = lines(*start(), NOISE, *start(), ORPHAN, *STOP)
LATER = BEGINNING + timedelta(hours=1)
FATAL = "[FTL] Error listening on port: 0.0.0.0:4222"


def stops(content):
    events = events_in(read_logs(write_log("nats.log", content)))
    return [(event["server"], event["kind"]) for event in events if event["kind"].endswith("_stop")]


def utc(line):
    return line.split(" ")[1].replace("/", "-") + "T" + line.split(" ")[2] + "Z"


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        pytest.param(lines(*start(), NOISE), [], id="a first start says nothing of the past"),
        pytest.param(lines(*start(), *STOP, *start()), [("n1", "clean_stop")], id="orderly"),
        pytest.param(lines(*start(), NOISE, *start()), [("n1", "unclean_stop")], id="killed"),
        pytest.param(lines(NOISE, *start()), [("n1", "unclean_stop")], id="rotated before it was killed"),
        pytest.param(lines(*start(), STOP[0], *start()), [("n1", "unclean_stop")], id="killed while it stops"),
        pytest.param(lines(*start(), *STOP[:2], *start()), [("n1", "clean_stop")], id="killed with its stores closed"),
        pytest.param(
            lines(*start(), "[INF] Entering lame duck mode, stop accepting new clients", *start()),
            [("n1", "unclean_stop")],
            id="killed in lame duck",
        ),
        pytest.param(lines(*start("n1"), *start("n2")), [], id="two servers' logs in a row"),
        pytest.param(lines(*start(), at=LATER) + lines(*start()), [], id="joined in the wrong order"),
        pytest.param(lines(start()[0], NO_QUORUM, start()[0], NO_QUORUM), [], id="filtered with grep"),
        pytest.param(
            lines(*start()) + lines(*start()[:-1], FATAL, at=LATER, pid=8), [], id="its port is taken"
        ),
        pytest.param(
            "\n".join(lines(*start())).encode() + b"\n[7] 2026/01/05 10:00:09.000100 [INF] 10.0" + bytes(9000)
            + "\n".join(lines(*start(), at=LATER, pid=8)).encode(),
            [("n1", "unclean_stop")],
            id="a power cut leaves half a line and zeros",
        ),
    ],
)  # fmt: skip
def test_how_it_stopped(content, expected):
    assert stops(content) == expected


def test_no_stop_is_unclean_for_lack_of_the_lines_between_two_files():
    files = write_log("nats.log.1", lines(*start(), NOISE)), write_log("nats.log", lines(*start(), at=LATER))
    assert [event["kind"] for event in events_in(read_logs(*files))] == ["start", "start"]


@pytest.mark.parametrize(
    ("form", "has_zone"),
    [
        pytest.param(lambda line: f"[pod/nats-0/nats] {line}", False, id="kubectl --prefix"),
        pytest.param(lambda line: f"{utc(line)} {line}", True, id="--timestamps"),
        pytest.param(lambda line: f"{utc(line)} stderr F {line}", True, id="a container's file"),
        pytest.param(lambda line: f"nats-1  | {line}", False, id="compose"),
        pytest.param(lambda line: f"Jan 05 10:00:00 host nats-server[7]: {line}", False, id="journald"),
        pytest.param(lambda line: f"2026-02-01T08:07:11.1234567Z {line}", False, id="printed later by CI"),
        pytest.param(lambda line: line.replace("[INF]", "[\x1b[32mINF\x1b[0m]") + "\r", False, id="colours and CRLF"),
        pytest.param(lambda line: line.replace("[WRN]", "[\x1b[0;93mWRN\x1b[0m]"), False, id="a coloured warning"),
        pytest.param(lambda line: f"> {line}".replace("P > J", "P \\u003e J"), False, id="quoted and escaped"),
        pytest.param(lambda line: json.dumps({"log": line + "\n", "time": utc(line)}), True, id="Docker's JSON"),
    ],
)
def test_a_prefix_changes_nothing_and_may_give_the_zone(form, has_zone):
    plain, path = read_logs(write_log("plain.log", STORY)), write_log("other.txt", map(form, STORY))
    assert [event["kind"] for event in events_in(plain)] == [
        "start",
        "unclean_stop",
        "start",
        "orphan_cleanup",
        "clean_stop",
    ]
    assert share_of_log(path) == 1
    assert read_logs(path) == plain
    assert (read_logs(path, zone=None) == plain) == has_zone


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("name", ["nats.log", "nats.log.2.gz"])
def test_it_reads_the_same_however_it_was_saved(encoding, name):
    saved = write_log(name, "\r\n".join(STORY).encode(encoding))
    assert read_logs(saved) == read_logs(write_log("plain.log", STORY))


@pytest.mark.parametrize("chunk", [150, 333, 1000])
def test_where_the_chunks_end_changes_nothing(chunk, monkeypatch):
    path = write_log("n1.log", lines(*start(), *[NOISE] * 40, "[TRC] " + "x" * 3000, *start(), ORPHAN, *STOP))
    whole = read_logs(path)
    monkeypatch.setattr(reading, "CHUNK", chunk)
    assert read_logs(path) == whole


def test_servers_in_one_file_are_told_apart():
    one, other = lines(*start("n1"), *STOP, *start("n1")), lines(*start("n2"), *[NOISE] * 3, *start("n2"))
    mixed = [f"nats-{n}  | {line}" for pair in zip(one, other, strict=True) for n, line in enumerate(pair)]
    assert sorted(stops(mixed)) == [("n1", "clean_stop"), ("n2", "unclean_stop")]


def test_lines_without_a_start_go_by_their_neighbours_prefix_or_file():
    files = [
        write_log("a/nats.log.1.gz", lines(*start("n1"))),
        write_log("a/nats.log", lines(ORPHAN, at=LATER)),
        write_log("b/nats.log", lines(ORPHAN)),
        write_log("n3.log", lines(ORPHAN)),
        write_log("issue.txt", lines(ORPHAN)),
        write_log("pods.txt", [f"[pod/n4/nats] {line}" for line in lines(ORPHAN)]),
    ]
    found = [(each.cluster, each.details["server"], each.details["events"]) for each in read_logs(*files)]
    assert found == [
        ("lab", "n1", 2),
        ("lab", "b", 1),
        ("lab", "n3", 1),
        ("lab", "the server of issue", 1),
        ("lab", "n4", 1),
    ]


@pytest.mark.parametrize(
    ("known", "likely", "expected"),
    [
        pytest.param([], [], "lab", id="its own name"),
        pytest.param([], ["prod"], "prod", id="the only configured one, before any capture"),
        pytest.param([("prod", "n1", "NOTHER")], ["prod", "test"], "prod", id="a configured one with that server"),
        pytest.param([("lab", "n1", "NOTHER"), ("lab~2", "n1", "NID")], [], "lab~2", id="the one with that process"),
        pytest.param([("prod", "n9", "NOTHER")], ["prod"], "lab", id="a stranger to the configured one"),
    ],
)
def test_which_cluster_it_joins(known, likely, expected):
    path = write_log("n1.log", lines(*start(), "[INF]   ID:       NID"))
    (capture,) = read_logs(path, known=[KnownServer(*each, None) for each in known], likely=likely)
    assert capture.cluster == expected


def test_a_start_that_a_capture_shows_settles_the_zone_and_corrects_a_wrong_one():
    files = write_log("n1.log", STORY), write_log("n2.log", lines(ORPHAN))
    in_india = read_logs(*files, zone=ZoneInfo("Asia/Kolkata"))
    assert events_in(in_india)[0]["at"] == "2026-01-05T04:30:00.000100+00:00"
    known = [KnownServer("lab", "n1", None, BEGINNING - timedelta(hours=5, minutes=30, seconds=0.2))]
    assert read_logs(*files, known=known, zone=None) == in_india
    assert "+5.5 h from UTC" in read_logs(files[0], known=known)[0].rejects[0].reason
    assert "--timezone" in read_logs(files[0], zone=None)[0].rejects[0].reason


def test_a_log_without_times_needs_no_zone():
    (capture,) = read_logs(write_log("n1.log", [f"[7] {ORPHAN}"]), zone=None)
    assert capture.captured_at is None
    assert [event["stream"] for event in events_in([capture])] == ["JOBS"]


def test_repeats_make_one_event_for_each_quarter_of_an_hour():
    events = events_in(read_logs(write_log("n1.log", lines(*[NO_QUORUM] * 100, step_s=10))))
    assert [(each["at"][11:19], each["last_at"][11:19]) for each in events] == [
        ("10:00:00", "10:14:50"),
        ("10:15:00", "10:16:30"),
    ]


def test_a_payload_that_quotes_a_log_is_no_event():
    quoted = [f'[TRC] 10.0.0.9:5 - cid:8 - <<- MSG_PAYLOAD: ["{line}"]' for line in lines(*start("secret"), ORPHAN)]
    assert events_in(read_logs(write_log("n1.log", lines(*quoted)))) == []


def test_other_programs_logs_are_none():
    assert share_of_log(write_log("app.log", ["2026/01/05 10:00:00 [INF] Listening", "[ERR] No such user"])) == 0


def test_what_cannot_be_read_whole_is_refused_with_its_cause(monkeypatch):
    cut = write_log("cut.log", gzip.compress("\n".join(lines(*[NOISE] * 999)).encode())[:-99])
    assert "cut off" in read_logs(cut)[0].rejects[0].reason
    monkeypatch.setattr(processes, "MOST_EVENTS", 5)
    assert "split it" in read_logs(write_log("n1.log", lines(*[ORPHAN] * 9)))[0].rejects[0].reason


@pytest.mark.servers
def test_a_real_trace_log_gives_its_stops_and_nothing_secret(tmp_path):
    log = tmp_path / "n1.log"
    with NatsCluster(tmp_path / "servers", 1, config=f'debug: true, trace: true, log_file: "{log}"') as cluster:
        cluster.create_stream("JOBS")
        cluster.run(lambda connection: connection.jetstream().publish("jobs.private", b"hunter2"))
        for end in (cluster.stop, cluster.kill):
            end("n1")
            cluster.start("n1")
        run_command("collect", *cluster.monitoring_urls, "--cluster", "prod")
    assert "hunter2" in log.read_text()
    assert "A log of n1 in prod" in run_command("import", log).out  # the capture gives the cluster and the zone

    (folder,) = Path("lake/raw").glob("log-*")
    kept = gzip.decompress((folder / "events.jsonl.gz").read_bytes()).decode()
    kinds = [json.loads(line)["kind"] for line in kept.splitlines()]
    assert [kind for kind in kinds if kind.endswith("stop")] == ["clean_stop", "unclean_stop"]
    assert kinds.count("restored") == 2
    assert not re.search(
        r"hunter2|private|127\.0|" + re.escape(str(tmp_path)), kept + (folder / "manifest.json").read_text()
    )
