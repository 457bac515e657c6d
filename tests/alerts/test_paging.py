"""Alertmanager, PagerDuty, routes and test alerts."""

from datetime import datetime
from pathlib import Path

import pytest

from acklake.alerts.channels import channels_of
from acklake.doctor.examination import examine
from acklake.errors import AcklakeError
from acklake.pipeline import notify, silences
from acklake.settings import Settings, load_settings
from tests.support.command import run_command, sql
from tests.support.made_up import HOSTILE, MadeUpLake, ago
from tests.support.paging import Alertmanager
from tests.support.processes import wait_for

KEY = "routing-secret"


@pytest.fixture
def lake():
    lake = MadeUpLake()
    lake.capture()
    return lake


def run(lake, **settings):
    return notify.after_run(Settings(lake=lake.validate().write(Path("lake")), **settings))


def pagerduty(hook):
    return {"pagerduty": {"url": hook.url, "routing_key": KEY}}


def events(hook):
    return [(body["event_action"], body["dedup_key"], body.get("payload", {}).get("severity")) for body in hook.bodies]


@pytest.fixture
def manager(tmp_path, hook):
    with Alertmanager(tmp_path, hook.url) as manager:
        yield manager


def levels(manager):
    return sorted((alert["labels"]["incident"], alert["labels"]["severity"]) for alert in manager.firing())


@pytest.mark.servers
def test_alertmanager_has_one_alert_for_each_incident_until_it_ends(lake, manager, hook):
    settings = {"alertmanager": {"url": manager.url}}
    first, second = lake.incident(severity="warning", stream=HOSTILE), lake.incident("sequence_regression")
    one, two = first["incident_id"], second["incident_id"]
    run(lake, **settings)
    assert levels(manager) == [(one, "warning"), (two, "critical")]
    assert manager.firing(incident=one)[0]["labels"]["stream"] == HOSTILE
    wait_for(lambda: len(hook.bodies) == 2, "both to be passed on")

    for severity in ("critical", "warning"):
        first["severity"] = severity
        run(lake, **settings)
        assert levels(manager) == [(one, "critical"), (two, "critical")]

    first["resolved_at"] = second["resolved_at"] = ago(seconds=0)
    run(lake, **settings)
    assert levels(manager) == []
    wait_for(
        lambda: ("resolved", two) in [(b["status"], b["commonLabels"]["incident"]) for b in hook.bodies], "its end"
    )


@pytest.mark.servers
def test_alertmanager_is_told_again_after_its_restart_and_after_a_silence(lake, manager):
    settings = {"alertmanager": {"url": f"{manager.url}/api/v2/alerts"}}
    firing = [(lake.incident()["incident_id"], "critical")]
    run(lake, **settings)
    manager.stop()
    assert run(lake, **settings).undelivered == 1
    manager.start()
    assert levels(manager) == []
    run(lake, **settings)
    assert levels(manager) == firing

    silence = run_command("silence", "--reason", "known", "--for", "1h", "--format", "json").json[0]["silence_id"]
    run(lake, **settings)
    assert levels(manager) == []
    silences.end_silence(Settings(), silence)
    run(lake, **settings)
    assert levels(manager) == firing
    assert sql("lake", "SELECT change FROM deliveries") == [{"change": "opened"}]


@pytest.mark.servers
def test_a_rise_that_failed_once_leaves_no_warning_behind(lake, manager, hook):
    settings, incident = {"alertmanager": {"url": manager.url}}, lake.incident(severity="warning")
    run(lake, **settings)
    assert datetime.fromisoformat(manager.firing()[0]["startsAt"]) <= ago(seconds=0)
    incident["severity"] = "critical"
    assert run(lake, alertmanager={"url": f"{manager.url}/nowhere"}).undelivered == 1
    run(lake, **settings)
    assert levels(manager) == [(incident["incident_id"], "critical")]


