"""Works out, from their paths, which server and account each stream's folder is from. The files do not say."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path

from acklake.capture.stores.meta import StreamMeta

RAFT_FOLDER = "_js_"
UNKNOWN_ACCOUNT = "unknown"
UNNAMED_SET = "stores"
_ARCHIVE_SUFFIX = re.compile(r"(?<=.)(\.(tar|tgz|tbz2?|txz|gz|bz2|xz|zip))+$", re.IGNORECASE)
# Folders that lie between a server's name and its accounts.
_PLUMBING = {
    *("jetstream", "data", "_data", "store", "storage", "nats", "nats-server"),
    *("var", "lib", "mnt", "opt", "srv", "tmp"),
}

Parts = tuple[str, ...]


@dataclass(frozen=True)
class StreamFolder:
    path: Path
    meta: StreamMeta
    account: str | None
    home: Parts  # the path of its server's store, through any archives


@dataclass(frozen=True)
class StoreSet:
    """The stores of one cluster."""

    name: str
    servers: dict[str, list[StreamFolder]]


def is_stream_folder(path: Path) -> bool:
    """Also one that has lost its `meta.inf` or its blocks. A Raft log looks the same, but lies elsewhere."""
    if not path.is_dir() or path.absolute().parent.name == RAFT_FOLDER:
        return False
    has_meta = (path / "meta.inf").is_file()
    return any((path / "msgs").glob("*.blk")) or (has_meta and ((path / "msgs").is_dir() or _lies_in_streams(path)))


def locate(path: Path, meta: StreamMeta, unpacked: Mapping[Path, Path]) -> StreamFolder:
    """`unpacked` has the archive that each temporary folder came from."""
    parts = _as_given(path, unpacked)
    if path.name != meta.name:
        return StreamFolder(path, meta, path.parent.parent.name if _lies_in_streams(path) else None, parts)
    if not _lies_in_streams(path):
        return StreamFolder(path, meta, None, parts[:-1])
    if path.parent.parent in unpacked:
        return StreamFolder(path, meta, None, parts[:-2])
    return StreamFolder(path, meta, parts[-3], parts[:-3])


def store_sets(folders: Sequence[StreamFolder], given: Sequence[Path]) -> Iterator[StoreSet]:
    """All the servers are one cluster, unless their names repeat: then each folder of servers is one."""
    by_home: defaultdict[Parts, list[StreamFolder]] = defaultdict(list)
    for folder in _with_accounts(_servers_for_accounts(folders)):
        by_home[folder.home].append(folder)
    places = dict(zip(by_home, _without_plumbing(list(by_home)), strict=True))
    names_repeat = len({_name(place) for place in places.values()}) < len(places)
    groups: defaultdict[Parts, list[Parts]] = defaultdict(list)
    for home, place in places.items():
        groups[place[:-1] if names_repeat else ()].append(home)
    for homes in groups.values():
        names = [_name(places[home]) for home in homes]
        if len(set(names)) < len(names):  # such as n1 beside n1.tgz
            names = [f"{name}#{number}" for number, name in enumerate(names, 1)]
        servers = {name: by_home[home] for name, home in sorted(zip(names, homes, strict=True))}
        yield StoreSet(_set_name([places[home] for home in homes], given), servers)


def _lies_in_streams(path: Path) -> bool:
    return path.absolute().parent.name == "streams"


def _as_given(path: Path, unpacked: Mapping[Path, Path]) -> Parts:
    for folder in (path, *path.parents):
        if folder in unpacked:
            return (*_as_given(unpacked[folder], unpacked), *path.relative_to(folder).parts)
    return tuple(part.encode(errors="replace").decode() for part in absolute(path).parts)


def absolute(path: Path) -> Path:
    """Without `..`, and without following links, whose names may be the servers'."""
    return Path(os.path.normpath(path.absolute()))


def _servers_for_accounts(folders: Sequence[StreamFolder]) -> Sequence[StreamFolder]:
    """In `n1/streams/ORDERS` and `n2/streams/ORDERS`, one account's folder was copied under each server's name."""
    if len({folder.home for folder in folders}) > 1 or folders[0].home[-1:] == ("jetstream",):
        return folders
    replicated = [each.meta for each in folders if each.meta.config and (each.meta.config.num_replicas or 1) > 1]
    made = sorted((meta.name, meta.created.timestamp()) for meta in replicated if meta.created)
    if not any(name == other and later - time < 1 for (name, time), (other, later) in pairwise(made)):
        return folders
    return [replace(folder, account=None, home=(*folder.home, folder.account or "")) for folder in folders]


def _with_accounts(folders: Sequence[StreamFolder]) -> Iterator[StreamFolder]:
    """A stream's folder that was copied alone is in the account of its other copies."""
    accounts: defaultdict[str, set[str]] = defaultdict(set)
    for folder in folders:
        accounts[folder.meta.name].update([folder.account] if folder.account else [])
    for folder in folders:
        known = accounts[folder.meta.name]
        yield replace(folder, account=folder.account or (min(known) if len(known) == 1 else UNKNOWN_ACCOUNT))


def _without_plumbing(homes: list[Parts]) -> list[Parts]:
    """Each path up to the folder that tells it from the others."""
    while True:
        shorter = [home[:-1] if len(home) > 2 and _is_plumbing(home) else home for home in homes]
        if shorter == homes and len({_name(home) for home in homes}) == 1 < len(homes):
            shorter = [home[:-1] for home in homes]
        if shorter == homes or len(set(shorter)) < len(homes):
            return homes
        homes = shorter


def _is_plumbing(home: Parts) -> bool:
    # A store that is read where it lies, such as /var/lib/nats, has no better name further up.
    has_a_name_above = not _PLUMBING.issuperset(part.lower() for part in home[1:-1])
    is_its_archives_name = home[-2] != _name(home[:-1]) == home[-1]
    return home[-1] == "jetstream" or (home[-1].lower() in _PLUMBING and has_a_name_above) or is_its_archives_name


def _name(place: Parts) -> str:
    return _ARCHIVE_SUFFIX.sub("", place[-1]) if place else UNNAMED_SET


def _set_name(places: Sequence[Parts], given: Sequence[Path]) -> str:
    """The folder or archive that was given and holds them all. A single server is a cluster of its own name."""
    parents = {place[:-1] for place in places}
    parent = min(parents)
    if len(parents) == 1 and any(parent[: len(top)] == top for top in (absolute(path).parts for path in given)):
        return _name(parent)
    return _name(places[0]) if len(places) == 1 else UNNAMED_SET
