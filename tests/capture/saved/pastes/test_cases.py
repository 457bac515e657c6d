"""Evidence as public bug reports quote it, and as tools and people wrap it."""

import shutil
from pathlib import Path

import pytest

from tests.capture.evidence import read
from tests.capture.saved.pastes.support import told
from tests.support.command import run_command

AHEAD, FELL, STALLED = "consumer_ahead_of_stream", "sequence_regression", "replica_stalled"
CASES = {
    "before-and-after-dated-json": ([(FELL, "critical", "n1")], "200 to 0"),
    "before-and-after-reset": ([(AHEAD, "warning", "unnamed"), (FELL, "warning", "unnamed")], "100,000 to 0"),
    "consumer-info-ahead-of-stream": (
        [(AHEAD, "warning", "n1")],
        "worker is at sequence 950,000 while ORDERS ends at 221,508",
    ),
    "innocent-jsz-cut-to-account-details": ([], None),
    "innocent-prometheus-pending": ([], "sequences or its count of messages were not given"),
    "innocent-stream-detail-per-server": ([], None),
    "negative-deleted-count": (
        [("impossible_state", "warning", "n1"), ("unexplained_removal", "warning", "n1")],
        "-3,602 deleted",
    ),
    "replica-offline": ([(STALLED, "warning", "n3")], "n3 is offline and 2,000 operations behind, which leaves 2 of 3"),
    "replica-offline-name-unknown": (
        [(STALLED, "warning", "peer-AAAAAAAA")],
        "is offline and has not been seen, which leaves 2 of 3",
    ),
    "server-report-one-empty": ([], "no stream on n3, while n1 holds 500"),
    "server-says-lost": ([("unexplained_removal", "critical", "n1")], "has itself recorded lost data in EVENTS"),
    "source-frozen-lag-zero": ([("source_gap", "warning")], "has stayed at sequence 5,000"),
    "streaming-one-channel": ([("impossible_state", "warning", "unnamed")], "50,000 messages"),
    "trace-of-server-report": ([], "taken without streams=true"),
}


def test_every_case_is_listed(pastes):
    assert {folder.name for folder in (pastes / "cases").iterdir()} == CASES.keys()


@pytest.mark.parametrize("case", CASES)
def test_a_case(pastes, case):
    faults, words = CASES[case]
    found = told(pastes / "cases" / case / "input")
    assert found.faults == faults
    assert words in found.text if words else found.is_ok


def test_a_negative_count_in_a_table_alone(pastes):
    found = told(pastes / "cases" / "negative-deleted-count" / "input" / "report.txt")
    assert found.faults == [("impossible_state", "warning", "unnamed")]


@pytest.mark.parametrize(
    "forms",
    [
        ("compose.log", "gha.log", "kubectl-prefix.log", "bold.md"),
        ("n1.jsz.quote", "n1.jsz.gha", "n1.jsz.jqC", "n1.jsz.nbsp", "n1.jsz.browser.html"),
    ],
)
def test_each_form_is_the_same_evidence(pastes, forms):
    (first,), *others = (read(pastes / "forms" / form) for form in forms)
    assert (first.kind, first.rejects) == ("snapshot", ())
    assert all(other == [first] for other in others)


@pytest.mark.parametrize(
    ("file", "reason"),
    [
        ("forms/sidebyside.txt", "side by side"),
        ("forms/two-redacted.txt", "all redacted to one name"),
        ("cli/stream-ls.txt", "seems to be nats stream ls, which has no sequences; give the output of nats server"),
    ],
)
def test_what_is_not_read_is_said(pastes, file, reason):
    found = told(pastes / file)
    assert (found.faults, reason in found.text) == ([], True)


def test_check_lists_an_unknown_file_in_a_folder_and_keeps_its_verdict(pastes):
    shutil.copytree(pastes / "cases" / "before-and-after-reset" / "input", "case")
    Path("case/screen.png").write_bytes(b"\x89PNG\r\n\x1a\n\0\0\xff")
    Path("case/latest").symlink_to("nowhere")
    with Path("case/paste.txt").open("a") as file:
        file.write('{"order": 7}\n')
    outcome = run_command("check", "case", code=1)
    assert "100,000 to 0" in " ".join(outcome.out.split())
    said = " ".join(outcome.err.split())
    assert "Passed over screen.png: it is a picture" in said
    assert "Passed over latest: it is a pipe, a device or a broken link" in said
    assert "this JSON has no figures" in said
