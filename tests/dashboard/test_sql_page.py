"""What the dashboard's SQL page can and cannot do. tests/system opens it in a browser."""

import csv
import io
from pathlib import Path

import pytest

from acklake.dashboard.sql import SAVED, as_csv
from acklake.errors import AcklakeError
from acklake.status import queries
from acklake.status.scope import Scope
from tests.support.made_up import HOSTILE, MadeUpLake, ago, hostile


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
    ],
)
def test_it_reaches_nothing_but_the_tables(query):
    for name in ("private.txt", "private.csv"):
        Path(name).write_text("private")
    with pytest.raises(AcklakeError, match=r"read-only|disabled"):
        MadeUpLake().reader().bounded_result(query, 10, 60)
    assert not list(Path().glob("written*"))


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
