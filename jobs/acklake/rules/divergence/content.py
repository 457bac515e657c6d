"""Replicas whose counters show different messages under the same sequences."""

from collections.abc import Iterator

from acklake.rules.finding import AT_FAULT, CRITICAL, WARNING, Finding, moment, stream_rule
from acklake.rules.sight import Sight
from acklake.rules.state.streams import Stream


@stream_rule("content_divergence")
def unequal_tips(stream: Stream) -> Iterator[Finding]:
    """One sequence is different messages on two replicas. Blind once the next publish gives both one last message."""
    for a, b in stream.unequal_pairs:
        x, y = a.now, b.now
        are_messages = b.tip_is_message and (b.rewritten or (x.messages > 0 and x.num_deleted + y.num_deleted == 0))
        if x.last_seq == y.last_seq and x.last_ts < y.last_ts and are_messages:
            is_blamed = b.rewritten and not a.rewritten
            undecided = f"{b.name}, and no earlier capture tells which is right"
            where = f"{AT_FAULT}, where it has changed" if is_blamed else undecided
            yield Finding(
                CRITICAL,
                f"Sequence {x.last_seq:,} of {stream.name} is a message of {moment(x.last_ts)} on {a.name} and one of "
                f"{moment(y.last_ts)} on {where}.",
                servers=[b.name] if is_blamed else [],
                trusted=[a.name] if is_blamed else [],
                to_seq=x.last_seq,
                is_loss=True,
            )


@stream_rule("content_divergence")
def unequal_sizes(stream: Stream) -> Iterator[Finding]:
    """Two replicas hold the same unbroken range, and its size has differed at two captures."""
    for a, b in stream.unequal_pairs:
        x, y = a.now, b.now
        same_range = x.first_seq == y.first_seq and x.last_seq == y.last_seq and x.last_ts == y.last_ts
        is_unbroken = x.messages > 0 and x.num_deleted + y.num_deleted == 0
        if same_range and is_unbroken and a.was.bytes == x.bytes > y.bytes == b.was.bytes:
            changed = [each.name for each in (a, b) if each.rewritten]
            yield Finding(
                WARNING,
                f"Sequences {x.first_seq:,} to {x.last_seq:,} of {stream.name} take {x.bytes:,} bytes on {a.name} and "
                f"{y.bytes:,} on {b.name}, so some of them are probably different messages.",
                proven=False,
                servers=changed if len(changed) == 1 else [],
                mended_by=Sight.IDENTICAL,
            )
