"""A run's verdict as findings. They carry its `run_id` and no cluster, which keeps them out of production figures."""

from collections.abc import Iterator

from acklake.lake.reader import Row


def run_findings(run: Row, verdict: Row, nodes: list[Row], *, is_unreadable: bool) -> Iterator[Row]:
    """At most one for each rule."""
    plain = {"observed_at": run["started_at"], "trusted": [], "is_loss": True, "is_lower_bound": False}
    for found in (_acked_loss(run, verdict, is_unreadable), _divergence(run, verdict, nodes), _unobserved(run, nodes)):
        if found:
            yield plain | found | {"summary": f"{run['test_name']}: {found['summary']}"}


def _acked_loss(run: Row, verdict: Row, is_unreadable: bool) -> Row | None:
    """Acks that no node returned. Proven only if every node finished reading, since another may hold them.

    A stream that nobody can read after the faults were healed is critical too, though it may only be out of reach.
    """
    lost, complete = verdict["lost_count"], verdict["complete_nodes"]
    if not lost:
        return None
    more = ""
    if not complete:
        more = "; the stream is gone or out of reach" if is_unreadable else "; no node finished reading"
    elif "power_cut" in run["fault_kinds"] and run["cuts_known"]:
        inside = verdict["lost_in_sync_window_count"]
        more = f"; {inside:,} within the sync interval before a power cut, {lost - inside:,} not"
    return {
        "rule": "acked_loss",
        "severity": "critical" if complete or is_unreadable else "warning",
        "certainty": "proven" if len(complete) == len(run["nodes"]) and not run["reject_count"] else "suspected",
        "servers": complete,
        "messages": lost,
        "summary": f"{lost:,} of {verdict['acknowledged_count']:,} acknowledged messages were read from no node{more}.",
    }


def _divergence(run: Row, verdict: Row, nodes: list[Row]) -> Row | None:
    """Acks that some node returned, and that a node which finished reading did not."""
    if not (count := verdict["diverged_count"]):
        return None
    lacking = sorted(node["node"] for node in nodes if node.get("diverged_count"))
    is_bound = len(verdict["complete_nodes"]) < len(nodes)
    who = f"{', '.join(lacking)} {'lacks' if len(lacking) == 1 else 'each lack'} some"
    return {
        "rule": "replica_divergence",
        "severity": "critical",
        "certainty": "suspected" if run["reject_count"] else "proven",
        "servers": lacking,
        "trusted": [name for name in verdict["complete_nodes"] if name not in lacking],
        "messages": count,
        "is_lower_bound": is_bound,
        "summary": f"{'at least ' * is_bound}{count:,} acknowledged messages are on some nodes only; {who}.",
    }


def _unobserved(run: Row, nodes: list[Row]) -> Row | None:
    """What the run does not show."""
    fates = {"never_read": "never answered a read", "unfinished": "did not finish reading"}
    names = {status: sorted(node["node"] for node in nodes if node["read_status"] == status) for status in fates}
    gaps = [f"{', '.join(names[status])} {fate}" for status, fate in fates.items() if names[status]]
    gaps += [f"{run['reject_count']} of its ops could not be read"] if run["reject_count"] else []
    if not gaps:
        return None
    return {
        "rule": "unobserved",
        "severity": "warning",
        "certainty": "proven",
        "servers": sorted(name for each in names.values() for name in each),
        "is_loss": False,
        "summary": f"{'; '.join(gaps)}.",
    }
