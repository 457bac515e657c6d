"""A verdict now: the same captures, rules and suites as `run`, in a temporary folder and without Delta."""

import logging
import tempfile
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pyspark.sql import DataFrame, SparkSession

from acklake.capture.histories.jepsen import RunOptions
from acklake.lake.raw import Capture, Manifest, server_records
from acklake.lake.reader import Reader, Row
from acklake.lake.schemas import schemas
from acklake.lake.spark.frames import table_frame
from acklake.lake.spark.session import spark_errors, start_spark
from acklake.lake.storage.base import FolderStorage, Storage
from acklake.pipeline.capture import Target, land_all, land_files, look_at_domains, require_evidence
from acklake.pipeline.judging.batch import plan_batch
from acklake.pipeline.judging.in_process import judge_in_process
from acklake.pipeline.judging.ledger_plan import plan_ledgers
from acklake.pipeline.judging.ledgers import judge_ledgers, ledger_facts
from acklake.pipeline.judging.rows import bookkeeping_tables, input_bytes, union_tables
from acklake.quality.evidence import Evidence, preload_validator, run_suites
from acklake.quality.suites import load_checks
from acklake.settings import Settings
from acklake.status.records import Finding, record
from acklake.status.verdict import Verdict, read_verdict
from acklake.transforms.histories.tables import history_tables

log = logging.getLogger(__name__)

NO_PROBE = (
    "The ledger is held against the counters alone, which miss a loss that new writes have covered. "
    "To look its acks up, give the name of a configured cluster that has a probe."
)
# What was wrong in an earlier round and is mended in the last still earns a warning. Coverage speaks of the last.
AS_JUDGED = """SELECT * EXCEPT (severity, resolved_at),
    IF(resolved_at IS NULL, severity, 'warning') AS severity, IF(rule = 'unobserved', resolved_at, NULL) AS resolved_at
FROM {incidents}"""
FINDINGS = """
SELECT f.* EXCLUDE (created, is_loss), i.last_good_at, i.opened_at, i.resolved_at
FROM findings AS f
LEFT JOIN stored_incidents AS i USING (incident_id)
WHERE f.capture_id = i.shown_by OR f.run_id IS NOT NULL OR f.capture_id IN (SELECT capture_id FROM ledgers)
    OR (f.severity = 'info' AND f.rule = 'stream_vanished')
    OR (f.severity = 'info' AND f.capture_id IN (SELECT capture_id FROM latest_captures))
ORDER BY list_position(['critical', 'warning', 'info'], f.severity),
    f.cluster, f.account NULLS LAST, f.stream, f.rule, f.consumer
"""
SERVERS = """
SELECT cluster, server, answered, version, error FROM server_states
WHERE capture_id IN (SELECT capture_id FROM latest_captures) ORDER BY cluster, server
"""


@dataclass(frozen=True)
class CheckResult:
    verdict: Verdict
    findings: list[Finding]  # one per incident, and the last round's notes
    servers: list[Row]
    runs: list[Row]
    rejects: list[Row]


