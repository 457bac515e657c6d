"""Works out whose figures a paste has, and of which stream, where it does not say."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta

from acklake.capture import names
from acklake.capture.saved.pastes.paste import UNKNOWN, Paste
from acklake.capture.snapshot import UNKNOWN_PEER, peer_id
from acklake.lake.raw import Reject
from acklake.model.snapshot import Group, Stream

_NO_LEADER = "this stream report names no leader, so its server is not known; paste it with its Cluster Information"
_REDACTED = (
    "its servers are all redacted to one name, so it cannot be told from the last paste of its stream; "
    "give each server a name of its own, such as n1, n2 and n3"
)
_LIKE_A_SERVER = re.compile(
    r"(?<![\w-])(?:[\w-]*(?:nats|stan|node|server)[\w-]*?|n|s|js)-?\d+(?![^\W_])", re.IGNORECASE
)
_ZONE_STEP, _FARTHEST_ZONES = timedelta(minutes=15), timedelta(hours=26)


def name_streams(pastes: Sequence[Paste]) -> None:
    """A paste without its title is of the stream that the others name, unless its Raft group or subjects differ."""
    titled = {(each.stream.name, _raft_group(each.stream)) for each in pastes if each.stream.name}
    told = {name for name, group in titled if group}
    titled = {(name, group) for name, group in titled if group or name not in told}
    subjects = {each.stream.name: [each.subjects] for each in pastes if each.stream.name and each.subjects}
    for paste in (paste for paste in pastes if not paste.stream.name):
        stream, group = paste.stream, _raft_group(paste.stream)
        fitting = {name for name, other in titled if group and other == group}
        fitting = fitting or {name for name, other in titled if not (group and other)}
        stream.name = fitting.pop() if len(fitting) == 1 else f"{UNKNOWN}-{group}" if group else UNKNOWN
        if paste.subjects and not group and paste.stage is None:
            alike = subjects.setdefault(stream.name, [])
            alike += [] if paste.subjects in alike else [paste.subjects]
            stream.name = f"{UNKNOWN}~{place + 1}" if (place := alike.index(paste.subjects)) else stream.name
    accounts: dict[str, dict[str, str | None]] = {}
    for paste in (paste for paste in pastes if paste.account != UNKNOWN):
        accounts.setdefault(paste.stream.name, {}).setdefault(paste.account, paste.account_id)
    for paste in pastes:
        if len(own := accounts.get(paste.stream.name, {})) == 1:
            ((paste.account, paste.account_id),) = own.items()


def name_servers(pastes: Sequence[Paste]) -> Iterator[Reject]:
    """For the pastes of one stream. Those that cannot be given to a server are left without a name."""
    members = {name for paste in pastes for name in _members(_group(paste))}
    for paste in pastes:
        _name_unknown_peers(group := _group(paste), members)
        paste.server = paste.server or _by_group(paste, members)
        if names.is_unnamed(paste.server) and not group.replicas:  # which is new at each start
            paste.server = group.leader = names.UNNAMED
    redacted = [paste for paste in pastes if _tell_redacted_apart(paste) and not paste.consumer]
    of_stream = [paste for paste in pastes if not paste.consumer]
    nameless = [paste for paste in of_stream if not paste.server]
    labels = {paste: _by_label(paste, members) for paste in nameless}
    is_staged = all(paste.stage is not None for paste in of_stream)
    only_hosts = {paste.server for paste in of_stream if paste.server and len(members) == 1}
    for paste in nameless:
        copies = paste.stream.config and paste.stream.config.num_replicas
        if only_hosts and copies in (None, 1):
            paste.server = min(only_hosts)
        elif labels[paste] and len(of_stream) > 1 and all(labels.values()) and copies != 1:
            paste.server = labels[paste] or ""
        elif len(of_stream) == 1 or copies == 1 or (len(nameless) == len(of_stream) and (is_staged or not copies)):
            paste.server = names.UNNAMED
        else:
            yield paste.reject(_NO_LEADER)
    for paste in [] if is_staged else redacted[:-1]:
        paste.server = ""
        yield paste.reject(_REDACTED)
    for paste in (paste for paste in pastes if paste.consumer):
        paste.server = paste.server or names.UNNAMED


def align_times(pastes: Sequence[Paste]) -> None:
    """The text is undated, and has whole seconds in the zone of whoever ran the command. Make one stream's alike.

    Otherwise it would seem to have two incarnations, and one message two timestamps.
    """
    of_stream = [paste for paste in pastes if not paste.consumer]
    has_json = not all(paste.is_text for paste in of_stream)
    has_utc = any(paste.stream.state.last_ts and not paste.has_local_times for paste in of_stream)
    created: datetime | None = None
    # JSON first: its zone is known.
    for paste in sorted(of_stream, key=lambda paste: paste.is_text):
        stream, state, shift = paste.stream, paste.stream.state, timedelta()
        if stream.created:
            own = stream.created.replace(microsecond=0)
            apart = (created := created or own) - own
            shift = apart if abs(apart) <= _FARTHEST_ZONES and not apart % _ZONE_STEP else shift
            stream.created = own + shift
        if not paste.has_local_times:
            shift = timedelta()
        elif has_utc and not has_json:  # nothing tells how far its zone is from UTC
            state.first_ts = state.last_ts = None
        state.first_ts, state.last_ts = (
            time and time.replace(microsecond=0) + shift for time in (state.first_ts, state.last_ts)
        )


def _group(paste: Paste) -> Group:
    return (paste.consumer or paste.stream).cluster or Group()


def _members(group: Group) -> set[str]:
    return {name for name in (group.leader, *(peer.name for peer in group.replicas)) if name}


def _raft_group(stream: Stream) -> str | None:
    return stream.cluster.raft_group if stream.cluster else None


def _by_group(paste: Paste, members: set[str]) -> str:
    """A server lists every member of the group but itself."""
    group = _group(paste)
    listed = {peer.name for peer in group.replicas}
    if group.leader and (paste.from_leader or group.leader not in listed) and paste.lists_peers:
        return group.leader
    unlisted = {name for name in members - listed if not name.startswith(UNKNOWN_PEER)}
    return unlisted.pop() if listed and len(unlisted) == 1 and not paste.from_leader else ""


def _by_label(paste: Paste, members: set[str]) -> str | None:
    for text in (paste.heading, paste.path.name):
        if name := names.name_in(text, members - {peer.name for peer in _group(paste).replicas}):
            return name
        if like := _LIKE_A_SERVER.search(text):
            return like[0]
    return None


def _name_unknown_peers(group: Group, members: set[str]) -> None:
    """By its id if need be, so that a replica whose name the leader does not know still counts."""
    for peer in group.replicas:
        if match := re.match(rf"{UNKNOWN_PEER}.*?(\w+)\)?$", peer.name):
            peer.name = next((name for name in members if peer_id(name) == match[1]), f"peer-{match[1]}")


def _tell_redacted_apart(paste: Paste) -> bool:
    """Gives whether all its servers had one name."""
    group = _group(paste)
    seen = Counter([group.leader] if paste.from_leader and len(_members(group)) == 1 else [])
    for peer in group.replicas:
        seen[name := peer.name] += 1
        peer.name = f"{name}~{seen[name]}" if seen[name] > 1 else name
    return paste.from_leader and seen[group.leader] > len(group.replicas) > 0
