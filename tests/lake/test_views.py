"""The views' figures on DuckDB, and the same rows from a catalog on Spark SQL."""

import shutil
import tarfile
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import pytest

from acklake.lake.known_bugs import known_bugs
from acklake.lake.views import all_views
from acklake.pipeline.results import open_reader
from acklake.settings import Settings
from tests.support.command import run_command, sql
from tests.support.lakes import CASE
from tests.support.made_up import MadeUpLake, ago
from tests.support.processes import ROOT

MIDNIGHT = datetime(2025, 3, 2, tzinfo=UTC)


def at(minutes):
    return MIDNIGHT + timedelta(minutes=minutes)


def rows(lake, query):
    return lake.reader().result(query)[1]


def test_proven_loss_is_apart_from_suspected_and_unknown_is_not_zero():
    lake = MadeUpLake()
    lake.capture(at=at(-1))
    lake.incident("sequence_regression", messages=30)
    lake.incident("sequence_regression", messages=4, certainty="suspected")
    lake.incident("sequence_regression", messages=1000, resolved_at=at(5))  # the messages came back
    lake.incident("content_divergence", is_loss=True)
    lake.capture(at=at(1))
    lake.incident("stream_vanished", is_loss=True, messages=None)
    assert rows(lake, "SELECT * EXCLUDE (cluster, account, account_id, stream) FROM loss_by_day ORDER BY day") == [
        (date(2025, 3, 1), 1, 30, 1, 4, 0, False),
        (date(2025, 3, 2), 1, None, 0, 0, 1, True),
    ]


def test_a_loss_that_counters_and_acks_both_show_counts_once():
    lake = MadeUpLake()
    lake.capture(at=at(1))
    loss = {"is_loss": True, "created": at(-100)}
    lake.incident("sequence_regression", from_seq=501, to_seq=800, messages=300, **loss)
    lake.incident("acked_loss", from_seq=501, to_seq=850, messages=350, **loss)
    lake.incident("acked_loss", from_seq=900, to_seq=901, messages=2, **loss)
    lake.incident("corrupt_record", from_seq=7, to_seq=7, messages=1, **loss)
    assert rows(lake, "SELECT proven_incidents, proven_messages FROM loss_by_day") == [(3, 353)]


@pytest.mark.parametrize(
    "mark",
    [{"is_drill": True}, {"source": "drill", "cluster": "drill:x"}],
    ids=["by the column", "in rows that are older than it"],
)
def test_a_drill_is_in_no_view_of_production(mark):
    lake, cluster = MadeUpLake(), mark.get("cluster", "lab")
    for name in ("prod", cluster):
        lake.capture(name, at(0))
        lake.capture(name, at(1))
        lake.incident("sequence_regression", name)
        lake.incident(cluster=name)
    for capture in lake.rows["captures"][2:]:
        capture |= mark
    reader = lake.validate().reader()
    described = {view: reader.result(f"FROM {view} LIMIT 0")[0] for view in all_views()}
    showing = {
        view: {row["cluster"] for row in reader.rows(f"FROM {view}")}
        for view, columns in described.items()
        if "cluster" in columns
    }
    assert {view for view, clusters in showing.items() if cluster in clusters} == {"captures", "incidents"}
    assert sum("prod" in clusters for clusters in showing.values()) > 10
    for view in ("captures", "incidents"):
        assert set(reader.result(f"SELECT cluster, is_drill FROM {view}")[1]) == {("prod", False), (cluster, True)}


def test_divergence_lasted_between_two_bounds():
    lake = MadeUpLake()
    lake.capture(at=at(5))
    lake.incident(last_good_at=at(0), last_seen_at=at(15), resolved_at=at(20))
    lake.incident(last_good_at=at(0), last_seen_at=at(6))
    assert rows(lake, "SELECT at_least_s, at_most_s FROM divergence_spans ORDER BY 1") == [(60, None), (600, 1200)]


def test_coverage_counts_gaps_silent_servers_and_whole_days_without_a_capture():
    lake = MadeUpLake()
    for minutes, silent in ((-10, ()), (-5, ["n1"]), (5, ["n1", "n2", "n3"]), (10, ()), (2 * 1440 + 60, ())):
        lake.capture(at=at(minutes), silent=silent, live=False)
    assert rows(lake, "SELECT day, seen_s / 60, partly_s / 60, unseen_s / 60 FROM coverage_by_day ORDER BY day") == [
        (date(2025, 3, 1), 5, 5, 0),
        (date(2025, 3, 2), 15, 5, 1420),
        (date(2025, 3, 3), 0, 0, 1440),
        (date(2025, 3, 4), 0, 0, 60),
    ]


