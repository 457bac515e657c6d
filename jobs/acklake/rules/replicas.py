"""Each replica beside its own past and beside its peers.

Replicas are never read at the same instant, so equal counters cannot be asked for. But `last_seq`, `first_seq` and
`removed` (all that ever left the store) only grow on a sound replica. The `settled_` value of a counter is where a
replica stood at its previous observation and still stands. Its peers should have reached that by now.
"""

from pyspark.sql import DataFrame

from acklake.rules.finding import Sight
from acklake.rules.timeline import Timeline
from acklake.text.quantities import release

STREAM = ("account", "stream")
GROUP = ("series", "round", *STREAM)
OVER_GROUP = f"OVER (PARTITION BY {', '.join(GROUP)})"
# A server that lost a stream's assignment reports the time at which it made its own store, a moment later.
CREATED_SLACK = "INTERVAL 1 SECOND"
# Before it, all that shows a stream was made again is a fall with no restart.
FIRST_WITH_CREATED = release("2.9.10")
FROM_SERVER = (
    *("capture_id", "server", "series", "round", "last_round", "lone", "product", "release", "started_at"),
    *("clustered", "starting", "restart_round", "sync_interval_s", "sync_always"),
)


def replica_timeline(replica_sequences: DataFrame, servers: DataFrame, memory: DataFrame | None) -> DataFrame:
    """`replica_sequences` comes with what the probes saw: see `contents.with_probes`."""
    rows = replica_sequences.drop("cluster", "day").join(
        servers.select(*FROM_SERVER), ["capture_id", "server"], "inner"
    )
    timeline = Timeline.of(rows, (*STREAM, "server"), memory)
    return _beside_peers(_beside_past(_split_into_tenures(timeline))).finish()


def _split_into_tenures(timeline: Timeline) -> Timeline:
    """A replica's past ends when its stream is made again, or when a restart empties its memory."""
    return (
        timeline.derive(
            # With no Raft node attached, a server names itself leader, lists no peers, and may misreport `created`.
            detached="""(
                clustered AND product = 'jetstream' AND size(peers) = 0 AND (num_replicas > 1 OR starting)
            ) <=> true""",
            leads="NOT detached AND (leader = server OR (leader IS NULL AND num_replicas = 1)) <=> true",
            removed="last_seq - messages",
        )
        .latest(known_created="IF(detached, NULL, created)")
        .derive(
            restarted=f"(restart_round > {timeline.lag('round')}) <=> true",
            earlier_created=timeline.lag("known_created"),
            earlier_last_seq=timeline.lag("last_seq"),
        )
        .derive(
            reborn=f"""(
                known_created NOT BETWEEN earlier_created - {CREATED_SLACK} AND earlier_created + {CREATED_SLACK}
                OR (known_created > earlier_created AND NOT restarted)
                OR (created IS NULL AND release < {FIRST_WITH_CREATED} AND last_seq < earlier_last_seq
                    AND NOT restarted)
            ) <=> true""",
            memory_lost="(storage = 'memory' AND restarted) <=> true",
        )
        .restart_when(tenure="stay = round OR reborn OR memory_lost")
    )


def _beside_past(timeline: Timeline) -> Timeline:
    return (
        timeline.highest(peak="IF(last_seq IS NULL, NULL, struct(last_seq, last_ts, first_seq, messages))")
        .previous(
            "peak", "observed_at", "first_seq", "last_seq", "removed", "messages", "bytes", "num_deleted", "starting"
        )
        .derive(
            regressed="(last_seq < prev_peak.last_seq) <=> true",
            # Only a server that was up and in the cluster at two captures in a row can be said to have stood still.
            was_running="(absence = 1 AND NOT restarted AND NOT starting AND NOT prev_starting) <=> true",
            **{
                f"settled_{name}": f"IF(prev_{name} IS NULL OR {name} IS NULL, NULL, least({name}, prev_{name}))"
                for name in ("first_seq", "last_seq", "removed")
            },
        )
        .latest(
            fall="IF(last_seq < prev_last_seq, struct(prev_last_seq AS from_seq, last_seq AS to_seq), NULL)",
            shed_at_restart="IF(removed > prev_removed, restarted, NULL)",
            regressed_round="IF(regressed, round, NULL)",
            regained="IF(removed < prev_removed AND NOT regressed AND restarted, true, NULL)",
        )
    )


