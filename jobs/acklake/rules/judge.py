"""The fold over a batch of captures. `run` has Spark call `streams` on its executors, and `check` calls it directly.

A series is a cluster's dated captures, or one undated capture. Its servers are followed first, since every stream needs
them. Then each stream is folded alone, and last the rules on the whole cluster get what the streams add up to.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

from acklake.facts.backfill import is_backfill
from acklake.facts.columns import from_json, to_json
from acklake.facts.flatten import Snapshot
from acklake.facts.rows import ClusterFact, ServerRow, StreamFact
from acklake.rules.accounts import by_account
from acklake.rules.state.cluster import Totals
from acklake.rules.state.logged import Logged
from acklake.rules.state.policy import Policy
from acklake.rules.state.servers import Round
from acklake.rules.step import ClusterState, Judged, StreamState, step_cluster, step_stream


class Series(NamedTuple):
    snapshots: list[Snapshot]  # in order
    after_round: int = 0
    state: ClusterState = ClusterState()
    logged: Logged = Logged()


class StateRow(NamedTuple):
    """All that the next batch needs to know of a stream."""

    series: str
    stream: str
    state: str  # a StreamState


class TotalsRow(NamedTuple):
    capture_id: str
    totals: str  # a Totals


class Dealt(NamedTuple):
    """A row, dealt to the stream whose rules read it. A state has the round 0.

    Streams of one name go together, whatever their account, as an account can be renamed and some rows lack its id.
    """

    series: str
    stream: str
    round: int
    row: StreamFact | StateRow


class Judge:
    def __init__(self, series: Mapping[str, Series], facts: Iterable[ClusterFact], policy: Policy) -> None:
        # Budgets and protections are today's, and say nothing of what was allowed before the record began.
        self._policies = {
            name: Policy() if is_backfill(first.capture_id) else policy.of_cluster(first.cluster)
            for name, (first, *_) in ((name, each.snapshots) for name, each in series.items())
        }
        self._rounds: dict[str, list[Round]] = {}
        self.states: dict[str, ClusterState] = {}  # whole once `clusters` has run
        of_capture = defaultdict(list)
        for row in facts:
            of_capture[row.capture_id].append(row)
        for name, each in series.items():
            self._follow_servers(name, each, [of_capture[snapshot.capture_id] for snapshot in each.snapshots])

    def _follow_servers(self, name: str, series: Series, captures: Sequence[Sequence[ClusterFact]]) -> None:
        second = [row for rows in captures[1:2] for row in rows if isinstance(row, ServerRow)]
        is_confirmed = 2 * sum(row.answered for row in second) > len(second)
        past, rounds = series.state.past, []
        for number, (snapshot, rows) in enumerate(zip(series.snapshots, captures, strict=True), series.after_round + 1):
            stands_alone = number == 1 and not is_confirmed
            rounds.append(Round(snapshot, number, rows, past, series.logged, stands_alone=stands_alone))
            past = rounds[-1].remembered(past)
        self._rounds[name], self.states[name] = rounds, series.state._replace(past=past)

    def streams(self, dealt: Iterable[Dealt]) -> Iterator[Judged | StateRow | TotalsRow]:
        """`dealt` has every row of some streams, sorted by series, stream and round."""
        totals: dict[str, Totals] = defaultdict(Totals)
        for (series, stream), rows in groupby(dealt, attrgetter("series", "stream")):
            yield from self._namesakes(series, stream, rows, totals)
        yield from (TotalsRow(capture_id, to_json(each)) for capture_id, each in totals.items())

    def _namesakes(
        self, series: str, stream: str, dealt: Iterator[Dealt], totals: dict[str, Totals]
    ) -> Iterator[Judged | StateRow]:
        states, upcoming = [], next(dealt, None)
        while upcoming and isinstance(upcoming.row, StateRow):
            states.append(from_json(StreamState, upcoming.row.state))
            upcoming = next(dealt, None)
        for round_ in self._rounds[series]:
            rows, snapshot = [], round_.snapshot
            while upcoming and upcoming.round == round_.number:
                rows.append(upcoming.row)
                upcoming = next(dealt, None)
            matched, states = by_account(stream, states, rows), []
            for state, facts in matched:
                policy = self._policies[series].of_stream(facts.account, stream)
                after, judged, added = step_stream(state, facts, round_, policy)
                totals[snapshot.capture_id] = totals[snapshot.capture_id].plus(added)
                states += [] if after.is_empty else [after]
                yield from judged
        for state in states:
            yield from (incident.row for incident in state.incidents.open)
            yield StateRow(series, stream, to_json(state))

    def clusters(self, partial_totals: Iterable[TotalsRow]) -> Iterator[Judged]:
        totals: dict[str, Totals] = defaultdict(Totals)
        for row in partial_totals:
            totals[row.capture_id] = totals[row.capture_id].plus(from_json(Totals, row.totals))
        for series, rounds in self._rounds.items():
            incidents = self.states[series].incidents
            for round_ in rounds:
                incidents, rows = step_cluster(
                    incidents, round_, totals[round_.snapshot.capture_id], self._policies[series]
                )
                yield from rows
            yield from (incident.row for incident in incidents.open)
            self.states[series] = self.states[series]._replace(incidents=incidents)
