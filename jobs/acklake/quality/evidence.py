"""Step 4: gives each suite its rows."""

import importlib
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from pyspark.sql import DataFrame

from acklake.lake.spark.frames import in_hand
from acklake.lake.spark.transaction import of_captures
from acklake.model.drill import CLUSTER_PREFIX, SOURCE
from acklake.quality.suites import Check, Target

OF_A_DRILL = f"startswith(cluster, '{CLUSTER_PREFIX}') <=> true"


@dataclass(frozen=True)
class Evidence:
    new: Mapping[str, DataFrame]  # the rows that this run adds
    stored: Callable[[str], DataFrame]  # a whole table, with those rows
    newest: list[str]  # each cluster's newest capture
    runs: list[str]  # the fault-test runs to judge

    def applies(self, target: Target) -> bool:
        if target.scope == "fault_runs":
            return bool(self.runs)
        if target.rows == "new":
            return target.table in self.new
        return bool(self.newest)

    def rows(self, target: Target) -> DataFrame:
        if target.scope == "fault_runs":
            return self.stored(target.table).where(of_captures(self.runs))
        if target.rows == "new":
            return self.new[target.table]
        if target.table == "incidents":
            return self.stored("incidents").where(f"resolved_at IS NULL AND NOT ({OF_A_DRILL})")
        rows = self.stored(target.table)
        return rows.where(of_captures(self.newest)) if "capture_id" in rows.columns else rows


def preload_validator() -> None:
    """Great Expectations takes seconds to import, which can pass while the JVM starts."""
    threading.Thread(target=importlib.import_module, args=["acklake.quality.validate"], daemon=True).start()


def run_suites(checks: list[Check], evidence: Evidence, validation_id: str) -> list[dict[str, Any]]:
    """Drills are judged as fault tests, but in a scope of their own, so that they change no other standing result."""
    production, drills = _apart(evidence)
    of_drills = [
        row | {"scope": "drills", "suite": f"{row['suite']} (drills)"} for row in _run(checks, drills, validation_id)
    ]
    return _run(checks, production, validation_id) + of_drills


def _run(checks: list[Check], evidence: Evidence, validation_id: str) -> list[dict[str, Any]]:
    from acklake.quality.validate import validate

    applicable = [check for check in checks if evidence.applies(check.target)]
    return validate(applicable, lambda target: in_hand(evidence.rows(target)), validation_id) if applicable else []


def _apart(evidence: Evidence) -> tuple[Evidence, Evidence]:
    """The evidence without what came from drills, and the drills' runs."""
    is_drill = f"source = '{SOURCE}' OR {OF_A_DRILL}"

    def marks(captures: DataFrame) -> dict[str, bool]:
        return {row[0]: row[1] for row in captures.selectExpr("capture_id", is_drill).collect()}

    new = marks(evidence.new["captures"]) if "captures" in evidence.new else {}
    earlier = {*evidence.newest, *evidence.runs} - new.keys()
    known = new | (marks(evidence.stored("captures").where(of_captures(earlier))) if earlier else {})
    drills = {capture_id for capture_id, mark in known.items() if mark}

    def without_drills(rows: DataFrame) -> DataFrame:
        added = drills & new.keys()
        return rows.where(f"NOT {of_captures(added)}") if added and "capture_id" in rows.columns else rows

    only_drills = bool(new) and all(new.values())
    production = Evidence(
        new={} if only_drills else {table: without_drills(rows) for table, rows in evidence.new.items()},
        stored=evidence.stored,
        newest=[capture_id for capture_id in evidence.newest if capture_id not in drills],
        runs=[run_id for run_id in evidence.runs if run_id not in drills],
    )
    return production, replace(evidence, new={}, newest=[], runs=[run for run in evidence.runs if run in drills])
