"""Which captures the rules must see, and in which order. Planned on the driver, from ids and times alone."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple

from acklake.facts.backfill import cluster_of, track_of
from acklake.facts.rows import EventRow
from acklake.lake.head import Checkpoint
from acklake.lake.raw import Manifest
from acklake.model.drill import CLUSTER_PREFIX


class Stamp(NamedTuple):
    """A dated capture. Stamps sort as captures are ordered."""

    captured_at: datetime
    capture_id: str


@dataclass
class Batch:
    rounds: list[dict[str, Any]] = field(default_factory=list)
    replayed: list[str] = field(default_factory=list)  # captures that were judged before, and are judged again
    resumed: dict[str, Checkpoint] = field(default_factory=dict)  # by series
    kept: dict[str, list[Checkpoint]] = field(default_factory=dict)  # by cluster: those that still hold
    logged: dict[str, list[EventRow]] = field(default_factory=dict)  # by cluster: what its servers' logs show

    def add_series(self, series: str, cluster: str | None, stamps: Sequence[tuple[Any, str]], after: int) -> None:
        last_round = after + len(stamps)
        self.rounds += [
            {"capture_id": capture_id, "cluster": cluster, "captured_at": captured_at, "series": series}
            | {"round": number, "last_round": last_round}
            for number, (captured_at, capture_id) in enumerate(stamps, after + 1)
        ]

    def checkpoints(self, folder: str, memory_format: int) -> dict[str, list[Checkpoint]]:
        """Each cluster's checkpoints once this batch is judged.

        A cluster's only capture has rules of its own, and is judged again when a second comes. So it leaves none.
        Nor does a drill's, which is over.
        """
        points = {cluster: list(kept) for cluster, kept in self.kept.items()}
        for last in self.rounds:
            if last["round"] == last["last_round"] > 1 and not last["cluster"].startswith(CLUSTER_PREFIX):
                point = Checkpoint(folder=folder, memory_format=memory_format, **last)
                points[track_of(last["cluster"], last["capture_id"])].append(point)
        return points


def plan_batch(
    snapshots: Sequence[Manifest],
    checkpoints: Mapping[str, Sequence[Checkpoint]],
    judged_since: Callable[[str, datetime | None], list[Stamp]],
    withdrawn_from: Collection[str] = (),
    leaving: Collection[str] = (),
) -> Batch:
    """Each cluster resumes from its last checkpoint before its oldest new capture. An undated capture stands alone.

    The clusters that captures are `withdrawn_from` are judged even with nothing new, and without those `leaving`.
    A cluster's backfill counts as a cluster of its own here: see `track_of`.
    """
    batch = Batch()
    new: dict[str, list[Stamp]] = {cluster: [] for cluster in withdrawn_from}
    for manifest in snapshots:
        if manifest.captured_at is None or manifest.cluster is None:
            batch.add_series(f"capture {manifest.capture_id}", manifest.cluster, [(None, manifest.capture_id)], 0)
        else:
            stamp = Stamp(manifest.captured_at, manifest.capture_id)
            new.setdefault(track_of(manifest.cluster, manifest.capture_id), []).append(stamp)

    def judged_after(cluster: str, points: Sequence[Checkpoint]) -> list[Stamp]:
        since = judged_since(cluster, points[-1].captured_at if points else None)
        return [
            each for each in since if each.capture_id not in leaving and (not points or each > stamp_of(points[-1]))
        ]

    for cluster, stamps in new.items():
        series = f"cluster {cluster}"
        kept = [point for point in checkpoints.get(cluster, ()) if not stamps or stamp_of(point) < min(stamps)]
        again = judged_after(cluster, kept)
        if kept and not (stamps or again):  # the rules tell the open incidents only when they judge a capture
            kept = kept[:-1]
            again = judged_after(cluster, kept)
        batch.kept[cluster], start = kept, kept[-1] if kept else None
        batch.replayed += [stamp.capture_id for stamp in again]
        in_order = sorted(stamps + again)
        name = cluster_of(cluster, in_order[0].capture_id) if in_order else cluster
        batch.add_series(series, name, in_order, start.round if start else 0)
        if start:
            batch.resumed[series] = start
    return batch


def stamp_of(checkpoint: Checkpoint) -> Stamp:
    return Stamp(checkpoint.captured_at, checkpoint.capture_id)
