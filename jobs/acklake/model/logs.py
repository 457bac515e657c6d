"""What is kept of a server's log. Only the standard library, for Spark's executors."""

from typing import Literal

SOURCE = "log"  # of the capture, and of its rows in `server_events`
LOG_PREFIX = "log-"  # of the capture's id

# docs/logs.md says what each means.
LoggedKind = Literal[
    "start",
    "lame_duck",
    "clean_stop",
    "unclean_stop",
    "restored",
    "index_rebuilt",
    "temporary_storage",
    "block_missing",
    "corruption",
    "recovery_failed",
    "reset",
    "raft_reset",
    "orphan_cleanup",
    "consumer_cleanup",
    "consumer_ahead",
    "follower_ahead",
    "write_failed",
    "quorum_lost",
    "catchup_failed",
]
META_GROUP = "_meta_"

# Each of these is an event of its own. The others can come with every message, so a quarter of an hour makes one.
SINGLE = frozenset(("start", "lame_duck", "clean_stop", "unclean_stop", "restored", "index_rebuilt", "orphan_cleanup"))
# Every time zone is a whole number of these from UTC, so the quarters are the same before and after it is known.
QUARTER_S = 900
