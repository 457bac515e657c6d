"""Loss as a consumer sees it: messages that it was owed, and will never be given."""

from collections.abc import Iterator

from acklake.facts.numbers import known
from acklake.rules.finding import AT_FAULT, CRITICAL, INFO, WARNING, Finding, listed, stream_rule
from acklake.rules.state.streams import Stream
from acklake.text.words import counted


@stream_rule("consumer_skipped")
def consumer_skipped(stream: Stream) -> Iterator[Finding]:
    """A consumer that a damaged replica led has passed over messages that a sound one holds.

    Blind to a consumer whose filter leaves some of the stream out, since it passes over sequences all the time.
    """
    for consumer in stream.deliveries:
        if consumer.skipped:
            now, past, sound = consumer.now, consumer.past, {each.name for each in consumer.sound}
            is_since_last = now.delivered_seq - past.delivered_seq - consumer.given >= consumer.skipped
            from_seq = past.delivered_seq + 1 if is_since_last else 1
            skipped = past.skipped + consumer.skipped
            yield Finding(
                CRITICAL,
                f"Consumer {now.consumer} has passed over at least {counted(skipped, 'message')} "
                f"of {stream.name} between sequences {from_seq:,} and {now.delivered_seq:,}, which {AT_FAULT} lacked "
                f"and {listed(sound)} held.",
                consumer=now.consumer,
                servers=consumer.damaged & {now.server, past.leader} or consumer.damaged,
                trusted=sound,
                from_seq=from_seq,
                to_seq=now.delivered_seq,
                messages=skipped,
                is_lower_bound=True,
                is_loss=True,
            )


@stream_rule("expired_unread")
def expired_unread(stream: Stream) -> Iterator[Finding]:
    """Retention removed messages before a durable consumer was given them. It stays open for a day after the last."""
    for consumer in stream.deliveries:
        now, past = consumer.now, consumer.past
        if expired := stream.expired_for(consumer):
            from_seq = past.expired_from if known(past.expired_from) else consumer.unread_from
            yield Finding(
                WARNING,
                f"The limits of {stream.name} have removed at least {counted(past.expired + expired, 'message')} "
                f"before consumer {now.consumer} was given them.",
                consumer=now.consumer,
                from_seq=from_seq,
                to_seq=consumer.replica.now.first_seq - 1,
                messages=past.expired + expired,
                is_lower_bound=True,
                waits_for_report=True,
            )
        elif past.expired:
            summary = f"Consumer {now.consumer} of {stream.name} has missed no message since the capture before."
            yield Finding(INFO, summary, consumer=now.consumer)
