"""The text of `nats stream info`, as bug reports quote it, in the shape of its `--json` form.

It reads the labels of NATS CLI 0.0.x and later, among other text, quoted, coloured or trimmed.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from acklake.errors import FormatError
from acklake.text.documents import Document
from acklake.text.quantities import parse_count, parse_duration, parse_size

_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_TITLE = re.compile(r"(?:Information|State) for (?:Stream (\S+)(?: created (.*))?|[A-Z])")
_COMMAND = re.compile(r"\bnats\b.{0,300}\b(?:stream|str|s) (?:info|nfo|i|state) ([^\s`'\"-][^\s`'\"]*)")
_ROW = re.compile(r"([A-Z][A-Za-z. -]{1,40}):(?:\s+(.*))?")
_TIME = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:\.\d+)?(?:Z|[+-]\d\d:\d\d)?")
_OLD_LABELS = {"FirstSeq": "First Sequence", "LastSeq": "Last Sequence"}
_SOURCE_SECTIONS = ("Mirror Information", "Source Information")
_SECTIONS = {"Configuration", "Options", "Limits", "Metadata", "Replication", "Cluster Information", "State"}
_ONCE = {"Replicas", "Retention", "Leader", "Cluster Group", "Messages", "First Sequence", "Last Sequence"}
_AFTER_LAST_SEQUENCE = {"Deleted Messages", "Active Consumers", "Number of Subjects"}
_LONGEST_LINE = 2000


@dataclass
class Report:
    """The rows of one paste."""

    line: int
    stream: str | None = None
    created: str = ""
    titled: bool = False
    rows: dict[str, str] = field(default_factory=dict)
    replicas: list[str] = field(default_factory=list)
    sources: list[dict[str, str]] = field(default_factory=list)
    cut_off: bool = False  # the text ends inside one of its rows

    @property
    def has_local_times(self) -> bool:
        """Old versions print the times of messages in UTC, and say so. New ones print local time."""
        return not re.search(r"UTC|\dZ|[+-]\d\d:\d\d", self.rows.get("Last Sequence", ""))


def find_reports(text: str) -> Iterator[Report]:
    """The pastes in a text. Those that lack their figures are among them, if they have a title."""
    return (report for report in _split(text) if report.titled or "Last Sequence" in report.rows)


def _split(text: str) -> Iterator[Report]:
    report, section = Report(1), ""
    lines = text.split("\n")
    for number, raw in enumerate(lines, 1):
        line = _COLOUR.sub("", raw[:_LONGEST_LINE]).replace("\xa0", " ").strip(" \t>|`*")
        if title := _TITLE.search(line):
            yield report
            report, section = Report(number, title[1], title[2] or "", titled=bool(title[1])), ""
        elif command := _COMMAND.search(line):
            if "Last Sequence" in report.rows or not report.titled:
                yield report
                report, section = Report(number, command[1]), ""
        elif row := _ROW.fullmatch(line):
            label, value = _OLD_LABELS.get(row[1], row[1]), row[2] or ""
            if not value and (label in _SECTIONS or label in _SOURCE_SECTIONS):
                section = label
            elif section != "Metadata":
                if _starts_another(report, label):
                    yield report
                    report = Report(number)
                _add_row(report, section, label, value)
                # With no line end after it, a bare number may have lost its last digits.
                report.cut_off = number == len(lines) and label == "Last Sequence" and "@" not in value
    yield report


def _starts_another(report: Report, label: str) -> bool:
    if "Last Sequence" in report.rows:
        return label not in _AFTER_LAST_SEQUENCE
    return label in _ONCE and label in report.rows


def _add_row(report: Report, section: str, label: str, value: str) -> None:
    if section in _SOURCE_SECTIONS and label == "Stream Name":
        report.sources.append({"section": section})
    if section in _SOURCE_SECTIONS and report.sources and label not in _ONCE:
        report.sources[-1][label] = value
    elif label == "Replica":
        report.replicas.append(value)
    elif label != "Name" or section == "Cluster Information":
        report.rows.setdefault(label, value)


def as_stream_info(report: Report) -> Document:
    """Times without a zone are taken as UTC. What the text does not tell, or only rounded, is None."""
    rows = report.rows
    if report.cut_off or not rows.keys() >= {"Messages", "Last Sequence"}:
        raise FormatError("this stream report ends before its Messages and Last Sequence rows are complete")
    first_seq, _, first_time = rows.get("First Sequence", "").partition("@")
    last_seq, _, last_time = rows["Last Sequence"].partition("@")
    size = rows.get("Bytes", "")
    # The row is left out when it is 0, which is certain only if the row after it is there.
    deleted = rows.get("Deleted Messages", "0" if "Active Consumers" in rows else "")
    state = {
        "messages": _count("Messages", rows["Messages"]),
        "bytes": parse_size(size) if size.endswith(" B") else None,
        "first_seq": _count("First Sequence", first_seq),
        "first_ts": _time(first_time),
        "last_seq": _count("Last Sequence", last_seq),
        "last_ts": _time(last_time),
        "num_deleted": _count("Deleted Messages", deleted),
        "num_subjects": _count("Number of Subjects", rows.get("Number of Subjects", "")),
    }
    mirror = next((_source(each) for each in report.sources if each["section"] == "Mirror Information"), None)
    sources = [_source(each) for each in report.sources if each["section"] == "Source Information"]
    config = _config(rows) | {"name": report.stream, "metadata": {"_nats.ver": rows.get("Host Version")}}
    return {
        "config": config | {"mirror": mirror and _settings(mirror), "sources": list(map(_settings, sources))},
        "created": _time(report.created),
        "state": state,
        "cluster": _cluster(report),
        "mirror": mirror,
        "sources": sources,
    }


def _config(rows: dict[str, str]) -> Document:
    def limit(label: str, parse: Callable[[str], int | None], unlimited: int = -1) -> int | None:
        return unlimited if rows.get(label) == "unlimited" else parse(rows.get(label, ""))

    def flag(label: str) -> bool | None:
        return {"true": True, "false": False}.get(rows.get(label, ""))

    # Early versions print "Retention: File - Limits".
    storage, _, retention = rows.get("Retention", "").lower().rpartition(" - ")
    return {
        "retention": retention.replace(" ", "") or None,
        "storage": rows.get("Storage", storage).lower() or None,
        "num_replicas": parse_count(rows.get("Replicas", "")),
        "max_msgs": limit("Maximum Messages", parse_count),
        "max_bytes": limit("Maximum Bytes", parse_size),
        "max_age": limit("Maximum Age", parse_duration, unlimited=0),
        "max_msgs_per_subject": limit("Maximum Per Subject", parse_count),
        "allow_msg_ttl": flag("Allows Per-Message TTL"),
        "allow_rollup_hdrs": flag("Allows Rollups"),
        "sealed": flag("Sealed"),
        "no_ack": False in (flag("Acknowledgments"), flag("Acknowledgements")),
        "deny_delete": flag("Allows Msg Delete") is False,
        "deny_purge": flag("Allows Purge") is False,
        "persist_mode": "async" if rows.get("Persistence Mode", "").lower().startswith("async") else None,
    }


def _cluster(report: Report) -> Document | None:
    if "Leader" not in report.rows:
        return None
    return {
        "name": report.rows.get("Name"),
        "raft_group": report.rows.get("Cluster Group"),
        "leader": re.sub(r" \(.*\)$", "", report.rows["Leader"]) or None,
        "replicas": list(map(_peer, report.replicas)),
    }


def _peer(row: str) -> Document:
    name, *notes = row.split(", ")
    seen, behind = re.search(r"seen (\S+) ago", row), re.search(r"(\S+) operations? behind", row)
    return {
        "name": name,
        "current": "current" in notes if {"current", "outdated"} & set(notes) else None,
        "offline": "OFFLINE" in notes or None,
        "active": seen and parse_duration(seen[1]),
        "lag": behind and parse_count(behind[1]),
    }


def _source(rows: dict[str, str]) -> dict[str, Any]:
    transform = rows.get("Subject Filter and Transform") or rows.get("Subject Filters and Transforms")
    return {
        "name": rows["Stream Name"],
        "filter_subject": rows.get("Subject Filter"),
        "subject_transforms": [{"src": transform.split()[0]}] if transform else [],
        "external": {"api": rows["Ext. API Prefix"]} if "Ext. API Prefix" in rows else None,
        "lag": parse_count(rows.get("Lag", "")),
        "active": -1 if rows.get("Last Seen") == "never" else parse_duration(rows.get("Last Seen", "")),
        "error": {"description": rows["Error"]} if "Error" in rows else None,
    }


def _settings(source: Document) -> Document:
    return {key: source[key] for key in ("name", "filter_subject", "subject_transforms", "external")}


def _count(label: str, text: str) -> int | None:
    # People add remarks: "3 <-- should be 7".
    figure = re.split(r"\s+(?=\D)", text.strip())[0]
    count = parse_count(figure)
    if figure and count is None:
        raise FormatError(f"this stream report's {label} is not a whole number")
    return count


def _time(text: str) -> datetime | None:
    try:
        time = datetime.fromisoformat(match[0]) if (match := _TIME.search(text)) else None
    except ValueError:
        return None
    return time.replace(tzinfo=time.tzinfo or UTC) if time and time.year > 1970 else None
