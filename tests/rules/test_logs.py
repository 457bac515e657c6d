"""What logs show, alone and beside the captures of real servers."""

import random
from datetime import timedelta

import pytest

from acklake.capture.logs.placing import LogOptions, log_captures
from acklake.capture.saved.replies import read_snapshots
from tests.support.explaining import explained, reader_of, screen
from tests.support.judging import judge_captures
from tests.support.logs import (
    BAD_META,
    IO_ERROR,
    NO_QUORUM,
    NOISE,
    ORPHAN,
    OUTDATED,
    STOP,
    lines,
    read_logs,
    start,
    write_log,
)

RESET = "[WRN] Resetting stream cluster state for 'APP > JOBS'"
AHEAD = "[WRN] JetStream consumer 'APP > JOBS > worker' ACK sequence 1000 past last stream sequence of 0"
CORRUPT = "[WRN] Filestore [S-R2F-aaaaaaaa] indexCacheBuf corrupt record state: dlen 33937462 slen 0"


def restored(count):
    return f"[INF]   Restored {count} messages for stream 'APP > JOBS' in 6ms"


def snapshots(case):
    return list(read_snapshots(sorted(case.glob("0*/*.json")), "lab", named=set()))


def beside(captures, *paths):
    return judge_captures([*captures, *read_logs(*paths, cluster="lab")])["lab"]


def vanished_beside(corpus, stop, since):
    captures = snapshots(corpus / "fault-f-stream-vanished-2.12.1")
    at = max(row["started_at"] for row in beside(captures).servers if row["server"] == "n2")
    log = write_log("n2.log", lines(*stop, *start("n2"), *since, at=at - timedelta(seconds=0.01), step_s=0.001))
    return incidents(beside(captures, log), "stream_vanished")


def incidents(judged, rule):
    return [row for row in judged.incidents if row["rule"] == rule]


@pytest.mark.parametrize(
    ("messages", "expected", "words"),
    [
        ((*start(), restored(9), *STOP, *start(), restored(7)), [], ""),
        ((*start(), restored(200), *STOP, *start(), restored(0)), ["info logged_loss JOBS suspected"], "no messages"),
        ((*start(), OUTDATED, restored(36)), ["info unverified_restart None suspected"], "not closed cleanly on n1"),
        ((*start(), *start()), ["info unverified_restart None suspected"], "cannot show whether"),
        ((NO_QUORUM,), ["info no_leader JOBS proven"], "JOBS had no quorum"),
        ((IO_ERROR,), ["warning failed_writes JOBS proven"], "JOBS took no writes on n1 (input/output error)"),
        (
            (RESET, CORRUPT),
            ["warning logged_damage JOBS proven", "warning logged_damage None proven"],
            "corrupt record",
        ),
        ((AHEAD,), ["warning logged_loss JOBS suspected"], "at sequence 1,000 while JOBS ended at 0"),
        ((ORPHAN,), ["warning logged_loss JOBS proven"], "n1 took JOBS for an orphan"),
        (
            (BAD_META, ORPHAN),
            ["warning logged_damage None proven", "critical logged_loss JOBS proven"],
            "list of streams",
        ),
    ],
)
def test_a_log_alone(messages, expected, words):
    judged = beside([], write_log("n1.log", lines(*messages)))
    assert ["{severity} {rule} {stream} {certainty}".format(**row) for row in judged.findings] == expected
    assert words in " ".join(row["summary"] for row in judged.findings)
    assert len(judged.incidents) == sum(not each.startswith("info") for each in expected)
    assert not any(row["is_loss"] for row in judged.findings)
    assert judged.servers == judged.health == []


@pytest.mark.parametrize("seed", range(10))
def test_overlapping_pieces_add_nothing_to_the_whole_log(seed):
    chance = random.Random(seed)
    parts = [start(), (*STOP, *start()), *[(line,) for line in (NOISE, ORPHAN, IO_ERROR, NO_QUORUM, restored(5))] * 3]
    whole = lines(*start(), *(line for _ in range(60) for line in chance.choice(parts)), step_s=100)
    once = read_logs(write_log("n1.log", whole), cluster="lab")
    cuts = [sorted(chance.sample(range(len(whole)), 2)) for _ in range(4)]
    pieces = [each for a, b in cuts for each in read_logs(write_log("n1.log", whole[a:b]), cluster="lab")]

    def told(captures):
        judged = judge_captures(captures)["lab"]
        ids = dict.fromkeys(("capture_id", "shown_by", "opened_by"))
        return [[row | ids for row in rows] for rows in (judged.events, judged.findings, judged.incidents)]

    assert told([*pieces, *once]) == told(once)


def test_a_piece_that_went_by_its_file_name_is_known_again():
    whole = lines(*start(), ORPHAN, NO_QUORUM)
    piece = read_logs(write_log("nats.log", whole[-2:]), cluster="lab")
    assert [row["server"] for row in beside(piece, write_log("nats.log", whole)).events] == ["n1"] * 3


def test_every_power_cut_is_an_unclean_stop_that_alerts(live):
    cases = sorted(live.glob("fault-power-*"))
    assert len(cases) == 6
    for case in cases:
        judged = beside(snapshots(case), *case.glob("logs/*"))
        cut = {"n1", "n2", "n3"} if "-all-" in case.name else {"n1", "n2"}
        assert {row["server"] for row in judged.events if row["kind"] == "unclean_stop"} == cut
        (incident,) = incidents(judged, "unverified_restart")
        assert "after an unclean stop" in incident["summary"]
        assert (incident["waits_for_report"], incident["resolved_at"]) == (False, None)


