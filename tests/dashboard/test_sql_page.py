"""What the dashboard's SQL page can and cannot do. tests/system opens it in a browser."""

import csv
import io
from pathlib import Path

import pytest

from acklake.dashboard import server
from acklake.dashboard.page import Page
from acklake.dashboard.sql import SAVED, as_csv
from acklake.errors import AcklakeError
from acklake.status import queries
from acklake.status.scope import Scope
from tests.support.command import run_command
from tests.support.made_up import HOSTILE, MadeUpLake, ago, hostile
from tests.support.processes import free_port


@pytest.mark.parametrize(
    "query",
    [
        "SELECT * FROM read_text('private.txt')",
        "SELECT * FROM 'private.csv'",
        "SELECT * FROM glob('*')",
        "SELECT * FROM query('FROM read_text(''private.txt'')')",
        "COPY (SELECT 1) TO 'written.csv'",
        "ATTACH 'written.db'",
        "SET enable_external_access = true",
        "LOAD httpfs",
        "DELETE FROM silences",
        "SELECT 1; DROP VIEW incidents",
        "EXPLAIN ANALYZE DELETE FROM silences",
        "EXPLAIN (ANALYZE) COPY (SELECT 1) TO 'written.csv'",
        "CREATE TABLE mine AS FROM (PIVOT silences ON rule USING count(*))",
        "INSERT INTO silences FROM (PIVOT silences ON rule USING count(*))",
    ],
)
def test_it_reaches_nothing_but_the_tables(query):
    for name in ("private.txt", "private.csv"):
        Path(name).write_text("private")
    with pytest.raises(AcklakeError, match=r"read-only|disabled"):
        MadeUpLake().reader().bounded_result(query, 10, 60)
    assert not list(Path().glob("written*"))


@pytest.mark.parametrize("function", ["read_text", "read_blob", "read_csv", "read_json", "sniff_csv", "glob"])
@pytest.mark.parametrize("path", [".tmp/*", ".tmp/private.json", ":memory:", ":memory:.wal"])
def test_the_places_that_duckdb_keeps_for_itself_are_closed_too(function, path):
    Path(".tmp").mkdir()
    for name in (".tmp/private.json", ":memory:", ":memory:.wal"):
        Path(name).write_text('{"a": 1}')
    assert "disabled" in run_command("sql", f"FROM {function}('{path}')", code=3).err


def test_the_dashboard_runs_its_queries_within_a_memory_limit(monkeypatch):
    monkeypatch.setattr(server.bootstrap, "run", lambda *_: None)
    monkeypatch.setattr(server.bootstrap, "load_config_options", lambda _: None)
    run_command("dashboard", "--port", free_port())
    assert Page(*server.served()).reader.result("SELECT current_setting('memory_limit')")[1] == [("1.8 GiB",)]

    run_command("dashboard", "--port", free_port(), "--memory-mb", 64)
    with pytest.raises(AcklakeError, match="--memory-mb"):
        Page(*server.served()).reader.bounded_result("SELECT count(DISTINCT range) FROM range(100000000)", 10, 60)
    assert not Path(".tmp").exists()


def test_a_query_is_cut_off_in_rows_and_in_time():
    assert len(MadeUpLake().reader().bounded_result("FROM range(100000000000)", 10, 60)[1]) == 10
    with pytest.raises(AcklakeError, match="took too long"):
        MadeUpLake().reader().bounded_result("SELECT max(hash(range)) FROM range(100000000000000)", 10, 0.1)


@pytest.mark.parametrize("title", SAVED)
def test_a_saved_query_runs(title):
    assert hostile().reader().result(SAVED[title])[0]


def test_the_sql_that_a_panel_shows_gives_its_rows():
    reader, scope = hostile().reader(), Scope(ago(days=1), ago(seconds=0), (HOSTILE,), ("APP",))
    for query in (queries.incidents(scope), queries.exposure_over_time(scope), queries.coverage_over_time(scope)):
        assert reader.rows(query.text) == query.rows(reader) != []


def test_csv_keeps_names_from_being_formulas():
    text = as_csv(["=a", "b"], [["=1+1", -5], [" @x", None], ['a,"b"\nc', "+1"]])
    assert list(csv.reader(io.StringIO(text))) == [["'=a", "b"], ["'=1+1", "-5"], ["' @x", ""], ['a,"b"\nc', "'+1"]]


def test_explain_and_pivot_only_read():
    reader = hostile().reader()
    assert reader.rows("PIVOT (SELECT severity FROM incidents) ON severity USING count(*)") == [{"critical": 1}]
    assert "PROJECTION" in reader.result("explain SELECT upper(rule) FROM incidents")[1][0][1].upper()


@pytest.mark.parametrize(
    ("query", "said"),
    [
        (" ", "is empty"),
        ("-- nothing", "is empty"),
        ("FROM incident", r"no table or view incident\. Did you mean incidents\?"),
    ],
)
def test_a_slip_is_named(query, said):
    with pytest.raises(AcklakeError, match=said):
        MadeUpLake().reader().result(query)


def test_times_in_a_list_read_as_times():
    query = "SELECT [TIMESTAMPTZ '2030-01-31 12:00:00Z'] AS times, {'day': DATE '2030-01-31'} AS named"
    for text in (as_csv(*MadeUpLake().reader().result(query)), run_command("sql", query).out):
        assert "[2030-01-31 12:00:00+00:00]" in text
        assert "{day: 2030-01-31}" in text
