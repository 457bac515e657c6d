"""Restarts that may have cost acks, where no capture shows that they did."""

from collections.abc import Iterator

from acklake.facts.numbers import known
from acklake.rules.finding import INFO, WARNING, Finding, cluster_rule, listed, moment, seconds
from acklake.rules.state.cluster import Cluster
from acklake.text.words import counted


@cluster_rule("unverified_restart")
def unverified_restart(cluster: Cluster) -> Iterator[Finding]:
    """A quorum of a stream's hosts restarted with a sync window above zero, and nothing shows that its acks survived.

    Once per cluster. New writes cover what a power cut takes within seconds, so the counters alone cannot tell.
    """
    totals = cluster.totals
    doubts = totals.recent_doubts if totals.recent_doubts.sign else totals.recent_doubts.plus(totals.older_doubts)
    exposure = doubts.exposure
    if not exposure.streams:
        return
    names = ", ".join(each.name for each in exposure.worst)
    more = f" and {exposure.streams - len(exposure.worst):,} more" if exposure.streams > len(exposure.worst) else ""
    at_risk = f" ({exposure.messages:,} messages were at risk at the capture before, and more may have been since)"
    bound = at_risk if known(exposure.messages) else ""
    sign = f" ({doubts.sign})" if doubts.sign else ""
    yield Finding(
        WARNING if doubts.is_news else INFO,
        f"{listed(doubts.hosts)} restarted{sign}, and nothing shows that the acks of "
        f"{counted(exposure.streams, 'stream')} survived ({names}{more}): each can have lost up to "
        f"{seconds(exposure.window_s)} of writes{bound}, so reconcile what was published from "
        f"{moment(doubts.window_from)} to {moment(doubts.window_to)}.",
        proven=False,
        window_from=doubts.window_from,
        window_to=doubts.window_to,
        waits_for_report=not doubts.sign,
        is_loss=bool(doubts.sign),
    )
