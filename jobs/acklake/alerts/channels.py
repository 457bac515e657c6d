"""Who can be told, and of what."""

from dataclasses import dataclass, replace
from fnmatch import fnmatchcase

from acklake.alerts.changes import pages
from acklake.settings import Settings
from acklake.settings.notify import HOOKS, Alerts, Route, Webhook
from acklake.status.problems import Problem


@dataclass(frozen=True)
class Interest:
    policy: Alerts
    cluster: str = "*"
    account: str = "*"
    stream: str = "*"

    def covers(self, problem: Problem) -> bool:
        """What concerns a whole cluster concerns each of its streams, and what concerns the lake concerns everyone."""
        return (
            pages(problem, self.policy)
            and _matches(self.cluster, problem.cluster)
            and _matches(self.account, problem.account, problem.account_id)
            and _matches(self.stream, problem.stream)
        )


@dataclass(frozen=True)
class Channel:
    kind: str  # `mail`, or one of HOOKS
    whose: str | None  # a recipient, or a route's name
    hook: Webhook | None
    interests: tuple[Interest, ...]

    @property
    def name(self) -> str:
        """Its deliveries are kept under it."""
        return f"{self.kind}:{self.whose}" if self.whose else self.kind

    @property
    def label(self) -> str:
        return self.name.removeprefix("mail:")

    @property
    def is_pager(self) -> bool:
        return self.kind in ("alertmanager", "pagerduty")

    def wants(self, problem: Problem) -> bool:
        return any(interest.covers(problem) for interest in self.interests)


def channels_of(settings: Settings) -> list[Channel]:
    everything, mail = Interest(settings.alerts), settings.mail
    routes = [(route, _interest_of(route, settings.alerts)) for route in settings.routes]
    lists = [
        (mail.to or [], everything),
        *((recipients, replace(everything, cluster=pattern)) for pattern, recipients in mail.clusters.items()),
        *((route.mail, interest) for route, interest in routes),
    ]
    by_mail = [
        Channel("mail", recipient, None, tuple(interest for recipients, interest in lists if recipient in recipients))
        for recipient in dict.fromkeys(recipient for recipients, _ in lists for recipient in recipients)
    ]
    owners = [(None, settings, everything), *((route.name, route, interest) for route, interest in routes)]
    return by_mail + [
        Channel(kind, name, hook, (interest,))
        for name, owner, interest in owners
        for kind in HOOKS
        if (hook := getattr(owner, kind)).is_set
    ]


def _interest_of(route: Route, policy: Alerts) -> Interest:
    policy = policy.model_copy(update={"level": route.level or policy.level})
    return Interest(policy, route.cluster, route.account, route.stream)


def _matches(pattern: str, *names: str | None) -> bool:
    return not any(names) or any(fnmatchcase(name, pattern) for name in names if name)