def check(
    settings: Settings,
    targets: Sequence[Target] = (),
    paths: Sequence[Path] = (),
    *,
    cluster: str | None = None,
    run_options: RunOptions | None = None,
    rounds: int = 3,
    interval_s: float = 3,
) -> CheckResult:
    checks = load_checks(settings.suites)
    with tempfile.TemporaryDirectory(prefix="acklake-") as folder, ThreadPoolExecutor() as pool:
        storage = FolderStorage(Path(folder))
        # A ledger among the files needs its cluster's name, which only the servers can give for a bare URL.
        unnamed = {
            place: look_at_domains(storage, target) for place, target in enumerate(targets) if target.name is None
        }
        names = {name for each in targets if (name := each.name)} | {str(own.cluster) for own, *_ in unnamed.values()}
        files = land_files(storage, paths, cluster, run_options, likely=names, otherwise=settings.clusters)
        manifests = [landed.manifest for landed in files]
        if not targets:
            require_evidence(manifests, paths)
        elif any(each.kind == "ledger" for each in manifests) and not any(each.cluster.probes for each in targets):
            log.warning(NO_PROBE)
        # The first round shows up a wrong URL or login at once. The others pass while Spark starts.
        firsts = [unnamed.get(place) or look_at_domains(storage, target) for place, target in enumerate(targets)]
        watches = [
            pool.submit(land_all, storage, _watch(storage, target, first, rounds, interval_s))
            for target, first in zip(targets, firsts, strict=True)
        ]
        preload_validator()
        spark = start_spark(settings, None, input_bytes=input_bytes(manifests))
        manifests += [landed.manifest for watch in watches for landed in watch.result()]
        with spark_errors():
            tables, newest = _judge(spark, storage, manifests, settings)
            found = tables.get("incidents")
            if found is not None:
                tables["incidents"] = spark.sql(AS_JUDGED, incidents=found)
            runs = [manifest.capture_id for manifest in manifests if manifest.kind == "history"]
            evidence = Evidence(tables, lambda name: tables.get(name) or table_frame(spark, name), newest, runs)
            tables["validations"] = table_frame(spark, "validations", run_suites(checks, evidence, "check"))
            return _result(tables, found, manifests, settings)


def _watch(storage: Storage, target: Target, first: list[Capture], rounds: int, interval_s: float) -> Iterator[Capture]:
    looks = [first]
    for _ in range(rounds - 1):
        time.sleep(interval_s)
        looks.append(look_at_domains(storage, target))
    # A round in which every server was silent could not learn the cluster's name.
    named = next((own for own, *_ in looks if any(server.jsz for server in server_records(own))), first[0])
    for own, *leaves in looks:
        yield replace(own, cluster=named.cluster)
        yield from leaves


def _judge(
    spark: SparkSession, storage: Storage, manifests: Sequence[Manifest], settings: Settings
) -> tuple[dict[str, DataFrame], list[str]]:
    parts = [bookkeeping_tables(spark, manifests)]
    snapshots = [manifest for manifest in manifests if manifest.kind == "snapshot"]
    batch = plan_batch(snapshots, {}, lambda *_: [])
    if snapshots:
        judged = judge_in_process(storage, snapshots, batch, settings)
        parts.append({table: spark.createDataFrame(rows, schemas()[table].ddl) for table, rows in judged.items()})
    if histories := [manifest for manifest in manifests if manifest.kind == "history"]:
        parts.append(history_tables(spark, storage, histories))
    ledgers = plan_ledgers(manifests, Reader(lambda _: None), {})
    if ledgers.judged:
        parts.append(ledger_facts(spark, storage, manifests))
        parts.append(judge_ledgers(spark, ledgers, manifests, union_tables(parts)))
    newest = [row["capture_id"] for row in batch.rounds if row["round"] == row["last_round"]]
    # With no snapshot, a ledger is what makes the suites on clusters apply.
    return union_tables(parts), newest or ledgers.judged


def _result(
    tables: dict[str, DataFrame], incidents: DataFrame | None, manifests: Sequence[Manifest], settings: Settings
) -> CheckResult:
    arrow: dict[str, Any] = {}

    def load(name: str) -> Any:
        if name in tables and name not in arrow:
            arrow[name] = tables[name].toArrow()
        return arrow.get(name)

    as_judged = Reader(load)
    as_found = Reader(lambda name: incidents.toArrow() if incidents and name == "incidents" else load(name))
    verdict = read_verdict(as_judged, settings.model_copy(update={"clusters": {}}), check_age=False)
    if any(manifest.kind == "unreadable" for manifest in manifests):
        verdict = replace(verdict, doubts=(*verdict.doubts, "Some of the input could not be read."))
    return CheckResult(
        verdict=verdict,
        findings=[record(Finding, row) for row in as_found.rows(FINDINGS)],
        servers=as_found.rows(SERVERS),
        runs=as_found.rows("SELECT * FROM run_verdicts JOIN fault_runs USING (run_id, capture_id) ORDER BY started_at"),
        rejects=as_found.rows("SELECT DISTINCT source, line, reason FROM rejects ORDER BY ALL LIMIT 100"),
    )
