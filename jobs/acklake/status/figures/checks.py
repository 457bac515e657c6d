"""The suites' standing results, after what people have decided since the run, and with what each failure is about."""

import json
from dataclasses import dataclass

from acklake.lake.reader import Row
from acklake.status.records import URGENCY, Incident
from acklake.status.scope import Query
from acklake.status.verdict import Verdict

VALIDATIONS = Query("SELECT * FROM latest_validations ORDER BY success, suite, position", {})


@dataclass(frozen=True)
class Check:
    suite: str
    expectation: str
    table: str | None
    result: str  # `held`, `failed`, `crashed`, or what has become of its incidents
    tone: str
    error: str | None
    failing_rows: int | None
    clusters: list[str]
    incidents: list[Incident]  # those that still fail it
    samples: list[Row]  # of the failing rows, where they are no incidents
    is_of_runs: bool

    @property
    def fails(self) -> bool:
        return self.result in ("failed", "crashed")


def standing_checks(validations: list[Row], verdict: Verdict, incidents: list[Incident]) -> list[Check]:
    """The worst come first."""
    by_id = {incident.incident_id: incident for incident in incidents}
    checks = []
    for row in validations:
        own = [
            each
            for each in verdict.failures
            if (each["suite"], each["expectation"]) == (row["suite"], row["expectation"])
        ]
        # A failure that is only for information is in no verdict, so no decision takes it out of one.
        named = set(row["incident_ids"] or ()) if row["verdict"] == "ok" else {each["incident_id"] for each in own}
        still = [each for each in incidents if each.incident_id in named and not each.resolved_at]
        result, tone = ("crashed" if row["error"] else "failed"), "info" if row["verdict"] == "ok" else row["verdict"]
        if row["success"]:
            result, tone = "held", "ok"
        elif row["incident_ids"] and not still:
            fates = {by_id[name].label for name in row["incident_ids"] if name in by_id and not by_id[name].resolved_at}
            result, tone = f"{' or '.join(sorted(fates)) or 'resolved'} since", "info"
        check = Check(
            suite=row["suite"],
            expectation=row["expectation"],
            table=row["table_name"],
            result=result,
            tone=tone,
            error=row["error"],
            failing_rows=len(still) if row["incident_ids"] else row["unexpected_count"],
            clusters=sorted({str(each.cluster) for each in still} if row["incident_ids"] else row["clusters"] or ()),
            incidents=still,
            samples=[] if row["incident_ids"] else json.loads(row["result"] or "{}").get("unexpected_rows", []),
            is_of_runs=row["scope"] == "fault_runs",
        )
        checks.append(check)
    return sorted(checks, key=lambda check: (not check.fails, URGENCY.index(check.tone)))
