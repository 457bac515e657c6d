"""Lakes to disturb, and what it means for one to be as if nothing had happened."""

import json
import re
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from acklake.lake.head import read_head
from acklake.lake.reader import Reader
from acklake.lake.schemas import schemas
from acklake.lake.storage.location import open_storage
from acklake.settings import load_settings
from tests.support.command import run_command

CASE = "fault-g-power-loss-2.12.1"  # round 2 shows a loss, which rounds 3 and 4 cover with new writes
TIME = re.compile(r'("(\w+)": ?")(20\d\d-\d\d-\d\dT\d\d:\d\d:\d\d)')
HISTORY = """\
{:index 0, :time 1000, :type :invoke, :process 0, :f :publish, :value "0-0"}
{:index 1, :time 2000, :type :ok, :process 0, :f :publish, :value "0-0"}
{:index 2, :time 3000, :type :invoke, :process 0, :f :publish, :value "0-1"}
{:index 3, :time 4000, :type :ok, :process 0, :f :publish, :value "0-1"}
{:index 4, :time 5000, :type :invoke, :process 0, :f :fetch, :value nil}
{:index 5, :time 6000, :type :ok, :process 0, :f :fetch, :value ["0-0"]}
"""
NOON = datetime.now(UTC).replace(hour=12, minute=0, second=0, microsecond=0)


def write_run(store_folder, name="2.12.1 queue kill", started="20251110T073029.473Z", history=HISTORY):
    """A tiny Jepsen run that loses one message."""
    folder = Path(store_folder, name, started)
    folder.mkdir(parents=True)
    (folder / "history.edn").write_text(history)
    return folder


def write_round(corpus, number, days_ago):
    """A round of the recording as if its events were 40 days back, and it had been taken `days_ago`."""
    recorded = datetime.fromisoformat(json.loads((corpus / CASE / "01" / "n1.jsz.json").read_text())["now"][:19] + "Z")

    def moved(found):
        moment = datetime.fromisoformat(found[3] + "Z") - recorded + NOON
        return f"{found[1]}{moment - timedelta(days=days_ago if found[2] == 'now' else 40):%Y-%m-%dT%H:%M:%S}"

    folder = Path(f"round-{number}-{days_ago}")
    folder.mkdir(exist_ok=True)
    for file in (corpus / CASE / f"{number:02}").iterdir():
        (folder / file.name).write_text(TIME.sub(moved, file.read_text()))
    return folder


def import_round(corpus, lake, number, days_ago, cluster="prod"):
    folder = write_round(corpus, number, days_ago)
    (landed,) = run_command("import", folder, "--cluster", cluster, "--lake", lake, "--format", "json").json
    return landed["capture_id"]


def import_later_rounds(corpus, lake):
    return [import_round(corpus, lake, 3, days_ago=6), import_round(corpus, lake, 4, days_ago=4)]


def storage_of(lake):
    return open_storage(load_settings(lake=str(lake)))


def copy_lake(source, target):
    """To a folder or to S3."""
    origin, copy = storage_of(source), storage_of(target)
    for key in origin.keys(""):
        copy.write(key, origin.read(key))
    return target


def tables_of(lake, head=None):
    """Every table's rows as a reader sees them, but for `validations`, which is a log."""
    reader = Reader.of_lake(storage_of(lake), head)
    names = ("stored_incidents" if table == "incidents" else table for table in schemas() if table != "validations")
    return {name: sorted(reader.rows(f"FROM {name}"), key=repr) for name in names}


def verdict_of(lake):
    query = "SELECT suite, position, verdict, unexpected_count FROM latest_validations WHERE scope = 'clusters'"
    return Reader.of_lake(storage_of(lake)).rows(f"{query} ORDER BY ALL")


def assert_undisturbed(lake, reference):
    assert tables_of(lake) == tables_of(reference)
    assert verdict_of(lake) == verdict_of(reference)
    assert not read_head(storage_of(lake)).writing
    assert not storage_of(lake).keys("inbox")


@pytest.fixture(scope="session")
def first_half(acklake, corpus, tmp_path_factory):
    """A lake that has judged the first two rounds, ten and eight days ago. Tests take a copy."""
    folder = tmp_path_factory.mktemp("first-half")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        import_round(corpus, "lake", 1, days_ago=10)
        import_round(corpus, "lake", 2, days_ago=8)
        acklake("run")
    return folder / "lake"


@pytest.fixture(scope="session")
def undisturbed(acklake, corpus, first_half, tmp_path_factory):
    """`first_half` after one more run, with the later rounds."""
    folder = tmp_path_factory.mktemp("undisturbed")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        import_later_rounds(corpus, copy_lake(first_half, "lake"))
        acklake("run")
        assert "sequence_regression" in {row["rule"] for row in tables_of("lake")["stored_incidents"]}
    return folder / "lake"


@pytest.fixture
def on_s3(s3, monkeypatch):
    """A new lake on the real S3 server, which commands and child processes can reach."""
    monkeypatch.setenv("ACKLAKE_S3_ENDPOINT", s3.endpoint)
    return s3.new_lake()


@pytest.fixture(params=["folder", pytest.param("s3", marks=pytest.mark.servers)])
def anywhere(request, tmp_path):
    """A new lake, once in a folder and once on S3."""
    return request.getfixturevalue("on_s3") if request.param == "s3" else str(tmp_path / "lake")
