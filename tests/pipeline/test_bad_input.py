"""Bad input gets exit code 3 and one line with the cause and the fix."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.command import run_command
from tests.support.lakes import write_run
from tests.support.processes import free_port

FILES = {
    "cut.json": '{"server_id": "N1", "now": "2030-01-01T00:00:00Z", "streams": 1, "account_details": [{"na',
    "foreign.json": '{"name": "left-pad"}',
    "broken.toml": "lake = ",
    "misspelt.toml": "[spark]\nmastr = 'local'",
    "budget.toml": "[[budgets]]\nstream = 'ORDERS'",
    "suites/broken.JSON": "{",
    "suites/._broken.json": "",
    "aimless/suite.json": '{"meta": {"table": "nothing"}, "expectations": [{"type": "x"}]}',
}


def one_line(text):
    assert text.count("\n") == 1, text
    assert text.startswith("acklake: ")
    assert "unexpectedly" not in text
    return text


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("import cut.json", "cut off"),
        ("check cut.json", "cut off"),
        ("import foreign.json", "foreign.json"),
        ("import missing", "missing does not exist"),
        ("check empty", "no evidence in empty"),
        ("collect ftp://127.0.0.1", "http://HOST:8222"),
        ("collect prod", "neither a configured cluster"),
        ("collect", "URL"),
        ("check", "URL"),
        ("run --lake gs://bucket", "neither a folder nor s3://"),
        ("import foreign.json --lake cut.json", "Cannot use the lake"),
        ("run --config broken.toml", "not valid TOML"),
        ("run --config misspelt.toml", "spark.mastr: no such setting"),
        ("run --config budget.toml", "max_messages or max_window_s"),
        ("run --config missing.toml", "Cannot read the settings"),
        ("run --suites suites", "broken.JSON is not valid JSON"),
        ("run --suites aimless", "which is no table"),
        ("run --fail-on sometimes", "--fail-on"),
        ("run --no-such-flag", "--no-such-flag"),
        ("check foreign.json --interval soon", "not a duration"),
        ("check http://127.0.0.1:1 --timeout 0s", "--timeout"),
        ("sql nonsense", "syntax error"),
        ("explain 123", "no incident '123'"),
        ("silence --reason why", "needs an expiry"),
        ("silence --expires 1h", "needs a reason"),
        ("silence --expires 2001-01-01 --reason why", "has passed"),
        ("silence --rule divergence --expires 1h --reason why", "no rule divergence"),
    ],
)
def test_one_line_names_the_cause(command, cause):
    for name, text in FILES.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text)
    Path("empty").mkdir()
    outcome = run_command(*command.split(), code=3)
    assert cause in one_line(outcome.err)
    assert outcome.out == ""


def test_a_folder_without_evidence_lists_what_it_holds():
    Path("notes").mkdir()
    Path("notes/README").write_text("")
    passed_over, refusal = run_command("check", "notes", code=3).err.splitlines()
    assert "README: it is empty" in passed_over
    assert "no evidence in notes" in refusal


def test_a_wrong_url_is_named_and_recorded_only_for_a_named_cluster():
    url = f"http://127.0.0.1:{free_port()}"
    assert url in one_line(run_command("collect", url, code=3).err)
    assert not Path("lake/inbox").exists()
    assert url in one_line(run_command("collect", url, "--cluster", "prod", code=3).err)
    assert len(list(Path("lake/inbox").iterdir())) == 1


@pytest.mark.parametrize("command", [("run",), ("sql", "from captures"), ("import", ".")])
def test_a_missing_bucket(s3, monkeypatch, command):
    monkeypatch.setenv("AWS_ENDPOINT_URL", s3.endpoint)
    outcome = run_command(*command, "--lake", "s3://not-made/lake", code=3)
    assert "The bucket not-made does not exist" in one_line(outcome.err)


def test_no_java_says_what_to_install(tmp_path):
    environment = {name: value for name, value in os.environ.items() if name != "JAVA_HOME"} | {"PATH": str(tmp_path)}
    command = [sys.executable, "-m", "acklake", "check", write_run("store"), "--nodes", "n1,n2,n3"]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert done.returncode == 3
    assert "Install Java 17" in one_line(done.stderr)


def test_an_empty_lake_is_unknown_and_says_what_to_do():
    outcome = run_command("run", "--fail-on", "critical", code=3)
    assert outcome.out.startswith("UNKNOWN")
    assert "acklake collect" in outcome.out


def test_json_keeps_numbers_names_and_twin_columns_in_any_locale():
    command = [sys.executable, "-m", "acklake", "sql", "SELECT 0.5 AS x, chr(233) AS x", "--format", "json"]
    done = subprocess.run(command, env=os.environ | {"PYTHONIOENCODING": "ascii"}, capture_output=True, check=True)
    assert json.loads(done.stdout) == [{"x": 0.5, "x_2": "\u00e9"}]
