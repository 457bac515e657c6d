"""What the NATS CLI's reports and checks say. Columns are found by name, since versions add and drop them."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from acklake.capture.jetstream import validate
from acklake.capture.saved.pastes.paste import EVERY_REPLICA, UNKNOWN, Paste, Totals, stream_called
from acklake.capture.saved.pastes.tables import Row, Table, find_tables
from acklake.errors import FormatError
from acklake.model.snapshot import LARGEST, ApiError, Consumer, Group, Source, Stream
from acklake.text.documents import Document
from acklake.text.quantities import parse_count, parse_size

_PEER = re.compile(r"(\S(?:(?!\(current=).){0,300})\(current=(\w+) *, ?offline=(\w+)\)")
_DRIFT = re.compile(r" ?\([-+][\d.]+%\)")  # as --unsynced adds it
_DELIVERED = re.compile(r"(\d+) ?\[(\d+), ?(\d+)\].*\| ?(\d+)")
_ACK_FLOOR = re.compile(r"(\d+) ?\| ?(\d+)")
_COUNTERS = re.compile(r"ap:(\d+).*np:(\d+)")


@dataclass
class Reports:
    pastes: list[Paste] = field(default_factory=list)
    totals: Totals = field(default_factory=Totals)
    problems: list[tuple[int, str]] = field(default_factory=list)
    others: list[Table] = field(default_factory=list)


def read_reports(lines: list[str]) -> Reports:
    reports = Reports()
    for table in find_tables(lines, lambda columns: _reader(columns) is not None):
        if not (read := _reader(set(table.columns))):
            reports.others.append(table)
            continue
        cut = "this row does not have the columns of its table; paste the table again, with no line wrapped or cut"
        reports.problems += [(line, cut) for line in table.bad_lines]
        seen: set[object] = set()
        for line, row in _numbered(table.rows) if read in (_stream_report, _consumer_report) else table.rows:
            try:
                for paste in read(row, table, reports):
                    if (key := (paste.server, paste.subject, paste.consumer and paste.consumer.name)) in seen:
                        raise FormatError("this row has the names of an earlier one; redact each name differently")
                    seen.add(key)
                    paste.line, paste.is_text = line, True
                    reports.pastes.append(paste)
            except FormatError as error:
                reports.problems.append((line, str(error)))
    return reports


def _numbered(rows: list[tuple[int, Row]]) -> Iterator[tuple[int, Row]]:
    """Names that were all redacted alike are still those of different streams or consumers."""
    seen: Counter[str] = Counter()
    for line, row in rows:
        column = "stream" if "stream" in row else "consumer"
        seen[name := row[column]] += 1
        yield line, row | {column: f"{name}~{seen[name]}"} if seen[name] > 1 else row


def _stream_report(row: Row, _: Table, __: Reports) -> Iterator[Paste]:
    # With --raw, some versions put the replicas under "API Level".
    members = row.get("replicas") or row.get("cluster") or row.get("apilevel", "").lstrip("0123456789")
    lost = re.fullmatch(r".+ \((.+)\)", row.get("lost", ""))
    state = {
        "messages": _count(row, "messages"),
        "num_deleted": _count(row, "deleted", signed=True),
        "lost": lost and {"bytes": parse_size(lost[1]) or parse_count(lost[1])},
    }
    group = _group(members)
    config = {"storage": row["storage"].lower() or None}
    if group and not group["leader"]:  # the server that answered may hold no copy
        state = {"num_deleted": None}
    yield Paste(validate(Stream, {"name": row["stream"], "state": state, "config": config, "cluster": group}))


def _replication_report(row: Row, _: Table, reports: Reports) -> Iterator[Paste]:
    link = Source(name=row["sourcestream"], lag=_count(row, "lag"))
    link.error = ApiError(description=row["error"]) if row.get("error") else None
    name = row["stream"] or next((each.stream.name for each in reversed(reports.pastes) if each.stream.sources), "")
    copy = next((each.stream for each in reversed(reports.pastes) if each.stream.name == name), None)
    if not copy:
        raise FormatError(f"this link's stream is in no Stream Report above it; give the output of {EVERY_REPLICA}")
    copy.sources.append(link)
    yield from ()


def _consumer_report(row: Row, table: Table, _: Reports) -> Iterator[Paste]:
    title = re.search(r"Consumer report for (\S+)", table.title, re.IGNORECASE)
    consumer = {
        "name": row["consumer"],
        "ack_floor": {"stream_seq": _count(row, "ackfloor")},
        "num_ack_pending": _count(row, "ackpending"),
        "num_pending": _count({"unprocessed": row.get("unprocessed", "").partition(" /")[0]}, "unprocessed"),
        "cluster": _group(row.get("cluster", "")),
    }
    yield Paste(stream_called(title[1] if title else ""), validate(Consumer, consumer))


def _stream_check(row: Row, _: Table, __: Reports) -> Iterator[Paste]:
    columns = {"messages": "messages", "bytes": "bytes", "num_subjects": "subjects"}
    state = {name: _count(row, column) for name, column in columns.items()}
    state |= {"first_seq": _count(row, "first"), "last_seq": _count(row, "last")}
    state |= {"num_deleted": _count(row, "deleted", signed=True)}
    stream = validate(Stream, {"name": row["streamreplica"], "state": state, "cluster": _checked_group(row)})
    yield _checked(Paste(stream), row)


def _consumer_check(row: Row, _: Table, __: Reports) -> Iterator[Paste]:
    delivered = _DELIVERED.fullmatch(_DRIFT.sub("", row["deliveredsc"]))
    floor = _ACK_FLOOR.fullmatch(_DRIFT.sub("", row["ackfloorsc"]))
    if not (delivered and floor):
        raise FormatError("this row's positions are not as nats server consumer-check prints them")
    counters = _COUNTERS.search(row.get("counters", ""))
    consumer = {
        "name": row["consumer"],
        "delivered": {"stream_seq": delivered[1], "consumer_seq": delivered[4]},
        "ack_floor": {"stream_seq": floor[1], "consumer_seq": floor[2]},
        "num_ack_pending": counters and counters[1],
        "num_pending": counters and counters[2],
        "cluster": _checked_group(row),
    }
    state = {"first_seq": delivered[2], "last_seq": delivered[3], "num_deleted": None}
    stream = validate(Stream, {"name": row["stream"], "state": state})
    stream.cluster = Group(leader=row.get("streamclusterleader") or None)
    yield _checked(Paste(stream, validate(Consumer, consumer), lists_peers=False), row)


def _server_report(row: Row, _: Table, reports: Reports) -> Iterator[Paste]:
    if row["server"]:  # the last row is the sum
        reports.totals.cluster = reports.totals.cluster or row.get("cluster") or None
        reports.totals.streams[row["server"].rstrip("*")] = _count(row, "streams") or 0
    yield from ()


def _meta_report(row: Row, _: Table, reports: Reports) -> Iterator[Paste]:
    name = row.get("connectionname") or row.get("name", "")
    if row["online"].lower() == "false":
        reports.totals.offline.append(name)
    elif row["current"].lower() == "false":
        reports.totals.outdated.append(name)
    yield from ()


_READERS: dict[str, Callable[[Row, Table, Reports], Iterator[Paste]]] = {
    "streamreplica node messages first last": _stream_check,
    "consumer stream node deliveredsc ackfloorsc": _consumer_check,
    "stream storage messages": _stream_report,
    "stream sourcestream lag": _replication_report,
    "consumer ackpolicy ackfloor": _consumer_report,
    "server streams messages": _server_report,
    "leader current online": _meta_report,
}


def _reader(columns: set[str]) -> Callable[[Row, Table, Reports], Iterator[Paste]] | None:
    return next((read for needed, read in _READERS.items() if columns.issuperset(needed.split())), None)


def _group(members: str) -> Document | None:
    """In `n1*, n2, n3!` the first leads, and the last is offline or not current."""
    names = [name.strip() for name in members.split(",") if name.strip()]
    # A name that was redacted to stars does not lead for that.
    leader = next((name for name in names if name.endswith("*") and name.strip("*")), None)
    followers = [{"name": name.rstrip("!"), "current": not name.endswith("!")} for name in names if name != leader]
    return {"leader": leader and leader[:-1], "replicas": followers} if names else None


def _checked_group(row: Row) -> Document:
    listed = _PEER.findall(re.sub(r'health:"[^"]*"', "", row.get("peers", "")))
    peers = [{"name": name, "current": now == "true", "offline": off == "true" or None} for name, now, off in listed]
    leader = row.get("leader") or (row["node"][:-1] if row["node"].endswith("*") else None)
    return {"raft_group": row.get("raft") or None, "leader": leader, "replicas": peers}


def _checked(paste: Paste, row: Row) -> Paste:
    if not row["node"]:
        raise FormatError("this row names no server; paste the table as it was printed")
    name, account_id = row.get("account") or UNKNOWN, row.get("accountid") or row.get("accid") or None
    paste.account = account_id if account_id and account_id.startswith(name) else name  # the name is cut to ten letters
    paste.server, paste.account_id, paste.from_leader = row["node"].removesuffix("*"), account_id, False
    paste.lists_peers &= "peers" in row
    return paste


def _count(row: Row, column: str, *, signed: bool = False) -> int | None:
    if not (text := _DRIFT.sub("", row.get(column, ""))):
        return None
    if (count := parse_count(text.removeprefix("-"))) is None:
        raise FormatError(f"this row's {column} is not a whole number; paste it as it was printed")
    if not text.startswith("-"):
        return count
    return -count if signed else LARGEST  # the CLI prints a counter that went below zero with a sign
