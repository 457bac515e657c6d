"""What views share must never hide a run or a decision."""

from acklake.dashboard.page import Page
from acklake.lake.state import put_state
from acklake.lake.storage.base import FolderStorage
from acklake.settings import Settings
from acklake.status.scope import Query
from tests.support.made_up import MadeUpLake, ago

OPEN = Query("SELECT incident_id FROM open_incidents", {})


def test_views_share_answers_until_a_run_or_a_decision(tmp_path):
    lake = MadeUpLake()
    lake.capture()
    settings = Settings(lake=lake.validate().write(tmp_path))
    first, second = Page(settings), Page(settings)
    assert (first.verdict.level, first.ask(OPEN)) == ("ok", [])
    second.reader = None
    assert (second.verdict.level, second.ask(OPEN)) == ("ok", [])

    incident_id = lake.incident()["incident_id"]
    lake.validate().write(tmp_path)
    assert (Page(settings).verdict.level, Page(settings).ask(OPEN)) == ("critical", [{"incident_id": incident_id}])

    resolution = {"incident_id": incident_id, "resolved_at": ago(seconds=0)}
    put_state(FolderStorage(tmp_path), "resolutions", incident_id, resolution)
    assert (Page(settings).verdict.level, Page(settings).ask(OPEN)) == ("ok", [])
