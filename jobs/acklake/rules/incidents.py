"""Findings that last become incidents.

An incident ends at the first capture that sees its stream well enough and has no finding for it, not even one of
`info`. That resolves it, unless it is a loss: a loss stays open, except when the messages have come back.
"""

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from acklake.model.findings import STANDING_RULES
from acklake.rules.finding import RANK, SUBJECT, Sight
from acklake.rules.replicas import STREAM
from acklake.rules.timeline import Timeline

PLACE = ("series", *STREAM, "created")
INCIDENT_SUBJECT = (*SUBJECT, "created")
DETAILS = ("severity", "certainty", "servers", "trusted", "from_seq", "to_seq", "messages", "summary")


def sightings(streams: DataFrame, clusters: DataFrame) -> DataFrame:
    """How well each capture saw each stream, and the cluster as a whole (with a null stream)."""
    capture = ("series", "round", "last_round", "capture_id", "cluster", "captured_at")
    of_streams = streams.selectExpr(
        *capture,
        *STREAM,
        "created",
        "IF(gone AND was_gone, 0, sight) AS sight",
        "scrubbed OR (gone AND NOT was_gone) AS scrubbed",
        "listed",
        "back_at_peak AND NOT rewritten AS restored",
    )
    replaced = streams.where("reborn").selectExpr(
        *capture,
        *STREAM,
        "prev_created AS created",
        f"{Sight.IDENTICAL} AS sight",
        "true AS scrubbed",
        "false AS listed",
    )
    of_clusters = clusters.selectExpr(*capture, f"IF(size(answered) < cluster_size, 0, {Sight.IDENTICAL}) AS sight")
    return of_streams.unionByName(replaced, allowMissingColumns=True).unionByName(of_clusters, allowMissingColumns=True)


def placed(findings: DataFrame, sighted: DataFrame) -> DataFrame:
    """Add the stream's `created`. A vanished stream is the incarnation that is no longer listed."""
    places = sighted.selectExpr("series", "round", *STREAM, "created", "listed <=> false AS vanished")
    keyed = findings.selectExpr("*", "rule = 'stream_vanished' AS vanished")
    return _join(keyed, places, ("series", "round", *STREAM, "vanished"), "left").drop("vanished")


def soundness_timeline(sighted: DataFrame, findings: DataFrame, memory: DataFrame | None) -> DataFrame:
    """Adds when the stream was last seen whole, and last compared, with nothing to report."""
    troubled = findings.where(f"rule NOT IN {STANDING_RULES} AND rule != 'unobserved'").groupBy(*PLACE, "round").count()
    rows = _join(sighted, troubled, (*PLACE, "round"), "left")
    sound = "count IS NULL AND listed IS NOT false"
    return (
        Timeline.of(rows, (*STREAM, "created"), memory)
        .latest(
            whole_at=f"IF({sound} AND sight >= {Sight.WHOLE}, captured_at, NULL)",
            compared_at=f"IF({sound} AND sight >= {Sight.COMPARED}, captured_at, NULL)",
        )
        .finish()
    )


def track(findings: DataFrame, soundness: DataFrame, memory: DataFrame | None) -> DataFrame:
    """One row per finding above info, and per incident from earlier runs, with its `opening` and `ending`."""
    subjects = findings.where("severity != 'info'").select(*INCIDENT_SUBJECT)
    if memory is not None:
        subjects = subjects.union(memory.select(*INCIDENT_SUBJECT))
    grid = _join(subjects.distinct(), soundness, PLACE, "inner")
    name = f"to_json(struct(cluster, {', '.join(INCIDENT_SUBJECT[1:])}, capture_id))"
    rows = _join(grid, findings, (*INCIDENT_SUBJECT, "round"), "left").selectExpr(
        *INCIDENT_SUBJECT,
        *("round", "cluster", "capture_id", "captured_at", "mended_by", "is_recurrence"),
        "IF(severity IS NULL, sight, 0) AS clean_sight",
        f"severity IS NULL AND scrubbed AND sight >= {Sight.COMPARED} AS clean_scrub",
        "IF(rule = 'stream_vanished', listed, rule = 'sequence_regression' AND restored) AS restored",
        f"""IF(severity != 'info', struct(
            round, substr(sha2({name}, 256), 1, 12) AS incident_id, captured_at AS opened_at, capture_id AS opened_by,
            CASE WHEN rule IN {STANDING_RULES} THEN NULL
                WHEN mended_by > {Sight.WHOLE} THEN compared_at ELSE whole_at END AS last_good_at
        ), NULL) AS opening""",
        f"struct(is_loss, {RANK} AS rank, round, capture_id AS shown_by, {', '.join(DETAILS)}) AS worst",
    )
    if memory is not None:
        carried = memory.selectExpr("* EXCEPT (last_round)", "true AS is_recurrence")
        rows = rows.unionByName(carried, allowMissingColumns=True)
    return _into_incidents(rows)


