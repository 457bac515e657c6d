import gzip
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from acklake.errors import FormatError
from acklake.text import long_documents
from acklake.text.documents import parse_document
from acklake.text.long_documents import Way, inflated, reduced_document, reduced_documents

AS_IT_IS = {"a": Way(dict, {"b": Way(dict, {})})}
REPLY = b'{"n": -1.5e+10, "a": [{"b": [{"c": "\xc3\xa9]}"}, {"c": 2}], "d": null}, {"b": []}], "total": 123}'

values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("abc"), inner),
)


def in_chunks(data, size):
    return [data[start : start + size] for start in range(0, len(data), size)]


@given(st.dictionaries(st.sampled_from("abc"), values), st.sampled_from([None, 2]), st.integers(1, 40))
def test_it_reads_what_the_plain_parser_reads_wherever_the_chunks_end(document, indent, size):
    data = json.dumps(document, indent=indent).encode()
    assert reduced_document(in_chunks(data, size), AS_IT_IS) == parse_document(data)


def test_an_item_is_reduced_before_the_rest_is_read():
    chunks, left = iter([b'{"a": [', *[b'{"n": 1}, '] * 100, b"{}]}"]), []
    reduced_document(chunks, {"a": Way(lambda _: left.append(chunks.__length_hint__()), {})})
    assert (len(left), left[0] > 90) == (101, True)


@pytest.mark.parametrize("size", [1, 7, 1000])
def test_no_cut_passes_for_the_whole(size):
    assert reduced_document(in_chunks(b"\xef\xbb\xbf" + REPLY, size), AS_IT_IS) == parse_document(REPLY)
    for whole in (REPLY, gzip.compress(REPLY)):
        for end in range(len(whole)):
            with pytest.raises(FormatError):
                reduced_document(in_chunks(b"".join(inflated(whole[:end])), size), AS_IT_IS)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b" \n", "empty"),
        (b"<html>", "not JSON"),
        (b"{} {}", "damaged"),
        (b'{"a": [{} {}]}', "damaged"),
        (b'{"a": [{},]}', "damaged"),
        (b'{"a" 1}', "damaged"),
        (b"{1: 2}", "damaged"),
        (b'{"a": "\xff"}', "not text"),
        (b'{"a": ' + b"[" * 100_000, "nested too deeply"),
        (b"\x1f\x8b" + b"no gzip" * 9, "gzip data is damaged"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_wrong_is_said(data, cause):
    with pytest.raises(FormatError, match=cause):
        reduced_document(inflated(data), AS_IT_IS)


def test_lines_give_a_document_each():
    assert list(reduced_documents([b'{"n": 1}\n{"n"', b": 2}\n"], AS_IT_IS)) == [{"n": 1}, {"n": 2}]


def test_the_limit_on_a_document_holds_for_each_item_and_not_for_the_list(monkeypatch):
    monkeypatch.setattr(long_documents, "MAX_DOCUMENT_BYTES", 1000)
    items = [{"c": "x" * 900}] * 50
    assert reduced_document(in_chunks(json.dumps({"a": {"b": items}}).encode(), 64), AS_IT_IS)["a"]["b"] == items
    with pytest.raises(FormatError, match="an item in it is damaged, or larger than the limit"):
        reduced_document(in_chunks(json.dumps({"a": {"b": [{"c": "x" * 1200}]}}).encode(), 64), AS_IT_IS)


def test_gzip_inflates_only_up_to_the_limit(monkeypatch):
    monkeypatch.setattr(long_documents, "MAX_INFLATED_BYTES", 2**21)
    assert b"".join(inflated(gzip.compress(bytes(2**21)))) == bytes(2**21)
    with pytest.raises(FormatError, match="larger than the limit"):
        list(inflated(gzip.compress(bytes(2**21 + 1))))
