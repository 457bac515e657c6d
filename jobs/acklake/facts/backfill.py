"""Captures that are made from metrics. They are judged apart from their cluster's others, which they never disturb."""

SOURCE = "prometheus"
BACKFILL_PREFIX = "backfill-"  # of their ids, which tells their rows in any table
_APART = " (backfill)"


def is_backfill(capture_id: str) -> bool:
    return capture_id.startswith(BACKFILL_PREFIX)


def track_of(cluster: str, capture_id: str) -> str:
    """The captures that the rules take in one order. Checkpoints and the expiry of facts are kept by this name."""
    return cluster + _APART if is_backfill(capture_id) else cluster


def cluster_of(track: str, capture_id: str) -> str:
    return track.removesuffix(_APART) if is_backfill(capture_id) else track


def tracks_of(cluster: str) -> tuple[str, str]:
    return cluster, cluster + _APART


def track_sql(id_column: str = "capture_id") -> str:
    """`track_of`, to DuckDB and to Spark alike."""
    return f"(cluster || CASE WHEN {is_backfill_sql(id_column)} THEN '{_APART}' ELSE '' END)"


def is_backfill_sql(id_column: str = "capture_id") -> str:
    return f"({id_column} LIKE '{BACKFILL_PREFIX}%')"
