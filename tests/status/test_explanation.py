"""What `acklake explain` says must be true when it is quoted."""

import html
from dataclasses import replace

import pytest

from acklake.report.seconds_chart import seconds_chart
from acklake.report.templating import environment
from acklake.status.explanation.description import Description
from acklake.status.explanation.evidence import read_explanation
from tests.support.explaining import explained, incident_of, reader_of, screen
from tests.support.stories import SILENT, at, held, position, story

# Round n is taken at second 1000 + 300 n: at 00:21:40, 00:26:40 and so on. A restart comes a second before it.
WHOLE, COVERED = held(1, 800), held(1, 2000, restarted=True)
OF_A_LEDGER = {"rule": "acked_loss", "cluster": "lab", "account": "APP", "servers": [], "is_loss": True}
OF_A_LEDGER |= {"from_seq": 900, "to_seq": 999, "messages": 100, "is_lower_bound": True}
OF_A_LEDGER |= {"last_good_at": at(1590), "window_from": at(1590), "window_to": at(1599.2), "opened_at": at(1599.2)}


def lines(explanation):
    return [" ".join(line.split()) for line in screen(explanation)]


def of_a_ledger(*rounds, fields=None, **rows):
    return read_explanation(reader_of(story("lab", *rounds), **rows), incident_of(OF_A_LEDGER | (fields or {})))


def event(kind, second, **more):
    return {"capture_id": "c", "cluster": "lab", "kind": kind, "at": at(second), "source": "log", **more}


@pytest.fixture(scope="module")
def rolled_back():
    consumers = [position(800, name="done"), position(600, name="inside"), position(100, name="behind")]
    rounds = (held(1, 800, consumers=consumers), held(1, 500, restarted=True), held(1, 600))
    return explained(reader_of(story("lab", *rounds)), "sequence_regression")


@pytest.mark.parametrize(
    ("rounds", "said"),
    [
        ((WHOLE, COVERED), "00:26:39 n1 restarted; n2 restarted; n3 restarted"),
        ((WHOLE, (COVERED, COVERED, SILENT), (WHOLE, WHOLE, COVERED)), "00:31:39 n3 restarted"),
        ((WHOLE,), "The last capture is of 00:21:40, so it would not show a later restart."),
        ((WHOLE, WHOLE), "The captures from 00:21:40 to 00:26:40 show no restart, upgrade or change of leader."),
    ],
)
def test_a_ledgers_loss_is_shown_with_the_restarts_that_only_a_later_capture_tells(rounds, said):
    assert said in Description(of_a_ledger(*rounds)).timeline


def test_a_start_shows_with_no_earlier_capture_and_no_capture_shows_nothing():
    first = read_explanation(reader_of(story("lab", COVERED, step_s=600)), incident_of(OF_A_LEDGER))
    assert Description(first).timeline == ["00:26:39 n1 started; n2 started; n3 started"]
    (unseen,) = Description(of_a_ledger(WHOLE, fields={"cluster": None})).timeline
    assert unseen.startswith("No capture tells when the servers started")


def test_the_timeline_has_each_event_of_the_servers_and_of_this_stream_once():
    events = [
        event("purge_requested", 1500, account="APP", stream="S", user="deploy"),
        event("delete_requested", 1501, account="APP", stream="OTHER"),
        event("delete_requested", 1502, account="OTHER", stream="S"),
        *2 * [event("unclean_stop", 1595, server="n1")],
        event("start", 1600, server="n1"),
        event("some_new_kind", 1601, server="n2"),
        event("clean_stop", 9000, server="n3"),
    ]
    assert Description(of_a_ledger(WHOLE, COVERED, server_events=events)).timeline == [
        "00:25:00 the user deploy asked to purge the stream",
        "00:26:35 n1 stopped uncleanly",
        "00:26:39 n1 restarted; n2 restarted; n3 restarted",
        "00:26:41 n2 logged: some new kind",
    ]


def test_a_long_timeline_keeps_what_is_nearest_and_counts_the_rest():
    events = [event("quorum_lost", 1100 + 20 * step, server="n1") for step in range(20)]
    *_, restarts, rest = Description(of_a_ledger(WHOLE, COVERED, server_events=events)).timeline
    assert "n1 restarted" in restarts
    assert rest.startswith("And 9 more")


def test_a_consumers_position_is_given_as_of_its_capture(rolled_back):
    then = "2025-01-01 00:21:40 UTC"
    assert {each.consumer: each.effect for each in rolled_back.consumers} == {
        "done": f"had passed the whole range by {then}",
        "inside": f"was at 600 at {then}, and may have been given the rest of the range since",
        "behind": f"had not reached the range at {then}, and may have been given it since",
    }
    assert Description(rolled_back).consumers[0].startswith("behind: 100/100 at 00:21:40.")


@pytest.mark.parametrize(("last_delivered_at", "is_told"), [(None, True), (at(1995), True), (at(2000), False)])
def test_a_consumer_that_kept_its_position_is_said_to_miss_new_messages(last_delivered_at, is_told):
    worker = position(790)
    worker["delivered"]["last_active"] = last_delivered_at
    rounds = story("lab", WHOLE, held(1, 500, restarted=True, consumers=[worker]), step_s=500)
    (consumer,) = explained(reader_of(rounds), "sequence_regression").consumers
    assert consumer.effect.endswith("it is never given the new messages up to 790") == is_told


def test_a_loss_on_every_replica_counts_only_what_none_has():
    fell = tuple(held(1, last, restarted=True) for last in (500, 500, 510))
    incident = explained(reader_of(story("lab", WHOLE, fell)), "sequence_regression").incident
    assert (incident.from_seq, incident.messages) == (511, 290)
    assert "to 510 or below on n1, n2, n3" in incident.summary


