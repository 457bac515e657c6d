"""Cutting a history into ops, however it was printed."""

import json

import pytest

from acklake.capture.histories import edn_history
from acklake.capture.histories.edn_history import PlainLines, Unreadable, scan
from acklake.text import edn

OP = '{:index 0, :time 5, :type :ok, :process 1, :f :publish, :value "1-0"}'
JSON_OP = {"type": "ok", "f": "add", "value": [{"k": 1}], "process": 0}
SPREAD = "{:type :info,\n :f :add,\n :exception\n {:via\n  [{:type java.io.IOException}\n   {:type a.B}]}}"


def outline(text, block=10**6):
    """The number of ops, and the lines of the rejects."""
    pieces = list(scan(text[start : start + block] for start in range(0, len(text), block)))
    ops = sum(getattr(piece, "count", 1) for piece in pieces if not isinstance(piece, Unreadable))
    return ops, [piece.line for piece in pieces if isinstance(piece, Unreadable)]


@pytest.mark.parametrize(
    ("text", "ops", "rejected_lines"),
    [
        pytest.param(f"{OP}\n\n{OP}", 2, [], id="no newline at the end"),
        pytest.param(f"; note\n[{OP},\n{OP}]\n", 2, [], id="comment, vector and commas"),
        pytest.param(f"({OP} {OP})", 2, [], id="a list on one line"),
        pytest.param(f"{SPREAD}\n{SPREAD}\n", 2, [], id="ops over several lines"),
        pytest.param(f"#jepsen.history.Op{OP}\n#_{OP}\n", 1, [], id="a record, and a discarded op"),
        pytest.param(json.dumps([JSON_OP] * 3), 3, [], id="JSON on one line"),
        pytest.param(json.dumps([JSON_OP] * 3, indent=2), 3, [], id="indented JSON"),
        pytest.param(f"{json.dumps(JSON_OP)}\n" * 3, 3, [], id="JSON lines"),
        pytest.param(f"{OP}\n{OP[:-4]}\n{OP}\n{OP[:-4]}\n{OP}\n", 3, [2, 4], id="open strings swallow nothing"),
        pytest.param(f"{OP}\nOut of memory\n[1 2]\n]\n{OP}\n", 2, [2, 3, 4], id="stray text"),
        pytest.param(f"{SPREAD[:-3]}\n{SPREAD}\n", 1, [1], id="a broken op takes only its own lines"),
        pytest.param(f"[{OP} {{:a 1] {OP} nil {OP}]", 3, [1, 1], id="damage inside one long line"),
        pytest.param(f"[{{:type :ok}}\n    {OP[:-4]}\n    {OP}]", 2, [2], id="ops indented further than the first"),
        pytest.param(f"[{OP}\n {OP}\n", 2, [3], id="a wrapper that is never closed"),
        pytest.param(json.dumps([JSON_OP] * 3)[:-9], 2, [1], id="cut-off JSON"),
        pytest.param(f"{OP}\n{{:value {'[' * 10**5}\n{'[' * 10**5}\n{OP}\n", 2, [2], id="runaway nesting"),
        pytest.param(f'{OP}\n{{"value": {"[" * 10**5}\n{OP}\n', 2, [2], id="runaway nesting in JSON"),
    ],
)
def test_every_op_is_read_or_rejected(text, ops, rejected_lines, monkeypatch):
    assert outline(text) == (ops, rejected_lines)
    if len(text) < 1000:
        monkeypatch.setattr(edn_history, "MAX_OP_CHARS", 200)
        assert outline(text, block=7) == (ops, rejected_lines), "the size of the blocks changed the result"


def test_ordinary_lines_pass_in_bulk():
    text = f"{OP}\n{OP[:-1]}, :error [:timeout]}}\n" * 500
    assert list(scan(iter([text]))) == [PlainLines(text, 1000, "publish")]


def test_the_old_key_order_becomes_the_plain_one():
    old = '{:type :ok, :f :publish, :value "1-0", :time 5, :process 1, :index 0}\n'
    assert list(scan(iter([old]))) == [PlainLines(f"{OP}\n", 1, "publish")]


@pytest.mark.parametrize("value", ['"01-0"', '"1-0, 2"', '"1"', "-1", f'"1-{10**18}"', "[1]"])
def test_a_message_spelled_any_other_way_goes_to_the_parser(value):
    (form,) = scan(iter([OP.replace('"1-0"', value) + "\n"]))
    assert edn.dumps(edn.fields(form.value)["value"]) == value


def test_an_oversized_op_is_rejected_and_the_rest_is_read(monkeypatch):
    monkeypatch.setattr(edn_history, "MAX_OP_CHARS", 200)
    text = f'{{:type :ok, :value "{"x" * 500}"}}\n{OP}\n'
    first, *_, last = scan(text[start : start + 50] for start in range(0, len(text), 50))
    assert "limit for one op" in first.reason
    assert last == PlainLines(f"{OP}\n", 1, "publish")
