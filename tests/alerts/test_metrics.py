"""The metrics, and the alert rules that watch them."""

import re
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families

from acklake.pipeline import notify
from acklake.settings import Settings
from tests.support.command import run_command
from tests.support.made_up import HOSTILE, SERVERS, MadeUpLake, ago
from tests.support.processes import ROOT

NAME = f'{HOSTILE}"}} 1\nacklake_forged{{a="\\'


def samples(text):
    families = text_string_to_metric_families(text)
    return {(sample.name, *sample.labels.values()): sample.value for family in families for sample in family.samples}


def test_a_run_writes_the_file_that_the_rules_watch(tmp_path):
    lake, started = MadeUpLake(), ago(seconds=0)
    lake.capture(NAME, silent=["n3"], streams={"A": 100, "B": 20})
    lake.incident(cluster=NAME)
    notify.after_run(Settings(lake=lake.validate().write(tmp_path / "lake"), metrics={"file": "out/acklake.prom"}))

    found = samples(Path("out/acklake.prom").read_text())
    assert found["acklake_last_success_timestamp_seconds",] >= started.timestamp()
    assert found["acklake_cluster_verdict", NAME, "critical"] == 1
    assert found["acklake_open_incidents", NAME, "critical", "replica_divergence"] == 1
    assert (found["acklake_servers_answered", NAME], found["acklake_messages_at_risk", NAME]) == (2, 120)
    assert samples(run_command("metrics").out) == found
    names = {key[0] for key in found}
    assert "acklake_forged" not in names
    assert set(re.findall(r"acklake_\w+", (ROOT / "infra/prometheus/alerts.yml").read_text())) <= names


def test_an_empty_lake_has_had_no_good_run():
    notify.after_run(Settings())
    found = samples(run_command("metrics").out)
    assert {key for key, value in found.items() if value} == {("acklake_verdict", "unknown"), ("acklake_unknown",)}


@pytest.mark.parametrize(
    ("capture", "failures", "causes"),
    [
        ({}, [], set()),
        ({"at": ago(hours=1)}, [], {"stale"}),
        ({"silent": SERVERS}, [{"verdict": "unknown", "clusters": ["prod"]}], {"unanswered"}),
        ({}, [{"verdict": "unknown", "error": "No such column"}], {"unchecked"}),
    ],
)
def test_an_open_critical_hides_no_unknown(capture, failures, causes):
    lake = MadeUpLake()
    lake.capture(**capture)
    lake.incident("sequence_regression")

    found = samples(notify.metrics(Settings(lake=lake.validate(*failures).write(Path("lake")))))

    assert found["acklake_cluster_verdict", "prod", "critical"] == 1
    assert {key[1] for key, value in found.items() if key[0] == "acklake_cluster_unknown" and value} == causes
    assert found["acklake_unknown",] == bool(causes)


def test_a_file_that_cannot_be_written_is_one_line(monkeypatch):
    Path("taken").touch()
    monkeypatch.setenv("ACKLAKE_METRICS_FILE", "taken/acklake.prom")
    assert "Correct metrics.file" in run_command("run", code=3).err
