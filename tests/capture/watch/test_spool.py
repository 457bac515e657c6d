from acklake.capture.live import Survey
from acklake.capture.snapshot import packed_lines
from acklake.capture.watch.observation import Observation, ServerSeen
from acklake.capture.watch.spool import Spool
from acklake.facts.flatten import TIPS_FILE
from acklake.lake.storage.base import FolderStorage
from acklake.model.watching import Tip
from tests.support.stories import NODES, at, held, record
from tests.support.watching import lines_of


def observation(second, *, is_urgent=False):
    servers = [record(node, NODES, held(1, 100, config={}), second, 0) for node in NODES]
    survey = Survey(["http://made-up"], at(second), [servers], [], [])
    tips = packed_lines([Tip(server="http://made-up", account="APP", stream="S", at=at(second), last_seq=100)])
    seen = ServerSeen(None, "http://made-up", "n1-0", tips, [], [])
    return Observation(survey=survey, servers=[seen], events=[], listened=[], is_urgent=is_urgent)


def test_what_has_waited_becomes_the_same_capture(tmp_path):
    Spool(FolderStorage(tmp_path), 1e6).put(observation(1))
    (waited,) = Spool(FolderStorage(tmp_path), 1e6).take()
    (late,), (fresh,) = (each.added_to([each.survey.first_capture("lab")]) for each in (waited, observation(1)))
    assert late == fresh
    assert [(tip["server"], tip["last_seq"]) for tip in lines_of(late, TIPS_FILE)] == [("n1", 100)]
    assert not list(Spool(FolderStorage(tmp_path), 1e6).take())


def test_past_the_limit_the_oldest_go_and_the_urgent_last(tmp_path):
    disk = FolderStorage(tmp_path)
    Spool(disk, 1e6).put(observation(1, is_urgent=True))
    spool = Spool(disk, 3.5 * disk.entries("spool")[0].size)
    for second in range(2, 8):
        spool.put(observation(second))
    assert [each.survey.started for each in spool.take()] == [at(1), at(6), at(7)]


def test_one_that_did_not_land_stays_and_a_damaged_one_stops_nothing(tmp_path):
    disk = FolderStorage(tmp_path)
    disk.write("spool/0", b"\x1f\x8b cut off by a power cut")
    spool = Spool(disk, 1e6)
    spool.put(observation(1))
    assert [next(spool.take()).survey.started for _ in range(2)] == [at(1), at(1)]
