"""Captures through the rules, with no Spark. Many stories share one batch, a cluster each."""

import tempfile
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from acklake.lake.raw import inbox, land, read_manifest
from acklake.lake.storage.base import FolderStorage
from acklake.pipeline.judging.batch import plan_batch
from acklake.pipeline.judging.in_process import judge_in_process
from acklake.settings import Settings
from tests.support.contracts import assert_contracts

# They speak of risk or of what was not seen, and not of a fault. Each has tests of its own.
NO_ALARM = ("fsync_exposure", "known_bug", "unobserved", "unverified_restart")


@dataclass
class Judged:
    """One cluster's rows, oldest first. Those of logs have the round 0."""

    findings: list
    incidents: list
    health: list
    servers: list
    events: list

    @property
    def alarms(self):
        return [row for row in self.findings if row["severity"] != "info" and row["rule"] not in NO_ALARM]

    def of(self, rule, *, alarms_only=True):
        return [row for row in self.findings if row["rule"] == rule and not (alarms_only and row["severity"] == "info")]


def judge_captures(captures, **options):
    with tempfile.TemporaryDirectory() as folder:
        storage = FolderStorage(Path(folder))
        return _judge(storage, [land(storage, capture)[0] for capture in captures], **options)


def judge_landed(lake, **options):
    """All that commands have landed in a folder."""
    storage = FolderStorage(Path(lake))
    return _judge(storage, [read_manifest(storage, capture_id) for capture_id in inbox(storage)], **options)


def _judge(storage, manifests, *, rules_may_fail=False, **settings):
    batch = plan_batch([each for each in manifests if each.kind == "snapshot"], {}, lambda *_: [])
    tables = judge_in_process(storage, manifests, batch, Settings(**settings))
    assert_contracts(tables)
    rounds = {row["capture_id"]: row["round"] for row in batch.rounds}
    clusters = defaultdict(lambda: Judged([], [], [], [], []))
    for field, table, capture in (
        ("findings", "findings", "capture_id"),
        ("incidents", "incidents", "opened_by"),
        ("health", "stream_health", "capture_id"),
        ("servers", "server_states", "capture_id"),
        ("events", "server_events", "capture_id"),
    ):
        rows = (
            [row | {"round": rounds.get(row[capture], 0)} for row in tables[table].to_pylist()]
            if table in tables
            else []
        )
        for row in sorted(rows, key=lambda row: row["round"]):
            getattr(clusters[row["cluster"]], field).append(row)
    failures = [
        row["summary"] for each in clusters.values() for row in each.findings if "a rule failed" in row["summary"]
    ]
    assert rules_may_fail or not failures, failures
    return dict(clusters)
