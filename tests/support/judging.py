"""Captures through normalize and the rules, with no Delta. Many stories share one batch, a cluster each."""

from collections import defaultdict
from dataclasses import dataclass

from acklake.lake.raw import land
from acklake.lake.storage.base import FolderStorage
from acklake.pipeline.judging.batch import plan_batch
from acklake.pipeline.judging.snapshots import process_snapshots

NO_ALARM = ("fsync_exposure", "known_bug", "unobserved")


@dataclass
class Judged:
    """One cluster's rows, oldest first."""

    findings: list
    incidents: list
    health: list
    servers: list

    @property
    def alarms(self):
        return [row for row in self.findings if row["severity"] != "info" and row["rule"] not in NO_ALARM]

    def of(self, rule, *, alarms_only=True):
        return [row for row in self.findings if row["rule"] == rule and not (alarms_only and row["severity"] == "info")]


def judge_captures(spark, folder, captures, budgets=()):
    storage = FolderStorage(folder)
    manifests = [land(storage, capture)[0] for capture in captures]
    batch = plan_batch(manifests, {}, lambda *_: [])
    result = process_snapshots(spark, storage, manifests, batch, budgets)
    rounds = {row["capture_id"]: row["round"] for row in batch.rounds}
    tables = result.facts | result.judgement.tables
    clusters = defaultdict(lambda: Judged([], [], [], []))
    for field, table, capture in (
        ("findings", "findings", "capture_id"),
        ("incidents", "incidents", "opened_by"),
        ("health", "stream_health", "capture_id"),
        ("servers", "server_states", "capture_id"),
    ):
        rows = [row | {"round": rounds[row[capture]]} for row in tables[table].toArrow().to_pylist()]
        for row in sorted(rows, key=lambda row: row["round"]):
            getattr(clusters[row["cluster"]], field).append(row)
    return dict(clusters)
