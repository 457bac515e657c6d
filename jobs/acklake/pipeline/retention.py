"""What retention removes. Findings, incidents, verdicts, rejects and the list of captures are never among it."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from acklake.facts.backfill import track_sql
from acklake.lake.reader import Reader
from acklake.lake.schemas import schemas
from acklake.lake.spark.transaction import of_captures
from acklake.lake.withdrawn import Forgotten

# The bulk of a fault-test run or a ledger, and the column that names its capture.
DETAIL = {
    "history_ops": ("run_id", ["history"]),
    "replica_contents": ("capture_id", ["history"]),
    "publish_acks": ("capture_id", ["history", "ledger"]),
    "ledgers": ("capture_id", ["ledger"]),
}


@dataclass(frozen=True)
class ExpiredRows:
    conditions: dict[str, str] = field(default_factory=dict)  # SQL, for each table that has such rows
    count: int = 0
    facts_until: dict[str, datetime] = field(default_factory=dict)  # by cluster: its newest snapshot among them


def expired_captures(reader: Reader, days: float | None, forgotten: Mapping[str, Forgotten]) -> set[str]:
    """Only judged and forgotten captures expire, and only dated ones."""
    if days is None:
        return set()
    cutoff = _ago(days)
    rows = reader.rows("SELECT capture_id FROM captures WHERE captured_at < $cutoff", {"cutoff": cutoff})
    old = {capture_id for capture_id, entry in forgotten.items() if entry.captured_at and entry.captured_at < cutoff}
    return old | {row["capture_id"] for row in rows}


def expired_rows(reader: Reader, days: float | None) -> ExpiredRows:
    """Whole days of measurements. Each cluster's newest snapshot and the standing verdict stay, however old."""
    if days is None:
        return ExpiredRows()
    midnight = _ago(days).replace(hour=0, minute=0, second=0, microsecond=0)
    newest = [row["capture_id"] for row in reader.rows("SELECT capture_id FROM latest_captures")]
    old = reader.rows(
        f"""SELECT {track_sql()} AS track, max(captured_at) AS until FROM captures
        WHERE kind = 'snapshot' AND captured_at < $midnight AND NOT list_contains($newest::VARCHAR[], capture_id)
        GROUP BY track""",
        {"midnight": midnight, "newest": newest},
    )
    files = reader.rows(
        "SELECT capture_id, kind FROM captures WHERE kind IN ('history', 'ledger') AND captured_at < $midnight",
        {"midnight": midnight},
    )
    standing = [row["validation_id"] for row in reader.rows("SELECT DISTINCT validation_id FROM latest_validations")]

    before = f"DATE '{midnight:%Y-%m-%d}'"
    reasons: defaultdict[str, list[str]] = defaultdict(list)
    for table, schema in schemas().items():
        if "day" in schema.partition_by and _has_column(reader, table, "day"):
            # What logs show is judged anew from these few rows whenever another log comes.
            but_logs = " AND source <> 'log'" if table == "server_events" else ""
            reasons[table].append(f"day < {before} AND NOT {of_captures(newest)}{but_logs}")
    for table, (key, kinds) in DETAIL.items():
        reasons[table].append(of_captures((row["capture_id"] for row in files if row["kind"] in kinds), key))
    if _has_column(reader, "publish_acks", "source"):
        reasons["publish_acks"].append(f"source = 'canary' AND acked_at < {before} AND NOT {of_captures(newest)}")
    reasons["validations"].append(f"validated_at < {before} AND NOT {of_captures(standing, 'validation_id')}")
    conditions = {table: " OR ".join(f"({reason})" for reason in either) for table, either in reasons.items()}
    # Each condition is SQL to DuckDB and to Spark alike.
    counts = {
        table: reader.rows(f"SELECT count(*) AS found FROM {table} WHERE {condition}")[0]["found"]
        for table, condition in conditions.items()
    }
    return ExpiredRows(
        conditions={table: condition for table, condition in conditions.items() if counts[table]},
        count=sum(counts.values()),
        facts_until={row["track"]: row["until"] for row in old},
    )


def _has_column(reader: Reader, table: str, column: str) -> bool:
    """A table gains a newer release's columns only when that release writes to it."""
    return column in reader.result(f"FROM {table} LIMIT 0")[0]


def _ago(days: float) -> datetime:
    return datetime.now(UTC) - timedelta(days=days)
