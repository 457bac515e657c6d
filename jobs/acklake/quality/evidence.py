"""Step 4: gives each suite its rows. `run` and `check` both come through here."""

import importlib
import threading
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from acklake.lake.reader import Row
from acklake.lake.schemas import schemas
from acklake.model.drill import CLUSTER_PREFIX, SOURCE
from acklake.quality.results import Outcome, condensed, contract_rows, still_broken, validation_row
from acklake.quality.rows import Rows, among, as_arrow, at_hand, measures, select, with_every_column
from acklake.quality.suites import Expectation, Subject

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

# Of `captures` and `incidents`. Nothing else in this package knows how a drill is marked.
OF_A_DRILL = f"coalesce(left(cluster, {len(CLUSTER_PREFIX)}) = '{CLUSTER_PREFIX}', false)"
IS_DRILL_CAPTURE = f"coalesce(source = '{SOURCE}', false) OR {OF_A_DRILL}"
BROKEN_CONTRACTS = "SELECT * FROM latest_validations WHERE scope = 'lake' AND verdict <> 'ok'"


@dataclass(frozen=True)
class Evidence:
    new: Mapping[str, Rows]  # the rows that this run adds
    stored: Callable[[str], Rows]  # a whole table, with those rows
    newest: list[str]  # each cluster's newest capture
    runs: list[str]  # the fault-test runs to judge
    broken: Sequence[Row] = ()  # what BROKEN_CONTRACTS gave before this run
    spark: "Callable[[], SparkSession] | None" = None  # for rows in Arrow. Only an expectation that needs it calls it
    added: frozenset[str] = frozenset()  # the captures in `new`

    def applies(self, expectation: Expectation) -> bool:
        subject = expectation.subject
        if subject.scope == "fault_runs":
            return bool(self.runs)
        if subject.rows == "new":
            return subject.table in self.new
        return bool(self.newest) and (bool(self.new) or not expectation.is_contract)

    def rows(self, subject: Subject, *, is_contract: bool = False) -> Rows:
        """A contract also tests the columns' types in Spark, so it gets Spark's own rows."""
        table = subject.table
        if subject.rows == "new" and subject.scope != "fault_runs":
            return self.new[table]
        if table == "incidents" and subject.scope != "fault_runs":
            rows = with_every_column(self.stored(table), table)
            rows = rows if is_contract else at_hand(rows)
            return select(rows, f"resolved_at IS NULL AND NOT {OF_A_DRILL}")
        if "capture_id" not in schemas()[table].names:
            return with_every_column(self.stored(table), table)
        wanted = self.runs if subject.scope == "fault_runs" else self.newest
        if table in self.new and self.added.issuperset(wanted) and not is_contract:
            return select(at_hand(self.new[table]), among(wanted))
        return select(with_every_column(self.stored(table), table), among(wanted))


def preload_validator() -> None:
    """Great Expectations takes seconds to import, which can pass while the JVM starts."""
    threading.Thread(target=importlib.import_module, args=["acklake.quality.validate"], daemon=True).start()


def run_suites(expectations: list[Expectation], evidence: Evidence, validation_id: str) -> list[Row]:
    """The rows of `validations`."""
    new = _captures(at_hand(evidence.new["captures"])) if "captures" in evidence.new else {}
    earlier = {*evidence.newest, *evidence.runs} - new.keys()
    known = new | (_captures(select(evidence.stored("captures"), among(earlier))) if earlier else {})
    production, drills = _apart(evidence, new, known)

    added = {capture_id: capture for capture_id, capture in new.items() if not capture["is_drill"]}
    rows = [
        row
        for each, outcome in _outcomes(expectations, production)
        for row in (contract_rows(each, outcome, added) if each.is_about_lake else [validation_row(each, outcome)])
    ]
    waiting = {known[capture_id]["cluster"] for capture_id in earlier & known.keys() & set(production.newest)}
    rows = condensed(still_broken(rows, evidence.broken, expectations, waiting, has_news=bool(added)), expectations)
    rows += [
        validation_row(each, outcome) | {"scope": "drills", "suite": f"{each.suite} (drills)"}
        for each, outcome in _outcomes(expectations, drills)
    ]
    stamp = {"validation_id": validation_id, "validated_at": datetime.now(UTC)}
    return [row | stamp for row in rows]


def _outcomes(expectations: list[Expectation], evidence: Evidence) -> list[tuple[Expectation, Outcome]]:
    groups = defaultdict(list)
    for each in filter(evidence.applies, expectations):
        groups[each.subject, each.is_contract].append(each)
    if not groups:
        return []
    from acklake.quality.validate import Validator

    validator = Validator(evidence.spark)
    outcomes = []
    for (subject, is_contract), alike in groups.items():
        rows = evidence.rows(subject, is_contract=is_contract)
        if is_contract:
            outcomes += validator.contract(alike, rows)
        else:
            outcomes += validator.policy(alike, select(rows, adding=measures(subject.table)))
    return outcomes


def _captures(rows: Rows) -> dict[str, Row]:
    """`is_drill` is worked out anew, since a row that is older than the column has none."""
    marked = as_arrow(select(rows, adding={"mark": f"({IS_DRILL_CAPTURE})"}))
    named = marked.select(["capture_id", "cluster", "kind"]).append_column("is_drill", marked["mark"])
    return {row["capture_id"]: row for row in named.to_pylist()}


def _apart(evidence: Evidence, new: Mapping[str, Row], known: Mapping[str, Row]) -> tuple[Evidence, Evidence]:
    """The evidence without drills, and the drills' runs: fault tests that must change no other standing result."""
    drills = {capture_id for capture_id, capture in known.items() if capture["is_drill"]}
    added = drills & new.keys()

    def without_drills(table: str, rows: Rows) -> Rows:
        return select(rows, f"NOT {among(added)}") if added and "capture_id" in schemas()[table].names else rows

    only_drills = bool(new) and added == new.keys()
    production = replace(
        evidence,
        added=frozenset(new),
        new={} if only_drills else {table: without_drills(table, rows) for table, rows in evidence.new.items()},
        newest=[capture_id for capture_id in evidence.newest if capture_id not in drills],
        runs=[run_id for run_id in evidence.runs if run_id not in drills],
    )
    return production, replace(evidence, new={}, newest=[], runs=[run for run in evidence.runs if run in drills])
