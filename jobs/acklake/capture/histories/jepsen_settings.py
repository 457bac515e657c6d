"""A run's settings and Jepsen's own figures. Only the fields named here are taken, so no password is."""

import json
import logging
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from itertools import pairwise
from pathlib import Path
from typing import Any

from acklake.capture.histories import allowed
from acklake.errors import FormatError
from acklake.model.drill import DrillDetails
from acklake.model.fault_run import NemesisOp
from acklake.text import edn
from acklake.text.decoding import decode_text, read_start
from acklake.text.quantities import parse_duration

log = logging.getLogger(__name__)

LOG_HEAD_BYTES = 1 << 20
MAX_RESULTS_BYTES = 64 << 20
SERVER_DEFAULT_SYNC = "2m"
JEPSEN_DEFAULT_NODES = ("n1", "n2", "n3", "n4", "n5")
THREADS_PER_NODE = 3

TEST_NAME = re.compile(r"v?(?P<version>\d+\.\d+\.\d+\S*) (?P<workload>[\w-]+)(?P<options>(?: \S+)*)")
_COUNTS = ("attempt", "acknowledged", "read", "ok", "unexpected", "recovered")
_LOST_COUNTS = ("lost", "lost-prefix", "lost-middle", "lost-postfix")


@dataclass(frozen=True)
class RunOptions:
    """A run's settings, as far as one source tells them."""

    nodes: tuple[str, ...] | None = None
    concurrency: int | None = None
    nats_version: str | None = None
    sync_interval: str | None = None
    lazyfs: bool | None = None


@dataclass(frozen=True)
class Log:
    """What the head of `jepsen.log` says."""

    name: str | None = None
    started_at: datetime | None = None
    test_map: RunOptions = RunOptions()
    command_line: RunOptions = RunOptions()


def sync_seconds(interval: str) -> float | None:
    """Seconds for `always`, a Go duration such as `1m30s`, or a bare number. None for anything else."""
    if interval == "always":
        return 0
    if re.fullmatch(r"\d+(\.\d+)?", interval):
        return float(interval)
    nanoseconds = parse_duration(interval)
    return None if nanoseconds is None else nanoseconds / 1e9


def from_name(test_name: str) -> RunOptions:
    """The NATS test names itself `VERSION WORKLOAD[ lazyfs][ s=SYNC]...`, and leaves out what is off or default."""
    name = TEST_NAME.fullmatch(test_name)
    if not name:
        return RunOptions()
    words = name["options"].split()
    sync = next((word[2:] for word in words if word.startswith("s=")), None)
    return RunOptions(nats_version=name["version"], sync_interval=sync, lazyfs="lazyfs" in words)


def from_drill(drill: DrillDetails) -> RunOptions:
    return RunOptions(
        tuple(drill.nodes), drill.concurrency, drill.nats_version, drill.sync_interval, drill.kills_cut_power
    )


def from_node_folders(folder: Path) -> RunOptions:
    configs = sorted(folder.glob("*/nats.conf"))
    sync = configs and re.search(r'^\s*sync(?:_interval)?\s*[:= ]\s*"?([\w.]+)', _head(configs[0]), re.MULTILINE)
    nodes = in_natural_order({config.parent.name for config in configs})
    return RunOptions(nodes=nodes or None, sync_interval=sync[1] if sync else None)


def read_log(folder: Path) -> Log:
    path = folder / "jepsen.log"
    text = "\n".join(map(_message, _head(path).split("\n"))) if path.is_file() else ""
    test = _test_map(text.partition("Running test:")[2])
    nodes, concurrency, sync = test.get("nodes"), test.get("concurrency"), test.get("sync-interval")
    started = re.search(r"\d{4}-\d\d-\d\dT[\d:.]+(Z|[-+]\d\d:\d\d)", edn.dumps(test.get("start-time")))
    options = RunOptions(
        nodes=tuple(edn.name_of(node) or edn.dumps(node) for node in nodes) if isinstance(nodes, tuple) else None,
        concurrency=concurrency if type(concurrency) is int and 0 < concurrency < 2**31 else None,
        nats_version=edn.name_of(test.get("version")),
        sync_interval=str(sync) if type(sync) is int else edn.name_of(sync),
        lazyfs=bool(test["lazyfs"]) if "lazyfs" in test else None,
    )
    command = re.search(r"Command line:\s*(.*)", text)
    return Log(
        name=edn.name_of(test.get("name")),
        started_at=parse_time(started[0]) if started else None,
        test_map=options,
        command_line=_from_command(command[1]) if command else RunOptions(),
    )


