"""Ledgers beside snapshots and lookups, a cluster per story, through two runs in several orders."""

import random
from contextlib import chdir
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import product

import pytest

from acklake.capture.snapshot import snapshot_capture, with_readings
from acklake.lake.raw import land, server_records
from acklake.lake.reader import Reader
from acklake.lake.storage.base import FolderStorage
from acklake.model.readings import BY_TIME_ALONE, Copy, Reading, Span
from acklake.pipeline.judging.ledger_plan import SNAPSHOTS_AROUND, plan_ledgers
from tests.support.command import run_command, sql
from tests.support.lakes import copy_lake, tables_of
from tests.support.ledgers import acks, capture_of, sha256, write
from tests.support.stories import NODES, SILENT, START, at, held, story

# Whether a story's capture comes in the first run, by its place: ledgers, then snapshots.
ORDERS = {
    "first ledger first": lambda place, _: place == 0,
    "first ledger last": lambda place, _: place > 0,
    "by chance": lambda _, chance: chance.random() < 0.5,
}
# Round n is taken at second 1000 + 300 n, and a restart comes a second before it.
BEFORE, AFTER, LATER = acks(1, 10, 1100, "a"), acks(7, 12, 1400, "b"), acks(13, 20, 1500, "b")
ANEW, MAY_BE_NEW = acks(1, 12, 1400, "b"), ((0, "suspected", 1, 10, 10),)
WHOLE, FELL = held(1, 10), held(1, 6, restarted=True)


@dataclass
class Story:
    ledgers: list
    rounds: tuple = ()
    losses: tuple = ()  # (the ledger's place, certainty, from_seq, to_seq, messages)
    looked_up: tuple = ()  # (the ledger's place, from_seq, to_seq, a state for each replica), in the last round
    detail: str | None = None
    has_namesake: bool = False  # in another account


def lost(ledger=0, certainty="proven"):
    return ((ledger, certainty, 7, 10, 4),)


def without_zone(rows):
    return [row | {"time": row["time"].removesuffix("+00:00")} for row in rows]


def in_seconds(rows):
    return [row | {"time": row["time"][:19] + "Z"} for row in rows]


def lookup(*states, ledger=0):
    return ((ledger, 1, 6, ["held"] * 3), (ledger, 7, 10, states))


def days_ago(days):
    return (datetime.now(UTC) - timedelta(days=days) - START).total_seconds()


