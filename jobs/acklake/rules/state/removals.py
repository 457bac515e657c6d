"""Messages that left a replica since its capture before, and that its retention does not account for."""

from acklake.facts.numbers import UNKNOWN, greatest, least
from acklake.rules.state.replicas import Replica


def unexplained_count(replica: Replica, delivered_through: int) -> int:
    """At least this many. A purge or a delete looks the same, and so does damage."""
    if replica.regressed or not replica.now.removed > replica.was.removed:
        return 0
    return greatest(0, new_holes(replica), _from_the_front(replica), _keys(replica), _work(replica, delivered_through))


def new_holes(replica: Replica) -> int:
    return replica.now.num_deleted - replica.was.num_deleted if replica.retention.leaves_no_holes else UNKNOWN


def _limit_explains(replica: Replica) -> bool:
    return replica.retention.may_have_trimmed(replica.now, replica.was.first_ts)


def _from_the_front(replica: Replica) -> int:
    has_moved = replica.retention.leaves_no_holes and replica.now.first_seq > replica.was.first_seq
    return replica.now.removed - replica.was.removed if has_moved and not _limit_explains(replica) else UNKNOWN


def _keys(replica: Replica) -> int:
    """A limit per subject never takes a subject's last message."""
    retention = replica.retention
    keeps_subjects = retention.removes_in_log_order and retention.trims_subjects and not retention.is_mirror
    return replica.was.num_subjects - replica.now.num_subjects if keeps_subjects and not _limit_explains(replica) else 0


def _work(replica: Replica, delivered_through: int) -> int:
    """Holes in a work queue that are more than its consumers were given."""
    retention, now, was = replica.retention, replica.now, replica.was
    if retention.policy != "workqueue" or retention.allow_msg_ttl or retention.trims_subjects:
        return 0
    undelivered = now.removed - delivered_through
    return (
        least(undelivered, now.num_deleted - was.num_deleted) if undelivered > 0 and not _limit_explains(replica) else 0
    )