@pytest.mark.parametrize("name", ["rolling-2.15.3", "created-again-2.12.1", "messages-2.15.3", "new-volume-2.15.3"])
def test_no_orderly_restart_has_an_open_incident(live, name):
    case = live / f"healthy-live-{name}"
    judged = beside(snapshots(case), *case.glob("logs/*"))
    assert {row["rule"] for row in judged.incidents if not row["resolved_at"]} <= {"fsync_exposure", "known_bug"}
    assert incidents(judged, "unverified_restart") == []


def test_the_logs_of_ordinary_operations_open_no_incident(live):
    judged = beside([], *live.glob("healthy-*/logs/*"))
    assert judged.events
    assert judged.incidents == []


@pytest.fixture(scope="module")
def rolling(live):
    """Its first and last captures, between which all three servers restarted, and when each did."""
    first, *_, last = snapshots(live / "healthy-live-rolling-2.15.3")
    return [first, last], {row["server"]: row["started_at"] for row in beside([last]).servers}


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        pytest.param(STOP, (), None, id="orderly"),
        pytest.param((NOISE,), (), "after an unclean stop", id="killed"),
        pytest.param((), (OUTDATED,), "after an unclean stop", id="only the new container's log, with an old index"),
        pytest.param((), (), "restarted, and nothing shows", id="only the new container's log"),
        pytest.param(
            (NOISE, *start()[:2], *STOP), (), "after an unclean stop", id="killed, and later stopped in order"
        ),
    ],
)
def test_how_the_servers_stopped_decides_a_restart(rolling, before, after, expected):
    captures, starts = rolling
    paths = [
        write_log(f"{name}.log", lines(*before, *start(name), *after, at=at - timedelta(seconds=0.01), step_s=0.001))
        for name, at in starts.items()
    ]
    found = incidents(beside(captures, *paths), "unverified_restart")
    assert [expected in row["summary"] for row in found] == [True] * bool(expected)
    assert all(row["waits_for_report"] == ("unclean" not in expected) for row in found)


def test_an_orderly_stop_does_not_vouch_for_the_process_after_it(rolling):
    captures, starts = rolling
    at = captures[0].captured_at + timedelta(seconds=0.5)
    assert sum(started_at - at > timedelta(seconds=6) for started_at in starts.values()) == 2
    paths = [write_log(f"{name}.log", lines(*STOP, *start(name), at=at, step_s=0.001)) for name in starts]
    assert len(incidents(beside(captures, *paths), "unverified_restart")) == 1


def test_a_log_whose_zone_is_unknown_explains_nothing(live, rolling):
    paths = sorted(live.glob("healthy-live-rolling-2.15.3/logs/*"))
    apart = log_captures(paths, [], LogOptions(needs_zone=False))
    assert incidents(beside([*rolling[0], *apart]), "unverified_restart")
    assert not incidents(beside(rolling[0], *paths), "unverified_restart")


@pytest.mark.parametrize(
    ("stop", "since", "expected"),
    [
        pytest.param((NOISE,), (), "warning suspected", id="no clean-up"),
        pytest.param((NOISE,), (ORPHAN,), "critical proven", id="after an unclean stop"),
        pytest.param(STOP, (ORPHAN,), "critical proven", id="on its only host"),
        pytest.param((NOISE,), (ORPHAN.replace("APP", "OTHER"),), "warning suspected", id="a namesake"),
    ],
)
def test_an_orphan_cleanup_proves_that_a_stream_vanished(corpus, stop, since, expected):
    (incident,) = vanished_beside(corpus, stop, since)
    assert "{severity} {certainty}".format(**incident) == expected


@pytest.mark.parametrize(
    ("cleaners", "cause", "expected"),
    [
        pytest.param(["n2"], (), "suspected", id="one server catches up with a delete"),
        pytest.param(["n2"], (BAD_META,), "proven", id="one server with a corrupt list of streams"),
        pytest.param(["n1", "n2"], (), "proven", id="most servers"),
    ],
)
def test_a_cleanup_after_an_orderly_stop(rolling, cleaners, cause, expected):
    captures, starts = rolling
    orphan = ORPHAN.replace("JOBS", "KV_doomed")
    paths = [
        write_log(f"{name}.log", lines(*STOP, *start(name), *cause, orphan, at=starts[name], step_s=0.001))
        for name in cleaners
    ]
    found = [row for row in incidents(beside(captures, *paths), "stream_vanished") if row["stream"] == "KV_doomed"]
    assert [row["certainty"] for row in found] == [expected]


@pytest.mark.parametrize(
    ("stop", "since", "is_incident"),
    [
        pytest.param(STOP, (restored(300),), False, id="it was restored, so it was deleted afterwards"),
        pytest.param(STOP, (), True, id="a new volume"),
        pytest.param(STOP, (restored(300), BAD_META), True, id="the log ends before the clean-up"),
        pytest.param((NOISE,), (restored(300),), True, id="killed"),
    ],
)
def test_only_a_sound_start_clears_a_restart_of_a_vanished_stream(corpus, stop, since, is_incident):
    assert bool(vanished_beside(corpus, stop, since)) == is_incident


def test_an_explanation_tells_what_was_logged():
    log = write_log("n1.log", lines(NOISE, *start(), restored("1,200"), BAD_META, AHEAD, ORPHAN))
    explanation = explained(reader_of(read_logs(log)), "logged_loss")
    assert [event.what for event in explanation.events] == [
        "n1 stopped uncleanly",
        "n1 started",
        "n1 restored 1,200 messages of JOBS",
        "n1 met corruption in the meta group (a corrupt snapshot)",
        "n1 found the consumer worker at 1,000, past the stream's end at 0",
        "n1 took JOBS for an orphan and deleted it",
    ]
    assert "Range: a log cannot tell which sequences" in screen(explanation)
