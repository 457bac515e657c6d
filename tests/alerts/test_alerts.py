"""When an alert goes out, and when it does not."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from pathlib import Path

import pytest

from acklake.errors import AcklakeError
from acklake.pipeline import incidents, notify, silences
from acklake.settings import Settings
from tests.support.command import run_command, sql
from tests.support.made_up import MadeUpLake, ago


class Story:
    """A lake with a webhook. `run` is what a run does after its tables are written."""

    def __init__(self, folder, hook):
        self.lake, self.folder, self.hook = MadeUpLake(), folder, hook
        self.settings = Settings(lake=str(folder), webhook={"url": hook.url})

    def run(self, *failures, levels=None, **settings):
        self.lake.validate(*failures, levels=levels).write(self.folder)
        self.hook.bodies.clear()
        notify.after_run(Settings(**dict(self.settings) | settings))
        assert len(self.hook.bodies) <= 1
        return [(change["change"], change["rule"]) for body in self.hook.bodies for change in body["changes"]]

    def silence(self, **patterns):
        patterns = dict.fromkeys(("cluster", "account", "stream", "rule"), "*") | patterns
        self.lake.write(self.folder)
        return silences.silence(self.settings, **patterns, reason="known", expires_at=ago(hours=-1))["silence_id"]


@pytest.fixture
def story(tmp_path, hook):
    return Story(tmp_path / "lake", hook)


@pytest.fixture
def incident(story):
    story.lake.capture()
    return story.lake.incident()


OPENED, WORSENED, RESOLVED = ([(kind, "replica_divergence")] for kind in ("opened", "worsened", "resolved"))


def test_it_is_told_once_when_it_opens_and_once_when_it_resolves(story, incident):
    assert [story.run(), story.run()] == [OPENED, []]
    incident["resolved_at"] = ago(seconds=0)
    assert [story.run(), story.run()] == [RESOLVED, []]
    assert sql(story.folder, "SELECT delivery_id, change, channel FROM deliveries ORDER BY delivered_at") == [
        {"delivery_id": "000000000001-1", "change": "opened", "channel": "webhook"},
        {"delivery_id": "000000000001-2", "change": "resolved", "channel": "webhook"},
    ]


@pytest.mark.parametrize(
    ("before", "after", "told"),
    [
        pytest.param({"severity": "warning"}, {"severity": "critical"}, WORSENED, id="it becomes critical"),
        pytest.param({"certainty": "suspected"}, {"certainty": "proven"}, WORSENED, id="it is proven"),
        pytest.param({"servers": ["n2"]}, {"servers": ["n3"]}, WORSENED, id="it spreads"),
        pytest.param({"is_loss": True, "messages": 5}, {"messages": 10}, WORSENED, id="a loss doubles"),
        pytest.param({"is_loss": True, "messages": 5}, {"messages": 9}, [], id="a loss creeps"),
        pytest.param({"messages": 5}, {"messages": 500}, [], id="a lag swings"),
        pytest.param({"servers": []}, {"servers": ["n2"]}, [], id="blame is found"),
    ],
)
def test_worse_is_told_once_even_if_it_swings_back(story, incident, before, after, told):
    runs = []
    for state in (before, after, before, after):
        incident.update(state)
        runs.append(story.run())
    assert runs == [OPENED, told, [], []]


def test_changes_are_grouped_with_the_worst_first(story, incident):
    story.run()
    incident["resolved_at"] = ago(seconds=0)
    story.lake.incident("replica_stalled", severity="warning")
    story.lake.incident("sequence_regression")
    assert story.run() == [("opened", "sequence_regression"), ("opened", "replica_stalled"), *RESOLVED]
    title = "[acklake] CRITICAL: Sequence went backwards in prod / APP / ORDERS (also 1 opened, 1 resolved)"
    assert story.hook.bodies[0]["title"] == title


def test_a_silence_holds_back_every_change_until_it_ends(story, incident):
    silence = story.silence(stream="ORD*")
    assert story.run() == []
    silences.end_silence(story.settings, silence)
    assert story.run() == OPENED
    silence = story.silence(cluster="prod")
    incident["resolved_at"] = ago(seconds=0)
    assert story.run() == []
    silences.end_silence(story.settings, silence)
    assert story.run() == RESOLVED


def test_closing_by_hand_resolves_and_a_later_sighting_opens_again(story, incident):
    story.run()
    incidents.resolve(story.settings, incident["incident_id"], "restored from backup")
    assert story.run() == RESOLVED
    assert story.hook.bodies[0]["changes"][0]["note"] == "Closed by hand: restored from backup"
    incident["last_seen_at"] += timedelta(minutes=5)
    assert [story.run(), story.run()] == [OPENED, []]


@pytest.mark.parametrize(
    ("live", "age", "told"),
    [
        pytest.param(False, {"hours": 1}, [], id="old evidence"),
        pytest.param(False, {"minutes": 1}, OPENED, id="evidence imported at once"),
        pytest.param(True, {"days": 3}, OPENED, id="our own capture, judged late"),
    ],
)
def test_importing_old_evidence_pages_nobody(story, live, age, told):
    story.lake.capture(at=ago(**age), live=live)
    story.lake.incident()
    if live:
        story.lake.capture()
    assert story.run(clusters={"prod": {}}) == told


def test_the_suites_decide_what_pages(story, incident):
    assert story.run(levels={"replica_divergence": "ok"}) == []
    assert story.run(levels={"replica_divergence": "warning"}, alerts={"level": "critical"}) == []
    assert story.run(levels={"replica_divergence": "warning"}) == OPENED
    assert story.hook.bodies[0]["level"] == "warning"


def test_standing_risks_wait_for_the_report_unless_critical(story):
    story.lake.capture()
    story.lake.incident("known_bug", severity="warning")
    assert story.run() == []
    story.lake.incident("fsync_exposure", severity="critical")
    assert story.run() == [("opened", "fsync_exposure")]


def test_what_waits_for_the_report_is_never_told_but_stands_in_the_status(story):
    story.lake.capture()
    incident = story.lake.incident("expired_unread", severity="warning", waits_for_report=True)
    assert story.run() == []
    assert "expired_unread prod / APP / ORDERS (sends no alert)" in run_command("status", "--lake", story.folder).out
    incident["resolved_at"] = ago(seconds=0)
    assert story.run() == []


def test_it_is_told_once_it_stops_waiting_and_is_no_worse_while_it_waits_again(story):
    story.lake.capture()
    incident, runs = story.lake.incident(severity="warning"), []
    for waits, server in ((True, "n1"), (False, "n1"), (True, "n2"), (False, "n2")):
        incident.update(waits_for_report=waits, servers=[server])
        runs.append(story.run())
    assert runs == [[], OPENED, [], WORSENED]


def test_a_suite_that_makes_it_critical_ends_the_wait(story):
    story.lake.capture()
    story.lake.incident(severity="warning", waits_for_report=True)
    assert story.run(levels={"replica_divergence": "critical"}) == OPENED


def test_a_lone_server_that_misses_one_capture_sends_nothing_and_two_do(story):
    story.lake.capture()
    silent = story.lake.incident("unobserved", severity="warning", account=None, stream=None, waits_for_report=True)
    unseen = {"suite": "coverage", "expectation": "Each cluster was seen", "verdict": "unknown", "clusters": ["prod"]}
    assert story.run(unseen) == []
    silent["waits_for_report"] = False
    assert story.run(unseen) == [("opened", "unobserved")] * 2


@pytest.mark.parametrize(
    ("before", "after", "told"),
    [
        pytest.param("A", {"account": "RENAMED"}, [], id="renamed"),
        pytest.param(None, {"account_id": "A"}, [], id="told before ids were kept"),
        pytest.param("A", {"account_id": "B"}, OPENED + RESOLVED, id="another account of that name"),
    ],
)
def test_an_incident_with_a_new_id_is_followed_by_its_account(story, incident, before, after, told):
    incident["account_id"] = before
    story.run()
    incident.update(after, incident_id="ffffffffffff")
    assert story.run() == told


def test_a_silence_by_id_mutes_one_of_two_accounts_with_one_name(story):
    story.lake.capture()
    for account_id in ("A", "B"):
        story.lake.incident(account_id=account_id)
    story.silence(account="A")
    story.run()
    assert [change["account_id"] for change in story.hook.bodies[0]["changes"]] == ["B"]


def test_a_fault_test_pages_nobody(story):
    story.lake.capture()
    assert story.run({"scope": "fault_runs", "expectation": "Nothing is lost", "verdict": "critical"}) == []


def test_a_failed_check_that_names_no_incident_is_told_too(story):
    story.lake.capture()
    failure = {"suite": "mine", "expectation": "At least 3 replicas", "verdict": "critical", "clusters": ["prod"]}
    assert [story.run(failure), story.run(failure), story.run()] == [[("opened", "mine")], [], [("resolved", "mine")]]


def test_a_failed_check_is_not_called_resolved_while_it_crashes(story):
    story.lake.capture()
    check = {"suite": "mine", "expectation": "At least 3 replicas"}
    assert story.run(check | {"verdict": "critical", "clusters": ["prod"]}) == [("opened", "mine")]
    assert story.run(check | {"verdict": "unknown", "error": "No such column"}) == [("opened", "mine")]
    assert story.run() == [("resolved", "mine")] * 2


def test_a_failing_suite_can_be_silenced_without_its_folder(story):
    story.lake.capture()
    failure = {"suite": "mine", "expectation": "At least 3 replicas", "verdict": "critical", "clusters": ["prod"]}
    story.lake.validate(failure).write(story.folder)
    story.silence(rule="mine")
    assert story.run(failure) == []


@pytest.mark.parametrize(
    ("level", "first_line", "title"),
    [
        ("critical", "CRITICAL: 1 critical, 3 of 3 servers seen", "CRITICAL replica_stalled"),
        ("ok", "OK: 3 of 3 servers seen", "WARNING replica_stalled prod / APP / ORDERS (fails no suite)"),
    ],
)
def test_the_terminal_gives_the_level_that_the_alert_does(story, level, first_line, title):
    story.lake.capture()
    incident = story.lake.incident("replica_stalled", severity="warning")
    story.run(levels={"replica_stalled": level})
    status = run_command("status", "--lake", story.folder).out
    assert (status.splitlines()[0], title in status) == (first_line, True)
    assert run_command("explain", incident["incident_id"], "--lake", story.folder).out.split()[0] == title.split()[0]


def test_an_incident_is_not_said_to_fail_no_suite_while_one_crashes(story, incident):
    crash = {"suite": "divergence", "expectation": "None differ", "verdict": "unknown", "error": "No such column"}
    story.run(crash, levels={"replica_divergence": "ok"})
    run_command("report", "--lake", story.folder)
    for text in (run_command("status", "--lake", story.folder).out, Path("report.html").read_text()):
        assert ("a suite crashed" in text, "fails no suite" in text) == (True, False)


def test_a_cluster_that_is_no_longer_captured_is_told_unless_silenced(story):
    story.lake.capture(at=ago(hours=1))
    silence = story.silence(rule="unobserved")
    assert story.run() == []
    silences.end_silence(story.settings, silence)
    assert [story.run(), story.run()] == [[("opened", "unobserved")], []]
    story.lake.capture()
    assert story.run() == [("resolved", "unobserved")]


def test_an_import_does_not_keep_a_stopped_collection_from_being_told(story):
    story.lake.capture(at=ago(hours=2))
    story.lake.capture(at=ago(hours=1), live=False)
    assert story.run() == [("opened", "unobserved")]


def test_a_late_capture_that_changes_the_id_is_no_news(story, incident):
    story.run()
    incident["incident_id"] = "ffffffffffff"
    assert story.run() == []
    incident["resolved_at"] = ago(seconds=0)
    assert [story.run(), story.run()] == [RESOLVED, []]


def test_an_incident_that_a_replay_disproves_is_resolved(story, incident):
    story.run()
    incident.update(incident_id="ffffffffffff", stream="OTHER", resolved_at=ago(seconds=0))
    assert [story.run(), story.run()] == [RESOLVED, []]


@pytest.mark.parametrize("status", [500, 302])
def test_a_failed_delivery_is_retried_and_its_url_is_kept_secret(story, incident, status, monkeypatch):
    story.hook.status = status
    story.lake.validate().write(story.folder)
    monkeypatch.setenv("ACKLAKE_WEBHOOK_URL", story.hook.url)
    log = run_command("run", "--lake", story.folder).err
    assert f"the next run tries again. The webhook address answered HTTP {status}" in log
    assert "acklake_undelivered_alerts 1.0" in notify.metrics(story.settings)
    assert "hook-secret" not in log + "".join(file.read_text() for file in story.folder.glob("state/**/*.json"))

    story.hook.status = 200
    assert [story.run(), story.run()] == [OPENED, []]
    assert sql(story.folder, "SELECT delivery_id, error FROM deliveries") == [
        {"delivery_id": "000000000001-1", "error": None}
    ]


def test_what_ends_while_the_channel_is_down_is_still_told(story, incident):
    story.hook.status = 500
    story.run()
    incident["resolved_at"] = ago(seconds=0)
    story.run()
    story.hook.status = 200
    assert [story.run(), story.run()] == [RESOLVED, []]


def test_runs_at_once_send_one_alert(story, incident):
    story.lake.validate().write(story.folder)
    with ThreadPoolExecutor(3) as pool:
        outcomes = list(pool.map(notify.after_run, [story.settings] * 3))
    assert sorted(outcome.delivered for outcome in outcomes) == [0, 0, 1]
    assert len(story.hook.bodies) == 1


def test_a_lake_that_lost_its_tables_resolves_nothing(story, incident):
    story.run()
    (story.folder / "head.json").unlink()
    with pytest.raises(AcklakeError, match="acklake rebuild"):
        notify.after_run(story.settings)
    assert len(story.hook.bodies) == 1


def test_a_broken_pipeline_is_told_once_and_also_when_the_lake_is_what_broke(story, tmp_path):
    story.settings = story.settings.model_copy(update={"cache": tmp_path / "cache"})
    story.hook.status = 500
    notify.pipeline_failed(story.settings, "The task run failed")
    story.hook.status = 200
    for _ in range(2):
        notify.pipeline_failed(story.settings, "The task run failed")
    (tmp_path / "a-file").touch()
    notify.pipeline_failed(story.settings.model_copy(update={"lake": "a-file"}), "The lake is gone")
    assert [body["remark"].partition(".")[0] for body in story.hook.bodies] == [
        "The task run failed",
        "The lake is gone",
    ]
