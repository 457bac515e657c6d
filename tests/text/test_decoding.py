import gzip
import json
import random
from pathlib import Path

import pytest

from acklake.capture.ledgers.ledger_file import is_ledger_file
from acklake.errors import FormatError
from acklake.text.decoding import decode_text, read_start
from acklake.text.documents import parse_document

UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"]


def ledger(stream):
    return "".join(f'{{"stream": "{stream}", "seq": {seq}, "time": 1700000000}}\n' for seq in range(1, 200))


@pytest.mark.parametrize("encoding", [*UNICODE, "utf-32", "cp1252"])
def test_text_is_the_same_however_it_was_saved(encoding):
    text = ledger("Größe €")
    assert decode_text(text.replace("\n", "\r\n").encode(encoding)) == text


def test_a_charset_that_the_text_mentions_is_not_its_own():
    text = "content-type: text/plain; charset=windows-1252\n" + ledger("Größe")
    assert decode_text(text.encode()) == text


def test_a_damaged_byte_does_not_cost_the_rest():
    assert decode_text(ledger("A").encode() + b"\x81\n").startswith(ledger("A"))


def test_other_bytes_are_not_text():
    with pytest.raises(FormatError, match="not text"):
        decode_text(random.Random(1).randbytes(4000))


@pytest.mark.parametrize("encoding", UNICODE)
def test_the_start_of_a_file_ends_on_a_whole_character(encoding):
    text = ledger("orders 注文 📦")
    Path("file").write_bytes(text.encode(encoding))
    for size in range(3000, 3120):
        start, is_intact = read_start(Path("file"), size)
        assert (is_intact, size <= len(start) < size + 20) == (True, True)
        assert text.startswith(decode_text(start))


@pytest.mark.parametrize("encoding", UNICODE)
def test_so_does_what_is_left_of_a_cut_gzip(encoding):
    text = ledger("orders 注文 📦")
    for size in range(3000, 3120):
        Path("file").write_bytes(gzip.compress(text.encode(encoding), compresslevel=0)[:size])
        start, is_intact = read_start(Path("file"), 2**20)
        assert (is_intact, len(start) > size - 40) == (False, True)
        assert text.startswith(decode_text(start))


def test_a_sniffer_that_stops_inside_a_character_still_knows_the_file(monkeypatch):
    data = ledger("orders 📦").encode("utf-16")
    Path("acks").write_bytes(data)
    monkeypatch.setattr("acklake.capture.ledgers.ledger_file.SNIFF_BYTES", data.rindex("📦".encode("utf-16-le")) + 2)
    assert is_ledger_file(Path("acks"))


def test_a_servers_reply_is_never_taken_for_another_encoding():
    assert parse_document(json.dumps({"name": "naïve€"}, ensure_ascii=False).encode()) == {"name": "naïve€"}
