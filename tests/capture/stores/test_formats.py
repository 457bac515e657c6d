"""The checksums and the compression, against published values and plain reference code."""

import random

import pyarrow
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from acklake.capture.stores.blocks import s2
from acklake.capture.stores.blocks.highwayhash import highway_hash, highway_hashes
from acklake.capture.stores.meta import consumer_positions
from acklake.errors import FormatError

KEY = bytes(range(32))


# From HighwayHash's own test values: the key and the message are the bytes 0, 1, 2 and so on.
@pytest.mark.parametrize(
    ("size", "expected"),
    [
        (0, 0x907A56DE22C26E53),
        (1, 0x7EAB43AAC7CDDD78),
        (3, 0x5C6BEFAB8A463D80),
        (4, 0xF205A46893007EDA),
        (15, 0x40793F86A449F33B),
        (16, 0xCFAB3489F97EB832),
        (17, 0x19FE67D2C8C5C0E2),
        (31, 0x9FC7007CCF035A68),
        (32, 0xA0C964D9ECD580FC),
        (33, 0x2C90F73CA03181FC),
        (64, 0x75542C5D4CD2A6FF),
    ],
)
def test_highwayhash(size, expected):
    assert highway_hash(KEY, bytes(range(size))) == expected.to_bytes(8, "little")


def test_a_hash_does_not_depend_on_its_neighbours():
    chance = random.Random(1)
    messages = [chance.randbytes(size) for size in chance.sample([*range(100), 1000, 5000, 5001], 103)]
    together = highway_hashes(KEY, messages * 100).tobytes()
    assert together == b"".join(highway_hash(KEY, message) for message in messages) * 100
    assert len(highway_hashes(KEY, [])) == 0


@pytest.mark.parametrize("kind", [bytes, bytearray])
def test_a_chunks_checksum_is_the_masked_crc32c(kind):
    masked = int.from_bytes(s2.masked_crc(kind(b"123456789")), "little")
    rotated = (masked - 0xA282EAD8) % 2**32
    assert (rotated >> 17 | rotated << 15) % 2**32 == 0xE3069283  # the published check value


@settings(max_examples=50)
@given(st.lists(st.tuples(st.binary(max_size=400), st.integers(1, 300)), max_size=6))
def test_s2_inflates_what_snappy_packs(pieces):
    content = b"".join(piece * times for piece, times in pieces)
    if content:
        assert s2.inflate_chunk(pyarrow.compress(content, "snappy", asbytes=True)) == content


@pytest.mark.parametrize(
    ("size", "tags", "more"),
    [
        pytest.param(b"\x0e", b"\x11\x00", 8, id="a short repeat"),
        pytest.param(b"\x18", b"\x15\x00\x0a", 18, id="a repeat with a length of one byte"),
        pytest.param(b"\x8b\x02", b"\x19\x00\x01\x00", 261, id="of two"),
        pytest.param(b"\x8b\x80\x04", b"\x1d\x00\x01\x00\x00", 65541, id="of three"),
        pytest.param(b"\x0b", b"\x13\x02\x00\x00\x00", 5, id="a distance of four bytes"),
    ],
)
def test_what_s2_adds_to_snappy(size, tags, more):
    assert s2.inflate_chunk(size + b"\x04ab\x01\x02" + tags) == (b"ab" * 40_000)[: 6 + more]


def framed(chunk, content):
    return b"\x00" + (len(chunk) + 4).to_bytes(3, "little") + s2.masked_crc(content) + chunk


def test_an_s2_stream_is_bounded_and_verified():
    chunk = framed(b"\x8b\x80\x04\x04aa\x01\x02\x1d\x00\x01\x00\x00", b"a" * 65547)
    padding = b"\xfe\x02\x00\x00.."
    assert s2.inflate(s2.STREAM_START + chunk + padding + chunk, 1 << 20) == b"a" * 2 * 65547
    with pytest.raises(FormatError, match="more than 1,048,576 bytes"):
        s2.inflate(s2.STREAM_START + chunk * 1000, 1 << 20)
    with pytest.raises(FormatError, match="fails its checksum"):
        s2.inflate(s2.STREAM_START + chunk.replace(b"aa", b"ab"), 1 << 20)
    with pytest.raises(s2.CutOffError):
        s2.inflate(s2.STREAM_START + chunk[:-1], 1 << 20)


@settings(max_examples=300)
@given(st.integers(0, 127), st.binary(max_size=30))
def test_any_tags_give_the_stated_size_or_a_format_error(size, tags):
    try:
        outcome = len(s2.inflate_chunk(bytes([size]) + b"\x04ab" + tags))
    except FormatError:
        outcome = None
    assert outcome in (size, None)


def test_a_consumers_state_of_either_version():
    for state in (b"\x16\x02\x05\x0a\x07\x0c\x00\x00", b"\x16\x01\x05\x0a\x03\x03\x00\x00"):
        floor, delivered = consumer_positions(state)
        assert (floor.consumer_seq, floor.stream_seq, delivered.consumer_seq, delivered.stream_seq) == (5, 10, 7, 12)
    with pytest.raises(FormatError):
        consumer_positions(b"\x16\x02\x05")
