"""Jepsen runs: a folder of a store, a lone history file, or the recording of a drill."""

import filecmp
import logging
import re
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from acklake.capture.histories import allowed, drills
from acklake.capture.histories import jepsen_settings as sources
from acklake.capture.histories.jepsen_ops import History, is_history
from acklake.capture.histories.jepsen_settings import Log, RunOptions
from acklake.errors import AcklakeError, FormatError
from acklake.lake.raw import Capture
from acklake.model.drill import DETAILS_FILE, SOURCE
from acklake.model.fault_run import RunDetails
from acklake.text.words import readable

__all__ = ["RunOptions", "is_run", "read_run"]

log = logging.getLogger(__name__)

HISTORY_NAMES = ("history.edn", "history.edn.gz", "history.json", "history.json.gz")
STARTED_RUN_NAMES = ("jepsen.log", "test.jepsen", "test.fressian")
FINISHED_RUN_NAMES = ("results.edn", "history.txt", "independent", DETAILS_FILE)
LINK_NAMES = ("latest", "current")
TIMESTAMP = re.compile(r"\d{8}T\d{6}(\.\d+)?(Z|[-+]\d{4})?")
# A run without results that has been quiet for this long has died, and is taken as it is.
QUIET_AFTER_S = 600


def is_run(path: Path) -> bool:
    """Whether the path is a run's folder, finished or not, or a history file."""
    if not path.is_dir():
        return path.is_file() and is_history(path)
    started = any((path / name).is_file() for name in STARTED_RUN_NAMES)
    if _history_in(path) is None:
        return started and not (path / "store").is_dir()
    # A history that merely lies among other files is met again as a lone file.
    named_like_one = path.name in LINK_NAMES or bool(TIMESTAMP.fullmatch(path.resolve().name))
    return started or named_like_one or any((path / name).exists() for name in FINISHED_RUN_NAMES)


def read_run(path: Path, options: RunOptions, workdir: Path) -> Iterator[Capture]:
    """The run as one capture, or nothing while Jepsen is still writing it. A drill's snapshots come before it."""
    _check(options)
    source, folder = _locate(path.resolve())
    if source is None or (folder and workdir.resolve() not in folder.parents and _is_being_written(folder, source)):
        log.warning("%s is left for later: Jepsen is still writing it, or stopped before it saved a history", path)
        return
    run_log = sources.read_log(folder) if folder else Log()
    drill, snapshots = drills.read_recording(folder) if folder else (None, [])
    full_name = readable(drill.test_name if drill else _test_name(folder, run_log) if folder else path.name)
    name = allowed.name_of_test(full_name) if folder else full_name
    label = f"{name}/{allowed.name_of_test(readable(folder.name))}/{source.name}" if folder else name
    valid, results = sources.read_results(folder) if folder else (None, {})
    # The most trusted first. The last two know the nodes' names but not their order.
    told = {
        "drill": sources.from_drill(drill) if drill else RunOptions(),
        "flag": options,
        "log": run_log.test_map,
        "name": sources.from_name(full_name),
        "command line": run_log.command_line,
        "results": RunOptions(nodes=sources.in_natural_order(set(results) - {""}) or None),
        "folders": sources.from_node_folders(folder) if folder else RunOptions(),
    }
    nodes = {allowed.node_name(node) for each in told.values() for node in each.nodes or ()}
    history = History(source, label, Path(tempfile.mkdtemp(dir=workdir)), nodes)
    if not history.op_count:
        cause = f"line {history.rejects[0].line}: {history.rejects[0].reason}" if history.rejects else "it is empty"
        raise FormatError(f"{label} holds no op ({cause}); check that it is a Jepsen history")
    details = _details(name, history, told)
    details.drill, details.results_valid, details.results = drill, valid, results if details.judged else {}
    if details.nodes_from == "assumed":
        log.warning("%s does not name its nodes, so n1 to n5 are assumed; --nodes sets them", label)
    started_at = drill.started_at if drill else (folder and sources.parse_time(folder.name)) or run_log.started_at
    yield from snapshots
    yield Capture(
        kind="history",
        source=SOURCE if drill else "jepsen",
        captured_at=started_at,
        files=history.files,
        details=details.model_dump(mode="json", exclude_defaults=True),
        rejects=tuple(history.rejects),
        # Not the folder's name, which a copy changes. The log's tells a whole run from its history alone,
        # whose settings are guesses.
        identity=f"{history.sha256.hexdigest()} {readable(drill.cluster if drill else run_log.name or '')}",
    )


