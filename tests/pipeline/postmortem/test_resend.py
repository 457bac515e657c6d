"""The lines of a ledger that an incident took. Twenty messages are written a second, and a cut takes 101 to 210."""

import csv
import io
import json
from datetime import timedelta
from pathlib import Path

import pytest

from tests.support.command import run_command, sql
from tests.support.explaining import write_lake
from tests.support.flight import Flight
from tests.support.ledgers import acks, json_lines, write
from tests.support.stories import at, held, position, story

CUT = "write 5; sync; write 5.5; cut; wait 3; start; wait 2; elect n1"
LOST = list(range(101, 211))


def ledger_of(flight, ahead=timedelta()):
    return [
        {"stream": "S", "seq": seq, "time": (at(stamp + 0.002) + ahead).isoformat(), "msg_id": f"m{number}"}
        for number, (seq, stamp) in enumerate(flight.given, 1)
    ]


@pytest.fixture(scope="module")
def covered(tmp_path_factory):
    flight = Flight("prod", f"{CUT}; wait 2; write 9")
    return flight, write_lake(flight.captures, tmp_path_factory.mktemp("covered") / "lake")


def incidents(lake, rule="sequence_regression"):
    return [row["incident_id"] for row in sql(lake, f"FROM incidents WHERE rule = '{rule}' ORDER BY opened_at")]


def resend(lake, *ledgers, incident=None):
    files = [write(content, f"acks{number}") for number, content in enumerate(ledgers)]
    return run_command("resend", incident or incidents(lake)[0], *files, "--lake", lake, "--format", "json").json


def numbers(lines, fate="lost"):
    return [int(json.loads(line["text"])["msg_id"][1:]) for line in lines if line["fate"] == fate]


@pytest.mark.parametrize("ahead_s", [0, 45, -45])
def test_it_has_what_followed_the_last_look_and_none_of_the_new_messages(covered, ahead_s):
    flight, lake = covered
    lines = resend(lake, ledger_of(flight, timedelta(seconds=ahead_s)))
    assert (numbers(lines), len(lines)) == (LOST, len(LOST))


def test_local_times_without_a_zone_do_no_harm(covered):
    flight, lake = covered
    local = [row | {"time": row["time"].removesuffix("+00:00")} for row in ledger_of(flight, timedelta(hours=9))]
    assert numbers(resend(lake, local)) == LOST


def test_a_ledger_that_ends_at_the_cut_is_parted_by_the_clock(covered):
    flight, lake = covered
    assert numbers(resend(lake, ledger_of(flight)[:210])) == LOST
    assert resend(lake, ledger_of(flight)[210:]) == []


@pytest.mark.parametrize(
    "split", [lambda rows: (rows[::3], rows[1::3], rows[2::3]), lambda rows: (rows[:150], rows[120:])]
)
def test_several_publishers_or_overlapping_files_give_each_line_once(covered, split):
    flight, lake = covered
    lines = resend(lake, *split(ledger_of(flight)))
    assert numbers(lines) == LOST
    assert set(numbers(lines, "maybe-lost")) <= {100}  # the last that was kept, whose time starts the window


def test_what_was_sent_again_is_left_out_and_a_retry_is_no_cut(covered):
    flight, lake = covered
    rows = ledger_of(flight)
    for row, number in zip(rows[220:], (150, 151), strict=False):
        row["msg_id"] = f"m{number}"
    retries = [rows[place] | {"time": at(1013).isoformat(), "duplicate": True} for place in (50, 51)]
    assert numbers(resend(lake, rows + retries)) == [number for number in LOST if number not in (150, 151)]


def test_two_cuts_each_have_their_own_lines():
    flight = Flight(
        "prod",
        f"{CUT}; wait 2; write 3; sync; wait 100; write 5.5; cut; wait 3; start; wait 2; elect n1; wait 2; write 9",
    )
    first, second = incidents(write_lake(flight.captures))
    assert numbers(resend("lake", ledger_of(flight), incident=first)) == LOST
    assert numbers(resend("lake", ledger_of(flight), incident=second)) == list(range(271, 381))


def test_a_restart_in_doubt_is_settled_by_the_ledger():
    flight = Flight("prod", f"{CUT}; burst 500")
    (doubt,) = incidents(write_lake(flight.captures), "unverified_restart")
    assert numbers(resend("lake", ledger_of(flight), incident=doubt)) == LOST
    lines = resend("lake", ledger_of(flight)[:210], incident=doubt)
    assert (numbers(lines), set(numbers(lines, "maybe-lost")) >= set(LOST)) == ([], True)