def test_a_live_cluster_is_unseen_from_its_last_capture_until_now():
    lake = MadeUpLake()
    lake.capture(at=ago(days=2))
    ((seen, unseen),) = rows(lake, "SELECT sum(seen_s), sum(unseen_s) FROM coverage_by_day")
    assert seen == pytest.approx(900)
    assert unseen >= 2 * 86400 - 900


def test_incidents_count_for_the_version_of_the_server_at_fault():
    lake = MadeUpLake()
    lake.capture(version="2.12.1")
    lake.rows["server_states"][1]["version"] = "2.10.4"
    lake.incident(servers=["n2"])
    lake.incident(servers=[])
    lake.incident("known_bug")
    assert rows(lake, "SELECT version, incident_count FROM incidents_by_version ORDER BY 1") == [
        ("2.10.4", 2),
        ("2.12.1", 1),
    ]


@pytest.mark.parametrize(
    ("version", "fixed_in"),
    [("2.10.9", "2.11.11"), ("2.11.10", "2.11.11"), ("2.11.11", None), ("v2.12.0-RC.1", "2.12.1"), ("dev", None)],
)
def test_the_upgrade_that_fixes_a_bug_is_the_nearest(version, fixed_in):
    assert [fix for bug in known_bugs() if bug.change == 7384 for _, fix in bug.ranges] == ["2.11.11", "2.12.1"]
    lake = MadeUpLake()
    lake.capture(version=version)
    assert rows(lake, "SELECT max(fixed_in) FROM upgrade_fixes WHERE change = 7384") == [(fixed_in,)]


@pytest.mark.parametrize("view", all_views())
def test_a_view_answers_on_an_empty_lake(view):
    (counted,) = sql("lake", f"SELECT count(*) AS n FROM {view}")
    assert (counted["n"] > 0) == (view == "known_bugs")


def test_a_database_name_cannot_carry_sql():
    assert "not a plain name" in run_command("catalog", "--database", "a; DROP", code=3).err


@pytest.mark.system
def test_spark_sql_gives_the_same_rows_from_its_catalog(spark, demo_lake):
    lake = shutil.copytree(demo_lake, "it's a lake")
    (loss, *_) = sql(lake, "SELECT incident_id FROM losses")
    run_command("resolve", loss["incident_id"], "--note", "restored", "--lake", lake)
    session = spark.newSession()
    try:
        for statement in run_command("catalog", "--lake", lake, "--database", "bi", "--format", "json").json:
            session.sql(statement)
        run_command("silence", "--cluster", "trunc*", "--reason", "known", "--for", "1d", "--lake", lake)
        session.sql("REFRESH TABLE silences")  # a server is started without this cache

        reader = open_reader(Settings(lake=lake))
        assert_same_rows(session, reader, all_views())
        assert reader.result("SELECT count(silenced_until), count(resolution_note) FROM incidents")[1] == [(3, 1)]
    finally:
        session.sql("DROP DATABASE IF EXISTS bi CASCADE")


@pytest.mark.system
def test_the_catalog_of_an_older_lake_has_every_column_and_sees_them_once_they_are_written(acklake, spark, corpus):
    with tarfile.open(ROOT / "tests" / "data" / "lake-format-1.tar.xz") as archive:
        archive.extractall(filter="data")
    session = spark.newSession()
    try:
        registered = run_command("catalog", "--database", "old", "--format", "json")
        assert "watched_spans yet. Register it again" in registered.err
        for statement in registered.json:
            session.sql(statement)
        assert_same_rows(session, open_reader(Settings()), [*all_views(), "watched_spans"])

        acklake("import", corpus / CASE / "04", "--cluster", "prod")
        acklake("run")

        reader = open_reader(Settings())
        assert reader.rows("FROM current_exposure WHERE account_id IS NOT NULL")
        assert {row["is_drill"] for row in reader.rows("FROM stored_captures")} == {None, False}
        assert_same_rows(session, reader, ["stored_captures", "current_exposure", "incidents"])
    finally:
        session.sql("DROP DATABASE IF EXISTS old CASCADE")


def assert_same_rows(session, reader, views):
    for view in views:
        assert comparable(session.table(view).toArrow().to_pylist()) == comparable(reader.rows(f"FROM {view}")), view


def comparable(found):
    def plain(value):
        if isinstance(value, datetime):
            return value.timestamp()
        return round(float(value), 6) if isinstance(value, int | float | Decimal) else value

    return sorted(([(name, plain(value)) for name, value in row.items()] for row in found), key=repr)
