"""Files that an earlier release imported keep their capture's id, although more of them is read now."""

import json
import shutil
from pathlib import Path

from acklake.lake.raw import server_records
from tests.capture.evidence import read, records_of, streams_of
from tests.support.command import run_command

KV = "healthy-kv-2.15.1"
FIRST_RELEASES_ID = "20261225T052546Z-7aef6fa4f0546ed142f6"


def edited(corpus, change):
    shutil.copytree(corpus / KV / "01", "round")
    for file in Path("round").glob("*.jsz.json"):
        jsz = json.loads(file.read_text())
        change(jsz, [stream for account in jsz["account_details"] for stream in account.get("stream_detail", [])])
        file.write_text(json.dumps(jsz))
    return "round"


def imported_ids(path):
    return [landed["capture_id"] for landed in run_command("import", path, "--format", "json").json]


def test_fields_that_were_added_later_are_stored_and_do_not_change_the_id(corpus):
    def set_them(jsz, streams):
        jsz["config"]["domain"] = "hub"
        streams[0]["config"] |= {"no_ack": True, "deny_delete": True, "deny_purge": False}

    folder = edited(corpus, set_them)

    n1 = records_of(read(folder)[0])["n1"]
    config = next(iter(streams_of(n1).values())).config
    assert (n1.jsz.config.domain, config.no_ack, config.deny_delete, config.deny_purge) == ("hub", True, True, None)
    assert imported_ids(folder) == [FIRST_RELEASES_ID]


def test_a_consumer_has_a_replica_count_only_if_it_set_one(corpus):
    def with_replicas(count):
        def add(_, streams):
            streams[0]["consumer_detail"] = [{"name": "billing", "config": {"num_replicas": count}}]

        folder = edited(corpus, add)
        (consumer,) = next(iter(streams_of(records_of(read(folder)[0])["n1"]).values())).consumer_detail
        ids = imported_ids(folder)
        shutil.rmtree(folder)
        return consumer.config.num_replicas, ids

    (inherited, first), (own, second) = with_replicas(0), with_replicas(3)
    assert (inherited, own, first) == (None, 3, second)


def test_other_counters_at_the_same_instant_are_other_evidence(corpus):
    assert imported_ids(edited(corpus, lambda _, streams: streams[0]["state"].update(last_seq=1))) != [
        FIRST_RELEASES_ID
    ]


def test_a_count_that_a_paste_does_not_tell_is_read_back_as_unknown():
    Path("paste.txt").write_text("Information for Stream ORDERS\nMessages: 3\nLast Sequence: 5\n")
    (record,) = server_records(read("paste.txt")[0])
    assert streams_of(record)["ORDERS"].state.num_deleted is None
