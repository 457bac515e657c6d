import pytest
from hypothesis import given
from hypothesis import strategies as st

from acklake.errors import FormatError
from acklake.text import edn
from acklake.text.edn import Keyword, Literal, Map, Tagged

names = st.from_regex(r"[a-z][a-z0-9?*$.-]{0,6}(/[a-z]{1,3})?", fullmatch=True)
scalars = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(),
    st.text(),
    names.map(Keyword),
    names.filter(lambda name: name not in ("nil", "true", "false")).map(Literal),
    st.sampled_from(["1/16388", "-4.3E-4", "##NaN", "2.5M", r"\newline", r"\]", r'#"a\"["']).map(Literal),
)
values = st.recursive(
    scalars,
    lambda inner: st.one_of(
        st.lists(inner, max_size=4).map(tuple),
        st.frozensets(inner, max_size=4),
        st.dictionaries(inner, inner, max_size=4).map(Map),
        st.builds(Tagged, names, inner),
    ),
    max_leaves=15,
)


@given(values)
def test_what_is_printed_reads_back_the_same(value):
    text = edn.dumps(value)
    assert edn.read(text) == (value, len(text))
    assert edn.dumps(edn.loads(text)) == text


@given(st.text('{}[]()#_:"\\ ,;1a\n', max_size=30))
def test_any_text_is_a_value_or_a_format_error(text):
    try:
        value = edn.loads(text)
    except FormatError:
        return
    assert edn.loads(edn.dumps(value)) == value


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("(1, +2 3N) ; comment", (1, 2, 3)),
        ('#object[a.B$c 0x1f "x"]', Tagged("object", (Literal("a.B$c"), Literal("0x1f"), "x"))),
        ("#jepsen.history.Op{:f nil}", Tagged("jepsen.history.Op", {Keyword("f"): None})),
        ("#:ns{:k 1, :other/k 2}", {Keyword("ns/k"): 1, Keyword("other/k"): 2}),
        ("[1 #_ #_ 2 [3] 4]", (1, 4)),
        ("[:25% #'a/b]", (Keyword("25%"), Literal("#'a/b"))),
        ("{[1] #{{}}}", {(1,): frozenset([Map()])}),
        (r'"#object[ \"}\n\u00e9\ud83d\ude00"', '#object[ "}\né😀'),
    ],
)
def test_what_clojure_prints(text, value):
    assert edn.loads(text) == value


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("{:a [1 2", "cut off"),
        ('{:a "b', "cut off"),
        ("{:a 1]", "do not match"),
        ("{:a}", "without a value"),
        ("[\0]", "character"),
        pytest.param("[" * 1_000_000, "nested more than 100", id="runaway brackets"),
        pytest.param("#tag " * 1_000_000, "nested more than 100", id="runaway tags"),
    ],
)
def test_refusals_say_why(text, reason):
    with pytest.raises(FormatError, match=reason):
        edn.loads(text)


def test_nesting_up_to_the_limit_is_read():
    text = "[" * edn.MAX_DEPTH + "]" * edn.MAX_DEPTH
    assert edn.dumps(edn.loads(text)) == text
