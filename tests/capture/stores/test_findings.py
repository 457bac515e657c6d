"""Store folders through the rules. All the cases share one batch."""

import json
import shutil

import pytest

from tests.capture.stores.support import (
    ORDERS,
    RECORD,
    append,
    captures,
    configure,
    consumer_state,
    cut,
    file,
    flip,
    overwrite,
    record,
    tombstone,
)
from tests.support.judging import judge_captures

SERVERS = ("n1", "n2", "n3")
CASES = [
    *("bit-flip-2.12.1", "clean-2.12.1", "deletes-2.10.25", "deletes-2.15.1", "deletes-2.9.10"),
    *("headers-2.15.1", "s2-2.12.1", "truncated-2.12.1"),
]
STORIES = {}


def story(*findings, says=None):
    """Each finding is (rule, severity, servers, from_seq, to_seq, messages, trusted)."""

    def register(change):
        STORIES[change.__name__] = change, list(findings), says
        return change

    return register


def corrupt(stores, server, seq):
    flip(file(stores, server, "1.blk"), (seq - 1) * RECORD + 40)


def forget_index(stores, *servers):
    for server in servers:
        file(stores, server, "index.db").unlink()


def remove(stores, *servers):
    for server in servers:
        shutil.rmtree(stores / server)


@story(
    ("corrupt_record", "critical", ["n1", "n2"], 10, 20, 2, ["n3"]),
    says="10 on n1 (1.blk), sequence 20 on n2 (1.blk); n3 is whole",
)
def two_copies_are_corrupt(stores):
    corrupt(stores, "n1", 10)
    corrupt(stores, "n2", 20)


@story(
    ("corrupt_record", "critical", ["n1", "n2"], 10, 300, 2, []),
    ("truncated_block", "critical", ["n3"], 101, 405, 305, []),
    says="no copy is whole, but n1 and n2 together are",
)
def every_copy_is_damaged_elsewhere(stores):
    corrupt(stores, "n1", 300)
    corrupt(stores, "n2", 10)
    cut(file(stores, "n3", "1.blk"), 100 * RECORD + 5)


@story(("corrupt_record", "critical", [*SERVERS], 1, 3, 3, []), says="n1, n2 and n3 together are")
def it_takes_all_three(stores):
    for server, seqs in zip(SERVERS, [(1, 2), (2, 3), (1, 3)], strict=True):
        for seq in seqs:
            corrupt(stores, server, seq)


@story(("corrupt_record", "critical", [*SERVERS], 7, 7, 1, []), says="1 message is intact on none")
def one_message_is_corrupt_everywhere(stores):
    for server in SERVERS:
        corrupt(stores, server, 7)


@story(("corrupt_record", "warning", ["n2"], None, None, None, ["n1", "n3"]), says="(meta.inf)")
def the_settings_are_corrupt(stores):
    flip(file(stores, "n2", "meta.inf"), 100)


@story(("replica_divergence", "critical", ["n2"], 1, 405, 405, ["n1", "n3"]), says="(1.blk is missing)")
def a_block_is_missing(stores):
    file(stores, "n2", "1.blk").unlink()


@story(("replica_divergence", "critical", ["n2"], 406, 520, 115, ["n1", "n3"]))
def the_last_block_is_missing(stores):
    file(stores, "n2", "2.blk").unlink()


@story(("replica_divergence", "critical", ["n2"], 1, 405, 405, ["n1", "n3"]))
def a_block_and_the_index_are_missing(stores):
    file(stores, "n2", "1.blk").unlink()
    forget_index(stores, "n2")


@story(("replica_divergence", "warning", ["n2"], 1, 405, 405, ["n1", "n3"]))
def a_listed_block_is_missing_and_might_have_expired(stores):
    configure(stores, max_age=3600 * 10**9)
    file(stores, "n2", "1.blk").unlink()


@story()
def a_block_expired_on_the_server_that_ran_longest(stores):
    a_listed_block_is_missing_and_might_have_expired(stores)
    forget_index(stores, "n2")


