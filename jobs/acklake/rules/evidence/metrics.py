"""What captures made from metrics can claim. They have no timestamps or creation times, and often no configuration."""

from collections.abc import Iterator
from dataclasses import replace

from acklake.rules.finding import CRITICAL, WARNING, Finding, listed, stream_rule
from acklake.rules.state.streams import Stream

# They speak of the present, or of `sync_interval: always`, which no metric shows.
NOT_OF_THE_PAST = ("fsync_exposure", "known_bug")


@stream_rule("unobserved")
def replicas_without_metrics(stream: Stream) -> Iterator[Finding]:
    """No server is silent, and the metrics have shown too few copies at two captures in a row."""
    round_, group = stream.round, stream.group
    has_lasted = round_.confirms and stream.hosts == set(stream.past.listing.hosts) and not round_.silent
    if round_.is_backfill and not group.all_seen and has_lasted and len(round_.answered) == round_.size:
        yield Finding(
            WARNING,
            f"The metrics show {stream.name} only on {listed(group.holders)}, and its Raft group was made for "
            f"{group.num_replicas} copies.",
            proven=False,
            waits_for_report=True,
        )


def as_metrics_show(findings: list[Finding], stream: Stream | None = None) -> list[Finding]:
    """A finding stays critical only where it is known that the metrics leave no innocent explanation."""
    kept = []
    for finding in (each for each in findings if each.rule not in NOT_OF_THE_PAST):
        doubt = _doubt(finding, stream) if stream and finding.severity == CRITICAL else None
        summary = f"{finding.summary} The metrics do not show {doubt}."
        kept.append(replace(finding, severity=WARNING, proven=False, summary=summary) if doubt else finding)
    return kept


def _doubt(finding: Finding, stream: Stream) -> str | None:
    fallen = [each for each in stream.replicas if each.regressed]
    if finding.rule == "sequence_regression" or (finding.rule == "replica_divergence" and fallen):
        is_the_same = any(each.now.raft_group for each in fallen)
        return None if is_the_same else "whether the stream was deleted and made again"
    if finding.rule == "replica_divergence":
        return None if finding.servers or stream.group.tip.retention else "the stream's configuration"
    if finding.rule == "consumer_ack_regression":
        return "whether the consumer was deleted and made again"
    return None if finding.rule == "consumer_ahead_of_stream" else "whether that was asked for"
