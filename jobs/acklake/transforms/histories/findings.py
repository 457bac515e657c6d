"""A run's verdict as findings. They carry its `run_id` and no cluster, which keeps them out of production figures."""

from pyspark.sql import DataFrame

_NOBODY = "array()"
_ALL_FINISHED = "size(complete_nodes) = size(nodes) AND reject_count = 0"
_SOME_UNFINISHED = "size(complete_nodes) < size(nodes)"
_UNREADABLE = "asked AND size(never_read_nodes) = size(nodes)"


def run_findings(verdicts: DataFrame) -> DataFrame:
    """At most one finding per run and rule."""
    findings = ", ".join((_acked_loss(), _replica_divergence(), _unobserved()))
    found = verdicts.selectExpr(
        "capture_id", "run_id", "started_at AS observed_at", "test_name", f"inline(array({findings}))"
    )
    return found.where("applies").selectExpr("*", "concat(test_name, ': ', text) AS summary")


def _acked_loss() -> str:
    """Acks that no node returned. Proven only if every node finished reading, since another may hold them.

    A stream that nobody can read after the faults were healed is critical too, though it may only be out of reach.
    """
    fsync = """IF(array_contains(fault_kinds, 'power_cut'), concat(
        '; ', format_number(lost_in_sync_window_count, 0), ' within the sync interval before a power cut, ',
        format_number(lost_outside_sync_window_count, 0), ' not'), NULL)"""
    return _finding(
        "acked_loss",
        applies="lost_count > 0",
        severity=f"IF(size(complete_nodes) > 0 OR {_UNREADABLE}, 'critical', 'warning')",
        certainty=f"IF({_ALL_FINISHED}, 'proven', 'suspected')",
        servers="complete_nodes",
        messages="lost_count",
        text=f"""concat(
            format_number(lost_count, 0), ' of ', format_number(acknowledged_count, 0),
            ' acknowledged messages were read from no node',
            coalesce(CASE WHEN {_UNREADABLE} THEN '; the stream is gone or out of reach'
                          WHEN size(complete_nodes) = 0 THEN '; no node finished reading'
                          ELSE {fsync} END, ''), '.')""",
    )


def _replica_divergence() -> str:
    """Acks that some node returned, and that a node which finished reading did not."""
    return _finding(
        "replica_divergence",
        applies="diverged_count > 0",
        severity="'critical'",
        certainty="IF(reject_count = 0, 'proven', 'suspected')",
        servers="diverged_nodes",
        trusted="array_except(complete_nodes, diverged_nodes)",
        messages="diverged_count",
        is_lower_bound=_SOME_UNFINISHED,
        text=f"""concat(IF({_SOME_UNFINISHED}, 'at least ', ''),
                       format_number(diverged_count, 0), ' acknowledged messages are on some nodes only; ',
                       array_join(diverged_nodes, ', '),
                       IF(size(diverged_nodes) = 1, ' lacks', ' each lack'), ' some.')""",
    )


def _unobserved() -> str:
    """What the run does not show."""
    return _finding(
        "unobserved",
        applies=f"NOT ({_ALL_FINISHED})",
        severity="'warning'",
        certainty="'proven'",
        servers="sort_array(concat(never_read_nodes, unfinished_nodes))",
        is_loss="false",
        text="""concat(concat_ws('; ',
            nullif(array_join(never_read_nodes, ', '), '') || ' never answered a read',
            nullif(array_join(unfinished_nodes, ', '), '') || ' did not finish reading',
            nullif(reject_count, 0) || ' of its ops could not be read'), '.')""",
    )


def _finding(rule: str, **fields: str) -> str:
    """A struct of SQL expressions, in one order for every rule."""
    order = ("applies", "severity", "certainty", "servers", "trusted", "messages", "is_lower_bound", "is_loss", "text")
    values = {"trusted": _NOBODY, "messages": "CAST(NULL AS bigint)", "is_loss": "true"}
    values |= {"is_lower_bound": "false"} | fields
    return f"struct('{rule}' AS rule, {', '.join(f'{values[name]} AS {name}' for name in order)})"
