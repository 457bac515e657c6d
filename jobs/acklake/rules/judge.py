"""Runs every snapshot rule over a batch of captures."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from inspect import signature

from pyspark.sql import DataFrame

from acklake.lake.spark.frames import conform, settle
from acklake.rules import (
    consumers,
    content,
    contents,
    coverage,
    divergence,
    exposure,
    incidents,
    known_bugs,
    loss,
    probes,
    replication,
    sources,
    stores,
)
from acklake.rules.finding import merge
from acklake.rules.replicas import replica_timeline, unequal_pairs
from acklake.rules.servers import cluster_timeline, server_timeline
from acklake.rules.store_faults import store_captures, store_faults
from acklake.rules.streams import stream_timeline
from acklake.settings import Budget

# Raise it when a timeline's columns change. Memory of another format is not read, and its clusters are replayed.
MEMORY_FORMAT = 1

# A rule's parameters name the frames that it reads.
RULES: tuple[Callable[..., DataFrame], ...] = (
    loss.sequence_regression,
    loss.leader_behind_followers,
    loss.lost_in_a_move,
    loss.memory_emptied,
    loss.stream_vanished,
    divergence.removed_more,
    divergence.lasting_holes,
    divergence.emptied_copy,
    divergence.unequal_counts,
    content.content_divergence,
    content.unequal_sizes,
    replication.replica_missing,
    replication.short_of_servers,
    replication.replica_stalled,
    replication.unheard_follower,
    replication.no_leader,
    replication.no_meta_leader,
    replication.impossible_state,
    sources.source_gap,
    consumers.consumer_ahead_of_stream,
    consumers.consumer_ack_regression,
    consumers.consumer_replica_drift,
    exposure.fsync_exposure,
    exposure.over_budget,
    known_bugs.known_bug,
    coverage.unobserved_servers,
    coverage.outside_the_cluster,
    coverage.uncompared_replicas,
)
# These run only on a batch in which messages were read.
READING_RULES: tuple[Callable[..., DataFrame], ...] = (
    probes.rolled_back,
    probes.different_messages,
    probes.unserved_messages,
    probes.served_by_none,
    probes.canary_loss,
    probes.unread_account,
)
# And these only on one with store folders.
STORE_RULES: tuple[Callable[..., DataFrame], ...] = (
    stores.corrupt_record,
    stores.truncated_block,
    stores.unequal_copies,
    stores.copy_behind,
    stores.copy_missing,
    stores.copies_not_given,
    stores.consumer_ahead_of_copies,
)


@dataclass(frozen=True)
class Judgement:
    tables: dict[str, DataFrame]  # findings, stream_health, and every incident that was open during the batch
    memory: dict[str, DataFrame]  # all that the next batch needs of this one and those before


def judge(
    facts: Mapping[str, DataFrame], rounds: DataFrame, memory: Mapping[str, DataFrame], budgets: Sequence[Budget]
) -> Judgement:
    """Judge the captures in `rounds`, given the memory of those before them.

    A series is a cluster's dated captures, or one undated capture. `rounds` has a row per capture: `capture_id`,
    `cluster`, `captured_at`, `series`, `round` (its place in the series, from 1) and `last_round` (the series'
    length). Memory rows carry the present `last_round` too.
    """
    remembered: dict[str, DataFrame] = {}

    def keep(name: str, timeline: DataFrame) -> DataFrame:
        rows = settle(timeline)
        remembered[name] = rows.where("is_memory").drop("is_new", "is_memory")
        return rows.where("is_new").drop("is_new", "is_memory")

    servers = keep("servers", server_timeline(facts["server_states"], rounds, memory.get("servers")))
    clusters = keep("clusters", cluster_timeline(servers, memory.get("clusters")))
    replicas = keep("replicas", replica_timeline(contents.with_probes(facts), servers, memory.get("replicas")))
    positions = keep(
        "consumers", consumers.consumer_timeline(facts["consumer_acks"], replicas, memory.get("consumers"))
    )
    # Counters are weak evidence beside the messages themselves, which store folders give in full.
    from_stores = store_captures(facts)
    counted = replicas if from_stores is None else replicas.join(from_stores, "capture_id", "left_anti")
    pairs = settle(unequal_pairs(counted))
    streams = keep("streams", stream_timeline(replicas, pairs, clusters, memory.get("streams")))
    links = keep("sources", sources.source_timeline(facts["stream_sources"], streams, memory.get("sources")))
    health = settle(exposure.stream_health(streams, budgets))

    frames = {"servers": servers, "clusters": clusters, "replicas": replicas, "consumers": positions}
    frames |= {"pairs": pairs, "streams": streams, "sources": links, "health": health}
    rules = RULES
    if "stream_readings" in facts:
        frames["readings"] = contents.in_rounds(facts["stream_readings"], rounds)
        frames["contents"] = settle(
            contents.beside_peers(contents.in_rounds(facts["replica_contents"], rounds), replicas)
        )
        rules += READING_RULES
    if from_stores is not None:
        frames |= {"stores": from_stores, "faults": settle(store_faults(frames["contents"], replicas))}
        rules += STORE_RULES
    # Planning is the JVM's work, and a rule's plan waits for no other.
    with ThreadPoolExecutor(4) as pool:
        reports = list(pool.map(lambda rule: rule(*(frames[name] for name in signature(rule).parameters)), rules))
    sighted = incidents.sightings(streams, clusters)
    findings = settle(incidents.placed(merge(reports), sighted))
    soundness = keep("soundness", incidents.soundness_timeline(sighted, findings, memory.get("soundness")))
    tracked = settle(incidents.track(findings, soundness, memory.get("incidents")))
    all_incidents = settle(incidents.incidents(tracked))
    remembered["incidents"] = all_incidents.where("ending IS NULL").drop("ending")
    tables = {
        "findings": conform(incidents.finding_rows(findings, tracked, rounds), "findings", optional=["run_id"]),
        "stream_health": conform(health, "stream_health"),
        "incidents": conform(incidents.incident_rows(all_incidents), "incidents"),
    }
    return Judgement(tables, remembered)
