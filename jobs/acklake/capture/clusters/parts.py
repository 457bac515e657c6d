"""Divides the servers that were seen together into clusters."""

from collections.abc import Sequence

from acklake.capture.names import peer_names
from acklake.model.snapshot import ServerRecord

Part = list[ServerRecord]


def separate(records: Sequence[ServerRecord], *, named: bool) -> tuple[list[Part], list[ServerRecord]]:
    """The clusters, the likeliest hub first, and the silent servers that none of them names.

    Each JetStream domain is a cluster. So is each meta group, unless the user has `named` the servers as one cluster:
    a cluster that has split in two is a fault to be found.
    """
    by_domain: dict[str | None, Part] = {}
    for record in records:
        if record.jsz:
            by_domain.setdefault(domain_of([record]), []).append(record)
    parts: list[Part] = []
    for domain in by_domain.values():
        if home := next((part for part in parts if _is_changing_domain(domain, part)), None):
            home += domain
        else:
            parts.append(domain)
    parts = sorted(parts if named else [group for part in parts for group in _meta_groups(part)], key=hub_first)
    homes = {name: part for part in reversed(parts) for name in peer_names(part)}
    unclaimed: list[ServerRecord] = []
    for record in records:
        if not record.jsz:
            homes.get(record.server, unclaimed).append(record)
    return parts, unclaimed


def with_silent(records: Sequence[ServerRecord], *, named: bool) -> list[Part]:
    """As `separate`, where nothing else tells whose a silent server is: it counts as the hub's."""
    parts, unclaimed = separate(records, named=named)
    return [parts[0] + unclaimed, *parts[1:]] if parts else [unclaimed]


def domain_of(records: Sequence[ServerRecord]) -> str | None:
    return next(filter(None, (each.jsz.config.domain for each in records if each.jsz and each.jsz.config)), None)


def meta_size(records: Sequence[ServerRecord]) -> int:
    """0 if none of them is in a meta group."""
    groups = (record.jsz.meta_cluster for record in records if record.jsz)
    return max((group.cluster_size or 0 for group in groups if group), default=0)


def members(records: Sequence[ServerRecord]) -> set[str]:
    return _servers(records) | peer_names(records)


def hub_first(part: Part) -> tuple[bool, bool, int]:
    """A sort key. What the user pointed at comes before what was only reached through it."""
    return not any(record.address for record in part), any(record.leaf for record in part), -meta_size(part)


def _meta_groups(domain: Part) -> list[Part]:
    """A server that does not know a whole group yet, as while it starts or joins, stays with the first."""
    by_server: dict[str, Part] = {}
    for record in domain:
        by_server.setdefault(record.server, []).append(record)
    circles: list[tuple[set[str], Part]] = []
    for part in by_server.values():
        known = members(part)
        for other in [circle for circle in circles if circle[0] & known]:
            circles.remove(other)
            known, part = known | other[0], other[1] + part
        circles.append((known, part))
    whole = [part for known, part in circles if 1 < meta_size(part) <= len(known)]
    if len(whole) < 2:
        return [domain]
    return [whole[0] + [record for _, part in circles if part not in whole for record in part], *whole[1:]]


def _is_changing_domain(one: Part, other: Part) -> bool:
    """A domain is set by a rolling restart, during which one meta group has two."""
    if not (meta_size(one) and meta_size(other)) or _servers(one) & _servers(other):
        return False
    return bool(_servers(one) & peer_names(other) or _servers(other) & peer_names(one))


def _servers(records: Sequence[ServerRecord]) -> set[str]:
    return {record.server for record in records}
