"""`acked_loss` from publishers' ledgers.

Three kinds of evidence each name lost messages. A message is charged once, to the first ledger that shows it lost,
so overlapping exports of one file open one incident. A `claim` is a ledger's word on one stream.
"""

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from acklake.facts.retention import LEAVES_NO_HOLES
from acklake.model.readings import BY_TIME_ALONE, CLOCK_SLACK
from acklake.rules.state.identity import CREATED_SLACK

STREAM = ("account", "stream")
NO_SERVERS = "CAST(array() AS array<string>)"
CLAIM = ("ledger_id", "stated_account", "stream")
SEQUENCE = ("account", "stream", "stream_seq")
SLACK = f"INTERVAL {CLOCK_SLACK.seconds} SECOND"
SAME_BIRTH = f"INTERVAL {CREATED_SLACK} MICROSECOND"
# Publishers that keep no ledger may have written this many times faster than their average.
MARGIN = 10
# A time that ends in zeros may have been cut to minutes, seconds or milliseconds.
PRECISION_US = """CASE WHEN unix_micros(acked_at) % 60000000 = 0 THEN 60000000
    WHEN unix_micros(acked_at) % 1000000 = 0 THEN 1000000 WHEN unix_micros(acked_at) % 1000 = 0 THEN 1000 ELSE 2 END"""


def stream_sightings(replicas: DataFrame, servers: DataFrame, bearings: DataFrame) -> DataFrame:
    """One row per ledger, snapshot that bears on it, and stream. `is_whole`: every replica, under one leader."""
    hosts = servers.where("product = 'jetstream'").select(
        "capture_id", "server", "started_at", "clustered", "meta_leader"
    )
    streams = (
        replicas.join(hosts, ["capture_id", "server"], "inner")
        .groupBy("capture_id", *STREAM)
        .agg(
            F.expr("max(created) AS created"),
            F.expr("IF(min(account_id) = max(account_id), max(account_id), NULL) AS account_id"),
            F.expr("max(last_seq) AS head"),
            F.expr("max(started_at) AS restarted_at"),
            F.expr("""count(last_seq) >= greatest(max(num_replicas), max(size(peers)) + 1, count(*))
                AND (every(clustered <=> false) OR (
                    every(meta_leader IS NOT NULL AND leader IS NOT NULL) AND min(leader) = max(leader)
                    AND any(leader = server)
                )) AS is_whole"""),
            F.expr(f"every({LEAVES_NO_HOLES}) AS is_gapless"),
        )
    )
    return streams.join(F.broadcast(bearings), "capture_id", "inner").withColumnRenamed("capture_id", "snapshot_id")


def placed_claims(claims: DataFrame, sightings: DataFrame) -> DataFrame:
    """Add the `account`, where only one has a stream of that name, and its `lives`: from creation to last sighting."""
    seen = (
        sightings.groupBy("ledger_id", *STREAM, "account_id", "created")
        .agg(F.expr("max(seen_at) AS seen_at"))
        .groupBy("ledger_id", "stream")
        .agg(F.expr("collect_list(struct(account, account_id, created, seen_at)) AS seen"))
    )
    return (
        claims.join(seen, ["ledger_id", "stream"], "left")
        .selectExpr(
            "* EXCEPT (seen)",
            "filter(coalesce(seen, array()), each -> each.account = coalesce(stated_account, each.account)) AS lives",
            "array_distinct(lives.account) AS accounts",
            "coalesce(stated_account, IF(size(accounts) = 1, accounts[0], NULL)) AS account",
            "array_distinct(array_compact(lives.account_id)) AS ids",
            "IF(size(accounts) = 1 AND size(ids) = 1, ids[0], NULL) AS account_id",
            "array_compact(lives.created) AS births",
            # Two ledgers that name no account may then speak of two streams.
            "IF(size(accounts) > 1, ledger_id, scope) AS compared_within",
            # Hours of error could put an ack into the wrong incarnation.
            f"has_zone OR (array_max(births) > array_min(births) + {SAME_BIRTH}) IS NOT true AS is_placed",
        )
        .drop("accounts", "ids")
    )