def test_a_position_from_after_the_loss_says_nothing_of_the_lost_messages():
    rounds = story("lab", held(1, 2000, consumers=[position(2000)]), step_s=700)
    late = incident_of(OF_A_LEDGER | {"opened_at": at(1800)})
    assert [each.effect for each in read_explanation(reader_of(rounds), late).consumers] == [
        "may have been given the lost messages"
    ]


def test_a_bound_is_worded_as_one_with_its_window(rolled_back):
    facts = dict(Description(rolled_back).facts)
    assert facts["Range"] == "at least 300 messages; 501 to 800"
    assert facts["Window"].endswith("to 2025-01-01 00:26:39 UTC may also be gone")
    assert "to 2025-01-01 00:26:40 UTC" in dict(Description(of_a_ledger(WHOLE)).facts)["Window"], "it is rounded up"
    exact = replace(rolled_back.incident, is_lower_bound=False, messages=5, window_to=None)
    assert Description(replace(rolled_back, incident=exact)).facts == [("Range", "5 messages; among 501 to 800")]


def test_the_table_has_each_capture_from_which_the_summary_has_a_figure(rolled_back):
    assert "fell from at least 800 to 500" in rolled_back.incident.summary
    assert [(row.capture, row.sequences) for row in Description(rolled_back).replicas] == [
        ("00:21:40 last good", "1..800"),
        ("00:26:40 opened", "1..500"),
        ("00:31:40 summary", "1..600"),
    ]


def test_replicas_that_were_read_moments_apart_are_compared_by_what_they_removed():
    rounds = [(held(1, last), held(1, last - 12, 5), held(1, last)) for last in (1500, 2082)]
    explanation = explained(reader_of(story("lab", WHOLE, *rounds)), "replica_divergence")
    assert "(5 on n2)" in explanation.incident.summary
    assert "n2 1..2,070 2,065 5 at fault" in lines(explanation)
    assert "read moments apart" in Description(explanation).replicas_note


def test_a_namesake_in_another_account_is_left_out():
    place = {"account": "APP", "stream": "S"}
    reader = reader_of(story("lab", WHOLE))
    (capture,) = reader.rows("FROM captures")
    rows = [place | capture | {"account_id": name, "server": "n1", "last_seq": 1} for name in ("A", "B")]
    reader = reader_of(story("lab", WHOLE), replica_sequences=rows)
    explanation = read_explanation(reader, incident_of(OF_A_LEDGER | {"account_id": "B"}))
    assert [row["account_id"] for row in explanation.before] == ["B"]


def test_a_loss_on_a_mirror_points_at_its_origin():
    captures = story("lab", WHOLE, held(1, 500, restarted=True), mirror={"name": "ORDERS"})
    ids = [row["capture_id"] for row in reader_of(captures).rows("FROM captures")]
    link = {"cluster": "lab", "account": "APP", "stream": "S", "origin": "ORDERS", "is_mirror": True}
    reader = reader_of(captures, stream_sources=[link | {"capture_id": ids[0]}])
    said = lines(explained(reader, "sequence_regression"))
    assert "Origin: it is a mirror of ORDERS" in said
    assert "$ nats stream info ORDERS" in said
    assert not [line for line in said if "Send again" in line]


def watched(climbs_to):
    """n1 climbs to 999 by second 1590, is down for nine seconds, and comes back at 899."""
    captures = story("lab", WHOLE, COVERED)
    tip = reader_of(captures).rows("FROM captures")[-1] | {"account": "APP", "stream": "S", "server": "n1"}
    looks = [("old", 1570 + step, 799 + 10 * step, 1570 + step) for step in range(21)] + [("new", 1599, 899, 1580)]
    looks += [("new", 1600 + step, seq, 1600 + step) for step, seq in enumerate(range(909, climbs_to, 10))]
    tips = [
        tip | {"server_id": run, "at": at(second), "last_seq": seq, "last_ts": at(stamp), "saw_it_stop": second == 1590}
        for run, second, seq, stamp in looks
    ]
    return read_explanation(reader_of(captures, replica_tips=2 * tips), incident_of(OF_A_LEDGER))


@pytest.mark.parametrize(
    ("climbs_to", "fate"), [(1100, "given out twice"), (950, "given out twice as far as 949"), (0, "lost")]
)
def test_a_range_is_drawn_as_given_out_twice_as_far_as_that_was_seen(climbs_to, fate):
    assert watched(climbs_to).seconds.lost_in_words == f"900 to 999, {fate}"


def test_the_seconds_around_a_cut_are_drawn():
    explanation = watched(1100)
    bars, marks = (line for line in screen(explanation) if "··" in line or "^^" in line)
    assert bars.rstrip().endswith("999 at 00:26:30, back with 899 at 00:26:39")
    before, after = (part for part in bars.split()[1].split("·") if part)
    assert [before, after] == ["".join(sorted(before)), "".join(sorted(after))]
    assert after[0] < before[-1]
    assert [set(part) for part in marks.split()[:3]] == [{"^"}, {"^"}, set("900")]

    layers = seconds_chart(explanation.seconds).to_dict(validate=False)["layer"]
    assert [layer["mark"]["text"] for layer in layers if "text" in layer["mark"]] == [
        "outage",
        ["900 to 999", "given out twice"],
    ]


def test_the_dashboard_says_what_the_terminal_does(rolled_back):
    told = Description(rolled_back)
    page = html.unescape(str(environment("acklake.dashboard").get_template("blocks.html").module.evidence(told)))
    said = [*(text for _, text in told.facts), *told.consumers, *told.timeline, *(row.capture for row in told.replicas)]
    for view in (page, "\n".join(lines(rolled_back))):
        assert [text for text in said if text not in view] == []
