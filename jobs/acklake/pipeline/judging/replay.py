"""How far back each cluster can be judged again. Findings are replaced only where their evidence is still there."""

from collections.abc import Mapping
from datetime import datetime

from acklake.lake.expiry import read_expiry
from acklake.lake.head import Checkpoint, Head
from acklake.lake.raw import Manifest, Reject
from acklake.lake.reader import Reader
from acklake.lake.spark.checkpoints import readable
from acklake.lake.storage.base import Storage
from acklake.pipeline.judging.batch import Stamp

TOO_LATE = (
    "it is older than the history that retention has kept of its cluster, so it cannot be judged in its place; "
    "`acklake check` judges it alone"
)


class Horizon:
    def __init__(self, checkpoints: Mapping[str, list[Checkpoint]], facts_until: Mapping[str, datetime]) -> None:
        self.facts_until = facts_until
        # A replay needs the rows of every capture after its checkpoint.
        self.checkpoints = {
            cluster: [point for point in points if point.captured_at >= facts_until.get(cluster, point.captured_at)]
            for cluster, points in checkpoints.items()
        }

    @classmethod
    def of_lake(cls, storage: Storage, head: Head) -> "Horizon":
        return cls(readable(storage, head.checkpoints), read_expiry(storage).facts_until)

    @property
    def forgotten(self) -> set[str]:
        """The clusters that have neither a checkpoint nor their whole history, as when `memory/` was deleted.

        The rules warm up on the captures that are left, and what they said of those before stands.
        """
        return {cluster for cluster in self.facts_until if not self.checkpoints.get(cluster)}

    def judged_since(self, reader: Reader, cluster: str, since: datetime | None) -> list[Stamp]:
        """The cluster's judged captures from `since` on, as far as their rows are left."""
        rows = reader.rows(
            """SELECT captured_at, capture_id FROM captures WHERE kind = 'snapshot' AND cluster = $cluster
            AND captured_at >= coalesce($since::TIMESTAMPTZ, '-infinity')
            AND captured_at > coalesce($expired::TIMESTAMPTZ, '-infinity')""",
            {"cluster": cluster, "since": since, "expired": self.facts_until.get(cluster)},
        )
        return [Stamp(**row) for row in rows]

    def admit(self, manifest: Manifest) -> Manifest:
        """The capture as it is, or as a reject if it comes too late."""
        cluster = manifest.cluster or ""
        if manifest.kind != "snapshot" or manifest.captured_at is None or cluster not in self.facts_until:
            return manifest
        points = self.checkpoints.get(cluster)
        if manifest.captured_at > (points[0].captured_at if points else self.facts_until[cluster]):
            return manifest
        return too_late(manifest)


def too_late(manifest: Manifest) -> Manifest:
    reject = Reject(source=manifest.key("manifest.json"), reason=TOO_LATE)
    return manifest.model_copy(update={"kind": "unreadable", "rejects": [reject]})
