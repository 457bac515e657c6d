"""Whether a stream with another `created` is another stream.

Making a stream again changes `created`. But so can declaring it again and then restarting, a restore, or a lost
assignment, on some replicas or on all, while every message is kept. So the contents and the Raft group decide.
"""

from acklake.facts.numbers import SECOND, UNKNOWN, Instant, least
from acklake.facts.rows import ReplicaRow

# A server that lost a stream's assignment reports the time at which it made its own store, a moment later.
CREATED_SLACK = SECOND


def carries_on(now: ReplicaRow, raft_group: str | None, last_seq: int, seen_at: Instant) -> bool:
    """It is the stream that was in that Raft group, or had reached `last_seq` at `seen_at`."""
    if now.raft_group and now.raft_group == raft_group:
        return True
    # A successor would have been made, and first written to, after that look.
    is_older = now.created <= seen_at or oldest_message(now) < least(seen_at, now.created - CREATED_SLACK)
    return now.last_seq >= last_seq and is_older


def supersedes(newer: ReplicaRow, older: ReplicaRow) -> bool:
    """One capture can hold a stream that is being deleted, and its successor."""
    if not older.created < newer.created - CREATED_SLACK:
        return False
    is_one_group = newer.raft_group == older.raft_group if newer.raft_group else newer.leader == older.server
    holds_older_messages = not newer.is_mirror and oldest_message(newer) < newer.created - CREATED_SLACK
    return not (is_one_group or holds_older_messages)


def oldest_message(row: ReplicaRow) -> Instant:
    """A drained stream still tells the time of its last."""
    return least(row.first_ts if row.messages > 0 else UNKNOWN, row.last_ts if row.last_seq > 0 else UNKNOWN)
