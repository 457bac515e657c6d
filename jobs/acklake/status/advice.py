"""Which copy to trust, how to repair it, and what would make it worse. Commands are printed, never run."""

import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import resources
from typing import Any

from acklake.lake.reader import Row
from acklake.model.catalogue import rules
from acklake.status.shell import as_argument, in_prose, looks_like_an_option
from acklake.text.quantities import release

_TEXTS: dict[str, Any] = tomllib.loads(resources.files("acklake.status").joinpath("advice.toml").read_text("utf-8"))
COMMAND = "$ "
ANY_SERVER = "SERVER"


@dataclass(frozen=True)
class Advice:
    trust: str | None
    repair: list[str]  # a line that starts with `$ ` is a command for a POSIX shell
    dangers: list[str]


def advise(incident: Row, replicas: Sequence[Row], servers: Sequence[Row] = ()) -> Advice:
    """The commands read the stream's settings when they are run, so they do not depend on what was captured."""
    trusted, at_fault = incident["trusted"], incident["servers"]
    leaders = [row["server"] for row in replicas if row["leader"] == row["server"] and row["peers"]]
    oldest = min((release(row["version"]) for row in servers if row["version"]), default=0)
    plan = _TEXTS["plans"][_plan(incident)]
    good = next((server for server in leaders if server in trusted), trusted[0] if trusted else ANY_SERVER)
    names = {
        "stream": incident["stream"] or "",
        "consumer": incident["consumer"] or "",
        "incident": incident["incident_id"],
        "good": good,
        "keep": ANY_SERVER if plan.get("reader_chooses") else good,
    }
    prose = {key: in_prose(name) for key, name in names.items()}
    prose |= {"bad": _listed(at_fault) or "the others", "all_good": _listed(trusted)}
    is_before_2_15 = oldest < release("2.15.0")
    words = _command_words(names, is_before_2_15)

    templates = [step for entry in plan["repair"] for step in _TEXTS["parts"].get(entry, [entry])]
    steps = [step.format(**(words if step.startswith(COMMAND) else prose)) for step in templates]
    commands = " ".join(step for step in templates if step.startswith(COMMAND))
    if "--preferred" in commands and oldest < release("2.11.0"):
        steps.append(_TEXTS["no_preference"])
    if "rebuild" in plan["repair"] and is_before_2_15:
        steps.append(_TEXTS["only_durable"])
    steps += [
        _TEXTS["like_an_option"].format(name=in_prose(name))
        for name in sorted({name for key, name in names.items() if f"{{{key}}}" in commands})
        if looks_like_an_option(name)
    ]
    dangers = [danger.format(**prose) for danger in plan.get("dangers", [])]
    if "rebuild" in plan["repair"]:
        dangers += _TEXTS["dangers_of_rebuilding"]
    if plan.get("about_copies") and (bad_leaders := [server for server in leaders if server in at_fault]):
        dangers.insert(0, _TEXTS["damaged_leader"].format(leader=in_prose(bad_leaders[0])))
    return Advice(trust=plan["trust"].format(**prose) if "trust" in plan else None, repair=steps, dangers=dangers)


def _plan(incident: Row) -> str:
    plans = rules()[incident["rule"]].advice
    if not incident["servers"] and plans.with_no_server:
        return plans.with_no_server
    if incident["trusted"] and plans.with_trusted_copy:
        return plans.with_trusted_copy
    return plans.as_loss if incident["is_loss"] and plans.as_loss else plans.otherwise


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
