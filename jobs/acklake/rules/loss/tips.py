"""What only a watcher sees: a loss that new writes cover before the next capture, and a restart without one."""

from collections.abc import Iterator
from typing import NamedTuple

from acklake.facts.numbers import SECOND, Instant, first_known, greatest, known, least
from acklake.facts.rows import TipRow
from acklake.rules.finding import AT_FAULT, CRITICAL, Finding, listed, moment, stream_rule
from acklake.rules.state.streams import Stream
from acklake.rules.state.tips import Rollback, Tips
from acklake.text.words import counted

# A stream that took writes for longer than this after the last look was not watched to its end.
UNSEEN_AT_MOST = 5 * SECOND
# No machine is back from a power cut so soon, and a process that restarts loses nothing that it has written.
QUICKER_THAN_A_BOOT = 2 * SECOND


class Window(NamedTuple):
    window_from: Instant
    window_to: Instant

    @property
    def in_words(self) -> str:
        since = f"between {moment(self.window_from)} and" if known(self.window_from) else "by"
        return f", published {since} {moment(self.window_to)}" if known(self.window_to) else ""


@stream_rule("sequence_regression")
def rolled_back_while_watched(stream: Stream) -> Iterator[Finding]:
    """Sequences that a replica had stored were given to other messages, or the stream is led on from below them.

    Blind to what was written after the last look, and to a range that is covered again between two looks.
    """
    if not (rollback := stream.rollback):
        return
    first, last, lowest = rollback.from_seq, rollback.to_seq, min(rollback.lost_from.values())
    window = published(stream, lowest, last)
    fate = "the stream has begun to reuse them" if rollback.is_reused else "will be given out again"
    summary = (
        f"{stream.name} lost at least {counted(last - first + 1, 'acknowledged message')} on {AT_FAULT}"
        f"{window.in_words}: sequences {first:,} to {last:,} are gone, and {fate}."
    )
    if lowest < first:
        worst = listed(server for server, seq in rollback.lost_from.items() if seq == lowest)
        summary += f" On {worst} the loss is known from sequence {lowest:,}."
    kept, old = _kept_by(stream, rollback), (rollback.to_seq, rollback.last_ts)
    trusted = [
        each.name for each in stream.replicas if each.name in kept and (each.now.last_seq, each.now.last_ts) == old
    ]
    if kept:
        summary += f" {listed(kept)} {'still had them' if len(trusted) == len(kept) else 'may still have them'}."
    yield Finding(
        CRITICAL,
        summary,
        servers=list(rollback.lost_from),
        trusted=trusted,
        from_seq=first,
        to_seq=last,
        messages=last - first + 1,
        is_lower_bound=True,
        is_loss=True,
        **window._asdict(),
    )


def published(stream: Stream, from_seq: int, to_seq: int) -> Window:
    """From the last message that was seen before a lost range, up to the restart: no look saw the last of the loss."""
    last_ts = least(*(tip.last_ts for tip in stream.tips if tip.last_seq == to_seq))
    old = [tip for tip in stream.tips if tip.last_ts <= last_ts]
    before = [tip for tip in old if 0 < tip.last_seq < from_seq]
    # Where a replica came back is as far as it is known to have kept them, though the range may begin later.
    runs = {each.server.now.server_id for each in stream.replicas}
    kept_to = least(*{tip.server: tip.last_ts for tip in before if tip.server_id in runs}.values())
    firsts = (tip.first_ts for tip in old if tip.messages > 0 and tip.first_seq <= from_seq)
    since = first_known(kept_to, greatest(*firsts, *(tip.last_ts for tip in before)))
    starts = [each.server.now.started_at for each in stream.replicas]
    return Window(since, first_known(greatest(*(start for start in starts if start > last_ts)), last_ts))


def _kept_by(stream: Stream, rollback: Rollback) -> set[str]:
    """Replicas that showed the old range after the others had come back. Those that move on may have been reset."""
    later = (tip for tip in stream.tips if tip.at > rollback.seen_at and tip.first_seq <= rollback.from_seq)
    showing = {tip.server for tip in later if (tip.last_seq, tip.last_ts) == (rollback.to_seq, rollback.last_ts)}
    return showing - rollback.lost_from.keys()


def survived(stream: Stream, server: str) -> bool:
    """The tips show the server's latest restart, and that after each restart the stream went on from where it was.

    That a replica has its own messages back is not enough: it may have been down while acks were given and lost.
    Blind to acks that were given after the last look.
    """
    tips, server_id = stream.watched, stream.round.servers[server].now.server_id
    if not tips or all(after.server_id != server_id for _, after in tips.restarts):
        return False
    return all(_went_on(stream, tips, *restart) for restart in tips.restarts) and not stream.rollback


def _went_on(stream: Stream, tips: Tips, before: TipRow, after: TipRow) -> bool:
    """Its next leader, or a majority, still had what the replica had."""
    if not before.saw_it_stop or _ran_unseen(stream, tips, after):
        return False
    since = (tip for tip in tips.of[after.server] if tip.at >= after.at and tip.peers)
    leader = next((tip.leader for tip in since if tip.leader), None)
    holders: set[str | None] = {server for server in tips.of if _still_had(tips, server, before, after)}
    holders |= {
        copy.row.server  # none if the leader was asked
        for span in stream.spans
        for copy in span.held
        if span.source == "anchor" and copy.row.from_seq >= before.last_seq and copy.row.last_ts < tips.start_of(after)
    }
    return None in holders or leader in holders or 2 * len(holders) > len(stream.hosts)


def _ran_unseen(stream: Stream, tips: Tips, after: TipRow) -> bool:
    """A server that does not answer the watcher may still be taking writes."""
    clock_ahead_by = stream.group.tip.observed_at - stream.round.snapshot.captured_at
    unseen_from = max(tip.at for tip in tips.all if tip.at < after.at) + clock_ahead_by + UNSEEN_AT_MOST
    return any(unseen_from < tip.last_ts < tips.start_of(after) for tip in tips.of[after.server])


def _still_had(tips: Tips, server: str, before: TipRow, after: TipRow) -> bool:
    """A newer message further on proves nothing by itself, since publishers that buffer cover a loss at once."""
    own = tips.of[server]
    run = next((tip.server_id for tip in own if tip.at >= after.at), None)
    if server == before.leader and own[0].server_id == run:
        return True
    if tips.is_alone and after.at - before.at < QUICKER_THAN_A_BOOT and after.last_seq >= before.last_seq:
        return True
    has_had_a_leader = False
    for tip in (tip for tip in own if tip.server_id == run):
        has_had_a_leader |= bool(tip.peers and tip.leader)
        is_from_disk = tip.peers > 0 and not has_had_a_leader
        is_the_same = tip.last_seq == before.last_seq and not (tip.messages > 0 and tip.last_ts > before.last_ts)
        is_old = tip.at < after.at or tip.last_ts < tips.start_of(after) or is_from_disk or is_the_same
        if is_old and tip.last_seq >= before.last_seq:
            return True
    return False
