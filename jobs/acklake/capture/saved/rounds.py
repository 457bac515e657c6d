"""Groups saved replies into rounds: sets in which each server of a cluster is seen once."""

from collections.abc import Callable, Hashable, Iterable
from datetime import UTC, datetime
from itertools import pairwise
from pathlib import Path
from typing import TypeVar

from acklake.capture.clusters.parts import domain_of, hub_first, with_silent
from acklake.capture.jetstream import note_unlisted
from acklake.capture.names import peer_names
from acklake.capture.saved.saved_file import Sighting
from acklake.capture.snapshot import cluster_name

Round = list[Sighting]
Item = TypeVar("Item")
Key = TypeVar("Key", bound=Hashable)


def group_by(items: Iterable[Item], key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    groups: dict[Key, list[Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def into_rounds(sightings: list[Sighting], *, one_cluster: bool) -> list[Round]:
    """The sightings must be named. Domains are kept apart, and so are clusters unless they are known to be one."""
    places = _by_place(sightings)
    clusters = places if one_cluster else [cluster for place in places for cluster in _by_cluster(place)]
    domains = [domain for cluster in clusters for domain in _by_domain(cluster, named=one_cluster)]
    if one_cluster and any(domain_of([each.record]) for each in sightings):  # the first to land takes the name
        domains.sort(key=lambda domain: hub_first([each.record for each in domain]))
    return [found for domain in domains for found in _split(_without_copies(domain))]


def _by_domain(sightings: list[Sighting], *, named: bool) -> list[list[Sighting]]:
    parts = with_silent([each.record for each in sightings], named=named)
    places = {id(record): place for place, part in enumerate(parts) for record in part}
    return list(group_by(sightings, lambda each: places[id(each.record)]).values())


def _by_place(sightings: list[Sighting]) -> list[list[Sighting]]:
    """What belongs together: the replies to a broadcast, a folder's files, or sibling folders of one server each."""
    broadcasts, others = [], []
    for file in group_by(sightings, lambda sighting: sighting.path).values():
        if _servers(file) > 1 and all(sighting.broadcast for sighting in file):
            broadcasts.append(file)
        else:
            others += file
    places = group_by(others, lambda sighting: sighting.path.absolute().parent)
    for depth in range(max((len(folder.parts) for folder in places), default=0), 1, -1):
        level = [folder for folder in places if len(folder.parts) == depth]
        for parent, folders in group_by(level, lambda folder: folder.parent).items():
            if all(_servers(places[folder]) == 1 for folder in folders) and _servers(places.get(parent, [])) <= 1:
                places.setdefault(parent, []).extend(each for folder in folders for each in places.pop(folder))
    return [*broadcasts, *places.values()]


def _by_cluster(sightings: list[Sighting]) -> list[list[Sighting]]:
    """By the cluster's name, except that the clusters of a supercluster know each other's servers."""
    named = group_by(sightings, lambda sighting: cluster_name([sighting.record]))
    silent = named.pop(None, [])
    clusters: list[list[Sighting]] = []
    for group in named.values():
        linked = [other for other in clusters if _knows(group, other) or _knows(other, group)]
        clusters = [other for other in clusters if other not in linked]
        clusters.append(group + [each for other in linked for each in other])
    homeless: list[Sighting] = []
    for sighting in silent:
        homes = [cluster for cluster in clusters if len(clusters) == 1 or _knows(cluster, [sighting])]
        (homes[0] if homes else homeless).append(sighting)
    return [*clusters, homeless] if homeless else clusters


def _knows(group: list[Sighting], other: list[Sighting]) -> bool:
    strangers = {each.record.server for each in other} - {each.record.server for each in group if each.record.jsz}
    return bool(strangers & peer_names([each.record for each in group]))


def _without_copies(sightings: list[Sighting]) -> list[Sighting]:
    """One reply saved twice counts once, and the pages of one reply are joined."""
    kept: list[Sighting] = []
    for same_server in group_by(sorted(sightings, key=_moment), lambda sighting: sighting.record.server).values():
        kept.append(same_server[0])
        for sighting in same_server[1:]:
            is_copy = sighting.record.jsz and sighting.record == kept[-1].record
            if not is_copy and not _join_page(kept[-1], sighting):
                kept.append(sighting)
    return kept


def _join_page(first: Sighting, page: Sighting) -> bool:
    so_far, more = first.record.jsz, page.record.jsz
    if not (so_far and more and first.record.partial and page.record.partial and first.server_id == page.server_id):
        return False
    if {account.name for account in so_far.account_details} & {account.name for account in more.account_details}:
        return False
    so_far.account_details += more.account_details
    note_unlisted(first.record, first.stream_count)
    return True


def _split(sightings: list[Sighting]) -> list[Round]:
    if _servers(sightings) == len(sightings):
        return [sightings]
    by_time = _split_by_time(sightings)
    by_name = sorted(group_by(sightings, _without_server_name).values(), key=lambda found: _moment(found[0]))
    if len(by_name) > len(by_time) or any(_servers(found) < len(found) for found in by_name):
        return by_time
    # Names such as n1-0930.json tell more than clocks that disagree. But numbers counted per server may mislead.
    in_turn = all(max(map(_moment, one)) <= min(map(_moment, later)) for one, later in pairwise(by_name))
    return by_name if in_turn or len(by_name) < len(by_time) else by_time


def _split_by_time(sightings: list[Sighting]) -> list[Round]:
    """A round ends before a server is seen again: at a clear pause if there is one, or else as late as it can."""
    rounds: list[Round] = [[]]
    for sighting in sorted((each for each in sightings if each.now), key=_moment):
        current = rounds[-1]
        servers = [each.record.server for each in current]
        current.append(sighting)
        if sighting.record.server in servers:
            first = servers.index(sighting.record.server)
            pauses = [_moment(later) - _moment(earlier) for earlier, later in pairwise(current[first:])]
            longest = max(pauses)
            cut = first + 1 + pauses.index(longest) if longest > 2 * pauses[-1] else len(current) - 1
            rounds[-1:] = current[:cut], current[cut:]
    return [found for found in rounds if found] + [[each] for each in sightings if not each.now]


def _without_server_name(sighting: Sighting) -> Path:
    return Path(str(sighting.path).replace(sighting.record.server, "*"))


def _servers(sightings: list[Sighting]) -> int:
    return len({sighting.record.server for sighting in sightings})


def _moment(sighting: Sighting) -> datetime:
    return sighting.now or datetime.min.replace(tzinfo=UTC)
