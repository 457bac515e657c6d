"""Lost messages: those of a period, and those of any time whose incident is still open."""

from dataclasses import dataclass

from acklake.lake.reader import Row
from acklake.status.labels import bounded
from acklake.status.scope import Ask, Query, Scope
from acklake.text.words import counted


@dataclass(frozen=True)
class Losses:
    rows: list[Row]  # of the view `losses`

    def messages(self, certainty: str) -> int | None:
        """None if there are such losses, and the size of none is known."""
        sizes = [row["messages"] for row in self.rows if row["certainty"] == certainty]
        return sum(filter(None, sizes)) if any(size is not None for size in sizes) or not sizes else None

    def is_lower_bound(self, certainty: str) -> bool:
        return any(
            row["is_lower_bound"] or row["messages"] is None for row in self.rows if row["certainty"] == certainty
        )

    def say(self, certainty: str) -> str:
        return bounded(self.messages(certainty), self.is_lower_bound(certainty))

    def within(self, period: Scope, *, inside: bool = True) -> "Losses":
        return Losses([row for row in self.rows if period.has(row["opened_at"]) == inside])

    def of_cluster(self, cluster: str) -> "Losses":
        return Losses([row for row in self.rows if row["cluster"] == cluster])

    @property
    def has_proof(self) -> bool:
        return any(row["certainty"] == "proven" for row in self.rows)

    @property
    def besides_the_proven(self) -> list[str]:
        uncounted = sum(row["messages"] is None for row in self.rows)
        suspected = [f"{self.say('suspected')} suspected"] if self.messages("suspected") else []
        return suspected + ([f"{counted(uncounted, 'incident')} of unknown size"] if uncounted else [])

    @property
    def sentence(self) -> str:
        proven = [f"{self.say('proven')} proven"] if self.messages("proven") else []
        return f"Messages lost: {', '.join(proven + self.besides_the_proven)}." if self.rows else ""


def losses_query(scope: Scope) -> Query:
    return scope.query(f"""
        SELECT * FROM losses
        WHERE {scope.of_accounts} AND (resolved_at IS NULL OR opened_at > $start AND opened_at <= $end)
        ORDER BY messages DESC NULLS LAST, incident_id
    """)


def read_losses(ask: Ask, scope: Scope) -> Losses:
    return Losses(ask(losses_query(scope)))
