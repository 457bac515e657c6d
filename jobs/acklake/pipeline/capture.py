"""Step 1: the outside world into the lake. No Spark, and no lease."""

import hashlib
import re
import tempfile
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from acklake.capture.files import read_evidence
from acklake.capture.histories.jepsen import RunOptions
from acklake.capture.live import capture_cluster, is_url
from acklake.capture.probes.probing import Probing
from acklake.errors import AcklakeError
from acklake.lake.raw import Capture, Manifest, inbox, land, open_capture, server_records
from acklake.lake.state import get_state, put_state
from acklake.lake.storage.base import Storage
from acklake.lake.storage.location import open_for_landing
from acklake.model.drill import CLUSTER_PREFIX, SOURCE
from acklake.model.readings import Reading
from acklake.model.snapshot import ServerRecord
from acklake.settings import Cluster, Settings


@dataclass(frozen=True)
class Target:
    """A live cluster. Without a name, it takes the one that its servers give."""

    name: str | None
    cluster: Cluster

    def __post_init__(self) -> None:
        _refuse_a_drills_name(self.name)


@dataclass(frozen=True)
class Landed:
    manifest: Manifest
    is_new: bool
    servers: Sequence[ServerRecord] = ()
    readings: Sequence[Reading] = ()


def is_live(settings: Settings, text: str) -> bool:
    """Whether an input stands for running servers, and not for files."""
    return is_url(text) or (text in settings.clusters and not Path(text).exists())


def live_targets(
    settings: Settings, inputs: Sequence[str] = (), name: str | None = None, flags: Cluster | None = None
) -> list[Target]:
    """The clusters that names and URLs stand for. All the URLs are one cluster; with no input, every configured one."""
    given = flags.model_dump(exclude_defaults=True) if flags else {}
    urls = [*given.pop("urls", []), *filter(is_url, inputs)]
    names = [text for text in inputs if not is_url(text)]
    if unknown := [text for text in names if text not in settings.clusters]:
        configured = ", ".join(settings.clusters) or "none"
        raise AcklakeError(
            f"{unknown[0]} is neither a configured cluster ({configured}) nor a URL such as http://host:8222."
        )
    by_context = not inputs and ("context" in given or not settings.clusters)
    if not (urls or names or by_context):
        names = [name] if name in settings.clusters and name else list(settings.clusters)
    targets = [Target(text, settings.clusters[text].model_copy(update=given)) for text in dict.fromkeys(names)]
    if urls or by_context:
        base = settings.clusters.get(name or "", Cluster())
        targets.append(Target(name, base.model_copy(update=given | {"urls": urls})))
    return targets


def collect(settings: Settings, target: Target) -> Landed:
    """One capture of a live cluster. Servers that do not answer are recorded as silent."""
    storage = open_for_landing(settings)
    probing = Probing(storage, target.name, target.cluster)
    capture = probing.read(capture_cluster(target.name, target.cluster))
    servers = server_records(capture)
    if target.name is None:
        capture = _under_its_last_name(storage, target, capture, any(server.jsz for server in servers))
    landed = Landed(*land(storage, capture), servers, probing.readings)
    probing.save()
    return landed


def look(storage: Storage, target: Target) -> Capture:
    """One capture that is not landed yet, for a storage that is thrown away afterwards."""
    probing = Probing(storage, target.name, target.cluster)
    capture = probing.read(capture_cluster(target.name, target.cluster))
    probing.save()
    return capture


def _under_its_last_name(storage: Storage, target: Target, capture: Capture, answered: bool) -> Capture:
    """Servers that are all silent give no name, and their outage belongs to the cluster that they were."""
    addresses = sorted(re.sub(r"//[^/]*@", "//", url) for url in target.cluster.urls)
    key = hashlib.sha256(repr((addresses, target.cluster.context)).encode()).hexdigest()[:16]
    known = get_state(storage, "names", key)
    if answered and known != {"cluster": capture.cluster}:
        put_state(storage, "names", key, {"cluster": capture.cluster})
    return replace(capture, cluster=known["cluster"]) if known and not answered else capture


