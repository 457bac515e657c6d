"""The verdict: the suites' standing results, and the age of each cluster's last capture."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import compress

from acklake.lake.reader import Reader, Row
from acklake.settings import Settings
from acklake.status.set_aside import read_set_aside
from acklake.status.unverified import Unverified, read_unverified
from acklake.text.words import moment, subject

# Not knowing is worse than a warning, but must not hide what is known to be critical.
LEVELS = ("ok", "warning", "unknown", "critical")
UNKNOWN_CAUSES = ("stale", "unanswered", "unchecked", "misdated")
EXIT_CODES = {"ok": 0, "warning": 1, "critical": 2, "unknown": 3}
NAMED_STREAMS = 3
# The subquery is that of `latest_validations`, so the log is scanned once for both.
DRILL_VERDICTS = """
SELECT verdict FROM validations
WHERE scope = 'drills' AND validated_at IN (/* few */ SELECT max(validated_at) FROM validations GROUP BY scope)
QUALIFY validated_at = max(validated_at) OVER ()
"""
# The clusters that were ever collected live: when that last was, and the first import that is newer.
COLLECTED = """
SELECT cluster, collected_at, min(captured_at) FILTER (captured_at > collected_at) AS imported_from
FROM (
    SELECT *, max(captured_at) FILTER (live) OVER (PARTITION BY cluster) AS collected_at
    FROM captures WHERE kind = 'snapshot'
)
WHERE collected_at IS NOT NULL GROUP BY cluster, collected_at
"""


def worst(levels: Iterable[str]) -> str:
    return max(levels, key=LEVELS.index, default="ok")


@dataclass(frozen=True)
class ClusterVerdict:
    cluster: str
    verdict: str
    captured_at: datetime | None
    answered: int
    servers: int
    doubt: str | None  # why its state is not known
    collected_at: datetime | None  # its newest live capture
    unknown_for: tuple[str, ...]  # those of UNKNOWN_CAUSES that hold, even where the verdict is critical
    set_aside: str | None = None  # what there is to say of its evidence from the future


@dataclass(frozen=True)
class Verdict:
    clusters: tuple[ClusterVerdict, ...]
    fault_runs: str | None  # of the runs that were ingested last, if there are any
    failures: tuple[Row, ...]  # rows of `standing_failures`
    doubts: tuple[str, ...]  # reasons for `unknown` that concern no one cluster
    drills: str | None = None  # of those that were ingested last
    unverified: tuple[Unverified, ...] = ()

    @property
    def level(self) -> str:
        """Of the clusters. Fault tests and drills are meant to fail, so they count only where there is no cluster."""
        of_tests = [level for level in (self.fault_runs, self.drills) if level]
        levels = [cluster.verdict for cluster in self.clusters] or of_tests or ["unknown"]
        return worst([*levels, *(["unknown"] if self.doubts else [])])

    @property
    def gate(self) -> str:
        """For `--fail-on` and `check`. Imported fault tests count beside clusters, and drills do not."""
        return worst([self.level, self.fault_runs or "ok"])

    @property
    def failed_expectations(self) -> list[Row]:
        """The failures that no incident stands for."""
        shown = ("suite", "expectation", "scope", "verdict", "cluster", "streams", "error")
        return [{name: row[name] for name in shown} for row in self.failures if not row["incident_id"]]

    @property
    def why_no_level(self) -> str:
        """What to say of an open incident that is not silenced, and that no failed check names."""
        has_crashed = any(row["error"] and row["scope"] == "clusters" for row in self.failures)
        return "a suite crashed" if has_crashed else "fails no suite"


def read_verdict(reader: Reader, settings: Settings, *, check_age: bool = True) -> Verdict:
    failures = reader.rows("SELECT * FROM standing_failures ORDER BY suite, expectation, cluster, incident_id")
    scopes = {row["scope"] for row in reader.rows("SELECT DISTINCT scope FROM latest_validations")}
    latest = {row["cluster"]: row for row in reader.rows("SELECT * FROM latest_captures")}
    collected = {row["cluster"]: row for row in reader.rows(COLLECTED)}
    set_aside = read_set_aside(reader, has_lake=check_age)
    clusters = []
    for name in sorted(_with_those_of_files(reader, latest.keys() | settings.clusters.keys())):
        capture = latest.get(name, {"captured_at": None, "answered": 0, "servers": 0})
        doubt = _doubt(name, latest.get(name), collected.get(name), settings, check_age=check_age)
        failed = [row["verdict"] for row in failures if row["scope"] != "fault_runs" and row["cluster"] in (name, None)]
        aside = set_aside.pop(name, None)
        is_unanswered = name in latest and not capture["answered"]
        causes = (doubt, is_unanswered, "unknown" in failed and not is_unanswered, aside)
        clusters.append(
            ClusterVerdict(
                cluster=name,
                verdict=worst([*failed, "unknown" if doubt or aside else "ok"]),
                captured_at=capture["captured_at"],
                answered=capture["answered"],
                servers=capture["servers"],
                doubt=doubt or ("none of its servers answered" if is_unanswered else None),
                collected_at=collected[name]["collected_at"] if name in collected else None,
                unknown_for=tuple(compress(UNKNOWN_CAUSES, causes)),
                set_aside=aside,
            )
        )

    listed = {row.cluster for row in clusters}
    doubts = {
        failure_text(row) for row in failures if row["error"] or (_is_breach(row) and row["cluster"] not in listed)
    }
    doubts.update(set_aside.values())
    of_drills = [row["verdict"] for row in reader.rows(DRILL_VERDICTS)]
    if not (of_drills or scopes & {"clusters", "fault_runs"}) or (latest and "clusters" not in scopes):
        advice = "run `acklake collect` or `acklake import`, then `acklake run`"
        doubts.add(f"Nothing has been judged yet in {settings.lake}: {advice}.")
    of_runs = worst(row["verdict"] for row in failures if row["scope"] == "fault_runs")
    return Verdict(
        clusters=tuple(clusters),
        fault_runs=of_runs if "fault_runs" in scopes else None,
        failures=tuple(failures),
        doubts=tuple(sorted(doubts)),
        drills=worst(of_drills) if of_drills else None,
        unverified=tuple(read_unverified(reader)),
    )


def failure_text(row: Row) -> str:
    """Of a row of `standing_failures` that names no incident."""
    if row["error"]:
        return f'The suite {row["suite"]} could not check "{row["expectation"]}": {row["error"]}'
    places = [subject(stream) for stream in row["streams"] or ()] or ([row["cluster"]] if row["cluster"] else [])
    more = f" and {len(places) - NAMED_STREAMS:,} more" if len(places) > NAMED_STREAMS else ""
    where = f" for {', '.join(places[:NAMED_STREAMS])}{more}" if places else ""
    what = "A table breaks its contract" if _is_breach(row) else f"The suite {row['suite']} fails"
    return f'{what}{where}: "{row["expectation"]}".'


def _is_breach(row: Row) -> bool:
    return bool(row["scope"] == "lake" and row["verdict"] == "unknown")


def _with_those_of_files(reader: Reader, names: set[str]) -> set[str]:
    """The loss of a ledger that has no cluster counts against all, so it needs a line only where there is none."""
    rows = reader.rows("SELECT DISTINCT cluster FROM captures WHERE kind IN ('ledger', 'log')")
    named = names | {row["cluster"] for row in rows if row["cluster"]}
    return {"The ledger's cluster"} if rows and not named else named


def _doubt(name: str, capture: Row | None, collected: Row | None, settings: Settings, *, check_age: bool) -> str | None:
    """A configured cluster must be fresh. So must any that was ever collected live, while none is configured."""
    if capture is None and name not in settings.clusters:
        return "it has no snapshot, and a log or a ledger cannot show that its messages are intact"
    if capture is None:
        return "it is configured, and no capture of it has been judged"
    is_watched = name in settings.clusters or (collected and not settings.clusters)
    if not (check_age and is_watched):
        return None
    if capture["captured_at"] is None:
        return "it is configured, and its only evidence is undated"
    now, fresh_for = datetime.now(UTC), timedelta(seconds=settings.stale_after_s)
    if abs(age := now - capture["captured_at"]) > fresh_for:
        cause = "collection or processing has stopped" if age > timedelta() else "a clock is wrong"
        return f"its last judged capture is from {moment(capture['captured_at'])}, so {cause}"
    # Imports take the place of `collect` only once they have kept coming.
    has_stopped = collected and now - collected["collected_at"] > fresh_for
    if collected and has_stopped and capture["captured_at"] - collected["imported_from"] <= fresh_for:
        return f"its last live capture is from {moment(collected['collected_at'])}, so collection has stopped"
    return None
