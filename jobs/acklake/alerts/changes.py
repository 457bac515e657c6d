"""What a channel has not been told yet. It compares; it neither reads the lake nor sends."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace

from acklake.lake.reader import Row
from acklake.settings.notify import Alerts
from acklake.status.labels import bounded, signed
from acklake.status.problems import CHECK_PREFIX, Problem
from acklake.status.records import record
from acklake.status.verdict import LEVELS, worst

KINDS = ("opened", "worsened", "resolved")
UNCHANGED = "unchanged"


@dataclass(frozen=True)
class Change:
    thread: str  # the incident's id when it was first told, under which its deliveries are kept
    kind: str
    problem: Problem
    note: str | None = None  # how it worsened or ended
    told: Row | None = None  # the channel's last delivery about it


def changes_for(
    problems: Mapping[str, Problem], threads: Mapping[str, Row], is_wanted: Callable[[Problem], bool]
) -> list[Change]:
    """`threads` holds the channel's last delivery about each problem that it does not know to be resolved.

    Each of those gets a change, which is `UNCHANGED` if there is nothing to tell.
    """
    changes = []
    untold = dict(problems)
    followed = {thread: untold.pop(told["incident_id"], None) for thread, told in threads.items()}
    crashed = {problem.rule for problem in problems.values() if problem.has_crashed}
    for thread, told in threads.items():
        problem = followed[thread] or _take_heir(told, untold)
        if not problem and told["incident_id"].startswith(CHECK_PREFIX) and told["rule"] in crashed:
            change = None  # nobody knows whether it is over
        else:
            change = _follow_up(thread, told, problem)
        changes.append(replace(change or Change(thread, UNCHANGED, problem or record(Problem, told)), told=told))
    changes += [Change(key, "opened", problem) for key, problem in untold.items() if is_wanted(problem)]
    return sorted(changes, key=_urgency)


def for_a_pager(change: Change) -> Change:
    """An open incident that no longer counts is no news by mail, but its page must end."""
    problem = change.problem
    if change.kind == UNCHANGED and change.told and problem.level == "ok" and not problem.silenced_until:
        ended = replace(problem, level=change.told["level"])
        return replace(change, kind="resolved", problem=ended, note="It no longer counts in the verdict.")
    return change


def pages(problem: Problem, policy: Alerts) -> bool:
    if problem.level == "ok" or problem.silenced_until or problem.is_waiting or not problem.is_news:
        return False
    return problem.level != "warning" or (policy.level == "warning" and problem.rule not in policy.report_only)


def _take_heir(told: Row, untold: dict[str, Problem]) -> Problem | None:
    """A late capture can move an incident's start, and with it its id. It is still the one that was told."""
    if told["incident_id"].startswith(CHECK_PREFIX):
        return None
    known = record(Problem, told)
    heirs = [problem for problem in untold.values() if problem.is_incident and problem.is_about_the_same(known)]
    if not heirs:
        return None
    heir = max(heirs, key=lambda problem: (problem.resolved_at is None, str(problem.opened_at)))
    return untold.pop(heir.incident_id)


def _follow_up(thread: str, told: Row, problem: Problem | None) -> Change | None:
    if problem is None:
        last_known = record(Problem, told, certainty=None, servers=[], messages=None)
        return Change(thread, "resolved", last_known, _why_gone(told))
    if problem.silenced_until:
        return None
    if problem.resolved_at:
        by_hand = problem.resolution_note and f"Closed by hand: {signed(problem.resolution_note, problem.resolved_by)}"
        ending = by_hand or "A later capture shows it sound."
        return Change(thread, "resolved", replace(problem, level=told["level"]), ending)
    if problem.level == "ok":
        return None
    how = "; ".join(_worsenings(told, problem))
    note = f"Worse: {how}." if how else None
    if not told["delivered_at"]:
        is_update = told["change"] == "worsened"
        return Change(thread, "worsened" if is_update else "opened", problem, told["note"] if is_update else None)
    return Change(thread, "worsened", problem, note) if note and not problem.is_waiting else None


def _why_gone(told: Row) -> str:
    if not told["incident_id"].startswith(CHECK_PREFIX):
        return "The evidence no longer shows it."
    return "It is over." if told["rule"] == "unobserved" else "It passes now, or the suites no longer check it."


def _worsenings(told: Row, problem: Problem) -> Iterator[str]:
    if LEVELS.index(problem.level) > LEVELS.index(told["level"]):
        yield f"it was {told['level']} and is now {problem.level}"
    if (told["certainty"], problem.certainty) == ("suspected", "proven"):
        yield "it is now proven"
    # A first name for an unblamed incident is no spread. A first silent server is.
    if (told["servers"] or told["rule"] == "unobserved") and (
        more := sorted(set(problem.servers) - set(told["servers"]))
    ):
        yield f"it has spread to {', '.join(more)}"
    # A loss can grow with every capture. Waiting for it to double keeps the alerts few.
    if problem.is_loss and told["messages"] and (problem.messages or 0) >= 2 * told["messages"]:
        yield f"it grew from {told['messages']:,} to {bounded(problem.messages, problem.is_lower_bound)} messages"


def worst_told(change: Change, told: Row | None) -> Row:
    """The high-water marks to record, so that a figure which goes down and up again is not news twice."""
    now = change.problem
    before = record(Problem, told) if told else now
    return {
        "level": worst([now.level, before.level]),
        "certainty": "proven" if before.certainty == "proven" else now.certainty,
        "servers": sorted({*now.servers, *before.servers}),
        "messages": max((each.messages for each in (now, before) if each.messages is not None), default=None),
    }


def _urgency(change: Change) -> tuple[object, ...]:
    problem = change.problem
    subject = [name or "" for name in problem.about.values()]
    evidence = problem.certainty != "proven", not problem.is_loss
    return change.kind == "resolved", -LEVELS.index(problem.level), evidence, subject, change.thread
