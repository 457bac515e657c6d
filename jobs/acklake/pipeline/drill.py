"""Drills into the lake. No Spark, and no lease: `run` judges them like any other evidence."""

import asyncio
import logging
import random
import shutil
import tempfile
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import product
from pathlib import Path

from acklake.capture.live import capture_cluster
from acklake.capture.watch.recording import as_record, record_watching
from acklake.drill.lab.disks import require_disks
from acklake.drill.lab.leftovers import clear_leftovers
from acklake.drill.lab.scratch import scratch_folder
from acklake.drill.ownership import handed_back
from acklake.drill.plan import Plan, check_sync_interval, find_binary
from acklake.drill.record import record_drill
from acklake.drill.scenarios import SCENARIOS
from acklake.drill.snapshots import Observer
from acklake.drill.tasks import beside, deferred_signals, until_signalled
from acklake.errors import AcklakeError
from acklake.lake.storage.base import FolderStorage, Storage
from acklake.lake.storage.location import open_for_landing, open_storage
from acklake.model.drill import DrillDetails, Snapshot
from acklake.pipeline.capture import land_files
from acklake.settings import Cluster, Settings
from acklake.settings.operations import Drills

log = logging.getLogger(__name__)

# Every wait in a drill has a limit of its own. This one, on top of the time of writing, is for the unforeseen.
MOST_EXTRA_S = 600
SNAPSHOT_TIMEOUT_S = 1.5
ROOM_PER_NODE_BYTES = 300 << 20
LANDING_WRITES = ("head.json", ".swap.lock", "raw", "inbox", "state")


@dataclass(frozen=True)
class Drilled:
    run_id: str
    details: DrillDetails
    snapshots: int


@dataclass
class Outcome:
    drilled: list[Drilled] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)  # of drills that could not be carried out


def plan_drills(wanted: Drills) -> list[Plan]:
    """Every scenario on every binary with every sync setting. What cannot work is refused before anything runs."""
    names = [name for given in wanted.scenarios for name in (SCENARIOS if given == "all" else [given])]
    if unknown := [name for name in names if name not in SCENARIOS]:
        what = "A drill takes no address" if "://" in unknown[0] else f"There is no scenario {unknown[0]}"
        raise AcklakeError(f"{what}. The scenarios are {', '.join(SCENARIOS)}, or `all`.")
    binaries = [find_binary(name) for name in wanted.servers]
    for binary, interval in product(binaries, wanted.sync_intervals):
        check_sync_interval(interval, binary)
    seed = random.randrange(10**6) if wanted.seed is None else wanted.seed
    matrix = dict.fromkeys(product(names, binaries, wanted.sync_intervals))
    return [Plan(*cell, wanted.nodes, seed, wanted.duration_s) for cell in matrix]


def drill(settings: Settings, wanted: Drills, keep: Path | None = None) -> Outcome:
    """Run the drills, and land each as it ends. One that fails stops no other. `keep` is a folder for recordings."""
    plans, outcome = plan_drills(wanted), Outcome()
    clear_leftovers()
    _require_room(min(len(plans), wanted.at_once) * wanted.nodes * ROOM_PER_NODE_BYTES)
    with deferred_signals() as noted:
        if any(SCENARIOS[plan.scenario].cuts_power for plan in plans):
            require_disks()
        with _for_its_owner(open_storage(settings)):
            storage = open_for_landing(settings)
        waiting = list(enumerate(plans, 1))

        async def work() -> None:
            while waiting:
                number, plan = waiting.pop(0)
                log.info("Drill %s of %s: %s, seed %s", number, len(plans), plan, plan.seed)
                with scratch_folder() as scratch:
                    folder = _new_folder(keep or scratch, plan)
                    try:
                        with handed_back(folder):
                            details = await _record_in_time(plan, folder)
                    except (AcklakeError, OSError) as error:
                        outcome.failures.append(f"The drill {plan} failed. {error}")
                        continue
                    # Snapshots first, and the history last.
                    with _for_its_owner(storage):
                        *snapshots, run = land_files(storage, [folder], None, None)
                    outcome.drilled.append(Drilled(run.manifest.capture_id, details, len(snapshots)))

        async def work_until_signalled() -> None:
            workers = beside(*(work() for _ in range(wanted.at_once)), wait_for_all=True)
            await beside(workers, until_signalled(noted))

        asyncio.run(work_until_signalled())
    return outcome


async def _record_in_time(plan: Plan, folder: Path) -> DrillDetails:
    observer = Observer(_look, record_watching)
    try:
        return await asyncio.wait_for(record_drill(plan, observer, folder), plan.duration_s + MOST_EXTRA_S)
    except TimeoutError:
        raise AcklakeError(f"It was stopped after {plan.duration_s + MOST_EXTRA_S:.0f} s, its limit.") from None


def _look(urls: Mapping[str, str]) -> Snapshot:
    return as_record(capture_cluster("drill", Cluster(urls=list(urls.values()), timeout_s=SNAPSHOT_TIMEOUT_S)), urls)


def _for_its_owner(lake: Storage) -> AbstractContextManager[None]:
    return handed_back(lake.root, LANDING_WRITES) if isinstance(lake, FolderStorage) else nullcontext()


def _new_folder(parent: Path, plan: Plan) -> Path:
    name = f"{datetime.now(UTC):%Y%m%dT%H%M%S.%f}Z-{plan.scenario}-{plan.binary.version}-{plan.sync_in_force}"
    try:
        with handed_back(parent / name):
            (parent / name).mkdir(parents=True)
    except OSError as error:
        raise AcklakeError(f"Cannot write to {parent}: {error.strerror}. Choose another --keep.") from None
    return parent / name


def _require_room(size: int) -> None:
    if shutil.disk_usage(folder := tempfile.gettempdir()).free < size:
        raise AcklakeError(f"These drills need up to {size >> 20:,} MB in {folder}. Make room, or set TMPDIR.")
