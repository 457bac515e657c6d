"""Every rule that a finding can name, read from catalogue.toml. Only the standard library, for Spark's executors."""

import re
import tomllib
from dataclasses import MISSING, dataclass, fields
from enum import StrEnum
from functools import cache
from importlib import resources
from typing import Any, TypeVar

from acklake.errors import AcklakeError


class Family(StrEnum):
    """The suite that judges a rule's incidents. Each value is the name of a file in `expectations/`."""

    LOSS = "loss"
    DIVERGENCE = "divergence"
    CONSUMERS = "consumers"
    EXPOSURE = "exposure"
    COVERAGE = "coverage"


class Closes(StrEnum):
    """What ends a rule's incidents, besides `acklake resolve`."""

    WHEN_SOUND = "when_sound"  # a capture that no longer shows it
    WHEN_SOUND_UNLESS_LOST = "when_sound_unless_lost"  # the same, but a finding can mark it as a loss
    WHEN_RESTORED = "when_restored"  # the same messages come back
    WITH_THE_SET_UP = "with_the_set_up"  # a setting or a version changes
    BY_HAND = "by_hand"  # nothing else


@dataclass(frozen=True)
class Plans:
    """Names of plans in status/advice.toml. The first that is given and fits the incident is printed."""

    otherwise: str
    with_no_server: str | None = None
    with_trusted_copy: str | None = None
    as_loss: str | None = None


@dataclass(frozen=True)
class Rule:
    name: str
    family: Family
    title: str
    closes: Closes
    advice: Plans
    next_step: str | None = None  # one sentence, for a standing risk

    @property
    def is_standing(self) -> bool:
        """It describes a setting and not an event: there is no moment when all was well, and no trend counts it."""
        return self.closes is Closes.WITH_THE_SET_UP


Choice = TypeVar("Choice", Family, Closes)


@cache
def rules() -> dict[str, Rule]:
    """By name, in the manual's order."""
    return parse_rules(resources.files("acklake.model").joinpath("catalogue.toml").read_text("utf-8"))


def parse_rules(text: str) -> dict[str, Rule]:
    try:
        records = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise AcklakeError(f"catalogue.toml is not TOML: {error}.") from None
    return {name: _rule(name, record) for name, record in records.items()}


def _rule(name: str, record: Any) -> Rule:
    try:
        if not re.fullmatch(r"[a-z]+(_[a-z]+)*", name):
            raise ValueError("its name must be lower-case words joined by underscores")
        _check_keys("it", record, Rule)
        _check_keys("its advice", record["advice"], Plans)
        return Rule(
            name=name,
            family=_choice(Family, "family", record["family"]),
            title=_text("title", record["title"]),
            closes=_choice(Closes, "closes", record["closes"]),
            advice=Plans(**{case: _text(f"advice.{case}", plan) for case, plan in record["advice"].items()}),
            next_step=_text("next_step", record["next_step"]) if "next_step" in record else None,
        )
    except ValueError as error:
        raise AcklakeError(f"The rule {name} in catalogue.toml is wrong: {error}.") from None


def _check_keys(label: str, record: Any, shape: type[Rule | Plans]) -> None:
    if not isinstance(record, dict):
        raise ValueError(f"{label} must be a table")
    is_required = {field.name: field.default is MISSING for field in fields(shape) if field.name != "name"}
    if unknown := sorted(record.keys() - is_required.keys()):
        raise ValueError(f"{label} has {', '.join(unknown)}, but the keys are {', '.join(is_required)}")
    if missing := [key for key, required in is_required.items() if required and key not in record]:
        raise ValueError(f"{label} lacks {', '.join(missing)}")


def _choice(choices: type[Choice], key: str, value: Any) -> Choice:
    if value not in list(choices):
        raise ValueError(f"{key} is {value!r}, and must be one of {', '.join(choices)}")
    return choices(value)


def _text(key: str, value: Any) -> str:
    if not isinstance(value, str) or not value.strip():
        raise ValueError(f"{key} must be text, and not empty")
    return value


# They describe settings, not events: there is no moment when all was well, and no trend counts them.
STANDING_RULES = tuple(name for name, rule in rules().items() if rule.is_standing)