def _into_incidents(rows: DataFrame) -> DataFrame:
    """Each finding stands until its ending. Findings that overlap in that way are one incident."""
    subject = f"PARTITION BY {', '.join(INCIDENT_SUBJECT)}"
    later = f"OVER ({subject} ORDER BY round DESC ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)"
    earlier = f"OVER ({subject} ORDER BY round ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)"
    continues = "round < open_until AND NOT is_recurrence"
    capture = "struct(round, capture_id, captured_at, restored)"
    endings = " ".join(
        f"WHEN {sight} THEN min(IF(clean_sight >= {sight}, {capture}, NULL)) {later}"
        for sight in (Sight.WHOLE, Sight.COMPARED, Sight.IDENTICAL)
    )
    scrubbed = f"min(IF(clean_scrub, {capture}, NULL)) {later}"
    return (
        rows.selectExpr("*", f"CASE mended_by {endings} ELSE {scrubbed} END AS ending")
        .where("opening IS NOT NULL")
        .selectExpr("*", f"max(coalesce(ending.round, 1e18)) {earlier} AS open_until")
        .selectExpr(
            "* EXCEPT (opening)",
            f"max(IF({continues}, NULL, opening)) OVER ({subject} ORDER BY round) AS opening",
        )
    )


def incidents(tracked: DataFrame) -> DataFrame:
    """One row per incident. Those with no `ending` are the next run's memory."""
    return tracked.groupBy(*INCIDENT_SUBJECT, "cluster", "opening").agg(
        F.expr("max(round) AS round"),
        F.expr("max_by(captured_at, round) AS captured_at"),
        F.expr("max(IF(ending IS NULL, mended_by, NULL)) AS mended_by"),
        F.expr("max_by(worst, struct(worst.is_loss, worst.rank, worst.round)) AS worst"),
        F.expr("IF(every(ending IS NOT NULL), max(ending), NULL) AS ending"),
    )


def incident_rows(all_incidents: DataFrame) -> DataFrame:
    return all_incidents.selectExpr(
        *INCIDENT_SUBJECT,
        "cluster",
        *(f"opening.{name}" for name in ("incident_id", "opened_at", "opened_by", "last_good_at")),
        *(f"worst.{name}" for name in (*DETAILS, "is_loss", "shown_by")),
        "captured_at AS last_seen_at",
        "IF(NOT worst.is_loss OR ending.restored, ending.captured_at, NULL) AS resolved_at",
        "ending.capture_id AS ended_by",
    )


def finding_rows(findings: DataFrame, tracked: DataFrame, rounds: DataFrame) -> DataFrame:
    ids = tracked.selectExpr(*INCIDENT_SUBJECT, "round", "opening.incident_id")
    captures = rounds.selectExpr("series", "round", "capture_id", "cluster", "captured_at AS observed_at")
    return _join(findings, ids, (*INCIDENT_SUBJECT, "round"), "left").join(captures, ["series", "round"], "inner")


def _join(left: DataFrame, right: DataFrame, keys: tuple[str, ...], how: str) -> DataFrame:
    """A join on which null equals null, as the stream of a cluster's own findings does."""
    key = f"struct({', '.join(keys)}) AS join_key"
    return left.selectExpr("*", key).join(right.selectExpr("*", key).drop(*keys), "join_key", how).drop("join_key")
