"""Step 1: the outside world into the lake. No Spark, and no lease."""

import re
import shutil
import sys
import tempfile
from collections.abc import Collection, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from datetime import tzinfo
from pathlib import Path

from acklake.capture.clusters.assignment import assign
from acklake.capture.clusters.register import Register
from acklake.capture.files import read_evidence
from acklake.capture.histories.jepsen import RunOptions
from acklake.capture.live import is_url, survey_servers
from acklake.capture.logs.known import known_servers
from acklake.capture.logs.placing import LogOptions, log_captures
from acklake.capture.probes.probing import Probing
from acklake.capture.snapshot import SnapshotCapture
from acklake.errors import AcklakeError
from acklake.lake.raw import Capture, Manifest, inbox, land, open_capture
from acklake.lake.state import put_state
from acklake.lake.storage.base import Storage
from acklake.lake.storage.location import open_for_landing
from acklake.model.drill import CLUSTER_PREFIX, SOURCE
from acklake.model.readings import Reading
from acklake.model.snapshot import ServerRecord
from acklake.pipeline.reimport import Importer
from acklake.pipeline.withdrawal.clocks import caught_up, notice_on_landing
from acklake.settings import Cluster, Settings
from acklake.text.logins import has_scheme, login_in, safe_to_show


@dataclass(frozen=True)
class Target:
    """A live cluster. Without a name, it takes the one that its servers give."""

    name: str | None
    cluster: Cluster

    def __post_init__(self) -> None:
        require_a_name(self.name)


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
        configured, shown = ", ".join(settings.clusters) or "none", safe_to_show(unknown[0], is_address=True)
        raise AcklakeError(
            f"{shown} is neither a configured cluster ({configured}) nor a URL such as http://host:8222."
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
    """One capture of a live cluster. Servers that do not answer are recorded as silent. Its leaves land too."""
    return collect_all(settings, [target])[0]


def collect_all(settings: Settings, targets: Sequence[Target]) -> list[Landed]:
    """A capture of each target, all at once, and then one of each other JetStream domain that they led to."""
    storage = open_for_landing(settings)
    with ThreadPoolExecutor() as pool:
        visits = [pool.submit(_collect_own, storage, target) for target in targets]
    register, leaves = Register(storage), []
    for target, visit in zip(targets, visits, strict=True):
        elsewhere = settings.clusters.keys() - {target.name} if target.name else set()
        for capture in [] if visit.exception() else visit.result()[1]:
            # One that is configured by itself has its own captures.
            if capture.cluster not in elsewhere and not register.is_one_of(elsewhere, capture.servers):
                leaves.append(Landed(*land(storage, capture), capture.servers))
    return [visit.result()[0] for visit in visits] + leaves


def _collect_own(storage: Storage, target: Target) -> tuple[Landed, list[SnapshotCapture]]:
    probing = Probing(storage, target.name, target.cluster)
    survey = survey_servers(target.cluster, named=target.name is not None)
    if not (captures := assign(storage, target.name, target.cluster, survey)):
        first = survey.silent[0]
        raise AcklakeError(f"No server answered, so nothing is recorded. {first.server}: {first.error}")
    captures = [caught_up(storage, capture) for capture in captures]
    landed = Landed(*land(storage, probing.read(captures[0])), captures[0].servers, probing.readings)
    probing.save()
    return landed, captures[1:]


def look(storage: Storage, target: Target) -> Capture:
    return look_at_domains(storage, target)[0]


def look_at_domains(storage: Storage, target: Target) -> list[SnapshotCapture]:
    """Captures that are not landed yet, the target's own first, for a storage that is thrown away afterwards."""
    probing = Probing(storage, target.name, target.cluster)
    survey = survey_servers(target.cluster, named=target.name is not None)
    own, *others = assign(storage, target.name, target.cluster, survey) or [survey.first_capture(None)]
    own = probing.read(own)
    probing.save()
    return [own, *others]


def import_files(
    settings: Settings,
    paths: Sequence[Path],
    cluster: str | None = None,
    run_options: RunOptions | None = None,
    zone: tzinfo | None = None,
) -> list[Landed]:
    """Saved evidence as captures. What cannot be read lands too, for `rejects`."""
    return land_files(open_for_landing(settings), paths, cluster, run_options, likely=settings.clusters, zone=zone)


def land_files(
    storage: Storage,
    paths: Sequence[Path],
    cluster: str | None,
    run_options: RunOptions | None,
    *,
    likely: Collection[str] = (),
    otherwise: Collection[str] = (),
    zone: tzinfo | None = None,
    needs_zone: bool = True,
) -> list[Landed]:
    """A ledger names no cluster. It takes the only one that is `likely`, in the other files, or known `otherwise`."""
    require_a_name(cluster)
    _refuse_addresses(paths)
    register = Register(storage)
    ledgers: list[Capture] = []
    from_a_lake: list[Capture] = []
    logs: list[Path] = []

    def all_but_ledgers(workdir: Path) -> Iterator[Capture]:
        for capture in read_evidence([_spooled(path, workdir) for path in paths], workdir, cluster, run_options, logs):
            if capture.kept_id:
                require_no_login(capture.cluster)
                from_a_lake.append(capture)
            elif capture.kind == "ledger":
                ledgers.append(capture)
            else:
                yield register.renamed(capture, named=cluster is not None)
        yield from from_a_lake if cluster else register.renamed_together(from_a_lake)

    with tempfile.TemporaryDirectory(prefix="acklake-") as workdir:
        landed = land_all(storage, all_but_ledgers(Path(workdir)))
        given_with = _clusters_of(item.manifest for item in landed)
        landed += land_logs(storage, logs, LogOptions(cluster, zone, likely, needs_zone, given_with))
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


def land_logs(storage: Storage, paths: Sequence[Path], options: LogOptions) -> list[Landed]:
    return land_all(storage, log_captures(paths, known_servers(storage), options)) if paths else []


def _spooled(path: Path, workdir: Path) -> Path:
    """Standard input as a file, since its kind is told by a first reading."""
    if str(path) != "-":
        return path
    with (workdir / "stdin").open("ab") as file:
        shutil.copyfileobj(sys.stdin.buffer, file)
    return workdir / "stdin"


def _refuse_addresses(paths: Sequence[Path]) -> None:
    for path in paths:
        text, shown = str(path), safe_to_show(str(path))
        if (has_scheme(text) or shown != text) and not path.exists():
            shown = re.sub(":/+", "://", shown, count=1)  # a path keeps only one of the slashes
            raise AcklakeError(
                f"{shown} does not exist as a file. For live servers, give `acklake collect` or `acklake check` "
                "URLs such as http://HOST:8222 or nats://HOST:4222."
            )


def require_no_login(cluster: str | None) -> None:
    if cluster and login_in(cluster):
        raise AcklakeError(
            "A cluster's name is stored and shown, and this one holds a login. Give a name such as prod."
        )


def require_a_name(cluster: str | None) -> None:
    require_no_login(cluster)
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
    importer = Importer(storage)
    for capture in captures:
        manifest, is_new = importer.land(capture)
        landed.setdefault(manifest.capture_id, Landed(manifest, is_new))
    importer.say_what_was_met_before()
    record = notice_on_landing(storage, [item.manifest for item in landed.values() if item.is_new])
    return [replace(item, manifest=record.as_taken(item.manifest)) for item in landed.values()]


def require_evidence(manifests: Sequence[Manifest], paths: Sequence[Path]) -> None:
    """Refuses input of which nothing at all could be read."""
    if any(manifest.kind != "unreadable" for manifest in manifests):
        return
    if rejects := [reject for manifest in manifests for reject in manifest.rejects]:
        others = f" ({len(rejects) - 1} more could not be read either.)" if len(rejects) > 1 else ""
        raise AcklakeError(f"{rejects[0].source}: {rejects[0].reason.rstrip('.')}.{others}")
    raise AcklakeError(
        f"There is no evidence in {', '.join(map(str, paths))}. "
        "Give saved /jsz replies, an audit archive, `nats stream info` output, server logs, store folders, a ledger "
        "or a finished Jepsen run."
    )
