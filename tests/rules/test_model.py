"""Seeded properties of the rules, on a model of a cluster. MODEL_SEEDS=500 searches further."""

import os
from functools import cache

import pytest

from tests.support.judging import judge_captures
from tests.support.model import OPERATIONS, ROUNDS, Model

SEEDS = int(os.environ.get("MODEL_SEEDS", "60"))


@cache
def outcomes(fault, kind=None):
    models = [Model(seed, fault, kind) for seed in range(SEEDS if fault in (None, "lost block") else SEEDS // 4)]
    judged = judge_captures([capture for model in models for capture in model.captures()])
    return [(model, judged[model.name]) for model in models]


def told(model, row):
    return f"{model.name}, capture {row['round']}: {row['summary']}"


def test_a_healthy_cluster_raises_no_alarm_but_a_doubt_about_a_delete_near_a_restart():
    def is_that_doubt(model, row):
        deletes = [each.since for each in model.incarnations if not each.history]
        starts = [started for restarts in model.restarts.values() for _, started in restarts]
        is_near = any(abs(started - time) < 180 + 2 * model.step for started in starts for time in deletes)
        return is_near and (row["rule"], row["severity"], row["certainty"]) == (
            "stream_vanished",
            "warning",
            "suspected",
        )

    healthy = outcomes(None)
    assert {operation for model, _ in healthy for operation, _ in model.operations} == set(OPERATIONS)
    assert [told(model, row) for model, rows in healthy for row in rows.alarms if not is_that_doubt(model, row)] == []


@pytest.mark.parametrize("fault", ["lost block", "keeps acknowledged"])
def test_no_sound_replica_is_blamed_and_no_damaged_one_trusted(fault):
    alarms = [(model, row) for model, rows in outcomes(fault) for row in rows.alarms]
    wrong = [
        told(model, row)
        for model, row in alarms
        if set(row["servers"]) - set(model.victims) or set(row["trusted"]) & set(model.victims)
    ]
    assert alarms
    assert wrong == []


@pytest.mark.parametrize("kinds", [("plain",), ("bucket", "bucket with history"), ("work queue", "interest")])
def test_a_lasting_loss_is_blamed_where_nobody_purges_or_deletes(kinds):
    def lasts(model):
        first = int(model.fault_at + 9) // model.step + 1
        return first + 3 <= ROUNDS and model.lack(first + 3) >= 10

    lasting = [
        (model, rows)
        for model, rows in outcomes("lost block")
        if model.kind in kinds and model.reads_again and not model.removes and lasts(model)
    ]
    assert lasting
    for model, rows in lasting:
        blamed = [(row["severity"], *row["servers"]) for row in rows.of("replica_divergence")]
        assert ("critical", *model.victims) in blamed, model.name


def test_no_count_is_above_what_was_lost_where_no_delete_can_be_on_its_way():
    counts = [(model, row) for model, rows in outcomes("lost block") for row in rows.of("replica_divergence")]
    too_many = [(model, row) for model, row in counts if (row["messages"] or 0) > len(model.lost)]
    assert [told(model, row) for model, row in too_many if not model.removes] == []


def test_a_loss_on_all_replicas_alike_is_found_where_nothing_else_removes_messages():
    def is_between_captures(model):
        return model.fault_at % model.step > model.spread and model.fault_at % model.step + 9 < model.step

    plain = [
        (model, rows)
        for model, rows in outcomes("lost block on all", "plain")
        if not model.removes and is_between_captures(model)
    ]
    assert plain
    for model, rows in plain:
        assert {row["rule"] for row in rows.alarms} == {"unexplained_removal"}, model.name


def test_every_power_cut_leaves_an_incident():
    for model, rows in outcomes("power cut"):
        assert {"sequence_regression", "unverified_restart"} & {row["rule"] for row in rows.incidents}, model.name
