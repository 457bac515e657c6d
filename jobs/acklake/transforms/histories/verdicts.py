"""Jepsen's counts, and what its checker does not tell: which nodes finished reading, and which differ."""

from collections.abc import Iterator

from acklake.lake.reader import Row
from acklake.lake.schemas import schemas
from acklake.transforms.histories.tally import Tally

# Jepsen's own, which `results.edn` can be held against.
COUNTS = [name for name in schemas()["run_verdicts"].names if name.endswith("_count") and "sync" not in name]
COUNTS.remove("diverged_count")


def node_verdicts(run: Row, tally: Tally) -> list[Row]:
    rows = []
    for place, name in enumerate(run["nodes"]):
        row = {"node": name, "read_status": _read_status(tally, place)} | _counts(tally, place)
        if row["read_status"] == "complete":
            row |= _by_sync_window(run, tally, place) | {
                "diverged_count": row["lost_count"] - tally.counts[-1]["lost_count"]
            }
        rows.append(row)
    return rows


def run_verdict(run: Row, tally: Tally, nodes: list[Row]) -> Row:
    """Valid as Jepsen defines it, provided that every op was read."""
    # A node that did not finish proves nothing by what it lacks, but what it returned does exist.
    complete = [place for place, node in enumerate(nodes) if node["read_status"] == "complete"]
    diverged = (each.acks for each in tally.groups if each.held[-1] and not all(each.held[place] for place in complete))
    counts = _counts(tally, -1)
    is_missing = counts["lost_count"] or any(node["lost_count"] for node in nodes)
    valid = not (is_missing or counts["unexpected_count"] or run["reject_count"])
    verdict: Row = counts | _by_sync_window(run, tally, -1) | {"valid": valid, "diverged_count": sum(diverged)}
    verdict["complete_nodes"] = sorted(nodes[place]["node"] for place in complete)
    if run["results_valid"] not in (None, "unreadable"):
        ours, theirs = str(valid).lower(), run["results_valid"]
        is_other = theirs in ("true", "false") and theirs != ours
        of_validity = [f"valid is {ours} but {theirs} in results.edn"] if is_other else []
        verdict["disagreements"] = of_validity + sorted(_other_counts(run, [counts | {"node": ""}, *nodes]))
    return verdict


def _counts(tally: Tally, place: int) -> Row:
    return {name: tally.counts[place][name] for name in COUNTS}


def _read_status(tally: Tally, place: int) -> str:
    """Complete when it reached every writer's last ack, or when the stream had no more to give: to all its readers, or
    to one that got as much as they all did together."""
    readers, counts = tally.readers_of(place), tally.counts[place]
    if not any(reader.has_answered for reader in readers):
        return "never_read"
    one_got_all = any(each.ran_dry and each.has_answered and each.fetched >= counts["read_count"] for each in readers)
    is_complete = not counts["lost_postfix_count"] or all(each.ran_dry for each in readers) or one_got_all
    return "complete" if is_complete else "unfinished"


def _by_sync_window(run: Row, tally: Tally, place: int) -> Row:
    if not run["cuts_known"]:
        return {}
    inside = sum(each.acks for each in tally.groups if each.is_exposed and not each.held[place])
    return {
        "lost_in_sync_window_count": inside,
        "lost_outside_sync_window_count": tally.counts[place]["lost_count"] - inside,
    }


def _other_counts(run: Row, rows: list[Row]) -> Iterator[str]:
    for row in rows:
        theirs = run["results"].get(row["node"], {})
        for name in COUNTS:
            if theirs.get(name, row[name]) != row[name]:
                yield f"{row['node']} {name} is {row[name]} but {theirs[name]} in results.edn".lstrip()
