"""The suites: acklake's own, replaced or added to by the user's."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from acklake.errors import AcklakeError, FormatError
from acklake.lake.packaged import packaged_texts
from acklake.lake.schemas import schemas
from acklake.text.decoding import decode_text

Scope = Literal["clusters", "fault_runs", "lake"]


class Target(BaseModel):
    """What an expectation looks at, from its suite's `meta` and then its own."""

    model_config = ConfigDict(frozen=True)

    table: str = "incidents"
    rows: Literal["current", "new"] = "current"
    scope: Scope = "clusters"
    verdict: Literal["unknown"] | None = None  # what a failure means, in place of its severity


class _Expectation(BaseModel):
    type: str
    arguments: dict[str, Any] = Field(default_factory=dict, validation_alias="kwargs")
    meta: dict[str, Any] | None = None
    description: str | None = None
    severity: Literal["critical", "warning", "info"] = "critical"


class _Suite(BaseModel):
    name: str | None = None
    meta: dict[str, Any] | None = None
    expectations: list[_Expectation]


@dataclass(frozen=True)
class Check:
    """One expectation of a suite."""

    suite: str
    position: int
    label: str
    severity: str
    target: Target
    config: dict[str, Any]


def load_checks(folder: Path | None) -> list[Check]:
    """Every expectation of every suite. A user's suite takes the place of ours that has its name."""
    texts = {f"{name}.json": text for name, text in packaged_texts("expectations", ".json").items()}
    suites = dict(_parse(file, text) for file, text in texts.items())
    if folder is not None:
        if not folder.is_dir():
            raise AcklakeError(f"The suites folder {folder} does not exist. Correct --suites or the setting.")
        for path in sorted(folder.rglob("[!.]*.[jJ][sS][oO][nN]")):
            try:
                suites.update([_parse(str(path), decode_text(path.read_bytes()))])
            except (OSError, FormatError) as error:
                raise AcklakeError(f"Cannot read the suite {path}: {error}. Correct or remove it.") from None
    return [check for name in sorted(suites) for check in suites[name]]


def digest(checks: list[Check]) -> str:
    return hashlib.sha256(repr(checks).encode()).hexdigest()[:16]


def _parse(file: str, text: str) -> tuple[str, list[Check]]:
    try:
        suite = _Suite.model_validate(json.loads(text))
        name = suite.name or Path(file).stem
        checks = [
            Check(
                suite=name,
                position=position,
                label=expectation.description
                or " ".join([expectation.type, expectation.arguments.get("column", "")]).strip(),
                severity=expectation.severity,
                target=Target.model_validate((suite.meta or {}) | (expectation.meta or {})),
                config={"type": expectation.type, "kwargs": expectation.arguments},
            )
            for position, expectation in enumerate(suite.expectations, 1)
        ]
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"])) or "the file"
        raise AcklakeError(
            f"{file} is not an expectation suite ({where}: {first['msg']}). Correct or remove it."
        ) from None
    except (ValueError, RecursionError) as error:
        raise AcklakeError(f"The suite {file} is not valid JSON ({error}). Correct or remove it.") from None
    if unknown := {check.target.table for check in checks} - schemas().keys():
        raise AcklakeError(f"The suite {file} looks at {min(unknown)}, which is no table. Correct its meta.table.")
    return name, checks
