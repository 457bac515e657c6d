"""The suite's verdict on a run, as the command line gives it."""

from pathlib import Path

import pytest

from tests.support.histories import Script


@pytest.mark.parametrize(
    ("read_by_n3", "extra_line", "verdict", "exit_code"),
    [
        pytest.param(3, "", "ok", 0, id="sound"),
        pytest.param(None, "", "warning", 1, id="a silent node"),
        pytest.param(2, "", "critical", 2, id="a node lacks an ack"),
        pytest.param(3, "garbage\n", "unknown", 3, id="an unreadable op"),
    ],
)
def test_check(acklake, read_by_n3, extra_line, verdict, exit_code):
    script = Script()
    values = script.publish(3)
    script.drain(values, 0, 1)
    if read_by_n3:
        script.drain(values[:read_by_n3], 2)
    Path("lone.edn").write_text(extra_line + script.text())
    done = acklake("check", "lone.edn", "--nodes", "n1,n2,n3", "--format", "json", code=exit_code)
    assert done.json["verdict"] == verdict
