"""A snapshot's lines, one per server, to `server_states`, `replica_sequences`, `consumer_acks` and `stream_sources`."""

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from acklake.lake.spark.frames import conform
from acklake.model.snapshot import ServerRecord
from acklake.transforms.record_schema import spark_type

IDENTITY = ("capture_id", "cluster", "day", "server", "observed_at")
# A restarted server lists peers that it has not heard from yet under this text.
NAMED_PEER = "peer.name != '' AND NOT startswith(peer.name, 'Server name unknown')"


def server_records(lines: DataFrame, captures: DataFrame) -> DataFrame:
    """One row per line, parsed, with its capture's cluster and time."""
    parsed = lines.select("capture_id", F.from_json("value", spark_type(ServerRecord)).alias("record"))
    return parsed.join(F.broadcast(captures), "capture_id", "inner").selectExpr(
        "capture_id",
        "cluster",
        "captured_at",
        "to_date(captured_at) AS day",
        "record.*",
        "coalesce(record.jsz.now, captured_at) AS observed_at",
    )


def snapshot_tables(records: DataFrame) -> dict[str, DataFrame]:
    accounts = records.selectExpr(*IDENTITY, "explode(jsz.account_details) AS account")
    streams = accounts.selectExpr(*IDENTITY, "account.name AS account", "explode(account.stream_detail) AS stream")
    return {
        "server_states": conform(_server_states(records), "server_states"),
        "replica_sequences": conform(_replica_sequences(streams), "replica_sequences"),
        "consumer_acks": conform(_consumer_acks(streams), "consumer_acks"),
        "stream_sources": conform(_stream_sources(streams), "stream_sources"),
    }


def _server_states(records: DataFrame) -> DataFrame:
    """Servers that others name and that gave no answer are rows too, in place of the bare addresses that failed."""
    stream_groups = "flatten(transform(jsz.account_details, account -> account.stream_detail.cluster))"
    # A follower can go on listing a peer that was removed, so its list counts only while there is no leader.
    groups = f"filter(array_append({stream_groups}, jsz.meta_cluster), g -> coalesce(g.leader, server) = server)"
    peers = f"filter(flatten(transform({groups}, g -> coalesce(g.replicas, array()))), peer -> {NAMED_PEER})"
    servers = records.selectExpr(
        "capture_id",
        "cluster",
        "day",
        "captured_at",
        f"array_compact(array_distinct(array_append({peers}.name, jsz.meta_cluster.leader))) AS named",
        """struct(
            server, observed_at, jsz IS NOT NULL AS answered, error, address, product, version, jsz.server_id,
            started_at, partial,
            IF(jsz IS NULL, NULL, jsz.meta_cluster IS NOT NULL AND NOT jsz.meta_cluster.cluster_size <=> 1)
                AS clustered,
            nullif(jsz.meta_cluster.leader, '') AS meta_leader, jsz.meta_cluster.cluster_size AS meta_size,
            nullif(jsz.config.sync_interval, 0) / 1e9 AS sync_interval_s,
            IF(jsz.config IS NULL, NULL, coalesce(jsz.config.sync_always, false)) AS sync_always
        ) AS state""",
    )
    captures = servers.groupBy("capture_id", "cluster", "day", "captured_at").agg(
        F.expr("collect_list(state) AS states"),
        F.expr("array_except(flatten(collect_list(named)), collect_list(state.server)) AS unheard"),
        F.expr(
            "array_sort(collect_list(IF(NOT state.answered AND state.server = state.address, state, NULL))) AS bare"
        ),
    )
    capture = ("capture_id", "cluster", "day")
    asked = captures.selectExpr(*capture, "inline(IF(size(unheard) >= size(bare), array_except(states, bare), states))")
    unheard = captures.where("size(unheard) >= size(bare)").selectExpr(
        *capture,
        "explode(unheard) AS server",
        "captured_at AS observed_at",
        "false AS answered",
        "IF(size(bare) = 1 AND size(unheard) = 1, get(bare, 0).address, NULL) AS address",
        """coalesce(
            nullif(array_join(array_distinct(bare.error), '; '), ''), 'its peers name it, but it is not in the capture'
        ) AS error""",
    )
    return asked.unionByName(unheard, allowMissingColumns=True)


