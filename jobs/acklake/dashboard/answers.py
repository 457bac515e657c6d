"""What the views of pages share. Streamlit runs a page anew for every click, and most of its queries stay the same."""

from dataclasses import dataclass, field

import streamlit as st

from acklake.lake.head import Head
from acklake.lake.reader import Row
from acklake.lake.storage.base import Storage
from acklake.settings import Settings
from acklake.status.scope import Scope
from acklake.status.verdict import Verdict

# The clock alone can make a cluster stale or end a silence, and a page shows that at most this late.
KEPT_FOR_S = 60
DECISIONS = ("silences", "resolutions", "acceptances")


@dataclass
class Answers:
    """They expire together, so that a page agrees with itself."""

    rows: dict[str, list[Row]] = field(default_factory=dict)  # by query
    verdict: Verdict | None = None
    record: Scope | None = None


def shared_answers(settings: Settings, storage: Storage, head: Head) -> Answers:
    """A run, or anyone's decision, ends them at once."""
    decisions = [storage.entries(f"state/{kind}") for kind in DECISIONS]
    return _answers_for(repr((settings, head, decisions)))


@st.cache_resource(ttl=KEPT_FOR_S, max_entries=1, show_spinner=False)
def _answers_for(lake: str) -> Answers:
    return Answers()
