from datetime import UTC, datetime, timedelta

import pytest

from acklake.capture.probes.identity import Identity
from acklake.capture.probes.progress import Anchor, Progress, StreamProgress
from acklake.capture.probes.streams import SeenStream
from acklake.model.snapshot import Stream, StreamState


def at(second):
    return datetime(2026, 1, 1, tzinfo=UTC) + timedelta(seconds=second)


def replica(created, first=None, last_at=None, group=None):
    """`first` is the sequence and the second of its oldest message."""
    held = {"messages": 5, "first_seq": first[0], "first_ts": at(first[1]), "last_ts": at(last_at)} if first else {}
    return Stream(name="S", created=at(created), stream_raft_group=group, state=StreamState(**held))


BEFORE = replica(0, (10, 20), 50, "a")
LATER = {
    "emptied": (replica(0), True),
    "declared again, and all that was seen has expired": (replica(60, (90, 70), 80, "a"), True),
    "declared again, with no Raft group": (replica(60, (10, 20), 80), True),
    "the same, and retention has moved on": (replica(60, (12, 30), 80), True),
    "the same, and a power cut has undone retention": (replica(60, (8, 15), 80), True),
    "restored": (replica(60, (10, 20), 40, "b"), True),
    "made anew": (replica(60, (1, 61), 80, "b"), False),
    "made anew, and empty": (replica(60, group="b"), False),
    "made anew, and retention has passed the old sequences": (replica(60, (90, 70), 80, "b"), False),
    "made anew, under a leader whose clock is behind": (replica(60, (1, 45), 80, "b"), False),
    "made anew, from the same first sequence": (replica(60, (10, 45), 80), False),
}


@pytest.mark.parametrize(("later", "is_same"), LATER.values(), ids=LATER)
def test_anchors_are_kept_only_for_the_same_stream(later, is_same):
    progress = Progress()
    progress.follow("S", Identity.of([BEFORE])).anchors.append(Anchor(seq=14, time=at(50)))
    followed = Progress.model_validate_json(progress.model_dump_json()).follow("S", Identity.of([later]))
    assert (bool(followed.anchors), followed.created == at(0)) == (is_same, is_same)


@pytest.mark.parametrize(("other", "is_same"), LATER.values(), ids=LATER)
def test_replicas_are_read_only_if_they_are_one_stream(other, is_same):
    stream = SeenStream("APP", "S", {"n1": other, "n2": BEFORE, "n3": BEFORE})
    assert (stream.why_unreadable() is None) == is_same


def test_progress_that_knows_only_the_creation_time_is_kept():
    known = StreamProgress(created=at(0), anchors=[Anchor(seq=14, time=at(50))])
    assert Progress(streams={"S": known}).follow("S", Identity.of([BEFORE])).anchors


@pytest.mark.parametrize(("is_mirror", "second"), [(False, 20), (True, 60)])
def test_a_stream_is_as_old_as_its_oldest_message_unless_it_is_a_mirror(is_mirror, second):
    identity = Identity.of([replica(60, (10, 20), 80)])
    assert Progress().follow("S", identity, is_mirror=is_mirror).created == at(second)
