"""Stories told by metrics, through `backfill` and the rules. Servers are scraped in turn, five seconds apart."""

from functools import partial

import pytest

from tests.support.judging import judge_landed
from tests.support.prometheus import Copy, Reply, at, damaged, exporter, healthy, power_cut, scraped, serving, surveyor

SOURCES = {
    "exporter": {},
    "no varz": {"varz": False},
    "no groups": {"groups": False},
    "surveyor": {"flavour": surveyor},
    "leaders only": {"flavour": surveyor, "leaders_only": True},
    "once a minute": {"every": 60},
}


def judged(story, settings=None, **options):
    with serving(scraped(story, **options)) as prometheus:
        prometheus.backfill()
    (cluster,) = judge_landed("lake", **(settings or {})).values()
    return cluster


def incidents(cluster, rule):
    return [row for row in cluster.incidents if row["rule"] == rule]


@pytest.mark.parametrize("down_for", [3, 40, 900])
@pytest.mark.parametrize("source", ["exporter", "no varz", "surveyor"])
def test_a_power_cut_that_is_covered_between_two_regular_captures_is_proven(source, down_for):
    cluster = judged(partial(power_cut, down_for=down_for), seconds=2400, **SOURCES[source])
    (loss,) = incidents(cluster, "sequence_regression")
    assert (loss["severity"], loss["certainty"], loss["is_loss"]) == ("critical", "proven", True)
    assert 7500 < loss["from_seq"] <= loss["to_seq"] <= 8000
    assert (loss["trusted"], loss["resolved_at"], loss["is_lower_bound"]) == ([], None, True)
    assert loss["window_from"] is None or loss["window_from"] <= at(650)
    assert {row["rule"] for row in cluster.alarms if row["severity"] == "critical"} == {"sequence_regression"}


@pytest.mark.parametrize("source", ["exporter", "surveyor"])
def test_a_power_cut_that_is_covered_between_two_scrapes_is_not_taken_for_healthy(source):
    def covered(server, second):
        return None if 700 <= second < 740 else Reply(healthy(server, second).streams, 740 if second > 700 else -86400)

    (doubt,) = judged(covered, **SOURCES[source]).incidents
    assert (doubt["rule"], doubt["severity"], doubt["resolved_at"]) == ("unverified_restart", "warning", None)
    assert doubt["window_from"] == at(696 - 120)


def test_a_pod_is_the_same_server_at_its_new_address():
    def moving(server, reply):
        return exporter(server, reply, added={"instance": f"10.0.{reply.started % 7}.{server[1]}:7777"})

    (found,) = incidents(judged(damaged, flavour=moving), "replica_divergence")
    assert (found["severity"], found["servers"], found["messages"]) == ("critical", ["n3"], 40)


@pytest.mark.parametrize(
    ("added", "name"),
    [({}, "n1:7777"), ({"pod": "nats-0"}, "nats-0"), ({"server_id": "http://nats:8222"}, "http://nats:8222")],
)
def test_a_server_without_a_name_is_the_same_after_its_restart(added, name):
    def unnamed(_, reply):
        server_id = "N" + ("A" if reply.started < 0 else "B") * 55
        reply.streams["ORDERS"].leader = server_id
        return exporter(server_id, reply, cluster="", groups=False, added=added)

    (loss,) = incidents(judged(power_cut, servers=["n1"], flavour=unnamed), "sequence_regression")
    assert (loss["cluster"], loss["servers"], loss["is_loss"]) == (name, [name], True)
    assert (loss["from_seq"], loss["to_seq"]) == (7501, 7910)


def test_a_single_replica_loses_too():
    story = partial(power_cut, group="S-R1F-only", leader="n1")
    (loss,) = incidents(judged(story, servers=["n1"]), "sequence_regression")
    assert (loss["severity"], loss["servers"]) == ("critical", ["n1"])


@pytest.mark.parametrize("options", [{"groups": False}, {"groups": False, "cluster": "", "servers": ["n2"]}])
def test_without_raft_groups_a_loss_is_only_suspected(options):
    (loss,) = incidents(judged(power_cut, **options), "sequence_regression")
    assert (loss["severity"], loss["certainty"], loss["is_loss"]) == ("warning", "suspected", True)
    assert loss["summary"].endswith("The metrics do not show whether the stream was deleted and made again.")


@pytest.mark.parametrize("seconds", [760, 1800])
@pytest.mark.parametrize("source", ["exporter", "no groups", "surveyor"])
def test_a_damaged_replica_is_named(source, seconds):
    (found,) = incidents(judged(damaged, seconds=seconds, **SOURCES[source]), "replica_divergence")
    assert (found["severity"], found["servers"], found["messages"]) == ("critical", ["n3"], 40)


@pytest.mark.parametrize("away", [None, Reply({}, 720, meta_leader="")], ids=["down", "starting"])
def test_a_replica_that_was_long_away_is_still_held_against_its_past(away):
    cluster = judged(lambda server, second: away if server == "n3" and 700 < second < 1300 else damaged(server, second))
    assert [(row["severity"], row["servers"]) for row in incidents(cluster, "replica_divergence")] == [
        ("critical", ["n3"])
    ]


def test_without_a_restart_or_a_configuration_nobody_is_blamed():
    (found,) = incidents(judged(damaged, varz=False), "replica_divergence")
    assert (found["severity"], found["servers"]) == ("warning", [])


