"""From what Great Expectations found to the rows of `validations`: whom a failure counts against, and how long."""

import json
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from acklake.lake.reader import Row
from acklake.quality.contracts import SUITE
from acklake.quality.suites import Expectation

STREAM = ("cluster", "account", "stream")
IDENTIFYING = ("incident_id", *STREAM, "capture_id")
OF_FAULT_TESTS = " (fault tests)"
KEPT = "{} keeps its contract"


@dataclass(frozen=True)
class Outcome:
    success: bool
    result: Row = field(default_factory=dict)  # Great Expectations' own, with sample rows in place of its long lists
    unexpected_count: int | None = 0
    failing: Sequence[Row] = ()  # the IDENTIFYING columns of every row that failed. Empty unless all are known
    error: str | None = None


def validation_row(expectation: Expectation, outcome: Outcome) -> Row:
    """One that crashes is `unknown`: neither a pass nor the failure that it looks like."""
    names_incidents = expectation.subject.table == "incidents" and not expectation.is_about_lake
    return {
        "suite": expectation.suite,
        "position": expectation.position,
        "expectation": expectation.label,
        "table_name": expectation.subject.table,
        "scope": expectation.subject.scope,
        "severity": expectation.severity,
        "success": outcome.success,
        "verdict": "ok" if outcome.success else "unknown" if outcome.error else expectation.verdict,
        "unexpected_count": outcome.unexpected_count,
        "incident_ids": _values(outcome.failing, "incident_id") if names_incidents else None,
        "clusters": _values(outcome.failing, "cluster"),
        "streams": _streams(outcome.failing),
        "error": outcome.error,
        "result": json.dumps(outcome.result, default=str) if outcome.result else None,
    }


def contract_rows(expectation: Expectation, outcome: Outcome, captures: Mapping[str, Row]) -> list[Row]:
    """A broken contract counts against the clusters or fault tests whose rows broke it, or else all that are new."""
    row = validation_row(expectation, outcome)
    if outcome.success or outcome.error:
        return [row]
    places = [captures.get(each.get("capture_id") or "", {}) | _given(each) for each in outcome.failing]
    places = places or list(captures.values())
    of_clusters = [place for place in places if place.get("kind") != "history"]
    named = {"clusters": _values(of_clusters, "cluster"), "streams": _streams(of_clusters)}
    rows = [row | named] if of_clusters or not places else []
    if len(of_clusters) < len(places):
        nobody = {"clusters": None, "streams": None}
        rows.append(row | nobody | {"suite": expectation.suite + OF_FAULT_TESTS, "scope": "fault_runs"})
    return rows


def still_broken(
    rows: list[Row], broken: Sequence[Row], expectations: list[Expectation], waiting: Collection[str], *, has_news: bool
) -> list[Row]:
    """The rows, with the earlier breaches of the `waiting` clusters, which this run has no newer capture of."""
    suites = {each.suite for each in expectations if each.is_about_lake}
    merged = list(rows)
    for old in broken:
        clusters = [name for name in old["clusters"] or () if name in waiting]
        if old["suite"] not in suites or not (clusters or (old["clusters"] is None and not has_news)):
            continue
        streams = [stream for stream in old["streams"] or () if stream["cluster"] in clusters]
        kept = old | {"clusters": clusters or None, "streams": streams or None}
        same = ("suite", "expectation", "scope")
        if fresh := next((row for row in merged if all(row[name] == old[name] for name in same)), None):
            merged.remove(fresh)
            kept = kept if fresh["success"] else _joined(fresh, kept)
        merged.append(kept)
    if broken and not any(row["scope"] == "lake" for row in merged):
        # Their suite is gone. Only a newer result of the same scope ends them.
        merged.append(broken[0] | {"verdict": "ok"})
    return merged


def condensed(rows: list[Row], expectations: list[Expectation]) -> list[Row]:
    """A contract that holds is logged as one row. Its results say nothing but that, and there are many."""
    clauses = {(each.suite, each.label) for each in expectations if each.is_contract}
    faulty = {row["table_name"] for row in rows if row["suite"].startswith(SUITE) and not row["success"]}
    others: list[Row] = []
    kept: dict[str, Row] = {}
    for row in rows:
        if (row["suite"], row["expectation"]) in clauses and row["table_name"] not in faulty:
            kept.setdefault(row["table_name"], row | {"expectation": KEPT.format(row["table_name"]), "result": None})
        else:
            others.append(row)
    return [*others, *kept.values()]


def _joined(fresh: Row, old: Row) -> Row:
    clusters = fresh["clusters"] and old["clusters"] and sorted({*fresh["clusters"], *old["clusters"]})
    return fresh | {"clusters": clusters, "streams": _streams([*(fresh["streams"] or ()), *(old["streams"] or ())])}


def _given(row: Row) -> Row:
    return {name: value for name, value in row.items() if value is not None}


def _values(rows: Iterable[Row], column: str) -> list[str] | None:
    values = {row.get(column) for row in rows}
    return sorted(map(str, values)) if values and None not in values else None


def _streams(rows: Iterable[Row]) -> list[Row] | None:
    named = {tuple(str(row.get(name) or "") for name in STREAM) for row in rows if row.get("stream")}
    return [{name: value or None for name, value in zip(STREAM, each, strict=True)} for each in sorted(named)] or None
