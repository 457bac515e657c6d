"""Mirrors and sources that have stalled or skipped."""

from collections.abc import Iterator

from acklake.facts.numbers import HOUR, MINUTE, UNKNOWN, first_known, known
from acklake.rules.finding import CRITICAL, WARNING, Finding, stream_rule
from acklake.rules.state.links import Link
from acklake.rules.state.streams import Stream


@stream_rule("source_gap")
def source_gap(stream: Stream) -> Iterator[Finding]:
    """A mirror or source is beyond its origin's end, has stood still for three captures with work to do, or fails.

    The reported lag is no proof of health. Blind to an origin in another account or domain, but for lag and errors.
    """
    stands_alone = stream.round.stands_alone
    for link in stream.links:
        now, end = link.now, link.origin_seq
        is_stalled = has_begun(link) and link.still_for >= 2 and has_work(link)
        first_held = link.origin.first_seq if link.origin else UNKNOWN
        is_presumed = now.external_api is not None  # its origin may be a namesake
        if is_beyond(link, stands_alone) and not is_presumed:
            yield Finding(
                WARNING if stands_alone else CRITICAL,
                f"{stream.name} has copied {now.origin} up to sequence {now.position:,}, but {now.origin} ends at "
                f"{end:,}, so nothing is being copied, whatever the reported lag.",
                proven=not stands_alone,
                from_seq=end + 1,
                to_seq=now.position,
            )
        elif is_stalled and not is_presumed and now.filter is None and 0 < now.position < first_held - 1:
            yield Finding(
                CRITICAL,
                f"{stream.name} has stopped copying {now.origin} at sequence {now.position:,}, and {now.origin} now "
                f"begins at {first_held:,}, so those between will never be copied.",
                from_seq=now.position + 1,
                to_seq=first_held - 1,
                messages=first_held - 1 - now.position,
                is_loss=True,
            )
        elif is_stalled:
            yield Finding(
                WARNING,
                f"{stream.name} has stayed at sequence {link.copied:,} for three captures or more, although "
                f"{now.origin} has more to copy (it ends at {end:,}; the reported lag is {now.lag:,}).",
                proven=now.error is not None,
                from_seq=now.position + 1,
                to_seq=end,
            )
        elif link.failing_for > 2:
            failing = f"{stream.name} has failed to copy from {now.origin} for {link.failing_for} captures"
            yield Finding(WARNING, f"{failing} ({now.error}).")


@stream_rule("unobserved")
def unchecked_link(stream: Stream) -> Iterator[Finding]:
    """A link to another account or domain has copied nothing for an hour. It may be frozen, or its origin idle."""
    for link in stream.links:
        now, tip = link.now, stream.group.tip
        is_idle = link.still_for >= 2 and now.observed_at - first_known(tip.last_ts, tip.created) > HOUR
        if is_idle and now.external_api is not None and link.origin is None and not now.lag and now.error is None:
            yield Finding(
                WARNING,
                f"{stream.name} has copied nothing from {now.origin} behind {now.external_api} for an hour or more, "
                "and whether there is more could not be checked, since a frozen link also reports no lag.",
                proven=False,
                waits_for_report=True,
            )


def has_begun(link: Link) -> bool:
    return not link.now.start_seq > link.origin_seq and (not known(link.now.start_time) or link.copied > 0)


def is_beyond(link: Link, stands_alone: bool) -> bool:
    if not (link.origin and has_begun(link) and link.now.position > link.origin_seq):
        return False
    origin_is_quiet = not link.origin.last_ts > link.origin.observed_at - MINUTE
    return link.past.position > link.origin_seq or (stands_alone and origin_is_quiet)


def has_work(link: Link) -> bool:
    if link.lagging_for > 2:
        return True
    origin, position, origin_was_at = link.origin, link.now.position, link.past.origin_seq
    if not (origin and origin.messages > 0) or link.now.filter is not None:
        return False
    if position >= origin_was_at or origin.num_deleted > 0:
        return False
    # Where the server tells no position, the origin must have moved while the copy has not.
    return (position < origin_was_at and origin.num_deleted == 0) or origin_was_at != link.origin_seq_at_rest
