"""The text of `nats stream info` and `nats consumer info`, as bug reports quote it.

It reads the labels of NATS CLI 0.0.x and later, among other text, whole or trimmed.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Any

from acklake.capture.saved.pastes.consumer_text import AFTER_DELIVERED, DELIVERED, as_consumer_info, idle_s
from acklake.capture.saved.pastes.json_parts import consumer_paste, stream_paste
from acklake.capture.saved.pastes.paste import Paste
from acklake.errors import FormatError
from acklake.text.documents import Document
from acklake.text.quantities import parse_count, parse_duration, parse_size

_TITLE = re.compile(
    r"(?:Information|State) for (?:(?:Stream (\S+)|Consumer (\S+) +(?:>|&gt;) +(\S+))(?: +created (.*))?|[A-Z])"
)
_NAME = r"([^\s`'\"-][^\s`'\"]*)"
_INFO = "(?:info|nfo|i|state)"
_COMMAND = re.compile(
    rf"\bnats\b.{{0,300}}\b(?:(?:stream|str|s) {_INFO} {_NAME}|(?:consumer|con|c) {_INFO} {_NAME} {_NAME})"
)
_ROW = re.compile(r"([A-Z][A-Za-z. -]{1,40}):(?:\s+(.*))?")
_TWICE = re.compile(r"(Information for |State for |Last Sequence:|LastSeq:|Last Delivered Message:|Messages:).*\1")
_TIME = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:\.\d+)?(?:Z|[+-]\d\d:\d\d)?")
_OLD_LABELS = {"FirstSeq": "First Sequence", "LastSeq": "Last Sequence"} | dict.fromkeys(
    ("Acknowledgment floor", "Acknowledgement Floor"), "Acknowledgment Floor"
)
_SOURCE_SECTIONS = ("Mirror Information", "Source Information")
_SECTIONS = {"Configuration", "Options", "Limits", "Metadata", "Replication", "Cluster Information", "State"}
_ONCE = {"Replicas", "Retention", "Leader", "Cluster Group", "Messages", "First Sequence", "Last Sequence"}
_AFTER_LAST_SEQUENCE = {"Deleted Messages", "Active Consumers", "Number of Subjects"}
_LAST_FIGURES = ("Last Sequence", "Deleted Messages", DELIVERED, "Acknowledgment Floor")
_LONGEST_LINE = 2000


@dataclass
class Report:
    """The rows of one paste."""

    line: int
    stream: str | None = None
    consumer: str | None = None
    created: str = ""
    titled: bool = False
    rows: dict[str, str] = field(default_factory=dict)
    replicas: list[str] = field(default_factory=list)
    sources: list[dict[str, str]] = field(default_factory=list)
    cut_off: bool = False  # the text ends inside one of its rows
    is_beside_another: bool = False

    @property
    def has_figures(self) -> bool:
        return "Last Sequence" in self.rows or DELIVERED in self.rows


def find_reports(lines: Sequence[str]) -> Iterator[Report]:
    """Those that lack their figures are among them, if they have a title or list replicas."""
    return (report for report in _split(lines) if report.titled or report.has_figures or report.replicas)


def text_paste(report: Report) -> Paste:
    if DELIVERED in report.rows and not report.cut_off:
        named = {"name": report.consumer, "stream_name": report.stream or "", "created": _time(report.created)}
        paste = consumer_paste(as_consumer_info(report.rows) | named | {"cluster": _cluster(report)})
        return replace(paste, line=report.line, is_text=True, idle_s=idle_s(report.rows))
    if DELIVERED in report.rows or (report.titled and report.consumer):
        raise FormatError("this consumer report ends before its sequences are complete")
    # Old versions print the times of messages in UTC, and say so. New ones print local time.
    is_local = not re.search(r"UTC|\dZ|[+-]\d\d:\d\d", report.rows.get("Last Sequence", ""))
    paste, subjects = stream_paste(_as_stream_info(report)), report.rows.get("Subjects", "")
    return replace(paste, line=report.line, is_text=True, has_local_times=is_local, subjects=subjects)


def _split(lines: Sequence[str]) -> Iterator[Report]:
    report, section = Report(1), ""
    for number, raw in enumerate(lines, 1):
        line = raw[:_LONGEST_LINE].strip(" \t>|`*")
        if title := _TITLE.search(line):
            yield report
            stream = title[1] or title[2]
            report, section = Report(number, stream, title[3], title[4] or "", titled=bool(stream)), ""
        elif command := _COMMAND.search(line):
            if report.has_figures or not report.titled:
                yield report
                report, section = Report(number, command[1] or command[2], command[3]), ""
        elif row := _ROW.fullmatch(line):
            label, value = _OLD_LABELS.get(row[1], row[1]), row[2] or ""
            if not value and (label in _SECTIONS or label in _SOURCE_SECTIONS):
                section = label
            elif section != "Metadata":
                if _starts_another(report, label):
                    yield report
                    report = Report(number)
                if not (report.titled or any(report.rows.values())):
                    report.line = number
                _add_row(report, section, label, value)
                # With no line end after it, a bare number may have lost its last digits.
                report.cut_off = number == len(lines) and label in _LAST_FIGURES and not re.search("@|ago", value)
        report.is_beside_another |= bool(_TWICE.search(line)) and (report.titled or bool(report.rows))
    yield report


def _starts_another(report: Report, label: str) -> bool:
    if report.has_figures:
        return label not in (AFTER_DELIVERED if DELIVERED in report.rows else _AFTER_LAST_SEQUENCE)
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
    if label in ("Name", "Durable Name") and section == "Configuration":
        report.consumer = report.consumer or value


def _as_stream_info(report: Report) -> Document:
    """Times without a zone are taken as UTC. What the text does not tell, or only rounded, is None."""
    rows = report.rows
    if report.replicas and not rows.keys() & {"Messages", "Last Sequence"} and not report.titled:
        return {"config": {"name": report.stream}, "state": {"num_deleted": None}, "cluster": _cluster(report)}
    if report.cut_off or not rows.keys() >= {"Messages", "Last Sequence"}:
        raise FormatError("this stream report ends before its Messages and Last Sequence rows are complete")
    first_seq, _, first_time = rows.get("First Sequence", "").partition("@")
    last_seq, _, last_time = rows["Last Sequence"].partition("@")
    size = rows.get("Bytes", "")
    # The row is left out when it is 0, which is certain only if the row after it is there.
    deleted = rows.get("Deleted Messages", "0" if "Active Consumers" in rows else "")
    lost = re.search(r"\((.+)\)", rows.get("Lost Messages", ""))
    state = {
        "messages": _count("Messages", rows["Messages"]),
        "bytes": parse_size(size) if size.endswith(" B") else None,
        "first_seq": _count("First Sequence", first_seq),
        "first_ts": _time(first_time),
        "last_seq": _count("Last Sequence", last_seq),
        "last_ts": _time(last_time),
        "num_deleted": _signed_count("Deleted Messages", deleted),
        "lost": lost and {"bytes": parse_size(lost[1])},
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
        "active": parse_duration(seen[1]) if seen else 0 if "not seen" in notes else None,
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


def _signed_count(label: str, text: str) -> int | None:
    count = _count(label, text.removeprefix("-"))
    return -count if count and text.startswith("-") else count


def _time(text: str) -> datetime | None:
    try:
        time = datetime.fromisoformat(match[0]) if (match := _TIME.search(text)) else None
    except ValueError:
        return None
    return time.replace(tzinfo=time.tzinfo or UTC) if time and time.year > 1970 else None
