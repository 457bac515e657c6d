"""Widgets whose value is in the page's address and nowhere else, so that reload, Back and a shared link all keep it.

A widget's key has its value. When the address changes, Streamlit therefore makes a new one, and forgets the old choice.
"""

from collections.abc import Callable, Mapping, Sequence
from datetime import date
from typing import Any

import streamlit as st

from acklake.errors import AcklakeError

Parameters = Mapping[str, str | Sequence[str]]


def current() -> dict[str, list[str]]:
    return {name: st.query_params.get_all(name) for name in st.query_params}


def bound(label: str, value: Any, parameters: Callable[[Any], Parameters | None]) -> dict[str, Any]:
    """A widget's arguments. `parameters` gives those of a new value; an empty one leaves the address."""
    key = f"{label}: {value!r}"

    def keep() -> None:
        if (changed := parameters(st.session_state[key])) is not None:
            # All at once, which is one step for Back.
            st.query_params.from_dict({name: each for name, each in {**current(), **changed}.items() if each})

    return {"label": label, "key": key, "on_change": keep}


def several(label: str, name: str, captions: Mapping[str, str]) -> list[str]:
    """A value that the lake does not have stays chosen, since dropping it would widen the figures."""
    chosen = list(dict.fromkeys(st.query_params.get_all(name)))
    captions = {each: each for each in chosen} | dict(captions)
    arguments = bound(label, chosen, lambda new: {name: new})
    st.multiselect(
        options=list(captions), default=chosen, format_func=captions.__getitem__, placeholder="All", **arguments
    )
    return chosen


def one(label: str, names: Sequence[str], captions: Mapping[Any, str], chosen: tuple[str, ...] | None) -> None:
    """Each option is a tuple, with the values of the parameters `names`."""
    options = list(captions)
    arguments = bound(label, chosen, lambda new: new and dict(zip(names, new, strict=True)))
    st.selectbox(
        options=options, index=options.index(chosen) if chosen else None, format_func=captions.__getitem__, **arguments
    )


def days(first: date, last: date) -> tuple[date, date]:
    """`from` and `to`, with these as their defaults."""
    try:
        last = date.fromisoformat(st.query_params.get("to") or str(last))
        first = date.fromisoformat(st.query_params.get("from") or str(min(first, last)))
        if not 1970 < first.year <= last.year < 3000 or first > last:
            raise ValueError
    except ValueError:
        raise AcklakeError("The address needs dates such as from=2030-01-01&to=2030-01-31, in that order.") from None

    def parameters(new: tuple[date, ...]) -> Parameters | None:
        """After the first of two clicks there is one date."""
        return None if len(new) == 1 else dict(zip(("from", "to"), map(str, new or ("", "")), strict=True))

    st.date_input(value=(first, last), format="YYYY-MM-DD", **bound("Dates (UTC)", (first, last), parameters))
    return first, last