OLD = acks(1, 10, days_ago(20), "a") + acks(7, 12, days_ago(19), "b")
GROWN = (held(1, 20),)
STORIES = {
    "other ids": Story([BEFORE + AFTER], losses=lost()),
    "other digests": Story(
        [acks(1, 10, 1100, sha256=sha256("a")) + acks(7, 12, 1400, sha256=sha256("b"))], losses=lost()
    ),
    "only other times": Story([acks(1, 10, 1100) + acks(7, 12, 1400)], losses=lost(certainty="suspected")),
    "lost twice": Story([BEFORE + AFTER + acks(9, 9, 1500, "c")], losses=((0, "proven", 7, 10, 5),)),
    "a retry with the same id": Story([BEFORE + acks(7, 10, 1400, "a", sha256=sha256("changed"))]),
    "a copy cut to seconds": Story([acks(1, 10, 1100), in_seconds(acks(1, 10, 1100))]),
    "two publishers": Story([BEFORE, AFTER], losses=lost(1)),
    "two accounts": Story([acks(1, 10, 1100, "a", account="A"), acks(7, 12, 1400, "b", account="B")]),
    "the account from snapshots": Story([BEFORE, acks(7, 12, 1400, "b", account="APP")], GROWN, lost(1)),
    "two accounts, neither named": Story([BEFORE, AFTER], GROWN, has_namesake=True),
    "one of two accounts": Story([BEFORE + AFTER, BEFORE + AFTER + LATER], GROWN, lost(), has_namesake=True),
    "a growing file": Story([BEFORE, BEFORE + AFTER, BEFORE + AFTER + LATER], losses=lost(1)),
    "created anew": Story([BEFORE + AFTER], (WHOLE, held(1, 12, created=at(1350)))),
    "created anew, by a slow clock": Story([BEFORE, AFTER], (WHOLE, held(1, 12, created=at(1401)))),
    "perhaps created anew": Story([BEFORE + ANEW], losses=MAY_BE_NEW),
    "perhaps created anew after the last snapshot": Story([acks(1, 10, 1350, "a") + ANEW], (WHOLE,), MAY_BE_NEW),
    "perhaps created anew, in a rotated file": Story([BEFORE[6:], ANEW], losses=lost(1, "suspected")),
    "perhaps created anew at its own first sequence": Story([BEFORE[6:] + AFTER], losses=lost(0, "suspected")),
    "perhaps created anew, and filled by others": Story(
        [acks(101, 120, 1100, "a")[::3] + acks(110, 120, 1400, "b")[::3]], losses=((0, "suspected", 110, 119, 4),)
    ),
    "too far on for others to have filled it": Story(
        [acks(9001, 9010, 1100, "a")[::3] + acks(9007, 9010, 1400, "b")[::3]], losses=((0, "proven", 9007, 9010, 2),)
    ),
    "emptied, and not created anew": Story([BEFORE + ANEW], (WHOLE, held(1, 12)), ((0, "proven", 1, 10, 10),)),
    "a power cut": Story([BEFORE], (FELL, held(1, 50)), lost()),
    "a power cut on a lone server": Story([BEFORE], ((FELL,),), lost()),
    "a power cut, with no zone": Story([without_zone(BEFORE)], (FELL,), lost(certainty="suspected")),
    "a power cut in a growing file": Story([BEFORE, BEFORE + AFTER], (FELL, held(1, 12)), lost()),
    "acks after the restart": Story([acks(1, 10, 1299.5, "a")], (FELL,)),
    "no restart": Story([BEFORE], (held(1, 6),)),
    "one replica has them": Story([BEFORE], ((FELL, FELL, WHOLE),)),
    "one replica is silent": Story([BEFORE], ((FELL, FELL, SILENT),)),
    "no leader yet": Story([BEFORE], (held(1, 6, restarted=True, starting=True),)),
    "deleted, then a restart": Story([BEFORE], (held(1, 2, restarted=True, created=at(1200)),)),
    "the last snapshot that counts": Story([BEFORE], (*[WHOLE] * (SNAPSHOTS_AROUND - 1), FELL), lost()),
    "one snapshot later": Story([BEFORE], (*[WHOLE] * SNAPSHOTS_AROUND, FELL)),
    "replaced": Story([BEFORE], GROWN, lost(), lookup("replaced", "replaced", "unreached")),
    "replaced, long after": Story([BEFORE], GROWN * (SNAPSHOTS_AROUND + 2), lost(), lookup(*["replaced"] * 3)),
    "replaced, by time alone": Story(
        [BEFORE], GROWN, lost(certainty="suspected"), lookup(*["replaced"] * 3), BY_TIME_ALONE
    ),
    "replaced by its own": Story([BEFORE + AFTER], GROWN, lost(), lookup(*["replaced"] * 3)),
    "replaced, for a later export": Story(
        [BEFORE, BEFORE + acks(21, 22, 1200, "a")], GROWN, lost(1), lookup(*["replaced"] * 3, ledger=1)
    ),
    "replaced in a new stream": Story([BEFORE], (held(1, 20, created=at(1200)),), (), lookup(*["replaced"] * 3)),
    "held by one": Story([BEFORE], GROWN, (), lookup("replaced", "replaced", "held")),
    "removed": Story([BEFORE], (held(11, 20),), (), lookup(*["removed"] * 3)),
    "a hole": Story([BEFORE], GROWN, lost(certainty="suspected"), lookup(*["lacking"] * 3)),
    "a hole in a work queue": Story(
        [BEFORE], (held(1, 20, config={"retention": "workqueue"}),), (), lookup(*["lacking"] * 3)
    ),
}


def captures_of(name, told, scratch):
    """Its ledgers' ids, and all its captures."""
    ledgers = [capture_of(rows, name) for rows in told.ledgers]
    ids = [land(scratch, ledger)[0].capture_id for ledger in ledgers]
    snapshots = [with_namesake(each) if told.has_namesake else each for each in story(name, *told.rounds)]
    if told.looked_up:
        spans = [
            Span(from_seq=first, to_seq=last, copies=copies(states, told.detail))
            for _, first, last, states in told.looked_up
        ]
        subject = {"account": "APP", "stream": "S", "source": "ledger", "ledger_id": ids[told.looked_up[0][0]]}
        snapshots[-1] = with_readings(snapshots[-1], [Reading(**subject, outcome="read", spans=spans)])
    return ids, ledgers + snapshots


def with_namesake(snapshot):
    servers = server_records(snapshot)
    for server in servers:
        server.jsz.account_details.append(server.jsz.account_details[0].model_copy(update={"name": "OTHER"}))
    return snapshot_capture(servers, source="story", cluster=snapshot.cluster)


def copies(states, detail):
    return [Copy(server=node, state=state, detail=detail) for node, state in zip(NODES, states, strict=True)]


@dataclass
class Judged:
    lake: object
    ledger_ids: dict
    after_each_run: list