def parse_time(text: str) -> datetime | None:
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        return None
    return moment if moment.tzinfo and moment.year > 1970 else None


def read_results(folder: Path) -> tuple[str | None, dict[str, dict[str, int]]]:
    """The workload's `:valid?`, and its counts by node ("" for the whole run) and column."""
    path = folder / "results.edn"
    if not path.is_file():
        return None, {}
    try:
        results = edn.fields(edn.loads(_head(path, MAX_RESULTS_BYTES)))
    except FormatError as error:
        log.warning("%s is not compared with, because %s", path, error)
        return "unreadable", {}
    workload = edn.fields(results.get("workload")) or results
    figures = {"": _counts(workload, _COUNTS + _LOST_COUNTS) | _counts(edn.fields(workload.get("lost")), _LOST_COUNTS)}
    for node, lost in edn.fields(workload.get("lost-on-node")).items():
        figures[allowed.node_name(node)] = _counts(edn.fields(lost), _LOST_COUNTS)
    valid = edn.dumps(workload["valid?"]) if type(workload.get("valid?")) is bool else "unknown"
    return valid if "valid?" in workload else None, figures


def nodes_in_history(nemesis: list[NemesisOp]) -> tuple[str, ...]:
    """The nodes, from those nemesis ops that list every one: an answer to `:all`, a partition, a network reset."""
    nodes: set[str] = set()
    for request, result in pairwise(nemesis):
        value = edn.loads(result.value or "nil")
        if isinstance(value, tuple) and len(value) > 1 and edn.name_of(value[0]) in ("isolated", "reliable"):
            nodes.update(edn.fields(value[1]))
        elif request.f == result.f and request.value in (":all", '"all"'):
            nodes.update(edn.fields(value))
    return in_natural_order(nodes)


def in_natural_order(names: set[str]) -> tuple[str, ...]:
    return tuple(sorted(names, key=lambda name: (re.sub(r"\d+", lambda digits: digits[0].zfill(20), name), name)))


def _head(path: Path, size: int = LOG_HEAD_BYTES) -> str:
    try:
        return decode_text(read_start(path, size)[0])
    except FormatError:
        return ""


def _message(line: str) -> str:
    """With `--logging-json` each line of the log is an object."""
    if line.startswith('{"'):
        with suppress(ValueError, KeyError, RecursionError):
            return str(json.loads(line)["message"])
    return line


def _test_map(text: str) -> dict[str, Any]:
    with suppress(FormatError):
        return edn.fields(edn.loads(text))
    # It can hold any object's print-out. Its own keys are the ones that start a line.
    found: dict[str, Any] = {}
    for key in re.finditer(r"^[{ ]:(name|start-time|nodes|concurrency|version|sync-interval|lazyfs)\s", text, re.M):
        with suppress(FormatError):
            found.setdefault(key[1], edn.read(text, key.end())[0])
    return found


def _from_command(command: str) -> RunOptions:
    def values(flag: str) -> Iterator[str]:
        return (found[1] for found in re.finditer(rf"""\s(?:{flag})[ =]["']?([^\s"']+)""", command))

    nodes = (*(node for listed in values("--nodes") for node in listed.split(",")), *values("--node|-n"))
    if not nodes and "--nodes-file" not in command:
        nodes = JEPSEN_DEFAULT_NODES
    threads = re.fullmatch(r"([1-9]\d{0,5})(n?)", next(values("--concurrency"), ""))
    return RunOptions(
        nodes=nodes or None,
        concurrency=int(threads[1]) * (len(nodes) if threads[2] else 1) or None if threads else None,
        nats_version=next(values("--version"), None),
        sync_interval=next(values("--sync-interval"), None),
        lazyfs="--lazyfs" in command.split(),
    )


def _counts(figures: dict[str, Any], names: tuple[str, ...]) -> dict[str, int]:
    counts = {f"{name}_count".replace("-", "_"): figures.get(f"{name}-count") for name in names}
    return {column: count for column, count in counts.items() if type(count) is int and 0 <= count < 2**63}