def as_messages(acks: DataFrame, claims: DataFrame) -> DataFrame:
    """Add `message`, which the acks of one message share, and `before`: the ack before it under the same sequence."""
    in_order = f"""OVER (
        PARTITION BY compared_within, {", ".join(SEQUENCE)} ORDER BY acked_at, message_id, digest, place
        {{}})"""
    stated = acks.selectExpr(
        "capture_id AS ledger_id",
        "coalesce(account, '') AS account_key",
        *("stream", "stream_seq", "acked_at", "message_id", "digest"),
        f"{PRECISION_US} AS precision_us",
    )
    keyed = claims.selectExpr("*", "coalesce(stated_account, '') AS account_key")
    ack = "struct(acked_at, message_id, digest, precision_us, births, is_placed)"
    so_far = in_order.format("ROWS BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW")
    return (
        stated.join(F.broadcast(keyed), ["ledger_id", "account_key", "stream"], "inner")
        .where("(acked_at <= expired_until) IS NOT true")
        .selectExpr("*", f"lag({ack}) {in_order.format('')} AS before")
        .selectExpr(
            "*",
            # The server keeps one message per id, whatever a retry carries.
            "coalesce(message_id != before.message_id, digest != before.digest) AS differs",
            """coalesce(differs, unix_micros(acked_at) - unix_micros(before.acked_at)
                >= greatest(precision_us, before.precision_us), true) AS is_another""",
        )
        .selectExpr("*", f"last(IF(is_another, struct(acked_at, message_id, digest), NULL), true) {so_far} AS message")
        .selectExpr("*", f"lag(message) {in_order.format('')} AS message_before")
    )


def acknowledged_twice(messages: DataFrame) -> DataFrame:
    """A sequence was given to another message, and the stream was not created anew in between.

    Blind where the sequence went to a publisher that keeps no ledger.
    """
    made_anew = f"""exists(
        concat(births, before.births), created -> created > before.acked_at AND created <= acked_at + {SLACK}
    )"""
    outlived = "exists(lives, life -> life.created <= before.acked_at AND life.seen_at >= acked_at)"
    rows = _with_new_starts(messages).where(f"is_another AND before IS NOT NULL AND NOT {made_anew}")
    return _evidence(
        rows.selectExpr("*", f"looks_new AND ({outlived}) IS NOT true AS may_be_new"),
        message="message_before",
        proven="differs IS NOT NULL AND is_placed AND before.is_placed AND NOT may_be_new",
        shown_at="acked_at",
        gone_by="acked_at",
        reason="""CASE
            WHEN differs IS NULL THEN 'the same sequences were acknowledged again, with no id or digest to compare'
            WHEN may_be_new THEN 'the same sequences were acknowledged again, which is no loss if the stream was '
                || 'deleted and made anew on purpose'
            ELSE 'the same sequences were acknowledged again for other messages' END""",
    )


def _with_new_starts(messages: DataFrame) -> DataFrame:
    """Add `looks_new`: by the ledgers alone, the stream may have begun again since the ack `before`.

    A new stream counts from the start. Its only publisher sees that, and one of many may miss the first sequences.
    """
    keyed = messages.selectExpr("*", "struct(compared_within, account, stream) AS of_stream")
    span = "(max(stream_seq) - min(stream_seq) + 1)"
    shapes = keyed.groupBy("of_stream").agg(
        F.expr("min(stream_seq) AS lowest"),
        F.expr(f"{span} / count_if(before IS NULL) - 1 AS others_per_ack"),
        F.expr(f"{span} / (unix_micros(max(acked_at)) - unix_micros(min(acked_at)) + 1) AS rate"),
    )
    shaped = keyed.join(F.broadcast(shapes), "of_stream", "inner")
    is_early = f"stream_seq <= 1 + ceil({MARGIN} * others_per_ack) OR (stream_seq = lowest AND before IS NOT NULL)"
    starts = (
        shaped.where(f"is_another AND ({is_early})").groupBy("of_stream").agg(F.expr("collect_set(acked_at) AS starts"))
    )
    return shaped.join(F.broadcast(starts), "of_stream", "left").selectExpr(
        "*",
        f"""exists(starts, start -> start > before.acked_at AND start <= acked_at) IS true OR (
            others_per_ack > 1 / {MARGIN}
            AND stream_seq <= {MARGIN} * rate * (unix_micros(acked_at) - unix_micros(before.acked_at))
        ) AS looks_new""",
    )


