"""Every page and the report, on lakes that lack something. tests/system opens the pages in a browser."""

import pytest
from streamlit.testing.v1 import AppTest

from acklake.dashboard import exposure, fault_tests, incident, overview, quality, slo, stream
from acklake.dashboard.page import Page
from acklake.report.digest import read_digest
from acklake.report.html import report_letter
from acklake.settings import Settings
from tests.support.made_up import SERVERS, MadeUpLake, ago


def only_an_unjudged_run():
    lake = MadeUpLake()
    lake.rows["fault_runs"].append({"capture_id": "run", "run_id": "run", "test_name": "other workload"})
    lake.rows["validations"].append(
        {"validated_at": ago(days=1), "suite": "s", "scope": "fault_runs", "verdict": "unknown"}
    )
    return lake


def undated_evidence():
    lake = MadeUpLake()
    lake.capture(live=False)
    for rows in lake.rows.values():
        for row in rows:
            row.update(captured_at=None, observed_at=None, day=None)
    lake.incident(severity="warning", certainty="suspected", messages=None)
    return lake.validate()


def no_server_answers():
    lake = MadeUpLake()
    lake.capture(silent=SERVERS, streams={})
    lake.incident("unobserved", severity="warning", account=None, stream=None)
    return lake.validate({"expectation": "Each cluster was seen", "verdict": "unknown", "clusters": ["prod"]})


def a_vanished_stream():
    lake = MadeUpLake()
    lake.capture(at=ago(days=40))
    lake.capture(streams={})
    lake.incident("stream_vanished", is_loss=True, messages=None, servers=[], trusted=[])
    return lake.validate()


def script(show, page):
    show(page)


@pytest.mark.parametrize(
    ("make", "verdict"),
    [
        (only_an_unjudged_run, "Unknown"),
        (undated_evidence, "Warning"),
        (no_server_answers, "Unknown"),
        (a_vanished_stream, "Critical"),
    ],
)
def test_nothing_crashes_and_nothing_is_ok(make, verdict, tmp_path):
    page = Page(Settings(lake=make().write(tmp_path / "lake")))
    for module in (stream, incident, exposure, slo, fault_tests, quality, overview):
        app = AppTest.from_function(script, args=(module.show, page), default_timeout=300).run()
        assert not [error.message for error in app.exception], module.__name__
    assert f"<h1>{verdict}: " in app.get("html")[0].proto.body
    assert report_letter(read_digest(page.reader, page.settings)).text.startswith(verdict.upper())
