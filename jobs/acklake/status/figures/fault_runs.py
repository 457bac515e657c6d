"""A fault test's result in words."""

from acklake.lake.reader import Row
from acklake.text.words import counted


def why_invalid(run: Row) -> str:
    """Of a row of `fault_runs` with its verdict. Empty for one that is valid or not judged."""
    if run["valid"] is not False:
        return ""
    unread = sorted(set(run["nodes"] or ()) - set(run["complete_nodes"] or ()))
    counts = (
        (run["lost_count"], "acknowledged message", "read from no node"),
        (run["diverged_count"], "acknowledged message", "on some nodes and not on others"),
        (run["unexpected_count"], "message", "read that nobody published"),
        (run["reject_count"], "line", "unreadable in its history"),
    )
    reasons = [f"{counted(n, noun)} {'was' if n == 1 else 'were'} {fate}" for n, noun, fate in counts if n]
    reasons += [f"{', '.join(unread)} did not finish reading"] if unread else []
    return "; ".join(reasons or ["a node lacks acknowledged messages"]) + "."
