"""What to say of evidence that is dated in the future. Its cluster is not known until someone has dealt with it."""

from datetime import UTC, datetime

from acklake.lake.reader import Reader
from acklake.lake.withdrawn import CLOCKS_MAY_DIFFER, FROM_THE_FUTURE
from acklake.text.words import counted, moment

# A ledger whose times have no zone may look up to 14 hours ahead.
FUTURE = """
SELECT cluster, count(*) AS captures, max(captured_at) AS latest, max_by(capture_id, captured_at) AS capture_id,
    bool_and(kind = 'unreadable') AS is_set_aside
FROM captures
WHERE capture_id IN (SELECT capture_id FROM rejects WHERE starts_with(reason, $reason))
    OR (kind = 'snapshot' AND captured_at > $latest) OR (kind = 'ledger' AND captured_at > $latest + INTERVAL 14 HOUR)
GROUP BY cluster
"""


def read_set_aside(reader: Reader, *, has_lake: bool = True) -> dict[str | None, str]:
    """A sentence for each cluster that has such evidence."""
    sentences = {}
    for row in reader.rows(FUTURE, {"reason": FROM_THE_FUTURE, "latest": datetime.now(UTC) + CLOCKS_MAY_DIFFER}):
        what = f"{counted(row['captures'], 'capture')} of {row['cluster'] or 'no cluster'} dated in the future"
        what += f" ({row['capture_id']}, {moment(row['latest'])})"
        if row["is_set_aside"]:
            fix = ", then clear this with `acklake forget --future`" if has_lake else ""
            sentences[row["cluster"]] = f"Set aside: {what}. Correct the wrong clock{fix}."
        else:
            sentences[row["cluster"]] = f"The tables hold {what}. Check this machine's clock, then run `acklake run`."
    return sentences