@pytest.mark.parametrize(
    ("after", "expected"),
    [
        pytest.param(Copy(9000, first=9001, floor=9000), ("warning", []), id="a queue may have drained"),
        pytest.param(Copy(9000, first=8901, holes=40, floor=9000), ("critical", ["n3"]), id="no queue keeps the rest"),
    ],
)
def test_a_restart_that_takes_acknowledged_messages(after, expected):
    def story(server, second):
        if server != "n3" or second < 700:
            return Reply({"ORDERS": Copy(9000, first=8901, floor=9000)})
        return Reply({"ORDERS": after}, 720) if second >= 720 else None

    (found,) = incidents(judged(story), "replica_divergence")
    assert (found["severity"], found["servers"]) == expected


def leader_changes(server, second):
    leader = ("n1", "n2", "", "n3")[second // 20 % 4 if 600 < second < 700 else 0]
    return Reply({"ORDERS": Copy(1000 + 10 * second, leader=leader, floor=10 * second)}, meta_leader=leader or "n2")


def purged(server, second):
    """Two of the purges fall between the scrapes of one regular capture."""
    first = max(each for each in (0, 293, 593, 1000) if each <= second)
    return Reply({"ORDERS": Copy(1000 + 10 * second, first=1001 + 10 * first if first else 1)})


def made_again(server, second, *, when=593, restart=False):
    if restart and when - 20 <= second < when:
        return None
    copy = Copy(10 * (second - when) + 1, leader="n2", group="S-R3F-second", floor=second - when)
    old = Copy(1000 + 10 * second, floor=10 * second)
    return Reply({"ORDERS": copy if second >= when else old}, when if restart and second >= when else -86400)


def made_again_elsewhere(server, second):
    home, copy = ("n1", Copy(5000, group="S-R1F-a")) if second < 700 else ("n2", Copy(7, leader="n2", group="S-R1F-b"))
    return Reply({"ORDERS": copy} if server == home else {})


def made_again_while_one_is_down(server, second):
    if server == "n3" and second >= 500:
        story = made_again if second > 830 else healthy
        return Reply(story(server, second).streams, 800) if second >= 800 else None
    return made_again(server, second)


def consumer_made_again(server, second):
    return Reply({"ORDERS": Copy(1000 + 10 * second, floor=second % 700)}, 700 if second >= 700 else -86400)


def rolling_restart(server, second):
    """Each comes back low, names itself leader while it starts, and catches up."""
    stop = {"n1": 500, "n2": 620, "n3": 740}[server]
    leader = "n1" if second < 500 or second > 600 else "n2"
    if stop <= second < stop + 20:
        return None
    if stop + 20 <= second < stop + 55:
        is_starting = second < stop + 35
        copy = Copy(10 * stop, leader=server if is_starting else leader)
        return Reply({"ORDERS": copy}, stop + 20, "" if is_starting else leader)
    return Reply({"ORDERS": Copy(1000 + 10 * second, leader=leader)}, stop + 20 if second > stop else -86400, leader)


def busy_queue(server, second):
    return Reply({"ORDERS": Copy(1000 + 10 * second, first=900 + 10 * second - second % 7, holes=second % 11)})


def memory_emptied(server, second):
    reply = power_cut(server, second, group="S-R3M-first")
    if reply and second > 700:
        reply.streams["ORDERS"].last -= 7500
    return reply


INNOCENT = {
    "leader changes": leader_changes,
    "purged": purged,
    "made again": made_again,
    "made again during a restart": partial(made_again, restart=True),
    "made again elsewhere": made_again_elsewhere,
    "made again while one is down": made_again_while_one_is_down,
    "consumer made again": consumer_made_again,
    "rolling restart": rolling_restart,
    "busy queue": busy_queue,
    "memory emptied": memory_emptied,
}
PROTECTED = {"protected": [{"cluster": "east", "stream": "ORDERS"}], "budgets": [{"max_messages": 1}]}


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("story", INNOCENT)
def test_what_has_an_innocent_explanation_is_never_critical(story, source):
    cluster = judged(INNOCENT[story], PROTECTED, seconds=1300, **SOURCES[source])
    assert [row["summary"] for row in cluster.findings if row["severity"] == "critical"] == []
    if source == "exporter" and story not in ("made again during a restart", "consumer made again"):
        assert [row["summary"] for row in cluster.alarms if row["rule"] != "no_leader"] == []


@pytest.mark.parametrize("until", [727, 743])
def test_servers_whose_turn_had_not_come_at_the_end_are_not_silent(until):
    def n2_restarts(server, second):
        return Reply(healthy(server, second).streams, 720 if server == "n2" and second >= 720 else -86400)

    with serving(scraped(n2_restarts)) as prometheus:
        prometheus.backfill(until=until)
    assert judge_landed("lake")["east"].incidents == []


def test_a_healthy_past_has_no_incident():
    cluster = judged(healthy)
    assert cluster.incidents == []
    assert all(row["compared"] and row["replicas_seen"] == 3 for row in cluster.health)


@pytest.mark.parametrize("source", ["exporter", "surveyor"])
def test_a_server_without_metrics_is_not_taken_for_healthy(source):
    cluster = judged(healthy, servers=["n1", "n2"], **SOURCES[source])
    assert [row["resolved_at"] for row in incidents(cluster, "unobserved")] == [None]
    assert not any(row["compared"] for row in cluster.health)
