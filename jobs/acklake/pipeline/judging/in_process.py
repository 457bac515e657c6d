"""Snapshots through the rules with no Spark, as `check` takes them. `run` sets up its judge in the same way."""

import gzip
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa

from acklake.facts.columns import to_arrow
from acklake.facts.flatten import Snapshot, flatten
from acklake.facts.numbers import UNKNOWN, instant
from acklake.facts.rows import FACTS, ClusterFact, Fact, ReplicaRow, SourceRow, StreamFact
from acklake.lake.arrow import arrow_schema
from acklake.lake.raw import Manifest
from acklake.lake.storage.base import Storage
from acklake.pipeline.judging.batch import Batch
from acklake.pipeline.judging.logs import plan_logs
from acklake.rules.judge import Dealt, Judge, Series, TotalsRow
from acklake.rules.state.logged import Logged
from acklake.rules.state.policy import Budget, Policy, Protection
from acklake.rules.step import JUDGED, ClusterState
from acklake.settings import Settings
from acklake.settings.section import Section


def judge_in_process(
    storage: Storage, manifests: Sequence[Manifest], batch: Batch, settings: Settings
) -> dict[str, pa.Table]:
    """Every table that the snapshots and logs give rows. The batch starts from no checkpoint."""
    facts = [row for manifest in manifests if manifest.kind == "snapshot" for row in facts_of(storage, manifest)]
    logs = plan_logs(storage, None, manifests)
    apart = {manifest.capture_id for manifest in manifests if manifest.details.get("zone_is_unknown")}
    logged = {cluster: [row for row in rows if row.capture_id not in apart] for cluster, rows in logs.events.items()}
    batch = replace(batch, logged=logged)
    judge = make_judge(batch, (row for row in facts if isinstance(row, ClusterFact)), settings, {})
    streams = list(judge.streams(dealt(facts, batch)))
    clusters = judge.clusters(row for row in streams if isinstance(row, TotalsRow))
    return as_tables([*facts, *streams, *clusters, *logs.rows()])


def facts_of(storage: Storage, manifest: Manifest) -> Iterator[Fact]:
    for name in manifest.sha256:
        lines = gzip.decompress(storage.read(manifest.key(name)) or b"").splitlines()
        yield from flatten(snapshot_of(manifest), name, lines)


def snapshot_of(manifest: Manifest) -> Snapshot:
    return Snapshot(manifest.capture_id, manifest.cluster, instant(manifest.captured_at))


def make_judge(
    batch: Batch, facts: Iterable[ClusterFact], settings: Settings, states: Mapping[str, ClusterState]
) -> Judge:
    series: dict[str, Series] = {}
    for row in batch.rounds:
        name = row["series"]
        if name not in series:
            logged = Logged(batch.logged.get(row["cluster"], ()))
            series[name] = Series([], row["round"] - 1, states.get(name, ClusterState()), logged)
        series[name].snapshots.append(Snapshot(row["capture_id"], row["cluster"], instant(row["captured_at"])))
    budgets = [Budget(**_stated(budget)) for budget in settings.budgets]
    protections = [Protection(place, **_stated(each)) for place, each in enumerate(settings.protected)]
    return Judge(series, facts, Policy(budgets, protections))


def _stated(section: Section) -> dict[str, Any]:
    return {name: UNKNOWN if value is None else value for name, value in section}


def dealt(facts: Sequence[Fact], batch: Batch) -> list[Dealt]:
    """Each row to its stream, and a replica also to the streams that copy it, as `transforms.snapshots` does."""
    rounds = {row["capture_id"]: (row["series"], row["round"]) for row in batch.rounds}
    copiers = defaultdict(set)
    for link in facts:
        if isinstance(link, SourceRow):
            copiers[link.capture_id, link.account, link.origin].add(link.stream)
    rows = []
    for row in facts:
        if isinstance(row, StreamFact):
            series, number = rounds[row.capture_id]
            others = copiers[row.capture_id, row.account, row.stream] if isinstance(row, ReplicaRow) else ()
            rows += [Dealt(series, stream, number, row) for stream in {row.stream or "", *others}]
    return sorted(rows, key=lambda row: row[:-1])


def as_tables(rows: Iterable[Any]) -> dict[str, pa.Table]:
    by_kind = defaultdict(list)
    for row in rows:
        by_kind[type(row)].append(row)
    return {
        table: pa.Table.from_struct_array(to_arrow(by_kind[kind], pa.struct(arrow_schema(table))))
        for table, kind in {**FACTS, **JUDGED}.items()
        if kind in by_kind
    }
