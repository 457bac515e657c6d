"""The contracts that are generated from the schemas, and whom a broken one counts against."""

import pytest

from acklake.lake.schemas import schemas
from acklake.quality.evidence import Evidence, run_suites
from acklake.quality.suites import load_expectations
from acklake.settings import Settings
from acklake.status.headline import narrowed, remarks
from acklake.status.verdict import read_verdict
from tests.quality.support import JudgedLake, table, write_suite
from tests.support.made_up import ago

REPEATED = "stream_health: no key is repeated"


@pytest.fixture
def lake():
    """`prod` has a stream twice in its capture, and `edge` is sound."""
    lake = JudgedLake()
    added = lake.capture("prod", ago(minutes=9)), lake.capture("edge", ago(minutes=9))
    lake.rows["stream_health"].append(lake.rows["stream_health"][0])
    lake.run(*added)
    return lake


def test_every_table_has_a_contract_on_columns_that_it_has():
    contracts = [each for each in load_expectations(None) if each.is_contract]
    assert {each.subject.table for each in contracts if "column" in each.config["kwargs"]} == schemas().keys()
    for each in contracts:
        arguments = each.config["kwargs"]
        named = arguments.get("column_list") or [arguments[key] for key in arguments.keys() & {"column"}]
        assert set(named) <= set(schemas()[each.subject.table].names), each.label


def test_a_breach_stands_against_its_cluster_until_that_has_a_newer_capture(lake):
    broken = [("prod", "unknown", REPEATED)]
    assert lake.failures("cluster", "verdict", "expectation") == broken
    for added in ([lake.capture("edge", ago(minutes=5))], [], [lake.capture("prod", ago(days=1))]):
        lake.run(*added, only="contracts")
        assert lake.failures("cluster", "verdict", "expectation") == broken
    lake.run(lake.capture("prod"), only="contracts")
    assert lake.failures("cluster") == []


def test_a_breach_makes_only_its_cluster_unknown_and_names_it(lake):
    verdict = read_verdict(lake.reader(), Settings())
    assert {row.cluster: row.verdict for row in verdict.clusters} == {"prod": "unknown", "edge": "ok"}
    assert remarks(verdict) == [f'A table breaks its contract for prod / APP / ORDERS: "{REPEATED}".']
    edge = narrowed(verdict, ("edge",))
    assert (edge.level, remarks(edge)) == ("ok", [])


def test_a_copy_of_the_released_contracts_names_the_cluster_too(spark):
    query = "SELECT capture_id, account, stream FROM {batch} GROUP BY ALL HAVING count(*) > 1"
    released = {"type": "unexpected_rows_expectation", "kwargs": {"unexpected_rows_query": query}}
    write_suite("contracts", released, table="stream_health", rows="new", scope="lake", verdict="unknown")
    lake = JudgedLake()
    added = lake.capture("prod"), lake.capture("edge")
    lake.rows["stream_health"].append(lake.rows["stream_health"][0])
    lake.run(*added, spark=spark, only="contracts")
    assert lake.failures("cluster", "verdict") == [("prod", "unknown")]
    assert "for prod / APP / ORDERS" in remarks(read_verdict(lake.reader(), Settings()))[-1]


def test_a_second_clusters_breach_joins_the_first(lake):
    added = lake.capture("edge")
    lake.rows["stream_health"].append(lake.rows["stream_health"][-1])
    lake.run(added, only="contracts")
    assert lake.failures("cluster", "expectation") == [("edge", REPEATED), ("prod", REPEATED)]


def test_an_empty_suite_turns_the_contracts_off_and_ends_a_breach(lake):
    write_suite("contracts")
    lake.run()
    assert lake.failures("cluster") == []


def test_a_fault_tests_breach_leaves_the_clusters_alone():
    lake = JudgedLake()
    lake.rows["captures"].append({"capture_id": "run", "kind": "history"})
    lake.rows["node_verdicts"].append({"capture_id": "run", "run_id": "run", "node": "n1", "lost_count": -1})
    lake.run(lake.capture(), "run", only="contracts")
    assert lake.failures("scope", "verdict") == [("fault_runs", "unknown")]


def test_spark_finds_each_kind_of_breach_and_takes_few_jobs_for_a_sound_table(spark):
    captures = [{"capture_id": name, "cluster": name, "kind": "snapshot"} for name in ("prod", "edge")]
    sound = {"capture_id": "edge", "cluster": "edge", "rule": "no_leader", "severity": "warning", "summary": "So."}
    sound |= {"certainty": "proven"}
    bad = sound | {"capture_id": "prod", "cluster": "prod"}
    findings = [sound, bad | {"severity": "dire", "summary": ""}, bad | {"certainty": None}]
    health = spark.createDataFrame(table("stream_health", [bad | {"stream": "S", "fsync_window_s": -1}]))

    def broken(**new):
        evidence = Evidence({"captures": table("captures", captures), **new}, None, [], [])
        rows = run_suites(load_expectations(None), evidence, "test")
        return {row["expectation"]: row["error"] or row["clusters"] for row in rows if not row["success"]}

    assert broken(
        findings=spark.createDataFrame(table("findings", findings)),
        stream_health=health.withColumn("last_seq", health.last_seq.cast("int")),
    ) == {
        "findings: no key is repeated": ["prod"],
        "findings: certainty is never null": ["prod"],
        "findings: summary is never empty": ["prod"],
        "findings: severity has a known value": ["prod"],
        "stream_health: fsync_window_s is never below 0": ["prod"],
        "stream_health: its columns and types are those of its schema": ["edge", "prod"],
    }

    rows = spark.createDataFrame(table("findings", [sound])).coalesce(1).localCheckpoint()
    spark.sparkContext.setJobGroup("contract", "")
    try:
        assert broken(findings=rows) == {}
    finally:
        spark.sparkContext.setLocalProperty("spark.jobGroup.id", None)
    assert 0 < len(spark.sparkContext.statusTracker().getJobIdsForGroup("contract")) <= 4
