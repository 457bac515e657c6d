"""Which copy to trust, how to repair it, and what would make it worse. Commands are printed, never run."""

import shlex
import tomllib
from dataclasses import dataclass
from importlib import resources
from typing import Any

from acklake.lake.reader import Row
from acklake.model.catalogue import rules

_TEXTS: dict[str, Any] = tomllib.loads(resources.files("acklake.status").joinpath("advice.toml").read_text("utf-8"))
RULES: list[str] = list(rules())


@dataclass(frozen=True)
class Advice:
    trust: str | None
    repair: list[str]  # a line that starts with `$ ` is a shell command
    dangers: list[str]


def advise(incident: Row, replicas: list[Row]) -> Advice:
    trusted, at_fault = incident["trusted"], incident["servers"]
    leaders = [row["server"] for row in replicas if row["leader"] == row["server"] and row["peers"]]
    plan = _TEXTS["plans"][_plan(incident)]
    names = {
        "stream": incident["stream"],
        "consumer": incident["consumer"],
        "incident": incident["incident_id"],
        "copies": max((row["num_replicas"] or len(replicas) for row in replicas), default="N"),
        "good": next((server for server in leaders if server in trusted), trusted[0] if trusted else "SERVER"),
    }
    prose = names | {"bad": ", ".join(at_fault) or "the others", "all_good": ", ".join(trusted)}
    quoted = {name: _argument(str(value)) for name, value in names.items()}
    steps = [step.format(**(quoted if step.startswith("$ ") else prose)) for step in plan["repair"]]
    if names["good"] in leaders:  # asking it to step down in favour of itself would move the lead away
        steps = [
            _TEXTS["lead_has_moved"].format(good=names["good"], command=step.removeprefix("$ "))
            if step.startswith("$ nats stream cluster step-down")
            else step
            for step in steps
        ]
    if any("--preferred" in step for step in plan["repair"]):
        steps.append(_TEXTS["no_preference"])
    dangers = [danger.format(**prose) for danger in plan.get("dangers", [])]
    if plan.get("about_copies") and (bad_leaders := [server for server in leaders if server in at_fault]):
        dangers.insert(0, _TEXTS["damaged_leader"].format(leader=bad_leaders[0]))
    return Advice(
        trust=plan["trust"].format(**prose) if "trust" in plan else None,
        repair=steps,
        dangers=dangers,
    )


def _plan(incident: Row) -> str:
    plans = rules()[incident["rule"]].advice
    if not incident["servers"] and plans.with_no_server:
        return plans.with_no_server
    if incident["trusted"] and plans.with_trusted_copy:
        return plans.with_trusted_copy
    return plans.as_loss if incident["is_loss"] and plans.as_loss else plans.otherwise


def _argument(text: str) -> str:
    """One shell word. A name that looks like a flag is not printed where a program would obey it."""
    return shlex.quote(text) if not text.startswith("-") else "NAME"
