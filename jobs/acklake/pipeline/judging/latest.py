"""The captures that the standing verdict speaks of."""

from collections.abc import Collection, Sequence

from acklake.lake.raw import Manifest
from acklake.lake.reader import Reader
from acklake.model.drill import CLUSTER_PREFIX, SOURCE
from acklake.pipeline.judging.batch import Batch


def newest_captures(reader: Reader, batch: Batch, ledgers: list[str]) -> list[str]:
    """Each cluster's newest snapshot, once the batch is in. With only drills', a ledger makes the suites apply."""
    before = reader.rows(
        """SELECT cluster, captured_at, capture_id FROM captures WHERE kind = 'snapshot'
        QUALIFY row_number() OVER (PARTITION BY cluster ORDER BY captured_at DESC NULLS LAST, capture_id DESC) = 1"""
    )
    in_order = sorted(
        before + batch.rounds,
        key=lambda row: (row["captured_at"].timestamp() if row["captured_at"] else 0, row["capture_id"]),
    )
    newest = {row["cluster"]: row["capture_id"] for row in in_order}
    if not all(cluster and cluster.startswith(CLUSTER_PREFIX) for cluster in newest):
        return list(newest.values())
    earlier = reader.rows("SELECT capture_id FROM captures WHERE kind = 'ledger' LIMIT 1")
    return [*newest.values(), *(ledgers or [row["capture_id"] for row in earlier])]


def latest_runs(reader: Reader, before: Sequence[str], added: Sequence[Manifest]) -> list[str]:
    """The fault tests that were added last, and the drills that were. Neither kind displaces the other."""
    if not added:
        return list(before)
    kinds = {manifest.source == SOURCE for manifest in added}
    query = "SELECT capture_id, source FROM captures WHERE list_contains($ids::VARCHAR[], capture_id)"
    kept = [row["capture_id"] for row in reader.rows(query, {"ids": before}) if (row["source"] == SOURCE) not in kinds]
    return [*kept, *(manifest.capture_id for manifest in added)]


def among_rebuilt(histories: Sequence[Manifest], recent: Collection[str]) -> Sequence[Manifest]:
    """A rebuild adds every run again, and must not bring an old failure back into the gate."""
    return [manifest for manifest in histories if manifest.capture_id in recent] or histories
