"""Streams that the settings protect. A breach is critical, whoever asked for it."""

from collections.abc import Iterator

from acklake.facts.numbers import first_known
from acklake.rules.finding import CRITICAL, Finding, cluster_rule, stream_rule
from acklake.rules.state.cluster import Cluster
from acklake.rules.state.streams import Stream
from acklake.text.words import counted


@stream_rule("protected_stream")
def breached(stream: Stream) -> Iterator[Finding]:
    if not stream.protection:
        return
    group, before, protected = stream.group, stream.past.listing, f"The protected stream {stream.name}"
    if ((stream.gone or stream.made_anew) and not stream.past.was_gone) or "delete_requested" in stream.new_requests:
        summary = f"{protected} was deleted or lost, with at least {counted(before.messages, 'message')}."
        yield Finding(CRITICAL, summary, messages=before.messages, is_lower_bound=True, is_loss=True)
    wanted = first_known(stream.protection.replicas, stream.most_replicas)
    if group.num_replicas < wanted:
        yield Finding(CRITICAL, f"{protected} asks for {group.num_replicas} of its {wanted} replicas.")
    # What left one replica at its restart is that replica's damage, which the rules on divergence name.
    removed = [stream.removals[r.name] for r in stream.replicas if r.name in stream.removals and not r.restarted]
    if removed or stream.removals.keys() == group.members != set():
        count = max(stream.removals.values())
        summary = f"{protected} has had at least {counted(count, 'message')} purged or deleted."
        yield Finding(CRITICAL, summary, messages=count, is_lower_bound=True, is_loss=True)
    elif "purge_requested" in stream.new_requests:
        yield Finding(CRITICAL, f"{protected} was purged.", is_loss=True)
    for consumer in stream.deliveries:
        if consumer.gone_unread and consumer.now.is_durable and not removed:
            yield Finding(
                CRITICAL,
                f"{protected} has lost at least {counted(consumer.gone_unread, 'message')} before consumer "
                f"{consumer.now.consumer} was given them.",
                consumer=consumer.now.consumer,
                from_seq=consumer.unread_from,
                to_seq=consumer.replica.now.first_seq - 1,
                messages=consumer.gone_unread,
                is_lower_bound=True,
                is_loss=True,
            )


@cluster_rule("protected_stream")
def never_seen(cluster: Cluster) -> Iterator[Finding]:
    """Every server has listed all its streams, and none is or was one that a protection names."""
    round_ = cluster.round
    missing = [each.stream for each in cluster.protections if each.place not in cluster.totals.protections_met]
    if missing and len(round_.listing_all) == round_.size:
        yield Finding(CRITICAL, f"No stream is named {' or '.join(missing)}, which the settings protect.")