def test_lines_are_printed_as_they_were_written_and_marked():
    worker = {"consumers": [position(650)]}
    write_lake(story("prod", held(1, 800, **worker), held(1, 600, restarted=True), held(1, 600)))
    rows = [row | {"body": f'order, "{row["seq"]}"'} for row in acks(599, 810, 1400, "m")]
    rows += acks(1, 5, 1400, "m", stream="OTHER") + acks(700, 701, 1400, "x", account="ELSE")
    text = io.StringIO()
    table = csv.DictWriter(text, [*rows[0], "account"], restval="APP", lineterminator="\n")
    table.writeheader()
    table.writerows(rows)

    printed = run_command("resend", incidents("lake")[0], write(text.getvalue()))

    marked = [line.split("\t") for line in printed.out.splitlines() if line.startswith("lost")]
    assert [line for _, _, line in marked] == text.getvalue().splitlines()[3:213]
    assert [consumed for _, consumed, _ in marked] == ["passed"] * 50 + ["perhaps"] * 160
    assert "210 are lost" in printed.err
    assert "Passed over: 7 acks of other streams or accounts." in printed.err
    assert "order" not in printed.err + "".join(map(str, Path("lake/state").rglob("*")))


def test_what_cannot_be_answered_is_refused(covered):
    flight, lake = covered
    (loss,), (risk,) = incidents(lake), incidents(lake, "fsync_exposure")
    for incident, content, said in (
        (risk, ledger_of(flight), "no loss of messages"),
        (loss, acks(1, 5, 1000, stream="OTHER"), "No line there is an ack of S"),
        (loss, "hello\n", "is no ledger"),
    ):
        assert said in run_command("resend", incident, write(content), "--lake", lake, code=3).err
    assert "No such file" in run_command("resend", loss, "nothing", "--lake", lake, code=3).err
    torn = write(json_lines(ledger_of(flight)) + '{"stream": "S", "se')
    assert "its JSON is cut off" in run_command("resend", loss, torn, "--lake", lake).err


@pytest.mark.parametrize("ahead_s", [45, -45])
@pytest.mark.parametrize("rotated_at", [150, 210, 250])
def test_a_rotated_ledger_has_one_clock(covered, ahead_s, rotated_at):
    flight, lake = covered
    rows = ledger_of(flight, timedelta(seconds=ahead_s))
    assert numbers(resend(lake, rows[rotated_at:], rows[:rotated_at])) == LOST


def test_times_in_whole_minutes_show_no_pause_and_the_ids_still_tell(covered):
    flight, lake = covered
    assert numbers(resend(lake, [row | {"time": row["time"][:16] + ":00Z"} for row in ledger_of(flight)])) == LOST


def test_without_ids_a_late_retry_takes_nothing_more(covered):
    flight, lake = covered
    rows = [row | {"msg_id": None} for row in ledger_of(flight)]
    lines = resend(lake, [*rows, rows[49] | {"time": at(1020).isoformat()}])
    assert [line["seq"] for line in lines] == LOST


def test_with_no_zone_and_no_fall_the_lines_are_in_doubt_and_not_dropped(covered):
    flight, lake = covered
    local = [row | {"time": row["time"][:-6]} for row in ledger_of(flight, timedelta(hours=2))[:210]]
    lines = resend(lake, local)
    assert (numbers(lines), set(numbers(lines, "maybe-lost")) >= set(LOST)) == ([], True)


def test_a_resend_that_the_server_took_for_a_duplicate_stored_nothing(covered):
    flight, lake = covered
    rows = ledger_of(flight)
    assert numbers(resend(lake, [*rows, rows[149] | {"time": at(1030).isoformat(), "duplicate": True}])) == LOST


def test_namesakes_in_two_accounts_show_no_fall():
    (doubt,) = incidents(write_lake(Flight("prod", f"{CUT}; burst 500").captures), "unverified_restart")
    rows = acks(5001, 5004, 1000, "m", account="OTHER") + acks(1, 14, 1009, "m", account="APP")
    assert not [line for line in resend("lake", rows, incident=doubt) if line["fate"] == "lost"]
