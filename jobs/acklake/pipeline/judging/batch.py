"""Which captures the rules must see, and in which order. Planned on the driver, from ids and times alone."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple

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
                points[last["cluster"]].append(Checkpoint(folder=folder, memory_format=memory_format, **last))
        return points


def plan_batch(
    snapshots: Sequence[Manifest],
    checkpoints: Mapping[str, Sequence[Checkpoint]],
    judged_since: Callable[[str, datetime | None], list[Stamp]],
) -> Batch:
    """Each cluster resumes from its last checkpoint before its oldest new capture. An undated capture stands alone."""
    batch = Batch()
    new: dict[str, list[Stamp]] = {}
    for manifest in snapshots:
        if manifest.captured_at is None or manifest.cluster is None:
            batch.add_series(f"capture {manifest.capture_id}", manifest.cluster, [(None, manifest.capture_id)], 0)
        else:
            new.setdefault(manifest.cluster, []).append(Stamp(manifest.captured_at, manifest.capture_id))
    for cluster, stamps in new.items():
        series = f"cluster {cluster}"
        kept = batch.kept[cluster] = [point for point in checkpoints.get(cluster, ()) if _stamp(point) < min(stamps)]
        start = kept[-1] if kept else None
        since = judged_since(cluster, start.captured_at if start else None)
        again = [stamp for stamp in since if start is None or stamp > _stamp(start)]
        batch.replayed += [stamp.capture_id for stamp in again]
        batch.add_series(series, cluster, sorted(stamps + again), start.round if start else 0)
        if start:
            batch.resumed[series] = start
    return batch


def _stamp(checkpoint: Checkpoint) -> Stamp:
    return Stamp(checkpoint.captured_at, checkpoint.capture_id)