def ended_below(messages: DataFrame, sightings: DataFrame) -> DataFrame:
    """After a host's restart, every replica ends below an ack from before it.

    Without a restart in between, it could be the snapshot that came first. Blind once new publishes have passed it.
    """
    endings = (
        sightings.where("is_whole")
        .groupBy("ledger_id", *STREAM, "created", "restarted_at")
        .agg(F.expr("min(struct(head, seen_at, snapshot_id)) AS lowest"))
        .selectExpr("* EXCEPT (lowest)", "lowest.*")
    )
    rows = messages.join(F.broadcast(endings), ["ledger_id", *STREAM], "inner").where(
        """stream_seq > head AND (created > acked_at) IS NOT true
        AND unix_micros(acked_at) + precision_us <= unix_micros(least(restarted_at, seen_at))
        AND restarted_at IS NOT NULL"""
    )
    return _evidence(
        rows,
        proven="has_zone AND created IS NOT NULL",
        snapshot="snapshot_id",
        reason="""concat(
            'after a restart every replica ended at ', format_number(head, 0),
            IF(has_zone, '', ', if the times in the ledger are UTC')
        )""",
    )


def not_found(messages: DataFrame, lookups: DataFrame, sightings: DataFrame) -> DataFrame:
    """Every replica that was asked has another message under the sequence, ends before it, or has a hole there.

    Blind to what retention has removed since, and a hole says nothing where retention makes holes.
    """
    spans = (
        lookups.groupBy(F.col("capture_id").alias("snapshot_id"), "ledger_id", *STREAM, "from_seq", "to_seq")
        .agg(F.collect_set("state").alias("states"), F.expr(f"any(detail <=> '{BY_TIME_ALONE}') AS by_time"))
        .where("forall(states, state -> state IN ('replaced', 'unreached', 'lacking'))")
        .join(sightings, ["snapshot_id", "ledger_id", *STREAM], "inner")
        .selectExpr("*", "array_contains(states, 'lacking') AS is_hole")
        .where("is_gapless OR NOT is_hole")
    )
    marks = "struct(message, message_id, digest)"
    of_sequence = f"OVER (PARTITION BY snapshot_id, ledger_id, {', '.join(SEQUENCE)})"
    rows = (
        messages.join(F.broadcast(spans), ["ledger_id", *STREAM], "inner")
        .where(f"stream_seq BETWEEN from_seq AND to_seq AND (created > acked_at + {SLACK}) IS NOT true")
        # Where the ledger has several messages under a sequence, the one that stands there can be any of them.
        .selectExpr("*", f"min({marks}) {of_sequence} = max({marks}) {of_sequence} AS is_alone")
        .where("(created > acked_at) IS NOT true AND (is_alone OR NOT array_contains(states, 'replaced'))")
    )
    return _evidence(
        rows,
        proven="NOT (is_hole OR by_time) AND is_placed AND created IS NOT NULL",
        snapshot="snapshot_id",
        reason="""CASE
            WHEN is_hole THEN 'the stream has a hole there that its retention does not explain, unless it was a delete'
            WHEN by_time THEN 'the messages under those sequences were written after a restart, and the acks before it'
            WHEN array_contains(states, 'replaced') THEN 'the stream now has other messages under those sequences'
            ELSE 'the stream now ends before them' END""",
    )


