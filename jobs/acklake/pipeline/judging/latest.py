"""The captures that the standing verdict speaks of."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from acklake.lake.head import Head
from acklake.lake.raw import Manifest
from acklake.lake.reader import Reader, Row
from acklake.lake.withdrawn import CLOCKS_MAY_DIFFER
from acklake.model.drill import CLUSTER_PREFIX, SOURCE
from acklake.pipeline.judging.batch import Batch

KEEP_ARRIVALS = 20
STAYING = "capture_id NOT IN (SELECT unnest($leaving::VARCHAR[]))"


@dataclass(frozen=True)
class Gate:
    """The fault tests that were added last, and the drills that were. Neither kind displaces the other."""

    tests: list[str]
    drills: list[str]
    changed: list[str]  # all of each kind that is not as it was
    arrivals: list[list[str]]

    @property
    def runs(self) -> list[str]:
        return [*self.tests, *self.drills]


def newest_captures(reader: Reader, batch: Batch, files: list[str], leaving: Collection[str] = ()) -> list[str]:
    """Each cluster's newest snapshot, once the batch is in. With only drills', `files` make the suites apply."""
    values = {"leaving": list(leaving)}
    before = reader.rows(
        f"""SELECT cluster, captured_at, capture_id FROM captures WHERE kind = 'snapshot' AND {STAYING}
        QUALIFY row_number() OVER (PARTITION BY cluster ORDER BY captured_at DESC NULLS LAST, capture_id DESC) = 1""",
        values,
    )
    in_order = sorted(
        before + batch.rounds,
        key=lambda row: (row["captured_at"].timestamp() if row["captured_at"] else 0, row["capture_id"]),
    )
    newest = {row["cluster"]: row["capture_id"] for row in in_order}
    if not all(cluster and cluster.startswith(CLUSTER_PREFIX) for cluster in newest):
        return list(newest.values())
    earlier = reader.rows(
        f"SELECT capture_id FROM captures WHERE kind IN ('ledger', 'log') AND {STAYING} LIMIT 1", values
    )
    return [*newest.values(), *(files or [row["capture_id"] for row in earlier])]


def plan_gate(
    reader: Reader, head: Head, entering: Sequence[Manifest], leaving: Collection[str], arrived: Collection[str] | None
) -> Gate:
    """A run that comes back, by a rebuild or an undo, takes its old place. If no place is known, all runs count."""
    query = f"SELECT capture_id, source FROM captures WHERE kind = 'history' AND {STAYING}"
    sources = dict(reader.result(query, {"leaving": list(leaving)})[1]) | {
        run.capture_id: run.source for run in entering
    }
    arrivals = head.run_arrivals or [head.latest_runs]
    placed = {run for arrival in arrivals for run in arrival}
    new = [run.capture_id for run in entering if arrived is None or run.capture_id in arrived]
    arrivals = list(filter(None, [*arrivals, [run for run in new if run not in placed]]))

    def last_of(runs: set[str]) -> list[str]:
        return sorted(next(filter(None, (runs.intersection(arrival) for arrival in reversed(arrivals))), runs))

    drills = {run for run, source in sources.items() if source == SOURCE}
    kinds = last_of(sources.keys() - drills), last_of(drills)
    has_shrunk = any(run in leaving for run in head.latest_runs)
    changed = [run for runs in kinds if has_shrunk or set(runs) - set(head.latest_runs) for run in runs]
    standing = {*kinds[0], *kinds[1]}
    older = [arrival for arrival in arrivals[:-KEEP_ARRIVALS] if standing.intersection(arrival)]
    return Gate(*kinds, changed, older + arrivals[-KEEP_ARRIVALS:])


def breaches_left(broken: Sequence[Row], leaving: Sequence[Manifest]) -> list[Row]:
    """A broken contract no longer counts against a cluster whose rows may have left."""
    if not leaving:
        return list(broken)
    shaken = {each.cluster for each in leaving}
    return [
        row
        | {"clusters": [name for name in row["clusters"] or () if name not in shaken], "result": None}
        | {"streams": [stream for stream in row["streams"] or () if stream["cluster"] not in shaken]}
        for row in broken
    ]


def void_validations(fresh: Sequence[Row], gate: Gate, reader: Reader | None, *, has_shrunk: bool) -> str | None:
    """SQL for the stored results that no longer hold, and would outlast the `fresh` ones. A rebuild has no reader."""
    void, scopes = [], {row["scope"] for row in fresh}
    # The newest result stands, so one from a run whose clock was ahead would outlast all that follow.
    latest = datetime.now(UTC) + CLOCKS_MAY_DIFFER
    if not reader or reader.rows("SELECT 1 FROM validations WHERE validated_at > $at LIMIT 1", {"at": latest}):
        void += [f"scope = '{scope}' AND validated_at > TIMESTAMP '{latest.isoformat()}'" for scope in sorted(scopes)]
    if has_shrunk or not reader:
        has_subject = {"clusters": False, "fault_runs": gate.tests, "drills": gate.drills}
        void += [f"scope = '{scope}'" for scope, subject in has_subject.items() if not subject and scope not in scopes]
    return " OR ".join(f"({condition})" for condition in void) or None