@pytest.mark.servers
def test_a_good_run_ends_the_failure_of_runs_and_no_other(lake, manager):
    settings = {"alertmanager": {"url": manager.url}}
    notify.pipeline_failed(Settings(**settings), "The task run failed", is_a_run=True)
    notify.pipeline_failed(Settings(**settings), "The task maintain failed")
    assert [level for _, level in levels(manager)] == ["warning", "critical"]
    run(lake, **settings)
    assert [level for _, level in levels(manager)] == ["warning"]


def test_each_outage_of_the_lake_pages_once_and_ends(hook):
    settings = pagerduty(hook) | {"cache": Path("cache")}
    for number in range(2):
        Path("lake").touch()
        for cause in ("It is away", "It is still away"):
            notify.pipeline_failed(Settings(**settings), cause, is_a_run=True)
        Path("lake").unlink()
        for _ in range(2):
            run(MadeUpLake(), **settings)
        Path("lake").rename(f"lake-{number}")
    assert events(hook) == [("trigger", "acklake-runs", "critical"), ("resolve", "acklake-runs", None)] * 2


def test_a_page_ends_when_its_incident_no_longer_counts(lake, hook):
    risk = lake.incident("fsync_exposure", severity="warning")
    settings = pagerduty(hook) | {"alerts": {"report_only": []}}
    for flags in (None, ("--reason", "three zones"), None, ("--undo",)):
        if flags:
            run_command("accept", risk["incident_id"], *flags)
        run(lake, **settings)
    assert [action for action, _, _ in events(hook)] == ["trigger", "resolve", "trigger"]


def test_a_suite_that_crashes_ends_no_page(lake, hook):
    lake.incident()
    run(lake, **pagerduty(hook))
    lake.validate({"verdict": "unknown", "error": "No such column"}, levels={"replica_divergence": "ok"})
    notify.after_run(Settings(lake=lake.write(Path("lake")), **pagerduty(hook)))
    assert [action for action, key, _ in events(hook) if key == "acklake-000000000001"] == ["trigger"]


def test_pagerduty_keeps_one_key_though_a_late_capture_changes_the_id(lake, hook):
    incident = lake.incident(severity="warning")
    for change in ({}, {}, {"severity": "critical", "incident_id": "moved"}, {"resolved_at": ago(seconds=0)}, {}):
        incident.update(change)
        run(lake, **pagerduty(hook))
    key = "acklake-000000000001"
    assert events(hook) == [("trigger", key, "warning"), ("trigger", key, "critical"), ("resolve", key, None)]


def test_a_pagerduty_event_has_the_required_fields_within_their_limits(lake, hook):
    lake.incident(stream="😀" * 3000)
    run(lake, **pagerduty(hook), report={"dashboard_url": "http://127.0.0.1:8501"})
    (event,) = hook.bodies
    assert (event["routing_key"], event["payload"]["source"]) == (KEY, "prod")
    assert 0 < len(event["payload"]["summary"]) <= 1024
    assert event["links"][0]["href"] == "http://127.0.0.1:8501/incident?id=000000000001"
    assert not any(KEY.encode() in file.read_bytes() for file in Path("lake").rglob("*") if file.is_file())


def test_events_that_pagerduty_did_not_take_stay_owed(lake, hook):
    for number in range(3):
        lake.incident(stream=f"S{number}")
    hook.answers = [(200, None), (400, None)]
    outcome = run(lake, **pagerduty(hook))
    assert (outcome.delivered, outcome.undelivered) == (1, 2)
    assert "Check pagerduty.routing_key" in outcome.errors.pop()
    run(lake, **pagerduty(hook))
    assert len(events(hook)) == len(set(events(hook))) == 3


def test_a_proven_loss_leads_a_message(lake, hook):
    lake.incident("sequence_regression", stream="A", certainty="suspected")
    lake.incident(stream="B")
    lake.incident("sequence_regression", stream="C")
    run(lake, webhook={"url": hook.url})
    assert [change["stream"] for change in hook.bodies[0]["changes"]] == ["C", "B", "A"]


