"""Coverage: what was not seen is not healthy."""

from collections.abc import Iterator

from acklake.facts.numbers import HOUR
from acklake.rules.evidence.pastes import EVERY_REPLICA
from acklake.rules.finding import AT_FAULT, INFO, WARNING, Finding, cluster_rule, listed, moment, stream_rule
from acklake.rules.sight import Sight
from acklake.rules.state.cluster import Cluster
from acklake.rules.state.streams import Stream


@cluster_rule("unobserved")
def unobserved_servers(cluster: Cluster) -> Iterator[Finding]:
    round_ = cluster.round
    if len(round_.answered) < round_.size:
        errors = filter(None, (round_.servers[name].now.error for name in round_.silent))
        reason = min(errors, default="the meta group counts more servers than were asked").rstrip(".")
        if round_.answered and all(round_.servers[name].is_pasted for name in round_.answered):
            reason = f"a paste has one server's figures, and {EVERY_REPLICA}"
        has_all_gone = round_.had_several and not round_.answered  # as when their shared name leads nowhere
        yield Finding(
            WARNING,
            f"{len(round_.answered)} of {round_.size} servers answered, so nothing is known of "
            f"{listed(round_.silent) or 'the rest'} ({reason}).",
            servers=round_.silent,
            # One server may be restarting, which the next capture will show.
            waits_for_report=[round_.servers[name].silent_for for name in round_.silent] == [1] and not has_all_gone,
        )


@cluster_rule("unobserved")
def outside_the_cluster(cluster: Cluster) -> Iterator[Finding]:
    """A server answers, but not for all of its streams: it has not joined its peers, or the evidence is partial."""
    round_ = cluster.round
    for server in round_.servers.values():
        is_partial = server.now.partial and server.is_jetstream
        if server.starting and (round_.has_meta_leader or is_partial):
            yield Finding(
                WARNING if server.starting_for > 1 or round_.stands_alone else INFO,
                f"There is a meta leader, but {AT_FAULT} has not found it, so its replicas are not compared.",
                servers=[server.name],
            )
        elif is_partial and server.now.error:
            yield Finding(
                WARNING, f"Only part of {AT_FAULT} was seen: {server.now.error.rstrip('.')}.", servers=[server.name]
            )
        elif is_partial:
            yield Finding(INFO, f"The evidence covers only some of the streams on {AT_FAULT}.", servers=[server.name])


@stream_rule("unobserved")
def uncompared_replicas(stream: Stream) -> Iterator[Finding]:
    """A replica is outside its Raft group, or the counters neither agree nor prove a difference."""
    if stream.strays:
        yield Finding(
            WARNING if stream.strayed_for > 1 else INFO,
            f"{stream.name} on {AT_FAULT} is attached to no Raft group, so it cannot be compared.",
            servers=stream.strays,
        )
    elif stream.sight == Sight.WHOLE:
        counters = f"The counters of {stream.name} on {listed(stream.group.holders)}"
        cause = f"(up to {stream.group.tip.messages:,} messages), as happens while messages are being removed"
        if stream.round.snapshot.captured_at - stream.compared_at >= HOUR:
            summary = f"{counters} have not shown that its replicas agree since {moment(stream.compared_at)} {cause}."
            yield Finding(WARNING, summary, proven=False, waits_for_report=True, mended_by=Sight.COMPARED)
        else:
            yield Finding(INFO, f"{counters} do not show that its replicas agree {cause}.", proven=False)
