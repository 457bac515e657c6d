"""What the probes could not verify. Each reading's reason says why, and what to change."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC

from acklake.lake.reader import Reader
from acklake.status.labels import one_line
from acklake.text.words import counted

# A budget may cut one reading short, and the next goes on. It is worth saying once it has lasted this many captures.
LASTING = 3
MOST_REASONS = 6
MOST_NAMED = 3

# Only a live capture has probes, so an import must not take its place.
RECENT = f"""
SELECT capture_id, captured_at,
    row_number() OVER (PARTITION BY cluster ORDER BY captured_at DESC, capture_id DESC) AS back
FROM captures WHERE kind = 'snapshot' AND live AND cluster IN (SELECT cluster FROM latest_captures)
QUALIFY back <= {LASTING}
"""
# `day` keeps the scan to the newest partitions.
UNVERIFIED = f"""
WITH readings AS (
    SELECT *,
        count(*) FILTER (outcome <> 'read') OVER (PARTITION BY cluster, account, stream, source, ledger_id) AS short
    FROM stream_readings JOIN ({RECENT}) USING (capture_id)
    WHERE day >= $day
)
SELECT cluster, coalesce(reason, 'no reason was recorded') AS why, list(DISTINCT source ORDER BY source) AS sources,
    list_sort(list(DISTINCT concat_ws(' / ', account, stream))) AS places, bool_and(stream IS NULL) AS is_of_accounts
FROM readings
WHERE back = 1 AND (outcome IN ('could_not_verify', 'failed') OR outcome = 'partly_read' AND short = {LASTING})
GROUP BY cluster, why
ORDER BY bool_or(outcome = 'failed') DESC, len(places) DESC, cluster, why
"""


@dataclass(frozen=True)
class Unverified:
    cluster: str
    reason: str
    sources: list[str]  # the probes that it holds up
    places: list[str]  # each is `account / stream`, or an account alone
    is_of_accounts: bool  # no stream of them could be read


def read_unverified(reader: Reader) -> list[Unverified]:
    """One per cluster and reason, as of the cluster's newest live capture. Failures come first, then the widest."""
    (span,) = reader.rows(f"SELECT min(captured_at) AS first_at FROM ({RECENT})")
    if span["first_at"] is None:
        return []
    return [Unverified(*row) for row in reader.result(UNVERIFIED, {"day": span["first_at"].astimezone(UTC).date()})[1]]


def unverified_lines(gaps: Sequence[Unverified]) -> list[str]:
    """A few lines, however many streams and reasons there are."""
    lines = [_line(gap) for gap in gaps[:MOST_REASONS]]
    if rest := gaps[MOST_REASONS:]:
        places = len({(gap.cluster, place) for gap in rest for place in gap.places})
        lines.append(f"Not verified for other reasons: {places:,} more. `acklake status --format json` lists them all.")
    return lines


def _line(gap: Unverified) -> str:
    named = ", ".join(one_line(place, 80) for place in gap.places[:MOST_NAMED])
    named += ", ..." if len(gap.places) > MOST_NAMED else ""
    what = counted(len(gap.places), "account" if gap.is_of_accounts else "stream")
    by = "" if gap.is_of_accounts else f" by {' or '.join(gap.sources)}"
    return (
        f"Not verified{by}: {what} in {one_line(gap.cluster, 80)} ({named}): {one_line(gap.reason, 600).rstrip('.')}."
    )
