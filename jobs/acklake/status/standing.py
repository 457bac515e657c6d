"""Where things stand, for terminal, report, dashboard and metrics alike: the verdict, what is open, and the figures."""

from dataclasses import dataclass, replace
from functools import cached_property

from acklake.lake.reader import Row
from acklake.status import queries
from acklake.status.figures.exposure import Exposure, read_exposure
from acklake.status.figures.losses import Losses, read_losses
from acklake.status.figures.period import Coverage, read_coverage
from acklake.status.headline import headline, narrowed, tone_of
from acklake.status.labels import Tile, duration
from acklake.status.records import Incident, judged_incidents
from acklake.status.scope import Ask, Scope
from acklake.status.verdict import LEVELS, ClusterVerdict, Verdict
from acklake.text.words import UNKNOWN, counted, moment, number


@dataclass(frozen=True)
class ClusterStanding:
    verdict: ClusterVerdict
    open: list[Incident]  # the most urgent first
    losses: Losses

    @property
    def name(self) -> str:
        return self.verdict.cluster

    @property
    def label(self) -> str:
        silenced = sum(incident.label == "silenced" for incident in self.open)
        return self.verdict.verdict + (f", {silenced:,} silenced" if silenced else "")

    @property
    def tone(self) -> str:
        return tone_of(self.verdict.verdict, [incident.label for incident in self.open])

    @property
    def first_incident(self) -> Incident | None:
        """Its largest open loss that counts, or else its most urgent incident."""
        events = [incident for incident in self.open if not incident.is_standing]
        urgent = {each.incident_id: each for each in events if each.tone == events[0].tone}
        losses = (urgent[row["incident_id"]] for row in self.losses.rows if row["incident_id"] in urgent)
        return next(losses, events[0] if events else None)


class Standing:
    """Each part is read when it is first asked for."""

    def __init__(self, ask: Ask, verdict: Verdict, period: Scope) -> None:
        self._ask, self.period = ask, period
        self.verdict = narrowed(verdict, period.clusters)

    @cached_property
    def incidents(self) -> list[Incident]:
        """The open ones, whatever their age, and those that were resolved since the period began."""
        return self._incidents_of(self.period)

    @property
    def open(self) -> list[Incident]:
        return [incident for incident in self.incidents if not incident.resolved_at]

    @property
    def to_look_at(self) -> list[Incident]:
        return [incident for incident in self.open if incident.needs_a_look]

    @property
    def new(self) -> list[Incident]:
        return [incident for incident in self.to_look_at if self.period.has(incident.opened_at)]

    @property
    def not_counted(self) -> list[Incident]:
        """Open, and in no verdict: silenced, or failing no suite."""
        return [incident for incident in self.open if not (incident.needs_a_look or incident.is_standing)]

    @property
    def risks(self) -> list[Incident]:
        return [incident for incident in self.open if incident.is_standing]

    @cached_property
    def losses(self) -> Losses:
        return read_losses(self._ask, self.period)

    @cached_property
    def exposure(self) -> Exposure:
        return read_exposure(self._ask, self.period)

    @cached_property
    def coverage(self) -> Coverage:
        return read_coverage(self._ask, self.period)

    @property
    def headline(self) -> str:
        return headline(self.verdict, self._labels)

    @property
    def tone(self) -> str:
        return tone_of(self.verdict.level, self._labels)

    @cached_property
    def clusters(self) -> list[ClusterStanding]:
        """The worst first, and of equals the one that lost most."""
        every = [
            ClusterStanding(
                row, [each for each in self.open if each.cluster == row.cluster], self.losses.of_cluster(row.cluster)
            )
            for row in self.verdict.clusters
        ]
        return sorted(
            every,
            key=lambda each: (
                -LEVELS.index(each.verdict.verdict),
                -(each.losses.messages("proven") or 0),
                -len(each.open),
            ),
        )

    @property
    def covers(self) -> str:
        return f"the {duration(self.period.seconds)} up to {moment(self.period.end)}"

    @property
    def tiles(self) -> list[Tile]:
        urgent = self.to_look_at
        new = f", {len(self.new):,} of them new" if urgent else ""
        aside = f"; {len(self.not_counted):,} more open and not counted" if self.not_counted else ""
        label = f"open {'incident' if len(urgent) == 1 else 'incidents'} to look at{new}{aside}"
        incidents = Tile(number(len(urgent)), label, urgent[0].tone if urgent else "info")
        return [self._loss_tile, incidents, self.exposure.tile, self.coverage.tile]

    @property
    def figures(self) -> Row:
        """The tiles' numbers, for programs."""
        return {
            "from": self.period.start,
            "to": self.period.end,
            "lost_proven": self.losses.messages("proven") if self._knows_of_losses else None,
            "lost_suspected": self.losses.messages("suspected") if self._knows_of_losses else None,
            "is_lower_bound": self.losses.is_lower_bound("proven"),
            "incidents_to_look_at": len(self.to_look_at),
            "messages_at_risk": self.exposure.at_risk,
            "seen_share": self.coverage.share,
        }

    @property
    def _knows_of_losses(self) -> bool:
        if self.period.accounts and not (self.exposure.streams or self.losses.rows):
            return False  # the cluster was seen, and no such account in it
        has_a_capture = any(self.period.has(row["captured_at"]) for row in self.exposure.captures)
        return bool(self.losses.rows or self.coverage.was_looking or (has_a_capture and self.exposure.streams))

    @property
    def _loss_tile(self) -> Tile:
        losses, older = self.losses, self.losses.within(self.period, inside=False)
        restarts = sum(incident.rule == "unverified_restart" for incident in self.open)
        more = losses.besides_the_proven + ([counted(restarts, "unverified restart")] if restarts else [])
        label = "messages proven lost"
        label += (
            f", {older.say('proven')} of them outside this period and still open" if older.messages("proven") else ""
        )
        label += f", and {' and '.join(more)}" if more else ""
        # No loss is good news only if we were looking.
        quiet = "ok" if self.coverage.tile.level == "ok" and self._knows_of_losses else "info"
        level = "critical" if losses.has_proof else "warning" if more else quiet
        return Tile(losses.say("proven") if self._knows_of_losses else UNKNOWN, label, level)

    @property
    def _labels(self) -> list[str]:
        """The verdict is of whole clusters, whatever account is chosen."""
        incidents = self._incidents_of(replace(self.period, accounts=None)) if self.period.accounts else self.incidents
        return [incident.label for incident in incidents]

    def _incidents_of(self, scope: Scope) -> list[Incident]:
        return judged_incidents(self._ask(queries.incidents(scope)), self.verdict)
