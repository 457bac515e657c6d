"""Which account each row and each state belongs to.

An account is its id. Its name can change, and two accounts can share one. But pastes, store folders and probes know
only a name, which then stands for the first account that bears it, or that has it as its id.
"""

from collections.abc import Sequence
from typing import Any

from acklake.rules.state.streams import StreamFacts
from acklake.rules.step import StreamState


def by_account(
    stream: str, states: Sequence[StreamState], rows: Sequence[Any]
) -> list[tuple[StreamState, StreamFacts]]:
    """For each account that has a stream of this name, or had one: its state and its rows."""
    pairs = {
        state.account_id or state.account: (state, StreamFacts(state.account, state.account_id, stream))
        for state in states
    }
    by_name = []
    for row in rows:
        if not (account_id := getattr(row, "account_id", None)):
            by_name.append(row)
            continue
        if account_id not in pairs:
            is_met_by_name = row.account in pairs and pairs[row.account][1].account_id is None
            state = pairs.pop(row.account)[0] if is_met_by_name else StreamState(row.account)
            pairs[account_id] = state, StreamFacts(row.account, account_id, stream)
        facts = pairs[account_id][1]
        facts.account, facts.account_id = row.account, account_id
        facts.add(row)
    keys = {pairs[key][1].account: key for key in sorted(pairs, reverse=True)} if by_name else {}
    for row in by_name:
        key = row.account if row.account in pairs else keys.get(row.account, row.account)
        pairs.setdefault(key, (StreamState(row.account), StreamFacts(row.account, None, stream)))[1].add(row)
    return list(pairs.values())
