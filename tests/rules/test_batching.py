"""The declared state is all that the rules remember: a capture at a time gives the rows of all at once."""

import pytest

from acklake.capture.saved.replies import read_snapshots
from acklake.facts.columns import from_json, to_json
from acklake.facts.rows import ClusterFact
from acklake.lake.raw import land
from acklake.lake.storage.base import FolderStorage
from acklake.pipeline.judging.batch import Batch
from acklake.pipeline.judging.in_process import dealt, facts_of, make_judge
from acklake.rules.incidents import IncidentRow
from acklake.rules.judge import Dealt, StateRow, TotalsRow
from acklake.rules.step import ClusterState
from acklake.settings import Settings
from tests.rules import test_incidents, test_silent_losses, test_stories
from tests.support.model import Model
from tests.support.stories import story

SETTINGS = Settings(protected=[{"cluster": "protected*", "stream": "S"}])


def judge_in_steps(storage, steps):
    rows, incidents, stream_states, cluster_state, done = [], {}, [], ClusterState(), 0
    for manifests in steps:
        batch = Batch()
        batch.add_series("c", manifests[0].cluster, [(each.captured_at, each.capture_id) for each in manifests], done)
        facts = [row for manifest in manifests for row in facts_of(storage, manifest)]
        judge = make_judge(
            batch, [row for row in facts if isinstance(row, ClusterFact)], SETTINGS, {"c": cluster_state}
        )
        states = [Dealt("c", state.stream, 0, state) for state in stream_states]
        made = list(judge.streams(sorted(states + dealt(facts, batch), key=lambda row: row[:-1])))
        made += judge.clusters([row for row in made if isinstance(row, TotalsRow)])
        stream_states = [row for row in made if isinstance(row, StateRow)]
        cluster_state, done = from_json(ClusterState, to_json(judge.states["c"])), done + len(manifests)
        incidents |= {row.incident_id: row for row in made if isinstance(row, IncidentRow)}
        rows += [row for row in made if not isinstance(row, StateRow | TotalsRow | IncidentRow)]
    return sorted(map(to_json, [*rows, *incidents.values()]))


def told(_):
    yield from (captures for module in (test_stories, test_silent_losses) for captures, _ in module.STORIES.values())
    yield from (story(name, *rounds) for name, (rounds, _) in test_incidents.STORIES.items())
    yield from (list(Model(seed, None if seed % 2 else "lost block").captures()) for seed in range(20))


def recorded(folders):
    for case in (case for folder in folders for case in sorted(folder.glob("fault-*"))):
        yield list(read_snapshots(sorted(case.glob("[0-9]*/*.json")), case.name, named=set()))


@pytest.mark.parametrize("clusters", [told, recorded])
def test_a_capture_at_a_time(clusters, corpus, live, tmp_path):
    storage, compared = FolderStorage(tmp_path), 0
    for captures in clusters([corpus, live]):
        manifests = [land(storage, capture)[0] for capture in captures]
        # A cluster's first capture is judged again with its second.
        steps = [manifests[:2], *([manifest] for manifest in manifests[2:])]
        at_once = judge_in_steps(storage, [manifests])
        assert judge_in_steps(storage, steps) == at_once, manifests[0].cluster
        compared += len(at_once)
    assert compared > 1000
