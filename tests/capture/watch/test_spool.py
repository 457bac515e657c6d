from acklake.capture.live import Survey
from acklake.capture.watch.observation import Observation
from acklake.capture.watch.spool import Spool
from acklake.lake.storage.base import FolderStorage
from tests.support.stories import NODES, at, held, record


def observation(second, *, is_urgent=False):
    servers = [record(node, NODES, held(1, 100, config={}), second, 0) for node in NODES]
    survey = Survey(["http://made-up"], at(second), [servers], [], [])
    return Observation(survey=survey, servers=[], events=[], listened=[], is_urgent=is_urgent)


def test_what_has_waited_becomes_the_same_capture(tmp_path):
    Spool(FolderStorage(tmp_path), 1e6).put(observation(1))
    (waited,) = Spool(FolderStorage(tmp_path), 1e6).take()
    assert waited.survey.first_capture("lab") == observation(1).survey.first_capture("lab")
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
