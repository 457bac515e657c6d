"""Each story is a small run. All of them go through Spark together."""

import pytest

from acklake.text import edn
from tests.support.histories import Script, judge, pick

POWER = "2.12.1 queue lazyfs s=10s"
BITFLIP = ("bitflip-file-chunks", '[{:node "n1"}]', '{"n1" ["2 bitflips"]}')


def slow_reader():
    script = Script()
    values = script.publish(9)
    kept = values[:2] + values[3:]
    return script.drain(kept, 0, 1).fetch(2, []).fetch(2, kept[:4])


def stuck_on_the_old_branch():
    """n1 and n2 forgot three acks. n3 has them, and never got to the end."""
    script = Script()
    old, forgotten, new = script.publish(2), script.publish(3), script.publish(4)
    return script.drain(old + new, 0, 1).fetch(2, old + forgotten)


def with_sequences():
    script = Script().send("0-0").send("1-0", 1, None).op("ok", 1, "publish", "1-0", node="n2", seq=41)
    script.send("2-0", 2, None).op("info", 2, "publish", "2-0", seq=42)
    return script.send("0-1", 0, None).op("ok", 0, "publish", "0-1", seq="soon").drain(["0-0", "1-0", "0-1"])


def one_reader_lags():
    script = Script(concurrency=6)
    values = script.publish(9)
    return script.drain(values, 0).fetch(1, values).drain(values[:5], 2).fetch(5, values[:2])


def replaced_process():
    script = Script(concurrency=4)
    values = script.publish(4)
    return script.drain(values, 0, 2).drain(values[1:], 1 + 4)  # Jepsen's checker would charge n3


def older_form():
    script = Script()
    for value in range(5):
        script.send(value, value % 3)
    for process in range(3):
        script.fetch(process, [0, 1]).op("ok", process, "next-message", 3)
        script.op("fail", process, "fetch", None, error=edn.Keyword("caught-up"))
    return script


def two_losses():
    """Old acks go to a bit flip, and the last three of five exposed ones to a power cut."""
    script = Script()
    first, _, kept = script.publish(2), script.publish(4), script.publish(2)
    kept += script.nemesis(*BITFLIP).wait(30).publish(2)
    script.publish(3)
    after = script.kill("n1", "n2", "n3").publish(2)
    return script.drain(first + kept + after)


def two_cuts():
    script = Script()
    script.publish(2)
    script.kill("n1").publish(3)
    return script.kill("n2").drain([])


def lost_after_the_cut():
    """n1 stays down, and acks from seconds after its cut are lost."""
    script = Script()
    kept = script.publish(2)
    kept += script.nemesis("kill", ":one", '{"n1" :killed}').wait(2).publish(2)
    script.wait(2).publish(3)
    return script.drain(kept + script.publish(2))


def lost_around_the_cut():
    script = Script()
    kept, _ = script.publish(2), script.publish(2)
    script.kill("n1").publish(2)
    return script.drain(kept + script.publish(2))


def no_fault():
    script = Script()
    return script.drain(script.publish(3)[1:])


def sound():
    script = Script()
    return script.drain(script.publish(3))


def outcomes():
    script = Script().send("0-0").send("1-0", 1, "fail").send("2-0", 2, "info").send("5-0", 5, None)
    script.op("info", 5, "crash", None, error="a, b}", exception=edn.loads("{:via [{:type a.B$c}]}"))
    return script.op("fail", 1, "fetch", None, error=(edn.Keyword("no-client"), "n2 is down"))


@pytest.fixture(scope="module")
def runs(spark, tmp_path_factory):
    folder = tmp_path_factory.mktemp("stories")
    store = folder / "store"
    for story in (slow_reader, one_reader_lags, replaced_process, older_form, outcomes):
        story().save(store, story.__name__)
    for story in (stuck_on_the_old_branch, with_sequences):
        story().save(store, story.__name__)
    for name in (POWER, "2.12.1 queue lazyfs s=always", "2.12.1 queue s=10s", "settings unknown"):
        two_losses().save(store, name)
    two_cuts().save(store, f"{POWER} twice")
    lost_after_the_cut().save(store, f"{POWER} after")
    lost_around_the_cut().save(store, f"{POWER} around")
    results = '{:workload {:valid? true, :ok-count 2, :lost {:lost-count 0}, :lost-on-node {"n2" {:lost-count 7}}}}'
    no_fault().save(store, "disputed", results=results)
    with (sound().save(store, "garbled", results="{:valid? ") / "history.edn").open("a") as history:
        history.write("{:index 99, :ti\n")
    Script().op("invoke", 0, "add", 1).op("ok", 0, "add", 1).kill("n1").save(store, "set workload")
    return judge(spark, store, folder)


def test_a_reader_that_ran_out_of_time_is_not_divergence(runs):
    run = runs["slow_reader"]
    assert pick(run["node_verdicts"], "read_status", "lost_count", "diverged_count") == [
        ("complete", 1, 0),
        ("complete", 1, 0),
        ("unfinished", 5, None),
    ]
    assert pick(run["findings"], "rule", "certainty") == [("acked_loss", "suspected"), ("unobserved", "proven")]
    assert pick(run["loss_windows"], "node", "lost_count", "certainty") == [
        ("n1", 1, "proven"),
        ("n2", 1, "proven"),
        ("n3", 1, "suspected"),
    ]


