"""What the terminal says about a lake."""

from dataclasses import dataclass

from acklake.lake.reader import Reader, Row
from acklake.model.catalogue import STANDING_RULES
from acklake.settings import Settings
from acklake.status import queries
from acklake.status.records import Incident, judged_incidents
from acklake.status.verdict import Verdict, read_verdict
from acklake.status.watching import Watching, read_watching

OPEN = f"""
SELECT * FROM open_incidents
ORDER BY silenced_until IS NOT NULL, severity, rule IN {STANDING_RULES}, opened_at DESC,
    cluster, rule, incident_id
"""
RUNS = """
SELECT * FROM fault_runs LEFT JOIN run_verdicts USING (run_id, capture_id)
WHERE run_id NOT IN (SELECT run_id FROM drills)
ORDER BY started_at DESC NULLS LAST, test_name, run_id LIMIT 20
"""


@dataclass(frozen=True)
class Overview:
    verdict: Verdict
    open: list[Incident]
    runs: list[Row]  # other than drills
    drills: list[Row]
    proofs: list[Row]
    watching: dict[str, Watching]


def read_overview(reader: Reader, settings: Settings) -> Overview:
    drills = queries.DRILLS.rows(reader)
    proofs = queries.EXPOSURE_PROOF.rows(reader) if drills else []
    verdict = read_verdict(reader, settings)
    incidents = judged_incidents(reader.rows(OPEN), verdict)
    return Overview(verdict, incidents, reader.rows(RUNS), drills, proofs, read_watching(reader, settings, verdict))
