"""A live server's streams are packed as they are read. That changes nothing but the memory that they take."""

import gzip
import json
import tracemalloc
from datetime import UTC, datetime

import pytest

from acklake.capture import jetstream
from acklake.capture.clusters.traits import Traits
from acklake.capture.listing import each_entry
from acklake.capture.live import Survey
from acklake.capture.names import name_from_peers
from acklake.capture.packing import packed_reply, stored_outlines
from acklake.capture.rereading import suspects_among
from acklake.capture.snapshot import UNKNOWN_PEER, peer_id, snapshot_capture
from acklake.capture.watch.observation import Observation
from acklake.errors import FormatError
from acklake.facts.flatten import SNAPSHOT_FILE
from acklake.text.documents import parse_document
from tests.capture.evidence import records_of, streams_of


def records_in(replies, parse):
    records = [jetstream.reduce_jsz([parse(reply)]) for reply in replies]
    name_from_peers(records)
    return records


def stored(records):
    return snapshot_capture(records, source="http", live=True)


@pytest.fixture
def replies(corpus):
    return [file.read_bytes() for file in sorted((corpus / "healthy-kv-2.15.1" / "01").glob("*.jsz.json"))]


def with_streams(reply, change):
    jsz = json.loads(reply)
    account = next(each for each in jsz["account_details"] if each.get("stream_detail"))
    account["stream_detail"] = change(account["stream_detail"][0])
    return json.dumps(jsz | {"account_details": [account], "streams": len(account["stream_detail"])}).encode()


def test_every_recorded_round_gives_the_same_packed_as_plain(corpus, live):
    rounds, suspects = {file.parent for folder in (corpus, live) for file in folder.rglob("*.jsz.json")}, 0
    assert len(rounds) > 100
    for folder in rounds:
        replies = [reply for file in sorted(folder.glob("*.jsz.json")) if (reply := file.read_bytes())]
        plain, packed = (records_in(replies, parse) for parse in (parse_document, packed_reply))
        assert stored(packed) == stored(plain)
        assert suspects_among(packed).keys() == suspects_among(plain).keys()
        assert set(Traits.of(packed).raft_groups) == set(Traits.of(plain).raft_groups)
        suspects += len(suspects_among(packed))
    assert suspects


def test_a_line_is_what_pydantic_writes_for_the_sorted_record(replies):
    def backwards(stream):
        consumers = [{"name": name} for name in "zyx"]
        return [stream | {"name": name, "consumer_detail": consumers} for name in ("é", "b", "a")]

    capture = stored(records_in([with_streams(reply, backwards) for reply in replies], packed_reply))
    records = records_of(capture).values()
    lines = gzip.decompress(capture.files[SNAPSHOT_FILE]).decode().splitlines()
    assert lines == [record.model_dump_json(exclude_none=True) for record in records]
    for streams in map(streams_of, records):
        assert (list(streams), [each.name for each in streams["é"].consumer_detail]) == (list("abé"), list("xyz"))


def test_a_peer_that_a_server_has_not_heard_from_gets_its_name(replies):
    def forgetful(stream):
        stream["cluster"]["replicas"] = [{"name": f"{UNKNOWN_PEER} (peerID: {peer_id('n3')})"}]
        return [stream]

    records = records_in(replies, packed_reply)
    records[0].jsz = jetstream.reduce_jsz([packed_reply(with_streams(replies[0], forgetful))]).jsz
    (stream,) = streams_of(records_of(stored(records))["n1"]).values()
    assert [peer.name for peer in stream.cluster.replicas] == ["n3"]


def test_packed_streams_outlast_the_watchers_spool(replies):
    survey = Survey(["http://made-up"], datetime.now(UTC), [records_in(replies, packed_reply)], [], [])
    fresh = Observation(survey=survey, servers=[], events=[], listened=[], is_urgent=False)
    waited = Observation.model_validate_json(fresh.model_dump_json()).survey.first_capture("lab")
    assert waited == survey.first_capture("lab")
    assert all(map(streams_of, records_of(waited).values()))


def test_a_stored_capture_is_read_back_packed(replies):
    capture = stored(records_in(replies, parse_document))
    assert stored(stored_outlines(capture.files[SNAPSHOT_FILE])) == capture


@pytest.mark.parametrize("streams", [[1], [{"name": "S"}], {"name": "S", "state": {}}, "hunter2"])
def test_a_listing_that_no_server_writes_is_refused(streams):
    with pytest.raises(FormatError, match="its field") as raised:
        packed_reply(json.dumps({"account_details": [{"name": "APP", "stream_detail": streams}]}).encode())
    assert "hunter2" not in str(raised.value)


def test_a_stream_in_one_large_account_costs_less_than_a_kilobyte(replies):
    def peak(count):
        reply = with_streams(replies[0], lambda stream: [stream | {"name": f"S{each}"} for each in range(count)])
        reply = gzip.compress(reply)
        tracemalloc.start()
        try:
            capture = stored([jetstream.reduce_jsz([packed_reply(reply)])])
            assert sum(1 for _ in each_entry(capture.servers[0])) == count
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(6000) - peak(2000) < 4000 * 1000