def _evidence(
    rows: DataFrame,
    *,
    proven: str,
    reason: str,
    message: str = "message",
    shown_at: str = "seen_at",
    gone_by: str = "IF(restarted_at > acked_at, restarted_at, seen_at)",
    snapshot: str = "NULL",
) -> DataFrame:
    return rows.selectExpr(
        "scope",
        *SEQUENCE,
        f"{message} AS lost",
        "struct(place, ledger_id, stated_account) AS claim",
        f"({proven}) <=> true AS proven",
        f"{shown_at} AS shown_at",
        f"{gone_by} AS gone_by",
        f"CAST({snapshot} AS string) AS shown_in",
        f"{reason} AS reason",
    )


def losses(evidence: DataFrame, claims: DataFrame) -> DataFrame:
    """One row per claim with lost messages. Where some are proven lost, its figures are of those alone."""
    lost = (
        evidence.groupBy("scope", *SEQUENCE, "lost")
        .agg(
            F.expr("min(claim) AS claim"),
            F.expr("max(proven) AS proven"),
            F.expr("min(struct(NOT proven, shown_at, reason)).reason AS reason"),
            F.expr("min(shown_at) AS shown_at"),
            F.expr("min(gone_by) AS gone_by"),
            F.expr("min(IF(shown_in IS NULL, NULL, struct(shown_at, shown_in))) AS snapshot"),
        )
        .selectExpr("*", "claim.ledger_id", "coalesce(claim.stated_account, '') AS account_key")
    )
    key = ["ledger_id", "account_key", "stream"]
    by_certainty = lost.groupBy(*key, "proven").agg(
        F.expr("count(*) AS messages"),
        F.expr("min(stream_seq) AS from_seq"),
        F.expr("max(stream_seq) AS to_seq"),
        F.expr("mode(reason, true) AS reason"),
        F.expr("min(lost.acked_at) AS last_good_at"),
        F.expr("min(shown_at) AS opened_at"),
        F.expr("greatest(min(gone_by), max(lost.acked_at)) AS window_to"),
        F.expr("min(snapshot) AS snapshot"),
    )
    worst = by_certainty.groupBy(*key).agg(
        F.expr("max_by(struct(*), proven) AS worst"), F.expr("sum(messages) AS all_messages")
    )
    keyed = claims.selectExpr("*", "coalesce(stated_account, '') AS account_key")
    return worst.selectExpr("worst.*", "all_messages - worst.messages AS doubted").join(keyed, key, "inner")


def reported(lost: DataFrame) -> DataFrame:
    """The columns of `findings` and of `incidents`. The id leaves out all that later evidence can change."""
    summary = """concat(
        stream, IF(proven, ' has lost at least ', ' may have lost at least '), format_number(messages, 0),
        IF(messages = 1, ' acknowledged message, at sequence ', ' acknowledged messages, from sequence '),
        format_number(from_seq, 0), IF(messages = 1, '', concat(' to ', format_number(to_seq, 0))),
        IF(doubted > 0, concat(', and perhaps ', format_number(doubted, 0), ' more'), ''), ': ', reason, '.'
    )"""
    return lost.selectExpr(
        *("cluster", *STREAM, "from_seq", "to_seq", "messages", "last_good_at", "opened_at"),
        "account_id",
        # Acks that no ledger holds, and those whose sequences have not been given out again, are not counted.
        "true AS is_lower_bound",
        "last_good_at AS window_from",
        "window_to",
        "ledger_id AS capture_id",
        f"substr(sha2(to_json(struct('acked_loss' AS rule, {', '.join(CLAIM)})), 256), 1, 12) AS incident_id",
        "'acked_loss' AS rule",
        "IF(proven, 'critical', 'warning') AS severity",
        "IF(proven, 'proven', 'suspected') AS certainty",
        "array_max(filter(births, created -> created <= last_good_at)) AS created",
        f"{NO_SERVERS} AS servers",
        f"{NO_SERVERS} AS trusted",
        "true AS is_loss",
        f"{summary} AS summary",
        "captured_at AS observed_at",
        "ledger_id AS opened_by",
        "coalesce(snapshot.shown_in, ledger_id) AS shown_by",
        "greatest(captured_at, opened_at, snapshot.shown_at) AS last_seen_at",
    )
