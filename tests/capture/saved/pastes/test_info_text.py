"""`nats stream info` as bug reports quote it. The sample was printed by NATS CLI 0.0.35, with its old labels."""

import re
import textwrap
from pathlib import Path

import pytest

from acklake.text.quantities import parse_count, parse_duration, parse_size
from tests.capture.evidence import everything_stored, last_sequences, read, records_of, streams_of
from tests.support.processes import ROOT

SAMPLE = (ROOT / "tests" / "data" / "stream-info-natscli-0.0.35.txt").read_text()


def paste(leader, last_seq="1,234"):
    return re.sub(r"Leader: \w+", f"Leader: {leader}", SAMPLE).replace("LastSeq: 1,234", f"LastSeq: {last_seq}")


def trimmed(text):
    return text[text.index("Cluster Information") :]


def read_text(text):
    Path("report.txt").write_text(text)
    return read("report.txt")


def test_old_labels():
    (found,) = read_text(paste("n1"))
    assert (found.cluster, found.captured_at) == ("lab", None)
    orders = streams_of(records_of(found)["n1"])["ORDERS"]
    state, config = orders.state, orders.config
    assert (state.messages, state.first_seq, state.last_seq, state.num_deleted, state.bytes) == (1233, 1, 1234, 1, None)
    assert (config.retention, config.storage, config.num_replicas) == ("workqueue", "file", 3)
    assert (config.max_msgs, config.max_age) == (-1, 7200 * 10**9)
    assert state.last_ts.isoformat() == re.search(r"LastSeq: .* @ (\S+) UTC", SAMPLE)[1] + "+00:00"


@pytest.mark.parametrize(
    "edit",
    [
        pytest.param(
            lambda text: f"Name: Kim\nMessages: see below\n\n$ nats s info ORDERS\n{text}\nLeader: me", id="prose"
        ),
        pytest.param(lambda text: textwrap.indent(text, "> "), id="quoted"),
        pytest.param(lambda text: re.sub(r"(?m)^ +", "", text).replace("\n\n", "\n"), id="indentation lost"),
        pytest.param(lambda text: text.replace(" ", "\xa0"), id="no-break spaces"),
        pytest.param(lambda text: text.replace("State:", "\x1b[1mState\x1b[0m:"), id="coloured"),
        pytest.param(lambda text: text.replace("1,23", "1.23"), id="dots"),
        pytest.param(lambda text: text.replace("1,23", "123"), id="no separators"),
        pytest.param(lambda text: text.replace("1,233", "1,233   <-- too few"), id="a remark"),
        pytest.param(lambda text: text.replace("Limits:", "Metadata:\nLeader: Kim\nLimits:"), id="metadata"),
        pytest.param(lambda text: re.sub(r" +Storage: File\n", "", text).replace("Work", "File - Work"), id="oldest"),
        pytest.param(lambda text: text.replace("tSeq", "t Sequence"), id="new labels"),
    ],
)
def test_the_same_report_however_it_was_pasted(edit):
    assert [found.files for found in read_text(edit(SAMPLE))] == [found.files for found in read_text(SAMPLE)]


def test_pastes_in_several_files_are_one_capture_and_trimmed_ones_join_their_stream():
    Path("a.txt").write_text(paste("n1", "3") + trimmed(paste("n2", "3")))
    Path("b.txt").write_text(trimmed(paste("n3", "6")) + trimmed(paste("n3", "7")))
    (found,) = read("a.txt", "b.txt")
    assert last_sequences(found, "ORDERS") == {"n1": 3, "n2": 3, "n3": 7}
    assert len({streams_of(record)["ORDERS"].created for record in records_of(found).values()}) == 1


def test_an_untitled_paste_among_two_streams_joins_neither():
    (found,) = read_text(paste("n1") + paste("n1").replace("ORDERS", "EVENTS") + trimmed(paste("n2")))
    assert list(streams_of(records_of(found)["n2"])) == ["unknown"]


def test_a_paste_that_ends_before_the_deleted_row_does_not_claim_zero():
    (found,) = read_text(paste("n1").partition("Deleted Messages")[0])
    assert "first_seq" in everything_stored(found)
    assert "num_deleted" not in everything_stored(found)


def test_old_pastes_from_two_zones_are_of_one_stream_and_local_times_are_not_compared_with_utc():
    elsewhere = re.sub(r"(created \S+) \d\d", r"\1 23", paste("n2"))
    (found,) = read_text(paste("n1") + elsewhere + paste("n3").replace(" UTC", ""))
    n1, n2, n3 = (streams_of(record)["ORDERS"] for record in records_of(found).values())
    assert n1.created == n2.created == n3.created
    assert n1.state.last_ts == n2.state.last_ts != n3.state.last_ts is None


def test_a_paste_without_a_leader_is_not_given_to_a_server():
    found, unreadable = read_text(paste("n1") + paste(""))
    assert list(records_of(found)) == ["n1"]
    assert "names no leader" in unreadable.rejects[0].reason


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (SAMPLE.partition("State:")[0], "ends before"),
        (SAMPLE.partition("LastSeq")[0] + "LastSeq: 1", "ends before"),
        (SAMPLE.replace("1,233", "1.2k"), "Messages is not a whole number"),
    ],
    ids=["no state", "cut inside a number", "rounded by hand"],
)
def test_an_incomplete_paste_is_rejected(text, cause):
    (found,) = read_text(text)
    assert (found.kind, found.rejects[0].line) == ("unreadable", 1)
    assert cause in found.rejects[0].reason


def test_quantities():
    assert [parse_count(text) for text in ("1,234,567", "1 234", "12", "1,23", "-1")] == [1234567, 1234, 12, None, None]
    assert [parse_size(text) for text in ("1.5 GiB", "12 kB", "0 B", "many")] == [3 * 2**29, 12000, 0, None]
    assert [parse_duration(text) for text in ("1d0h0m1s", "0.25s", "5ms", "5")] == [86401e9, 0.25e9, 5e6, None]
