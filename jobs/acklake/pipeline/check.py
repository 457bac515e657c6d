"""A verdict now: the same captures, rules and suites as `run`, in a temporary folder and without Delta.

Only histories, ledgers and expectations in Spark's SQL start a JVM.
"""

import importlib
import logging
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, replace
from datetime import tzinfo
from pathlib import Path

from acklake.capture.histories.jepsen import RunOptions
from acklake.capture.snapshot import SnapshotCapture
from acklake.lake.raw import Capture, Manifest
from acklake.lake.reader import Row
from acklake.lake.storage.base import FolderStorage, Storage
from acklake.model.logs import LOG_PREFIX
from acklake.pipeline.capture import Target, land_all, land_files, look_at_domains, require_evidence
from acklake.pipeline.judging.alone import arrow_table, judge_alone, reader_of, spark_on_demand
from acklake.quality.evidence import Evidence, preload_validator, run_suites
from acklake.quality.rows import Rows, as_arrow
from acklake.quality.suites import load_expectations
from acklake.settings import Settings
from acklake.status.records import Finding, record
from acklake.status.verdict import Verdict, read_verdict

log = logging.getLogger(__name__)

NO_PROBE = (
    "The ledger is held against the counters alone, which miss a loss that new writes have covered. "
    "To look its acks up, give the name of a configured cluster that has a probe."
)
FINDINGS = f"""
SELECT f.* EXCLUDE (created, is_loss), i.last_good_at, i.opened_at
FROM findings AS f
LEFT JOIN stored_incidents AS i USING (incident_id)
WHERE f.capture_id = i.shown_by OR f.run_id IS NOT NULL OR f.capture_id IN (SELECT capture_id FROM ledgers)
    OR (f.severity = 'info' AND (f.rule = 'stream_vanished' OR starts_with(f.capture_id, '{LOG_PREFIX}')))
    OR (f.severity = 'info' AND f.capture_id IN (SELECT capture_id FROM latest_captures)
        AND NOT EXISTS (FROM stored_incidents AS told WHERE told.cluster = f.cluster AND told.summary = f.summary))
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
    zone: tzinfo | None = None,
) -> CheckResult:
    expectations = load_expectations(settings.suites)
    with tempfile.TemporaryDirectory(prefix="acklake-") as folder, ThreadPoolExecutor() as pool, ExitStack() as stack:
        storage = FolderStorage(Path(folder))
        # A ledger among the files needs its cluster's name, which only the servers can give for a bare URL.
        unnamed = {
            place: look_at_domains(storage, target) for place, target in enumerate(targets) if target.name is None
        }
        names = {name for each in targets if (name := each.name)} | {str(own.cluster) for own, *_ in unnamed.values()}
        files = land_files(
            storage, paths, cluster, run_options, likely=names, otherwise=settings.clusters, zone=zone, needs_zone=False
        )
        manifests = [landed.manifest for landed in files]
        if not targets:
            require_evidence(manifests, paths)
        elif any(each.kind == "ledger" for each in manifests) and not any(each.cluster.probes for each in targets):
            log.warning(NO_PROBE)
        # The first round shows up a wrong URL or login at once. The others pass while the validator loads.
        firsts = [unnamed.get(place) or look_at_domains(storage, target) for place, target in enumerate(targets)]
        watches = [
            pool.submit(land_all, storage, _watch(storage, target, first, rounds, interval_s))
            for target, first in zip(targets, firsts, strict=True)
        ]
        spark = spark_on_demand(stack, settings, manifests)
        if any(manifest.kind in ("history", "ledger") for manifest in manifests):
            preload_validator()
            spark()
        else:
            importlib.import_module("acklake.quality.validate")
        manifests += [landed.manifest for watch in watches for landed in watch.result()]
        tables, newest = judge_alone(spark, storage, manifests, settings)
        incidents = as_arrow(tables["incidents"]).to_pylist() if "incidents" in tables else []
        tables["incidents"] = arrow_table("incidents", [_over_all_rounds(incident) for incident in incidents])
        runs = [manifest.capture_id for manifest in manifests if manifest.kind == "history"]
        evidence = Evidence(tables, lambda name: tables.get(name, arrow_table(name)), newest, runs, spark=spark)
        tables["validations"] = arrow_table("validations", run_suites(expectations, evidence, "check"))
        return _result(tables, {row["incident_id"]: row["resolved_at"] for row in incidents}, manifests, settings)


def _watch(
    storage: Storage, target: Target, first: list[SnapshotCapture], rounds: int, interval_s: float
) -> Iterator[Capture]:
    looks = [first]
    for _ in range(rounds - 1):
        time.sleep(interval_s)
        looks.append(look_at_domains(storage, target))
    # A round in which every server was silent could not learn the cluster's name.
    named = next((own for own, *_ in looks if any(server.jsz for server in own.servers)), first[0])
    for own, *leaves in looks:
        yield replace(own, cluster=named.cluster)
        yield from leaves


def _over_all_rounds(incident: Row) -> Row:
    """What was wrong in an earlier round and is mended in the last still earns a warning, but for coverage."""
    is_mended = incident["resolved_at"] and incident["rule"] != "unobserved"
    return incident | {"severity": "warning", "resolved_at": None} if is_mended else incident


def _result(
    tables: Mapping[str, Rows], mended_at: Row, manifests: Sequence[Manifest], settings: Settings
) -> CheckResult:
    reader = reader_of(tables)
    verdict = read_verdict(reader, settings.model_copy(update={"clusters": {}}), check_age=False)
    if any(manifest.kind == "unreadable" for manifest in manifests):
        verdict = replace(verdict, doubts=(*verdict.doubts, "Some of the input could not be read."))
    return CheckResult(
        verdict=verdict,
        findings=[record(Finding, row, resolved_at=mended_at.get(row["incident_id"])) for row in reader.rows(FINDINGS)],
        servers=reader.rows(SERVERS),
        runs=reader.rows("SELECT * FROM run_verdicts JOIN fault_runs USING (run_id, capture_id) ORDER BY started_at"),
        rejects=reader.rows("SELECT DISTINCT source, line, reason FROM rejects ORDER BY ALL LIMIT 100"),
    )