def test_what_an_unfinished_node_returned_shows_what_the_others_lack(runs):
    found = pick(runs["stuck_on_the_old_branch"]["findings"], "rule", "servers", "messages")
    assert found == [("replica_divergence", ["n1", "n2"], 3), ("unobserved", ["n3"], None)]


def test_an_ack_keeps_its_sequence_where_the_history_has_one(runs):
    assert pick(runs["with_sequences"]["publish_acks"], "message", "stream_seq") == [
        ('"0-0"', None),
        ('"0-1"', None),
        ('"1-0"', 41),
        ('"2-0"', None),
    ]


def test_one_reader_that_reached_the_end_speaks_for_its_node(runs):
    run = runs["one_reader_lags"]
    assert pick(run["findings"], "rule", "servers", "trusted", "messages") == [
        ("replica_divergence", ["n3"], ["n1", "n2"], 4)
    ]


def test_a_replaced_process_keeps_its_node(runs):
    assert pick(runs["replaced_process"]["node_verdicts"], "node", "lost_count") == [("n1", 0), ("n2", 1), ("n3", 0)]


def test_the_older_integer_form(runs):
    columns = ("read_count", "lost_count", "lost_middle_count", "lost_postfix_count", "complete_nodes")
    assert pick(runs["older_form"]["run_verdicts"], *columns) == [(3, 2, 1, 1, ["n1", "n2", "n3"])]


@pytest.mark.parametrize(
    ("name", "inside", "outside", "kill"),
    [
        (POWER, 3, 4, ("power_cut", 5, 3)),
        ("2.12.1 queue lazyfs s=always", 0, 7, ("power_cut", 0, 0)),
        ("2.12.1 queue s=10s", 0, 7, ("kill", None, None)),
        ("settings unknown", None, None, ("kill", None, None)),
    ],
)
def test_the_fsync_question(runs, name, inside, outside, kill):
    for table in ("run_verdicts", "node_verdicts"):
        counts = pick(runs[name][table], "lost_in_sync_window_count", "lost_outside_sync_window_count")
        assert set(counts) == {(inside, outside)}
    assert pick(runs[name]["faults"], "kind", "exposed_count", "exposed_lost_count") == [("bitflip", None, None), kill]


def test_an_ack_exposed_to_two_cuts_is_lost_once(runs):
    run = runs[f"{POWER} twice"]
    assert pick(run["faults"], "nodes", "exposed_count") == [(["n1"], 2), (["n2"], 5)]
    assert pick(run["run_verdicts"], "lost_count", "lost_in_sync_window_count") == [(5, 5)]


def test_each_window_has_its_own_cause(runs):
    windows = pick(runs[POWER]["loss_windows"], "number", "lost_count", "fault_kind")
    assert windows == 3 * [(1, 4, "bitflip")] + 3 * [(2, 3, "power_cut")]
    assert pick(runs["disputed"]["loss_windows"], "fault_index", "reason") == 3 * [(None, None)]


@pytest.mark.parametrize(
    ("name", "reason"),
    [("after", "the window follows this power cut"), ("around", "the power was cut during the window")],
)
def test_a_cut_is_said_to_be_in_the_window_only_if_it_was(runs, name, reason):
    assert set(pick(runs[f"{POWER} {name}"]["loss_windows"], "reason")) == {(reason,)}


def test_divergence_is_a_bound_while_a_node_has_not_finished_reading(runs):
    for name, is_bound in (("stuck_on_the_old_branch", True), ("one_reader_lags", False)):
        (found,) = (row for row in runs[name]["findings"] if row["rule"] == "replica_divergence")
        assert found["is_lower_bound"] == ("at least" in found["summary"]) == is_bound


def test_disagreement_with_results_edn_is_spelled_out(runs):
    assert runs["disputed"]["run_verdicts"][0]["disagreements"] == [
        "valid is false but true in results.edn",
        "lost_count is 1 but 0 in results.edn",
        "n2 lost_count is 1 but 7 in results.edn",
    ]
    assert pick(runs["garbled"]["run_verdicts"] + runs[POWER]["run_verdicts"], "disagreements") == 2 * [(None,)]


def test_a_run_with_rejects_is_not_valid(runs):
    assert pick(runs["garbled"]["run_verdicts"], "valid", "lost_count") == [(False, 0)]
    assert pick(runs["garbled"]["findings"], "summary") == [("garbled: 1 of its ops could not be read.",)]


def test_publishes_and_errors_are_kept(runs):
    run = runs["outcomes"]
    assert pick(run["publish_acks"], "message", "server", "outcome", "invoked_ns", "completed_ns") == [
        ('"0-0"', "n1", "acked", 1_000_000, 2_000_000),
        ('"1-0"', "n2", "failed", 3_000_000, 4_000_000),
        ('"2-0"', "n3", "unknown", 5_000_000, 6_000_000),
        ('"5-0"', "n3", "unknown", 7_000_000, None),
    ]
    assert pick((op for op in run["history_ops"] if op["error"]), "f", "process", "error", "extra") == [
        ("crash", "5", ":withheld", "{:exception {:via [{:type a.B$c}]}}"),
        ("fetch", "1", "[:no-client]", None),
    ]


def test_another_workload_is_stored_but_not_judged(runs):
    run = runs["set workload"]
    assert {table: len(rows) for table, rows in run.items()} == {"fault_runs": 1, "history_ops": 6, "faults": 1}
    assert pick(run["fault_runs"], "judged") == [(False,)]
