"""Works out which server a `/jsz` is from. It does not say, yet its peers know it only by name."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from acklake.capture.jetstream import DISABLED
from acklake.capture.listing import Members, each_entry, members_of, memberships
from acklake.capture.snapshot import UNKNOWN_PEER
from acklake.model.snapshot import Group, ServerRecord

UNNAMED = "unnamed"
# Without a server_name a server goes by its id, which is new at each start.
_SERVER_ID = re.compile(r"N[A-Z2-7]{55}")


def name_from_peers(records: Sequence[ServerRecord]) -> None:
    """Fill in the empty names that the Raft groups decide. A server lists every member of a group but itself."""
    if all(record.server for record in records):
        return
    members: defaultdict[object, set[str]] = defaultdict(set)
    for record in records:
        record.server = record.server or _name_as_leader(record)
    for record in records:
        for key, group in _groups(record):
            members[key] |= _members(group) | ({record.server} - {""})
    for record in records:
        if not record.server:
            unlisted = [members[key] - _members(group) for key, group in _groups(record) if _lists_all(group)]
            candidates = set.intersection(*filter(None, unlisted)) if any(unlisted) else set()
            record.server = candidates.pop() if len(candidates) == 1 else ""


def peer_names(records: Sequence[ServerRecord]) -> set[str]:
    return {name for record in records for group in memberships(record) for name in _members(group)}


def name_in(text: str, names: set[str]) -> str | None:
    """The longest of the names that stands in the text as a word of its own."""
    found = [name for name in names if re.search(rf"(?<![^\W_]){re.escape(name)}(?![^\W_])", text)]
    return max(sorted(found), key=len, default=None)


def is_unnamed(server: str) -> bool:
    return bool(_SERVER_ID.fullmatch(server))


def rename_unnamed(record: ServerRecord, name: str) -> None:
    """Give a lasting name to a server that has no server_name, so that it is the same server after a restart."""
    if not is_unnamed(record.server):
        return

    def rename(*groups: Group | None) -> None:
        for group in groups:
            if group and group.leader == record.server:
                group.leader = name

    rename(record.jsz.meta_cluster if record.jsz else None)
    for _, entry in each_entry(record):
        with entry.edited() as stream:
            rename(stream.cluster, *(consumer.cluster for consumer in stream.consumer_detail))
    record.server = name


def without_core_servers(records: Sequence[ServerRecord]) -> list[ServerRecord]:
    """Of the replies to a broadcast, drop those of servers that are not meant to run JetStream."""
    peers = peer_names(records)
    kept = [record for record in records if record.error != DISABLED or record.server in peers]
    return kept or list(records)


def _name_as_leader(record: ServerRecord) -> str:
    leads = Counter(
        group.leader
        for key, group in _groups(record)
        # On older servers a follower of the meta group lists no peers at all.
        if group.leader and (group.peers or key[0] != "meta")
        if all(peer != group.leader and not peer.startswith(UNKNOWN_PEER) for peer in group.peers)
    )
    return leads.most_common(1)[0][0] if leads else ""


def _groups(record: ServerRecord) -> Iterator[tuple[tuple[object, ...], Members]]:
    if meta := record.jsz and record.jsz.meta_cluster:
        yield ("meta", meta.name), members_of(meta)
    for account, entry in each_entry(record):
        if entry.members:
            yield ("stream", account.name, entry.name, entry.created), entry.members


def _members(group: Members) -> set[str]:
    return {name for name in (group.leader, *group.peers) if name and not name.startswith(UNKNOWN_PEER)}


def _lists_all(group: Members) -> bool:
    return bool(group.peers) and not any(peer.startswith(UNKNOWN_PEER) for peer in group.peers)
