"""Each stream's month."""

from datetime import UTC, date, datetime, timedelta

import pytest

from acklake.status.figures.slo import Month
from tests.support.made_up import SERVERS, MadeUpLake, ago

APRIL = datetime(2025, 4, 1, tzinfo=UTC)
LONG_AGO = datetime(2020, 1, 1, tzinfo=UTC)


def at(minutes):
    return APRIL + timedelta(minutes=minutes)


def lake_of(sequences, created=LONG_AGO):
    """By minute: the last sequence of ORDERS, or that with its creation. None is a capture without the stream."""
    lake = MadeUpLake()
    for minute, seen in sequences.items():
        lake.capture(at=at(minute), live=False, streams={} if seen is None else None)
        if seen is not None:
            last_seq, made = seen if isinstance(seen, tuple) else (seen, created)
            lake.rows["stream_health"][-1] |= {"last_seq": last_seq, "messages": last_seq, "created": made}
    return lake


def months(lake, *columns):
    return lake.reader().result(f"SELECT {', '.join(columns)} FROM durability_by_month ORDER BY month")[1]


@pytest.mark.parametrize(
    ("sequences", "written"),
    [
        pytest.param({-10: 100, -5: 150, 5: 400, 10: 450}, [50, 300], id="across the turn of a month"),
        pytest.param({0: 900, 5: 1000, 10: (30, at(7)), 15: (80, at(7))}, [180], id="made anew"),
        pytest.param({0: 900, 5: (1000, at(3)), 10: (1100, at(3))}, [200], id="its created shifts"),
        pytest.param({5: (40, at(1)), 10: (90, at(1))}, [90], id="made in this month"),
    ],
)
def test_messages_written(sequences, written):
    assert [count for (count,) in months(lake_of(sequences), "written_messages")] == written


def test_a_rollback_was_written_too_and_one_that_is_no_loss_does_not_count():
    lake = lake_of({0: 0, 5: 800, 10: 700})
    lake.incident("sequence_regression", messages=300, is_lower_bound=True)
    lake.incident("stream_vanished", messages=7, certainty="suspected", is_loss=True)
    columns = ("written_messages", "lost_messages", "suspected_messages", "is_lower_bound", "kept_share")
    assert months(lake, *columns) == [(1000, 300, 7, True, pytest.approx(0.7))]


def test_time_that_nobody_saw_is_not_good():
    lake = lake_of({30: 1, 35: 2, 40: 3, 85: 4, 100: 5})
    lake.rows["server_states"][3]["answered"] = False  # from 35 to 40
    for server in SERVERS:
        span = {"capture_id": "c", "cluster": "prod", "what": "tips", "server": server}
        lake.rows["watched_spans"] += [
            span | {"from_at": at(30), "to_at": at(40)},
            span | {"from_at": at(35), "to_at": at(50)},
        ]
    assert months(lake, "total_s", "seen_share", "watched_share", "good_share") == [
        pytest.approx((6000, 0.35, 0.2, 0.35))
    ]


def test_time_in_which_replicas_may_have_differed_is_not_good_and_counts_once():
    lake = lake_of({minute: minute for minute in range(0, 101, 5)})
    for rule in ("replica_divergence", "replica_stalled"):
        lake.incident(rule, last_good_at=at(10), opened_at=at(15), last_seen_at=at(25), resolved_at=at(30))
    lake.incident(stream="OTHER", opened_at=at(50))
    assert months(lake, "seen_share", "diverged_s", "good_share") == [pytest.approx((1, 600, 0.8))]


def test_a_stream_counts_only_while_it_exists():
    lake = lake_of({0: None, 10: 5, 15: 6, 20: None, 25: None}, created=at(9))
    assert months(lake, "total_s", "seen_share") == [(360, 1)]


def test_a_month_in_which_collection_had_stopped_has_no_zeros_and_no_good_time():
    lake = MadeUpLake()
    lake.capture(at=ago(days=70))
    lake.rows["stream_health"][0] |= {"last_seq": 5, "created": LONG_AGO}
    rows = months(lake, "month", "written_messages", "lost_messages", "good_share")
    assert rows[-1] == (ago(days=0).date().replace(day=1), None, None, 0)


@pytest.mark.parametrize(("lost", "kept"), [(300, "70.0%"), (1, "99.90%"), (0, "-")])
def test_the_share_kept_is_never_rounded_up(lost, kept):
    rows = [{"lost_messages": lost, "kept_share": 1 - lost / 1000, "is_lower_bound": False}]
    rows += [{"lost_messages": 3, "kept_share": 1 - 3 / 10**8, "is_lower_bound": True}]
    assert [row["kept"] for row in Month(date(2025, 4, 1), rows).rows] == [kept, "at most 99.9999970%"]


def test_a_stream_that_vanishes_as_the_month_turns_keeps_its_loss():
    lake = lake_of({-10: 100, -5: 200, 1: None})
    lake.incident("stream_vanished", messages=200, is_loss=True)
    lake.capture(at=at(6), live=False, streams={})
    assert months(lake, "month", "lost_messages") == [(date(2025, 3, 1), 200)]


def test_a_restart_in_doubt_keeps_the_month_from_being_green():
    lake = lake_of({0: 1, 5: 2})
    lake.incident("unverified_restart", account=None, stream=None)
    tile = Month(date(2025, 4, 1), lake.reader().rows("FROM durability_by_month")).tiles[1]
    assert tile == ("0", "proven lost in April 2025, and 1 unverified restart", "warning")
