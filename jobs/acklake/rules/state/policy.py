"""What the settings ask of streams. Their patterns are shell-style."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple, TypeVar


class Budget(NamedTuple):
    cluster: str
    account: str
    stream: str
    max_messages: int
    max_window_s: float


class Protection(NamedTuple):
    place: int  # in the settings
    cluster: str
    account: str
    stream: str
    replicas: int


Setting = TypeVar("Setting", Budget, Protection)


class Policy(NamedTuple):
    budgets: Sequence[Budget] = ()
    protections: Sequence[Protection] = ()

    def of_cluster(self, cluster: str | None) -> "Policy":
        return Policy(_matching(self.budgets, "cluster", cluster), _matching(self.protections, "cluster", cluster))

    def of_stream(self, account: str, stream: str) -> "Policy":
        budgets = _matching(_matching(self.budgets, "account", account), "stream", stream)
        return Policy(budgets, _matching(_matching(self.protections, "account", account), "stream", stream))


def _matching(settings: Sequence[Setting], field: str, name: str | None) -> list[Setting]:
    return [each for each in settings if name is not None and fnmatchcase(name, getattr(each, field))]
