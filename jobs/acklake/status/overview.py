"""What the terminal says about a lake."""

from dataclasses import dataclass, replace
from operator import attrgetter

from acklake.lake.reader import Reader, Row
from acklake.settings import Settings
from acklake.status import queries
from acklake.status.figures.period import record_span, report_period
from acklake.status.records import Incident
from acklake.status.scope import asking
from acklake.status.standing import Standing
from acklake.status.verdict import Verdict, read_verdict
from acklake.status.watching import Watching, read_watching

RUNS = """
SELECT * FROM fault_runs LEFT JOIN run_verdicts USING (run_id, capture_id)
WHERE run_id NOT IN (SELECT run_id FROM drills)
ORDER BY started_at DESC NULLS LAST, test_name, run_id LIMIT 20
"""


@dataclass(frozen=True)
class Overview:
    standing: Standing
    runs: list[Row]  # other than drills
    drills: list[Row]
    proofs: list[Row]
    watching: dict[str, Watching]

    @property
    def verdict(self) -> Verdict:
        """With the clusters in order of name."""
        return replace(
            self.standing.verdict, clusters=tuple(sorted(self.standing.verdict.clusters, key=attrgetter("cluster")))
        )

    @property
    def open(self) -> list[Incident]:
        return self.standing.open


def read_overview(reader: Reader, settings: Settings) -> Overview:
    drills = queries.DRILLS.rows(reader)
    proofs = queries.EXPOSURE_PROOF.rows(reader) if drills else []
    verdict, ask = read_verdict(reader, settings), asking(reader)
    standing = Standing(ask, verdict, report_period(record_span(ask, settings), settings))
    return Overview(standing, reader.rows(RUNS), drills, proofs, read_watching(reader, settings, verdict))
