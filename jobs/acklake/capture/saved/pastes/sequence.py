"""Puts pastes in the order in which they were taken, and holds each against those before it."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from operator import attrgetter

from acklake.capture.saved.pastes.paste import Paste
from acklake.lake.raw import Reject
from acklake.model.snapshot import Stream


def in_order(pastes: Sequence[Paste]) -> list[Paste]:
    """By their dates, else by the words "before" and "after", else as they were given."""
    paths = [str(paste.path) for paste in pastes]
    ordered = list(pastes)
    if paths == sorted(paths):  # as from a folder or a glob, where 10 comes before 2
        ordered.sort(key=lambda paste: re.sub(r"\d+", lambda digits: digits[0].zfill(30), str(paste.path)))
    if ordered[0].stage and all(paste.stage is not None for paste in ordered):
        ordered.sort(key=lambda paste: paste.stage or 0)
    for time in (attrgetter("printed_at"), attrgetter("now")):  # those that have it change places among themselves
        dated = iter(sorted(filter(time, ordered), key=time))
        ordered = [next(dated) if time(paste) else paste for paste in ordered]
    return ordered


def dated_rounds(pastes: Sequence[Paste]) -> list[list[Paste]]:
    """A round ends before a server's stream or consumer comes again."""
    rounds: list[dict[object, Paste]] = [{}]
    for paste in pastes:
        key = (paste.server, paste.subject, paste.consumer and paste.consumer.name)
        if key in rounds[-1] and rounds[-1][key].now != paste.now:
            rounds.append({})
        rounds[-1][key] = paste
    return [list(found.values()) for found in rounds]


def latest_streams(pastes: Sequence[Paste]) -> tuple[dict[str, Paste], list[Reject]]:
    """Of one stream's pastes, each server's last, which is told how far those before it had come.

    A fall that later writes have covered would be lost that way, so then the paste that shows it counts.
    """
    kept: dict[str, Paste] = {}
    passed_over = []
    for place, paste in enumerate(pastes):
        before = (each.stream.state.last_seq for each in pastes[:place] if _precedes(each, paste))
        peak, own = max(filter(None, before), default=0), paste.stream.state.last_seq
        paste.stream.earlier_last_seq = peak if own is not None and own < peak else None
        previous = kept.get(paste.server)
        if previous and previous.stream.earlier_last_seq and not paste.stream.earlier_last_seq:
            passed_over.append(
                paste.reject("an earlier paste from its server shows a fall, and is judged in its place")
            )
        elif previous and own is None and previous.stream.state.last_seq is not None:
            passed_over.append(paste.reject(f"another paste tells more of {paste.stream.name}"))
        else:
            kept[paste.server] = paste
    return kept, passed_over


def unexplained_changes(pastes: Sequence[Paste]) -> Iterator[str]:
    """What an operator's request and a loss both leave in one stream's pastes."""
    for earlier, later in pairwise(pastes):
        was, now = earlier.stream, later.stream
        held, holds = was.state.messages, now.state.messages
        if was.created and now.created and abs(now.created - was.created).total_seconds() > 1:
            if held and (now.state.last_seq or 0) < (was.state.last_seq or 0):
                yield f"{now.name} held {held:,} messages and was then made anew, perhaps not on purpose"
        elif held and holds is not None and earlier.server == later.server:
            tips = {(state.last_seq, state.last_ts) for state in (was.state, now.state) if state.last_ts}
            if holds < held and _keeps_all(now) and not (now.state.last_seq or 0) < (was.state.last_seq or 0):
                yield f"{now.name} went from {held:,} messages to {holds:,}, which is a loss unless they were removed"
            elif holds == held and len(tips) > 1 and was.state.last_seq == now.state.last_seq:
                yield f"the last sequence of {now.name} has another time than before, so it may have been used twice"


def _keeps_all(stream: Stream) -> bool:
    """As far as the paste tells."""
    if not (config := stream.config):
        return True
    limits = (config.max_age, config.max_bytes, config.max_msgs_per_subject, config.allow_msg_ttl)
    return config.retention in (None, "limits") and not any(limit and limit > 0 for limit in limits)


def _precedes(earlier: Paste, later: Paste) -> bool:
    """A new leader has all that the old one had. But files that are named for servers are in no order of time."""
    one, other = earlier.stream, later.stream
    if one.created and other.created and abs(one.created - other.created).total_seconds() > 1:
        return False
    groups = {each.cluster.raft_group for each in (one, other) if each.cluster and each.cluster.raft_group}
    if len(groups) > 1 and not (one.created and other.created):
        return False
    is_ordered = earlier.path == later.path or bool(earlier.now and later.now) or earlier.stage != later.stage
    return earlier.server == later.server or (earlier.from_leader and later.from_leader and is_ordered)
