"""Which copy to trust, how to repair it, and what would make it worse. Commands are printed, never run."""

import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import resources
from typing import Any

from acklake.lake.reader import Row
from acklake.model.catalogue import rules
from acklake.status.records import Incident
from acklake.status.shell import as_argument, in_prose, looks_like_an_option
from acklake.text.quantities import release

_TEXTS: dict[str, Any] = tomllib.loads(resources.files("acklake.status").joinpath("advice.toml").read_text("utf-8"))
COMMAND = "$ "
ANY_SERVER = "SERVER"
MOST_MOVED = 5  # the rebuild that follows moves them all


@dataclass(frozen=True)
class Advice:
    trust: str | None
    repair: list[str]  # a line that starts with `$ ` is a command for a POSIX shell
    dangers: list[str]


@dataclass(frozen=True)
class Origin:
    """The stream that a mirror copies."""

    name: str | None
    is_elsewhere: bool = False  # in another account or domain
    losses: tuple[str, ...] = ()  # its open incidents


def advise(
    incident: Incident,
    replicas: Sequence[Row] = (),
    servers: Sequence[Row] = (),
    positions: Sequence[Row] = (),
    origin: Origin | None = None,
    lake_flags: str = "",
) -> Advice:
    """The commands read the stream's settings when they are run, so they do not depend on what was captured."""
    trusted, at_fault = incident.trusted, incident.servers
    leaders = [row["server"] for row in replicas if row["leader"] == row["server"] and row["peers"]]
    oldest = min((release(row["version"]) for row in servers if row["version"]), default=0)
    plan = _plan(incident, is_mirror=origin is not None)
    good = next((server for server in leaders if server in trusted), trusted[0] if trusted else ANY_SERVER)
    names = {
        "cluster": incident.cluster or "CLUSTER",
        "stream": incident.stream or "",
        "consumer": incident.consumer or "",
        "incident": incident.incident_id,
        "origin": (origin and origin.name) or "ORIGIN",
        "first": str(incident.from_seq or 1),
        "good": good,
        "keep": ANY_SERVER if plan.get("reader_chooses") else good,
    }
    groups = {"bad": _listed(at_fault) or "the others", "all_good": _listed(trusted)}
    is_before_2_15 = oldest < release("2.15.0")

    templates: list[tuple[str, dict[str, str]]] = []
    for entry in plan["repair"]:
        if entry == "move_consumers":
            misled = [names | {"consumer": name} for name in _misled_consumers(incident, positions, good)]
            templates += [(step, own) for own in misled for step in _TEXTS["parts"]["move_consumer"]]
        else:
            part = _rewind(incident, replicas, positions, oldest) if entry == "rewind" else entry
            templates += [(step, names) for step in _TEXTS["parts"].get(part, [part])]

    def prose(text: str, own: dict[str, str] = names) -> str:
        return text.format(**{key: in_prose(name) for key, name in own.items()}, **groups)

    commands = [(step, own) for step, own in templates if step.startswith(COMMAND)]
    steps = [
        step.format(**_command_words(own, is_before_2_15), lake=lake_flags)
        if step.startswith(COMMAND)
        else prose(step, own)
        for step, own in templates
    ]
    if any("--preferred" in step for step, _ in commands) and oldest < release("2.11.0"):
        steps.append(_TEXTS["no_preference"])
    if "rebuild" in plan["repair"] and is_before_2_15:
        steps.append(_TEXTS["only_durable"])
    steps += [
        _TEXTS["like_an_option"].format(name=in_prose(name))
        for name in sorted({name for step, own in commands for key, name in own.items() if f"{{{key}}}" in step})
        if looks_like_an_option(name)
    ]
    dangers = [prose(_TEXTS["dangers"].get(danger, danger)) for danger in plan.get("dangers", [])]
    if "rebuild" in plan["repair"]:
        dangers += _TEXTS["dangers_of_rebuilding"]
    if plan.get("about_copies") and (bad_leaders := [server for server in leaders if server in at_fault]):
        dangers.insert(0, _TEXTS["damaged_leader"].format(leader=in_prose(bad_leaders[0])))
    return Advice(trust=prose(plan["trust"]) if "trust" in plan else None, repair=steps, dangers=dangers)


def _plan(incident: Incident, *, is_mirror: bool) -> dict[str, Any]:
    plans = rules()[incident.rule].advice
    name = plans.as_loss if incident.is_loss and plans.as_loss else plans.otherwise
    if not incident.servers and plans.with_no_server:
        name = plans.with_no_server
    elif incident.trusted and plans.with_trusted_copy:
        name = plans.with_trusted_copy
    cases = {"cluster": not incident.stream, "consumer": incident.consumer, "loss": incident.is_loss}
    cases["mirror"] = is_mirror
    plan: dict[str, Any] = _TEXTS["plans"][name]
    while other := next((other for case, other in plan.get("instead", {}).items() if cases[case]), None):
        plan = _TEXTS["plans"][other]
    return plan


def _misled_consumers(incident: Incident, positions: Sequence[Row], good: str) -> list[str]:
    """Those that a damaged replica led, and that have a replica on the good one to take over."""
    if incident.consumer:
        hosts = {row["server"] for row in positions if row["consumer"] == incident.consumer}
        return [incident.consumer] if good in hosts or not hosts else []
    movable = {row["consumer"] for row in positions if row["server"] == good and row["leader"] in incident.servers}
    return sorted(movable)[:MOST_MOVED]


def _rewind(incident: Incident, replicas: Sequence[Row], positions: Sequence[Row], oldest: int) -> str:
    """The part that has a consumer read a range again. A server resets only one that starts at the beginning freely."""
    policies = {row["deliver_policy"] for row in positions if row["consumer"] == incident.consumer}
    if oldest >= release("2.14.0") and policies == {"all"}:
        return "reset_consumer"
    return "remake_worker" if any(row["retention"] == "workqueue" for row in replicas) else "remake_at_sequence"


def _command_words(names: dict[str, str], is_before_2_15: bool) -> dict[str, str]:
    """What a command in advice.toml can refer to."""
    words = {key: as_argument(name) for key, name in names.items()}
    access = _TEXTS["access"]["bucket" if names["stream"].startswith("KV_") else "stream"]
    folder = f"repair-{words['incident']}"
    shrunken = "config.num_replicas == 1" + (' && config.durable_name != ""' if is_before_2_15 else "")
    return words | {
        "folder": folder,
        "info": access["info"].format(**words),
        "scale_down": access["apply"].format(**words, file=f"{folder}/single.json"),
        "scale_up": access["apply"].format(**words, file=f"{folder}/stream.json"),
        "replace_peer": "peer-remove" if is_before_2_15 else "evacuate",
        "shrunken_consumers": as_argument(shrunken),
    }


def _listed(servers: list[str]) -> str:
    return ", ".join(map(in_prose, servers))
