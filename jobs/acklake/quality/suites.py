"""The suites: acklake's own, replaced or added to by the user's."""

import hashlib
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from acklake.errors import AcklakeError, FormatError
from acklake.lake.packaged import packaged_texts
from acklake.lake.schemas import schemas
from acklake.model.catalogue import Family, rules
from acklake.quality.contracts import contracts_suite
from acklake.text.decoding import decode_text

OTHER_RULES = "other_rules"
# The first suites listed these by name, so a replacement that leaves one out means to. It cannot know of later rules.
ONCE_LISTED = frozenset(
    (
        *("sequence_regression", "stream_vanished", "acked_loss", "replica_divergence", "content_divergence"),
        *("replica_missing", "replica_stalled", "no_leader", "impossible_state", "corrupt_record", "truncated_block"),
        *("source_gap", "consumer_ahead_of_stream", "consumer_ack_regression", "consumer_replica_drift"),
        *("fsync_exposure", "known_bug", "unobserved"),
    )
)


class Subject(BaseModel):
    """What an expectation looks at, from its suite's `meta` and then its own."""

    model_config = ConfigDict(frozen=True)

    table: str = "incidents"
    rows: Literal["current", "new"] = "current"
    scope: Literal["clusters", "fault_runs", "lake"] = "clusters"


@dataclass(frozen=True)
class Expectation:
    suite: str
    position: int
    label: str
    severity: str
    verdict: str  # what a failure counts for
    subject: Subject
    config: dict[str, Any]  # as Great Expectations takes it
    is_contract: bool = False  # generated from a schema

    @property
    def is_about_lake(self) -> bool:
        """A contract, or what a user has put in the contracts' place."""
        return self.subject.scope == "lake"


class _Meta(Subject):
    verdict: Literal["unknown"] | None = None  # what a failure means, in place of its severity
    ignore: list[str] = []  # rules that the suite leaves unjudged on purpose


class _Entry(BaseModel):
    type: str
    arguments: dict[str, Any] = Field(default_factory=dict, validation_alias="kwargs")
    meta: dict[str, Any] | None = None
    description: str | None = None
    severity: Literal["critical", "warning", "info"] = "critical"


class _File(BaseModel):
    name: str | None = None
    meta: dict[str, Any] | None = None
    expectations: list[_Entry]


@dataclass(frozen=True)
class _Suite:
    name: str
    expectations: list[Expectation]
    ignored: list[str]


def load_expectations(folder: Path | None) -> list[Expectation]:
    """Every expectation of every suite. A user's suite takes the place of ours that has its name."""
    contracts = _parse("schemas", json.dumps(contracts_suite()))
    found = [replace(contracts, expectations=[replace(each, is_contract=True) for each in contracts.expectations])]
    found += [_parse(f"{name}.json", text) for name, text in packaged_texts("expectations", ".json").items()]
    suites = {suite.name: suite for suite in [*found, *(_users_suites(folder) if folder else ())]}
    left_out = [name for family in Family for name in _left_out(suites[family], family)]
    return [each for name in sorted(suites) for each in suites[name].expectations] + _safety_net(left_out)


def digest(expectations: list[Expectation]) -> str:
    """It changes whenever the same rows could get another verdict."""
    families = {name: rule.family.value for name, rule in rules().items()}
    return hashlib.sha256(repr((expectations, families)).encode()).hexdigest()[:16]


def _users_suites(folder: Path) -> Iterator[_Suite]:
    if not folder.is_dir():
        raise AcklakeError(f"The suites folder {folder} does not exist. Correct --suites or the setting.")
    for path in sorted(folder.rglob("[!.]*.[jJ][sS][oO][nN]")):
        try:
            yield _parse(str(path), decode_text(path.read_bytes()))
        except (OSError, FormatError) as error:
            raise AcklakeError(f"Cannot read the suite {path}: {error}. Correct or remove it.") from None


def _left_out(suite: _Suite, family: Family) -> list[str]:
    """The family's rules of which its suite says nothing. An empty suite says that none of them counts."""
    arguments = [each.config["kwargs"] for each in suite.expectations if each.subject.table == "incidents"]
    words = set(re.findall(r"\w+", json.dumps(arguments)))
    if not suite.expectations or {"family", family.value} <= words:
        return []
    settled = {*words, *suite.ignored, *ONCE_LISTED}
    return [name for name, rule in rules().items() if rule.family is family and name not in settled]


def _safety_net(names: list[str]) -> list[Expectation]:
    """These rules' incidents count at their own severity."""
    theirs = {"type": "comparison", "column": {"name": "rule"}, "operator": "IN", "parameter": names}
    entries = [
        {
            "type": "expect_column_values_to_not_be_in_set",
            "description": f"No rule that the other suites leave out has a {level} incident",
            "severity": level,
            "kwargs": {"column": "severity", "value_set": [level], "row_condition": theirs},
        }
        for level in ("critical", "warning")
    ]
    return _parse(OTHER_RULES, json.dumps({"expectations": entries})).expectations if names else []


def _parse(file: str, text: str) -> _Suite:
    try:
        suite = _File.model_validate(json.loads(text))
        name, shared = suite.name or Path(file).stem, suite.meta or {}
        expectations = [
            _expectation(name, position, entry, _Meta.model_validate(shared | (entry.meta or {})))
            for position, entry in enumerate(suite.expectations, 1)
        ]
        ignored = _Meta.model_validate({"ignore": shared.get("ignore", [])}).ignore
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"])) or "the file"
        raise AcklakeError(
            f"{file} is not an expectation suite ({where}: {first['msg']}). Correct or remove it."
        ) from None
    except (ValueError, RecursionError) as error:
        raise AcklakeError(f"The suite {file} is not valid JSON ({error}). Correct or remove it.") from None
    if unknown := {each.subject.table for each in expectations} - schemas().keys():
        raise AcklakeError(f"The suite {file} looks at {min(unknown)}, which is no table. Correct its meta.table.")
    return _Suite(name, expectations, ignored)


def _expectation(suite: str, position: int, entry: _Entry, meta: _Meta) -> Expectation:
    return Expectation(
        suite=suite,
        position=position,
        # An alert's id is made from the label, so a change to one alerts again.
        label=entry.description or f"{entry.type} {entry.arguments.get('column', '')}".strip(),
        severity=entry.severity,
        verdict=meta.verdict or ("ok" if entry.severity == "info" else entry.severity),
        subject=Subject(table=meta.table, rows=meta.rows, scope=meta.scope),
        config={"type": entry.type, "kwargs": entry.arguments},
    )