@pytest.mark.parametrize(
    ("route", "heard"),
    [
        ({}, [1, 2, 3, 4]),
        ({"cluster": "edge"}, [4]),
        ({"cluster": "prod", "stream": "PAY*"}, [1, 3]),
        ({"account": "SHOP"}, [2, 3]),
        ({"account": "id-of-shop"}, [2, 3]),
        ({"level": "critical"}, [1, 2, 4]),
    ],
)
def test_a_route_hears_of_what_it_matches(lake, hook, route, heard):
    lake.capture("edge")
    lake.incident(stream="PAYMENTS")
    lake.incident(account="SHOP", account_id="id-of-shop")
    lake.incident("unverified_restart", account=None, stream=None, severity="warning")
    lake.incident(cluster="edge")
    run(lake, routes=[{"name": "team", **route, **pagerduty(hook)}])
    assert sorted(int(key[-1]) for _, key, _ in events(hook)) == heard
    assert sql("lake", "SELECT DISTINCT channel FROM deliveries") == [{"channel": "pagerduty:team"}]


def test_a_recipient_of_two_routes_gets_one_mail(lake, mailpit):
    for stream in "ABC":
        lake.incident(stream=stream)
    routes = [{"name": stream, "stream": stream, "mail": ["team@example.com"]} for stream in "AB"]
    run(lake, mail=mailpit.settings(to=None), routes=routes)
    assert mailpit.subjects() == ["[acklake] CRITICAL: Replicas differ in prod / APP / A (also 1 opened)"]


def test_a_secret_is_looked_up_only_when_it_is_needed(lake, hook, monkeypatch):
    lake.incident()
    routes = [{"name": "team", "slack": {"url": "env://TEAM_SLACK"}}]
    assert "TEAM_SLACK, which is not set" in run(lake, routes=routes).errors.pop()
    monkeypatch.setenv("TEAM_SLACK", "file:secret")
    assert "secret" not in run(lake, routes=routes).errors.pop()
    monkeypatch.setenv("TEAM_SLACK", hook.url)
    assert run(lake, routes=routes).delivered == len(hook.bodies) == 1


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('routes = [{name = "a"}]', "a route needs a channel"),
        ('routes = [{name = "a", mail = ["a@example.com"]}]', "needs both a host and recipients"),
        ('routes = [{name = "a", slack.url = "env://A"}, {name = "a", slack.url = "env://B"}]', "a name of its own"),
    ],
)
def test_a_route_that_cannot_work_is_refused(text, cause):
    Path("acklake.toml").write_text(text)
    with pytest.raises(AcklakeError, match=cause):
        load_settings()


def test_each_channel_gets_a_test_alert(manager, mailpit, hook):
    hooks = {"webhook": {"url": hook.url}, "slack": {"url": hook.url}, "alertmanager": {"url": manager.url}}
    broken = {"name": "team", "webhook": {"url": f"{manager.url}/nowhere"}}
    settings = Settings(mail=mailpit.settings(to=["sre@example.com"]), routes=[broken], **hooks, **pagerduty(hook))
    tests = (each for each in examine(settings, with_test_alerts=True) if each.subject.startswith("channel"))

    results = {each.subject: each.ok for _, each in zip(channels_of(settings), tests, strict=False)}

    working = ("sre@example.com", "webhook", "slack", "alertmanager", "pagerduty")
    assert results == {f"channel {name}": True for name in working} | {"channel webhook:team": False}
    assert mailpit.subjects() == ["[acklake] TEST: a test of this channel"]
    assert levels(manager) == [("test", "critical")]
    assert {"changes", "blocks", "event_action"} <= {key for body in hook.bodies for key in body}


def test_a_test_of_no_channel_does_not_pass():
    assert "no channel to test" in run_command("doctor", "--send-test", code=3).err
