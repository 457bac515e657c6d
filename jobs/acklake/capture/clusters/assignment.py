"""A survey of live servers as one capture for each cluster. Silent servers go to the cluster that they were in."""

import hashlib
import re
from collections.abc import Collection
from pathlib import PurePosixPath

from acklake.capture.clusters.parts import Part
from acklake.capture.clusters.register import Register
from acklake.capture.live import Survey
from acklake.capture.snapshot import SnapshotCapture
from acklake.lake.state import delete_state, get_state, put_state
from acklake.lake.storage.base import Storage
from acklake.model.snapshot import ServerRecord
from acklake.settings import Cluster

_ONLY_OTHERS = "only servers of other JetStream domains answered; check this cluster and its leaf connections"


def assign(storage: Storage, name: str | None, cluster: Cluster, survey: Survey) -> list[SnapshotCapture]:
    """The cluster that was asked for comes first. There is none if it has no name and has never answered."""
    key = _key(name, cluster, survey)
    before = get_state(storage, "names", key) or {}
    homes: dict[str, str] = before.get("homes", {})
    clusters = dict(zip(_names(Register(storage), name, survey), map(list, survey.parts), strict=True))
    present = {*clusters, *(homes.get(_place(record)) for record in survey.silent)}
    last = before.get("cluster")
    own = name or (last if last in present else next(iter(clusters), last))
    if not own:
        return []
    answering = {_place(record): each for each, part in clusters.items() for record in part}
    for record in survey.silent:
        clusters.setdefault(homes.get(_place(record), own), []).append(record)
    after = {"cluster": own, "homes": homes | answering}
    if after != before and (before or not name or len(clusters) > 1):
        put_state(storage, "names", key, after)
    own_servers = clusters.pop(own, None) or [ServerRecord(server=survey.urls[0], error=_ONLY_OTHERS)]
    return [survey.capture(each, part) for each, part in {own: own_servers, **clusters}.items()]


def drop_clusters(storage: Storage, gone: Collection[str]) -> None:
    """So that silent servers do not bring back a cluster of which no capture is left."""
    for key in (PurePosixPath(key).stem for key in (storage.keys("state/names") if gone else ())):
        before = get_state(storage, "names", key) or {}
        homes = {place: name for place, name in before.get("homes", {}).items() if name not in gone}
        if before.get("cluster") in gone:
            delete_state(storage, "names", key)
        elif homes != before.get("homes", {}):
            put_state(storage, "names", key, before | {"homes": homes})


def _names(register: Register, name: str | None, survey: Survey) -> list[str]:
    if name:
        return register.names_under(name, survey.parts, _at_every_url(survey))
    names: list[str] = []
    for part in survey.parts:
        names.append(register.name_for(survey.own_name(part), part, taken=names))
    return names


def _at_every_url(survey: Survey) -> Part | None:
    return next((part for part in survey.parts if {record.address for record in part} >= set(survey.urls)), None)


def _place(record: ServerRecord) -> str:
    return record.address or record.server


def _key(name: str | None, cluster: Cluster, survey: Survey) -> str:
    urls = sorted(re.sub(r"//[^/]*@", "//", url) for url in cluster.urls or survey.urls)
    return hashlib.sha256(repr(name or (urls, cluster.context)).encode()).hexdigest()[:16]