def _beside_peers(timeline: Timeline) -> Timeline:
    def among_current(aggregate: str, expression: str) -> str:
        return f"{aggregate}(IF(current, {expression}, NULL)) {OVER_GROUP}"

    same_tip = f"count(*) OVER (PARTITION BY {', '.join(GROUP)}, last_seq, last_ts)"
    return (
        timeline.derive(newest_created=f"max(IF(detached, NULL, created)) {OVER_GROUP}", same_tip=same_tip)
        .derive(current=f"detached OR (created >= newest_created - {CREATED_SLACK}) IS NOT false")
        .derive(
            peers_settled=among_current("max", "settled_last_seq"),
            head=among_current("max", "last_seq"),
            holders=among_current("collect_list", "server"),
            stream_leader=among_current("max", "IF(detached, NULL, leader)"),
            named=f"flatten({among_current('collect_list', 'peers.server')})",
            leader_view=among_current("max", "IF(leads, struct(last_seq, server, peers), NULL)"),
            leader_regressed=among_current("any", "leads AND regressed"),
        )
        .derive(
            # A follower can go on listing a peer that was removed, so the leader's list counts where there is one.
            members="array_union(holders, coalesce(leader_view.peers.server, named))",
            expected="array_compact(members)",
            all_seen="size(members) = size(holders)",
            in_step="filter(leader_view.peers, peer -> peer.is_current AND coalesce(peer.lag, 0) = 0).server",
            behind="(current AND last_seq < peers_settled) <=> true",
            # The newest message is held where there are no gaps. Elsewhere `last_ts` can be a replica's own stamp
            # on a skipped sequence, which no peer shares.
            tip_is_message="""(messages > 0 AND (
                num_deleted = 0 OR (retention = 'limits' AND NOT is_mirror AND (same_tip > 1 OR num_replicas = 1))
            )) <=> true""",
            reused="""(
                (tip_is_message AND last_seq <= prev_peak.last_seq AND last_ts > prev_peak.last_ts)
                OR (restarted AND messages > 0 AND first_seq <= prev_last_seq AND NOT is_mirror
                    AND first_ts > greatest(prev_observed_at, prev_peak.last_ts) AND prev_peak.last_ts IS NOT NULL)
            ) <=> true""",
        )
        .latest(
            rewritten="IF(reused OR lost_anchor, true, NULL)",
            rewritten_to="IF(reused OR lost_anchor, prev_peak.last_seq, NULL)",
        )
        .derive(intact=among_current("collect_list", "IF(regressed OR rewritten OR behind, NULL, server)"))
        .streak(
            stuck_for="(behind OR regressed) AND last_seq = prev_last_seq AND absence = 1 AND NOT restarted",
            holed_for="num_deleted > 0 AND num_deleted = prev_num_deleted",
            gapless_for="num_deleted = 0 AND prev_num_deleted = 0",
        )
        .derive(stuck="stuck_for >= IF(was_running, 1, 2)")
    )


PAIR_COLUMNS = (
    *("server", "observed_at", "started_at", "created", "restart_round", "leads", "starting", "was_running"),
    *("first_seq", "last_seq", "messages", "bytes", "num_deleted", "num_subjects", "first_ts", "last_ts", "removed"),
    *("prev_observed_at", "prev_first_seq", "prev_last_seq", "prev_removed", "prev_messages", "prev_bytes"),
    *("settled_first_seq", "settled_last_seq", "settled_removed", "behind", "regressed", "rewritten", "regained"),
    *("shed_at_restart", "holed_for", "gapless_for", "tip_is_message", "stuck"),
    "(regressed_round = round - 1) <=> true AS had_regressed",
    "(leads OR array_contains(in_step, server)) AS in_step",
    "(leader IS NOT NULL OR product != 'jetstream' OR clustered IS NOT true) AS led",
    "struct(max_msgs, max_bytes, max_age_s, max_msgs_per_subject) AS limits",
)
SHARED_COLUMNS = (
    *("lone", "retention", "storage", "max_msgs", "max_bytes", "max_age_s", "max_msgs_per_subject"),
    *("allow_msg_ttl", "allow_rollup", "is_mirror"),
)


def unequal_pairs(replicas: DataFrame) -> DataFrame:
    """Every ordered pair of replicas `a` and `b` whose counters differ, with the `sight` that they allow."""
    attached = replicas.where("current AND NOT detached")
    replica = f"struct({', '.join(PAIR_COLUMNS)})"
    pairs = attached.selectExpr(*GROUP, *SHARED_COLUMNS, f"{replica} AS a").join(
        attached.selectExpr(*GROUP, f"{replica} AS b"), list(GROUP), "inner"
    )
    counters = (
        "struct({0}.last_seq, {0}.messages, IF({0}.messages > 0, struct({0}.first_seq, {0}.bytes, {0}.last_ts), NULL))"
    )
    removes_by_itself = "retention IS DISTINCT FROM 'limits' OR allow_msg_ttl OR max_age_s > 0"
    removes_on_write = "coalesce(max_msgs, max_bytes, max_msgs_per_subject) > 0 OR is_mirror"
    consistent = f"""NOT (a.behind OR b.behind) AND (
        (a.removed = b.removed AND (a.first_seq = b.first_seq OR a.messages = 0 OR b.messages = 0))
        OR (
            ({removes_by_itself} OR (a.last_seq != b.last_seq AND ({removes_on_write})))
            AND (a.removed < b.settled_removed OR b.removed < a.settled_removed) IS NOT true
            AND (a.num_deleted + b.num_deleted = 0 OR (max_msgs_per_subject > 0 AND a.messages = b.messages))
        )
    )"""
    return pairs.where(f"NOT {counters.format('a')} <=> {counters.format('b')}").selectExpr(
        "*", f"IF({consistent}, {Sight.COMPARED}, {Sight.WHOLE}) AS sight"
    )