def _check(options: RunOptions) -> None:
    if options.sync_interval is not None and sources.sync_seconds(options.sync_interval) is None:
        raise AcklakeError(f"--sync-interval {options.sync_interval} is no duration. Give `always`, `10s` or `2m`.")
    if options.concurrency is not None and not 0 < options.concurrency < 2**31:
        raise AcklakeError(f"--concurrency {options.concurrency} is no number of client threads. Give 1 or more.")
    if options.nodes and (len(set(options.nodes)) < len(options.nodes) or "" in options.nodes):
        raise AcklakeError("--nodes has an empty or repeated name. Give each node once, in the test's own order.")


def _history_in(folder: Path) -> Path | None:
    return next((folder / name for name in HISTORY_NAMES if (folder / name).is_file()), None)


def _locate(path: Path) -> tuple[Path | None, Path | None]:
    """The history file and, unless it is a lone one, its run's folder."""
    if not path.is_dir():
        return _locate(path.parent) if path == _history_in(path.parent) and is_run(path.parent) else (path, None)
    history = _history_in(path)
    if history and path.name in LINK_NAMES:
        # Copying a store turns its links into folders. The original knows its test's name and its start.
        for twin in (*path.parent.glob(f"*/{history.name}"), *path.parent.glob(f"*/*/{history.name}")):
            if TIMESTAMP.fullmatch(twin.parent.name) and filecmp.cmp(history, twin, shallow=False):
                return twin, twin.parent
    return history, path


def _is_being_written(folder: Path, history: Path) -> bool:
    """Jepsen saves the history, analyses it, and saves the results last."""
    run_log = folder / "jepsen.log"
    if (folder / "results.edn").exists() or not run_log.is_file():
        return False
    if time.time() - max(run_log.stat().st_mtime, history.stat().st_mtime) > QUIET_AFTER_S:
        return False
    is_cut = history.suffix == ".edn" and not _tail(history).rstrip().endswith((b"}", b"]", b")"))
    return is_cut or bool(re.search(rb"Run complete, writing|Analyzing\.\.\.", _tail(run_log)))


def _tail(path: Path) -> bytes:
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - 65536))
        return file.read()


def _test_name(folder: Path, run_log: Log) -> str:
    """The name of the test's folder, or the log's word for it where the run was moved out of its store."""
    is_dated = bool(TIMESTAMP.fullmatch(folder.name))
    if is_dated and (sources.TEST_NAME.fullmatch(folder.parent.name) or folder.parent.parent.name == "store"):
        return folder.parent.name
    return run_log.name or (folder.parent.name if is_dated or folder.name in LINK_NAMES else folder.name)


def _details(name: str, history: History, told: dict[str, RunOptions]) -> RunDetails:
    judged = history.is_queue_workload
    told = told | {
        "history": RunOptions(nodes=sources.nodes_in_history(history.nemesis) or None),
        "assumed": RunOptions(nodes=sources.JEPSEN_DEFAULT_NODES if judged else None),
    }

    def first(setting: str) -> Any:
        return next((value for source in told.values() if (value := getattr(source, setting)) is not None), None)

    nodes_from = next((origin for origin, source in told.items() if source.nodes), None)
    nodes = told[nodes_from].nodes or () if nodes_from else ()
    # Whatever says if LazyFS was on would also have named a sync interval, had one been set.
    sync = first("sync_interval") or (sources.SERVER_DEFAULT_SYNC if judged and first("lazyfs") is not None else None)
    seconds = sources.sync_seconds(sync) if sync else None
    named = sources.TEST_NAME.fullmatch(name)
    return RunDetails(
        test_name=name,
        judged=judged,
        op_count=history.op_count,
        nemesis=history.nemesis,
        workload="queue" if judged else named and named["workload"],
        nats_version=allowed.version(first("nats_version") if judged else told["flag"].nats_version),
        nodes=list(map(allowed.node_name, nodes)),
        nodes_from=nodes_from,
        concurrency=first("concurrency") or (sources.THREADS_PER_NODE * len(nodes) if judged else None),
        sync_interval="unknown" if sync and seconds is None else sync,
        sync_interval_s=seconds,
        lazyfs=first("lazyfs"),
        flags=[name for name, value in vars(told["flag"]).items() if value is not None],
    )
