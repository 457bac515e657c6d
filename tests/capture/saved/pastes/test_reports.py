"""The NATS CLI's tables, as it printed them of one cluster, and with faults written into them."""

import re
import textwrap

import pytest

from tests.capture.evidence import read, records_of, streams_of
from tests.capture.saved.pastes.support import told, told_of


def orders(path, server):
    (found,) = read(path)
    return streams_of(records_of(found)[server])["ORDERS"]


def on_n1(text, old, new):
    return "\n".join(line.replace(old, new) if re.search(r"APP\W+n1", line) else line for line in text.split("\n"))


def test_a_healthy_cluster_has_no_fault_and_only_a_check_of_every_replica_is_ok(pastes):
    found = {path.name: told(path) for path in (pastes / "cli").iterdir() if not path.name.startswith("down-")}
    assert [name for name, each in found.items() if each.faults] == []
    assert {name for name, each in found.items() if each.is_ok} == {"stream-check.txt", "stream-check.csv"}
    assert all("nats server request jsz --all" in each.text for each in found.values() if not each.is_ok)


@pytest.mark.parametrize("file", ["stream-check.txt", "stream-check.csv"])
def test_the_figures_of_a_stream_check(pastes, file):
    state = orders(pastes / "cli" / file, "n2").state
    assert (state.messages, state.bytes, state.num_deleted, state.first_seq, state.last_seq) == (
        1233,
        88776,
        1,
        1,
        1234,
    )


@pytest.mark.parametrize("file", ["stream-report.txt", "stream-report-raw.txt"])
def test_the_figures_of_a_stream_report(pastes, file):
    stream = orders(pastes / "cli" / file, "n3")
    assert (stream.state.messages, stream.state.num_deleted, stream.state.last_seq) == (1233, 1, None)
    assert [peer.name for peer in stream.cluster.replicas] == ["n1", "n2"]


@pytest.mark.parametrize("kind", ["check.txt", "check.csv", "info.txt", "info.json", "report.txt"])
def test_the_figures_of_a_consumer(pastes, kind):
    (billing,) = orders(pastes / "cli" / f"consumer-{kind}", "n1").consumer_detail
    assert (billing.name, billing.ack_floor.stream_seq, billing.num_pending) == ("billing", 8, 1226)
    assert (billing.delivered.stream_seq, billing.delivered.consumer_seq) == (
        (None, None) if "report" in kind else (8, 7)
    )


@pytest.mark.parametrize(
    "edit",
    [
        pytest.param(lambda text: re.sub("[╭╮├┤┬┼┴╰╯]", "+", text).replace("─", "-").replace("│", "|"), id="ASCII"),
        pytest.param(lambda text: text.encode().decode("cp437"), id="a Windows console"),
        pytest.param(lambda text: textwrap.indent(text, "box-1  | "), id="Compose"),
        pytest.param(lambda text: text.replace("\n", "\n\n"), id="blank lines"),
        pytest.param(
            lambda text: text.replace("Stream Replica", "STREAM REPLICA").replace("Account ID", "ACC_ID"), id="0.1"
        ),
        pytest.param(lambda text: text.replace("│ ORDERS", "...\n│ ORDERS"), id="rows left out"),
        pytest.param(lambda text: re.sub(r"(?m)^│ *| *│$", "", text).replace("│", "\t"), id="tabs"),
        pytest.param(lambda text: text.replace(" 1233 ", " 1233 (+0.01%) "), id="--unsynced"),
    ],
)
def test_the_same_table_however_it_was_pasted(pastes, tmp_path, edit):
    clean, edited = pastes / "cli" / "stream-check.txt", tmp_path / "edited.txt"
    edited.write_text(edit(clean.read_text()))
    assert read(edited) == read(clean)


def test_the_columns_of_the_checks_forerunner():
    rows = [
        f"S    S-R2F-aaaaaaaa  APP  APP  {node}  {held}  10  1  0  0  1  {held}  | UNSYNCED | leader: n1 | peers: "
        f"{peer}(current=true ,offline=false)"
        for node, held, peer in (("n1*", 9000, "n2"), ("n2", 40, "n1"))
    ]
    header = (
        "STREAM REPLICA  RAFT  ACCOUNT  ACC_ID  NODE  MESSAGES  BYTES  SUBJECTS  DELETED  CONSUMERS  SEQUENCES  STATUS"
    )
    assert told_of("\n".join([header, "-" * 80, *rows])).faults == [("replica_stalled", "warning", "n2")]


@pytest.mark.parametrize(
    ("file", "old", "new", "faults", "words"),
    [
        ("stream-check.csv", "1233,88776,1,1,1,1,1234", "1231,88632,1,1,1,1,1232", [], "while messages flow"),
        ("stream-check.csv", "1233,88776,1,1,1,1,1234", "0,0,0,0,1,0,0", ["replica_stalled"], "n1 is at sequence 0"),
        ("stream-check.csv", "1233,88776,1,1,1,1,", "1200,86400,1,34,1,1,", ["replica_divergence"], "1,200"),
        ("stream-check.csv", "1233,", "1.2k,", [], "messages is not a whole number"),
        ("stream-check.txt", "│ 88776 ", "", [], "does not have the columns"),
        ("stream-check.csv", "APP,n1,", "APP,n2,", [], "has the names of an earlier one"),
        ("consumer-check.csv", "[1, 1234]", "[1, 3]", ["replica_stalled"], "n1 is at sequence 3"),
        ("consumer-check.csv", "% | 7", "% | 7000", ["consumer_replica_drift"], "billing"),
    ],
)
def test_one_replicas_row_differs(pastes, file, old, new, faults, words):
    found = told_of(on_n1((pastes / "cli" / file).read_text(), old, new))
    assert [rule for rule, *_ in found.faults] == faults
    assert words in found.text


def test_a_consumer_beyond_the_end_in_a_check_and_in_a_report(pastes):
    check, report, info = (
        (pastes / "cli" / name).read_text() for name in ("consumer-check.txt", "consumer-report.txt", "stream-info.txt")
    )
    ahead = ("consumer_ahead_of_stream", "warning")
    assert told_of(check.replace("[1, 1234]", "[1, 3]")).faults == [(*ahead, "n1", "n2", "n3")]
    assert told_of(info + report.replace("│ 8 ", "│ 8,000 ")).faults == [(*ahead, "n3")]


def test_a_stopped_server_is_named(pastes):
    stalled = ("replica_stalled", "warning", "n2")
    assert told(pastes / "cli" / "down-stream-check.txt").faults == [stalled]
    assert told(pastes / "cli" / "down-stream-report.txt").faults == [("no_leader", "warning"), stalled]
    assert "calls n2 offline" in told(pastes / "cli" / "down-server-report.txt").text


def test_streams_that_were_redacted_to_one_name_are_no_before_and_after(pastes):
    text = (pastes / "cli" / "stream-report.txt").read_text().replace("COPY", "xx").replace("ORDERS", "xx")
    found = told_of(text.replace("1,233", "9,999", 1).replace("n2*", "n3*"))
    assert (found.faults, "went from" in found.text) == ([], False)


def test_a_link_that_fails(pastes):
    text = re.sub(r"(73ms +│ 0 +│) ", r"\1 stream not found", (pastes / "cli" / "stream-report.txt").read_text())
    assert told_of(text).faults == [("source_gap", "warning")]
