"""Whether `acklake watch` looks at each cluster, how often, and for how long nobody did."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from acklake.lake.reader import Reader
from acklake.settings import Settings
from acklake.status.labels import duration, one_line
from acklake.status.scope import Scope
from acklake.status.verdict import Verdict

MOST_NAMED = 3
# Two watchers can overlap, so each span counts from where all the earlier ones have ended.
WATCHED = """
WITH spans AS (
    SELECT cluster, capture_id, server, from_at, to_at, interval_s, max(to_at) OVER (
        PARTITION BY cluster ORDER BY from_at, to_at ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
    ) AS covered_to, max(to_at) OVER (PARTITION BY cluster) AS last_at
    FROM watched_spans WHERE what = 'tips' AND day >= $first_day
),
known AS (
    SELECT cluster, greatest(min(captured_at) FILTER (live), $start) AS since
    FROM captures WHERE kind = 'snapshot' GROUP BY cluster HAVING bool_or(live)
)
SELECT cluster, since, last_at,
    count(DISTINCT server) FILTER (to_at > last_at - INTERVAL 1 MINUTE) AS servers,
    max(interval_s) FILTER (to_at > last_at - INTERVAL 1 MINUTE) AS interval_s,
    coalesce(sum(greatest(0, epoch(least(to_at, $end)) - epoch(greatest(from_at, covered_to, since))))
        FILTER (to_at IS NOT NULL), 0) AS watched_s
FROM known LEFT JOIN spans USING (cluster)
GROUP BY cluster, since, last_at
"""
STREAMING = """
SELECT DISTINCT cluster FROM server_states
WHERE product = 'streaming' AND capture_id IN (SELECT capture_id FROM latest_captures)
    AND (day IN (/* few */ SELECT day FROM latest_days) OR day IS NULL)
"""


@dataclass(frozen=True)
class Watching:
    cluster: str
    is_watched: bool = False
    watched_until: datetime | None = None  # the last look that has been judged
    servers: int = 0  # those that it saw in its last minute
    interval_s: float | None = None  # the longest time between two looks, in the spans that end then
    unwatched_s: float | None = None  # of the period, since the first live capture. None if there was none

    @property
    def pace(self) -> str:
        if not self.is_watched:
            return "no"
        return "yes" if self.interval_s is None else f"every {duration(self.interval_s)}"

    @property
    def sentence(self) -> str:
        now = f"Watched {self.pace}".removesuffix(" yes") if self.is_watched else "Not watched"
        return f"{now}. Nobody watched for {duration(self.unwatched_s)}." if self.unwatched_s else f"{now}."


def read_watching(reader: Reader, settings: Settings, verdict: Verdict, days: float = 1) -> dict[str, Watching]:
    """By cluster, over the last `days`. NATS Streaming has no tips to watch, so its clusters are left out."""
    now = datetime.now(UTC)
    found = {row["cluster"]: row for row in Scope(now - timedelta(days=days), now).query(WATCHED).rows(reader)}
    streaming = {row["cluster"] for row in reader.rows(STREAMING)}
    watching = {row.cluster: Watching(row.cluster) for row in verdict.clusters if row.cluster not in streaming}
    for name in watching.keys() & found.keys():
        row = found[name]
        is_watched = row["last_at"] is not None and (now - row["last_at"]).total_seconds() <= settings.stale_after_s
        # What a running watcher has seen since its last capture is still to come, and is no gap.
        until = min(row["last_at"], now) if is_watched else now
        unwatched_s = max(0, round((until - row["since"]).total_seconds() - row["watched_s"], 3))
        watching[name] = Watching(name, is_watched, row["last_at"], row["servers"], row["interval_s"], unwatched_s)
    return watching


def unwatched_lines(verdict: Verdict, watching: dict[str, Watching]) -> list[str]:
    """One line for the clusters that nobody watches, and one for those whose watcher does not reach every server."""
    states = [(row, watching[row.cluster]) for row in verdict.clusters if row.cluster in watching]
    lines = []
    if names := [row.cluster for row, watch in states if not watch.is_watched]:
        lines.append(
            f"Not watched: {_named(names)}. A power cut that falls between two captures cannot be proven; "
            "`acklake watch` does that."
        )
    if names := [row.cluster for row, watch in states if watch.is_watched and watch.servers < row.answered]:
        lines.append(f"Watched in part: {_named(names)}. Give `acklake watch` the URL of every server.")
    return lines


def _named(clusters: Sequence[str]) -> str:
    rest = f" and {len(clusters) - MOST_NAMED:,} more" if len(clusters) > MOST_NAMED else ""
    return ", ".join(one_line(name, 80) for name in clusters[:MOST_NAMED]) + rest
