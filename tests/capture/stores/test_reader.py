"""What the reader makes of recorded stores, and of damage to them."""

import json
import random
import shutil
import struct
import time
import tracemalloc
from itertools import pairwise

import pytest

from acklake.capture.stores.blocks import scan
from acklake.capture.stores.blocks.records import read_block
from acklake.capture.stores.meta import checksum_key
from acklake.lake.raw import server_records
from tests.capture.stores.support import (
    ORDERS,
    RECORD,
    append,
    captures,
    configure,
    cut,
    file,
    flip,
    overwrite,
    readings,
    record,
    states,
    tombstone,
    write_stream,
)

KEY = checksum_key("ORDERS-1")


@pytest.fixture(params=["indexed", "unindexed"])
def either(request, clean):
    """The clean stores, where n1 has its index or has none."""
    if request.param == "unindexed":
        file(clean, "n1", "index.db").unlink()
    return clean


def test_recorded_stores_match_their_truth(recorded):
    cases = sorted(recorded.iterdir())
    assert len(cases) == 8
    for case in cases:
        truth = json.loads((case / "truth.json").read_text())
        (capture,) = captures(case)
        assert (capture.cluster, capture.source, capture.captured_at) == (case.name, "store", None)
        for server in server_records(capture):
            copy = truth["replicas"][server.server]
            expected = {"held": copy["intact"], "corrupt": copy["bad_checksum"], "cut_off": copy["cut_off"]}
            assert states(case, server.server) == {state: ranges for state, ranges in expected.items() if ranges}
            (stream,) = server.jsz.account_details[0].stream_detail
            assert stream.state.messages == sum(last - first + 1 for first, last in copy["intact"])
            assert (stream.state.first_seq, stream.state.last_seq) == (copy["intact"][0][0], copy["intact"][-1][1])
            assert (stream.config.max_bytes, stream.created.year) == (127_000, 2026)
            (consumer,) = stream.consumer_detail
            positions = [consumer.ack_floor.stream_seq, consumer.delivered.stream_seq]
            assert positions == list(copy["consumer_o_dat"].values())
        (reading,) = readings(capture)
        assert all(len({copy.digest for copy in span.copies} - {None}) == 1 for span in reading.spans)


@pytest.mark.parametrize("case", ["deletes-2.10.25", "deletes-2.15.1"])
def test_tombstones_do_without_the_index(recorded, tmp_path, case):
    stores = shutil.copytree(recorded / case, tmp_path / "lab")
    file(stores, "n1", "index.db").unlink()
    assert states(stores, "n1") == states(recorded / case, "n1")


