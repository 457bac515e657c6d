"""What a soak of real servers has shown, as stories."""

import pytest

from tests.support.judging import judge_captures
from tests.support.stories import NO_COPY, held, position, story


def queue(last, missing, delivered, deliveries, **more):
    worker = position(delivered, 0, deliveries=deliveries, config={"filtered": False, "deliver_policy": "all"})
    return held(1, last, missing, consumers=[worker], **more)


@pytest.mark.parametrize(("passed_over", "counts"), [(70, [70]), (5000, [])])
def test_a_queues_consumer_has_skipped_no_more_than_its_replica_lacked(passed_over, counts):
    def round_(delivered, deliveries, **more):
        sound = queue(9000, 6000, delivered, deliveries)
        return queue(9000, 6070, delivered, deliveries, **more), sound, sound

    rounds = [queue(9000, 6000, 10, 10), round_(10, 10, restarted=True), round_(10, 10), round_(10, 10)]
    captures = story("c", *rounds, round_(20 + passed_over, 20), retention="interest")
    assert [row["messages"] for row in judge_captures(captures)["c"].of("consumer_skipped")] == counts


@pytest.mark.parametrize(("group", "rules"), [("first", {"replica_missing", "replica_divergence"}), ("second", set())])
def test_a_copy_that_a_scale_up_is_still_to_make_is_not_missing_after_a_restart(group, rules):
    leader = held(1, 90, not_current=["n3"], raft_group=group)
    captures = story("c", held(1, 90, raft_group="first"), (leader, leader, NO_COPY | {"restarted": True}))
    assert {row["rule"] for row in judge_captures(captures)["c"].alarms} == rules
