"""How a rule is declared, and the one shape in which it reports."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Generic, TypeVar

from acklake.facts.numbers import UNKNOWN, Instant, as_datetime, greatest, in_order, least
from acklake.model.catalogue import rules
from acklake.rules.sight import Sight
from acklake.rules.state.cluster import Cluster
from acklake.rules.state.streams import Stream

# In a summary it stands for the servers at fault, which are known once all of a rule's reports are merged.
AT_FAULT = "\ue000"


class Severity(IntEnum):
    INFO = 0
    WARNING = 1
    CRITICAL = 2


INFO, WARNING, CRITICAL = Severity


@dataclass(frozen=True)
class Finding:
    severity: Severity
    summary: str
    proven: bool = True
    servers: Collection[str] = ()  # at fault
    trusted: Collection[str] = ()
    from_seq: int = UNKNOWN
    to_seq: int = UNKNOWN
    messages: int = UNKNOWN
    is_lower_bound: bool = False  # more may be affected than the range and the count say
    window_from: Instant = UNKNOWN  # when the messages that may be lost were published
    window_to: Instant = UNKNOWN
    waits_for_report: bool = False  # it sends no alert
    consumer: str | None = None
    is_loss: bool = False  # its incident stays open when its symptom passes
    is_recurrence: bool = False  # it opens a new incident although one is open
    mended_by: Sight = Sight.WHOLE
    rule: str = ""  # filled in by the rule's decorator


Subject = TypeVar("Subject")
Test = Callable[[Subject], Iterator[Finding]]


class Rules(Generic[Subject]):
    """`@stream_rule("name")` adds a function to the rule of that name, which needs a record in the catalogue."""

    def __init__(self) -> None:
        self.tests: list[tuple[str, Test[Subject]]] = []

    def __call__(self, rule: str) -> Callable[[Test[Subject]], Test[Subject]]:
        if rule not in rules():
            raise LookupError(f"The rule {rule} has no record in model/catalogue.toml.")

        def register(test: Test[Subject]) -> Test[Subject]:
            self.tests.append((rule, test))
            return test

        return register

    def findings(self, subject: Subject) -> list[Finding]:
        """One for each rule and consumer."""
        reports: dict[tuple[str, str | None], list[Finding]] = {}
        for rule, test in self.tests:
            for report in test(subject):
                reports.setdefault((rule, report.consumer), []).append(report)
        return [_merged(rule, alike) for (rule, _), alike in reports.items()]


stream_rule = Rules[Stream]()
cluster_rule = Rules[Cluster]()


def _merged(rule: str, reports: Sequence[Finding]) -> Finding:
    """The most severe reports make the finding, and the most telling of them gives its sentence."""
    severity = max(report.severity for report in reports)
    worst = [report for report in reports if report.severity == severity]
    servers = {server for report in worst for server in report.servers}
    telling = max(worst, key=lambda each: in_order(bool(each.servers), each.is_loss, each.messages, each.summary))
    return replace(
        telling,
        rule=rule,
        summary=telling.summary.replace(AT_FAULT, listed(servers)),
        proven=any(report.proven for report in worst),
        servers=sorted(servers),
        trusted=sorted({server for report in worst for server in report.trusted} - servers),
        from_seq=least(*(report.from_seq for report in worst)),
        to_seq=greatest(*(report.to_seq for report in worst)),
        messages=greatest(*(report.messages for report in worst)),
        is_lower_bound=any(report.is_lower_bound for report in worst),
        window_from=least(*(report.window_from for report in worst)),
        window_to=greatest(*(report.window_to for report in worst)),
        waits_for_report=all(report.waits_for_report for report in worst),
        is_loss=any(report.is_loss for report in worst),
        is_recurrence=any(report.is_recurrence for report in worst),
        mended_by=max(report.mended_by for report in worst),
    )


def listed(names: Iterable[str]) -> str:
    return ", ".join(sorted(names))


def seconds(span_s: float) -> str:
    return f"{span_s:,.3f}".rstrip("0").rstrip(".") + " s"


def moment(time: Instant) -> str:
    return f"{as_datetime(time):%Y-%m-%d %H:%M:%S.%f}"[:-3] + " UTC"
