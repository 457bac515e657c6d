"""The verdict in words: of some clusters, in one line, and with what else weighs on it."""

from collections.abc import Sequence
from dataclasses import replace

from acklake.status.labels import STANDING_RISK
from acklake.status.verdict import LEVELS, Verdict, failure_text
from acklake.text.words import counted


def tone_of(level: str, labels: Sequence[str]) -> str:
    """What is ok only because it is silenced is not green."""
    return "info" if level == "ok" and "silenced" in labels else level


def narrowed(verdict: Verdict, clusters: tuple[str, ...] | None) -> Verdict:
    """The verdict of some clusters, the worst first."""
    kept = [row for row in verdict.clusters if clusters is None or row.cluster in clusters]
    verdict = replace(verdict, clusters=tuple(sorted(kept, key=lambda row: -LEVELS.index(row.verdict))))
    if clusters is None:
        return verdict
    failures = [row for row in verdict.failures if row["scope"] != "fault_runs" and row["cluster"] in (*clusters, None)]
    unverified = [gap for gap in verdict.unverified if gap.cluster in clusters]
    return replace(verdict, fault_runs=None, drills=None, failures=tuple(failures), unverified=tuple(unverified))


def headline(verdict: Verdict, labels: Sequence[str]) -> str:
    """What follows the verdict's own word. `labels` are those of the incidents or the findings."""
    facts = [f"{labels.count('critical'):,} critical"] if "critical" in labels else []
    facts += [counted(labels.count("warning"), "warning")] if "warning" in labels else []
    if risks := labels.count(STANDING_RISK):
        facts += [*([] if facts else ["no incident"]), counted(risks, STANDING_RISK)]
    if not verdict.clusters:
        if verdict.drills or (verdict.fault_runs and not facts):
            facts.append("no cluster is watched, so this is the result of tests")
        return ", ".join(facts) or "nothing has been judged yet"
    # The servers that answered long ago are not seen now.
    fresh = [row for row in verdict.clusters if "stale" not in row.unknown_for]
    if stale := len(verdict.clusters) - len(fresh):
        facts.append(f"{counted(stale, 'cluster')} not seen")
    if verdict.doubts or any("unchecked" in row.unknown_for for row in verdict.clusters):
        facts.append("a check could not be made")
    if any(row.set_aside for row in verdict.clusters):
        facts.append("evidence from the future")
    if not facts and verdict.level in ("warning", "critical"):
        facts.append("a suite fails")
    if silenced := labels.count("silenced"):
        facts.append(f"{silenced:,} silenced")
    if accepted := labels.count("accepted"):
        facts.append(counted(accepted, "accepted risk"))
    if fresh:
        answered, servers = sum(row.answered for row in fresh), sum(row.servers for row in fresh)
        facts.append(f"{answered:,} of {counted(servers, 'server')} seen")
    return ", ".join(facts)


def remarks(verdict: Verdict) -> list[str]:
    """What weighs on the verdict and is no incident."""
    unseen = {row.cluster: f"{row.cluster} is not known: {row.doubt}." for row in verdict.clusters if row.doubt}
    said = {*unseen, None} if 0 < len(unseen) == len(verdict.clusters) else set(unseen)
    failing = {
        failure_text(row)
        for row in verdict.failures
        if row["scope"] != "fault_runs" and not row["incident_id"]
        # The unseen clusters have said it already.
        if not (row["verdict"] == "unknown" and row["scope"] != "lake" and row["cluster"] in said)
    }
    set_aside = [row.set_aside for row in verdict.clusters if row.set_aside]
    return [*verdict.doubts, *unseen.values(), *set_aside, *sorted(failing.difference(verdict.doubts))]
