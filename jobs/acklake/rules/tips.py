"""What only a watcher sees: a loss that new writes cover before the next capture, and a restart without one."""

from collections.abc import Iterator

from acklake.facts.numbers import Instant, greatest, known
from acklake.facts.rows import TipRow
from acklake.rules.finding import AT_FAULT, CRITICAL, Finding, listed, moment, stream_rule
from acklake.rules.state.streams import Stream
from acklake.rules.state.tips import Rollback, Tips
from acklake.text.words import counted


@stream_rule("sequence_regression")
def rolled_back_while_watched(stream: Stream) -> Iterator[Finding]:
    """Sequences that a replica had stored were given to other messages, or the stream is led on from below them.

    Blind to what was written after the last look, and to a range that is covered again between two looks.
    """
    tips = _tips(stream)
    if not tips or (stream.group.storage == "memory" and (tips.restarts or stream.restarted_hosts)):
        return
    if not (rollback := tips.largest_rollback()):
        return
    first, last, since = rollback.from_seq, rollback.to_seq, _published_since(tips, rollback)
    when = f" between {moment(since)} and" if known(since) else " by"
    published = f", published{when} {moment(rollback.last_ts)}," if known(rollback.last_ts) else ""
    fate = "have been given to other messages" if rollback.is_reused else "are gone, and will be given out again"
    summary = (
        f"{stream.name} lost at least {counted(last - first + 1, 'acknowledged message')} on {AT_FAULT}: "
        f"sequences {first:,} to {last:,}{published} {fate}."
    )
    if (lowest := min(rollback.lost_from.values())) < first:
        worst = listed(server for server, seq in rollback.lost_from.items() if seq == lowest)
        summary += f" On {worst} the loss is known from sequence {lowest:,}."
    kept = _kept_by(tips, rollback)
    trusted = [each.name for each in stream.replicas if kept.get(each.name) == (each.now.last_seq, each.now.last_ts)]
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
        window_from=since,
        window_to=rollback.last_ts,
        is_loss=True,
    )


def survived(stream: Stream, server: str) -> bool:
    """The capture's tips show the replica just before each of its restarts, and that it has what it had then."""
    if not (tips := _tips(stream)):
        return False
    restarts = [step for step in tips.restarts if step[0].server == server]
    are_proven = all(before.saw_it_stop and _came_back(stream, tips, before, after) for before, after in restarts)
    return bool(restarts) and are_proven and tips.largest_rollback() is None


def _came_back(stream: Stream, tips: Tips, before: TipRow, first: TipRow) -> bool:
    """A newer message further on proves nothing by itself, since publishers that buffer cover a loss at once."""
    now = stream.round.servers.get(before.server)
    started_at = now.now.started_at if now and now.now.server_id == first.server_id else before.at
    for tip in tips.of[before.server]:
        if tip.at >= first.at and tip.last_seq >= before.last_seq:
            is_the_same = tip.last_seq == before.last_seq and not (tip.messages > 0 and tip.last_ts > before.last_ts)
            # What it holds when it has no leader yet, it has read from its own disk.
            is_from_disk = tip.server_id == first.server_id and not tips.is_alone and _has_had_no_leader(tips, tip)
            if (
                is_the_same
                or is_from_disk
                or tip.last_ts < started_at
                or _follows_a_survivor(stream, tips, before, tip)
            ):
                return True
    return False


def _has_had_no_leader(tips: Tips, tip: TipRow) -> bool:
    own = (each for each in tips.of[tip.server] if each.server_id == tip.server_id and each.at <= tip.at)
    return tip.peers > 0 and all(each.leader is None or not each.peers for each in own)


def _follows_a_survivor(stream: Stream, tips: Tips, before: TipRow, tip: TipRow) -> bool:
    """Its leader had been running since before the stop, and had come as far by the time of the restart."""
    leader = stream.round.servers.get(tip.leader or "")
    if not leader or leader.name == tip.server:
        return False
    own = tips.of.get(leader.name, [])
    earlier = [each for each in own if each.at <= before.at][-1:]
    through = earlier + [each for each in own if before.at < each.at <= tip.at]
    has_run = len({each.server_id for each in through}) == 1 and (earlier or leader.now.started_at < before.at)
    returned_at = min(each.at for each in tips.of[tip.server] if each.at > before.at)
    had_it = any(each.at < returned_at and each.last_seq >= before.last_seq for each in through)
    return bool(has_run) and had_it and [each.last_seq for each in through] == sorted(each.last_seq for each in through)


def _tips(stream: Stream) -> Tips | None:
    return Tips(stream.tips, stream.group.tip) if stream.tips and stream.listed else None


def _published_since(tips: Tips, rollback: Rollback) -> Instant:
    """The time of the newest old message that was seen at or before the start of the range."""
    old = [tip for tip in tips.all if tip.last_ts <= rollback.last_ts and tip.last_seq > 0]
    firsts = (tip.first_ts for tip in old if tip.messages > 0 and tip.first_seq <= rollback.from_seq)
    return greatest(*firsts, *(tip.last_ts for tip in old if tip.last_seq <= rollback.from_seq))


def _kept_by(tips: Tips, rollback: Rollback) -> dict[str, tuple[int, Instant]]:
    """Replicas that showed the old last message after the others had come back. One that has moved on since may have
    been reset between two looks."""
    old = (rollback.to_seq, rollback.last_ts)
    showing = (tip for tip in tips.all if tip.at > rollback.seen_at and (tip.last_seq, tip.last_ts) == old)
    return {tip.server: old for tip in showing if tip.server not in rollback.lost_from and tip.messages > 0}
