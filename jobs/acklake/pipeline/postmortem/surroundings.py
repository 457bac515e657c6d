"""The captures of a lake from which an incident follows."""

from datetime import timedelta

from acklake.capture.exported.folders import capture_of
from acklake.errors import AcklakeError
from acklake.facts.backfill import is_backfill, is_backfill_sql
from acklake.lake.raw import Capture, open_capture
from acklake.lake.reader import Reader
from acklake.lake.storage.base import Storage
from acklake.status.explanation.captures import span_of
from acklake.status.records import Incident

AFTER = 3
LOGGED_WITHIN = timedelta(hours=1)
# Of an incident that has lasted long, its beginning, the capture that its summary quotes, and its end.
SNAPSHOTS = f"""
WITH placed AS (
    SELECT capture_id, captured_at, row_number() OVER (ORDER BY captured_at, capture_id) AS place FROM captures
    WHERE kind = 'snapshot' AND cluster = $cluster AND captured_at IS NOT NULL AND {is_backfill_sql()} = $is_backfill
),
marks AS (
    SELECT place FROM placed WHERE list_contains($named::VARCHAR[], capture_id)
    UNION SELECT coalesce(max(place) FILTER (captured_at <= time), 0)
    FROM placed, (SELECT unnest($times::TIMESTAMPTZ[]) AS time) GROUP BY time
)
SELECT DISTINCT capture_id FROM placed
JOIN marks ON placed.place BETWEEN marks.place - $before AND marks.place + {AFTER}
"""
LOGS = """
SELECT DISTINCT capture_id FROM server_events
WHERE source = 'log' AND cluster = $cluster AND "at" BETWEEN $since::TIMESTAMPTZ AND $until::TIMESTAMPTZ
"""
LEDGERS = """
SELECT DISTINCT capture_id FROM ledgers
WHERE cluster = $cluster AND stream = $stream AND from_seq <= $to_seq AND to_seq >= $from_seq
"""


def captures_around(storage: Storage, reader: Reader, incident: Incident, before: int) -> list[Capture]:
    """With so many snapshots `before` each of its moments. Those that retention has removed are left out."""
    since, until = span_of(incident)
    named = [name for name in (incident.opened_by, incident.shown_by, incident.ended_by) if name]
    of_cluster = {"cluster": incident.cluster}
    times = [at for at in (since, until, incident.opened_at) if at]
    marks = {"named": named, "times": times, "before": before, "is_backfill": is_backfill(incident.opened_by)}
    rows = reader.rows(SNAPSHOTS, of_cluster | marks)
    if since and until:
        rows += reader.rows(LOGS, of_cluster | {"since": since - LOGGED_WITHIN, "until": until + LOGGED_WITHIN})
    if incident.rule == "acked_loss":
        rows += reader.rows(
            LEDGERS, {name: vars(incident)[name] for name in ("cluster", "stream", "from_seq", "to_seq")}
        )
    captures = []
    for capture_id in sorted({*named, *(row["capture_id"] for row in rows)}):
        manifest = open_capture(storage, capture_id)
        if manifest and manifest.kind != "unreadable":
            files = ((name, storage.read(manifest.key(name)) or b"") for name in manifest.sha256)
            captures.append(capture_of(manifest, files))
        elif capture_id == incident.opened_by:
            raise AcklakeError(
                f"{storage.uri(f'raw/{capture_id}')}, which opened this incident, is damaged or has been removed, as "
                "retention.raw_days does. Restore it from a backup."
            )
    return captures
