"""Records the demo's drills anew, and puts them into its bundle. The recordings of clusters in it stay as they are.

sudo python -m infra.make_demo_bundle OLD_SERVER MIDDLE_SERVER NEW_SERVER
"""

import io
import sys
import tarfile
import tempfile
from pathlib import Path

from acklake.model.drill import DETAILS_FILE, HISTORY_FILE, SNAPSHOTS_FILE
from acklake.pipeline.drill import drill
from acklake.settings import Settings
from acklake.settings.operations import Drills

BUNDLE = Path(__file__).parents[1] / "jobs" / "acklake" / "pipeline" / "demo.tar.xz"
# Scenarios, and the sync modes to run them with. The power cut that the dashboard opens with comes last.
ROWS = (
    (["kill", "bit-flip", "truncate", "wipe-replica"], ["default"]),
    (["power-cut-one"], ["always", "default"]),
    (["power-cut"], ["always", "default", "2s"]),
)


def record(servers: list[str], folder: Path) -> None:
    for scenarios, modes in ROWS:
        wanted = Drills(scenarios=scenarios, servers=servers, sync_intervals=modes, seed=1, at_once=3)
        if failures := drill(Settings(lake=str(folder / "lake")), wanted, folder / "drills").failures:
            raise SystemExit("\n".join(failures))


def pack(drills: Path) -> None:
    with tarfile.open(BUNDLE) as old:
        clusters = [member for member in old if member.isfile() and member.name.startswith("clusters/")]
        files = {member.name: content.read() for member in clusters if (content := old.extractfile(member))}
    # Like files together compress better. The servers' logs are left out, since they name this machine's paths.
    for name in (DETAILS_FILE, SNAPSHOTS_FILE, HISTORY_FILE):
        files |= {f"drills/{path.parent.name}/{name}": path.read_bytes() for path in sorted(drills.glob(f"*/{name}"))}
    with tarfile.open(BUNDLE, "w:xz", preset=9) as new:
        for name, data in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(data)
            new.addfile(entry, io.BytesIO(data))


if __name__ == "__main__":
    if len(sys.argv) < 2:
        raise SystemExit(__doc__)
    with tempfile.TemporaryDirectory() as scratch:
        record(sys.argv[1:], Path(scratch))
        pack(Path(scratch, "drills"))
    print(f"{BUNDLE} has {BUNDLE.stat().st_size:,} bytes.")
