import operator
import pickle
from typing import NamedTuple

import pyarrow as pa
import pytest

from acklake.facts.columns import from_arrow, from_json, to_arrow, to_json
from acklake.facts.numbers import UNKNOWN, greatest, known, least


class Inner(NamedTuple):
    name: str
    count: int = UNKNOWN


class Outer(NamedTuple):
    at: int
    parts: tuple[Inner, ...]
    last: Inner | None = None


@pytest.mark.parametrize("compare", [operator.lt, operator.le, operator.eq, operator.ne, operator.ge, operator.gt])
@pytest.mark.parametrize("other", [0.5, UNKNOWN, 3])
def test_nothing_is_true_of_an_unknown_number(compare, other):
    assert (compare(UNKNOWN, other), compare(other, UNKNOWN)) == (False, False)


@pytest.mark.parametrize("combine", [operator.add, operator.sub, operator.mul, operator.truediv])
def test_what_is_computed_from_it_is_unknown(combine):
    assert not known(combine(UNKNOWN, 2))
    assert not known(combine(2, UNKNOWN))


def test_extremes_pass_over_it_in_any_order():
    assert (least(UNKNOWN, 4, 2), least(4, 2, UNKNOWN), greatest(UNKNOWN, 4, 2)) == (2, 2, 4)
    assert not known(least(UNKNOWN))


def test_it_stays_unknown_on_its_way_to_an_executor_and_a_checkpoint():
    row = Outer(UNKNOWN, (Inner("a", 2**61), Inner("b")), Inner("c"))
    for back in (pickle.loads(pickle.dumps(row)), from_json(Outer, to_json(row))):
        assert (known(back.at), back.parts[0].count, known(back.parts[1].count)) == (False, 2**61, False)
        assert back.last.name == "c"


def test_a_state_from_before_a_field_was_added_gets_its_default():
    assert from_json(Outer, '[1,[["a"]]]') == Outer(1, (Inner("a"),))


def test_it_is_null_in_a_table():
    struct = pa.struct([("count", pa.int64()), ("name", pa.string()), ("newer", pa.bool_())])
    array = to_arrow([Inner("a", 0), Inner("b")], struct)
    assert array.to_pylist() == [{"count": 0, "name": "a", "newer": None}, {"count": None, "name": "b", "newer": None}]
    assert [known(row.count) for row in from_arrow(Inner, array)] == [True, False]
