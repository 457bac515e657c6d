"""Stories of losses that leave the replicas alike. An incident is (rule, severity, whether it alerts, is open)."""

import pytest

from tests.support.judging import judge_captures
from tests.support.stories import NO_COPY, SILENT, at, held, position, story

FULL, MORE, MOST = held(1, 100), held(1, 200), held(1, 300)
BACK = {"restarted": True}
DAY_S = 86_400
STORIES = {}


def tell(name, incidents, *rounds, **config):
    STORIES[name] = (story(name, *rounds, **config), incidents)


def read_to(replica, delivered, **more):
    config = {"ack_policy": "explicit", "deliver_policy": "all", "durable_name": "worker"} | more.pop("config", {})
    return replica | {"consumers": [position(delivered, config=config, **more)]}


# unverified_restart
ALERTS = [("unverified_restart", "warning", True, True)]
WAITS = [("unverified_restart", "warning", False, True)]
tell("all start at one moment", ALERTS, FULL, MORE | BACK, MOST)
tell("a quorum starts at one moment", ALERTS, FULL, (MORE | BACK, MORE | BACK, MORE), MOST)
tell("all are seen down", ALERTS, FULL, (SILENT,) * 3, MORE | BACK)
tell("an alert does not lapse", ALERTS, FULL, MORE | BACK, MOST, MOST, step_s=DAY_S)
tell("a lone server restarts", WAITS, (FULL,), (MORE | BACK,), (MOST,))
tell(
    "a quiet doubt lapses after a day",
    [("unverified_restart", "warning", False, False)],
    *((FULL,), (MORE | BACK,), (MOST,), (MOST,)),
    step_s=DAY_S,
)
tell("one of three restarts", [], FULL, (MORE | BACK, MORE, MORE), MOST)
tell(
    "a rolling restart with a capture between",
    [],
    *(FULL, (FULL | BACK, FULL, FULL), FULL, (FULL, FULL | BACK, FULL), FULL, (FULL, FULL, FULL | BACK)),
)
tell("all restart, and sync always", [], FULL, MORE | BACK, MOST, server={"sync_always": True})

# unexplained_removal
SYNCED = {"server": {"sync_always": True}}
HOLED = held(1, 200, 35)
REMOVED = [("unexplained_removal", "critical", True, True)]
SUSPECTED = [("unexplained_removal", "warning", True, True)]
tell("a hole opens at a restart", SUSPECTED, (FULL,), (HOLED | BACK,), (held(1, 300, 35),), **SYNCED)
tell("all get the same hole at a restart", SUSPECTED, FULL, HOLED | BACK, HOLED, **SYNCED)
tell("a hole opens at a restart, with deletes denied", REMOVED, (FULL,), (HOLED | BACK,), deny_delete=True, **SYNCED)
tell("a hole opens, with deletes denied", SUSPECTED, FULL, HOLED, deny_delete=True)
tell("a hole opens, with purges denied too", REMOVED, FULL, HOLED, deny_delete=True, deny_purge=True)
tell("the front goes at a restart", SUSPECTED, (FULL,), (held(60, 200, **BACK),), **SYNCED)
tell("messages are deleted", [], FULL, HOLED, HOLED)
tell("a limit moves the front at a restart", [], (FULL,), (held(101, 200, **BACK),), max_msgs=100, **SYNCED)
tell("messages are deleted all the time", [], (FULL,), (held(1, 150, 5),), (HOLED | BACK,), **SYNCED)
tell("a sealed stream has old holes", [], HOLED, HOLED, deny_delete=True, deny_purge=True, sealed=True)

# expired_unread
EXPIRED = [("expired_unread", "warning", False, True)]
tell("a slow consumer is overtaken", EXPIRED, read_to(FULL, 20), read_to(held(101, 200), 20), max_msgs=100)
tell("a consumer keeps up", [], read_to(FULL, 100), read_to(held(101, 200), 200), max_msgs=100)
NO_MATCH = {"config": {"filter_subject": "rare"}, "num_pending": 0}
tell("a filter matches nothing", [], read_to(FULL, 0, **NO_MATCH), read_to(held(101, 200), 0, **NO_MATCH), max_msgs=100)
PASSING = {"config": {"durable_name": None, "inactive_threshold": 5 * 10**9}}
tell("it is ephemeral", [], read_to(FULL, 20, **PASSING), read_to(held(101, 200), 20, **PASSING), max_msgs=100)

# protected_stream: the clusters that are named so have S protected.
BREACHED = [("protected_stream", "critical", True, True)]
tell("protected, and growing", [], FULL, MORE, MOST)
tell("protected, and deleted", BREACHED, FULL, NO_COPY, NO_COPY)
tell("protected, and made anew", BREACHED, FULL, held(1, 3, created=at(1400), last_ts=at(1500)))
tell("protected, and purged", BREACHED, FULL, held(101, 100), held(101, 200))
tell("protected, and never there", BREACHED, NO_COPY, NO_COPY)
ALONE = (FULL | {"config": {"num_replicas": 1}, "peers": ["n1"]}, NO_COPY, NO_COPY)
tell("protected, and scaled down", BREACHED, FULL, ALONE)
tell("protected, and scaled up again", [("protected_stream", "critical", True, False)], FULL, ALONE, FULL, FULL)
tell("protected, and overtaken", BREACHED + EXPIRED, read_to(FULL, 20), read_to(held(101, 200), 20), max_msgs=100)
tell("protected, and expiring what was read", [], read_to(FULL, 100), read_to(held(101, 200), 200), max_msgs=100)


@pytest.fixture(scope="module")
def judged():
    captures = [capture for captures, _ in STORIES.values() for capture in captures]
    return judge_captures(captures, protected=[{"cluster": "protected*", "stream": "S"}])


@pytest.mark.parametrize("name", STORIES)
def test_incidents(judged, name):
    assert sorted(
        (row["rule"], row["severity"], not row["waits_for_report"], row["resolved_at"] is None)
        for row in judged[name].incidents
        if row["rule"] not in ("fsync_exposure", "unobserved")
    ) == sorted(STORIES[name][1])


def test_the_window_to_reconcile_runs_from_a_sync_interval_before_the_last_sight_to_the_restart(judged):
    (doubt,) = judged["all start at one moment"].of("unverified_restart")
    assert (doubt["window_from"], doubt["window_to"]) == (at(1300 - 120), at(1599))


@pytest.mark.parametrize(
    ("name", "rule", "count"),
    [
        ("a hole opens at a restart", "unexplained_removal", 35),
        ("the front goes at a restart", "unexplained_removal", 59),
        ("a slow consumer is overtaken", "expired_unread", 80),
        ("protected, and purged", "protected_stream", 100),
    ],
)
def test_the_count_is_a_lower_bound(judged, name, rule, count):
    finding = judged[name].of(rule)[0]
    assert (finding["messages"], finding["is_lower_bound"]) == (count, True)