@pytest.fixture(scope="module")
def judged(acklake, tmp_path_factory):
    folder, chance = tmp_path_factory.mktemp("ledgers"), random.Random(3)
    result, first, second = Judged(folder / "lake", {}, []), [], []
    with chdir(folder):
        for (name, told), (order, split) in product(STORIES.items(), ORDERS.items()):
            cluster = f"{name}, {order}"
            result.ledger_ids[cluster], captures = captures_of(cluster, told, FolderStorage(folder / "scratch"))
            for place, capture in enumerate(captures):
                (first if split(place, chance) else second).append(capture)
        # Its incident must outlast the second run, which judges its cluster and not it.
        *window, later = story("early", *[WHOLE] * (SNAPSHOTS_AROUND + 1))
        first += [capture_of(BEFORE + AFTER, "early"), *window]
        # This alarm must be taken back.
        first.append(capture_of(BEFORE + AFTER, "explained"))
        first.append(capture_of(OLD, "old"))
        second += [later, *story("explained", held(1, 12, created=at(1250)))]
        for batch in (first, second):
            for capture in batch:
                land(FolderStorage(result.lake), capture)
            acklake("run")
            result.after_each_run.append(sql("lake", "FROM open_incidents WHERE rule = 'acked_loss'"))
    return result


@pytest.mark.parametrize("name", STORIES)
def test_story(judged, name):
    figures = ("certainty", "from_seq", "to_seq", "messages")
    for cluster in (f"{name}, {order}" for order in ORDERS):
        rows = [row for row in judged.after_each_run[-1] if row["cluster"] == cluster]
        ledgers = judged.ledger_ids[cluster]

        found = [(ledgers.index(row["opened_by"]), *(row[key] for key in figures)) for row in rows]

        assert tuple(found) == STORIES[name].losses, cluster
        for row in rows:
            assert row["severity"] == {"proven": "critical", "suspected": "warning"}[row["certainty"]]
            assert (row["is_loss"], row["is_lower_bound"], row["servers"]) == (True, True, [])


def test_an_incident_lasts_until_evidence_explains_it(judged):
    def ids(cluster):
        return [[row["incident_id"] for row in rows if row["cluster"] == cluster] for rows in judged.after_each_run]

    assert [len(found) for found in ids("explained")] == [1, 0]
    for cluster in ("early", "other ids, first ledger first", "replaced by its own, first ledger first"):
        (before,), (after,) = ids(cluster)
        assert before == after


def test_it_is_explained(judged):
    (incident,) = [row for row in judged.after_each_run[-1] if row["cluster"] == "a power cut, by chance"]
    screen = run_command("explain", incident["incident_id"], "--lake", judged.lake).out
    assert (
        "at least 4 acknowledged messages, from sequence 7 to 10: after a restart every replica ended at 6." in screen
    )
    assert [datetime.fromisoformat(incident[end]) for end in ("window_from", "window_to")] == [at(1100.007), at(1299)]


def test_a_snapshot_that_bears_on_no_ledger_costs_nothing(judged, tmp_path):
    snapshots = story("early", *[WHOLE] * (SNAPSHOTS_AROUND + 2))
    later, _ = land(FolderStorage(tmp_path), snapshots[-1])
    nearby, _ = land(FolderStorage(tmp_path), story("early", WHOLE, step_s=450)[0])
    reader = Reader.of_lake(FolderStorage(judged.lake))

    assert plan_ledgers([later], reader, {}).judged == []
    assert len(plan_ledgers([nearby], reader, {}).judged) == 1


def test_a_rebuild_gives_the_same_rows(acklake, judged):
    piecemeal = tables_of(judged.lake)
    acklake("rebuild", "--lake", judged.lake)

    assert tables_of(judged.lake) == piecemeal
    findings = [row["incident_id"] for row in piecemeal["findings"] if row["rule"] == "acked_loss"]
    assert sorted(findings) == sorted(row["incident_id"] for row in judged.after_each_run[-1])


def test_a_loss_outlives_its_ledger_and_is_not_opened_again(acklake, judged, monkeypatch):
    copy_lake(judged.lake, "lake")
    (incident,) = sql("lake", "FROM open_incidents WHERE cluster = 'old'")
    monkeypatch.setenv("ACKLAKE_RETENTION_TABLE_DAYS", "7")
    acklake("maintain")
    assert sql("lake", "FROM publish_acks WHERE cluster = 'old'") == []

    grown = write(OLD + acks(13, 14, days_ago(1), "b"), "grown")
    acklake("import", write(OLD[1:]), grown, "--cluster", "old")
    acklake("run")

    assert sql("lake", "FROM open_incidents WHERE cluster = 'old'") == [incident]
    assert sql("lake", "SELECT to_seq FROM ledgers WHERE cluster = 'old'") == [{"to_seq": 14}]
    assert ["older than the history" in row["reason"] for row in sql("lake", "FROM rejects")] == [True]


def test_a_lake_is_not_green_about_a_cluster_that_it_never_saw(judged):
    clusters = run_command("status", "--lake", judged.lake, "--format", "json").json["clusters"]
    verdicts = {row["cluster"]: row["verdict"] for row in clusters}
    assert (verdicts["other ids, by chance"], verdicts["two accounts, by chance"]) == ("critical", "unknown")


@pytest.mark.main_job
def test_check_is_critical_when_a_ledger_alone_proves_a_loss(acklake):
    assert "S has lost at least 4 acknowledged messages" in acklake("check", write(BEFORE + AFTER), code=2).out
