"""What a stream's configuration lets it remove. Every question of the kind "does retention explain this?" ends here."""

from typing import NamedTuple, Self

from acklake.facts.numbers import MINUTE, SECOND, UNKNOWN, Instant, known
from acklake.facts.rows import ReplicaRow

# Each replica expires messages by its own clock and timer, so one may drop a message this much before another.
EXPIRY_SLACK = 10 * SECOND


class Retention(NamedTuple):
    """A limit that is not set is UNKNOWN, so nothing exceeds or reaches it."""

    policy: str | None = None
    max_msgs: int = UNKNOWN
    max_bytes: int = UNKNOWN
    max_age_s: float = UNKNOWN
    max_msgs_per_subject: int = UNKNOWN
    allow_msg_ttl: bool = False
    allow_rollup: bool = False
    is_mirror: bool = False
    denies_deletes: bool = False

    @classmethod
    def of(cls, row: ReplicaRow) -> Self:
        limits = (row.max_msgs, row.max_bytes, row.max_age_s, row.max_msgs_per_subject)
        return cls(row.retention, *limits, row.allow_msg_ttl, row.allow_rollup, row.is_mirror, bool(row.deny_delete))

    @property
    def limits(self) -> tuple[float, ...]:
        return self.max_msgs, self.max_bytes, self.max_age_s, self.max_msgs_per_subject

    @property
    def is_consumed(self) -> bool:
        """Acknowledging a message removes it, and each replica does that by its own copy of the consumers."""
        return self.policy in ("interest", "workqueue")

    @property
    def removes_in_log_order(self) -> bool:
        """Every removal but expiry is an entry in the stream's log, so a replica with a later message has made it."""
        return self.policy == "limits" and not self.allow_msg_ttl

    @property
    def trims_the_front(self) -> bool:
        return known(self.max_msgs) or known(self.max_bytes) or known(self.max_age_s)

    @property
    def trims_subjects(self) -> bool:
        return known(self.max_msgs_per_subject)

    @property
    def is_bucket(self) -> bool:
        """As a key-value bucket is set up: only a purge or a limit takes a key away."""
        return self.removes_in_log_order and self.trims_subjects and self.denies_deletes

    @property
    def removes_all_the_time(self) -> bool:
        return self.is_consumed or self.trims_subjects

    @property
    def leaves_no_holes(self) -> bool:
        """Only a delete or a purge by subject takes a message from the middle. LEAVES_NO_HOLES says it in SQL."""
        return self.removes_in_log_order and not (self.trims_subjects or self.allow_rollup or self.is_mirror)

    @property
    def removes_by_itself(self) -> bool:
        """With no message being written."""
        return not self.removes_in_log_order or known(self.max_age_s)

    @property
    def removes_on_write(self) -> bool:
        return known(self.max_msgs) or known(self.max_bytes) or self.trims_subjects or self.is_mirror

    def earliest_expiry(self, written: Instant) -> float:
        """When the first replica may drop a message. UNKNOWN if messages do not expire."""
        return written + self.max_age_s * SECOND - EXPIRY_SLACK

    def is_overdue(self, written: Instant, now: Instant) -> bool:
        """Every replica should have expired the message."""
        return written + self.max_age_s * SECOND + MINUTE < now

    def may_have_trimmed(self, row: ReplicaRow, oldest: Instant) -> bool:
        """A limit on age, count or size may have removed messages since the oldest was one of that time."""
        may_have_expired = known(self.max_age_s) and not self.earliest_expiry(oldest) > row.observed_at
        # One large message can push out many small ones.
        return may_have_expired or row.messages >= self.max_msgs or 2 * row.bytes >= self.max_bytes

    def is_trimming(self, row: ReplicaRow) -> bool:
        """Its front is where a limit puts it. After a purge, its oldest message is young or it is nearly empty."""
        oldest = row.first_ts if row.messages > 0 else row.last_ts
        return self.is_reached_by(row) or 2 * (row.observed_at - oldest) > self.max_age_s * SECOND

    def is_exceeded_by(self, row: ReplicaRow) -> bool:
        over_subjects = row.messages > row.num_subjects * self.max_msgs_per_subject
        return row.messages > self.max_msgs or row.bytes > self.max_bytes or over_subjects

    def is_reached_by(self, row: ReplicaRow) -> bool:
        """One more message of the usual size would not fit."""
        next_size = row.bytes / row.messages if row.messages else UNKNOWN
        return row.messages >= self.max_msgs or row.bytes + next_size > self.max_bytes


# Over a row of `replica_sequences`, for the ledgers' acks, which are judged in Spark.
LEAVES_NO_HOLES = """(
    retention = 'limits' AND max_msgs_per_subject IS NULL AND NOT (allow_msg_ttl OR allow_rollup OR is_mirror)
) <=> true"""
