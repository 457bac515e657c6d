"""Seeded properties of the rules, on a model of a cluster. MODEL_SEEDS=2000 searches further."""

import os

import pytest

from tests.support.judging import judge_captures
from tests.support.model import Model

SEEDS = range(int(os.environ.get("MODEL_SEEDS", "120")))


@pytest.fixture(scope="module")
def outcomes():
    models = [Model(seed, loss=loss) for seed in SEEDS for loss in (False, True)]
    captures = [capture for model in models for capture in model.captures()]
    judged = judge_captures(captures)
    return [(model, judged[model.name].alarms) for model in models]


def test_a_healthy_cluster_never_raises_an_alarm(outcomes):
    assert [
        (model.name, row["round"], row["summary"]) for model, alarms in outcomes if not model.lost for row in alarms
    ] == []


def test_a_lasting_loss_names_the_right_replica_or_none(outcomes):
    wrong = [
        (model.name, row["round"], row["summary"])
        for model, alarms in outcomes
        for row in alarms
        if model.lost and (set(row["servers"]) - {model.victim} or model.victim in row["trusted"])
    ]
    assert wrong == []


def test_a_loss_is_always_found_and_blamed_where_nothing_else_removes_messages(outcomes):
    plain = [
        (model, alarms)
        for model, alarms in outcomes
        if model.lost and len(model.config) == 2 and model.config["retention"] == "limits"
        if all(entry[1] == "publish" for entry in model.log)
    ]
    assert len(plain) >= 5
    for model, alarms in plain:
        assert ([model.victim], len(model.lost)) in [(row["servers"], row["messages"]) for row in alarms], model.name
