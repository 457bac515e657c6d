"""What a query for the present reads of a long history."""

import shutil

import pytest

from acklake.alerts.metrics import metrics_text
from acklake.errors import AcklakeError
from acklake.pipeline.results import open_reader
from acklake.settings import Settings
from acklake.status.overview import read_overview
from acklake.status.scope import Query
from tests.support.made_up import HOSTILE, MadeUpLake, ago


def test_the_verdict_and_its_figures_open_no_day_that_they_do_not_speak_of(tmp_path):
    lake = MadeUpLake()
    lake.capture("retired", ago(days=300), live=False, streams={"OLD": 7})
    for days in (200, 100, 50):
        lake.capture(at=ago(days=days))
    lake.capture(at=ago(minutes=10), silent=["n3"])
    lake.capture(at=ago(minutes=5), streams={"ORDERS": 30})
    settings = Settings(lake=lake.validate().write(tmp_path))
    for table in ("server_states", "stream_health"):
        for days in (200, 100):
            shutil.rmtree(tmp_path / "tables" / table / f"day={ago(days=days):%F}")

    reader = open_reader(settings)
    standing = read_overview(reader, settings).standing
    assert {row.cluster: row.answered for row in standing.verdict.clusters} == {"prod": 3, "retired": 3}
    assert standing.exposure.at_risk == 37
    assert standing.coverage.seen_s == {"prod": pytest.approx(300, abs=60)}
    assert 'acklake_messages_at_risk{cluster="prod"} 30.0' in metrics_text(reader, settings, None, None)
    assert reader.result("SELECT stream FROM current_exposure ORDER BY ALL")[1] == [("OLD",), ("ORDERS",)]
    with pytest.raises(AcklakeError):
        reader.rows("FROM stream_health")


@pytest.mark.parametrize("wanted", [HOSTILE, "prod", "absent"])
def test_a_subquery_that_is_written_out_selects_the_same_rows(wanted):
    lake = MadeUpLake()
    for cluster in (HOSTILE, "prod"):
        lake.capture(cluster)
    query = "SELECT cluster FROM captures WHERE cluster IN (/* few */ SELECT cluster FROM captures WHERE cluster = $it)"
    assert lake.reader().result(query, {"it": wanted})[1] == [(wanted,)] * (wanted != "absent")


def test_the_mark_means_nothing_in_a_string():
    name = "it's IN (/* few */ SELECT 1)"
    assert MadeUpLake().reader().result(Query("SELECT $name", {"name": name}).text)[1] == [(name,)]
