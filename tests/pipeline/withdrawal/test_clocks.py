"""Evidence that a wrong clock has dated. No Spark."""

from datetime import datetime, timedelta
from pathlib import Path

import pytest

from acklake.lake import raw
from acklake.lake.head import Head, write_head
from acklake.lake.reader import Reader
from acklake.lake.state import get_state, put_state
from acklake.lake.withdrawn import read_withdrawn
from acklake.pipeline.withdrawal import clocks
from acklake.pipeline.withdrawal.work import is_settled
from tests.pipeline.withdrawal.support import YEAR, collected, imported, land, next_work, now, saved, with_clocks
from tests.support import ledgers
from tests.support.command import run_command
from tests.support.lakes import storage_of
from tests.support.made_up import MadeUpLake
from tests.support.stories import NODES, held, story

(SOUND,) = story("prod", held(1, 10))
HOUR = timedelta(hours=1)


def all_at(moment):
    return with_clocks(SOUND, **dict.fromkeys(NODES, moment))


def judged(*captures):
    """A lake whose `captures` lists them as they landed."""
    lake, storage = MadeUpLake(), storage_of("lake")
    ids = land(*captures)
    lake.rows["captures"] = [raw.read_manifest(storage, each).model_dump() for each in ids]
    lake.write(Path("lake"))
    raw.clear_inbox(storage, ids)
    return ids


def test_an_import_from_the_future_is_set_aside_and_stays_so_when_its_date_has_passed(corpus, monkeypatch):
    landed, said = imported(saved(corpus, "round", **dict.fromkeys(NODES, now() + YEAR)))
    assert landed["kind"] == "unreadable"
    assert "dated in the future" in said
    assert "still in the future" in run_command("forget", "--undo", landed["capture_id"], code=3).err

    monkeypatch.setattr(clocks, "is_future", lambda *_: False)
    assert [each.kind for each in next_work().entering] == ["unreadable"]
    assert "dated in the future" in imported("round")[1]


def test_check_gives_no_verdict_on_evidence_from_the_future(corpus):
    folder = saved(corpus, "round", **dict.fromkeys(NODES, now() + YEAR))
    assert "dated in the future" in run_command("check", folder, code=3).err


@pytest.mark.parametrize("servers", [NODES[:2], NODES])
def test_one_wrong_clock_leaves_the_capture_under_a_sound_time(corpus, servers):
    sound = dict.fromkeys(servers, now() - HOUR)
    landed, _ = imported(saved(corpus, "round", servers, **sound | {"n2": now() + YEAR}))
    assert (landed["kind"], datetime.fromisoformat(landed["captured_at"])) == ("snapshot", sound["n1"])
    assert [each.captured_at for each in next_work().entering] == [sound["n1"]]
    assert imported("round")[0] == landed | {"is_new": False}


def test_rounds_keep_their_order_when_only_the_newest_reach_into_the_future():
    (pair,) = story("prod", (held(1, 10),) * 2)
    times = [now() - minutes * timedelta(minutes=1) for minutes in (3000, 90, 60, 30, 0)]
    ids = land(*(with_clocks(pair, n1=at, n2=at + 2 * HOUR) for at in times))
    dated = {each.capture_id: each.captured_at for each in next_work().entering}
    assert [dated[each] for each in ids] == [times[0] + HOUR, *times[1:]]


@pytest.mark.parametrize(("zone", "kind"), [("Z", "unreadable"), ("", "ledger")])
def test_a_ledger_hours_ahead_is_set_aside_unless_its_times_may_be_local(zone, kind):
    file = ledgers.write([{"stream": "S", "seq": 1, "time": f"{now() + 9 * HOUR:%Y-%m-%dT%H:%M:%S}{zone}"}])
    assert imported(file, "--cluster", "prod")[0]["kind"] == kind


def test_what_a_collector_dated_ahead_leaves_the_tables_and_its_resolutions_cover_no_later_finding():
    storage = storage_of("lake")
    _, ahead = judged(collected(SOUND, now() - HOUR), collected(all_at(now()), now() + YEAR))
    put_state(storage, "resolutions", "i", {"incident_id": "i", "last_seen_at": now() + YEAR, "resolved_at": now()})
    assert not is_settled(storage, Reader.of_lake(storage))
    work = next_work()
    assert [(each.capture_id, each.kind) for each in (*work.leaving, *work.entering)] == [
        (ahead, "snapshot"),
        (ahead, "unreadable"),
    ]
    assert datetime.fromisoformat(get_state(storage, "resolutions", "i")["last_seen_at"]) <= now()


def test_a_run_whose_own_clock_may_be_behind_sets_nothing_aside_until_servers_agree_with_it():
    later = now() + 5 * HOUR
    (ahead,) = judged(collected(all_at(later), later))
    land(collected(all_at(later + HOUR), now()))
    assert next_work().leaving == []
    land(collected(all_at(now()), now()))
    assert [each.capture_id for each in next_work().leaving] == [ahead]


def test_an_importer_that_is_behind_the_last_run_decides_nothing(corpus):
    write_head(storage_of("lake"), Head(committed_at=now() + YEAR))
    assert imported(saved(corpus, "round", **dict.fromkeys(NODES, now() + YEAR)))[0]["kind"] == "snapshot"
    assert read_withdrawn(storage_of("lake")).misdated == {}


def test_a_collector_that_is_behind_both_the_lake_and_its_servers_takes_their_time():
    storage, true = storage_of("lake"), now()
    write_head(storage, Head(committed_at=true - HOUR))
    assert clocks.caught_up(storage, collected(all_at(true), true - YEAR)).captured_at == true
    assert clocks.caught_up(storage, collected(all_at(true + YEAR), true)).captured_at == true
    write_head(storage, Head(committed_at=true + YEAR))
    assert clocks.caught_up(storage, collected(all_at(true + HOUR), true)).captured_at == true
