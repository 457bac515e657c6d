"""How far back each cluster can be judged again. Findings are replaced only where their evidence is still there."""

from collections.abc import Mapping, Sequence
from datetime import datetime

from acklake.facts.backfill import track_of, track_sql, tracks_of
from acklake.lake.expiry import read_expiry
from acklake.lake.head import Checkpoint, Head
from acklake.lake.raw import Manifest, Reject
from acklake.lake.reader import Reader
from acklake.lake.spark.checkpoints import readable
from acklake.lake.storage.base import Storage
from acklake.pipeline.judging.batch import Stamp, stamp_of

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

    def before(self, withdrawn: Mapping[str, Sequence[Stamp]]) -> "Horizon":
        """Without the checkpoints that have seen any of these captures, which are given by cluster."""
        first = {cluster: min(stamps) for cluster, stamps in withdrawn.items()}
        untouched = {
            cluster: [point for point in points if cluster not in first or stamp_of(point) < first[cluster]]
            for cluster, points in self.checkpoints.items()
        }
        return Horizon(untouched, self.facts_until)

    def rewound(self, reader: Reader, times: Mapping[str, datetime]) -> tuple["Horizon", set[str]]:
        """Without the checkpoints from those times on, as far as a replay is possible; and the clusters to replay."""
        checkpoints, due = dict(self.checkpoints), set()
        for cluster, time in ((track, time) for name, time in times.items() for track in tracks_of(name)):
            points, has_expired = checkpoints.get(cluster, []), cluster in self.facts_until
            kept = [point for point in points if point.captured_at < time] or points[:has_expired]
            later = self.judged_since(reader, cluster, time)
            if any(stamp > stamp_of(kept[-1]) if kept else not has_expired for stamp in later):
                checkpoints[cluster] = kept
                due.add(cluster)
        return Horizon(checkpoints, self.facts_until), due

    def judged_since(self, reader: Reader, cluster: str, since: datetime | None) -> list[Stamp]:
        """The cluster's judged captures from `since` on, as far as their rows are left."""
        rows = reader.rows(
            f"""SELECT captured_at, capture_id FROM captures WHERE kind = 'snapshot' AND {track_sql()} = $cluster
            AND captured_at >= coalesce($since::TIMESTAMPTZ, '-infinity')
            AND captured_at > coalesce($expired::TIMESTAMPTZ, '-infinity')""",
            {"cluster": cluster, "since": since, "expired": self.facts_until.get(cluster)},
        )
        return [Stamp(**row) for row in rows]

    def admit(self, manifest: Manifest) -> Manifest:
        """The capture as it is, or as a reject if it comes too late."""
        cluster = track_of(manifest.cluster or "", manifest.capture_id)
        if manifest.kind != "snapshot" or manifest.captured_at is None or cluster not in self.facts_until:
            return manifest
        points = self.checkpoints.get(cluster)
        if manifest.captured_at > (points[0].captured_at if points else self.facts_until[cluster]):
            return manifest
        return too_late(manifest)


def too_late(manifest: Manifest) -> Manifest:
    reject = Reject(source=manifest.key("manifest.json"), reason=TOO_LATE)
    return manifest.model_copy(update={"kind": "unreadable", "rejects": [reject]})
