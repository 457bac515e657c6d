"""The metrics, and the alert rules that watch them."""

import json
import re
import subprocess
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families

from acklake.pipeline import notify
from acklake.settings import Settings
from tests.support.command import run_command
from tests.support.made_up import HOSTILE, SERVERS, MadeUpLake, ago
from tests.support.processes import ROOT, find_tool

NAME = f'{HOSTILE}"}} 1\nacklake_forged{{a="\\'


def samples(text):
    families = text_string_to_metric_families(text)
    return {(sample.name, *sample.labels.values()): sample.value for family in families for sample in family.samples}


def test_a_run_writes_the_file_that_the_rules_watch(tmp_path):
    lake, started = MadeUpLake(), ago(seconds=0)
    lake.capture(NAME, silent=["n3"], streams={"A": 100, "B": 20})
    lake.incident(cluster=NAME)
    looks = {"cluster": NAME, "what": "tips", "server": "n1", "from_at": started, "to_at": started}
    lake.rows["watched_spans"].append(looks | {"day": started.date()})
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


def test_the_cap_keeps_the_newest_criticals_and_counts_the_rest():
    lake = MadeUpLake()
    lake.capture(streams={"A": 1, "B": 300, "C": 20})
    for hours, severity in ((3, "critical"), (2, "critical"), (1, "critical"), (0, "warning")):
        lake.incident("sequence_regression", stream=f"S{hours}", severity=severity, opened_at=ago(hours=hours))

    found = samples(notify.metrics(Settings(lake=lake.validate().write(Path("lake")), metrics={"most_series": 2})))

    def named(metric, streams):
        return {label: value for key, value in found.items() if key[0] == metric for label in key if label in streams}

    assert named("acklake_incident", ["S0", "S1", "S2", "S3"]) == {"S1": 1, "S2": 1}
    assert named("acklake_stream_messages_at_risk", ["A", "B", "C"]) == {"B": 300, "C": 20}
    assert named("acklake_stream_lost_messages", ["S0", "S1", "S2", "S3"]) == {"S0": 5, "S1": 5}
    assert found["acklake_series_left_out", "acklake_incident"] == 2


@pytest.mark.servers
def test_the_rules_page_for_a_second_loss_and_for_what_has_stopped():
    def firing(alert, minute, *labels):
        query = f'count by (incident_id) (ALERTS{{alertname="{alert}", alertstate="firing"}})'
        return {
            "expr": query,
            "eval_time": f"{minute}m",
            "exp_samples": [{"labels": each, "value": 1} for each in labels],
        }

    series = {
        'acklake_incident{cluster="prod", level="critical", incident_id="a"}': "1x60",
        'acklake_incident{cluster="prod", level="critical", incident_id="b"}': "_x10 1x50",
        'acklake_cluster_verdict{cluster="prod", level="critical"}': "1x60",
        'acklake_last_look_timestamp_seconds{cluster="prod"}': "0+60x10 600x50",
        "acklake_last_success_timestamp_seconds": "0+60x20 1200x40",
    }
    expected = [
        firing("AcklakeIncident", 5, '{incident_id="a"}'),
        firing("AcklakeIncident", 12, '{incident_id="a"}', '{incident_id="b"}'),
        firing("AcklakeClusterCritical", 12),
        firing("AcklakeWatcherStopped", 25),
        firing("AcklakeWatcherStopped", 35, "{}"),
        firing("AcklakePipelineStopped", 45),
        firing("AcklakePipelineStopped", 55, "{}"),
    ]
    inputs = [{"series": name, "values": values} for name, values in series.items()]
    case = {"interval": "1m", "input_series": inputs, "promql_expr_test": expected}
    Path("rules.yml").write_text(json.dumps({"rule_files": [f"{ROOT}/infra/prometheus/alerts.yml"], "tests": [case]}))
    subprocess.run([find_tool("promtool", "apt-get install prometheus"), "test", "rules", "rules.yml"], check=True)