def import_files(
    settings: Settings, paths: Sequence[Path], cluster: str | None = None, run_options: RunOptions | None = None
) -> list[Landed]:
    """Saved evidence as captures. What cannot be read lands too, for `rejects`."""
    return land_files(open_for_landing(settings), paths, cluster, run_options, likely=settings.clusters)


def land_files(
    storage: Storage,
    paths: Sequence[Path],
    cluster: str | None,
    run_options: RunOptions | None,
    *,
    likely: Collection[str] = (),
    otherwise: Collection[str] = (),
) -> list[Landed]:
    """A ledger names no cluster. It takes the only one that is `likely`, in the other files, or known `otherwise`."""
    _refuse_a_drills_name(cluster)
    ledgers: list[Capture] = []

    def all_but_ledgers(workdir: Path) -> Iterator[Capture]:
        for capture in read_evidence(paths, workdir, cluster, run_options):
            if capture.kind == "ledger":
                ledgers.append(capture)
            else:
                yield capture

    with tempfile.TemporaryDirectory(prefix="acklake-") as workdir:
        landed = land_all(storage, all_but_ledgers(Path(workdir)))
    if ledgers and not cluster:
        names = set(likely) if len(likely) == 1 else _clusters_of(item.manifest for item in landed)
        names = names or set(likely or otherwise) or _clusters_in_lake(storage)
        cluster = names.pop() if len(names) == 1 else None
    for item in land_all(storage, (replace(ledger, cluster=cluster) for ledger in ledgers)):
        landed.append(item)
        if item.is_new and cluster:
            capture_id = item.manifest.capture_id
            put_state(storage, "unchecked_ledgers", capture_id, {"capture_id": capture_id, "cluster": cluster})
    return landed


def _refuse_a_drills_name(cluster: str | None) -> None:
    if cluster and cluster.startswith(CLUSTER_PREFIX):
        raise AcklakeError(f"Names that start with {CLUSTER_PREFIX} are for drills, which page nobody. Choose another.")


def _clusters_in_lake(storage: Storage) -> set[str]:
    from acklake.lake.reader import Reader  # DuckDB is slow to import, and a collector has no other use for it

    judged = Reader.of_lake(storage).rows("SELECT DISTINCT kind, cluster FROM captures WHERE cluster IS NOT NULL")
    waiting = _clusters_of(filter(None, (open_capture(storage, capture_id) for capture_id in inbox(storage))))
    names = waiting | {row["cluster"] for row in judged if row["kind"] != "unreadable"}
    return {name for name in names if not name.startswith(CLUSTER_PREFIX)}


def _clusters_of(manifests: Iterable[Manifest]) -> set[str]:
    real = (manifest for manifest in manifests if manifest.kind != "unreadable" and manifest.source != SOURCE)
    return {manifest.cluster for manifest in real if manifest.cluster}


def land_all(storage: Storage, captures: Iterable[Capture]) -> list[Landed]:
    landed: dict[str, Landed] = {}
    for capture in captures:
        manifest, is_new = land(storage, capture)
        landed.setdefault(manifest.capture_id, Landed(manifest, is_new))
    return list(landed.values())


def require_evidence(manifests: Sequence[Manifest], paths: Sequence[Path]) -> None:
    """Refuses input of which nothing at all could be read."""
    if any(manifest.kind != "unreadable" for manifest in manifests):
        return
    if rejects := [reject for manifest in manifests for reject in manifest.rejects]:
        others = f" ({len(rejects) - 1} more could not be read either.)" if len(rejects) > 1 else ""
        raise AcklakeError(f"{rejects[0].source}: {rejects[0].reason.rstrip('.')}.{others}")
    raise AcklakeError(
        f"There is no evidence in {', '.join(map(str, paths))}. "
        "Give saved /jsz replies, an audit archive, `nats stream info` output, store folders, a ledger "
        "or a finished Jepsen run."
    )
