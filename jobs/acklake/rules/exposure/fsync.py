"""Exposure: what is acknowledged and perhaps not yet on disk."""

from collections.abc import Iterator

from acklake.facts.numbers import UNKNOWN, known, least
from acklake.rules.finding import CRITICAL, INFO, WARNING, Finding, cluster_rule, seconds, stream_rule
from acklake.rules.state.cluster import Cluster
from acklake.rules.state.health import LARGEST_LONG
from acklake.rules.state.streams import Stream
from acklake.text.words import counted


@stream_rule("fsync_exposure")
def over_budget(stream: Stream) -> Iterator[Finding]:
    """A stream has more at risk than its budget allows.

    With no capture a window old, the bound is the whole stream. That would break any budget on the first day, so
    the estimate stands in until there is one.
    """
    if not (health := stream.health) or not (budget := health.budget):
        return
    at_risk = least(health.at_risk_bound, UNKNOWN if health.synced else health.at_risk_estimate)
    is_unmeasured = not health.synced and not known(health.at_risk_estimate)
    if at_risk > budget.max_messages and not is_unmeasured:
        breach = f"A power cut could cost {stream.name} {at_risk:,} acknowledged messages"
        limit = f"{budget.max_messages:,}"
    elif health.in_memory and known(budget.max_window_s):
        breach, limit = f"{stream.name} is in memory and never synced", seconds(budget.max_window_s)
    elif health.window_s > budget.max_window_s:
        breach = f"{stream.name} can hold acknowledged messages off the disk for {seconds(health.window_s)}"
        limit = seconds(budget.max_window_s)
    else:
        may_be_too_many = known(budget.max_messages) and not at_risk <= budget.max_messages
        if may_be_too_many or (known(budget.max_window_s) and not known(health.window_s)):
            cause = (
                "its write rate takes two captures" if known(health.window_s) else "its servers tell no sync setting"
            )
            summary = f"Whether {stream.name} is within its budget is not known, because {cause}."
            is_first_of_several = len(stream.trail) == 1 and known(health.window_s) and not stream.round.stands_alone
            yield Finding(INFO if is_first_of_several else WARNING, summary, proven=False, waits_for_report=True)
        return
    yield Finding(CRITICAL, f"{breach}, and its budget is {limit}.", messages=at_risk)


@cluster_rule("fsync_exposure")
def fsync_exposure(cluster: Cluster) -> Iterator[Finding]:
    """Once per cluster, because the default applies to nearly every stream: those with a window and no budget."""
    exposure = cluster.totals.exposure
    if not exposure.streams:
        return
    at_risk = exposure.messages if exposure.messages <= LARGEST_LONG else UNKNOWN
    extent = counted(exposure.streams, "stream")
    cost = f"A power cut could cost up to {at_risk:,} acknowledged messages in {extent}"
    worst = ", ".join(f"{each.name} {each.messages:,}" for each in exposure.worst)
    window = f"writes stay off the disk for up to {seconds(exposure.window_s)}"
    if not known(exposure.window_s):
        yield Finding(INFO, f"{cost} kept in memory (most: {worst}).", messages=at_risk)
    elif at_risk == 0:
        yield Finding(WARNING, f"No message is at risk now, but in {extent} {window}.", messages=0)
    else:
        yield Finding(WARNING, f"{cost}, since {window} (most: {worst}).", messages=at_risk)
