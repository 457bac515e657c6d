"""A seeded property: captures in any order and any batches give the tables that `rebuild` gives."""

import random

import pytest

from acklake.capture.saved.replies import read_snapshots
from acklake.lake.raw import land
from acklake.lake.schemas import schemas
from acklake.lake.storage.base import FolderStorage
from tests.rules.test_incidents import STORIES as INCIDENT_STORIES
from tests.rules.test_stories import STORIES
from tests.support.command import sql
from tests.support.model import Model
from tests.support.stories import story

RUNS = 4


def tables(lake):
    names = sorted(schemas().keys() - {"validations"})
    return {name: sql(lake, f"SELECT * FROM {name} ORDER BY ALL") for name in names}


@pytest.mark.system
def test_any_order_and_batching_gives_the_tables_of_a_rebuild(acklake, corpus, tmp_path):
    clusters = [captures for captures, _ in STORIES.values()]
    clusters += [story(name, *rounds) for name, (rounds, _) in INCIDENT_STORIES.items()]
    clusters += [list(Model(seed, None if seed % 2 else "lost block").captures()) for seed in range(12)]
    for case in sorted(corpus.glob("fault-*")):
        clusters.append(list(read_snapshots(sorted(case.rglob("*.json")), case.name, named=set())))

    chance, batches = random.Random(7), [[] for _ in range(RUNS)]
    for captures in clusters:
        runs = [chance.randrange(RUNS) for _ in captures]
        # Most clusters arrive in order, and so rest on what the rules remember. The others are replayed.
        for capture, run in zip(captures, sorted(runs) if chance.random() < 0.65 else runs, strict=True):
            batches[run].append(capture)
    lake = tmp_path / "a lake, with [odd] name=s"
    for batch in batches:
        for capture in batch:
            land(FolderStorage(lake), capture)
        acklake("run", "--lake", lake)
    piecemeal = tables(lake)

    acklake("rebuild", "--lake", lake)
    rebuilt = tables(lake)
    assert len(rebuilt["captures"]) == sum(map(len, clusters))
    assert len({row["rule"] for row in rebuilt["incidents"]}) >= 15
    for name, rows in rebuilt.items():
        assert [row for row in piecemeal[name] if row not in rows][:3] == [], name
        assert piecemeal[name] == rows, name