@story()
def a_block_of_a_work_queue_was_consumed_on_one_copy_first(stores):
    configure(stores, retention="workqueue")
    a_block_and_the_index_are_missing(stores)


@story(("replica_stalled", "info", ["n3"], 521, 521, None, []))
def a_copy_was_stopped_before_a_purge(stores):
    for server in ("n1", "n2"):
        file(stores, server, "1.blk").unlink()
        append(file(stores, server, "2.blk"), record(2, 521))


@story(("replica_divergence", "warning", [*SERVERS], 1, 405, 405, []))
def a_block_is_missing_everywhere(stores):
    for server in SERVERS:
        file(stores, server, "1.blk").unlink()


@story(("replica_divergence", "critical", ["n3"], 201, 405, 205, ["n1", "n2"]))
def a_server_dropped_the_rest_of_a_block(stores):
    cut(file(stores, "n3", "1.blk"), 200 * RECORD)
    forget_index(stores, "n3")


@story(
    ("replica_divergence", "warning", [], 50, 50, 1, []), ("replica_stalled", "info", ["n1", "n2"], 521, 521, None, [])
)
def a_copy_with_later_messages_missed_a_delete(stores):
    for server in ("n1", "n2"):
        append(file(stores, server, "2.blk"), tombstone(2, 50))
    append(file(stores, "n3", "2.blk"), record(2, 521))


@story()
def a_copy_was_stopped_before_a_delete(stores):
    for server in ("n1", "n2"):
        append(file(stores, server, "2.blk"), tombstone(2, 50))


@story(("replica_stalled", "info", ["n3"], 521, 521, None, []))
def a_copy_was_stopped_before_a_publish_and_a_delete(stores):
    for server in ("n1", "n2"):
        append(file(stores, server, "2.blk"), record(2, 521) + tombstone(2, 50))


@story(("content_divergence", "critical", [], 406, 406, 1, []))
def one_sequence_is_two_messages(stores):
    overwrite(file(stores, "n1", "2.blk"), 0, record(2, 406, payload=bytes(RECORD - 40)))


@story(("replica_divergence", "warning", ["n1"], 1, 520, None, []))
def a_copy_is_blank(stores):
    shutil.rmtree(stores / "n1" / ORDERS / "msgs")
    shutil.rmtree(stores / "n1" / ORDERS / "obs")


@story(("consumer_ahead_of_stream", "warning", ["n2"], 521, 600, None, []))
def a_consumer_is_beyond_every_copy(stores):
    file(stores, "n2", "obs/worker/o.dat").write_bytes(consumer_state(600))


@story(
    ("consumer_ahead_of_stream", "warning", ["n3"], 521, 521, None, []),
    ("replica_stalled", "info", ["n3"], 521, 521, None, []),
)
def a_copy_at_rest_is_older_than_its_consumer(stores):
    for server in ("n1", "n2"):
        append(file(stores, server, "2.blk"), record(2, 521))
    file(stores, "n3", "obs/worker/o.dat").write_bytes(consumer_state(521))


@story(
    ("consumer_ahead_of_stream", "info", ["n3"], 522, 522, None, []),
    ("replica_stalled", "info", ["n3"], 522, 522, None, []),
)
def a_server_was_killed_between_its_two_logs(stores):
    for server in SERVERS:
        append(file(stores, server, "2.blk"), record(2, 521) + (record(2, 522) if server != "n3" else b""))
        file(stores, server, "obs/worker/o.dat").write_bytes(consumer_state(522))


def go_on_writing(stores, *servers):
    for server in servers:
        append(file(stores, server, "2.blk"), record(2, 521) + record(2, 522))


@story(
    ("replica_stalled", "info", ["n1", "n3"], 523, 523, None, []),
    ("truncated_block", "warning", ["n2"], 523, 523, 1, []),
)
def a_running_server_was_copied_in_the_middle_of_a_write(stores):
    go_on_writing(stores, *SERVERS)
    append(file(stores, "n2", "2.blk"), record(2, 523)[:30])


