"""Fault tests and drills: the matrix of versions, faults and sync modes, and one run node by node."""

import re
from collections import Counter
from itertools import cycle

import streamlit as st

from acklake.dashboard import pictures
from acklake.dashboard.page import Page, block, choose, draw, name_tab
from acklake.lake.reader import Row
from acklake.model.catalogue import STANDING_RULES
from acklake.status import queries
from acklake.status.figures.fault_runs import why_invalid
from acklake.status.scope import Query
from acklake.text.words import moment, number

BARS = 120
MATRIX = Query("SELECT * FROM fault_matrix ORDER BY faults, sync_interval, nats_version", {})
TIMELINE = f"""
    WITH acks AS (
        SELECT writer, counter, invoked_ns / 1e9 AS at_s,
            greatest(max(invoked_ns) OVER () / 1e9 / {BARS}, 1e-3) AS step_s
        FROM publish_acks WHERE run_id = $run AND outcome = 'acked' AND invoked_ns IS NOT NULL
    ),
    wanted AS (SELECT * FROM acks, (SELECT node, read_status FROM node_verdicts WHERE run_id = $run)),
    held AS (SELECT server, writer, from_counter, to_counter FROM replica_contents WHERE run_id = $run)
    SELECT node, floor(at_s / step_s) * step_s AS from_s, (floor(at_s / step_s) + 1) * step_s AS to_s,
        CASE WHEN counter <= to_counter THEN 'kept' WHEN read_status = 'complete' THEN 'lost' ELSE 'not read' END
            AS outcome,
        count(*) AS acks
    FROM wanted
    ASOF LEFT JOIN held ON server = node AND held.writer = wanted.writer AND counter >= from_counter
    GROUP BY ALL ORDER BY ALL
"""
FAULTS = """
    SELECT replace(kind, '_', ' ') AS kind, nodes, started_ns / 1e9 AS from_s, ended_ns / 1e9 AS to_s
    FROM faults WHERE run_id = $run AND started_ns IS NOT NULL ORDER BY started_ns
"""
NODES = "SELECT * FROM node_verdicts WHERE run_id = $run ORDER BY node"
WINDOWS = "SELECT * FROM loss_windows WHERE run_id = $run ORDER BY from_ns, node LIMIT 200"
OVER_TIME = Query(
    """
    SELECT started_at, test_name, nats_version, acknowledged_count, lost_count, diverged_count
    FROM fault_runs JOIN run_verdicts USING (run_id)
    WHERE started_at IS NOT NULL AND acknowledged_count > 0 AND len(complete_nodes) > 0
    ORDER BY started_at DESC LIMIT 1000
    """,
    {},
)
DRILL = "SELECT * FROM drill_results WHERE run_id = $run"
SHOWN_BY_SNAPSHOTS = f"""
    SELECT * FROM incidents
    WHERE cluster = $cluster AND rule NOT IN {STANDING_RULES} AND (rule <> 'unobserved' OR resolved_at IS NULL)
    ORDER BY resolved_at IS NOT NULL, opened_at, rule
"""


def show(page: Page) -> None:
    runs = page.ask(queries.FAULT_RUNS)
    if not runs:
        advice = "Run `acklake drill`, or give `acklake import` a Jepsen store. Then `acklake run`."
        block("note", f"There is no fault test yet. {advice}", "info")
        return
    versions = sorted({row["nats_version"] for row in runs if row["valid"] is not None}, key=_in_release_order)
    runs.sort(key=lambda row: (not (row["lost_count"] or row["diverged_count"]), row["valid"] is not False))
    # An address that names a run opens on it. The newest with damage is shown otherwise.
    above, below = st.container(), st.container()
    of_run, of_matrix = (above, below) if "run" in st.query_params else (below, above)
    caption = "Each cell leads to its worst run. Fault tests and drills count in no figure of the other pages."
    with of_matrix, page.panel("By version, fault and sync mode", MATRIX, caption) as cells:
        order = {row["run_id"]: place for place, row in enumerate(runs)}
        block("matrix", [cell | {"worst": min(cell["run_ids"], key=order.__getitem__)} for cell in cells], versions)
    with of_run:
        captions = [f"{row['test_name']} ({moment(row['started_at'])}, {row['run_id'][-6:]})" for row in runs]
        if run := choose("Run", runs, {"run": "run_id"}, captions):
            alike = {name for cell in cells if run["run_id"] in cell["run_ids"] for name in cell["run_ids"]}
            _show_run(page, run, [row for row in runs if row["run_id"] in alike and row is not run])
    if len(page.ask(OVER_TIME)) > 1:
        with page.panel("Run by run", OVER_TIME, "The share of its acks that are missing from some node, UTC") as rows:
            draw(pictures.runs_over_time(rows, versions))
    if page.ask(queries.EXPOSURE_PROOF):
        caption = "What the last snapshot before each power cut said was at risk, and what was lost of its messages."
        with page.panel("The exposure figure, put to the test", queries.EXPOSURE_PROOF, caption) as rows:
            block("proof_table", rows)