@pytest.mark.parametrize("place", [0, 7, 19], ids=["first", "middle", "last"])
def test_any_flipped_bit_costs_its_own_record_and_no_other(place):
    records = [record(1, seq, b"a.b", bytes([seq]) * 31) for seq in range(1, 21)]
    sound = read_block(b"".join(records), KEY).records
    for bit in [*range(22 * 8), *range(22 * 8, 64 * 8, 9)]:
        content = bytearray(b"".join(records))
        content[place * 64 + bit // 8] ^= 1 << bit % 8
        block = read_block(bytes(content), KEY)
        unchanged = set(block.records["digest"].tolist()) & set(sound["digest"].tolist())
        assert unchanged == set(sound["digest"].tolist()) - {sound["digest"][place].tobytes()}, bit
        # No checksum covers the subject's length. While that fits, only the digest shows the change.
        if len(block.records) == 20:
            assert bit // 8 == 20
        else:
            assert [(damage.state, damage.place) for damage in block.damage] == [("corrupt", place)], bit


@pytest.mark.parametrize("seq", [1, 203, 405, 406])
@pytest.mark.parametrize("offset", [0, 2, 5, 11, 40, 78], ids=["length", "long", "seq", "flags", "payload", "sum"])
def test_a_corrupt_record_is_named(either, seq, offset):
    name, first = ("1.blk", 1) if seq <= 405 else ("2.blk", 406)
    flip(file(either, "n1", name), (seq - first) * RECORD + offset, bit=6)
    assert states(either, "n1")["corrupt"] == [[seq, seq]]
    assert states(either, "n1").keys() == {"held", "corrupt"}


def test_a_corrupt_last_record_is_named_from_one_copy(either):
    flip(file(either, "n1", "2.blk"), -20)
    assert states(either / "n1", "n1") == {"held": [[1, 519]], "corrupt": [[520, 520]]}


def test_records_are_found_again_after_a_zeroed_page(either):
    overwrite(file(either, "n1", "1.blk"), 4096, bytes(4096))
    assert states(either, "n1") == {"held": [[1, 51], [105, 520]], "corrupt": [[52, 104]]}


@pytest.mark.parametrize("extra", [3, 25, RECORD - 1])
def test_a_cut_inside_a_record(either, extra):
    cut(file(either, "n1", "1.blk"), 100 * RECORD + extra)
    cut(file(either, "n1", "2.blk"), 10 * RECORD + extra)
    assert states(either, "n1") == {"held": [[1, 100], [406, 415]], "cut_off": [[101, 405], [416, 520]]}


@pytest.mark.parametrize(
    ("name", "records", "lost"),
    [("1.blk", 100, [101, 405]), ("1.blk", 0, [1, 405]), ("2.blk", 5, [411, 520]), ("2.blk", 0, [406, 520])],
)
def test_the_index_shows_a_cut_between_records(clean, name, records, lost):
    cut(file(clean, "n1", name), records * RECORD)
    assert states(clean / "n1", "n1")["cut_off"] == [lost]


def test_an_older_index_still_shows_a_missing_block(clean):
    file(clean, "n1", "3.blk").write_bytes(record(3, 521))
    file(clean, "n1", "2.blk").unlink()
    assert states(clean / "n1", "n1") == {"held": [[1, 405], [521, 521]], "lacking": [[406, 520]]}


def test_a_first_block_may_have_been_purged_since_an_older_index(clean):
    append(file(clean, "n1", "2.blk"), record(2, 521))
    file(clean, "n1", "1.blk").unlink()
    assert states(clean / "n1", "n1") == {"held": [[406, 521]]}


def test_what_compaction_dropped_is_removed_and_not_lacking(clean):
    block = file(clean, "n1", "1.blk")
    block.write_bytes(block.read_bytes()[: 9 * RECORD] + block.read_bytes()[10 * RECORD : 400 * RECORD])
    file(clean, "n1", "index.db").unlink()
    assert states(clean, "n1")["lacking"] == [[10, 10]]
    append(file(clean, "n1", "2.blk"), tombstone(2, 500))
    assert states(clean, "n1")["removed"] == [[10, 10], [401, 405], [500, 500]]


@pytest.mark.parametrize(
    ("limit", "held"),
    [
        ({"max_msgs": 100}, [421, 520]),
        ({"max_bytes": 10 * RECORD + 5}, [511, 520]),
        ({"max_msgs_per_subject": 3}, [509, 520]),  # it has four subjects in turn
    ],
)
def test_without_an_index_the_limits_say_what_is_live(clean, limit, held):
    configure(clean, **limit)
    file(clean, "n1", "index.db").unlink()
    assert states(clean / "n1", "n1") == {"held": [held]}


def test_the_oldest_message_of_a_full_stream_can_be_corrupt(clean):
    configure(clean, max_bytes=520 * RECORD)
    flip(file(clean, "n1", "1.blk"), 40)
    assert states(clean / "n1", "n1") == {"corrupt": [[1, 1]], "held": [[2, 520]]}


def test_the_index_shows_a_record_that_was_taken_out(clean):
    block = file(clean, "n1", "1.blk")
    block.write_bytes(block.read_bytes()[: 9 * RECORD] + block.read_bytes()[10 * RECORD :])
    assert states(clean / "n1", "n1")["lacking"] == [[10, 10]]


@pytest.mark.parametrize("case", ["deletes-2.9.10", "deletes-2.10.25", "deletes-2.15.1"])
def test_what_was_deleted_is_not_lost(recorded, tmp_path, case):
    stores = shutil.copytree(recorded / case, tmp_path / "lab")
    cut(file(stores, "n1", "1.blk"), 30 * RECORD + 40)
    flip(file(stores, "n2", "1.blk"), 39 * RECORD + 40)
    assert states(stores, "n1")["cut_off"] == [[31, 39], [42, 76], [78, 405]]
    # Sequence 0 stands for damage outside the live messages.
    assert states(stores, "n2") == states(recorded / case, "n2") | {"corrupt": [[0, 0]]}


@pytest.mark.parametrize("name", ["meta.inf", "meta.sum", "index.db", "obs/worker/meta.inf", "obs/worker/o.dat"])
def test_damage_to_the_other_files(clean, name):
    flip(file(clean, "n1", name), 0)
    (reading,) = readings(*captures(clean))
    assert [(copy.server, copy.detail) for copy in reading.spans[0].copies] == [("n1", name.replace("sum", "inf"))]
    assert states(clean, "n1") == {"corrupt": [[0, 0]], "held": [[1, 520]]}


def test_a_corrupt_tombstone_is_no_message(either):
    append(file(either, "n1", "2.blk"), tombstone(2, 9))
    flip(file(either, "n1", "2.blk"), -1)
    assert states(either, "n1") == {"corrupt": [[0, 0]], "held": [[1, 520]]}


@pytest.mark.parametrize("has_index", [True, False])
@pytest.mark.parametrize(("offset", "state"), [(0, "corrupt"), (21, "corrupt"), (5000, "corrupt"), (None, "cut_off")])
def test_damage_costs_all_of_a_compressed_block(recorded, tmp_path, has_index, offset, state):
    stores = shutil.copytree(recorded / "s2-2.12.1", tmp_path / "lab")
    if offset is None:
        cut(file(stores, "n1", "2.blk"), 5000)
    else:
        flip(file(stores, "n1", "2.blk"), offset)
    if not has_index:
        file(stores, "n1", "index.db").unlink()
    assert states(stores / "n1", "n1") == {"held": [[1, 405], [811, 1000]], state: [[406, 810]]}


def damage_at_random(path, chance):
    content = path.read_bytes()
    at, size = chance.randrange(len(content) + 1), chance.choice([1, 2, 8, 100, 4096])
    path.write_bytes(
        chance.choice(
            [
                content[:at],
                content[at:],
                content[:at] + content[at + size :],
                content[:at] + chance.randbytes(size) + content[at + size :],
                content[:at] + chance.choice([b"\x00", b"\xff"]) * size + content[at + size :],
                content[:at] + chance.randbytes(size) + content[at:],
                content[:at] + content[chance.randrange(at + 1) :],
                chance.randbytes(size),
            ]
        )
    )
    if chance.random() < 0.2:
        path.unlink()


@pytest.mark.parametrize("seed", range(120))
def test_no_damage_crashes_the_reader_or_makes_up_a_message(recorded, tmp_path, seed):
    chance = random.Random(seed)
    case = chance.choice(sorted(recorded.iterdir()))
    shutil.copytree(case / "n1", tmp_path / "lab" / "sound")
    shutil.copytree(case / "n1", tmp_path / "lab" / "broken")
    files = sorted(path for path in (tmp_path / "lab" / "broken").rglob("*") if path.is_file())
    for path in {chance.choice([path for path in files if path.suffix == ".blk"]), *chance.sample(files, seed % 4)}:
        damage_at_random(path, chance)
    (capture,) = captures(tmp_path / "lab")
    (reading,) = readings(capture)
    spans = [span for span in reading.spans if span.messages]
    assert all(earlier.to_seq < later.from_seq for earlier, later in pairwise(spans))
    assert spans[-1].to_seq <= json.loads((case / "truth.json").read_text())["live_sequences"][-1][1] + 1
    assert all(len({copy.digest for copy in span.copies} - {None}) <= 1 for span in spans)
    for server in server_records(capture):
        state = server.jsz.account_details[0].stream_detail[0].state
        held = [span for span in spans for copy in span.copies if (copy.server, copy.state) == (server.server, "held")]
        assert state.messages == sum(span.messages for span in held)


def test_bytes_that_all_look_like_long_records_take_bounded_time():
    size = 200_000
    heads = (struct.pack("<IQqH", size - offset, 5, 1 << 60, 0) for offset in range(0, size - 30, 22))
    content = b"\xff" * 22 + b"".join(heads).ljust(size)
    started = time.process_time()
    block = read_block(content, KEY)
    assert time.process_time() - started < 5
    assert (len(block.records), len(block.damage)) == (0, 1)


def test_a_far_jump_beside_damage_is_not_walked(clean):
    append(file(clean, "n1", "2.blk"), bytes(500) + record(2, 10**14))
    found = states(clean / "n1", "n1")
    assert found == {"held": [[1, 520], [10**14, 10**14]], "corrupt": [[10**14 - 1, 10**14 - 1]]}


def test_an_absurd_block_is_refused_and_the_other_copies_are_read(clean, monkeypatch):
    monkeypatch.setattr(scan, "MAX_BLOCK_BYTES", 1 << 20)
    cut(file(clean, "n2", "1.blk"), 2 << 20)
    read, refused = captures(clean)
    assert [server.server for server in server_records(read)] == ["n1", "n3"]
    assert readings(read)[0].outcome == "partly_read"
    assert [(each.source, each.reason[:18]) for each in refused.rejects] == [("ORDERS on n2", "1.blk is over 1 MB")]


def test_memory_does_not_grow_with_the_blocks(tmp_path):
    def peak(blocks):
        folder = tmp_path / str(blocks) / ORDERS
        write_stream(folder, blocks * 500, 1000, block_bytes=500 * 1040)
        tracemalloc.start()
        try:
            (capture,) = captures(folder)
            assert [span.messages for span in readings(capture)[0].spans] == [blocks * 500]
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(12) < 1.2 * peak(2)