@story(
    ("replica_stalled", "info", ["n2"], 521, 522, None, []),
    ("truncated_block", "warning", ["n2"], 506, 520, 15, ["n1", "n3"]),
)
def a_running_server_wrote_its_index_after_its_last_block_was_copied(stores):
    go_on_writing(stores, "n1", "n3")
    cut(file(stores, "n2", "2.blk"), 100 * RECORD)


@story(
    ("replica_divergence", "warning", ["n2"], 1, 405, 405, ["n1"]),
    ("replica_stalled", "info", ["n2", "n3"], 523, 523, None, []),
    says="A copy of a running server can look like this",
)
def a_running_server_dropped_its_first_block_after_its_last_was_copied(stores):
    configure(stores, max_msgs=523)
    go_on_writing(stores, *SERVERS)
    append(file(stores, "n1", "2.blk"), record(2, 523))
    file(stores, "n2", "1.blk").unlink()


@story(("truncated_block", "critical", ["n2"], 101, 405, 305, ["n1", "n3"]))
def an_older_block_of_a_running_server_is_cut_off(stores):
    go_on_writing(stores, *SERVERS)
    cut(file(stores, "n2", "1.blk"), 100 * RECORD + 5)


@story(("unobserved", "warning", [], None, None, None, []), says="Only 1 of the 3 copies of ORDERS")
def a_single_sound_copy(stores):
    remove(stores, "n1", "n3")


@story(
    ("corrupt_record", "critical", ["n2"], 5, 5, 1, []),
    ("unobserved", "warning", [], None, None, None, []),
    says="no other copy was given",
)
def a_single_corrupt_copy(stores):
    remove(stores, "n1", "n3")
    corrupt(stores, "n2", 5)


@story(("replica_missing", "warning", ["n3"], None, None, None, []))
def a_server_is_without_the_stream(stores):
    for server in SERVERS:
        shutil.copytree(stores / server / "jetstream/APP", stores / server / "jetstream/OTHER")
    shutil.rmtree(stores / "n3" / ORDERS)


@pytest.fixture(scope="module")
def judged(recorded, tmp_path_factory):
    folder = tmp_path_factory.mktemp("stories")
    for name, (change, _, _) in STORIES.items():
        change(shutil.copytree(recorded / "clean-2.12.1", folder / "told" / name))
    told = [capture for name in STORIES for capture in captures(folder / "told" / name)]
    return judge_captures([*captures(recorded), *told])


@pytest.mark.parametrize("case", CASES)
def test_recorded_stores_match_their_truth(judged, recorded, case):
    truth = json.loads((recorded / case / "truth.json").read_text())
    findings = judged[case].findings
    assert [
        {"kind": row["rule"], "account": row["account"], "stream": row["stream"], "servers": row["servers"]}
        | {"sequences": [[row["from_seq"], row["to_seq"]]]}
        for row in findings
    ] == truth["expected"]
    for row in findings:
        assert (row["severity"], row["certainty"]) == ("critical", "proven")
        assert row["messages"] == row["to_seq"] - row["from_seq"] + 1
        assert row["trusted"] == sorted(set(SERVERS) - set(row["servers"]))
        assert row["summary"].endswith(f"{' and '.join(row['trusted'])} are whole.")


@pytest.mark.parametrize("name", STORIES)
def test_stories(judged, name):
    _, expected, says = STORIES[name]
    findings = sorted(judged[name].findings, key=lambda row: row["rule"])
    columns = ("rule", "severity", "servers", "from_seq", "to_seq", "messages", "trusted")
    assert [tuple(row[column] for column in columns) for row in findings] == expected
    assert says is None or says in findings[0]["summary"]


def test_only_damage_that_no_copy_mends_is_a_loss(judged):
    losses = [name for name in STORIES for row in judged[name].incidents if row["is_loss"]]
    assert losses == ["one_message_is_corrupt_everywhere", "one_sequence_is_two_messages"]