def _replica_sequences(streams: DataFrame) -> DataFrame:
    config = "stream.config"
    limits = ("max_msgs", "max_bytes", "max_msgs_per_subject")
    return streams.selectExpr(
        *IDENTITY,
        "account",
        "stream.name AS stream",
        "stream.created",
        *(f"stream.state.{name}" for name in ("first_seq", "last_seq", "messages", "bytes", "num_deleted")),
        "coalesce(stream.state.num_subjects, IF(stream.state.messages = 0, 0, NULL)) AS num_subjects",
        "stream.state.first_ts",
        "stream.state.last_ts",
        *(f"{config}.{name}" for name in ("retention", "storage", "num_replicas", "persist_mode")),
        *(f"IF({config}.{name} > 0, {config}.{name}, NULL) AS {name}" for name in limits),
        f"IF({config}.max_age > 0, {config}.max_age / 1e9, NULL) AS max_age_s",
        f"{config}.allow_msg_ttl <=> true AS allow_msg_ttl",
        f"{config}.allow_rollup_hdrs <=> true AS allow_rollup",
        f"{config}.mirror IS NOT NULL OR stream.mirror IS NOT NULL AS is_mirror",
        "nullif(coalesce(stream.stream_raft_group, stream.cluster.raft_group), '') AS raft_group",
        "nullif(stream.cluster.leader, '') AS leader",
        f"""transform(
            filter(coalesce(stream.cluster.replicas, array()), peer -> peer.name != server),
            peer -> struct(
                IF({NAMED_PEER}, peer.name, NULL) AS server, peer.current AS is_current,
                peer.active / 1e9 AS idle_s, peer.lag AS lag
            )
        ) AS peers""",
    )


def _consumer_acks(streams: DataFrame) -> DataFrame:
    consumers = streams.selectExpr(
        *IDENTITY, "account", "stream.name AS stream", "explode(stream.consumer_detail) AS c"
    )
    return consumers.selectExpr(
        *IDENTITY,
        "account",
        "stream",
        "c.name AS consumer",
        "c.created",
        "c.delivered.stream_seq AS delivered_seq",
        "c.ack_floor.stream_seq AS ack_floor_seq",
        "c.delivered.consumer_seq AS deliveries",
        "c.ack_floor.consumer_seq AS acked_deliveries",
        "c.delivered.last_active AS last_delivered_at",
        "c.num_ack_pending",
        "c.num_pending",
        "c.config.deliver_policy",
        "c.config.mem_storage <=> true AS in_memory",
        "nullif(c.cluster.leader, '') AS leader",
    )


def _stream_sources(streams: DataFrame) -> DataFrame:
    links = streams.where("coalesce(nullif(stream.cluster.leader, ''), server) = server").selectExpr(
        *IDENTITY,
        "account",
        "stream.name AS stream",
        "stream.state.last_seq",
        "stream.mirror IS NOT NULL AS is_mirror",
        "array_compact(array_append(coalesce(stream.config.sources, array()), stream.config.mirror)) AS configured",
        "explode(IF(stream.mirror IS NULL, stream.sources, array(stream.mirror))) AS link",
    )
    return links.selectExpr(
        *IDENTITY,
        "account",
        "stream",
        "is_mirror",
        "link.name AS origin",
        "link.external.api AS external_api",
        """nullif(coalesce(
            nullif(link.filter_subject, ''), array_join(link.subject_transforms.src, ' ')
        ), '') AS filter""",
        "IF(is_mirror, last_seq, link.seq) AS position",
        "array_max(filter(configured, source -> source.name = link.name).opt_start_seq) AS start_seq",
        "array_max(filter(configured, source -> source.name = link.name).opt_start_time) AS start_time",
        "link.lag",
        "link.error.description AS error",
    )
