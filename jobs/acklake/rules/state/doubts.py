"""Whether a restart may have cost a stream acks that were not yet on disk, with nothing to show either way."""

from collections.abc import Callable
from typing import NamedTuple

from acklake.facts.numbers import DAY, MINUTE, SECOND, Instant, first_known, greatest, least
from acklake.rules.state.streams import Stream

LAPSES_AFTER = DAY
# Evidence of survival comes with the next few captures or never. After that, an alert is for a person to close.
EVIDENCE_COMES_WITHIN = 10 * MINUTE
# A watcher follows a restart up for this long, so what it has not shown yet it may still show.
FOLLOWED_FOR = MINUTE


class Doubt(NamedTuple):
    hosts: tuple[str, ...]  # those that restarted, and of which nothing is known
    quorum: int
    arose_at: Instant
    window_from: Instant
    window_to: Instant
    window_s: float
    bound: int
    sign: str | None  # what points to an unclean stop
    is_told: bool = False


class Restarts(NamedTuple):
    doubt: Doubt | None = None
    survivals: tuple[tuple[str, int], ...] = ()  # each server, with the round of the restart that its replica survived


class Followed(NamedTuple):
    restarts: Restarts
    is_news: bool = False
    was_cleared: bool = False


def follow_restarts(past: Restarts, stream: Stream, survived: Callable[[Stream, str], bool]) -> Followed:
    round_, now = stream.round, stream.round.snapshot.captured_at
    if not (past.doubt or stream.tips or stream.restarted_hosts):
        return Followed(past)
    restarted = {name: server.restart_round for name, server in round_.servers.items() if server.restart_round}
    survivals = {server: number for server, number in past.survivals if restarted.get(server) == number}
    survivals |= {name: number for name, number in restarted.items() if stream.tips and survived(stream, name)}
    verified = survivals.keys() | {name for name in restarted if round_.servers[name].stopped_cleanly}
    kept = tuple(sorted(survivals.items()))
    doubt = _joined(past.doubt, _fresh(stream, verified))
    if doubt is None or stream.gone:
        return Followed(Restarts(None, kept))
    age = now - doubt.arose_at
    # A later restart that went well says nothing of this one.
    cleared = {name for name in verified if round_.servers[name].down_at < doubt.arose_at}
    if age < EVIDENCE_COMES_WITHIN and len(set(doubt.hosts) - cleared) < doubt.quorum:
        return Followed(Restarts(None, kept), was_cleared=True)
    if doubt.is_told and age >= (EVIDENCE_COMES_WITHIN if doubt.sign else LAPSES_AFTER):
        return Followed(Restarts(None, kept))
    is_news = not doubt.is_told and not (round_.watched and age < FOLLOWED_FOR)
    return Followed(Restarts(doubt._replace(is_told=doubt.is_told or is_news), kept), is_news)


def _fresh(stream: Stream, verified: set[str]) -> Doubt | None:
    """A quorum of its hosts may have been down at one time, and the last of them is back in this capture."""
    round_, before = stream.round, stream.past.listing
    returned = [round_.servers[name] for name in stream.restarted_hosts if round_.servers[name].is_back]
    together = {name for server in returned for name in round_.down_with(server)} & set(before.hosts) - verified
    quorum = len(before.hosts) // 2 + 1
    if len(together) < quorum or not before.window_s > 0:
        return None
    servers = [round_.servers[name] for name in together]
    has_fallen = any(each.regressed or each.reused for each in stream.replicas if each.name in together)
    now = round_.snapshot.captured_at
    return Doubt(
        hosts=tuple(sorted(together)),
        quorum=quorum,
        arose_at=now,
        window_from=least(*(server.down_at for server in servers)) - round(before.window_s * SECOND),
        window_to=least(now, first_known(greatest(*(server.now.started_at for server in servers)), now)),
        window_s=before.window_s,
        bound=before.at_risk_bound,
        sign=round_.sign_of_unclean_stop(together) or ("a replica came back short" if has_fallen else None),
    )


def _joined(old: Doubt | None, fresh: Doubt | None) -> Doubt | None:
    """An unclean stop is told on its own. Other restarts widen the window."""
    if not (old and fresh):
        return old or fresh
    if fresh.sign and not old.sign:
        return fresh
    return fresh._replace(window_from=least(old.window_from, fresh.window_from), sign=old.sign or fresh.sign)