def _show_run(page: Page, run: Row, alike: list[Row]) -> None:
    if "run" in st.query_params:
        name_tab(f"Fault test {run['test_name']}")
    if run["valid"] is None:
        block("note", "This run's workload is not one that acklake judges. Its ops are in history_ops.", "unknown")
        return
    clean = "ok" if run["valid"] else "info"
    tiles = [
        (number(run["acknowledged_count"]), "publishes acknowledged", "info"),
        (number(run["lost_count"]), "read from no node", "critical" if run["lost_count"] else clean),
        (number(run["lost_in_sync_window_count"]), "of those not yet due to be synced", "info"),
        (number(run["diverged_count"]), "on some nodes and not others", "critical" if run["diverged_count"] else clean),
    ]
    if not run["valid"]:
        block("note", f"This run is invalid: {why_invalid(run)}", "critical")
    block("tiles", tiles)
    if alike:
        block("run_links", alike)
    for disagreement in run["disagreements"] or []:
        block("note", f"It disagrees with its results.edn: {disagreement}", "warning")
    values = {"run": run["run_id"]}
    drills = page.ask(Query(DRILL, values))
    for note in (note for drill in drills for note in drill["notes"]):
        block("note", note, "warning")
    caption = "Acks by when they were published, and whether the node had them in the end. Its faults are shaded."
    with page.panel("Kept and lost, node by node", Query(TIMELINE, values), caption) as acks:
        if acks:
            _timelines(acks, page.reader.rows(FAULTS, values), page.reader.rows(NODES, values))
        else:
            block("soft", "The history has no acknowledged publish with a time.")
    with page.panel("When acks were lost, and the likeliest cause", Query(WINDOWS, values)) as rows:
        block("window_table", rows)
    for drill in drills:
        caption = "The incidents that the rules raised without the history. They page nobody."
        query = Query(SHOWN_BY_SNAPSHOTS, {"cluster": drill["cluster"]})
        with page.panel("What snapshots alone showed", query, caption) as rows:
            block("drill_incidents", rows, drill)


def _timelines(acks: list[Row], faults: list[Row], nodes: list[Row]) -> None:
    end_s = max([*(row["to_s"] for row in acks), *(row["to_s"] or row["from_s"] for row in faults)])
    heights: Counter[tuple[str, float]] = Counter()
    for row in acks:
        heights[row["node"], row["from_s"]] += row["acks"]
    colours = dict(zip(sorted({row["kind"] for row in faults}), cycle(pictures.FAULT_COLOURS), strict=False))
    for node in nodes:
        own_faults = [
            row | {"to_s": row["to_s"] or end_s, "colour": colours[row["kind"]]}
            for row in faults
            if not row["nodes"] or node["node"] in row["nodes"]
        ]
        own_acks = [row for row in acks if row["node"] == node["node"]]
        block("node_title", node, {row["kind"]: row["colour"] for row in own_faults})
        draw(pictures.node_timeline(own_acks, own_faults, end_s, max(heights.values()), with_key=node is nodes[0]))


def _in_release_order(version: str | None) -> tuple[list[int], str]:
    return [int(part) for part in re.findall(r"\d+", version or "")], version or ""
