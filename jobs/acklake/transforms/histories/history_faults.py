"""A run's nemesis ops as faults. There are a few dozen, and they come in the manifest, so this is plain Python."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from acklake.model.fault_run import NemesisOp, RunDetails
from acklake.text import edn

# By the op that injects a fault: the fault's kind, and the op that heals it.
KNOWN_FAULTS = {
    "kill": ("kill", "start"),
    "shutdown": ("shutdown", "start"),
    "pause": ("pause", "resume"),
    "start-partition": ("partition", "stop-partition"),
    "start-packet": ("packet", "stop-packet"),
    "bump-clock": ("clock", "reset-clock"),
    "strobe-clock": ("clock", "reset-clock"),
    "leave": ("leave", "join"),
    "bitflip-file-chunks": ("bitflip", None),
    "truncate-file": ("truncate", None),
    "wipe": ("wipe", None),
    "snapshot-file-chunks": ("file_snapshot", None),
    "restore-file-chunks": ("file_restore", None),
}
HEALED_BY_NODE = ("start", "resume", "join", "reset-clock")
NOT_FAULTS = ("resume", "join", "reset-clock", "check-clock-offsets", "heal")


@dataclass
class Fault:
    index: int
    kind: str
    f: str
    nodes: list[str]
    detail: str | None
    started_ns: int | None
    effective_ns: int | None
    ended_ns: int | None = None
    healed_by: str | None = None
    unhealed: set[str] = field(default_factory=set)


def run_faults(run: RunDetails) -> list[Fault]:
    """Each fault, until the op that healed the last of its nodes. Pauses and resumes need not pair up."""
    faults: list[Fault] = []
    active: list[Fault] = []
    # Where nothing is killed, other tests use a bare :start and :stop for any fault.
    start_heals = run.judged or any(op.f == "kill" for op in run.nemesis)
    for request, result in _exchanges(run.nemesis):
        f = request.f or "unknown"
        asked, answer = edn.loads(request.value or "nil"), edn.loads((result and result.value) or "nil")
        nodes = _targets(f, asked, answer) or (run.nodes if edn.name_of(asked) == "all" else [])
        done_ns = (result or request).time_ns
        active = [fault for fault in active if not _heal(fault, f, nodes, done_ns)]
        targets_nothing = f in KNOWN_FAULTS and not nodes and (asked == () or answer == {})
        if f in NOT_FAULTS or f.startswith("stop") or (f == "start" and start_heals) or targets_nothing:
            continue
        kind, healed_by = KNOWN_FAULTS.get(f) or _foreign_fault(f, answer)
        kind = "power_cut" if kind == "kill" and run.lazyfs else kind
        fault = Fault(request.index, kind, f, sorted(nodes), request.value, request.time_ns, done_ns)
        faults.append(fault)
        if healed_by:
            fault.healed_by, fault.unhealed = healed_by, set(nodes)
            active.append(fault)
        else:
            fault.ended_ns = done_ns
    return faults


def _exchanges(ops: list[NemesisOp]) -> Iterator[tuple[NemesisOp, NemesisOp | None]]:
    """Each request, with its result unless the history lacks it."""
    request = None
    for op in ops:
        if request is None:
            request = op
        elif request.f == op.f:
            yield request, op
            request = None
        else:
            yield request, None
            request = op
    if request:
        yield request, None


def _heal(fault: Fault, f: str, nodes: list[str], time_ns: int | None) -> bool:
    """Apply an op to an active fault, and say whether that ended it."""
    if f != fault.healed_by:
        return False
    fault.unhealed = fault.unhealed - set(nodes) if nodes and f in HEALED_BY_NODE else set()
    if not fault.unhealed:
        fault.ended_ns = time_ns
    return not fault.unhealed


def _foreign_fault(f: str, answer: Any) -> tuple[str, str | None]:
    healed_by = f.replace("start", "stop", 1) if f.startswith("start") else None
    is_partition = isinstance(answer, tuple) and answer and edn.name_of(answer[0]) == "isolated"
    return "partition" if is_partition else f.removeprefix("start-"), healed_by


def _targets(f: str, asked: Any, answer: Any) -> list[str]:
    if f in ("leave", "join") and isinstance(asked, str):
        return [asked]
    return _nodes(answer) or _nodes(asked)


def _nodes(value: Any) -> list[str]:
    """The nodes that a request or a result names."""
    if isinstance(value, dict):
        return [node for node in value if isinstance(node, str)]
    if not isinstance(value, tuple | frozenset) or not value:
        return []
    first, *rest = value
    if edn.name_of(first) in ("isolated", "shaped") and rest and isinstance(rest[0], dict):
        return _cut_off(edn.fields(rest[0]))
    names = (item if isinstance(item, str) else edn.fields(item).get("node") for item in value)
    return list(dict.fromkeys(name for name in names if isinstance(name, str)))


def _cut_off(peers: dict[str, Any]) -> list[str]:
    """Of a map from each node to the peers that it cannot hear: the nodes without a majority, or else all."""
    unheard = {node: len(others) for node, others in peers.items() if isinstance(others, tuple | frozenset) and others}
    return [node for node, count in unheard.items() if 2 * count >= len(peers)] or list(unheard)
