"""Muting incidents for a time, as during maintenance. None of it starts a JVM."""

import re
import uuid
from collections.abc import Sequence
from datetime import UTC, datetime
from difflib import get_close_matches

from acklake.errors import AcklakeError
from acklake.lake.reader import Reader, Row
from acklake.lake.state import get_state, put_state
from acklake.lake.storage.location import open_storage
from acklake.model.catalogue import rules
from acklake.pipeline.results import open_reader
from acklake.quality.suites import load_expectations
from acklake.settings import Settings
from acklake.text.words import plain

KNOWN_PLACES = """
SELECT cluster, unnest([account, account_id]) AS account, stream FROM incidents
UNION SELECT cluster, NULL, NULL FROM captures WHERE cluster IS NOT NULL
"""
KNOWN_SERVERS = "SELECT DISTINCT cluster, server FROM server_states"
KNOWN_STREAMS = "UNION SELECT cluster, unnest([account, account_id]), stream FROM stream_health"


def silence(
    settings: Settings,
    *,
    cluster: str,
    account: str,
    stream: str,
    rule: str,
    reason: str,
    expires_at: datetime,
    starts_at: datetime | None = None,
    servers: Sequence[str] = (),
    by: str | None = None,
    force: bool = False,
) -> Row:
    """Mute the incidents that match, until it expires. `*` stands for any text. Findings are still recorded.

    With `servers`, it mutes only what names no other server, so work on one server hides no loss on all of them.
    """
    now = datetime.now(UTC)
    if not reason.strip():
        raise AcklakeError("A silence needs a reason. Give one with --reason.")
    if expires_at <= now:
        raise AcklakeError(f"{expires_at:%Y-%m-%d %H:%M} UTC has passed. Give an expiry in the future.")
    if starts_at and expires_at <= starts_at:
        raise AcklakeError("The silence would end before it starts. Correct --start or --expires.")
    # A failed check that names no incident is told under its suite's name.
    suites = {each.suite for each in load_expectations(settings.suites) if each.subject.table != "incidents"}
    reader = open_reader(settings)
    failing = reader.rows("SELECT suite FROM standing_failures WHERE incident_id IS NULL")
    suites |= {row["suite"] for row in failing}
    if not any(re.fullmatch(_regex(rule), name) for name in (*rules(), *suites)):
        raise AcklakeError(f"There is no rule {rule}. The rules are {', '.join(rules())}.")
    if not force:
        _require_match(reader, settings, {"cluster": cluster, "account": account, "stream": stream})
        for server in servers:
            _require_match(reader, settings, {"cluster": cluster, "server": server})
    patterns = {"cluster": cluster, "account": account, "stream": stream, "rule": rule}
    fields = {"silence_id": uuid.uuid4().hex[:8], **patterns, "reason": reason}
    fields |= {"pattern": "^" + r"\n".join(map(_regex, patterns.values())) + "$"}
    entry: Row = fields | {"created_at": now, "created_by": by, "starts_at": starts_at, "expires_at": expires_at}
    if servers:
        one = f"(?:{'|'.join(map(_regex, servers))})"
        entry |= {"servers": list(servers), "servers_pattern": rf"^{one}(?:\n{one})*$"}
    put_state(open_storage(settings), "silences", fields["silence_id"], entry)
    return entry


def end_silence(settings: Settings, silence_id: str, by: str | None = None) -> Row:
    storage = open_storage(settings)
    entry = get_state(storage, "silences", silence_id) if silence_id.isalnum() else None
    if entry is None:
        raise AcklakeError(f"There is no silence {silence_id}. `acklake silence --list` shows them.")
    entry["expires_at"] = min(datetime.now(UTC), datetime.fromisoformat(entry["expires_at"]))
    entry["starts_at"] = entry.get("starts_at") and datetime.fromisoformat(entry["starts_at"])
    entry["ended_by"] = by
    put_state(storage, "silences", silence_id, entry)
    return entry


def silences(settings: Settings) -> list[Row]:
    query = "SELECT * EXCLUDE (pattern, servers_pattern) FROM silences WHERE expires_at > now() ORDER BY expires_at"
    return open_reader(settings).rows(query)


def _require_match(reader: Reader, settings: Settings, patterns: dict[str, str]) -> None:
    """A misspelt name would mute nothing, and its author would learn that from a page."""
    if "server" in patterns:
        query = KNOWN_SERVERS
    else:
        query = KNOWN_PLACES + ("" if patterns["account"] == patterns["stream"] == "*" else KNOWN_STREAMS)
    places = reader.rows(query) + [{"cluster": name} for name in settings.clusters]
    within = f"the lake {settings.lake}"
    for kind, pattern in patterns.items():
        names = {row.get(kind) or "" for row in places}
        matching = set(filter(re.compile(_regex(pattern)).fullmatch, names))
        if not matching:
            by_lower_case = {name.lower(): name for name in sorted(names) if name}
            near = [by_lower_case[name] for name in get_close_matches(pattern.lower(), by_lower_case, 3, cutoff=0.5)]
            hint = f"Did you mean {' or '.join(near)}?" if near else "Check the name and --lake."
            problem = f"No {kind} in {within} matches '{pattern}', so this would mute nothing."
            raise AcklakeError(plain(f"{problem} {hint} For one that is yet to come, add --force."))
        places = [row for row in places if (row.get(kind) or "") in matching]
        within = within if pattern == "*" else f"the {kind} {pattern}"


def _regex(pattern: str) -> str:
    return ".*".join(map(re.escape, pattern.split("*")))
