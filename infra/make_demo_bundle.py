"""Records parts of the demo anew, and puts them into its bundle. The rest of it stays as it is.

sudo python -m infra.make_demo_bundle drills OLD_SERVER MIDDLE_SERVER NEW_SERVER
sudo python -m infra.make_demo_bundle watched SERVER
"""

import io
import sys
import tarfile
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from acklake.capture.watch.recording import record_watching
from acklake.model.drill import DETAILS_FILE, HISTORY_FILE, SNAPSHOTS_FILE, Snapshot
from acklake.pipeline.demo import WATCHED
from acklake.pipeline.drill import drill
from acklake.settings import Settings
from acklake.settings.operations import Drills
from tests.support.power_cuts import PER_SECOND, Publishers, cluster_on_disks, truth_of
from tests.support.processes import wait_for

BUNDLE = Path(__file__).parents[1] / "jobs" / "acklake" / "pipeline" / "demo.tar.xz"
# Scenarios, and the sync modes to run them with. The power cut that the dashboard opens with comes last.
ROWS = (
    (["kill", "bit-flip", "truncate", "wipe-replica"], ["default"]),
    (["power-cut-one"], ["always", "default"]),
    (["power-cut"], ["always", "default", "2s"]),
)
STREAM = "PAYMENTS"


def record_drills(folder: Path, *servers: str) -> dict[str, bytes]:
    for scenarios, modes in ROWS:
        wanted = Drills(scenarios=scenarios, servers=list(servers), sync_intervals=modes, seed=1, at_once=3)
        if failures := drill(Settings(lake=str(folder / "lake")), wanted, folder / "drills").failures:
            raise SystemExit("\n".join(failures))
    # Like files together compress better. The servers' logs are left out, since they name this machine's paths.
    return {
        path.relative_to(folder).as_posix(): path.read_bytes()
        for name in (DETAILS_FILE, SNAPSHOTS_FILE, HISTORY_FILE)
        for path in sorted(folder.glob(f"drills/*/{name}"))
    }


def record_watched(folder: Path, server: str) -> dict[str, bytes]:
    """A power cut under a watcher. The publisher goes on, so the captures' own counters never fall."""
    snapshots, stop = list[Snapshot](), threading.Event()
    with cluster_on_disks(folder, binary=server) as (cluster, cut_power), ThreadPoolExecutor() as threads:
        cluster.create_stream(STREAM)
        with Publishers(cluster, [STREAM]) as publishers:
            publishers.wait_for_acks(10 * PER_SECOND)
            urls = dict(zip(cluster.nodes, cluster.monitoring_urls, strict=True))
            watcher = threads.submit(record_watching, urls, snapshots.append, stop)
            try:
                wait_for(lambda: snapshots, "the first capture")
                publishers.wait_for_acks(10 * PER_SECOND)
                for disk in cluster.disks.values():
                    disk.sync()
                publishers.wait_for_acks(8 * PER_SECOND)
                cut_power(*cluster.nodes)
                acked = len(publishers.acks[STREAM])
                cluster.start(*cluster.nodes, wait=False)
                wait_for(lambda: sum(bool(each.tips) for each in snapshots) >= 2, "a follow-up")
            finally:
                stop.set()
            watcher.result()
        lost = truth_of(cluster, publishers, {STREAM: acked})[STREAM]["lost"]
    if not lost:
        raise SystemExit("This cut lost nothing. Try again.")
    print(f"The publisher lost {len(lost)} acks, from sequence {lost[0]} to {lost[-1]}.")
    lines = "".join(f"{each.model_dump_json(exclude_none=True)}\n" for each in snapshots)
    return {f"watched/{WATCHED}.jsonl": lines.encode()}


def replace_part(part: str, recorded: dict[str, bytes]) -> None:
    with tarfile.open(BUNDLE) as old:
        others = [member for member in old if member.isfile() and not member.name.startswith(f"{part}/")]
        files = {member.name: content.read() for member in others if (content := old.extractfile(member))}
    with tarfile.open(BUNDLE, "w:xz", preset=9) as new:
        for name, data in (files | recorded).items():
            entry = tarfile.TarInfo(name)
            entry.size = len(data)
            new.addfile(entry, io.BytesIO(data))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        match sys.argv[1:]:
            case ["drills", *servers] if servers:
                replace_part("drills", record_drills(Path(scratch), *servers))
            case ["watched", server]:
                replace_part("watched", record_watched(Path(scratch), server))
            case _:
                raise SystemExit(__doc__)
    print(f"{BUNDLE} has {BUNDLE.stat().st_size:,} bytes.")
