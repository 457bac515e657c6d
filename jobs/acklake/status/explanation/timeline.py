"""What happened to the servers around an incident: what the captures show, and what was heard or logged."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import pairwise

from acklake.lake.reader import Reader, Row
from acklake.model.logs import META_GROUP
from acklake.status.explanation.captures import Capture, span_of
from acklake.status.records import Incident

NEAR = timedelta(minutes=10)
# The watcher, a log and a capture each put the same event at a time of their own.
THE_SAME_WITHIN = timedelta(seconds=10)
RECORDED = """
SELECT * FROM server_events
WHERE cluster = $cluster
    AND (stream IS NULL OR stream = $stream AND (account IS NULL OR account IN ($account, $account_id)))
    AND ("at" BETWEEN $since::TIMESTAMPTZ AND $until::TIMESTAMPTZ OR "at" IS NULL AND capture_id = $opened_by)
ORDER BY abs(epoch("at") - epoch($until::TIMESTAMPTZ)), kind, server LIMIT 200
"""
OF_SERVERS = {
    "start": "started",
    "lame_duck": "entered lame duck mode",
    "clean_stop": "stopped in order",
    "unclean_stop": "stopped uncleanly",
}
LOGGED = {
    "restored": "restored {messages:,} messages of {what}",
    "index_rebuilt": "found that {what} was not closed cleanly, and rebuilt its index",
    "temporary_storage": "put its streams in a temporary folder",
    "block_missing": "could not find a block of {what}",
    "corruption": "met corruption in {what}",
    "recovery_failed": "could not recover {what}",
    "reset": "reset its replica of {what}",
    "raft_reset": "reset its log of {what}",
    "orphan_cleanup": "took {what} for an orphan and deleted it",
    "consumer_cleanup": "took the consumer {consumer} for an orphan and deleted it",
    "consumer_ahead": "found the consumer {consumer} at {seq:,}, past the stream's end at {last_seq:,}",
    "follower_ahead": "was asked by a follower for sequence {seq:,}, past its own end",
    "write_failed": "failed to write to {what}",
    "quorum_lost": "had no quorum for {what}",
    "catchup_failed": "logged a failed catch-up of {what}",
}
REQUESTS = {
    "delete_requested": "delete the stream",
    "purge_requested": "purge the stream",
    "message_delete_requested": "delete a message",
    "update_requested": "change the stream's settings",
    "restore_requested": "restore the stream",
}


@dataclass(frozen=True)
class Event:
    at: datetime | None
    what: str


def read_events(reader: Reader, incident: Incident, captures: list[Capture]) -> list[Event]:
    """Oldest first."""
    since, until = span_of(incident)
    since, until = since and since - NEAR, until and until + timedelta(minutes=1)
    names = ("cluster", "account", "account_id", "stream", "opened_by")
    rows = reader.rows(RECORDED, {name: getattr(incident, name) for name in names} | {"since": since, "until": until})
    events = [*_of_servers(captures, since), *_leader_changes(captures)]
    for row in rows:
        event = Event(row["at"], _in_words(row))
        if not any(_is_the_same(event, told) for told in events):
            events.append(event)
    return sorted(events, key=lambda event: event.at.timestamp() if event.at else 0)


def _in_words(row: Row) -> str:
    kind, server = row["kind"], row["server"] or "a server"
    if kind in REQUESTS:
        return f"{'the user ' + row['user'] if row['user'] else 'someone'} asked to {REQUESTS[kind]}"
    if kind in OF_SERVERS:
        return f"{server} {OF_SERVERS[kind]}"
    detail = f" ({row['detail']})" if row.get("detail") else ""
    if kind not in LOGGED:
        return f"{server} {'logged' if row['source'] == 'log' else 'reported'}: {kind.replace('_', ' ')}{detail}"
    group = "the meta group" if row["raft_group"] == META_GROUP else "a Raft group" if row["raft_group"] else None
    return f"{server} {LOGGED[kind].format(what=row['stream'] or group or 'JetStream', **row)}{detail}"


def _is_the_same(event: Event, told: Event) -> bool:
    is_close = abs(event.at - told.at) < THE_SAME_WITHIN if event.at and told.at else event.at == told.at
    return is_close and (told.what == event.what or told.what.startswith(event.what.replace(" started", " restarted")))


def _of_servers(captures: list[Capture], since: datetime | None) -> Iterator[Event]:
    states = defaultdict(list)
    for row in (row for capture in captures for row in capture.servers):
        states[row["server"]].append(row)
    for server, rows in sorted(states.items()):
        for old, new in pairwise([{"answered": True}, *rows]):
            if old["answered"] and not new["answered"]:
                yield Event(new["observed_at"], f"{server} did not answer")
        answers = [row for row in rows if row["answered"]]
        # No earlier capture shows its previous run, but it tells when it started.
        if answers and since and (started_at := answers[0]["started_at"]) and started_at >= since:
            yield Event(started_at, f"{server} started")
        for old, new in pairwise(answers):
            when = new["started_at"] or new["observed_at"]
            if _changed(old, new, "version"):
                yield Event(when, f"{server} restarted, from version {old['version']} to {new['version']}")
            elif _changed(old, new, "server_id") or _changed(old, new, "started_at"):
                yield Event(when, f"{server} restarted")


def _changed(old: Row, new: Row, column: str) -> bool:
    return None not in (old[column], new[column]) and old[column] != new[column]


def _leader_changes(captures: list[Capture]) -> Iterator[Event]:
    for old, new in pairwise(capture for capture in captures if capture.replicas):
        if old.leader != new.leader:
            yield Event(new.at, f"the leader was {new.leader or 'nobody'}, after {old.leader or 'nobody'}")
